"""Text that reads as a gate or as pins and has no label to rely on. It is reported, and never used."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from dispatcher.task_files import gate, pins
from dispatcher.task_files.labels import GATE, label_in, label_of
from dispatcher.task_files.lines import CODE_SPAN, Kind, Line, Problem

_GATE = re.compile(
    r"""\bgate(?:\ command)?[*_]{0,3}(?::[*_]{0,3}|\ is:?|\ (?:should|must|will)\ be|(?=\ `))\s+
    |(?<!`)(?=`+\ (?:as|is)\ (?:the|a|our|its)\ gate\b)""",
    re.IGNORECASE | re.VERBOSE,
)
_PINS = re.compile(
    r"""(?:\b(?:pins|pinned(?:\ files|\ paths)?)[*_]{0,3}(?::[*_]{0,3}|\ are:?)|^(?:please\ )?pin)\s+
    |(?<!`)(?=`+\ (?:is|are|stays|must\ be)\ pinned(?!\ (?:to|at)\b))""",
    re.IGNORECASE | re.VERBOSE,
)
_GATE_WITH_CODE = re.compile(r"\bgate[*_]{0,3}(?::[*_`]{0,3}| \|) `[^`]", re.IGNORECASE)
_LONGEST_VALUE = 200  # characters
_LONGEST_TITLE = 8  # words


def unlabelled_checks(line: Line, following: Sequence[Line]) -> Iterator[Problem]:
    """Yield a problem if the line reads as a gate or pins. `following` is used if the line is a title."""
    if line.kind is Kind.CODE:
        if line.is_unclosed and any(map(label_in, line.text.split("\n"))):
            yield Problem(line, "this code block is never closed, and hides a gate or pins. Close it")
        elif not line.language and line.text.startswith(("Gate:", "Pins:", "**Gate", "**Pins")):
            yield Problem(line, "this gate or list of pins is inside a code block. Take it out, or reword it")
        return
    prose = CODE_SPAN.sub(lambda span: "`" * len(span[0]), line.text)
    has_gate = _GATE_WITH_CODE.search(line.text) or any(
        map(_starts_with_command, _values(line, prose, _GATE))
    )
    if has_gate or any(map(_is_command, _under_title(line, prose, r"\bgates?\b", following))):
        yield Problem(line, "this reads as a gate. Put the command in a ```gate block, or reword the line")
    paths = *_values(line, prose, _PINS), *_under_title(line, prose, r"\bpin(?:s|ned)\b", following)
    if any(map(pins.starts_with_path, paths)):
        yield Problem(line, "this reads as pins. List the paths under a heading Pins, or reword the line")


def _values(line: Line, prose: str, in_sentence: re.Pattern[str]) -> Iterator[Line]:
    """Yield the text wherever a sentence would give the value. `prose` is the line with code masked."""
    for match in in_sentence.finditer(prose):
        text = line.text[match.end() : match.end() + _LONGEST_VALUE]
        yield replace(line, kind=Kind.TEXT, text=text, cells=())


def _under_title(line: Line, prose: str, word: str, following: Sequence[Line]) -> Iterator[Line]:
    """Yield the lines under this one, if it is a title with the word in it, up to a title or label."""
    is_title = line.kind is Kind.HEADING or prose.endswith((":", "**"))
    if is_title and len(prose.split()) <= _LONGEST_TITLE and re.search(word, prose.lower()):
        yield from takewhile(lambda below: below.kind is not Kind.HEADING and not label_of(below), following)


def _is_command(line: Line) -> bool:
    if line.kind is Kind.CODE:
        return line.language != GATE and gate.mentions_command(line)
    return gate.command_in(line) is not None


def _starts_with_command(line: Line) -> bool:
    span = CODE_SPAN.match(line.text)
    text = span[0] if span else line.text.partition("`")[0].rstrip(".")
    return gate.mentions_command(replace(line, text=text))
