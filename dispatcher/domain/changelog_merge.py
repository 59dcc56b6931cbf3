"""Merging two versions of a changelog that have each gained entries.

It goes by sections and not by lines, so a heading that both add appears once, and an entry stays under its
own heading. Whatever takes judgement is left as a conflict: an entry that was edited, removed or released in
a section which the other side adds to, two different new versions, or prose.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from dispatcher.domain.changelog import Block, Key, Kind, Section

_EMPTY = Section()


def can_merge(old: Section, ours: Section, theirs: Section) -> bool:
    one, other = _difference(old, ours), _difference(old, theirs)
    if one.is_heading_changed and other.is_heading_changed and ours.heading != theirs.heading:
        return False
    if one.new_entries != set() and other.new_entries != set():
        if one.new_entries is None or other.new_entries is None:
            return False
        one_sided = one.new_entries ^ other.new_entries
        if any((ours.entries.get(key) or theirs.entries[key]).kind is Kind.PROSE for key in one_sided):
            return False
    if one.new_children is None or other.new_children is None:
        return False
    only_ours, only_theirs = one.new_children - other.new_children, other.new_children - one.new_children
    if only_ours and only_theirs and any(re.search(r"\d", title) for title, _ in only_ours | only_theirs):
        return False
    return all(
        can_merge(old.children.get(key, _EMPTY), ours.children[key], theirs.children[key])
        for key in one.changed_children & other.changed_children
    )


def merged_text(old: Section, ours: Section, theirs: Section) -> str:
    """Return the merge of three that `can_merge`. Where both have added, our entries come first."""
    blocks = list(_merged(old, ours, theirs))
    usual_gaps = {
        (above.kind, block.kind): block.gap
        for side in (theirs, ours)
        for above, block in reversed(list(pairwise(side.blocks)))
    }

    def gap(above: Block | None, block: Block) -> str:
        """Below another kind of block than before, it gets the blank lines that the file has elsewhere."""
        if (above and above.kind) == (block.above and block.above.kind):
            return block.gap
        unseen = "" if above and above.kind is block.kind is not Kind.HEADING else block.gap
        return usual_gaps.get((above.kind, block.kind), unseen) if above else ""

    return "".join(
        gap(above, block) + block.text for above, block in zip([None, *blocks], blocks, strict=False)
    )


@dataclass(frozen=True)
class _Difference:
    """What a side has done to a section. None means that it has done more than add."""

    is_heading_changed: bool
    new_entries: set[Key] | None
    new_children: set[Key] | None
    changed_children: set[Key]  # with the new ones


@lru_cache(maxsize=4096)  # an inbox compares each result with every other
def _difference(old: Section, new: Section) -> _Difference:
    changed = (
        key for key, child in new.children.items() if child.blocks != old.children.get(key, _EMPTY).blocks
    )
    return _Difference(
        old.heading not in (None, new.heading),
        _added(old.entries, new.entries),
        _added(old.children, new.children),
        set(changed),
    )


def _added(old: Mapping[Key, object], new: Mapping[Key, object]) -> set[Key] | None:
    return new.keys() - old.keys() if [key for key in new if key in old] == list(old) else None


def _merged(old: Section, ours: Section, theirs: Section) -> Iterator[Block]:
    one, other = _difference(old, ours), _difference(old, theirs)
    if heading := theirs.heading if other.is_heading_changed else ours.heading:
        yield heading
    if one.new_entries and other.new_entries:
        keys = _interleaved(list(ours.entries), list(theirs.entries))
        yield from (ours.entries.get(key) or theirs.entries[key] for key in keys)
    else:
        yield from (ours if other.new_entries == set() else theirs).entries.values()
    for key in _interleaved(list(ours.children), list(theirs.children)):
        if key in one.changed_children and key in other.changed_children:
            yield from _merged(old.children.get(key, _EMPTY), ours.children[key], theirs.children[key])
        else:
            yield from (theirs if key in other.changed_children else ours).children[key].blocks


def _interleaved(ours: Sequence[Key], theirs: Sequence[Key]) -> list[Key]:
    """Return our keys, with each that only they have just above the next that both have."""
    known = set(ours)
    above: dict[Key, list[Key]] = {}
    waiting: list[Key] = []
    for key in theirs:
        if key in known:
            above[key] = waiting
            waiting = []
        else:
            waiting.append(key)
    return [*(each for key in ours for each in (*above.get(key, ()), key)), *waiting]
