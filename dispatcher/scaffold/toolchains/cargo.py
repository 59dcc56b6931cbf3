"""Cargo."""

from collections.abc import Iterator

from dispatcher.scaffold.toolchains.contract import Toolchain


class Cargo(Toolchain):
    program = "cargo"
    manifests = ("Cargo.toml",)
    suffixes = (".rs",)
    installs = r"cargo fetch"
    probe = "cargo init --name probe --vcs none && cargo add itoa && cargo fetch"

    def setups(self) -> Iterator[str | None]:
        yield None

    def tests(self) -> Iterator[str]:
        yield "cargo test"
