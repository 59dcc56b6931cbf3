"""What an update has to write, for a tracker that keeps a task's fields in a description and in labels."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from dispatcher.domain.item import Item, Priority, Task
from dispatcher.domain.text import strip_controls
from dispatcher.errors import UsageError
from dispatcher.task_files import read_body, write_body


def new_body(current: Task, task: Task) -> str | None:
    """Return a description that reads back as the task, or None if `current` already says the same.

    The author's text is kept if it still gives the task's fields. Raises `UsageError` if no description
    would, because then prose could become a gate, or a pin that was removed could stay.
    """
    if _body_fields(current) == _body_fields(task) and task.text in ("", current.text):
        return None
    for form in (task, replace(task, text="", text_parts=())):
        body = strip_controls(write_body(form))
        misread = _misread(task, read_body(body))
        if not misread:
            return body
    raise UsageError(
        f"the {' and the '.join(misread)} would not be read back from the tracker as given, so nothing was "
        "changed. Keep criteria, files, pins and gates out of the description, and write each entry as "
        "plain text"
    )


def new_labels(
    item: Item, task: Task, is_reserved: Callable[[str], bool], fields: Mapping[str, str | None]
) -> list[str]:
    """Return the labels that the item should have. Those that stay keep their order and spelling.

    A reserved label is neither added nor removed. `fields` has the values that are kept in labels, such as
    {"lane": "local"} for `lane:local`, and they win over the task's labels.
    """
    asked = [label if label in item.labels else strip_controls(label).strip() for label in task.labels]
    labels = [label for label in item.labels if is_reserved(label)]
    labels += [label for label in asked if label and not is_reserved(label) and _field(label) not in fields]
    for name, value in fields.items():
        labels += _labels_for(name, value, item, task)
    return list(dict.fromkeys([*(label for label in item.labels if label in labels), *labels]))


def _labels_for(name: str, value: str | None, item: Item, task: Task) -> list[str]:
    """Return the labels that give a field its value.

    Of several labels for one field the first counts. The others stay only if the task has them all, since
    an update that was cut short leaves the old label beside the new one.
    """
    present = [label for label in item.labels if _field(label) == name]
    right = [label for label in present if _value(label) == (value or "").lower()]
    if right and right[0] == present[0] and set(present) <= set(task.labels):
        return present
    is_default = not value or value is Priority.NORMAL
    return right if right or is_default else [f"{name}:{value}"]


def _field(label: str) -> str | None:
    """Return the name before the label's colon. A label such as `priority:p1` sets nothing, and has none."""
    name, colon, _ = label.lower().partition(":")
    is_unknown_priority = name == "priority" and _value(label) not in list(Priority)
    return name if colon and not is_unknown_priority else None


def _value(label: str) -> str:
    return label.partition(":")[2].strip().lower()


def _body_fields(task: Task) -> object:
    return task.description, task.criteria, task.files, task.scope_out, task.gate, task.pins


def _misread(task: Task, read: Task) -> list[str]:
    """Return the names of the fields that were read back as something else, white space aside."""
    is_same = {
        "description": _words([task.description]) == _words([read.description]),
        "criteria": _words(task.criteria) == _words(read.criteria),
        "files": _words(task.files) == _words(read.files),
        "scope": _words(task.scope_out) == _words(read.scope_out),
        "gate": bool(task.gate) == bool(read.gate),  # `write_body` has checked the command
        "pins": _words(dict.fromkeys(task.pins)) == _words(read.pins),
    }
    return [name for name, same in is_same.items() if not same]


def _words(entries: Iterable[str]) -> list[list[str]]:
    return [words for entry in entries if (words := strip_controls(entry).split())]
