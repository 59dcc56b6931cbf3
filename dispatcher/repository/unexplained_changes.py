"""Whether some known edits account for all that differs between two commits.

It compares files and lines, and never history. So the answer holds however the newer commit was made.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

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
    if not (merged := _not_exactly_as_made(mirror.changes(old, new), made)):
        return []
    made += _under_later_names(mirror, made, {before for before, _ in edits}, old)
    merged = _not_exactly_as_made(merged, made)
    edited = {change.path for change in made}
    modes = {(change.path, change.new_mode) for change in made if change.old_mode != change.new_mode}
    unexplained = {
        change.path
        for change in merged
        if change.path not in edited
        or (change.old_mode != change.new_mode and (change.path, change.new_mode) not in modes)
    }
    if (mirror.user.get("merge.directoryrenames") or "").lower() == "true":
        unexplained.clear()  # git then moves files that nobody has edited
    diffs = _diffs_by_line(mirror, old, new, merged)
    unexplained.update(diff.stat.path for diff in diffs if diff.is_binary)  # git merges none of those
    return sorted(unexplained.union(_with_unexplained_lines(mirror, diffs, edits)))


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


def _diffs_by_line(mirror: Mirror, old: str, new: str, changes: Sequence[Change]) -> list[FileDiff]:
    """Return the diffs of these changes, except where their lines prove nothing.

    That is so for a file that is too large to compare, and where a merge driver may write lines of its own.
    """
    drivers = merges.built_in_drivers(mirror, {old: [change.path for change in changes]}).get(old, {})
    paths = {
        change.path
        for change in changes
        if drivers.get(change.path) in ("text", "binary")
        and max(history.sizes(mirror.path, [change.old_blob, change.new_blob]))
        <= history.LARGEST_PARSED_BYTES
    }
    return [diff for diff in history.diffs(mirror.path, old, new) if diff.stat.path in paths]


def _with_unexplained_lines(
    mirror: Mirror, diffs: Sequence[FileDiff], edits: Collection[Pair]
) -> Iterator[str]:
    """Yield the files that gain a line which no edit adds, or lose one that no edit removes."""
    added = Counter(line for diff in diffs for line in diff.text("added"))
    removed = Counter(line for diff in diffs for line in diff.text("removed"))
    gained = set(added - removed)  # a line that only moves is in neither
    lost = set(removed - added)
    for edit in edits:
        for diff in history.diffs(mirror.path, *edit) if gained or lost else ():
            gained.difference_update(diff.text("added"))
            lost.difference_update(diff.text("removed"))
    for diff in diffs:
        if gained.intersection(diff.text("added")) or lost.intersection(diff.text("removed")):
            yield diff.stat.path
