"""The gate and the pins that a document declares, and all that looks like one but cannot be used."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from dispatcher.domain.evidence import all_of
from dispatcher.task_files import gate, pins
from dispatcher.task_files.gate import Command
from dispatcher.task_files.labels import GATE, NOTHING, PINS, label_in
from dispatcher.task_files.lines import Kind, Line, Problem, read_lines
from dispatcher.task_files.sections import Section, find_sections

_UNMARKED = "a gate in a tracker's description is run only from a code block that starts with ```gate"
_SEVERAL_SCRIPTS = "this gate has several lines, and is not the only one. Put all the commands in one block"
_GATE_IN_PROSE = re.compile(
    r"""\bgate(?:\ command)?[*_]{0,3}(?::[*_`]{0,3}|\ \||\ is:?|\ (?:should|must|will)\ be|(?=\ `))\s+
    (?=(?P<value>.{1,200}))|`\ (?:as|is)\ (?:the|a|our|its)\ gate\b""",
    re.IGNORECASE | re.VERBOSE,
)
_PINS_IN_PROSE = re.compile(
    r"""(?:\b(?:pins|pinned(?:\ files|\ paths)?)[*_]{0,3}(?::[*_]{0,3}|\ are:?)|^(?:please\ )?pin)\s+
    (?=(?P<value>.{1,200}))|`\ (?:is|are|stays|must\ be)\ pinned(?!\ (?:to|at)\b)""",
    re.IGNORECASE | re.VERBOSE,
)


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
    gates = [(s, _commands(s, only_marked_gates)) for s in sections if s.label.field == GATE]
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
    declared |= {section.head.start for section in sections}
    for index, line in enumerate(lines):
        if line.start not in declared:
            pinned[line.start] = pins.marked_as_pinned(line)
            below = [near for near in lines[index + 1 : index + 3] if near.start not in declared]
            checks.doubts += _unlabelled(line, below)
    checks.pins = list(dict.fromkeys(pin for number in sorted(pinned) for pin in pinned[number]))
    return checks


def _commands(section: Section, only_marked: bool) -> list[Command | Problem]:
    lines = section.lines
    is_alone = len(lines) == 1 and lines[0].kind is Kind.TEXT and lines[0].start > section.head.start
    if is_alone and not only_marked and (command := gate.command_in(lines[0], is_expected=True)):
        return [Command(command, lines[0])]
    found = list(gate.commands_in(lines))
    is_answered = found or any(NOTHING.fullmatch(line.text) for line in lines)
    return found if is_answered else [Problem(section.head, gate.NO_COMMAND)]


def _only_marked(
    marked: set[str], section: Section, found: list[Command | Problem]
) -> Iterator[Command | Problem]:
    """Turn each unmarked command into a problem. An empty section, as a template leaves, is no problem."""
    for entry in found if section.lines else ():
        is_usable = entry.text in marked if isinstance(entry, Command) else entry.advice != gate.NO_COMMAND
        yield entry if is_usable else Problem(entry.line, _UNMARKED)


def _add_gate(checks: Checks, section: Section, found: list[Command | Problem]) -> None:
    if commands := [entry for entry in found if isinstance(entry, Command)]:
        checks.commands += commands
        checks.gate_lines.update(section.span)
    for problem in (entry for entry in found if isinstance(entry, Problem)):
        is_command = _holds_command(problem.line, has_gate=bool(commands))
        (checks.unused_commands if is_command else checks.doubts).append(problem)


def _holds_command(line: Line, *, has_gate: bool) -> bool:
    """Return whether a line that is not run has a command. Beside a gate, a sentence is about that gate."""
    if line.kind is Kind.CODE:
        return gate.is_shell_block(line) and bool(line.text.strip())
    command = gate.command_in(line) or ""
    return " " in command or "/" in command or (gate.mentions_command(line) and bool(command or not has_gate))


def _add_pins(checks: Checks, section: Section) -> list[str]:
    """Record the section's problems and lines, and return its patterns."""
    is_certain = section.label.is_certain
    found = list(pins.pins_in(section.lines, is_certain=is_certain))
    is_blank = section.head.kind is not Kind.TEXT and not section.lines
    if is_certain and not (found or is_blank or any(NOTHING.fullmatch(line.text) for line in section.lines)):
        found = [Problem(section.head, pins.NO_PATHS)]
    problems = [entry for entry in found if isinstance(entry, Problem)]
    checks.doubts += problems
    if is_certain and not problems:
        checks.pin_lines.update(section.span)
    return [entry for entry in found if isinstance(entry, str)]


def _unlabelled(line: Line, below: Sequence[Line]) -> Iterator[Problem]:
    """Yield a problem if a line with no label reads as a gate or pins, by itself or as a title of `below`."""
    if line.kind is Kind.CODE:
        may_hide = line.text.split("\n") if line.is_unclosed else [] if line.language else [line.text]
        if any(map(label_in, may_hide)):
            yield Problem(line, "this code block hides a gate or pins. Close it above them, or reword them")
        return
    title = line.text.lower() if line.is_title or line.is_introduction else ""
    values = (match["value"] or "`" for match in _GATE_IN_PROSE.finditer(line.text))
    if any(value.startswith("`") or gate.starts_as_command(value) for value in values) or (
        re.search(r"\bgates?\b", title) and any(gate.command_in(b) or gate.is_shell_block(b) for b in below)
    ):
        yield Problem(line, "this reads as a gate. Put the command in a ```gate block, or reword the line")
    paths = [
        match["value"] or line.text[line.text.find("`") :] for match in _PINS_IN_PROSE.finditer(line.text)
    ]
    paths += (near.text for near in below if re.search(r"\bpin(?:s|ned)\b", title))
    if any(map(pins.starts_with_path, paths)):
        yield Problem(line, "this reads as pins. List the paths under a heading Pins, or reword the line")
