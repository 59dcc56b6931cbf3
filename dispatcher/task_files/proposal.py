"""Reading a proposal: one task file, or several under headings such as "# Item 2: Show the page count"."""

import re
from collections.abc import Sequence
from dataclasses import replace

from dispatcher.domain.item import Task
from dispatcher.domain.proposal import Proposal, ProposedItem
from dispatcher.domain.text import one_line
from dispatcher.errors import UsageError
from dispatcher.task_files.held_back import held_back_in, without_held_back
from dispatcher.task_files.lines import Kind, read_lines
from dispatcher.task_files.read import LARGEST_BYTES, parse_task_text, source_lines

MOST_ITEMS = 10
_LONGEST_TITLE = 200
_ITEM_HEADING = re.compile(r"item \d+\s*[:.\u2013\u2014-]\s*(.+)", re.IGNORECASE)
_AFTER = re.compile(r"[*_ -]*after[*_]*:[*_]*\s*(none|(?:(?:items?|and|[\d#,. ])+))[. ]*", re.IGNORECASE)
# "Gate: none, since ..." is no command, and the task file reader would refuse it as an unclear one.
_GATE_IS_NONE = re.compile(
    r"^[#*_ ]*gate[*_: ]*(\n*) *(?:none|no gate)\b[^\w\n]*(?=\w)", re.IGNORECASE | re.MULTILINE
)
_REFACTOR = re.compile(r"[*_]*(?:refactor[*_]*:(?![*_ ]*no\b)|kind[*_]*:[*_ `]*refactor\b)", re.IGNORECASE)
_SAYS_NO_GATE = re.compile(r"\bno (\w+ )?(gate|tests?)\b|\bcannot be tested\b", re.IGNORECASE)


def parse_proposal(text: str) -> Proposal:
    """Return the proposal, with no tests yet. Raises `UsageError`, which says how to put it right."""
    if len(text.encode(errors="replace")) > LARGEST_BYTES:
        raise UsageError(f"it is over {LARGEST_BYTES:,} bytes")
    source = source_lines(_GATE_IS_NONE.sub(r"\1No gate: ", "\n".join(source_lines(text))))
    headings = {
        line.start: match[1]
        for line in read_lines(source)
        if line.kind is Kind.HEADING and (match := _ITEM_HEADING.fullmatch(line.text))
    }
    if len(headings) < 2:
        item = _item(source)
        return Proposal(item.task.title, text, (item,))
    if len(headings) > MOST_ITEMS:
        raise UsageError(f"it has {len(headings)} items, and the most is {MOST_ITEMS}")
    starts = list(headings)
    above = without_held_back(source[: starts[0]])
    whole = parse_task_text("\n".join(above)) if any(above) else None
    if whole and whole.gate:
        raise UsageError("it has a gate above its first item. Give each item a gate of its own")
    items = [
        # The lines above are blanked, so that errors have the file's line numbers.
        _ordered_item([*[""] * start, f"# {headings[start]}", *source[start + 1 : end]], place, len(starts))
        for place, (start, end) in enumerate(zip(starts, [*starts[1:], len(source)], strict=True))
    ]
    if whole:
        items = [_as_part_of(whole, item, is_last=item is items[-1]) for item in items]
        if _says_refactor(above):
            items = [replace(item, is_refactor=bool(item.task.gate)) for item in items]
    items[-1] = replace(items[-1], held_back=(*items[-1].held_back, *held_back_in(source[: starts[0]])))
    return Proposal(one_line((whole or items[-1].task).title, _LONGEST_TITLE), text, tuple(items))


def _as_part_of(whole: Task, item: ProposedItem, *, is_last: bool) -> ProposedItem:
    """Add what the text above the items says. Its criteria are met only once the last item is done."""
    task = item.task
    context = f"This is one part of: {whole.title}\n\n{whole.description}"
    task = replace(
        task,
        description=f"{task.description}\n\n{context}".strip(),
        criteria=(*task.criteria, *whole.criteria) if is_last else task.criteria,
        scope_out=(*task.scope_out, *whole.scope_out),
        pins=(*task.pins, *whole.pins),
    )
    return replace(item, task=task)


def _item(source: Sequence[str]) -> ProposedItem:
    held_back = held_back_in(source)
    source = without_held_back(source)
    task = parse_task_text("\n".join(source))
    if not 0 < len(task.title) <= _LONGEST_TITLE:
        raise UsageError(f"its first line is the title, which must have 1 to {_LONGEST_TITLE} characters")
    if task.gate:
        return ProposedItem(task, held_back=held_back, is_refactor=_says_refactor(source))
    body = "\n".join(source).strip().partition("\n")[2]
    paragraphs = (one_line(paragraph, 1000) for paragraph in re.split(r"\n\s*\n|\n(?=No gate)", body))
    reasons = sorted(
        filter(_SAYS_NO_GATE.search, paragraphs), key=lambda text: not text.startswith("No gate")
    )
    if not reasons:
        raise UsageError(
            f'"{one_line(task.title, 60)}" has no gate. Give it one in a ```gate block. If no test can show '
            'this work, add a line "No gate:" with the reason'
        )
    return ProposedItem(task, reasons[0], held_back=held_back)


def _says_refactor(source: Sequence[str]) -> bool:
    """Return whether a line below the title says so. A title such as "Refactor: the pager" does not count."""
    return any(
        _REFACTOR.match(f"{line.text}:" if line.kind is Kind.HEADING else line.text)
        for line in read_lines(source)[1:]
        if line.kind is not Kind.CODE
    )


def _ordered_item(source: Sequence[str], place: int, count: int) -> ProposedItem:
    """Read one of several items. Without a line "After:", it builds on the one before.

    The last builds on all the others, because it takes the captured item's place for whatever waits for that.
    """
    lines = list(source)
    after = [place - 1] if place else []
    for number, line in enumerate(source):
        if match := _AFTER.fullmatch(line):
            lines[number] = ""
            after = [int(word[:4]) - 1 for word in re.findall(r"\d+", match[1])]
            if not set(after) <= set(range(place)):
                raise UsageError(f"line {number + 1}: an item can come only after those that are above it")
    return replace(_item(lines), after=tuple(range(place) if place == count - 1 else sorted(set(after))))
