"""Go."""

from collections.abc import Iterator

from dispatcher.scaffold.toolchains.contract import Toolchain


class Go(Toolchain):
    program = "go"
    manifests = "go.mod", "go.work"
    suffixes = (".go",)
    is_compiled = True
    installs = r"go (mod download|get( -[dtv])* \./\.\.\.)"
    # No go.sum vouches for it here, so Go asks its checksum database too, as it does for a new dependency.
    probe = "go mod download github.com/google/uuid@v1.6.0"
    settings = (".config/go/env",)
    variables = (
        *("GOPROXY", "GONOPROXY", "GOSUMDB", "GONOSUMDB", "GOPRIVATE", "GOINSECURE"),
        *("GOFLAGS", "GOTOOLCHAIN", "GOEXPERIMENT", "CGO_ENABLED"),
    )

    def setups(self) -> Iterator[str | None]:
        if not self.files.nearest("vendor/modules.txt"):
            yield "go mod download"
        yield None  # the tests download only what they import

    def tests(self) -> Iterator[str]:
        if self.files.has("go.work"):  # `./...` stops at the edge of a module
            yield "go test $(go list -m -f '{{.Path}}/...')"
        if self.files.has("go.mod"):
            yield "go test ./..."
