"""Holding an agent to `domain.tightening`, unless the server has `--allow-decisions`."""

from dataclasses import replace
from typing import TypeVar

from dispatcher.context import Context
from dispatcher.domain.item import Blocker, Item, Status, Task
from dispatcher.domain.noticed import is_untouched
from dispatcher.domain.outcome import Disposition
from dispatcher.domain.proposal import Proposal
from dispatcher.domain.tightening import loosenings, loosenings_of_move
from dispatcher.errors import UsageError
from dispatcher.intake.add import checked
from dispatcher.intake.edit import TEXT_FIELDS, Changes
from dispatcher.intake.projects import project_of
from dispatcher.operations.session import Session
from dispatcher.policy.clarifying import unapproved_run
from dispatcher.task_files import read_body, write_body

T = TypeVar("T", bound=Task)


def check_new(task: Task) -> None:
    _with_hidden_pins(task)


def check_edit(context: Context, item: Item, changes: Changes) -> None:
    """Raise `UsageError` unless the changes only tighten the item. A gate that waits counts as its gate."""
    before = replace(item, gate=item.gate or context.ledger.agent_requests.gates().get(item.id))
    after = replace(before, **vars(checked(context.config, changes.applied_to(before.task))))
    if changes.fields.keys() & TEXT_FIELDS:
        after = _with_hidden_pins(after)
    if changes.after is not None:
        known = {blocker.id for blocker in item.blockers}
        ids = (each if each in known else context.tracker.get(each).id for each in changes.after)
        after = replace(after, blockers=tuple(Blocker(each, "", Status.READY) for each in ids))
    _refuse(loosenings(_resolved(context, before), _resolved(context, after)))
    if after.defer != before.defer:
        _check_has_no_result(context, item)


def check_move(context: Context, item: Item, status: Status) -> None:
    """Raise `UsageError` unless the move only puts the item off."""
    _refuse(loosenings_of_move(item, status))
    _check_has_no_result(context, item)


def check_touched(session: Session, item_id: str) -> None:
    """Raise `UsageError` for an item that an engine has captured, until a person has touched it.

    This holds with `--allow-decisions` too, since what an agent does to the item is no person's touch.
    """
    with session.open() as context:
        item = context.find_item(item_id)
    if item and is_untouched(item):
        _refuse([f"act on item {item.id}, because an engine captured it and no person has touched it"])


def check_proposal(before: Proposal, after: Proposal) -> None:
    """Raise `UsageError` unless an edited proposal, as it is read back, only tightens the earlier one."""
    if [(each.task.gate, each.tests, each.held_back) for each in after.items] != [
        (e.task.gate, e.tests, e.held_back) for e in before.items
    ]:
        _refuse(["change the gate, the tests or the number of items of a proposal"])
    for old, new in zip(before.items, after.items, strict=True):
        _refuse(loosenings(old.task, new.task))


def check_retry(context: Context, item: Item, lane: str | None) -> None:
    """Raise `UsageError` unless the item may be sent back, and to that lane."""
    ledger = context.ledger
    is_clarifying = unapproved_run(ledger, item) is not None
    awaits_decision = _has_result(context, item) or item.id in ledger.agent_requests.gates()
    before = replace(item, lane=ledger.decisions.next_run(item.id).lane or item.lane)
    after = replace(before, lane=lane or before.lane, status=Status.INBOX if is_clarifying else Status.READY)
    _refuse(
        loosenings(_resolved(context, before), _resolved(context, after), awaits_decision=awaits_decision)
    )


def _has_result(context: Context, item: Item) -> bool:
    latest = context.ledger.runs.latest(item.id)
    has_ended = bool(latest and latest.ending and latest.ending.disposition is not Disposition.CANCELED)
    is_clarifying = unapproved_run(context.ledger, item) is not None
    return has_ended and (is_clarifying or item.status in (Status.REVIEW, Status.WAITING))


def _check_has_no_result(context: Context, item: Item) -> None:
    """A result that is put off no longer counts towards `max_unreviewed`, so that would lift a cap."""
    if _has_result(context, item):
        _refuse(["put off a result that awaits their decision"])


def _resolved(context: Context, item: Item) -> Item:
    """Return the item with the project that it would run in, and the lane that its field or a label names."""
    lane = item.wanted_lane
    labels = tuple(label for label in item.labels if not label.lower().startswith("lane:"))
    return replace(item, project=project_of(context.config, item), lane=lane and lane.lower(), labels=labels)


def _with_hidden_pins(task: T) -> T:
    """Return the task with the pins that its text would be read as. Raise `UsageError` if that has a gate.

    An outside tracker stores a task as Markdown, so a section in a description comes back as a field.
    """
    read_back = read_body(write_body(replace(task, gate=None, text="", text_parts=())))
    if read_back.gate:
        raise UsageError("the text has a section that would be read as a gate. Give that command as `gate`")
    return replace(task, pins=(*task.pins, *(pin for pin in read_back.pins if pin not in task.pins)))


def _refuse(found: list[str]) -> None:
    if found:
        raise UsageError(f"only the maintainer can {', or '.join(found)}. Nothing was changed")
