"""A line of code as HTML, with its syntax coloured and its changed words marked."""

import itertools
from collections.abc import Sequence
from pathlib import PurePosixPath

from markupsafe import Markup
from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_for_filename
from pygments.token import Comment, Keyword, Name, Number, String, is_token_subtype

from dispatcher.web.diff.changed_words import Span
from dispatcher.web.diff.characters import code_html

_LONGEST_HIGHLIGHTED = 300  # some lexers take quadratic time, or worse
_STYLES = {
    Comment: "c",
    Keyword: "k",
    String: "s",
    Number: "n",
    Name.Function: "f",
    Name.Class: "f",
    Name.Tag: "k",
}


def lexer_for(path: str) -> Lexer | None:
    lexer_class = find_lexer_class_for_filename(PurePosixPath(path).name)
    return lexer_class() if lexer_class else None


def highlight(text: str, changed: Sequence[Span], lexer: Lexer | None) -> Markup:
    """Return a line's HTML. It is lexed alone: a hunk may begin inside a string, and mixes two versions."""
    styles = _styles(text, lexer)

    def coloured(start: int, end: int) -> Markup:
        cuts = [start, *(offset for offset in styles if start < offset < end), end]
        style = styles[max(offset for offset in styles if offset <= start)]
        return Markup().join(_styled(text[a:b], styles.get(a, style)) for a, b in itertools.pairwise(cuts))

    pieces = []
    position = 0
    for start, end in changed:
        pieces += [coloured(position, start), Markup("<mark>{}</mark>").format(coloured(start, end))]
        position = end
    return Markup().join([*pieces, coloured(position, len(text))])


def _styles(text: str, lexer: Lexer | None) -> dict[int, str]:
    """Return the style that begins at each offset. The lexer gives no text, so it cannot alter any."""
    styles = {0: ""}
    if lexer is None or len(text) > _LONGEST_HIGHLIGHTED:
        return styles
    offset = 0
    previous = ""
    for _, token, piece in lexer.get_tokens_unprocessed(f"{text}\n"):
        style = next((style for kind, style in _STYLES.items() if is_token_subtype(token, kind)), "")
        if style != previous:
            styles[offset] = previous = style
        offset += len(piece)
    return styles


def _styled(text: str, style: str) -> Markup:
    shown = code_html(text)
    return Markup('<i class="{}">{}</i>').format(style, shown) if style and text else shown
