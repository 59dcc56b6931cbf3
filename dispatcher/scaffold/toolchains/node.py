"""What npm, pnpm, Yarn and Bun share: package.json, its scripts, and the choice among them."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import ClassVar

from dispatcher.scaffold.project_files import Table
from dispatcher.scaffold.toolchains.contract import Toolchain

_TEST_SCRIPTS = "test", "test:unit", "test:ci", "unit"
_CHECK_SCRIPTS = "lint", "typecheck", "type-check", "format:check"
_WATCHES = re.compile(r"react-scripts|craco|--watch|vitest(?!.*\brun\b)")


class NodeToolchain(Toolchain):
    manifests = ("package.json",)
    suffixes = ".js", ".mjs", ".cjs", ".jsx", ".ts", ".tsx", ".vue", ".svelte"
    settings: ClassVar[tuple[str, ...]] = (".npmrc",)
    query = "npm", "config", "get", "registry"
    variables = "npm_config_registry", "NPM_CONFIG_REGISTRY"
    lock_files: ClassVar[tuple[str, ...]]

    @cached_property
    def lock_file(self) -> str | None:
        return self.files.nearest(*self.lock_files)

    @cached_property
    def manager(self) -> str:
        """The tool that this package names, or the workspace that it is in."""
        packages = map(self.files.json, ("package.json", "/package.json"))
        return next(filter(None, (each.text("packageManager") for each in packages)), "")

    @cached_property
    def scripts(self) -> Table:
        return self.files.json("package.json").table("scripts")

    @property
    def is_used(self) -> bool:
        is_chosen = self.manager.startswith(f"{self.program}@") if self.manager else self.lock_file
        return super().is_used and bool(is_chosen)

    @property
    def setup_inputs(self) -> list[str]:
        return [*([self.lock_file.rpartition("/")[2]] if self.lock_file else []), "package.json"]

    def run(self, script: str) -> str:
        once = "CI=true " if _WATCHES.search(self.scripts.text(script)) else ""
        return f"{once}{self.program} {'test' if script == 'test' else f'run {script}'}"

    def tests(self) -> Iterator[str]:
        scripts = [name for name in _TEST_SCRIPTS if name in self.scripts]
        for script in (name for name in scripts if "no test specified" not in self.scripts.text(name)):
            yield self.run(script)
            if "build" in self.scripts:
                yield f"{self.run('build')} && {self.run(script)}"

    def checks(self) -> Iterator[str]:
        return (self.run(name) for name in _CHECK_SCRIPTS if name in self.scripts)
