"""The parts of a document that declare a gate or pins: each label, and the lines that belong to it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from dispatcher.task_files import gate, pins
from dispatcher.task_files.labels import GATE, PINS, Label, label_in, list_named
from dispatcher.task_files.lines import Kind, Line


@dataclass(frozen=True)
class Section:
    label: Label
    head: Line  # the line with the label
    lines: tuple[Line, ...]  # what it declares, starting with the rest of the label's own line

    @property
    def span(self) -> range:
        """Its lines in the source. A table's row has none, since it is part of the description too."""
        end = (self.lines or (self.head,))[-1].end
        return range(0) if self.head.kind is Kind.ROW else range(self.head.start, end)


def find_sections(lines: Sequence[Line]) -> Iterator[Section]:
    """Yield each section, in the document's order."""
    index = 0
    while index < len(lines):
        head = lines[index]
        index += 1
        following = (lines[number] for number in range(index, len(lines)))
        if head.language in (GATE, PINS):
            yield Section(Label(head.language), head, (head,))
        for label in _labels_of(head):
            members = [] if head.kind is Kind.ROW else _members(label, head, following)
            index += len(members)
            yield Section(label, head, (*_value(label, head), *_without_labels(members)))


def _labels_of(line: Line) -> list[Label]:
    """Return the line's label. In a table, a cell is named by its column, or by the first cell of its row."""
    if line.kind is not Kind.ROW:
        label = line.kind is not Kind.CODE and label_in(line.text, is_heading=line.kind is Kind.HEADING)
        return [label] if label else []
    named = list(zip(line.header, line.cells, strict=False))
    if "command" in " ".join(line.header).lower():  # then a column "Gate" has the name of each
        named = [(name, line.cell("command") if "gate" in name.lower() else cell) for name, cell in named]
    second = "".join(line.cells[1:2])
    if line.header or re.search(r"[`./ ]", second):  # otherwise both cells are the names of columns
        named.append((line.cells[0], second))
    texts = [line.cells[0], *(f"{name.rstrip(':')}: {cell}" for name, cell in named)]
    return [label for label in map(label_in, texts) if label and label.value]


def _members(label: Label, head: Line, following: Iterable[Line]) -> list[Line]:
    """Return the lines after the label's own that belong to it."""
    following = takewhile(lambda line: not _starts_other_field(label, line), following)
    if head.kind is not Kind.HEADING or any(_is_value(label, line) for line in _value(label, head)):
        return list(_after_label(label, head, following))
    below = list(takewhile(lambda line: not 0 < line.level <= head.level, following))
    # A title after the last value starts another topic.
    end = max((n for n, line in enumerate(below, 1) if _is_value(label, line) or _labels_of(line)), default=0)
    return [*below[:end], *takewhile(lambda line: not (end and line.is_title), below[end:])]


def _after_label(label: Label, head: Line, following: Iterable[Line]) -> Iterator[Line]:
    """Yield the block that the label introduces, the rest of its list item, and any values that follow."""
    introduces = not label.value or label.value.endswith(":")
    has_value = not introduces
    previous = head
    for line in following:
        if line.kind is Kind.HEADING or _labels_of(line) or (line.starts_item and line.depth <= head.depth):
            return
        if has_value and line.is_title and not (line.depth or _is_value(label, line)):
            return  # it is the label of something else
        is_same_block = line.block == previous.block and line.depth >= head.depth
        is_introduced = introduces and (previous is head or previous.is_introduction or is_same_block)
        is_command = label.field == GATE and gate.mentions_command(line)
        goes_on = is_command or previous.text.endswith(",") or line.text.startswith("and ")
        is_more = is_same_block and (goes_on or not line.continues)
        is_example = line.kind is Kind.CODE and has_value and not is_command
        if not (is_introduced or is_more or (_is_value(label, line) and not is_example)):
            return
        has_value = has_value or _is_value(label, line)
        previous = line
        yield line


def _is_value(label: Label, line: Line) -> bool:
    """Return whether the line is, beyond doubt, a command (for a gate) or some paths (for pins)."""
    if label.field == PINS:
        return line.language == PINS or (pins.mentions_path(line.text) and bool(pins.paths_in(line)))
    return gate.is_shell_block(line) or gate.command_in(line) is not None


def _starts_other_field(label: Label, line: Line) -> bool:
    fields = {line.language, *(other.field for other in _labels_of(line))} & {GATE, PINS}
    is_list_name = (line.is_title or line.is_introduction) and not line.depth and list_named(line.text)
    return bool(fields - {label.field} or (fields and not label.is_certain) or is_list_name)


def _value(label: Label, head: Line) -> list[Line]:
    """Return what follows the label on its line, as a line of its own."""
    line = replace(head, kind=Kind.TEXT, text=label.value, continues=False, starts_item=False, cells=())
    is_title = head.kind is Kind.HEADING and not (_is_value(label, line) or pins.paths_in(line))
    return [replace(line, kind=Kind.HEADING) if is_title else line] if label.value else []


def _without_labels(lines: Iterable[Line]) -> Iterator[Line]:
    """Take each label off its line. A section may repeat one, as "Gate 1:" does under "Gates"."""
    for line in lines:
        labels = _labels_of(line)
        yield from (value for label in labels for value in _value(label, line)) if labels else [line]
