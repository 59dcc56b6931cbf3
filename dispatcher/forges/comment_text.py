"""Reading a comment's Markdown as its readers see it."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it.token import Token

_COMMAND = re.compile(r" {0,3}/revise[:,.!]?(\s|$)", re.IGNORECASE)
_CODE = "fence", "code_block"


def has_revise_command(text: str) -> bool:
    """Return whether a line starts with `/revise`. One in a quotation, in code or in HTML does not count."""
    numbers = {n for n, line in enumerate(re.split(r"\r\n?|\n", text)) if _COMMAND.match(line)}
    for block in _blocks(text) if numbers else ():
        if block.type in (*_CODE, "html_block") and block.map:
            numbers -= set(range(*block.map))
    return bool(numbers)


def visible_text(text: str) -> str:
    """Return the words and the code of a comment, without what a page hides, such as an HTML comment."""
    return "\n\n".join(filter(None, map("".join, map(_visible_parts, _blocks(text)))))


def _visible_parts(block: "Token") -> Iterator[str]:
    if block.type in _CODE:
        language = "suggestion" if block.info.strip() == "suggestion" else ""
        yield f"```{language}\n{block.content}```"
    for part in block.children or ():
        if part.type in ("text", "code_inline"):
            yield f"{part.markup}{part.content}{part.markup}" if part.type == "code_inline" else part.content
        elif part.type in ("softbreak", "hardbreak"):
            yield "\n"


def _blocks(text: str) -> list["Token"]:
    from markdown_it import MarkdownIt  # slow to import, and seldom needed

    return MarkdownIt("commonmark").enable("table").parse(text)
