"""Leaving a merge's conflicts in the files for an engine, and telling whether they are still there.

Every conflict becomes markers in a file, even one that git leaves unmarked, such as a binary file or one that
was changed on one side and deleted on the other. So the verifier can tell from a commit alone what is left.
"""

import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from dispatcher.domain.evidence import Conflict, Side
from dispatcher.domain.text import join_names, strip_controls
from dispatcher.repository.line_edits import REGULAR_FILES
from dispatcher.repository.merges import Merge
from dispatcher.repository.mirror import Mirror
from dispatcher.repository.objects import GITLINK, SYMLINK, Entry

# Seven equals signs under seven characters are the underline of a heading, such as "Changes".
_SEPARATOR = r"(?<!^[^\r\n]{7}\n)(?<!^[^\r\n]{7}\r\n)={7}\r?"
_MARKER = re.compile(rf"^(?:(?:<{{7,}}|>{{7,}}|\|{{7,}})(?: .*)?|{_SEPARATOR})$", re.MULTILINE)
_GITS_MARKER = re.compile(r"^(<{7,}|>{7,}|\|{7,}) [0-9a-f]{7,64}\b", re.MULTILINE)  # it names a commit


@dataclass(frozen=True)
class MarkedTree:
    tree: str
    conflicts: tuple[Conflict, ...] = ()


def mark_conflicts(mirror: Mirror, merge: Merge, ours: Side, theirs: Side) -> MarkedTree:
    """Return the merged tree with labelled markers in each file that conflicts."""
    if merge.is_clean:
        return MarkedTree(merge.tree)
    merged, upper, lower = (
        _entries(mirror, tree, merge.conflicts) for tree in (merge.tree, ours.commit, theirs.commit)
    )
    labels = {"<": ours.label, ">": theirs.label, "|": "their common ancestor"}
    marked = {}
    conflicts = []
    for path in merge.conflicts:
        text = _text(mirror, merged.get(path)) or ""
        if found := _GITS_MARKER.findall(text):
            separators = sum(marker.startswith("<") for marker in found)
            lookalikes = max(_count_markers(text) - len(found) - separators, 0)
            text = _GITS_MARKER.sub(lambda match: f"{match[1]} {labels[match[1][0]]}", text)
        else:
            sides = _describe(mirror, upper.get(path)), _describe(mirror, lower.get(path))
            lookalikes = sum(map(_count_markers, sides))
            text = f"<<<<<<< {ours.label}\n{sides[0]}=======\n{sides[1]}>>>>>>> {theirs.label}\n"
        mode = merged[path].mode if path in merged and merged[path].mode in REGULAR_FILES else "100644"
        marked[path] = Entry(mode, mirror.git("hash-object", "-w", "--stdin", stdin=text), path)
        conflicts.append(Conflict(_storable(path), ours, theirs, lookalikes))
    return MarkedTree(mirror.objects.with_entries(merge.tree, marked), tuple(conflicts))


def unresolved(mirror: Mirror, tree: str, conflicts: Sequence[Conflict]) -> tuple[Conflict, ...]:
    """Return the conflicts whose files still have markers.

    Deleting a file resolves its conflict. Renaming it does not, so its markers are looked for elsewhere.
    """
    if not conflicts:
        return ()
    entries = {_storable(entry.path): entry for entry in mirror.entries(tree)}
    if gone := next((conflict for conflict in conflicts if conflict.path not in entries), None):
        conflicts = combine(conflicts, _possible_renames(mirror, entries, gone))
    return tuple(
        c for c in conflicts if _count_markers(_text(mirror, entries.get(c.path)) or "") > c.lookalikes
    )


def _possible_renames(mirror: Mirror, entries: Mapping[str, Entry], conflict: Conflict) -> Iterator[Conflict]:
    """Yield the conflict at each path that has an opening marker, and that neither side has."""
    known = {
        _storable(e.path) for side in (conflict.ours, conflict.theirs) for e in mirror.entries(side.commit)
    }
    for path in sorted(entries.keys() - known):
        if re.search("^<{7,} ", _text(mirror, entries[path]) or "", re.MULTILINE):
            yield replace(conflict, path=path)


def why_unresolved(mirror: Mirror, tree: str, conflicts: Sequence[Conflict]) -> str | None:
    paths = [conflict.path for conflict in unresolved(mirror, tree, conflicts)]
    return f"a conflict is unresolved: there are markers in {join_names(paths)}" if paths else None


def dropped_sides(
    mirror: Mirror, tree: str, conflicts: Sequence[Conflict]
) -> Iterator[tuple[str, Side, Side]]:
    """Yield the path, the kept side and the dropped side of each conflict that one side has won whole."""

    @functools.cache
    def blobs(revision: str) -> dict[str, str]:
        return {_storable(entry.path): entry.oid for entry in mirror.entries(revision)}

    for conflict in conflicts:
        sides = [side for side in (conflict.ours, conflict.theirs) if mirror.has(side.commit)]
        for kept, dropped in itertools.permutations(sides, 2):
            path = conflict.path
            if blobs(tree).get(path) == blobs(kept.commit).get(path) != blobs(dropped.commit).get(path):
                yield path, kept, dropped


def combine(*groups: Iterable[Conflict]) -> tuple[Conflict, ...]:
    """Return one conflict for each file. The first counts, since a later one takes its markers for text."""
    by_path: dict[str, Conflict] = {}
    for group in groups:
        for conflict in group:
            by_path.setdefault(conflict.path, conflict)
    return tuple(by_path.values())


def _count_markers(text: str) -> int:
    return len(_MARKER.findall(text))


def _storable(path: str) -> str:
    """Return the path with any byte that is not UTF-8 spelled out, so that it can be stored as JSON."""
    return strip_controls(path.encode(errors="backslashreplace").decode())


def _entries(mirror: Mirror, tree: str, paths: Iterable[str]) -> dict[str, Entry]:
    wanted = set(paths)
    return {entry.path: entry for entry in mirror.entries(tree) if entry.path in wanted}


def _text(mirror: Mirror, entry: Entry | None) -> str | None:
    """Return a regular file's text, or None if it is missing, binary or no regular file."""
    if not entry or entry.mode not in REGULAR_FILES:
        return None
    data = mirror.objects.read(entry.oid)[1]
    return None if b"\0" in data else data.decode(errors="surrogateescape")


def _describe(mirror: Mirror, entry: Entry | None) -> str:
    """Return one side of a conflict that git has not marked: its text, or a line that says what it is."""
    if entry is None:
        return "(This side has deleted or moved the file.)\n"
    if (text := _text(mirror, entry)) is not None:
        return text if text.endswith("\n") else f"{text}\n"
    kind = {GITLINK: "a submodule", SYMLINK: "a symbolic link"}.get(entry.mode, "a binary file")
    return f"(On this side it is {kind}.)\n"
