"""Bun."""

from collections.abc import Iterator

from dispatcher.scaffold.toolchains.node import NodeToolchain


class Bun(NodeToolchain):
    program = "bun"
    installs = r"bun +(ci|i|install|add)(\s|$)"
    probe = "echo {} > package.json && bun add ms"
    lock_files = "bun.lock", "bun.lockb"
    locks = "bun.lock", "bunfig.toml", ".npmrc"
    settings = *NodeToolchain.settings, ".bunfig.toml"

    @property
    def is_used(self) -> bool:
        return super().is_used or (self.files.has("bunfig.toml") and not self.manager)

    def run(self, script: str) -> str:
        return f"bun run {script}"  # `bun test` is its own runner, whatever the script says

    def setups(self) -> Iterator[str | None]:
        yield "bun install --frozen-lockfile" if self.lock_file else "bun install"

    def tests(self) -> Iterator[str]:
        yield from super().tests()
        yield "bun test"
