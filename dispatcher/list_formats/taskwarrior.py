"""What `task export` writes: a JSON array, or one object on each line."""

import re
from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel, TypeAdapter, ValidationError

from dispatcher.domain.item import Priority
from dispatcher.errors import UsageError
from dispatcher.list_formats.contract import Entry, Kind, Syntax

_PRIORITIES = {"H": Priority.HIGH, "L": Priority.LOW}
_KINDS = {"completed": Kind.CLOSED, "deleted": Kind.CLOSED, "recurring": Kind.TEXT}  # the last is a template


class _Annotation(BaseModel):
    description: str


class _Task(BaseModel):
    uuid: str
    description: str
    status: Literal["pending", "waiting", "recurring", "completed", "deleted"]
    project: str = ""
    priority: str | None = None
    tags: list[str] = []
    annotations: list[_Annotation] = []
    due: str | None = None
    wait: str | None = None
    scheduled: str | None = None


def recognises(text: str) -> bool:
    keys = "uuid", "description", "status", "entry"
    return bool(re.match(r"\s*\[?\s*\{", text)) and all(f'"{key}"' in text for key in keys)


def read(text: str) -> Iterator[Entry]:
    if not text.lstrip().startswith("["):
        text = "[" + re.sub(r"\}\s*\n\s*\{", "},{", text) + "]"
    try:
        tasks = TypeAdapter(list[_Task]).validate_json(text)
    except ValidationError as error:
        problem = error.errors()[0]
        place = "".join(
            f"task {part + 1}: " if isinstance(part, int) else f"{part}: " for part in problem["loc"][:2]
        )
        raise UsageError(f"this JSON is not as Taskwarrior exports it: {place}{problem['msg']}") from None
    for number, task in enumerate(tasks, 1):
        yield Entry(
            f"task {number}",
            task.description,
            _KINDS.get(task.status, Kind.TASK),
            notes=[annotation.description for annotation in task.annotations],
            labels=[tag for tag in task.tags if tag != "someday"],
            priority=_PRIORITIES.get(task.priority or "", Priority.NORMAL),
            due=_iso(task.due),
            defer=_iso(task.wait or task.scheduled),
            project=task.project,
            is_someday="someday" in task.tags or (task.wait or "").startswith("9999"),  # `wait:someday`
            syntax=Syntax.LITERAL,
            uid=task.uuid,
        )


def _iso(moment: str | None) -> str:
    if not moment or moment.startswith("9999"):
        return ""
    return re.sub(r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)", r"\1-\2-\3T\4:\5:", moment)
