"""Files that the maintainer's clone has, and that no commit brings into a checkout."""

import contextlib
import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from dispatcher.config.checkouts import CheckoutPaths
from dispatcher.repository.git import Git
from dispatcher.system.copied_files import copied_paths, matching_files
from dispatcher.workspace.causes.contract import Cause, Failure, path_names
from dispatcher.workspace.ignored import ignored_files, is_among
from dispatcher.workspace.snapshot import CACHES

_CODE = re.compile(r"\.([cm]?[jt]sx?|py|jar|wasm|rb|go|rs|java|c|h)$")
_LIKE_SETTINGS = re.compile(r"(?<![a-z])(env(rc)?|local|secrets?|conf(ig)?|settings|version)(?![a-z])[^/]*$")
_ASSIGNED = re.compile(r"^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=", re.MULTILINE)
_SMALL_BYTES = 64_000
_MOST_GUESSES = 12


def causes(failure: Failure) -> Iterator[Cause]:
    project, clone = failure.project, failure.workspace.mirror.user.clone
    if not clone:
        return
    # Once `copy` has an entry, `copy_from` has to stay as it is.
    folder = project.copy_from if project.copy_paths else clone.root
    for cause in _Clone(failure, clone).causes():
        if os.access(folder / cause.entry, os.F_OK):
            yield replace(cause, folder=folder)


class _Clone:
    def __init__(self, failure: Failure, clone: CheckoutPaths) -> None:
        self._failure = failure
        self._root = root = clone.root
        self._mirror = mirror = failure.workspace.mirror
        self._base = mirror.base()[1]
        self._workdir = failure.project.workdir or ""
        self._copied = copied_paths(failure.project)
        # The mirror has the maintainer's own ignore rules.
        git = Git(clone.git_dir, root, settings={"core.excludesFile": str(mirror.path / "info/exclude")})
        self._ignored = set(ignored_files(git, CACHES))
        self._unadded = set(git.fields("ls-files", "-z", "--others", "--exclude-standard"))
        self._untracked = matching_files(root, ["**"])

    def causes(self) -> Iterator[Cause]:
        listed = self._ignored | self._unadded
        files = [path for path in self._untracked if path in listed or self._is_in_large_folder(path)]
        files = [path for path in files if self._is_worth_copying(path)]
        yield from self._named(files)
        small = [path for path in files if path in listed and self._is_small(path)]
        small.sort(key=lambda path: (not _LIKE_SETTINGS.search(path), self._distance(path)))
        variables = self._failure.missing_variables()
        for path in (path for path in small if ".env" in path or path.endswith("vars")):
            if names := [name for name in _ASSIGNED.findall(self._text(path)) if name in variables]:
                reason = f"The output names {names[0]}, which {path} sets in your clone alone."
                yield Cause("copy", path, reason, variables[names[0]])
        for path in [path for path in small if path in self._ignored or ".env" in path][:_MOST_GUESSES]:
            yield Cause("copy", path, f"Your clone has {path}, which git ignores, so no checkout has it.")

    def _named(self, files: list[str]) -> Iterator[Cause]:
        """A name is relative to wherever the command was, so it may be the end of a path."""
        places = {*files, *(str(folder) for path in files for folder in Path(path).parents[:-1])}
        by_last_name: dict[str, list[str]] = {}
        for path in places:
            by_last_name.setdefault(posixpath.basename(path), []).append(path)
        for name in path_names(self._failure.output):
            ending = re.sub(r"^(\.\./)+", "", posixpath.normpath(name))
            alike = by_last_name.get(posixpath.basename(ending), ())
            matches = [path for path in alike if f"/{path}".endswith(f"/{ending}")]
            exact = {posixpath.normpath(posixpath.join(start, name)) for start in (self._workdir, "")}
            if any(
                self._tracks(path) or path in self._copied
                for path in exact
                if not path.startswith(("/", ".."))
            ):
                matches = []
            for path in sorted(exact.intersection(matches) or matches, key=self._distance)[:3]:
                if not self._tracks(path):
                    remedy = " Commit it, if it is no secret." if path in self._unadded else ""
                    reason = f"The output names {path}, which is in your clone but in no commit.{remedy}"
                    yield Cause("copy", path, reason, name)

    def _is_worth_copying(self, path: str) -> bool:
        """Code is not, unless it is settings. With a copy of it, the gate would test the clone's."""
        is_code = _CODE.search(path) and (
            not _LIKE_SETTINGS.search(path) or self._tracks(_CODE.sub(".ts", path))
        )
        is_copied = any(map(Path(path).is_relative_to, self._copied))
        return not (is_code or is_copied or is_among(path, self._built) or self._tracks(path))

    @cached_property
    def _built(self) -> set[str]:
        """The untracked folders that have code, and so are the output of a build."""
        folders = {Path(path).parent for path in self._untracked if _CODE.search(path)}
        around = {str(each) for folder in folders for each in (folder, *folder.parents)} - {"."}
        return {f"{folder}/" for folder in around if not self._tracks(folder)}

    def _is_in_large_folder(self, path: str) -> bool:
        """Such a folder is listed by its own name. Only a file that the output names is worth a look."""
        is_named = posixpath.basename(path) in self._failure.output
        return is_named and any(f"{folder}/" in self._ignored for folder in Path(path).parents)

    def _tracks(self, path: str) -> bool:
        return self._mirror.tracks(self._base, path)

    def _distance(self, path: str) -> tuple[int, str]:
        return posixpath.relpath(f"/{path}", f"/{self._workdir}").count("/"), path

    def _is_small(self, path: str) -> bool:
        return not path.endswith(".log") and (self._root / path).stat().st_size <= _SMALL_BYTES

    def _text(self, path: str) -> str:
        with contextlib.suppress(OSError):
            return (self._root / path).read_text("utf-8-sig", "replace")
        return ""
