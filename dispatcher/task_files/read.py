"""Reading a task. A file with a problem is refused, and an item with one is skipped or flagged."""

import re
import sys
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from dispatcher.domain.item import Comment, Item, Task, description_in, entries_in
from dispatcher.domain.text import one_line, strip_controls
from dispatcher.errors import UsageError
from dispatcher.task_files.checks import Checks, read_checks
from dispatcher.task_files.front_matter import split_front_matter
from dispatcher.task_files.labels import label_in, list_named
from dispatcher.task_files.lines import Problem
from dispatcher.task_files.parts import read_parts

LARGEST_BYTES = 256_000
_MOST_WARNINGS = 5


def read_task(path: Path) -> Task:
    """Read a task file. `-` is standard input."""
    text = read_text(path)
    with errors_naming(path):
        return parse_task(text)


@contextmanager
def errors_naming(path: Path) -> Iterator[None]:
    """Put the file's name in front of any `UsageError`, which keeps its type."""
    try:
        yield
    except UsageError as error:
        raise type(error)(f"{_name(path)}: {error}") from None


def read_text(path: Path) -> str:
    """Read a file that a person has written for an item. `-` is standard input."""
    try:
        with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
            data = file.read(LARGEST_BYTES + 1)
        if len(data) > LARGEST_BYTES:
            raise UsageError(
                f"{_name(path)}: it is over {LARGEST_BYTES:,} bytes. Put long material in the repository"
            )
        return data.decode("utf-8-sig")
    except OSError as error:
        raise UsageError(f"cannot read {_name(path)}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{_name(path)} is not UTF-8 text: save it as UTF-8") from None


def _name(path: Path) -> str:
    return "standard input" if str(path) == "-" else str(path)


def parse_task(markdown: str) -> Task:
    """Parse a task file that a person chose, which may have front matter.

    Raises `ClosedTask` if it is done or cancelled, and `UsageError` for an unclear gate or pin.
    """
    split = split_front_matter(source_lines(markdown))
    if split is None:
        return parse_task_text(markdown)
    front, source = split
    first = next((line for line in source if line.strip()), "")
    if front.title and (not first.startswith("# ") or _names_a_field(first)):
        task = _checked_task(front.title, source)
    elif first and not _names_a_field(first):
        task = parse_task_text("\n".join(source))
    else:
        raise UsageError("it has no title. Give one in the front matter, or as a heading below it")
    return replace(
        task,
        title=front.title or task.title,
        description=f"{task.description}\n\n{front.description}".strip(),
        criteria=(*task.criteria, *front.criteria),
        labels=front.labels,
        priority=front.priority,
        due=front.due,
        defer=front.defer,
    )


def parse_task_text(markdown: str) -> Task:
    """Parse a title and the sections below it. Front matter is refused, so the text cannot set a label."""
    source = source_lines(markdown)
    first = next((number for number, line in enumerate(source) if line.strip()), None)
    if first is None:
        raise UsageError("it is empty. Its first line is the title")
    title = source[first].strip()
    if title in ("---", "+++"):
        raise UsageError(
            "this front matter is not read. Start with the title, and give the rest as sections or flags"
        )
    if _is_declaration(title):
        raise UsageError(f"line {first + 1} is the title, but reads as a gate or pins. Put a title above it")
    is_underlined = re.fullmatch(r"=+|-+", "".join(source[first + 1 : first + 2]).rstrip())
    body = first + (2 if is_underlined else 1)
    source[:body] = [""] * body  # blanked and not removed, so that errors have the file's line numbers
    return _checked_task(re.sub(r"^#+(\s+|$)|\s#+$", "", title).strip(), source)


def _checked_task(title: str, source: Sequence[str]) -> Task:
    checks = read_checks(source, only_marked_gates=False)
    if problems := checks.unused_commands + checks.doubts:
        raise UsageError(_explained(min(problems, key=lambda problem: problem.line.start), source))
    return _task(title, source, checks)


def read_body(markdown: str) -> Task:
    """Read a description in another tracker. It was not written for us, so only a ```gate block is run."""
    source = source_lines(markdown)
    return _task("", source, read_checks(source, only_marked_gates=True))


def with_body(item: Item, markdown: str) -> Item:
    """Give the item what its description says, after any entries that its tracker has fields for.

    It is skipped if the description gives a command as its gate that will not be run, because a result would
    look verified without it. Other doubts are only warnings, since they may be about ordinary prose.
    """
    source = source_lines(markdown)
    checks = read_checks(source, only_marked_gates=True)
    body = _task("", source, checks)
    item = replace(
        item,
        description=body.description,
        criteria=item.criteria + body.criteria,
        files=item.files + body.files,
        scope_out=item.scope_out + body.scope_out,
        gate=body.gate,
        pins=body.pins,
        text=body.text,
        text_parts=body.text_parts,
        warnings=tuple(
            f"Part of the item's description was not enforced: {_explained(doubt, source)}."
            for doubt in checks.doubts[:_MOST_WARNINGS]
        ),
    )
    if item.skip or not checks.unused_commands:
        return item
    problem = checks.unused_commands[0]
    complaint = (
        "dispatcher has not started this item, because it would not run the gate in the description.\n\n"
        f"    {_explained(problem, source)}.\n\n"
        "Edit the description, and the item will be picked up."
    )
    return replace(
        item,
        skip=f"its description has a gate that would not be run: {_explained(problem, source)}",
        complaint=Comment(complaint, key="unused-gate"),
    )


def source_lines(markdown: str) -> list[str]:
    """Return the lines as a reader sees them. A control character, as in a colour, could hide a label."""
    text = re.sub(r"\r\n?", "\n", markdown.removeprefix("\ufeff"))
    lines = textwrap.dedent(strip_controls(text)).split("\n")
    return [line.replace("\xa0", " ") if line.startswith(("#", "-\xa0", "*\xa0")) else line for line in lines]


def _names_a_field(line: str) -> bool:
    """Return whether the line starts a section of a task, and so cannot be its title."""
    name = line.strip("# ")
    return bool(list_named(name) or name.lower() == "description" or _is_declaration(f"#{line}"))


def _is_declaration(title: str) -> bool:
    """Return whether the file starts with a gate or pins. A title like "Gate: fix the latch" is neither."""
    label = label_in(title)
    if label and not label.value:
        return label.is_certain and not title.startswith("# ")
    checks = read_checks([title], only_marked_gates=False)
    has_pins = label and label.is_certain and any(re.search(r"[./*]", pin) for pin in checks.pins)
    return bool(has_pins or checks.commands or re.fullmatch(r"[`~]+gate", title, re.IGNORECASE))


def _explained(problem: Problem, source: Sequence[str]) -> str:
    number = problem.line.start
    return f'line {number + 1} ("{one_line(source[number], 60)}"): {problem.advice}'


def _task(title: str, source: Sequence[str], checks: Checks) -> Task:
    parts = tuple(read_parts(source, checks.gate_lines | checks.pin_lines))
    description = description_in(parts)
    text = "\n".join(source).strip("\n").rstrip()
    is_all_description = text.strip() == description and not checks.commands
    return Task(
        title=title,
        description=description,
        criteria=entries_in(parts, "criteria"),
        files=entries_in(parts, "files"),
        scope_out=entries_in(parts, "scope_out"),
        gate=checks.gate,
        pins=tuple(checks.pins),
        text="" if is_all_description else text,
        text_parts=() if is_all_description else parts,
    )
