"""Ruling out, for many changes at once, that a base branch has ever had them.

`base_history.presence` tries a merge at each commit that could have brought a change in. If every commit
edits the changelog, that is every commit for every change. Nearly all of those plainly lack one of its lines.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from dispatcher.repository import bulk
from dispatcher.repository.bulk import Pair
from dispatcher.repository.commit_graph import CommitGraph
from dispatcher.repository.line_edits import REGULAR_FILES, LineEdits
from dispatcher.repository.mirror import Mirror
from dispatcher.repository.objects import Change

_TRAILER = "Dispatcher-Run: "
# For each file that can be compared: the change to it, and the blob that a commit of the base has there.
_Comparison = list[tuple[Change, str]]


class RunChange(NamedTuple):
    """The arguments of `base_history.presence`. Here `new` must be a commit."""

    old: str
    new: str
    tip: str
    run_id: str


def surely_absent(mirror: Mirror, changes: Collection[RunChange]) -> set[RunChange]:
    """Return changes whose presence is `ABSENT`. Any of the others may be absent too."""
    by_tip = defaultdict[str, list[RunChange]](list)
    for change in changes:
        if change.old != change.tip:
            by_tip[change.tip].append(change)
    absent = {change for change in changes if change.old == change.tip}
    return absent.union(*(_absent_at(mirror, tip, each) for tip, each in by_tip.items()))


def _absent_at(mirror: Mirror, tip: str, changes: Sequence[RunChange]) -> Iterator[RunChange]:
    graph = CommitGraph(mirror.path, [tip, *(commit for c in changes for commit in (c.old, c.new))])
    messages = mirror.git("log", "-F", f"--grep={_TRAILER}", "--format=%B", tip, *graph.boundary)
    unmerged = [c for c in changes if not graph.contains(tip, c.new) and _TRAILER + c.run_id not in messages]
    diffs = bulk.changes(mirror.path, {(change.old, change.new) for change in unmerged})
    history = bulk.first_parent_changes(mirror.path, tip, *graph.boundary)
    files_by_commit = {commit: {file.path: file for file in files} for commit, files in history.items()}
    later = {
        old: [files for commit, files in files_by_commit.items() if not graph.contains(old, commit)]
        for old in {change.old for change in unmerged}
    }
    comparisons = {c: list(_comparisons(diffs[c.old, c.new], later[c.old])) for c in unmerged}
    blobs = {
        (file.old_blob, blob)
        for each in comparisons.values()
        for comparison in each
        for file, on_base in comparison
        for blob in (file.new_blob, on_base)
    }
    edits = bulk.line_edits(mirror.path, blobs)
    return (c for c in unmerged if all(_lacks_a_line(comparison, edits) for comparison in comparisons[c]))


def _comparisons(files: Sequence[Change], commits: Sequence[Mapping[str, Change]]) -> Iterator[_Comparison]:
    """Yield a comparison for each commit that changes one of the files, once all have been changed."""
    paths = {file.path for file in files}
    may_rename = any(file.status == "D" for file in files)  # then a new file's lines need not be new
    statuses = "M" if may_rename else "MA"
    comparable = [file for file in files if file.status in statuses and file.new_mode in REGULAR_FILES]
    latest: dict[str, Change] = {}
    for commit in commits:
        if touched := paths & commit.keys():
            latest |= {path: commit[path] for path in touched}
            if len(latest) == len(paths):
                pairs = ((file, latest[file.path]) for file in comparable)
                yield [(file, now.new_blob) for file, now in pairs if now.new_mode in REGULAR_FILES]


def _lacks_a_line(comparison: _Comparison, edits: Mapping[Pair, LineEdits | None]) -> bool:
    sides = ((edits[file.old_blob, file.new_blob], edits[file.old_blob, blob]) for file, blob in comparison)
    return any(own and on_base and own.exceed(on_base) for own, on_base in sides)
