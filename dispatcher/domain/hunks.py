"""Dividing a file's change into hunks that can each be taken back, and taking them back."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from dispatcher.domain.unchecked import Span

# A whole import on one line. In Go, that may be only a path in quotes.
_IMPORT = re.compile(r'\s*(?:(?:import|from|use)\s.*[^({,]|"[\w./-]+")')
_MODULE = re.compile(r"\bfrom \S+|\w+(?:::|[./])")
_WORD = re.compile(r"[^\W\d]\w*")


@dataclass(frozen=True)
class Source:
    """One version of a file."""

    lines: Sequence[str]  # with their line ends
    code: Sequence[str]  # what is left of each without comments, tests and space at its end

    @cached_property
    def words(self) -> frozenset[str]:
        return _words(self.code)

    def code_in(self, numbers: Iterable[int]) -> list[str]:
        return [self.code[number - 1] for number in numbers if self.code[number - 1]]

    def is_blank(self, number: int) -> bool:
        return not self.lines[number - 1].strip()

    def indent(self, number: int) -> int:
        return len(self.lines[number - 1]) - len(self.lines[number - 1].lstrip())

    def trimmed(self, numbers: range) -> range:
        """Return the lines from the first that has code to the last."""
        with_code = [number for number in numbers if self.code[number - 1]]
        return range(with_code[0], with_code[-1] + 1) if with_code else numbers[:0]


@dataclass(frozen=True)
class Hunk:
    """Lines are counted from 1. A hunk with none stands for a file's name, mode or binary content."""

    span: Span  # without the blank lines and comments at its edges
    added: range = range(0)
    removed: range = range(0)
    names: frozenset[str] = frozenset()  # its words that the file gains or loses
    is_import: bool = False


def split(path: str, old: Source, new: Source, edits: Iterable[tuple[range, range]]) -> Iterator[Hunk]:
    """Yield the hunks that change code. An edit is the lines that git removes and adds at one place."""
    for removed, added in (part for edit in edits for part in _parts(old, new, *edit)):
        before, after = old.code_in(removed), new.code_in(added)
        if before == after:
            continue
        span = Span(path, new.trimmed(added), old.trimmed(removed), max(len(before), len(after)))
        if is_import := all(map(_IMPORT.fullmatch, before + after)):
            before, after = ([_MODULE.sub("", line) for line in side] for side in (before, after))
        names = (_words(after) - old.words) | (_words(before) - new.words)
        yield Hunk(span, added, removed, names, is_import)


def without(old: Source, new: Source, hunks: Iterable[Hunk]) -> str:
    """Return the new text, with these hunks taken back."""
    lines = list(new.lines)
    for hunk in sorted(hunks, key=lambda each: (each.added.start, each.added.stop), reverse=True):
        lines[hunk.added.start - 1 : hunk.added.stop - 1] = (old.lines[number - 1] for number in hunk.removed)
    if new.lines and not new.is_blank(1):  # a formatter would object to blank lines at the top
        lines = list(itertools.dropwhile(str.isspace, lines))
    return "".join([*(line.removesuffix("\n") + "\n" for line in lines[:-1]), *lines[-1:]])


def _parts(old: Source, new: Source, removed: range, added: range) -> list[tuple[range, range]]:
    """Divide an edit that adds several things, so that a tested function does not vouch for the next one.

    The removed lines go with the part that is most like them. An edit that removes several stays whole.
    """
    gaps = list(_gaps(new, added))
    if not gaps or list(_gaps(old, removed)):
        return [(removed, added)]
    words = _words(old.code_in(removed))
    likeness = [len(words & _words(new.code_in(part))) for part in _cut(added, (gap.start for gap in gaps))]
    kept = len(gaps) if not words and new.is_blank(added[-1]) else likeness.index(max(likeness))
    # Each other part takes the blank lines on its side of that one, so the rest keeps its layout without it.
    parts = _cut(added, (gap.stop if index < kept else gap.start for index, gap in enumerate(gaps)))
    return [(removed if index == kept else removed[:0], part) for index, part in enumerate(parts)]


def _gaps(source: Source, numbers: range) -> Iterator[range]:
    """Yield the blank lines between blocks that are indented least, and an empty range between imports."""
    filled = [number for number in numbers if not source.is_blank(number)]
    least = min(map(source.indent, filled), default=0)
    for last, number in itertools.pairwise(filled):
        before, after = source.code[last - 1], source.code[number - 1]
        starts_block = source.indent(number) == least and not after.lstrip().startswith((")", "]", "}"))
        may_be_in_comment = not (before or after)
        are_imports = _IMPORT.fullmatch(before) and _IMPORT.fullmatch(after)
        if (number > last + 1 and starts_block and not may_be_in_comment) or are_imports:
            yield range(last + 1, number)


def _cut(numbers: range, starts: Iterable[int]) -> list[range]:
    return list(itertools.starmap(range, itertools.pairwise([numbers.start, *starts, numbers.stop])))


def _words(lines: Iterable[str]) -> frozenset[str]:
    return frozenset(_WORD.findall("\n".join(lines)))
