"""The fields of an Agent GTD item that an update has to write."""

from collections.abc import Collection
from dataclasses import replace
from itertools import takewhile
from typing import Any

from dispatcher.dates import date_text
from dispatcher.domain.item import Item, Task, entries_in
from dispatcher.domain.text import strip_controls
from dispatcher.errors import UsageError
from dispatcher.task_files import read_body
from dispatcher.trackers.agent_gtd.records import NEXT_ACTION, SCHEDULED, SOMEDAY_MAYBE, ItemRecord
from dispatcher.trackers.changes import new_body, new_labels
from dispatcher.trackers.dates import labelled_date, with_dates
from dispatcher.trackers.remote_records import Json

_LISTS = {"criteria": "acceptance_criteria", "files": "files_to_modify", "scope_out": "scope_out"}


def changed_fields(record: ItemRecord, item: Item, task: Task, label: str, lanes: Collection[str]) -> Json:
    """Return the fields that differ, apart from the project. `label` is the worker's.

    `item` is the record before its description is read, so its lists hold only what the fields for them do.
    """
    wanted: Json = {
        "priority": task.priority,
        **_text(record, item, task),
        **_labels(record, item, task, label, lanes),
    }
    wanted |= _dates(record, item, task, wanted["labels"])
    if task.title != item.title:
        wanted["title"] = strip_controls(task.title)
    return {key: value for key, value in wanted.items() if value != getattr(record, key)}


def _dates(record: ItemRecord, item: Item, task: Task, labels: list[str]) -> Json:
    """Return `due_date`, and the labels with one for the defer date.

    A scheduled item has one field for both dates. So that either can change alone, it loses that status.
    """
    fields: Json = {}
    if task.due != item.due:
        fields["due_date"] = date_text(task.due) if task.due else None
    if record.status == SCHEDULED and (task.due, task.defer) != (item.due, item.defer):
        fields["status"] = NEXT_ACTION if record.scheduled_for else SOMEDAY_MAYBE
        item = replace(item, defer=labelled_date(item.labels, "defer"))
    return {**fields, "labels": with_dates(labels, item, task, "defer")}


def _text(record: ItemRecord, item: Item, task: Task) -> Json:
    """Divide each list between its own field and the description, so that no entry is in both.

    An item's list is the field's entries followed by the description's. So the field gets those that come
    before the first one in the task's text.
    """
    described = read_body(item.description)
    has_new_text = task.text not in ("", described.text)
    fields: Json = {}
    rest: dict[str, Any] = {}
    for name, key in _LISTS.items():
        entries, own = getattr(task, name), getattr(item, name)
        stored = getattr(record, key)  # None on the older API
        if stored is not None and (has_new_text or entries != own + getattr(described, name)):
            known = dict(zip(own, stored, strict=True))
            own = _before_any(entries_in(task.text_parts, name), entries)
            fields[key] = [known.get(entry) or _entry(name, entry) for entry in own]
        rest[name] = entries[len(own) :]
    body = new_body(described, replace(task, **rest))
    return fields if body is None else {**fields, "description": body}


def _before_any(written: Collection[str], entries: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(takewhile(lambda entry: entry not in written, entries))


def _entry(name: str, entry: str) -> str | Json:
    text = strip_controls(entry)
    if name != "files":
        return text
    path, _, change = text.partition(": ")
    return {"path": path, "change": change} if path and change else {"path": text, "change": ""}


def _labels(record: ItemRecord, item: Item, task: Task, label: str, lanes: Collection[str]) -> Json:
    """Return the labels, and `build_engine` if that names a lane.

    A new lane goes in a label, because `build_engine` takes only the server's own names. An item without the
    worker's label is the worker's only through its `build_engine`, so there the lane has to stay.
    """

    def is_reserved(name: str) -> bool:
        return name == label or name.startswith("dispatcher:")

    lane = task.wanted_lane
    if record.build_engine not in lanes:
        return {"labels": new_labels(item, task, is_reserved, {"lane": lane})}
    if lane != item.lane and label in item.labels:
        return {"labels": new_labels(item, task, is_reserved, {"lane": lane}), "build_engine": None}
    if lane not in lanes:
        raise UsageError(
            f"item {item.id} is the worker's only because its build engine names a lane, so it has to name "
            f"one. Give it the label {label!r} in Agent GTD first"
        )
    return {"labels": new_labels(item, task, is_reserved, {}), "build_engine": lane}
