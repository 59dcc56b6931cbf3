"""Dividing a document into its description and the entries of its lists, in the author's order."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from dispatcher.task_files.labels import list_named
from dispatcher.task_files.lines import CHECKBOX

_LABEL = re.compile(r"\*\*.+\*\*:?|.+:")
_BLOCKS = MarkdownIt().disable(["inline", "reference"])  # inline markup can nest without end
_TEXT = ("inline", "fence", "code_block")
_LISTS = ("bullet_list", "ordered_list")


def read_parts(source: Sequence[str], left_out: Collection[int]) -> Iterator[tuple[str, str]]:
    """Yield each part as its field's name and its text. `left_out` has the gate's and the pins' lines."""
    for is_description, run in groupby(_parts(source, left_out), key=lambda part: part[0] == "description"):
        if is_description:
            yield "description", "\n".join(text for _, text in run)
        else:
            yield from run


def _parts(source: Sequence[str], left_out: Collection[int]) -> Iterator[tuple[str, str]]:
    blocks = SyntaxTreeNode(_BLOCKS.parse("\n".join(source))).children
    starts = [block.map[0] for block in blocks if block.map]
    field = None
    heading_tag = ""
    for block, start, end in zip(blocks, starts, [*starts[1:], len(source)], strict=False):
        # A line such as "**Criteria:**" serves as a heading too. Its tag, "p", sorts below every "h".
        if block.type == "heading" or (block.type == "paragraph" and _LABEL.fullmatch(source[start].strip())):
            if start not in left_out and (named := list_named(block.children[0].content)):
                field = named
                heading_tag = block.tag
                continue
            if block.type == "heading" and (block.tag <= heading_tag or start in left_out):
                field = None
        if field:
            yield from ((field, entry) for entry in _entries(block, left_out))
        else:
            is_all_left_out = all(n in left_out or not source[n].strip() for n in range(start, end))
            kept = () if is_all_left_out else (n for n in range(start, end) if n not in left_out)
            yield from (("description", source[number]) for number in kept)
        # With no heading to end it, such a section is one list.
        if heading_tag == "p" and block.type in _LISTS:
            field = None


def _entries(block: SyntaxTreeNode, left_out: Collection[int]) -> Iterator[str]:
    """Yield an entry for each item of a list, or for each line of any other block."""
    if block.type in _LISTS:
        for item in block.children:
            if text := CHECKBOX.sub("", "\n".join(_texts(item, left_out))):
                yield text
    else:
        for text in _texts(block, left_out):
            yield from filter(None, map(str.strip, text.splitlines()))


def _texts(block: SyntaxTreeNode, left_out: Collection[int]) -> Iterator[str]:
    for node in block.walk():
        if node.type in _TEXT and node.map:
            numbered = enumerate(node.content.split("\n"), node.map[0])
            if text := "\n".join(line for number, line in numbered if number not in left_out).strip():
                yield text
