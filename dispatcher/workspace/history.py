"""Questions about commits in a mirror: how they differ, and whether they merge. Each is named by its hash."""

import functools
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from dispatcher.domain.diff import FileDiff, FileStat, parse_patch, parse_stats
from dispatcher.workspace.git import Git

# A file past this size is shown as binary, which bounds what one patch can cost.
_DIFFING = {"core.bigFileThreshold": "8m", "core.quotePath": "false"}


@dataclass(frozen=True)
class Merge:
    tree: str
    conflicts: tuple[str, ...]
    is_clean: bool


@functools.lru_cache(maxsize=256)
def stats(mirror: Path, old: str, new: str) -> tuple[FileStat, ...]:
    return tuple(
        parse_stats(Git(mirror, settings=_DIFFING)("diff-tree", "-r", "-M", "--numstat", "-z", old, new))
    )


def patch(mirror: Path, old: str, new: str) -> str:
    return Git(mirror, settings=_DIFFING)("diff-tree", "-r", "-M", "--patch", old, new)


def diffs(mirror: Path, old: str, new: str) -> list[FileDiff]:
    return parse_patch(patch(mirror, old, new), stats(mirror, old, new))


@functools.lru_cache(maxsize=1024)
def merge(mirror: Path, ours: str, theirs: str) -> Merge:
    """With no directory, so it disturbs nothing. It needs git 2.38."""
    options = "--write-tree", "--name-only", "--no-messages", "--allow-unrelated-histories", "-z"
    status, output = Git(mirror).answer("merge-tree", *options, ours, theirs)
    tree, *conflicts = output.split("\0")[:-1]
    return Merge(tree, tuple(conflicts), is_clean=status == 0)


@functools.lru_cache(maxsize=256)
def fork_point(mirror: Path, tip: str, work: str) -> str | None:
    return Git(mirror).answer("merge-base", tip, work)[1] or None


@functools.lru_cache(maxsize=256)
def has_patches_of(mirror: Path, tip: str, work: str) -> bool:
    """Each commit of `work` is in `tip`, as itself or as a cherry-pick."""
    return "+" not in Git(mirror)("cherry", tip, work)


def with_files_of(mirror: Path, commit: str, donor: str, paths: Collection[str]) -> str:
    """The tree of `commit`, but with these paths as `donor` has them, or lacks them."""
    wanted = set(paths)
    with TemporaryDirectory() as folder:
        git = replace(Git(mirror), index=Path(folder, "index"))
        git("read-tree", commit)
        present = [line for line in git.fields("ls-tree", "-rz", donor) if line.partition("\t")[2] in wanted]
        entries = [*(f"0 {'0' * 40}\t{path}" for path in wanted), *present]
        git("update-index", "-z", "--replace", "--index-info", stdin="".join(f"{e}\0" for e in entries))
        return git("write-tree")
