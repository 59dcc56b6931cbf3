"""Maven."""

from collections.abc import Iterator

from dispatcher.scaffold.toolchains.contract import Toolchain


class Maven(Toolchain):
    program = "mvn"
    manifests = ("pom.xml",)
    suffixes = ".java", ".kt"
    installs = r"mvn dependency:"
    probe = "true"

    def setups(self) -> Iterator[str | None]:
        yield None

    def tests(self) -> Iterator[str]:
        yield "mvn -q test"
