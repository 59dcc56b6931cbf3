"""Go."""

from collections.abc import Iterator

from dispatcher.scaffold.toolchains.contract import Toolchain


class Go(Toolchain):
    program = "go"
    manifests = ("go.mod",)
    suffixes = (".go",)
    installs = r"go mod download"
    probe = "go mod init probe && go get github.com/google/uuid"

    def setups(self) -> Iterator[str | None]:
        yield None

    def tests(self) -> Iterator[str]:
        yield "go test ./..."
