"""The gate and the pins that a document declares, and all that looks like one but cannot be used."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from dispatcher.domain.evidence import all_of
from dispatcher.task_files import gate, pins
from dispatcher.task_files.gate import Command
from dispatcher.task_files.labels import GATE, NOTHING, PINS
from dispatcher.task_files.lines import Kind, Problem, read_lines
from dispatcher.task_files.sections import Section, find_sections
from dispatcher.task_files.unlabelled import unlabelled_checks

_UNMARKED = "a gate in a tracker's description is run only from a code block that starts with ```gate"
_SEVERAL_SCRIPTS = "this gate has several lines, and is not the only one. Put all the commands in one block"


@dataclass
class Checks:
    commands: list[Command] = field(default_factory=list)
    pins: list[str] = field(default_factory=list)
    unused_commands: list[Problem] = field(default_factory=list)  # each holds a command that will not be run
    doubts: list[Problem] = field(default_factory=list)  # the other problems, which may be only prose
    gate_lines: set[int] = field(default_factory=set)  # the source lines that the gate was taken from
    pin_lines: set[int] = field(default_factory=set)

    @property
    def gate(self) -> str | None:
        return all_of(command.text for command in self.commands)


def read_checks(source: Sequence[str], *, only_marked_gates: bool) -> Checks:
    """Find a document's gate and pins. With `only_marked_gates`, a command must be in a ```gate block."""
    lines = read_lines(source)
    sections = list(find_sections(lines))
    checks = Checks()
    gates = [
        (section, list(_commands(section, only_marked_gates)))
        for section in sections
        if section.label.field == GATE
    ]
    marked = {c.text for _, found in gates for c in found if isinstance(c, Command) and c.is_marked}
    for section, found in gates:
        _add_gate(checks, section, list(_only_marked(marked, section, found)) if only_marked_gates else found)
    scripts = [command for command in checks.commands if "\n" in command.text]
    if scripts and len({command.text for command in checks.commands}) > 1:
        checks.unused_commands.append(Problem(scripts[0].line, _SEVERAL_SCRIPTS))

    # In the document's order, because the last pattern that matches a path decides.
    pinned: dict[int, list[str]] = defaultdict(list)
    for section in sections:
        if section.label.field == PINS:
            pinned[section.head.start] += _add_pins(checks, section)
    declared = {number for section in sections if section.label.is_certain for number in section.span}
    declared |= checks.gate_lines | {section.head.start for section in sections}
    for index, line in enumerate(lines):
        if line.start not in declared:
            pinned[line.start] = pins.marked_as_pinned(line)
            checks.doubts += unlabelled_checks(line, lines[index + 1 : index + 3])
    checks.pins = list(dict.fromkeys(pin for number in sorted(pinned) for pin in pinned[number]))
    return checks


def _commands(section: Section, only_marked: bool) -> Iterator[Command | Problem]:
    if not section.label.is_certain and not any(map(gate.mentions_command, section.lines)):
        return
    found = list(gate.commands_in(section.lines))
    is_alone = len(section.lines) == 1 and section.lines[0].start > section.head.start
    if is_alone and not only_marked and not any(isinstance(entry, Command) for entry in found):
        found = list(gate.bare_command(section.lines[0])) or found
    yield from found
    if not found and not any(NOTHING.fullmatch(line.text) for line in section.lines):
        yield Problem(section.head, gate.NO_COMMAND)


def _only_marked(
    marked: set[str], section: Section, found: list[Command | Problem]
) -> Iterator[Command | Problem]:
    """Turn each unmarked command into a problem. An empty section, as a template leaves, is no problem."""
    for entry in found if section.lines else ():
        is_usable = entry.text in marked if isinstance(entry, Command) else entry.advice != gate.NO_COMMAND
        yield entry if is_usable else Problem(entry.line, _UNMARKED)


def _add_gate(checks: Checks, section: Section, found: list[Command | Problem]) -> None:
    commands = [entry for entry in found if isinstance(entry, Command)]
    checks.commands += commands
    if commands and section.head.kind is not Kind.ROW:
        checks.gate_lines.update(section.span)
    for problem in (entry for entry in found if isinstance(entry, Problem)):
        line = problem.line
        if line.kind is Kind.CODE:
            is_command = gate.is_shell_block(line) and bool(line.text.strip())
        else:  # beside a gate that is run, a sentence that names a command is probably about that gate
            command = gate.command_in(line) or ""
            is_mentioned = gate.mentions_command(line) and bool(command or not commands)
            is_command = is_mentioned or " " in command or "/" in command
        (checks.unused_commands if is_command else checks.doubts).append(problem)


def _add_pins(checks: Checks, section: Section) -> list[str]:
    """Record the section's problems and lines, and return its patterns."""
    is_certain = section.label.is_certain
    found = list(pins.pins_in(section.lines, is_certain=is_certain))
    is_blank = section.head.kind is not Kind.TEXT and not section.lines
    if is_certain and not (found or is_blank or any(NOTHING.fullmatch(line.text) for line in section.lines)):
        found = [Problem(section.head, pins.NO_PATHS)]
    problems = [entry for entry in found if isinstance(entry, Problem)]
    checks.doubts += problems
    if is_certain and not problems and section.head.kind is not Kind.ROW:
        checks.pin_lines.update(section.span)
    return [entry for entry in found if isinstance(entry, str)]
