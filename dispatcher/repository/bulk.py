"""Questions about many commits or blobs of a mirror, each answered by a fixed number of git processes."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from dispatcher.domain.diff import FileStat, parse_stats
from dispatcher.repository.git import Git
from dispatcher.repository.history import DIFFING, PARSING
from dispatcher.repository.line_edits import LineEdits, parse_edits
from dispatcher.repository.objects import Change

Pair = tuple[str, str]


def stats(mirror: Path, commits: Collection[Pair]) -> dict[Pair, tuple[FileStat, ...]]:
    """Return what `history.stats` does, for each old and new commit."""
    return {pair: tuple(parse_stats(text)) for pair, text in _diffs(mirror, commits, "-M", "--numstat")}


def changes(mirror: Path, commits: Collection[Pair], *options: str) -> dict[Pair, list[Change]]:
    """Return what `Mirror.changes` does, for each old and new commit. `options` are for `git diff-tree`."""
    return {pair: _changes(text) for pair, text in _diffs(mirror, commits, "--no-renames", *options)}


def first_parent_changes(mirror: Path, *revisions: str) -> dict[str, list[Change]]:
    """Return the first-parent commits of a range, oldest first, each with how it differs from its parent."""
    options = "--first-parent", "-m", "--reverse", "--no-renames", "--raw", "--no-abbrev"
    listing = Git(mirror)("log", *options, "-z", "--format=/%H", *revisions)
    return {commit: _changes(text) for commit, text in _by_commit(listing)}


def line_edits(mirror: Path, blobs: Collection[Pair]) -> dict[Pair, LineEdits | None]:
    """Return the edits from each old blob to its new one, as a merge finds them, or None for a binary file.

    An old blob of all zeros is an empty file. Git compares many blobs only as files, so two trees are made.
    """
    if not (pairs := list(blobs)):
        return {}
    git = Git(mirror, settings=PARSING)
    listings = (
        "".join(f"100644 blob {blob}\t{number}\n" for number, blob in enumerate(side) if blob.strip("0"))
        for side in zip(*pairs, strict=True)
    )
    old, new = (git("mktree", stdin=listing) for listing in listings)
    # With no context at all, git would cut off the files' common end first, and could find other edits.
    patch = git("diff-tree", "--patch", "--unified=1", "--histogram", "--no-indent-heuristic", old, new)
    parts = re.split(r"^diff --git a/(\d+) b/\d+\n", patch, flags=re.MULTILINE)
    patches = dict(zip(map(int, parts[1::2]), parts[2::2], strict=True))
    return {pair: parse_edits(patches.get(number, "")) for number, pair in enumerate(pairs)}


def _diffs(mirror: Path, commits: Collection[Pair], *options: str) -> Iterator[tuple[Pair, str]]:
    if not commits:
        return
    lines = "".join(f"{new} {old}\n" for old, new in commits)
    git = Git(mirror, settings=DIFFING)
    listing = git("diff-tree", "--stdin", "--always", "-r", "-z", "--format=/%H", *options, stdin=lines)
    yield from zip(commits, (text for _, text in _by_commit(listing)), strict=True)


def _by_commit(listing: str) -> Iterator[tuple[str, str]]:
    """Split the output of `-z --format=/%H` into each commit and its diff. No path starts with a slash."""
    for entry in re.split(r"(?:^|(?<=\0))/", listing)[1:]:
        commit, _, text = entry.partition("\0")
        yield commit, text.removeprefix("\n")


def _changes(raw: str) -> list[Change]:
    fields = raw.split("\0")[:-1]
    rows = zip((facts[1:].split() for facts in fields[::2]), fields[1::2], strict=True)
    return [Change(status, was, mode, path, old, new) for (was, mode, old, new, status), path in rows]
