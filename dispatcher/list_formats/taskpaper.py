"""TaskPaper: `Project:`, `- task @tag(value)`, and notes, nested by tabs."""

import re
from collections.abc import Iterator

from dispatcher.domain.item import Priority
from dispatcher.list_formats import markdown
from dispatcher.list_formats.contract import Entry, Kind, Syntax

_PROJECT = re.compile(r".*:(?: @[\w-]+(?:\([^)]*\))?)*")
_SIGNS = re.compile(
    r"^[ \t]*[-\u2610] .* @(?:(?:due|start|defer|priority|done)\(|done\b)|^[^-\s].*: *\n\t- (?!\[.\])",
    re.MULTILINE,
)
_PRIORITIES = {"1": Priority.HIGH, "high": Priority.HIGH, "3": Priority.LOW, "low": Priority.LOW}


def recognises(text: str) -> bool:
    return bool(_SIGNS.search(text))


def read(text: str) -> Iterator[Entry]:
    for entry in markdown.read(text, markdown.Mark.BULLET, _PROJECT):
        if entry.take(r"(?<!\S)@(done|cancell?ed)(?:\([^)]*\))?(?!\S)"):
            entry.kind = Kind.CLOSED
        entry.due = _value(entry, "due")
        entry.defer = _value(entry, "(?:defer|start)")
        entry.priority = _PRIORITIES.get(_value(entry, "priority").lower(), Priority.NORMAL)
        while tag := entry.take(r"(?<!\S)(@[\w-]+\([^)]*\))(?=(?: @[\w-]+)*$)"):
            entry.notes.append(tag)
        entry.syntax = Syntax.TAGGED
        yield entry


def _value(entry: Entry, tag: str) -> str:
    return entry.take(rf"(?<!\S)@{tag}\(([^)]*)\)")
