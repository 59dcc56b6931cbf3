"""What a result undoes of the changes that were merged into it, as when a conflict is resolved one way."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from dispatcher.domain.evidence import Side
from dispatcher.domain.finding import Finding, FindingKind
from dispatcher.domain.plan import RunPlan
from dispatcher.domain.text import counted, one_line
from dispatcher.repository import history
from dispatcher.repository.line_edits import REGULAR_FILES, LineEdits, parse_edits
from dispatcher.repository.mirror import Mirror
from dispatcher.repository.objects import FOLDER, Entry

_FILES_DESCRIBED = 5


@dataclass(frozen=True)
class _MergedChange:
    """What `side` has changed since the commit `before`."""

    before: str
    side: Side
    only: frozenset[str] | None = None  # the paths to keep to
    earlier_work: str | None = None  # what the item had made of `before`


def undone_changes(
    mirror: Mirror, plan: RunPlan, commit: str, earlier: Sequence[RunPlan]
) -> Iterator[Finding]:
    """Yield a warning for each file in which the commit undoes such a change.

    Those are the changes that the base has gained since the work began, and those of blockers that conflicted
    with each other. The work began with the `earlier` runs, or for a mission's repair with its parts.
    """
    found: dict[str, str] = {}
    merged = *_gains_of_base(mirror, plan, earlier), *_joined_changes(mirror, plan, commit, earlier)
    for change in dict.fromkeys(merged):
        for path, what in _undone(mirror, change, commit):
            found.setdefault(path, f"It undoes a change of {change.side.label} in {path}: it {what}.")
    paths = sorted(found)
    yield from (Finding(FindingKind.UNDONE_CHANGE, found[path], (path,)) for path in paths[:_FILES_DESCRIBED])
    if others := paths[_FILES_DESCRIBED:]:
        yield Finding.naming(FindingKind.UNDONE_CHANGE, "It also undoes changes in", others)


def _gains_of_base(mirror: Mirror, plan: RunPlan, earlier: Sequence[RunPlan]) -> Iterator[_MergedChange]:
    for each, following in pairwise((*earlier, plan)):
        if each.base != plan.base and mirror.has(each.base):
            work = following.continues if following.continues and mirror.has(following.continues) else None
            yield _MergedChange(each.base, Side(plan.base, plan.base_branch), earlier_work=work)


def _joined_changes(
    mirror: Mirror, plan: RunPlan, commit: str, earlier: Sequence[RunPlan]
) -> Iterator[_MergedChange]:
    """Yield the changes of the blockers as they are now, and of the base since each of them began."""
    joined = frozenset(path for each in (*earlier, plan) for path in each.joined_paths)
    repaired = mirror.changes(plan.base, commit) if plan.item_id == plan.mission else []
    paths = joined.union(change.path for change in repaired)
    if not (paths and (tip := plan.stacked_on)):
        return
    blockers = {part.commit: part.item_id for part in plan.foundations if mirror.has(part.commit)}
    for blocker, item_id in blockers.items():
        if fork := history.fork_point(mirror.path, blocker, tip):
            yield _MergedChange(fork, Side(tip, plan.base_branch), paths)
        others = (other for other in blockers if other != blocker)
        if joined and (fork := history.fork_point(mirror.path, blocker, tip, *others)):
            yield _MergedChange(fork, Side(blocker, f"item {item_id}"), joined)


def _undone(mirror: Mirror, change: _MergedChange, work: str) -> Iterator[tuple[str, str]]:
    """Yield each path in which `work` undoes the change, and what it does there."""
    before, base = change.before, change.side.commit
    gained = {c.path for c in mirror.changes(before, base) if change.only is None or c.path in change.only}
    if not (paths := [c.path for c in mirror.changes(base, work) if c.path in gained]):
        return
    old_names = {f.path: f.renamed_from for f in history.stats(mirror.path, before, base) if f.renamed_from}
    new_names = {f.renamed_from: f.path for f in history.stats(mirror.path, base, work) if f.renamed_from}
    for path in paths:
        old = _file(mirror, before, old_names.get(path, path))
        new = _file(mirror, work, new_names.get(path, path))
        own = _file(mirror, change.earlier_work, old.path) if old and change.earlier_work else None
        if what := _undone_in_file(mirror, old, _file(mirror, base, path), new, own):
            yield path, what


def _undone_in_file(
    mirror: Mirror, old: Entry | None, base: Entry | None, new: Entry | None, own: Entry | None
) -> str | None:
    """Say how `new` undoes the change from `old` to `base`. `own` is what the item had made of `old`."""
    if not base:
        return "brings back the file"
    if not new:
        return None if old and old[:2] == base[:2] else "deletes the file"
    if old and base.mode != old.mode == new.mode:
        return "restores the file's earlier mode"
    if base.oid in (new.oid, old and old.oid):
        return None
    undo, work = _edits(mirror, base, old), _edits(mirror, base, new)
    if not (undo and work):
        return "replaces the file"
    own_edits = _edits(mirror, old, own) if old and own else None
    removed, restored = work.in_common_with(undo, own_edits.removed_words if own_edits else Counter())
    parts = [
        f"{verb} text of {_quoted(lines)}"
        for verb, lines in (("removes", removed), ("brings back", restored))
        if lines
    ]
    return ", and ".join(parts) or None


def _file(mirror: Mirror, tree: str, path: str) -> Entry | None:
    entry = mirror.objects.entry(tree, path)
    return entry if entry and entry.mode != FOLDER else None


def _edits(mirror: Mirror, old: Entry, new: Entry | None) -> LineEdits | None:
    """Return the edits that turn one file into another, or into nothing. None unless both are text."""
    if any(entry.mode not in REGULAR_FILES for entry in (old, new) if entry):
        return None
    blob = new.oid if new else mirror.git("hash-object", "-w", "--stdin", stdin="")
    return parse_edits(history.patch_of_blobs(mirror.path, old.oid, blob))


def _quoted(lines: Sequence[str]) -> str:
    first = one_line(lines[0].partition("\n")[0], 80)
    return f'"{first}" and {counted(len(lines) - 1, "more line")}' if lines[1:] else f'"{first}"'
