"""How the lines of one file's diff end, which their text does not show."""

import re
from enum import Enum, auto

from dispatcher.repository.patches import PatchBytes


class LineEnds(Enum):
    LF = auto()
    CRLF = auto()
    MIXED = auto()
    TO_CRLF = auto()
    TO_LF = auto()


_PATTERNS = {
    LineEnds.CRLF: rb"\n[%s][^\n]*+(?<=\r)\n",
    LineEnds.LF: rb"\n[%s][^\n]*+(?<!\r)\n(?!\\)",  # a backslash follows a line that has no end at all
}


def line_ends(patch: PatchBytes, start: int, end: int) -> LineEnds:
    """Return the line ends of the file between these offsets. Its two sides may be many pages apart."""
    hunks = patch.find(b"\n@@ ", start, end)
    if hunks < 0 or patch.find(b"\r\n", hunks, end) < 0:
        return LineEnds.LF

    def found_after(markers: bytes) -> set[LineEnds]:
        patterns = {kind: re.compile(pattern % markers) for kind, pattern in _PATTERNS.items()}
        return {kind for kind, pattern in patterns.items() if pattern.search(patch, hunks, end)}

    old, new = found_after(b"- "), found_after(b"+ ")
    if len(old | new) < 2:
        return next(iter(old | new), LineEnds.LF)
    if len(old) == len(new) == 1:
        return LineEnds.TO_CRLF if LineEnds.CRLF in new else LineEnds.TO_LF
    return LineEnds.MIXED
