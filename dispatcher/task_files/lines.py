"""A Markdown document as a flat list of lines, each with its place in the document's structure."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import chain

from markdown_it import MarkdownIt
from markdown_it.token import Token

CODE_SPAN = re.compile(r"```[^`]+```|``(?:[^`]|`(?!`)){1,2000}``|`[^`]+`")
CHECKBOX = re.compile(r"^\[[ xX]\]\s*")

# Inline markup is left as it was typed: it can nest without end, and `*` and `_` belong to paths.
_PARSER = MarkdownIt().enable("table").disable(["inline", "reference"])
_HTML_CODE = re.compile(r"</?(?:code|kbd|pre|tt)>", re.IGNORECASE)
_HTML_BOLD = re.compile(r"</?(?:b|strong|summary|h[1-6])>", re.IGNORECASE)
_HTML_LAYOUT = re.compile(r"</?(?:details(?: open)?|div|p|ul|ol|li|br ?/?|em|i|u)>", re.IGNORECASE)


class Kind(Enum):
    HEADING = auto()
    TEXT = auto()
    CODE = auto()  # a whole code block
    ROW = auto()  # of a table


@dataclass(frozen=True)
class Line:
    kind: Kind
    start: int  # the lines of the source that it covers, counted from 0
    end: int
    text: str  # without the marks of a heading, list or block quote
    block: int  # where the top-level block that holds it starts
    depth: int  # how many lists it is in
    is_quoted: bool
    starts_item: bool = False
    continues: bool = False  # it is not the first line of its paragraph
    level: int = 0  # of a heading
    language: str = ""  # of a code block
    is_unclosed: bool = False  # a code block with no closing fence
    cells: tuple[str, ...] = ()
    header: tuple[str, ...] = ()  # the cells of the table's first row. Empty in that row itself

    @property
    def is_table_header(self) -> bool:
        return self.kind is Kind.ROW and not self.header and "`" not in self.text

    @property
    def is_entry(self) -> bool:
        """Whether it is a row of a table, or starts an item of a list that is not nested."""
        return self.kind is Kind.ROW or (self.starts_item and self.depth == 1)

    @property
    def is_introduction(self) -> bool:
        return self.text.rstrip("*_").endswith(":")

    @property
    def is_title(self) -> bool:
        """Whether it is a heading, or serves as one, as "**Notes**" does."""
        return self.kind is Kind.HEADING or bool(re.match(r"\*\*\w", self.text))

    @property
    def code_spans(self) -> list[str]:
        return list(map(code_in, CODE_SPAN.findall(self.text)))

    def cell(self, columns: str) -> str:
        """Return the text. Of a row, return the cell whose header matches, or else the first with code."""
        named = (
            c for name, c in zip(self.header, self.cells, strict=False) if re.search(columns, name, re.I)
        )
        return next(chain(named, (c for c in self.cells if "`" in c), self.cells), self.text)


@dataclass(frozen=True)
class Problem:
    """A line that cannot be read with certainty. `advice` says why, and what to write."""

    line: Line
    advice: str


def read_lines(source: Sequence[str]) -> list[Line]:
    tokens = _PARSER.parse("\n".join(source) + "\n")
    lines: list[Line] = []
    block = depth = quotes = 0
    starts_item = False
    header: tuple[str, ...] = ()
    for index, token in enumerate(tokens):
        if token.type.startswith("list_item"):
            depth += token.nesting
            starts_item = token.nesting > 0
        elif token.type.startswith("blockquote"):
            quotes += token.nesting
        elif token.type == "table_open":
            header = ()
        if not token.map:
            continue
        if token.level == 0:
            block = token.map[0]
        place = Line(Kind.TEXT, token.map[0], token.map[1], "", block, depth, quotes > 0, starts_item)
        if token.type == "tr_open":
            cells = tuple(_cells(tokens, index))
            found = [replace(place, kind=Kind.ROW, text=" | ".join(cells), cells=cells, header=header)]
            header = header or cells
        elif token.type == "list_item_open" and source[place.start].split() in (["-", "*"], ["*", "*"]):
            found = [replace(place, text="*")] if depth > 1 else []  # a pattern, and not an empty list
        else:
            found = list(_lines_of(token, tokens[index - 1], place))
        lines += found
        starts_item = starts_item and not found
    return lines


def code_in(span: str) -> str:
    """Return the text between the backticks of a code span."""
    ticks = len(span) - len(span.lstrip("`"))
    return span[ticks:-ticks].strip()


def _lines_of(token: Token, parent: Token, place: Line) -> Iterator[Line]:
    if token.type in ("fence", "code_block"):
        is_unclosed = token.type == "fence" and token.content.count("\n") == place.end - place.start - 1
        language = next(iter(token.info.lower().split()), "")
        yield replace(place, kind=Kind.CODE, text=token.content, language=language, is_unclosed=is_unclosed)
    elif token.type == "inline" and parent.type == "heading_open" and parent.map:
        # Markdown makes a heading of a whole paragraph with a rule under it. A reader takes its last line.
        *above, last = _split(token.content, place)
        yield from above
        yield replace(last, kind=Kind.HEADING, end=parent.map[1], level=int(parent.tag[1]), continues=False)
    elif token.type == "html_block" or (token.type == "inline" and parent.type == "paragraph_open"):
        yield from (line for line in _split(_without_comments(token.content), place) if line.text)


def _split(content: str, place: Line) -> Iterator[Line]:
    for offset, text in enumerate(content.split("\n")):
        yield replace(
            place,
            start=place.start + offset,
            end=place.start + offset + 1,
            text=CHECKBOX.sub("", _without_html(text)),
            starts_item=place.starts_item and not offset,
            continues=offset > 0,
        )


def _cells(tokens: Sequence[Token], row: int) -> Iterator[str]:
    while tokens[row].type != "tr_close":
        if tokens[row].type == "inline":
            yield _without_html(tokens[row].content)
        row += 1


def _without_comments(content: str) -> str:
    """Blank out HTML comments, which a reader does not see. Issue templates put examples in them."""
    if not content.lstrip().startswith("<!--"):
        return content
    comment, _, rest = content.partition("-->")
    return "\n" * comment.count("\n") + rest


def _without_html(text: str) -> str:
    """Turn the usual tags into Markdown, up to the first code span. From there on, `<` may be a command's."""
    before, tick, after = text.partition("`")
    before = _HTML_CODE.sub("`", _HTML_BOLD.sub("**", _HTML_LAYOUT.sub("", before)))
    return f"{before}{tick}{after}".replace("\xa0", " ").strip()
