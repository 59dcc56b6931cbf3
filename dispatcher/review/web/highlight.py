"""One page of a diff, highlighted. However long the diff, a page costs the same."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from markupsafe import Markup, escape
from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_for_filename
from pygments.token import Comment, Keyword, Name, Number, String, is_token_subtype

from dispatcher.domain.diff import FileDiff, FileStat, Line
from dispatcher.domain.text import escape_controls

PAGE_LINES = 1_500
_FILE_LINES = 5  # what a file's heading counts as, so that thousands of empty ones are paged too
_LONGEST_SHOWN = 2_000
_LONGEST_HIGHLIGHTED = 300  # some lexers take quadratic time, or worse
_HIGHLIGHT_SECONDS = 1
_STYLES = {
    Comment: "c",
    Keyword: "k",
    String: "s",
    Number: "n",
    Name.Function: "f",
    Name.Class: "f",
    Name.Tag: "k",
}


@dataclass(frozen=True)
class Part:
    """As much of one file as is on the page."""

    number: int
    stat: FileStat
    lines: Sequence[Line]
    is_continued: bool


def paginate(diffs: Sequence[FileDiff]) -> list[list[Part]]:
    """Split a diff into pages of about `PAGE_LINES` lines. There is always at least one page."""
    pages: list[list[Part]] = [[]]
    room = PAGE_LINES
    for number, diff in enumerate(diffs):
        for start in range(0, len(diff.lines) or 1, PAGE_LINES):
            lines = diff.lines[start : start + PAGE_LINES]
            if len(lines) > room and pages[-1]:
                pages.append([])
                room = PAGE_LINES
            pages[-1].append(Part(number, diff.stat, lines, is_continued=start > 0))
            room -= len(lines) + _FILE_LINES
    return pages


def highlighted(parts: Sequence[Part]) -> list[tuple[Part, list[tuple[Line, Markup]]]]:
    """Return each part's lines with their HTML. Once the time limit has passed, the rest stay plain.

    Each line is highlighted alone, because a hunk may begin inside a string, and mixes two versions.
    """
    deadline = time.monotonic() + _HIGHLIGHT_SECONDS
    shown = []
    for part in parts:
        has_time = time.monotonic() < deadline
        lexer_class = find_lexer_class_for_filename(PurePosixPath(part.stat.path).name) if has_time else None
        lexer = lexer_class() if lexer_class else None
        rows = [(line, _markup(line, lexer if time.monotonic() < deadline else None)) for line in part.lines]
        shown.append((part, rows))
    return shown


def _markup(line: Line, lexer: Lexer | None) -> Markup:
    text = escape_controls(line.text.removesuffix("\r")[:_LONGEST_SHOWN])
    if (rest := len(line.text) - _LONGEST_SHOWN) > 1:
        return Markup("{} <mark>and {:,} more characters</mark>").format(text, rest)
    if lexer is None or line.kind in ("hunk", "fact") or len(text) > _LONGEST_HIGHLIGHTED:
        return escape(text)
    tokens = [(token, piece.rstrip("\n")) for _, token, piece in lexer.get_tokens_unprocessed(f"{text}\n")]
    # The reviewer must see the exact text, so drop the highlighting if the lexer has changed it.
    if "".join(piece for _, piece in tokens) != text:
        return escape(text)
    pieces = (
        (next((style for kind, style in _STYLES.items() if is_token_subtype(token, kind)), ""), piece)
        for token, piece in tokens
    )
    return Markup().join(
        Markup('<i class="{}">{}</i>').format(style, piece) if style else piece for style, piece in pieces
    )
