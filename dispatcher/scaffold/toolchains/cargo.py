"""Cargo."""

from collections.abc import Iterator

from dispatcher.scaffold.toolchains.contract import Toolchain


class Cargo(Toolchain):
    program = "cargo"
    manifests = ("Cargo.toml",)
    suffixes = (".rs",)
    is_compiled = True
    installs = r"cargo( \+\S+)? (fetch|generate-lockfile)"
    probe = """cargo init --lib --name probe --vcs none && echo 'itoa = "1"' >> Cargo.toml && \
CARGO_NET_RETRY=0 cargo fetch"""
    locks = "Cargo.lock", ".cargo/config.toml", ".cargo/config"
    settings = ".cargo/config.toml", ".cargo/config"
    variables = "RUSTUP_TOOLCHAIN", "RUSTFLAGS", "CARGO_NET_GIT_FETCH_WITH_CLI"

    def setups(self) -> Iterator[str | None]:
        """A Cargo.lock that is not tracked is made here, and what `setup` makes is no part of the work."""
        yield f"cargo fetch{self._locked}"

    def tests(self) -> Iterator[str]:
        if "workspace" in self.files.toml("Cargo.toml"):
            yield f"cargo test --workspace{self._locked}"
        yield f"cargo test{self._locked}"  # in a workspace, only its default members

    @property
    def _locked(self) -> str:
        """A member of a workspace uses the lock file at its top. Any other package has its own."""
        lock = self.files.nearest("Cargo.lock")
        is_top = lock is not None and "workspace" in self.files.toml(lock.replace(".lock", ".toml"))
        return " --locked" if is_top or self.files.has("Cargo.lock") else ""
