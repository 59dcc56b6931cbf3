"""An item as a form shows it, with each field as text, and `add` and `edit` from such a form."""

from collections.abc import Mapping
from dataclasses import dataclass

from dispatcher.dates import date_text, optional_date
from dispatcher.decisions.seen import Outdated
from dispatcher.domain.item import Item, Priority, Task
from dispatcher.errors import UsageError
from dispatcher.intake.edit import TEXT_FIELDS, Changes
from dispatcher.intake.projects import project_of
from dispatcher.operations import editing, filing
from dispatcher.operations.session import Session
from dispatcher.policy.clarifying import unapproved_run

Texts = Mapping[str, str]  # by the names of `Task`'s fields, and "after" for the blockers


@dataclass(frozen=True)
class Form:
    item: Item | None  # None for a new one
    texts: Texts  # it lacks the fields that cannot be edited here
    has_proposal: bool = False  # the item's text is edited there


def open_form(session: Session, item_id: str | None) -> Form:
    with session.open() as context:
        item = context.tracker.get(item_id) if item_id else None
        task = item or Task(title="")
        texts = _texts(task, project_of(context.config, task))
        texts["after"] = ", ".join(blocker.id for blocker in item.blockers) if item else ""
        lacking = {"due", "defer"}.difference(context.tracker.keeps)
        if context.config.tracker_kind != "builtin":
            lacking |= {"every", "closes_if_answered"}
        run = item and unapproved_run(context.ledger, item)
        if has_proposal := bool(run and run.proposal_receipt):
            lacking.update(TEXT_FIELDS)
        return Form(item, {name: text for name, text in texts.items() if name not in lacking}, has_proposal)


def edit(session: Session, item_id: str, shown: Texts, typed: Texts) -> editing.Edited:
    """Change the fields that were typed in. Raises `Outdated` if any field is no longer as it was shown.

    The others are not read again, so they cannot drift.
    """
    if open_form(session, item_id).texts != shown:
        raise Outdated(item_id)
    return editing.edit_fields(session, item_id, _changes(typed))


def add(session: Session, typed: Texts) -> filing.Added:
    if not typed.get("title", "").strip():
        raise UsageError("an item needs a title")
    changes = _changes(typed)
    return filing.add(session, Task(**changes.fields), changes.after or ())


def _texts(task: Task, project: str | None) -> dict[str, str]:
    return {
        "title": " ".join(task.title.split()),
        "description": task.description,
        "criteria": "\n".join(" ".join(criterion.splitlines()) for criterion in task.criteria),
        "gate": task.gate or "",
        "pins": "\n".join(task.pins),
        "project": project or "",
        "lane": task.lane or "",
        "labels": ", ".join(task.labels),
        "priority": task.priority.value,
        "due": date_text(task.due) if task.due else "",
        "defer": date_text(task.defer) if task.defer else "",
        "every": task.every or "",
        "closes_if_answered": "yes" if task.closes_if_answered else "",
    }


def _changes(typed: Texts) -> Changes:
    fields = {name: _value(name, text.strip()) for name, text in typed.items() if name != "after"}
    return Changes(fields, typed["after"].replace(",", " ").split() if "after" in typed else None)


def _value(name: str, text: str) -> object:
    match name:
        case "title" | "description":
            return text
        case "criteria" | "pins" | "labels":
            entries = text.split("," if name == "labels" else "\n")
            return tuple(dict.fromkeys(filter(None, map(str.strip, entries))))
        case "due" | "defer":
            return optional_date(text, name)
        case "priority":
            if text not in list(Priority):
                raise UsageError(f"the priority must be one of {', '.join(Priority)}")
            return Priority(text)
        case "closes_if_answered":
            return bool(text)
        case "gate" | "project" | "lane" | "every":
            return text or None
    raise UsageError(f"an item has no field {name!r}")
