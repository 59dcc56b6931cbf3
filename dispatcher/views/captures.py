"""What `capture` has made or would make, as text and as JSON."""

from typing import Any

from dispatcher.dates import date_text
from dispatcher.domain.item import Priority, Status
from dispatcher.domain.text import counted, one_line
from dispatcher.intake.capture import Line
from dispatcher.views.table import table


def line_json(line: Line) -> dict[str, Any]:
    skipped = {"skipped": line.skipped} if line.skipped else {}
    return {"id": line.item_id, "title": line.task.title, **skipped}


def preview_json(line: Line) -> dict[str, Any]:
    """Return the line with all the fields that its item would have."""
    if line.skipped:
        return {**line_json(line), "place": line.place}
    task = line.task
    names = "description", "criteria", "gate", "pins", "project", "labels", "priority"
    return {
        **line_json(line),
        "place": line.place,
        "status": line.status,
        **{name: getattr(task, name) for name in names},
        "due": task.due and date_text(task.due),
        "defer": task.defer and date_text(task.defer),
    }


def skipped_text(line: Line) -> str:
    return f"Skipped: {one_line(line.task.title, 80)} ({line.place}: {line.skipped})"


def lines_text(lines: list[Line]) -> str:
    """Return a row for each new item, with what was read beside its title."""
    shows_project = len({line.task.project for line in lines}) > 1
    return table(
        [(line.item_id or line.place, line.task.title, _fields(line, shows_project)) for line in lines]
    )


def _fields(line: Line, shows_project: bool) -> str:
    task = line.task
    fields = (
        "someday" if line.status is Status.SOMEDAY else "",
        f"+{task.project}" if task.project and (shows_project or not line.item_id) else "",
        *task.labels,
        task.priority if task.priority is not Priority.NORMAL else "",
        f"due {date_text(task.due)}" if task.due else "",
        f"deferred to {date_text(task.defer)}" if task.defer else "",
        f"{counted(len(task.description.splitlines()), 'line')} of notes" if task.description else "",
        f"gate: {one_line(task.gate)}" if task.gate else "",
    )
    return ", ".join(filter(None, fields))
