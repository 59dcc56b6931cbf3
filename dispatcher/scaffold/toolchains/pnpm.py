"""pnpm."""

from collections.abc import Iterator

from dispatcher.scaffold.toolchains.node import NodeToolchain


class Pnpm(NodeToolchain):
    program = "pnpm"
    installs = r"pnpm +(ci|i|install|add)(\s|$)"
    probe = "echo {} > package.json && pnpm add ms"
    lock_files = ("pnpm-lock.yaml",)
    locks = *lock_files, ".npmrc", "pnpm-workspace.yaml"
    settings = *NodeToolchain.settings, ".config/pnpm/rc"

    def setups(self) -> Iterator[str | None]:
        install = "pnpm install --frozen-lockfile" if self.lock_file else "pnpm install"
        yield install
        yield f"{install} --ignore-scripts"  # a script may download a browser
        if self.lock_file:  # the registry may no longer have a version that it names
            yield "pnpm install --no-lockfile"
