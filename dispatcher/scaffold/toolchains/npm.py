"""npm."""

from collections.abc import Iterator

from dispatcher.scaffold.toolchains.node import NodeToolchain

_OTHER_LOCKS = "pnpm-lock.yaml", "yarn.lock", "bun.lock", "bun.lockb"


class Npm(NodeToolchain):
    program = "npm"
    installs = r"npm +(ci|i|install|clean-install)(\s|$)"
    probe = "npm pack ms"
    lock_files = "package-lock.json", "npm-shrinkwrap.json"
    locks = *lock_files, ".npmrc"

    @property
    def is_used(self) -> bool:
        has_no_other = not (self.manager or self.files.nearest(*_OTHER_LOCKS))
        return super().is_used or (self.files.has("package.json") and has_no_other)

    def setups(self) -> Iterator[str | None]:
        install = "npm ci" if self.lock_file else "npm install"
        yield install
        yield f"{install} --legacy-peer-deps --ignore-scripts"  # a script may download a browser
        if self.lock_file:  # the registry may no longer have a version that it names
            yield "npm install --no-package-lock"
