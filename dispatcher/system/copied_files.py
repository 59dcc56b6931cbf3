"""Which of the maintainer's files a project's `copy` setting stands for."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from dispatcher.config import Project
from dispatcher.config.checkouts import checkout_at

_NEVER_MATCHED = {".git", "node_modules", ".venv", "__pycache__", "dispatcher.toml"}
# A folder with all the names of one of these is another repository, an environment, a cache or a state_dir.
_NOT_THE_PROJECTS = {".git"}, {"pyvenv.cfg"}, {"conda-meta"}, {"CACHEDIR.TAG"}, {"locks", "mirrors", "runs"}


def copied_paths(project: Project) -> list[str]:
    """Return each plain path of `copy`, and the files that its patterns match now."""
    plain = plain_paths(project)
    found = matching_files(project.copy_from, [entry for entry in project.copy_paths if entry not in plain])
    return [*plain, *(path for path in found if not any(map(Path(path).is_relative_to, plain)))]


def plain_paths(project: Project) -> list[str]:
    """Return the entries of `copy` that are no patterns. The name of an existing file is never one."""
    folder = project.copy_from

    def is_pattern(entry: str) -> bool:
        if os.path.lexists(folder / entry):
            return False
        # Brackets are common in names, as in "app/[id]/.env", and such a path is missed if it is not there.
        return bool(re.search(r"^!|[*?]", entry) or ("[" in entry and matching_files(folder, [entry])))

    return [entry for entry in project.copy_paths if not is_pattern(entry)]


def matching_files(top: Path, patterns: Sequence[str]) -> list[str]:
    """Return the untracked files that the patterns match, or that are in a folder which they match.

    What a pattern that starts with "!" matches is left out.
    """

    def matches(these: Iterable[str]) -> set[str]:
        parts = {(*PurePosixPath("/", pattern).parts[1:], "**") for pattern in these}
        return set(_walk(top, "", parts)) if parts else set()

    found = matches(pattern for pattern in patterns if not pattern.startswith("!"))
    found -= matches(pattern[1:] for pattern in patterns if pattern.startswith("!"))
    return sorted(found - _tracked(top)) if found else []


def _walk(top: Path, prefix: str, patterns: set[tuple[str, ...]]) -> Iterator[str]:
    """Yield the matching files beneath a folder. `patterns` are what is left to match from there."""
    entries: dict[str, os.DirEntry[str]] = {}
    with contextlib.suppress(OSError), os.scandir(top / prefix) as listing:
        entries = {entry.name: entry for entry in listing}
    if prefix and any(marks <= entries.keys() for marks in _NOT_THE_PROJECTS):
        return
    for name in entries.keys() - _NEVER_MATCHED:
        left = {rest for pattern in patterns for rest in _after(name, pattern)}
        if left and entries[name].is_dir(follow_symlinks=False):
            yield from _walk(top, f"{prefix}{name}/", left)
        elif ("**",) in left and os.path.isfile(entries[name]):  # noqa: PTH113 - it never raises
            yield prefix + name


def _after(name: str, pattern: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """Yield what is left of a pattern, for each way in which it can start with this name."""
    if pattern[:1] == ("**",):
        yield pattern
        yield from _after(name, pattern[1:])
    elif pattern and (name == pattern[0] or fnmatchcase(name, pattern[0])):
        yield pattern[1:]


def _tracked(top: Path) -> set[str]:
    from dispatcher.system.git_program import GitError, run_git  # slow to import

    if not (checkout := checkout_at(top)):
        return set()
    argv = "git", f"--git-dir={checkout.git_dir}", "-c", "core.fsmonitor=false", "ls-files", "-z"
    status, output, errors = run_git(argv, {"GIT_WORK_TREE": os.sep})
    if status:
        raise GitError(f"copy: git could not list the tracked files of {top}: {errors.strip()}")
    return set(output.split("\0"))
