"""Putting an item back where it was before a move. The status line and the weekly review both do it here."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from dispatcher.context import Context
from dispatcher.decisions.decide import DecisionOutcome
from dispatcher.decisions.seen import Outdated
from dispatcher.domain import noticed
from dispatcher.domain.decision import DecisionKind, Place, Undo
from dispatcher.domain.item import Item, Status
from dispatcher.domain.listing import ListedItem, Move, WaitKind
from dispatcher.operations import deciding, items
from dispatcher.operations.listing import with_ledger
from dispatcher.operations.notices import Outcome, Undoable, recent_notices
from dispatcher.operations.session import Session
from dispatcher.policy.clarifying import unapproved_run
from dispatcher.trackers.contract import TrackerError, UnknownItem


def undoable(session: Session, item_id: str, change: Callable[[], str]) -> Outcome:
    """Call `change`, which says what it has done, and return an outcome whose notice offers to undo it.

    It may move or discard the item, or change its priority or its dates. It is called even if the tracker
    cannot give the item, since a run can be cancelled without that. There is then no undo.
    """
    with session.open() as context:
        before, began = _find(context, item_id), time.time()
        message = change()
        if not (before and (after := _find(context, item_id))):
            return message
        decision = context.ledger.decisions.current(after.item.id)
        if decision and decision.at >= began:
            return DecisionOutcome(after.item.id, message, decision)
        if Place.of(before.item) == Place.of(after.item):
            return message
        return Undoable(message, way_back(context, before, after.item))


def undo(session: Session, item_id: str, notice_at: float) -> Outcome:
    """Undo what the item's notice of that moment reports. Raises `Outdated` if more has happened since."""
    notice = recent_notices(session).get(item_id)
    if not (notice and notice.at == notice_at):
        raise Outdated(item_id)
    if notice.verb is DecisionKind.DISCARDED:
        return deciding.restore(session, item_id)
    with session.open() as context, context.lock_item(item_id):
        item = context.tracker.get(item_id)
        if not (notice.undo and notice.undo.became == Place.of(item)):
            raise Outdated(item_id)
        move_back(context, item.id, notice.undo, is_held=_may_have_been_held(context, item, notice.undo))
    return f"Item {item_id} is back where it was."


def requeue(session: Session, item_id: str) -> str:
    """Put a waiting item in the queue, as after `cancel`."""
    with session.open() as context, context.lock_item(item_id):
        item = context.tracker.get(item_id)
        if item.status is not Status.WAITING:
            raise Outdated(item_id)
        items.move(session, item_id, _status_in_queue(context, item), None, stays_listed=True)
    return f"Item {item_id} is in the queue."


def way_back(context: Context, before: ListedItem, after: Item) -> Undo:
    was = Place.of(before.item)
    if was.status is Status.ACTIVE and after.status is not Status.ACTIVE:  # only a run makes an item active
        was = replace(was, status=_status_in_queue(context, after))
    return Undo(was, Place.of(after), _note(before), before.moved_at)


def move_back(context: Context, item_id: str, undo: Undo, *, is_held: bool) -> None:
    """Give an item its earlier place, with what it was waiting for and since when.

    `is_held` gives an engine's capture its label again, so that it waits for a person's touch. That comes
    before the move, or another worker could find it in the inbox without the label.
    """
    item, was = context.tracker.get(item_id), undo.was
    labels = (*item.labels, noticed.LABEL) if is_held and not noticed.has_label(item) else item.labels
    task = replace(item.task, labels=labels, priority=was.priority, due=was.due, defer=was.defer)
    if task != item.task:
        context.tracker.update(item.id, task, [blocker.id for blocker in item.blockers])
    if was.status is not item.status:
        items.move_within_lists(context, item.id, was.status)
    (listed,) = with_ledger(context, [item])
    if (item.status, _note(listed), listed.moved_at) != (was.status, undo.note, undo.since):
        context.ledger.moves.store(item.id, Move(was.status, undo.note, time.time(), undo.since))


def _find(context: Context, item_id: str) -> ListedItem | None:
    with suppress(TrackerError, UnknownItem):
        return with_ledger(context, [context.tracker.get(item_id)])[0]
    return None


def _may_have_been_held(context: Context, item: Item, undo: Undo) -> bool:
    """Return whether it was an engine's capture in the inbox, for which nobody has asked for a run.

    A notice does not say whether the item had its label. To hold one that had been edited is the safe error.
    """
    ledger = context.ledger
    is_asked_for = ledger.runs.latest(item.id) or item.id in ledger.agent_requests.to_clarify()
    had_label = any(comment.key == noticed.FILED for comment in item.comments)
    return had_label and undo.was.status is Status.INBOX and not is_asked_for


def _note(listed: ListedItem) -> str | None:
    return listed.wait.text if listed.wait and listed.wait.kind is WaitKind.NOTE else None


def _status_in_queue(context: Context, item: Item) -> Status:
    """An item that was being clarified goes on with that, and is not put to work."""
    return Status.INBOX if unapproved_run(context.ledger, item) else Status.READY
