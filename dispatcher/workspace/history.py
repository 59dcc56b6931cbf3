"""Commits and trees in a mirror, each named by its hash: how they differ, and what can be made of them."""

import functools
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from dispatcher.domain.diff import FileDiff, FileStat, parse_patch, parse_stats
from dispatcher.workspace.git import IDENTITY, Git, GitError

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


def join(mirror: Path, tree: str, ours: str, theirs: str, subject: str) -> str:
    """A merge commit that is dated by its parents, so that making it again gives the same one."""
    git = Git(mirror)
    moment = max(map(int, git("log", "--no-walk", "--format=%ct", ours, theirs).split()))
    who = f"{IDENTITY['user.name']} <{IDENTITY['user.email']}> {moment} +0000"
    text = f"tree {tree}\nparent {ours}\nparent {theirs}\nauthor {who}\ncommitter {who}\n\n{subject}\n"
    return git("hash-object", "-t", "commit", "-w", "--stdin", stdin=text)


def transplant(mirror: Path, work: str, old: str, new: str) -> Merge:
    """What `work` changed on `old`, made on `new`. Nothing of `old` comes along."""
    return merge(mirror, Git(mirror)("commit-tree", f"{new}^{{tree}}", "-p", old, stdin="\n"), work)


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
    with _own_index(mirror) as git:
        git("read-tree", commit)
        present = [line for line in git.fields("ls-tree", "-rz", donor) if line.partition("\t")[2] in wanted]
        entries = [*(f"0 {'0' * 40}\t{path}" for path in wanted), *present]
        git("update-index", "-z", "--replace", "--index-info", stdin="".join(f"{e}\0" for e in entries))
        return git("write-tree")


def with_patch(mirror: Path, commit: str, patch_file: Path) -> str:
    text = patch_file.read_bytes().decode("utf-8-sig", "surrogateescape")
    is_resaved = text.count("\n") == text.count("\r\n")  # even git's own lines, so it is an editor's doing
    with _own_index(mirror) as git:
        git("read-tree", commit)
        try:
            git("apply", "--cached", stdin=text.replace("\r\n", "\n") if is_resaved else text)
        except GitError:  # the files may have been saved that way too
            git("apply", "--cached", stdin=text)
        return git("write-tree")


def tree_of(mirror: Path, folder: Path, *, leave_out: Collection[str]) -> str:
    """Every file in the folder, ignored or not, but for those beneath the names to leave out."""
    with _own_index(mirror, folder) as git:
        git("add", "--all", "--force", "--", *(f":(exclude,glob)**/{name}/**" for name in leave_out))
        return git("write-tree")


def export(mirror: Path, commit: str, folder: Path, wanted: Callable[[str], bool]) -> None:
    folder.mkdir(parents=True)
    with _own_index(mirror, folder) as git:
        git("read-tree", commit)
        paths = filter(wanted, git.fields("ls-files", "-z"))
        git("checkout-index", "-z", "--stdin", stdin="".join(f"{path}\0" for path in paths))


@contextmanager
def _own_index(mirror: Path, work_tree: Path | None = None) -> Iterator[Git]:
    with TemporaryDirectory() as folder:
        yield Git(mirror, work_tree, Path(folder, "index"))
