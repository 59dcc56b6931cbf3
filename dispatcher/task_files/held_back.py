"""The section of a proposal that lists its held-back tests."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from dispatcher.task_files import pins
from dispatcher.task_files.lines import Kind, Line, read_lines
from dispatcher.task_files.read import source_lines

_LABEL = re.compile(
    r"[*_]*held[ -]back(?: tests?| test files?| files?)?[*_]*(?::[*_]*\s*(.*))?", re.IGNORECASE
)


def held_back_in(source: Sequence[str]) -> tuple[str, ...]:
    """Return the paths that are listed as held back."""
    paths = (path for _, lines in _sections(source) for line in lines for path in _paths(line))
    return tuple(dict.fromkeys(path.removeprefix("./") for path in paths))


def without_held_back(source: Sequence[str]) -> list[str]:
    """Return the lines with that section blanked, since it may say what the tests check."""
    hidden = {number for span, _ in _sections(source) for number in span}
    return ["" if number in hidden else line for number, line in enumerate(source)]


def public_text(proposal: str) -> str:
    """Return a proposal's text as a tracker may show it."""
    source = source_lines(proposal)
    return "\n".join(without_held_back(source)).strip() if any(_sections(source)) else proposal


def held_back_section(paths: Sequence[str]) -> str:
    return "".join(["\n## Held back\n", *(f"- `{path}`\n" for path in paths)]) if paths else ""


def _sections(source: Sequence[str]) -> Iterator[tuple[range, list[Line]]]:
    """Yield each section's place and its lines. It ends at the next heading, or at a gate."""
    lines = read_lines(source)
    for index, head in enumerate(lines):
        if head.kind is Kind.CODE or not (label := _LABEL.fullmatch(head.text)):
            continue
        below = list(takewhile(_may_belong, lines[index + 1 :]))
        if head.kind is not Kind.HEADING:
            below = list(takewhile(lambda line: line.depth > head.depth, below))  # noqa: B023 - used at once
        value = [replace(head, kind=Kind.TEXT, text=label[1])] if label[1] else []
        yield range(head.start, (below or [head])[-1].end), [*value, *below]


def _may_belong(line: Line) -> bool:
    is_other_field = line.language == "gate" or re.match(
        r"[*_]*(gate|after|refactor|kind)[*_]*:", line.text, re.I
    )
    return not (line.kind is Kind.HEADING or is_other_field)


def _paths(line: Line) -> list[str]:
    if line.kind is Kind.CODE:
        return [path for text in line.text.split("\n") for path in pins.leading_paths(text.strip())]
    return pins.leading_paths(line.cell("path|file"))
