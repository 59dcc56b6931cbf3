"""What has to be known about a package tool before its work can be reused."""

import posixpath
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from dispatcher.domain.patterns import matcher
from dispatcher.domain.workdir import pattern_in
from dispatcher.errors import DispatcherError
from dispatcher.repository.objects import GITLINK, SYMLINK, Change


class NotReusable(DispatcherError):
    """An install may have depended on any file of the project. The message says why."""


@dataclass(frozen=True)
class EditableBuild:
    """What the editable install of a Python project depends on. It links to the sources, and copies none."""

    files: tuple[str, ...]  # the patterns of those that go into its metadata or choose its packages
    source_folders: frozenset[str]  # where one more file makes no new package or top-level module

    def moved_to(self, workdir: str) -> "EditableBuild":
        """Return the build of a project in this folder, with its paths named from the top."""
        files = tuple(pattern_in(workdir, pattern) for pattern in self.files)
        return EditableBuild(files, frozenset(posixpath.join(workdir, each) for each in self.source_folders))

    def depends_on(self, change: Change) -> bool:
        if self._is_named(change.path) or {change.old_mode, change.new_mode} & {SYMLINK, GITLINK}:
            return True
        folder, name = posixpath.split(change.path)
        if change.status == "A":
            return folder not in self.source_folders or name.startswith("__init__.")
        return change.status != "M"

    @cached_property
    def _is_named(self) -> Callable[[str], bool]:
        return matcher(self.files, "pyproject.toml")


@dataclass(frozen=True)
class Installer:
    """Its paths and patterns are named from the folder in which the command starts."""

    program: str  # a regular expression for the command, without its options
    options: str  # one for any option that adds nothing to what the command depends on
    makes: tuple[str, ...]  # the patterns of all that it may write in the tree, and so may read too
    reads: tuple[str, ...]  # those of the other files that it reads or looks for, in any project
    # Given the tree after the command, the command's words and the tracked paths. Raises `NotReusable`.
    inspect: Callable[[Path, Sequence[str], Sequence[str]], EditableBuild | None]
    precompile: str | None = None  # a script that does once what every gate would otherwise do for itself
