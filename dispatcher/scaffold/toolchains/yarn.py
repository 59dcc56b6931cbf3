"""Yarn, both version 1 and the later ones."""

from collections.abc import Iterator

from dispatcher.scaffold.toolchains.node import NodeToolchain


class Yarn(NodeToolchain):
    program = "yarn"
    installs = r"yarn( +(install|add)(\s|$)|( +--?[\w-]+( \d+)?)*$)"
    probe = "echo {} > package.json && touch yarn.lock && yarn add ms"
    lock_files = ("yarn.lock",)
    locks = *lock_files, ".npmrc", ".yarnrc", ".yarnrc.yml"
    settings = *NodeToolchain.settings, ".yarnrc", ".yarnrc.yml"

    def setups(self) -> Iterator[str | None]:
        if "__metadata:" in self.files.text(self.lock_file):
            yield "yarn install --immutable"
            yield "yarn install --immutable --mode skip-build"
        else:
            yield "yarn install --frozen-lockfile"
            yield "yarn install --frozen-lockfile --ignore-engines --ignore-scripts"
            yield "yarn install --no-lockfile --ignore-engines"
