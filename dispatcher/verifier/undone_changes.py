"""What a result undoes of the changes that were merged into it, as when a conflict is resolved one way."""

from collections.abc import Iterator, Sequence

from dispatcher.domain.evidence import Side
from dispatcher.domain.record import RunPlan
from dispatcher.domain.text import counted, join_names, one_line
from dispatcher.repository import history
from dispatcher.repository.line_edits import REGULAR_FILES, LineEdits, parse_edits
from dispatcher.repository.mirror import Mirror
from dispatcher.repository.objects import FOLDER, Entry

_FILES_DESCRIBED = 5


def undone_changes(mirror: Mirror, plan: RunPlan, commit: str, earlier: Sequence[RunPlan]) -> Iterator[str]:
    """Yield a warning for each file in which the commit undoes such a change.

    Those are the changes that the base has gained since one of the `earlier` runs, and those of blockers that
    conflicted with each other.
    """
    found: dict[str, str] = {}
    for before, side, only in dict.fromkeys(_merged_changes(mirror, plan, earlier)):
        for path, what in _undone(mirror, before, side.commit, commit, only):
            found.setdefault(path, f"It undoes a change of {side.label} in {path}: it {what}.")
    paths = sorted(found)
    yield from (found[path] for path in paths[:_FILES_DESCRIBED])
    if others := paths[_FILES_DESCRIBED:]:
        yield f"It also undoes changes in {join_names(others)}."


def _merged_changes(
    mirror: Mirror, plan: RunPlan, earlier: Sequence[RunPlan]
) -> Iterator[tuple[str, Side, str | None]]:
    """Yield each change as an old commit, the side that has moved on from it, and any path to keep to."""
    for each in earlier:
        if each.base != plan.base and mirror.has(each.base):
            yield each.base, Side(plan.base, plan.base_branch), None
    for each in (*earlier, plan):
        blockers = {dependency.commit for dependency in each.foundations}
        for conflict in each.criterion.conflicts:
            sides = conflict.ours, conflict.theirs
            is_of_blockers = conflict.theirs.commit in blockers and all(mirror.has(s.commit) for s in sides)
            if is_of_blockers and (fork := history.fork_point(mirror.path, *(s.commit for s in sides))):
                yield from ((fork, side, conflict.path) for side in sides)


def _undone(mirror: Mirror, before: str, base: str, work: str, only: str | None) -> Iterator[tuple[str, str]]:
    """Yield each path in which `work` undoes the change from `before` to `base`, and what it does there."""
    gained = {change.path for change in mirror.changes(before, base)}
    paths = [c.path for c in mirror.changes(base, work) if c.path in gained and only in (None, c.path)]
    if not paths:
        return
    old_names = {f.path: f.renamed_from for f in history.stats(mirror.path, before, base) if f.renamed_from}
    new_names = {f.renamed_from: f.path for f in history.stats(mirror.path, base, work) if f.renamed_from}
    for path in paths:
        old = _file(mirror, before, old_names.get(path, path))
        new = _file(mirror, work, new_names.get(path, path))
        if what := _undone_in_file(mirror, old, _file(mirror, base, path), new):
            yield path, what


def _undone_in_file(mirror: Mirror, old: Entry | None, base: Entry | None, new: Entry | None) -> str | None:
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
    removed, restored = work.in_common_with(undo)
    parts = [
        f"{verb} {_quoted(lines)}"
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
