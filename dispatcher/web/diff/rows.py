"""The rows of one file on one page, read from the patch and ready to show."""

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from markupsafe import Markup

from dispatcher.domain.diff import Line, LineReader
from dispatcher.repository.patches import PatchBytes
from dispatcher.web.diff.changed_words import Span, changed_spans, replaced_lines
from dispatcher.web.diff.highlight import highlight, lexer_for
from dispatcher.web.diff.paging import LONGEST_LINE_BYTES, Part

_LONGEST_SHOWN = 2_000  # characters. The rest of a line is folded away


@dataclass(frozen=True)
class PatchLine:
    line: Line  # without its line end, and cut if it is too long for a page
    offset: int  # in the patch
    size: int  # in bytes
    has_crlf: bool

    @property
    def is_cut(self) -> bool:
        return self.size > LONGEST_LINE_BYTES


@dataclass(frozen=True)
class Folded:
    """The part of a long line that is shown on request."""

    html: Markup
    characters: int
    has_change: bool


@dataclass(frozen=True)
class Row:
    source: PatchLine
    html: Markup
    folded: Folded | None


def read_rows(patch: PatchBytes, part: Part, path: str, deadline: float) -> list[Row]:
    """Return a part's rows. Once `time.monotonic` has passed the deadline, the rest stay plain."""
    sources = list(read_lines(patch, part))
    lines = [source.line for source in sources]
    changed: dict[int, list[Span]] = {}
    for old, new in replaced_lines(lines):
        if time.monotonic() > deadline:
            break
        changed[old], changed[new] = changed_spans(lines[old].text, lines[new].text)
    lexer = lexer_for(path) if time.monotonic() < deadline else None
    rows = []
    for index, source in enumerate(sources):
        text, spans = source.line.text, changed.get(index, [])
        is_coloured = source.line.kind not in ("hunk", "fact") and time.monotonic() < deadline
        html = highlight(text[:_LONGEST_SHOWN], _shown(spans), lexer if is_coloured else None)
        rows.append(Row(source, html, _folded(text, spans)))
    return rows


def read_lines(patch: PatchBytes, part: Part) -> Iterator[PatchLine]:
    reader = LineReader(part.old, part.new)
    start = part.start
    while start < part.end:
        end = patch.find(b"\n", start)
        has_crlf = patch[end - 1 : end] == b"\r" and patch[end + 1 : end + 2] != b"\\"
        text_end = end - 1 if has_crlf else end
        text = os.fsdecode(patch[start : min(text_end, start + 1 + LONGEST_LINE_BYTES)])
        line = reader.read(text)
        if line and not (line.kind == "fact" and text.startswith("Binary files")):  # it may be only large
            size = text_end - start - 1
            if size > LONGEST_LINE_BYTES:
                line = replace(line, text=line.text[:_LONGEST_SHOWN])
            yield PatchLine(line, start, size, has_crlf)
        start = end + 1


def _shown(spans: Sequence[Span]) -> list[Span]:
    return [(start, min(end, _LONGEST_SHOWN)) for start, end in spans if start < _LONGEST_SHOWN]


def _folded(text: str, spans: Sequence[Span]) -> Folded | None:
    if not (rest := text[_LONGEST_SHOWN:]):
        return None
    moved = [
        (max(start - _LONGEST_SHOWN, 0), end - _LONGEST_SHOWN) for start, end in spans if end > _LONGEST_SHOWN
    ]
    return Folded(highlight(rest, moved, None), len(rest), has_change=bool(moved))
