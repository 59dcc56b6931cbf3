"""Changing an item's fields, as flags give them or as a document in an editor does."""

import json
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Annotated, Any

from dispatcher.config import Config
from dispatcher.config.settings import FrozenModel
from dispatcher.config.validation import validated
from dispatcher.config.values import AnyCase
from dispatcher.dates import date_text, optional_date
from dispatcher.domain.item import Blocker, Item, Priority, Status, Task
from dispatcher.errors import UsageError
from dispatcher.intake.add import checked
from dispatcher.policy.admission import find_cycle
from dispatcher.task_files import LARGEST_BYTES, parse_task_text, write_body
from dispatcher.trackers.contract import Tracker

# The fields that a task file has. The others say where and when the item runs.
TEXT_FIELDS = "title", "description", "criteria", "files", "scope_out", "gate", "pins", "text", "text_parts"
_DOCUMENT = re.compile(r"\s*\+\+\+ *\n(.*?)^\+\+\+ *$\n?(.*)", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Changes:
    fields: Mapping[str, Any] = field(default_factory=dict)  # by the names of `Task`'s fields
    after: Sequence[str] | None = None  # all the blockers, if they change

    def applied_to(self, task: Task) -> Task:
        changed = replace(task, **self.fields)
        if "text" not in self.fields and (changed.gate, changed.pins) != (task.gate, task.pins):
            changed = replace(changed, text="", text_parts=())  # or it would go on showing the old ones
        # A lane can be in its field and in a label. Whichever was changed decides.
        if changed.lane != task.lane:
            labels = tuple(label for label in changed.labels if not label.lower().startswith("lane:"))
            return replace(changed, labels=labels)
        labelled, was_labelled = (replace(each, lane=None).wanted_lane for each in (changed, task))
        return replace(changed, lane=None) if labelled not in (None, was_labelled) else changed


class _FrontMatter(FrozenModel):
    project: str = ""
    lane: str = ""
    priority: Annotated[Priority, AnyCase] = Priority.NORMAL
    labels: tuple[str, ...] = ()
    after: tuple[str | int, ...] = ()
    due: str | date = ""  # TOML reads 2027-03-01 with no quotes as a date
    defer: str | date = ""
    every: str = ""
    close_answered: bool = False


def text_fields(task: Task) -> dict[str, Any]:
    return {name: getattr(task, name) for name in TEXT_FIELDS}


def task_file(task: Task) -> str:
    return f"# {' '.join(task.title.split())}\n\n{write_body(task)}".rstrip() + "\n"


def document_of(item: Item) -> str:
    """Return the item as a task file, under its other fields in TOML."""
    front = _front_matter(item).model_dump(mode="json")
    lines = "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in front.items())
    return f"+++\n{lines}+++\n\n{task_file(item.task)}"


def changes_in(document: str, item: Item) -> Changes:
    """Return what an edited document changes. Unchanged text is not read again, so it cannot drift."""
    if len(document.encode(errors="replace")) > LARGEST_BYTES:
        raise UsageError(f"it is over {LARGEST_BYTES:,} bytes")
    document = document.removeprefix("\ufeff").replace("\r\n", "\n")
    parts = _DOCUMENT.fullmatch(document)
    body = parts[2] if parts else document
    fields: dict[str, Any] = {}
    if body.strip() != task_file(item.task).replace("\r\n", "\n").strip():
        fields = text_fields(parse_task_text("\n" * (document.count("\n") - body.count("\n")) + body))
    if not parts:
        return Changes(fields)
    try:
        table = {key.lower(): value for key, value in tomllib.loads(f"\n{parts[1]}").items()}
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"the part between the lines +++ is not valid TOML: {error}") from None
    front = validated(_FrontMatter, _front_matter(item).model_dump() | table, "")
    fields |= {
        "project": front.project or None,
        "lane": front.lane or None,
        "priority": front.priority,
        "labels": front.labels,
        "every": front.every or None,
        "closes_if_answered": front.close_answered,
    }
    for name in ("due", "defer"):
        if (text := getattr(front, name)) != getattr(_front_matter(item), name):
            fields[name] = optional_date(str(text), name)
    return Changes(fields, [str(blocker) for blocker in front.after])


def edit_item(config: Config, tracker: Tracker[Any], item: Item, changes: Changes) -> bool:
    """Check the changes and make them. Return whether anything was different."""
    task = checked(config, changes.applied_to(item.task))
    present = [blocker.id for blocker in item.blockers]
    after = present
    if changes.after is not None:
        after = list(
            dict.fromkeys(each if each in present else tracker.get(each).id for each in changes.after)
        )
        blockers = tuple(Blocker(each, "", Status.READY) for each in after if each not in present)
        if cycle := find_cycle(tracker, replace(item, blockers=blockers)):
            raise UsageError(f"item {item.id} was not changed, because {cycle}")
    if (task, task.text, set(after)) == (item.task, item.text, set(present)):
        return False
    tracker.update(item.id, task, after)
    return True


def _front_matter(item: Item) -> _FrontMatter:
    return _FrontMatter(
        project=item.project or "",
        lane=item.lane or "",
        priority=item.priority,
        labels=item.labels,
        after=tuple(blocker.id for blocker in item.blockers),
        due=date_text(item.due) if item.due else "",
        defer=date_text(item.defer) if item.defer else "",
        every=item.every or "",
        close_answered=item.closes_if_answered,
    )
