"""The lines that one side of a merge changes in a file, and what git will make of two such sides."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

REGULAR_FILES = "100644", "100755"
_NEARBY_LINES = 3
_HUNK = re.compile(r"^@@ -(\d+)(?:,(\d+))? .*\n", re.MULTILINE)
# A line with its sign. Any remark that it has no newline stays with it, since that makes it another line.
_LINE = re.compile(r"([ +-])(.*\n(?:\\.*\n)?)")


@dataclass(frozen=True)
class Edit:
    """The lines from `start` up to `end` of the old file, counted from 0, and what takes their place."""

    start: int
    end: int
    removed: tuple[str, ...]
    added: tuple[str, ...]


@dataclass(frozen=True)
class LineEdits:
    edits: tuple[Edit, ...]  # in order, with at least one unchanged line between any two

    def conflict_with(self, other: "LineEdits") -> bool | None:
        """Return whether git's text merge of the two sides conflicts, or None if only git can tell.

        Edits that overlap or touch conflict, unless both sides end up with the same text there.
        """
        verdict: bool | None = False
        for ours, theirs in _touching(self.edits, other.edits):
            if ours != theirs:
                if _balance(ours, theirs) != _balance(theirs, ours):
                    return True
                verdict = None  # the same lines, perhaps in another order
        return verdict

    def exceed(self, other: "LineEdits") -> bool:
        """Return whether these edits gain a line that `other` never adds, or lose one that it never removes.

        Then merging them into `other` is sure to change the file, or to conflict.
        """
        gained, lost = self._gained_and_lost
        return not (gained <= other._added.keys() and lost <= other._removed.keys())

    def in_common_with(self, undo: "LineEdits", reworded: Counter[str]) -> tuple[list[str], list[str]]:
        """Return the lines that these edits remove as `undo` does, and those that they bring back as it does.

        `undo` takes a change out of the file again. Words are compared, so rewriting a line of that change
        counts only if what the change did to it is lost. A line that is moved does not count. A deleted line
        is back even without the words in `reworded`, which this side had itself replaced.
        """
        removed: list[str] = []
        restored: list[str] = []
        for ours, theirs in _touching(self.edits, undo.edits):
            old = [line for edit in ours for line in edit.removed]
            new = [line for edit in ours for line in edit.added]
            gone = set(old) - self._added.keys()
            back = {line for line in new if line not in self._removed and re.search(r"\w", line)}
            words_gone, words_back = _word_changes(old, new)
            indents_back = _indents(new) - _indents(old)
            for edit in theirs:
                gained, lost = _word_changes(edit.removed, edit.added)
                is_reordered = _words(edit.removed) != _words(edit.added)
                old_indents = _indents(edit.added) - _indents(edit.removed)
                loses_layout = not (gained or lost) and (is_reordered or old_indents & indents_back)
                dropped = set(gained & words_gone)
                rest = lost - reworded
                is_back = lost <= words_back or (rest <= words_back and re.search(r"\w", "".join(rest)))
                returned = set(lost & words_back if is_back else ())
                removed += (
                    line
                    for line in edit.removed
                    if line in gone and (loses_layout or dropped.intersection(_words([line])))
                )
                restored += (
                    line for line in edit.added if line in back or returned.intersection(_words([line]))
                )
        return removed, [*restored, *(line for line in self._back_nearby(undo) if line not in restored)]

    def _back_nearby(self, undo: "LineEdits") -> Iterator[str]:
        """Yield the deleted lines that are back nearby, as when both sides of a conflict are kept."""
        for ours, theirs in _touching(self.edits, undo.edits, gap=_NEARBY_LINES):
            added = {line for edit in ours for line in edit.added if re.search(r"\w", line)}
            new = added - self._removed.keys() - undo._removed.keys()  # a line that is only moved is not new
            yield from (line for edit in theirs for line in edit.added if line in new)

    @property
    def removed_words(self) -> Counter[str]:
        return sum((_word_changes(edit.removed, edit.added)[0] for edit in self.edits), Counter())

    @cached_property
    def _added(self) -> Counter[str]:
        return Counter(line for edit in self.edits for line in edit.added)

    @cached_property
    def _removed(self) -> Counter[str]:
        return Counter(line for edit in self.edits for line in edit.removed)

    @cached_property
    def _gained_and_lost(self) -> tuple[set[str], set[str]]:
        return set(self._added - self._removed), set(self._removed - self._added)


def parse_edits(patch: str) -> LineEdits | None:
    """Parse one file's patch. Return None if git shows the file as binary, or if it should have."""
    header, *hunks = _HUNK.split(patch if patch.endswith("\n") else f"{patch}\n")
    if "\nBinary files " in header or "\0" in patch:
        return None
    edits = []
    for first, length, body in zip(hunks[::3], hunks[1::3], hunks[2::3], strict=True):
        position = int(first) if length == "0" else int(first) - 1
        for is_context, run in itertools.groupby(_LINE.findall(body), lambda line: line[0] == " "):
            lines = list(run)
            start = position
            position += sum(sign != "+" for sign, _ in lines)
            if not is_context:
                removed = tuple(text for sign, text in lines if sign == "-")
                added = tuple(text for sign, text in lines if sign == "+")
                edits.append(Edit(start, position, removed, added))
    return LineEdits(tuple(edits))


def _touching(
    ours: Sequence[Edit], theirs: Sequence[Edit], gap: int = 0
) -> Iterator[tuple[list[Edit], list[Edit]]]:
    """Yield the edits of each side in each stretch of the old file that both change, give or take `gap`."""
    stretch: tuple[list[Edit], list[Edit]] = [], []
    end = -1
    edits = [(edit, side) for side, each in enumerate((ours, theirs)) for edit in each]
    for edit, side in sorted(edits, key=lambda entry: entry[0].start):
        if edit.start > end + gap:
            if all(stretch):
                yield stretch
            stretch = [], []
        stretch[side].append(edit)
        end = max(end, edit.end)
    if all(stretch):
        yield stretch


def _words(lines: Sequence[str]) -> list[str]:
    """Return the words and the single marks in these lines, without git's remark on a missing newline."""
    return [word for line in lines for word in re.findall(r"\w+|\S", line.partition("\n")[0])]


def _indents(lines: Sequence[str]) -> Counter[str]:
    return Counter(match[1] for line in lines if (match := re.match(r"([ \t]*)\S", line)))


def _word_changes(old: Sequence[str], new: Sequence[str]) -> tuple[Counter[str], Counter[str]]:
    """Return the words that only the old lines have, and those that only the new ones have."""
    before, after = Counter(_words(old)), Counter(_words(new))
    return before - after, after - before


def _balance(adding: Sequence[Edit], removing: Sequence[Edit]) -> list[str]:
    """Return the lines that one side adds and the other removes. Sides with equal text have equal ones."""
    added = [line for edit in adding for line in edit.added]
    return sorted(added + [line for edit in removing for line in edit.removed])
