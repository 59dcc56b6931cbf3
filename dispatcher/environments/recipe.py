"""What decides the outcome of `setup`: the command, its input files, its variables and the toolchain."""

import os
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from dispatcher.domain.evidence import digest
from dispatcher.domain.patterns import matcher
from dispatcher.environments.sync import list_files
from dispatcher.system.environment import child_environment
from dispatcher.workspace.workspace import Workspace

# `setup` may start any of these without naming it, as `make deps` does.
_TOOLS = """python python3 uv pip poetry node npm pnpm yarn bun cargo rustc go java mvn gradle ruby bundle
    php composer cc""".split()  # noqa: SIM905
# These choose a tool's version or settings, so a branch that adds one has changed the toolchain.
_TOOL_FILES = """.python-version uv.toml .nvmrc .node-version .npmrc .yarnrc .yarnrc.yml pnpm-workspace.yaml
    .tool-versions mise.toml rust-toolchain rust-toolchain.toml .ruby-version""".split()  # noqa: SIM905


@dataclass(frozen=True)
class Recipe:
    workspace: Workspace
    setup: str

    @cached_property
    def is_input(self) -> Callable[[str], bool]:
        mirror = self.workspace.mirror
        return matcher([*_TOOL_FILES, *mirror.project.setup_inputs], f"projects.{mirror.name}.setup_inputs")

    def digest_for(self, tree: str) -> str:
        """Return the digest that a receipt records. No secret goes into it."""
        inputs = [entry for entry in self.workspace.mirror.entries(tree) if self.is_input(entry.path)]
        return digest([self.setup, inputs, self._toolchain])

    @cached_property
    def key(self) -> str:
        """A digest of all but the tracked files. The values of `pass_env` are secrets, and do not count."""
        workspace, project = self.workspace, self.workspace.mirror.project
        variables = {name: os.environ.get(name) for name in project.inherit_env} | project.env
        sources = ((project.copy_from / path).resolve() for path in project.copy_paths)
        copies = [list_files(source.parent, [source.name]) for source in sources]
        sandbox = workspace.sandbox and (True, workspace.sandbox.has_private_home)
        place = str(workspace.state_dir.trees), sandbox, list(map(str, project.writable))
        return digest([self.setup, project.setup_inputs, self._toolchain, variables, copies, place])

    @cached_property
    def _toolchain(self) -> dict[str, list[int] | None]:
        search_path = child_environment(self.workspace.mirror.project)["PATH"]
        names = {*_TOOLS, *re.findall(r"(?<![\w./-])\w[\w.+-]*", self.setup)}
        found = {name: shutil.which(name, path=search_path) for name in names}
        return {name: program_stamp(Path(path)) for name, path in found.items() if path}


def program_stamp(path: Path) -> list[int] | None:
    """Return a value that changes when the program is replaced. None if it is gone."""
    try:
        facts = path.stat()
    except OSError:
        return None
    return [facts.st_size, facts.st_mtime_ns]
