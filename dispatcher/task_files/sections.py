"""The parts of a document that declare a gate or pins: each label, and the lines that belong to it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from dispatcher.task_files import gate, pins
from dispatcher.task_files.labels import (
    GATE,
    NOTHING,
    PINS,
    Label,
    label_in,
    label_of,
    labels_in_columns,
    list_named,
)
from dispatcher.task_files.lines import Kind, Line

_OTHER_LABEL = re.compile(r"\*\*[^*`/]{1,60}\*\*|[A-Z][\w ]{0,30}: ")


@dataclass(frozen=True)
class Section:
    label: Label
    head: Line  # the line with the label
    lines: tuple[Line, ...]  # what it declares, starting with the rest of the label's own line

    @property
    def span(self) -> range:
        """Its lines in the source."""
        return range(self.head.start, (self.lines or (self.head,))[-1].end)


def find_sections(lines: Sequence[Line]) -> Iterator[Section]:
    index = 0
    while index < len(lines):
        head = lines[index]
        index += 1
        if label := label_of(head):
            members = list(_members(label, lines, index))
            index += len(members)
            yield Section(
                label, head, (*_value(label, head), *(m for ms in members for m in _unlabelled(ms)))
            )
        elif head.language in (GATE, PINS):
            yield Section(Label(head.language, "", is_certain=True), head, (head,))
        else:
            yield from (Section(label, head, _value(label, head)) for label in labels_in_columns(head))


def holds_value(field: str, line: Line) -> bool:
    """Return whether the line is, beyond doubt, a command (for a gate) or some paths (for pins)."""
    if line.kind is Kind.CODE:
        return field == GATE or line.language == PINS
    if field == GATE:
        return gate.command_in(line) is not None
    return pins.mentions_path(line) and bool(pins.paths_in(line))


def _value(label: Label, head: Line) -> tuple[Line, ...]:
    """Return what follows the label on its line, as a line of its own."""
    if not label.value:
        return ()
    line = replace(head, kind=Kind.TEXT, text=label.value, continues=False, starts_item=False, cells=())
    is_read = holds_value(label.field, line) or (label.field == PINS and pins.paths_in(line))
    return (replace(line, kind=Kind.HEADING) if head.kind is Kind.HEADING and not is_read else line,)


def _unlabelled(line: Line) -> tuple[Line, ...]:
    """Return the line without its label. A section may repeat one, as "Gate 1:" does under "Gates"."""
    label = label_of(line)
    return _value(label, line) if label else (line,)


def _members(label: Label, lines: Sequence[Line], start: int) -> Iterator[Line]:
    """Yield the lines from `start` on that belong to the label before them."""
    head = lines[start - 1]
    has_value = any(
        holds_value(label.field, line) or NOTHING.fullmatch(line.text) for line in _value(label, head)
    )
    if head.kind is Kind.ROW:
        return iter(())
    if head.kind is Kind.HEADING and not has_value:
        return _under_heading(label, lines, start)
    return _after_label(label, lines, start, has_value)


def _under_heading(label: Label, lines: Sequence[Line], start: int) -> Iterator[Line]:
    """Yield the lines up to the next heading of the same rank, another field, or another topic's title."""
    head = lines[start - 1]
    has_value = False
    for index in range(start, len(lines)):
        line = lines[index]
        other = label_of(line)
        if (other and (other.field != label.field or not label.is_certain)) or _starts_other_field(
            label, line
        ):
            return
        if line.kind is Kind.HEADING and line.level <= head.level:
            return
        is_title = line.kind is Kind.HEADING or (line.text.startswith("**") and _OTHER_LABEL.match(line.text))
        goes_on = other or any(holds_value(label.field, near) for near in lines[index : index + 2])
        if has_value and is_title and not line.depth and not goes_on:
            return
        has_value = has_value or holds_value(label.field, line)
        yield line


def _after_label(label: Label, lines: Sequence[Line], start: int, has_value: bool) -> Iterator[Line]:
    """Yield the rest of the list item or paragraph, the block that it introduces, and further values."""
    head = previous = lines[start - 1]
    introduces = not has_value and (not label.value or label.value.endswith(":"))
    for index in range(start, len(lines)):
        line = lines[index]
        if line.kind is Kind.HEADING or label_of(line) or _starts_other_field(label, line):
            return
        is_next_item = line.starts_item and line.depth <= head.depth
        is_outside_item = line.depth < head.depth and (has_value or line.kind is not Kind.CODE)
        if is_next_item or is_outside_item or (line.continues and _OTHER_LABEL.match(line.text)):
            return
        is_value = holds_value(label.field, line)
        if line.block != previous.block and not introduces:
            is_example = line.kind is Kind.CODE and has_value and not gate.mentions_command(line)
            if not is_value or is_example or (has_value and _OTHER_LABEL.match(line.text)):
                return
        elif (
            has_value and label.value and line.continues and not _continues_value(label.field, previous, line)
        ):
            return
        has_value = has_value or is_value
        introduces = not has_value and line.text.endswith(":")
        previous = line
        yield line


def _continues_value(field: str, previous: Line, line: Line) -> bool:
    """Return whether the next line of the paragraph is more of the value, and not a new sentence."""
    if holds_value(field, line) or previous.text.endswith(","):
        return True
    return gate.mentions_command(line) if field == GATE else line.text.startswith("and ")


def _starts_other_field(label: Label, line: Line) -> bool:
    if line.kind is Kind.CODE:
        return line.language in (GATE, PINS) and line.language != label.field
    if line.kind is Kind.ROW:
        columns = (label_in(name) for name in line.header or line.cells)
        return any(column and column.field != label.field for column in columns)
    is_title = line.kind is Kind.HEADING or line.text.endswith((":", "**"))
    return is_title and not line.depth and "`" not in line.text and list_named(line.text) is not None
