"""Writing a task as the description of an item in another tracker."""

import re
from dataclasses import replace

from dispatcher.domain.item import Task
from dispatcher.errors import UsageError
from dispatcher.task_files.checks import read_checks
from dispatcher.task_files.gate import Command
from dispatcher.task_files.labels import GATE, PINS
from dispatcher.task_files.lines import Kind
from dispatcher.task_files.read import read_body, source_lines


def write_body(task: Task) -> str:
    """Write what `read_body` reads back: the author's text, then whatever the task has beyond it."""
    for form in (task, replace(task, text="", text_parts=())):
        body = _body(form)
        read_back = read_body(body)
        has_gate = read_back.gate == _tidied(task.gate) or not (task.gate or form.text)
        if task.text and read_checks(source_lines(body), only_marked_gates=True).unused_commands:
            continue  # the item would be skipped
        if has_gate and set(read_back.pins) >= {pin.strip() for pin in task.pins} - {""}:
            return body
    raise UsageError(
        "the gate or the pins would not be read back from the tracker. Close any open code block in the "
        "description, and give the gate in one place only"
    )


def _body(task: Task) -> str:
    wording = task.wording
    text = wording.text
    gates = [task.gate] if task.gate else []
    if task.text:
        text, gates = _with_marked_gates(text, task.gate)
    parts = [text]
    for heading, entries in wording.lists.items():
        parts.append("\n".join([f"## {heading}", *("- " + entry.replace("\n", "\n  ") for entry in entries)]))
    written = set(read_body(text).pins)
    if rest := [pin for pin in task.pins if pin not in written]:
        parts.append("## Pins\n" + _fenced("\n".join(rest), PINS))
    if gates:
        parts.append("\n".join(["## Gate", *(_fenced(gate, GATE) for gate in gates)]))
    return "\n\n".join(filter(None, parts))


def _with_marked_gates(text: str, gate: str | None) -> tuple[str, list[str]]:
    """Put each command of the text's gate in a ```gate block. Also return those that must go at the end.

    If the task's gate is not the text's, as after `--gate`, the text's is taken out.
    """
    source = source_lines(text)
    checks = read_checks(source, only_marked_gates=False)
    if checks.gate != gate:
        kept = (line for number, line in enumerate(source) if number not in checks.gate_lines)
        return "\n".join(kept).strip("\n"), [gate] if gate else []
    blocks = [_as_block(command, source[command.line.start]) for command in checks.commands]
    if None in blocks:  # all go together, so that they keep their order
        return text, list(dict.fromkeys(command.text for command in checks.commands))
    for command, block in reversed(list(zip(checks.commands, filter(None, blocks), strict=True))):
        source[command.line.start : command.line.end] = [block]
    return "\n".join(source), []


def _as_block(command: Command, written: str) -> str | None:
    """Return the command's line with a block in its place. None in a list, quote, table or sentence."""
    line = command.line
    if line.depth or line.is_quoted or line.header or "|" in written[:1]:
        return None
    if line.kind is Kind.CODE:
        return _fenced(command.text, GATE)
    labelled = re.fullmatch(rf"(.*[:*#]|) *(`?){re.escape(command.text)}\2 *", written)
    return labelled and f"{labelled[1]}\n{_fenced(command.text, GATE)}".lstrip()


def _fenced(text: str, language: str) -> str:
    fence = "~" * max([4, *(len(run) + 1 for run in re.findall("~+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def _tidied(gate: str | None) -> str | None:
    """Return the gate as it is read back from a block that holds nothing else."""
    return read_body(_fenced(gate, GATE)).gate if gate else None
