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
from dispatcher.domain.workdir import folders_down_to, pattern_in
from dispatcher.environments.installers import Install, leading_install
from dispatcher.environments.sync import list_files
from dispatcher.system.copied_files import copied_paths
from dispatcher.system.environment import child_environment
from dispatcher.workspace.workspace import Workspace

# `setup` may start any of these without naming it, as `make deps` does.
_TOOLS = """python python3 uv pip poetry node npm pnpm yarn bun cargo rustc go java mvn gradle ruby bundle
    php composer cc""".split()  # noqa: SIM905
# These choose a tool's version or settings, so a branch that adds one has changed the toolchain.
_TOOL_FILES = """.python-version uv.toml .nvmrc .node-version .npmrc .yarnrc .yarnrc.yml pnpm-workspace.yaml
    .tool-versions *mise*.toml **/mise/**/*.toml .mise/ rust-toolchain rust-toolchain.toml
    .ruby-version""".split()  # noqa: SIM905


@dataclass(frozen=True)
class Recipe:
    workspace: Workspace
    setup: str
    workdir: str

    @cached_property
    def install(self) -> Install | None:
        """The part of `setup` whose result may be reused. The project has to ask for that."""
        return leading_install(self.setup) if self.workspace.mirror.project.setup_inputs else None

    @cached_property
    def is_input(self) -> Callable[[str], bool]:
        """A test for the files that the install depends on. Attributes decide how each is checked out.

        One in a folder above counts too, since it can make the project a member of a workspace.
        """
        own = (*self.install.installer.makes, *self.install.installer.reads) if self.install else ()
        folders = folders_down_to(self.workdir)
        return self._matcher(
            ".gitattributes", *(pattern_in(folder, each) for folder in folders for each in own)
        )

    def digest_for(self, tree: str) -> str | None:
        """Return the digest that a receipt records, if there are `setup_inputs`. No secret goes into it."""
        mirror, is_listed = self.workspace.mirror, self._matcher()
        if not mirror.project.setup_inputs:
            return None
        inputs = [entry for entry in mirror.entries(tree) if is_listed(entry.path)]
        return digest([self.setup, inputs, self._toolchain])

    @cached_property
    def key(self) -> str:
        """A digest of all but the tracked files. The values of `pass_env` are secrets, and do not count."""
        workspace, project = self.workspace, self.workspace.mirror.project
        variables = {name: os.environ.get(name) for name in project.inherit_env} | project.env
        sources = {path: (project.copy_from / path).resolve() for path in copied_paths(project)}
        copies = {path: list_files(source.parent, [source.name]) for path, source in sources.items()}
        sandbox = workspace.sandbox and (True, workspace.sandbox.has_private_home)
        place = str(workspace.state_dir.trees), sandbox, list(map(str, project.writable))
        # A file such as ~/.npmrc has settings. A folder's stamp changes with whatever is put in it.
        readable = {str(path): os.path.isfile(path) and file_stamp(path) for path in project.readable}  # noqa: PTH113
        command = self.install and self.install.command
        return digest([command, self.workdir, self._toolchain, variables, copies, readable, place])

    def _matcher(self, *patterns: str) -> Callable[[str], bool]:
        """Return a test for `setup_inputs`, and for the tool files and `patterns`, which no `!` takes out."""
        mirror = self.workspace.mirror
        listed = mirror.project.setup_inputs
        return matcher([*listed, *_TOOL_FILES, *patterns], f"projects.{mirror.name}.setup_inputs")

    @cached_property
    def _toolchain(self) -> dict[str, list[int] | None]:
        search_path = child_environment(self.workspace.mirror.project)["PATH"]
        names = {*_TOOLS, *re.findall(r"(?<![\w./-])\w[\w.+-]*", self.setup)}
        found = {name: shutil.which(name, path=search_path) for name in names}
        return {name: file_stamp(Path(path)) for name, path in found.items() if path}


def file_stamp(path: Path) -> list[int] | None:
    """Return a value that changes when the file is replaced or written. None if it is gone."""
    try:
        facts = path.stat()
    except OSError:
        return None
    return [facts.st_size, facts.st_mtime_ns]
