"""Which of many pairs of commits conflict, mostly without merging them.

300 commits make 45,000 pairs, but only about 300 diffs. Two diffs from the same merge base usually show
what git would say. Where they do not, as with a renamed file or a merge driver, git merges that pair.
"""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from dispatcher.domain.changelog import is_changelog
from dispatcher.repository import bulk, changelogs, merges
from dispatcher.repository.bulk import Pair
from dispatcher.repository.commit_graph import CommitGraph
from dispatcher.repository.line_edits import REGULAR_FILES, LineEdits
from dispatcher.repository.merges import BuiltInDriver
from dispatcher.repository.mirror import Mirror
from dispatcher.repository.objects import Change

_FOLDER = "040000"
_Side = Mapping[str, Change | None]  # by path. None is a file that became a folder, or the reverse
_SharedFiles = Sequence[tuple[Change, Change]]


def conflicting_pairs(mirror: Mirror, pairs: Collection[Pair]) -> set[Pair]:
    """Return the pairs for which `merges.merge` would not be clean."""
    verdicts = _predict(mirror, pairs) if pairs else {}
    merged = merges.merge_all(mirror, [pair for pair in pairs if verdicts.get(pair) is None])
    return {pair for pair in pairs if (not merged[pair].is_clean if pair in merged else verdicts[pair])}


def _predict(mirror: Mirror, pairs: Collection[Pair]) -> dict[Pair, bool | None]:
    graph = CommitGraph(mirror.path, itertools.chain.from_iterable(pairs))
    bases = {pair: base for pair in pairs if (base := graph.merge_base(*pair))}
    diffs = bulk.changes(mirror.path, {(base, tip) for pair, base in bases.items() for tip in pair}, "-t")
    sides = {commits: _side(changes) for commits, changes in diffs.items()}
    shared = {
        (ours, theirs): files
        for (ours, theirs), base in bases.items()
        if (files := _shared_files(sides[base, ours], sides[base, theirs])) is not None
    }

    paths = defaultdict[str, set[str]](set)
    blobs = set()
    for (ours, _), files in shared.items():
        for change in itertools.chain.from_iterable(files):
            paths[ours].add(change.path)
            blobs.add((change.old_blob, change.new_blob))
    drivers = merges.built_in_drivers(mirror, paths)
    edits = bulk.line_edits(mirror.path, blobs)
    return {
        pair: _conflicts(mirror, files, drivers.get(pair[0], {}), edits) for pair, files in shared.items()
    }


def _side(changes: Iterable[Change]) -> _Side:
    side: dict[str, Change | None] = {}
    for change in changes:
        side[change.path] = None if change.path in side else change
    return side


def _shared_files(ours: _Side, theirs: _Side) -> _SharedFiles | None:
    """Return the files whose contents have to be merged, or None if there is more to the merge than that.

    A rename or a removed folder matters only if the other side changes the old path, or something in it.
    """
    files = []
    for path in ours.keys() & theirs.keys():
        one, other = ours[path], theirs[path]
        if not (one and other):
            return None
        if one.new_mode == other.new_mode == _FOLDER:
            continue
        is_regular = one.new_mode in REGULAR_FILES and other.new_mode in REGULAR_FILES
        is_same_kind = one.new_mode == other.new_mode if one.status == "A" else one.old_mode in REGULAR_FILES
        if not (is_regular and is_same_kind):
            return None
        if len({one.old_blob, one.new_blob, other.new_blob}) == 3:
            files.append((one, other))
    return files


def _conflicts(
    mirror: Mirror,
    files: _SharedFiles,
    drivers: Mapping[str, BuiltInDriver],
    edits: Mapping[Pair, LineEdits | None],
) -> bool | None:
    """Return whether any of the files conflicts, or None if only git can tell."""
    verdict: bool | None = False
    for one, other in files:
        ours, theirs = edits[one.old_blob, one.new_blob], edits[other.old_blob, other.new_blob]
        driver = drivers.get(one.path)
        if driver == "binary":
            return True
        if not (driver and ours and theirs):
            verdict = None
        elif driver == "text":  # `union` never conflicts
            conflict = ours.conflict_with(theirs)
            if conflict is not False and _is_mergeable_changelog(mirror, one, other):
                continue
            if conflict:
                return True
            if conflict is None:
                verdict = None
    return verdict


def _is_mergeable_changelog(mirror: Mirror, one: Change, other: Change) -> bool:
    keeps_mode = one.new_mode == other.new_mode and (one.status == "A" or one.old_mode == one.new_mode)
    blobs = one.old_blob, one.new_blob, other.new_blob
    return is_changelog(one.path) and keeps_mode and changelogs.can_merge(mirror.path, *blobs)
