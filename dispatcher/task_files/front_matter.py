"""The YAML above a task file, as Backlog.md, spec-kit and note-taking programs write it."""

import re
from collections.abc import Sequence
from typing import Any

from dispatcher.dates import optional_date
from dispatcher.domain.item import Priority, Task
from dispatcher.domain.text import one_line
from dispatcher.errors import UsageError
from dispatcher.task_files.labels import label_in

_KEY = re.compile(r"""["']?(\w[\w -]*?)["']? *:""")
_BARE_MENTION = re.compile(r"(\[ *|, *|^ *- +|^\w+: +)(@[\w/.-]+)(?= *(?:[,\]]|$))", re.MULTILINE)
_MARKER = re.compile(r"\s*<!-- *(?:AC|DOD|COMMENTS?|SECTION:\w+):(?:BEGIN|END) *-->\s*")
_NUMBERED_CHECKBOX = re.compile(r"^(\s*[-*+] \[[ xX]\] )#\d+ ")
_CLOSED = re.compile(r"done|completed?|closed|finished|resolved|cancell?ed|archived|won ?t ?(do|fix)")
_PRIORITIES = {
    Priority.URGENT: ("urgent", "critical", "highest", "blocker", "p0", "0"),
    Priority.HIGH: ("high", "p1", "1"),
    Priority.NORMAL: ("normal", "medium", "none", "p2", "2", ""),
    Priority.LOW: ("low", "lowest", "p3", "3", "p4", "4"),
}


class ClosedTask(UsageError):
    """The file's task is done or cancelled, so no item is made of it."""


def split_front_matter(source: Sequence[str]) -> tuple[Task, list[str]] | None:
    """Return what the front matter says, and the document's lines with it blanked. None if there is none."""
    start = next((number for number, line in enumerate(source) if line.strip()), None)
    if start is None or source[start].rstrip() != "---":
        return None
    end = next((n for n in range(start + 1, len(source)) if source[n].rstrip() in ("---", "...")), None)
    if end is None:
        raise UsageError(f"the front matter that starts on line {start + 1} has no end. Close it with ---")
    return _task(_Fields(source[start + 1 : end])), [*[""] * (end + 1), *map(_unmarked, source[end + 1 :])]


def _unmarked(line: str) -> str:
    """Return the line without what Backlog.md writes in order to find its own sections and criteria."""
    return "" if _MARKER.fullmatch(line) else _NUMBERED_CHECKBOX.sub(r"\1", line)


class _Fields:
    """The top-level fields. Each is parsed when it is asked for, as the others are often not valid YAML."""

    def __init__(self, lines: Sequence[str]) -> None:
        self._lines: dict[str, list[str]] = {}
        current: list[str] = []
        for line in lines:
            if key := _KEY.match(line):
                current = self._lines.setdefault(re.sub(r"[_ -]", "", key[1].lower()), [])
                line = f"value: {line[key.end() :]}"
            current.append(line)

    @property
    def names(self) -> list[str]:
        return list(self._lines)

    def text(self, *names: str) -> str:
        """Return the first of these fields that has a value."""
        return next(filter(None, (" ".join(self.entries(name)) for name in names)), "")

    def entries(self, *names: str) -> list[str]:
        """Return the values of all these fields, each of which is one text or a list of them."""
        found = []
        for name in filter(self._lines.__contains__, names):
            value = self._parsed(name)
            entries = value if isinstance(value, list) else [value]
            if not all(isinstance(entry, str) for entry in entries):
                raise UsageError(f"{name} in the front matter must be text or a list. Put text in quotes")
            found += [entry.strip() for entry in entries if entry.strip() not in ("", "null", "~")]
        return found

    def _parsed(self, name: str) -> Any:
        import yaml  # slow to import

        text = _BARE_MENTION.sub(r'\1"\2"', "\n".join(self._lines[name]))
        try:
            return yaml.load(text, yaml.BaseLoader)["value"]
        except (yaml.YAMLError, RecursionError):
            raise UsageError(f"{name} in the front matter is not valid YAML. Put text in quotes") from None


def _task(fields: _Fields) -> Task:
    for status in fields.entries("status", "state", "lane"):  # Spec Kitty's lane is a column of its board
        if _CLOSED.fullmatch(" ".join(re.findall(r"[a-z]+", status.lower()))):
            raise ClosedTask(f"its status is {one_line(status, 40)}, so there is nothing left to do")
    for name in fields.names:
        if (label := label_in(name)) and label.is_certain and fields.text(name) not in ("", "true", "false"):
            raise UsageError(f"{name} is not read from the front matter. Give it a section below the title")
    labels = (label.strip() for entry in fields.entries("labels", "tags") for label in entry.split(","))
    contexts = (f"@{context.removeprefix('@')}" for context in fields.entries("contexts"))
    return Task(
        title=" ".join(fields.text("title").split()),
        description=fields.text("description"),
        criteria=tuple(fields.entries("acceptancecriteria", "criteria")),
        labels=tuple(dict.fromkeys(filter(None, (*labels, *contexts)))),
        priority=_priority(fields.text("priority")),
        due=optional_date(fields.text("due", "duedate", "deadline"), "the due date"),
        defer=optional_date(fields.text("defer", "scheduled", "startdate"), "the date to start on"),
    )


def _priority(text: str) -> Priority:
    for priority, words in _PRIORITIES.items():
        if text.lower() in words:
            return priority
    raise UsageError(f"the priority {one_line(text, 40)!r} is not known. Write urgent, high, normal or low")
