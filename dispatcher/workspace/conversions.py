"""Telling an edit from what git does to a file by itself, through line endings and filters.

A blob that was committed before its attributes were, say with CRLF endings under `text`, comes back as
another blob as soon as git reads its file again. That is nobody's work.
"""

import filecmp
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from dispatcher.repository.file_rules import FileRules, required_filters
from dispatcher.repository.git import Git, null_terminated
from dispatcher.repository.line_edits import REGULAR_FILES
from dispatcher.repository.objects import Entry, Objects
from dispatcher.workspace.index import file_mode


class Conversions:
    """Finds the files of a directory for which `git add` would record the wrong blob."""

    def __init__(self, git: Git, trees: Sequence[str], rules: FileRules) -> None:
        """`trees` are those that its files may have been checked out from. The base's is the last."""
        assert git.work_tree
        self._git = git
        self._root = git.work_tree
        self._originals = [_Originals(git, tree) for tree in trees]
        self._rules = rules

    def blobs_for(self, paths: Sequence[str]) -> dict[str, str]:
        """Return the right blob for those of the paths that `git add` would get wrong."""
        if not (paths and self._originals and self._may_convert(paths)):
            return {}
        blobs: dict[str, str] = {}
        for originals in self._originals:
            blobs |= self._unedited(originals, [path for path in paths if path not in blobs])
        return blobs | self._unfiltered([path for path in paths if path not in blobs])

    def _may_convert(self, paths: Sequence[str]) -> bool:
        folders = {folder for path in paths for folder in Path(path).parents}
        return self._rules.converts_files or any(
            (self._root / f / ".gitattributes").exists() for f in folders
        )

    def _unedited(self, originals: "_Originals", paths: Sequence[str]) -> dict[str, str]:
        """Return the original blob of each path that has not been edited.

        A new filter or encoding, as from `git lfs track`, is an edit even if the file's bytes stay the same.
        """
        blobs = originals.unchanged(paths)
        for name in ("filter", "working-tree-encoding") if blobs else ():
            before = originals.attribute(name, blobs)
            now = attribute_of(self._git, name, blobs)
            blobs = {path: blob for path, blob in blobs.items() if now.get(path) == before.get(path)}
        return blobs

    def _unfiltered(self, paths: Sequence[str]) -> dict[str, str]:
        """Return a filtered blob for each path that has lost a filter which the base requires.

        Such a filter stays on, or one edit to .gitattributes would publish secrets.
        """
        if not (paths and self._required):
            return {}
        base = self._originals[-1]
        now = attribute_of(self._git, "filter", paths)
        lost = [
            path
            for path, name in base.attribute("filter", paths).items()
            if name in self._required and now.get(path) != name and not (self._root / path).is_symlink()
        ]
        return base.cleaned(lost) if lost else {}

    @cached_property
    def _required(self) -> set[str]:
        return required_filters(self._git) - {"lfs"} if self._rules.has_filters else set()


class _Originals:
    """The files of a tree that a directory was checked out from."""

    def __init__(self, git: Git, tree: str) -> None:
        """`git` is that of the directory which the tree was checked out in."""
        assert git.work_tree and git.index
        self._root = git.work_tree
        self._folder = git.index.parent
        self._git = replace(git, index=self._folder / f"index-{tree}")
        self._tree = tree

    def unchanged(self, paths: Collection[str]) -> dict[str, str]:
        """Return the tree's blob for each path whose bytes and mode are what checking it out gives."""
        files = [
            path
            for path in paths
            if path in self._files and self._files[path].mode == file_mode(self._root / path)
        ]
        if not files:
            return {}
        with self._checked_out(files) as (folder, _):
            same = filecmp.cmpfiles(self._root, folder, files, shallow=False)[0]
        filecmp.clear_cache()
        return {path: self._files[path].oid for path in same}

    def attribute(self, name: str, paths: Collection[str]) -> dict[str, str]:
        """Return the value that the tree's own attribute files give each path."""
        return attribute_of(self._indexed, name, paths, "--cached")

    def cleaned(self, paths: Collection[str]) -> dict[str, str]:
        """Return a blob of each path's present file, made under the tree's own attributes."""
        attributes = [path for path in self._files if path.rpartition("/")[2] == ".gitattributes"]
        with self._checked_out(attributes) as (_, git):
            return {path: git("hash-object", "-w", f"--path={path}", self._root / path) for path in paths}

    @cached_property
    def _indexed(self) -> Git:
        self._git("read-tree", self._tree)
        return self._git

    @cached_property
    def _files(self) -> dict[str, Entry]:
        """The tree's plain files by their paths. Nothing else is converted."""
        entries = Objects(self._git.git_dir).entries(self._tree)
        return {entry.path: entry for entry in entries if entry.mode in REGULAR_FILES}

    @contextmanager
    def _checked_out(self, paths: Collection[str]) -> Iterator[tuple[Path, Git]]:
        with TemporaryDirectory(dir=self._folder) as name:
            git = replace(self._indexed, work_tree=Path(name))
            git("checkout-index", "-z", "--stdin", stdin=null_terminated(paths))
            yield Path(name), git


def attribute_of(git: Git, name: str, paths: Collection[str], *options: str) -> dict[str, str]:
    """Return the value of an attribute, for each path that has one."""
    fields = git("check-attr", *options, "-z", "--stdin", name, stdin=null_terminated(paths)).split("\0")
    pairs = zip(fields[::3], fields[2::3], strict=False)
    return {path: value for path, value in pairs if value not in ("unspecified", "unset", "set")}
