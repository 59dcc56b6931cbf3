"""Items as `list` shows them. The JSON is a public contract: add to it, rename nothing."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from rich.console import Console
from rich.text import Text

from dispatcher.dates import date_text, day_of, has_passed
from dispatcher.domain.item import Priority, Status
from dispatcher.domain.listing import ListedItem, Wait, WaitKind
from dispatcher.domain.text import one_line, strip_controls
from dispatcher.domain.weekly import DAY_SECONDS
from dispatcher.views.runs import Json, item_summary, local_timestamp

_NARROWEST_TITLE = 24  # with less room than this, a title goes under its row
_INDENT = " " * 6
_CONSOLE = Console(file=io.StringIO())


def is_overdue(listed: ListedItem, now: float) -> bool:
    return listed.is_open and listed.item.due is not None and has_passed(listed.item.due, now)


def listed_json(listed: ListedItem, now: float) -> Json:
    item, wait, captured = listed.item, listed.wait, listed.captured
    return {
        **item_summary(item),
        "created_at": local_timestamp(item.created_at) if item.created_at else None,
        "moved_at": listed.moved_at and local_timestamp(listed.moved_at),
        "overdue": is_overdue(listed, now),
        "deferred": listed.is_open and item.is_deferred_at(now),
        "waiting_for": wait and {**asdict(wait), "since": wait.since and local_timestamp(wait.since)},
        "branch": listed.branch,
        "captured_by": captured and {"item_id": captured.source_id, "run_id": captured.run_id},
    }


def items_table(items: Sequence[ListedItem], now: float, width: int, **more: Sequence[str]) -> str:
    """Return a row for each item, with its remarks beneath. A column that would say nothing is left out."""
    has_projects = len({each.item.project for each in items}) > 1
    columns: dict[str, Sequence[str]] = {
        "ID": [each.item.id for each in items],
        "STATUS": [each.item.status for each in items],
        "AGE": [age(each.item.created_at, now) for each in items],
        "PROJECT": [each.item.project or "" for each in items if has_projects],
        "DUE": [str(day_of(each.item.due)) if each.item.due else "" for each in items],
        **more,
    }
    kept = [[name, *(one_line(cell, 100) for cell in cells)] for name, cells in columns.items() if any(cells)]
    widths = [max(map(len, column)) + 2 for column in kept]
    header, *rows = ("".join(map(str.ljust, row, widths)) for row in zip(*kept, strict=True))
    is_beside = width - len(header) >= _NARROWEST_TITLE
    indent = " " * len(header) if is_beside else _INDENT
    lines = [f"{header}TITLE" if is_beside else header.rstrip()]
    for row, listed in zip(rows, items, strict=True):
        title = wrapped(headline(listed, 100), width, indent)
        lines.append(row + title[len(indent) :] if is_beside else f"{row.rstrip()}\n{title}")
        lines += (wrapped(remark, width, _INDENT) for remark in remarks(listed, now, 140))
    return "\n".join(lines)


def headline(listed: ListedItem, limit: int) -> str:
    """Return the title, with the item's contexts and any unusual priority."""
    item = listed.item
    not_in_title = (label for label in item.labels if label not in item.title.split())
    contexts = (one_line(label, 30) for label in not_in_title if label.startswith("@"))
    priority = [] if item.priority is Priority.NORMAL else [f"[{item.priority}]"]
    return " ".join((one_line(item.title, limit), *contexts, *priority))


def remarks(listed: ListedItem, now: float, limit: int) -> Iterator[str]:
    """Yield what is wrong with the item, or holds it back."""
    item = listed.item
    if item.due and is_overdue(listed, now):
        yield f"overdue by {age(item.due, now)}"
    if item.defer and listed.is_open and item.is_deferred_at(now):
        yield f"deferred until {date_text(item.defer)}"
    if listed.is_untouched_capture:
        by = listed.captured
        yield f"captured by run {by.run_id} of item {by.source_id}" if by else "captured by an engine"
    if wait := listed.wait:
        yield wait_text(wait, now, limit)
    if item.status is Status.SOMEDAY and (listed.result or listed.branch):
        yield f"has work on {listed.branch}" if listed.branch else "has a result that you have not decided on"


def age(moment: float | None, now: float) -> str:
    """Return how long ago a moment was, such as "3d", or nothing if it is unknown."""
    if not moment:
        return ""
    seconds = max(now - moment, 0)
    for unit, days, least in (("y", 365, 2), ("mo", 30, 3), ("w", 7, 2), ("d", 1, 1)):
        if (count := int(seconds / DAY_SECONDS / days)) >= least:
            return f"{count}{unit}"
    return f"{seconds // 3600:.0f}h" if seconds >= 3600 else "<1h"


def wrapped(text: str, width: int, indent: str = "") -> str:
    """Break text into indented lines. A wide character counts as the two columns that it takes."""
    lines = Text(strip_controls(text)).wrap(_CONSOLE, max(width - len(indent), 10))
    return "\n".join(indent + line.plain.rstrip() for line in lines)


def wait_text(wait: Wait, now: float, limit: int) -> str:
    since = f" since {day_of(wait.since)} ({age(wait.since, now)})" if wait.since else ""
    if wait.kind is WaitKind.UNKNOWN:
        return f"waiting{since}, with no reason given"
    return f"waiting{since}{':' if wait.kind is WaitKind.NOTE else ' for'} {one_line(wait.text, limit)}"
