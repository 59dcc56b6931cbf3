"""A changelog in Markdown, reStructuredText or plain text, read as sections that hold entries."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import TypeVar

_NAME = re.compile(
    r"(?i:(change-?log|changes|history|news|releases|release[-_]?notes)\.(md|markdown|rst|txt))"
    r"|CHANGES|HISTORY|NEWS|Changes|C(?i:hangelog)"
)
_HASHES = re.compile(r"\ufeff?(#{1,6})\s")
_BOLD = re.compile(r"\*\*[^*]+\*\*:?\s*$")
_UNDERLINE = re.compile(r"""\ufeff?([-=~^+*"'#])\1{2,}\s*$""")
_BULLET = re.compile(r"\ufeff?([ \t]*)[-*+]\s")
_LINK = re.compile(r"(\[[^\]]+\]|\.\. _[^:]+):")
_BOLD_LEVEL = 99  # a line in bold is a heading beneath any other

Key = tuple[str, int]  # a text, and how many more of its neighbours further down have that text
T = TypeVar("T")


def is_changelog(path: str) -> bool:
    return _NAME.fullmatch(path.rpartition("/")[2]) is not None


class Kind(Enum):
    HEADING = auto()
    BULLET = auto()
    LINK = auto()  # the definition of one
    PROSE = auto()


@dataclass
class Block:
    """A heading or an entry, with all of its lines."""

    kind: Kind
    text: str
    gap: str = field(compare=False)  # the blank lines above it
    above: "Block | None" = field(compare=False, repr=False)
    level: int = 0  # of a heading; for a bullet, its indent


@dataclass(eq=False)
class Section:
    """It is not changed once it has been parsed, and is hashed by identity."""

    heading: Block | None = None
    _entries: list[Block] = field(default_factory=list)
    _children: list["Section"] = field(default_factory=list)

    @classmethod
    def parse(cls, text: str) -> "Section":
        """Return the whole file, as a section with no heading."""
        parents = [(0, root := cls())]
        for block in _blocks(text):
            if block.kind is not Kind.HEADING:
                parents[-1][1]._entries.append(block)
                continue
            while parents[-1][0] >= block.level:
                parents.pop()
            parents[-1][1]._children.append(section := cls(block))
            parents.append((block.level, section))
        return root

    @property
    def title(self) -> str:
        """The words of its heading, so that "[Unreleased]" and "unreleased" are one."""
        return " ".join(re.findall(r"\w+", self.heading.text.casefold())) if self.heading else ""

    @cached_property
    def entries(self) -> dict[Key, Block]:
        return _by_key((entry.text, entry) for entry in self._entries)

    @cached_property
    def children(self) -> dict[Key, "Section"]:
        return _by_key((child.title, child) for child in self._children)

    @cached_property
    def blocks(self) -> list[Block]:
        nested = (block for child in self._children for block in child.blocks)
        return [*filter(None, [self.heading]), *self._entries, *nested]


def _by_key(named: Iterable[tuple[str, T]]) -> dict[Key, T]:
    """Repeats are counted from the bottom, since a changelog grows at the top."""
    pairs = list(named)
    left = Counter(name for name, _ in pairs)
    keyed = {}
    for name, value in pairs:
        left[name] -= 1
        keyed[name, left[name]] = value
    return keyed


def _blocks(text: str) -> Iterator[Block]:
    """Yield each block as it begins. Its later lines are added to it afterwards."""
    lines = re.findall(r"[^\n]*\n", text)
    underlines: dict[str, int] = {}  # the level of each style, by its first use
    last: Block | None = None
    gap = ""
    is_fenced = False
    position = 0
    while position < len(lines):
        line, size = lines[position], 1
        if not line.strip():
            gap += line
        elif last and is_fenced:
            last.text += gap + line
            gap = ""
        else:
            may_be_title = bool(gap) or not last or last.kind is Kind.HEADING
            size = _underlined(lines[position : position + 3]) if may_be_title else 1
            if size > 1:
                style = f"{size}{lines[position + size - 1][0]}"
                kind, level = Kind.HEADING, underlines.setdefault(style, len(underlines) + 1)
            else:
                kind, level = _kind(line)
            if last and _continues(last, kind, line, after_gap=bool(gap)):
                last.text += gap + line
            else:
                last = Block(kind, "".join(lines[position : position + size]), gap, last, level)
                yield last
            gap = ""
        is_fenced ^= size == 1 and line.lstrip().startswith("```") and line.count("```") == 1
        position += size


def _underlined(lines: list[str]) -> int:
    """Return how many of the lines make an underlined heading, or 1 if they begin with none."""
    rules = [_UNDERLINE.match(line) is not None for line in lines]
    if rules == [True, False, True] and lines[1].strip():
        return 3
    return 2 if rules[:2] == [False, True] and _kind(lines[0])[0] is Kind.PROSE else 1


def _kind(line: str) -> tuple[Kind, int]:
    if hashes := _HASHES.match(line):
        return Kind.HEADING, len(hashes[1])
    if _BOLD.match(line):
        return Kind.HEADING, _BOLD_LEVEL
    if bullet := _BULLET.match(line):
        return Kind.BULLET, len(bullet[1])
    return Kind.LINK if _LINK.match(line) else Kind.PROSE, 0


def _continues(last: Block, kind: Kind, line: str, *, after_gap: bool) -> bool:
    indent = len(line) - len(line.lstrip(" \t"))
    if Kind.HEADING in (last.kind, kind):
        return False
    if last.kind is Kind.BULLET and indent > last.level:
        return True
    return kind is Kind.PROSE and not after_gap
