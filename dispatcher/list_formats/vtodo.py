"""iCalendar's VTODO, as Nextcloud Tasks, Thunderbird and Tasks.org export it."""

import re
from collections.abc import Iterable
from typing import Any

from dispatcher.domain.item import Priority
from dispatcher.domain.text import one_line
from dispatcher.errors import UsageError
from dispatcher.list_formats.contract import Entry, Kind, Syntax

_EMPTY_PROPERTY = re.compile(r"^[A-Z-]+:\n(?![ \t])", re.MULTILINE)  # some programs write these


def recognises(text: str) -> bool:
    return bool(re.match(r"(?i)\s*BEGIN:(VCALENDAR|VTODO)[ \t]*\n", text))


def read(text: str) -> Iterable[Entry]:
    from icalendar import Component  # slow to import

    try:
        calendars = Component.from_ical(_EMPTY_PROPERTY.sub("", text).strip().encode(), multiple=True)
        todos = [todo for calendar in calendars for todo in calendar.walk("VTODO")]
        # One with a RECURRENCE-ID is an occurrence of another.
        entries = [(_entry(n, todo), todo) for n, todo in enumerate(todos, 1) if "RECURRENCE-ID" not in todo]
    except (ValueError, TypeError, AttributeError) as error:
        raise UsageError(f"this iCalendar file is damaged: {one_line(str(error))}") from None
    if not entries:
        raise UsageError("this is an iCalendar file with no complete task (VTODO). Events are not captured")
    by_uid = {entry.uid: entry for entry, _ in entries}
    for entry, todo in entries:
        for related in _each(todo.get("RELATED-TO")):
            parent = by_uid.get(str(related)) if related.params.get("RELTYPE", "PARENT") == "PARENT" else None
            if parent and entry not in (parent, *parent.ancestors):
                entry.parent = parent
    return [entry for entry, _ in entries]


def _entry(number: int, todo: Any) -> Entry:
    status = str(todo.get("STATUS", "")).strip().upper()
    is_complete = "COMPLETED" in todo or todo.get("PERCENT-COMPLETE") == 100
    is_closed = status in ("COMPLETED", "CANCELLED") or (not status and is_complete)
    rank = int(todo.get("PRIORITY") or 5)  # 1 is the highest, and 0 is none
    return Entry(
        f"task {number}",
        str(todo.get("SUMMARY", "")),
        Kind.CLOSED if is_closed else Kind.TASK,
        notes=str(todo.get("DESCRIPTION", "")).splitlines(),
        labels=[str(name) for line in _each(todo.get("CATEGORIES")) for name in line.cats],
        priority=Priority.HIGH if rank < 5 else Priority.LOW if rank > 5 else Priority.NORMAL,
        due=todo["DUE"].dt.isoformat() if "DUE" in todo else "",
        defer=todo["DTSTART"].dt.isoformat() if "DTSTART" in todo else "",
        syntax=Syntax.LITERAL,
        uid=str(todo.get("UID", "")).strip(),
    )


def _each(value: Any) -> list[Any]:
    """Return the values of a property that may be missing or repeated."""
    return value if isinstance(value, list) else [] if value is None else [value]
