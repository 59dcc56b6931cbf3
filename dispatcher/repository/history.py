"""Commits and trees in a mirror, each named by its hash: how they differ, and what can be made of them."""

import functools
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from dispatcher.domain.diff import FileDiff, FileStat, parse_patch, parse_stats
from dispatcher.repository.git import Git, GitError, null_terminated
from dispatcher.repository.objects import Entry, Objects
from dispatcher.repository.scratch import scratch_folder

# Git treats a larger file as binary, which bounds the memory that a comparison takes.
LARGEST_COMPARED_BYTES = 64 * 2**20
DIFFING = {"core.bigFileThreshold": str(LARGEST_COMPARED_BYTES), "core.quotePath": "false"}
# For a patch that is parsed whole, since each of its lines then takes far more memory.
LARGEST_PARSED_BYTES = 8 * 2**20
PARSING = DIFFING | {"core.bigFileThreshold": str(LARGEST_PARSED_BYTES)}


@functools.lru_cache(maxsize=256)
def stats(mirror: Path, old: str, new: str) -> tuple[FileStat, ...]:
    return tuple(
        parse_stats(Git(mirror, settings=DIFFING)("diff-tree", "-r", "-M", "--numstat", "-z", old, new))
    )


def patch(mirror: Path, old: str, new: str) -> str:
    return Git(mirror, settings=DIFFING)("diff-tree", "-r", "-M", "--patch", old, new)


def patch_of_blobs(mirror: Path, old: str, new: str) -> str:
    options = "--no-ext-diff", "--no-textconv", "--no-color", "--unified=0", "--inter-hunk-context=0"
    return Git(mirror, settings=PARSING)("diff", *options, old, new)


def diffs(mirror: Path, old: str, new: str) -> list[FileDiff]:
    output = Git(mirror, settings=PARSING)("diff-tree", "-r", "-M", "--numstat", "-z", "--patch", old, new)
    numstat, _, text = output.partition("\0\0")
    return parse_patch(text, list(parse_stats(f"{numstat}\0"))) if output else []


def sizes(mirror: Path, blobs: Collection[str]) -> list[int]:
    """Return each blob's size in bytes. A missing object, such as a submodule's commit, has the size 0."""
    return [found[1] if found else 0 for found in map(Objects(mirror).find, blobs)]


@functools.lru_cache(maxsize=256)
def fork_point(mirror: Path, commit: str, *others: str) -> str | None:
    """Return the newest ancestor of `commit` that any of the others has too."""
    return Git(mirror).answer("merge-base", commit, *others)[1] or None


def subject(mirror: Path, commit: str) -> str:
    return Git(mirror)("log", "-1", "--format=%s", commit)


@functools.lru_cache(maxsize=256)
def first_parents(mirror: Path, commit: str, count: int) -> list[str]:
    """Return the commit and those before it on its branch, newest first."""
    return Git(mirror)("rev-list", "--first-parent", f"--max-count={count}", commit).split()


def has_patches_of(mirror: Path, tip: str, work: str) -> bool:
    """Return whether each commit of `work` is in `tip`, as itself or as a cherry-pick."""
    return "+" not in Git(mirror)("cherry", tip, work)


def with_files_of(mirror: Path, commit: str, donor: str, paths: Collection[str]) -> str:
    """Return the tree of `commit`, with these paths taken from `donor`, or removed if it lacks them."""
    objects = Objects(mirror)
    files = {entry.path: entry for entry in objects.entries(donor)}
    return objects.with_entries(commit, {path: files.get(path) for path in paths})


def with_file(mirror: Path, tree: str, path: str, text: str | None, mode: str = "100644") -> str:
    """Return the tree with this text in one file, or without that file for None. No filter is applied."""
    if text is None:
        return Objects(mirror).with_entries(tree, {path: None})
    blob = Git(mirror)("hash-object", "-w", "--stdin", stdin=text)
    return Objects(mirror).with_entries(tree, {path: Entry(mode, blob, path)})


def with_patch(mirror: Path, commit: str, patch_file: Path) -> str:
    """Return the tree of `commit` with a patch applied."""
    text = patch_file.read_bytes().decode("utf-8-sig", "surrogateescape")
    # If even git's own lines end in CRLF, an editor has saved the patch that way.
    is_resaved = text.count("\n") == text.count("\r\n")
    with _temporary_index(mirror) as git:
        git("read-tree", commit)
        try:
            git("apply", "--cached", stdin=text.replace("\r\n", "\n") if is_resaved else text)
        except GitError:  # the files may have been saved that way too
            git("apply", "--cached", stdin=text)
        return git("write-tree")


def tree_of(mirror: Path, folder: Path, *, leave_out: Collection[str]) -> str:
    """Return a tree of every file in the folder, ignored or not, except beneath the `leave_out` names."""
    with _temporary_index(mirror, folder) as git:
        git("add", "--all", "--force", "--", *(f":(exclude,glob)**/{name}/**" for name in leave_out))
        return git("write-tree")


def export(mirror: Path, commit: str, folder: Path, wanted: Callable[[str], bool]) -> None:
    """Write the commit's files whose paths are `wanted` into a new folder."""
    folder.mkdir(parents=True)
    with _temporary_index(mirror, folder) as git:
        git("read-tree", commit)
        paths = filter(wanted, git.fields("ls-files", "-z"))
        git("checkout-index", "-z", "--stdin", stdin=null_terminated(paths))


@contextmanager
def _temporary_index(mirror: Path, work_tree: Path | None = None) -> Iterator[Git]:
    with scratch_folder(mirror) as folder:
        yield Git(mirror, work_tree, Path(folder, "index"))
