"""Taking back the request that a notice reports, and no other."""

import time
from collections.abc import Callable
from dataclasses import replace

from dispatcher.context import Context
from dispatcher.decisions.decide import DecisionOutcome
from dispatcher.decisions.seen import Outdated
from dispatcher.domain.decision import DecisionKind, Place, Undo
from dispatcher.domain.item import Item, Status
from dispatcher.domain.listing import Move, WaitKind
from dispatcher.intake.edit import Changes
from dispatcher.operations import deciding, editing, items
from dispatcher.operations.listing import with_ledger
from dispatcher.operations.notices import Outcome, Undoable, recent_notices
from dispatcher.operations.session import Session
from dispatcher.policy.clarifying import unapproved_run


def undoable(session: Session, item_id: str, change: Callable[[], str]) -> Outcome:
    """Call `change`, which says what it has done, and return an outcome whose notice offers to undo it.

    It may move or discard the item, or change its priority or its dates.
    """
    with session.open() as context:
        (before,) = with_ledger(context, [context.tracker.get(item_id)])
        began = time.time()
        message = change()
        item = context.tracker.get(item_id)
        decision = context.ledger.decisions.current(item.id)
        if decision and decision.at >= began:
            return DecisionOutcome(item.id, message, decision)
        was, became = Place.of(before.item), Place.of(item)
        if was == became:
            return message
        if was.status is Status.ACTIVE:  # only a run makes an item active
            was = replace(was, status=_status_in_queue(context, item))
        note = before.wait.text if before.wait and before.wait.kind is WaitKind.NOTE else None
        return Undoable(message, Undo(was, became, note, before.moved_at))


def undo(session: Session, item_id: str, notice_at: float) -> Outcome:
    """Undo what the item's notice of that moment reports. Raises `Outdated` if more has happened since."""
    notice = recent_notices(session).get(item_id)
    if notice and notice.at == notice_at:
        if notice.verb is DecisionKind.DISCARDED:
            return deciding.restore(session, item_id)
        if notice.undo:
            _move_back(session, item_id, notice.undo)
            return f"Item {item_id} is back where it was."
    raise Outdated(item_id)


def requeue(session: Session, item_id: str) -> str:
    """Put a waiting item in the queue, as after `cancel`."""
    with session.open() as context, context.lock_item(item_id):
        item = context.tracker.get(item_id)
        if item.status is not Status.WAITING:
            raise Outdated(item_id)
        _move(session, context, item_id, _status_in_queue(context, item))
    return f"Item {item_id} is in the queue."


def _move_back(session: Session, item_id: str, undo: Undo) -> None:
    was, became = undo.was, undo.became
    with session.open() as context, context.lock_item(item_id):
        if Place.of(context.tracker.get(item_id)) != became:
            raise Outdated(item_id)
        if replace(was, status=became.status) != became:
            fields = {"priority": was.priority, "due": was.due, "defer": was.defer}
            editing.edit_fields(session, item_id, Changes(fields))
        if was.status is not became.status:
            _move(session, context, item_id, was.status)
            context.ledger.moves.store(item_id, Move(was.status, undo.note, time.time(), undo.since))


def _move(session: Session, context: Context, item_id: str, status: Status) -> None:
    # A move from any other status to the inbox hands an issue back, so that it is no longer listed.
    if status is Status.INBOX and Status.SOMEDAY in context.tracker.keeps:
        items.move(session, item_id, Status.SOMEDAY, None)
    items.move(session, item_id, status, None)


def _status_in_queue(context: Context, item: Item) -> Status:
    """An item that was being clarified goes on with that, and is not put to work."""
    return Status.INBOX if unapproved_run(context.ledger, item) else Status.READY
