"""Whether some known edits account for all that differs between two commits.

It compares files and lines, and never history. So the answer holds however the newer commit was made.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from posixpath import basename

from dispatcher.domain.changelog import is_changelog
from dispatcher.domain.diff import FileDiff
from dispatcher.repository import history, merges
from dispatcher.repository.bulk import Pair
from dispatcher.repository.mirror import Mirror
from dispatcher.repository.objects import Change


def unexplained_paths(mirror: Mirror, old: str, new: str, edits: Collection[Pair]) -> list[str]:
    """Return the paths in which `new` differs from `old` in a way that none of the edits does.

    Each edit is a tree and what someone made of it. `old` may have moved on from those trees, so a file that
    is not exactly as the edits found and left it is compared line by line.
    """
    made = [change for edit in edits for change in mirror.changes(*edit)]
    changes = mirror.changes(old, new)
    if not _not_exactly_as_made(changes, made):
        return []
    made += _under_later_names(mirror, made, {before for before, _ in edits}, old)
    merged = _not_exactly_as_made(changes, made)
    diffs = history.diffs(mirror.path, old, new)
    compared = _comparable(mirror, old, merged, diffs)
    binary = {path for diff in compared if diff.is_binary for path in _names(diff)}
    unedited = _unedited(merged, made) - _moved_with_a_folder(mirror, changes, made)
    replaced = binary & _with_unexplained_blobs(changes, made)
    return sorted(unedited.union(replaced, _with_unexplained_lines(mirror, compared, diffs, edits)))


def _not_exactly_as_made(changes: Sequence[Change], made: Sequence[Change]) -> list[Change]:
    """Return the changes but for those that start where an edit started, and end where one ended."""
    starts = {(change.path, change.old_mode, change.old_blob) for change in made}
    ends = {(change.path, change.new_mode, change.new_blob) for change in made}
    return [
        change
        for change in changes
        if (change.path, change.old_mode, change.old_blob) not in starts
        or (change.path, change.new_mode, change.new_blob) not in ends
    ]


def _under_later_names(
    mirror: Mirror, made: Sequence[Change], trees: Collection[str], now: str
) -> list[Change]:
    """Return the changes to files that were renamed between one of the trees and `now`, by the new names."""
    if all(change.status == "A" or mirror.tracks(now, change.path) for change in made):
        return []
    files = (file for tree in trees for file in history.stats(mirror.path, tree, now))
    names = {file.renamed_from: file.path for file in files if file.renamed_from}
    return [replace(change, path=names[change.path]) for change in made if change.path in names]


def _unedited(changes: Sequence[Change], made: Sequence[Change]) -> set[str]:
    """Return the paths that are added, deleted, changed or given a mode, though no edit does that to them."""

    def effects(change: Change) -> set[tuple[str, str]]:
        if change.status in "AD":
            return {(change.path, change.status)}
        modes = {change.new_mode} - {change.old_mode}
        return {(change.path, effect) for effect in ("M", *modes)}

    known = {effect for change in made for effect in effects(change)}
    known |= {(path, "M") for path, effect in known if effect == "A" and is_changelog(path)}  # both began it
    return {change.path for change in changes if not effects(change) <= known}


def _moved_with_a_folder(mirror: Mirror, changes: Sequence[Change], made: Sequence[Change]) -> set[str]:
    """Return the paths that may be due to `merge.directoryRenames`, which moves files that nobody moved."""
    key = "merge.directoryrenames"
    if not mirror.user.is_on(key) or (mirror.user.get(key) or "").lower() == "conflict":
        return set()
    arrived = {basename(change.path) for change in changes if change.status == "A"}
    left = {basename(change.path) for change in changes if change.status == "D"}
    created = {basename(change.path) for change in made if change.status == "A"}
    moved = arrived & (left | created)
    return {change.path for change in changes if change.status in "AD" and basename(change.path) in moved}


def _comparable(
    mirror: Mirror, old: str, changes: Sequence[Change], diffs: Sequence[FileDiff]
) -> list[FileDiff]:
    """Return the diffs of these changes, except where their content proves nothing.

    That is so for a file that is too large to compare, and where a merge driver may write lines of its own.
    """
    paths = {change.path for change in changes}
    drivers = merges.built_in_drivers(mirror, {old: paths}).get(old, {})
    exempt = {
        change.path
        for change in changes
        if drivers.get(change.path) not in ("text", "binary")
        or max(history.sizes(mirror.path, [change.old_blob, change.new_blob])) > history.LARGEST_PARSED_BYTES
    }
    return [diff for diff in diffs if _names(diff) & paths and not _names(diff) & exempt]


def _names(diff: FileDiff) -> set[str]:
    return {diff.stat.path, diff.stat.renamed_from or diff.stat.path}


def _with_unexplained_blobs(changes: Sequence[Change], made: Sequence[Change]) -> set[str]:
    """Return the paths whose whole content comes from no edit, or is lost by none. It may change its path."""
    before = {change.old_blob for change in changes}
    after = {change.new_blob for change in changes}
    gained = after - before - {change.new_blob for change in made}
    lost = before - after - {change.old_blob for change in made}
    return {change.path for change in changes if change.new_blob in gained or change.old_blob in lost}


def _with_unexplained_lines(
    mirror: Mirror, compared: Sequence[FileDiff], diffs: Sequence[FileDiff], edits: Collection[Pair]
) -> Iterator[str]:
    """Yield the `compared` files that gain a line which no edit adds, or lose one that no edit removes.

    A line that only moves within the `diffs` is neither gained nor lost.
    """
    added = Counter(line for diff in diffs for line in diff.text("added"))
    removed = Counter(line for diff in diffs for line in diff.text("removed"))
    gained = set(added - removed)
    lost = set(removed - added)
    for edit in edits:
        for diff in history.diffs(mirror.path, *edit) if gained or lost else ():
            gained.difference_update(diff.text("added"))
            lost.difference_update(diff.text("removed"))
    for diff in compared:
        if gained.intersection(diff.text("added")) or lost.intersection(diff.text("removed")):
            yield diff.stat.path
