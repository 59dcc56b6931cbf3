"""`pause`, `resume` and `cancel`. Each is stored in the ledger, where every worker sees it at once."""

import contextlib
import time
from dataclasses import dataclass

from dispatcher.context import Context, ItemUnavailable
from dispatcher.domain.item import Item, Status
from dispatcher.domain.text import join_names
from dispatcher.errors import UsageError
from dispatcher.operations.items import ItemHistory, show
from dispatcher.operations.notices import store_notice
from dispatcher.operations.session import Session
from dispatcher.policy.clarifying import is_due, unapproved_run
from dispatcher.trackers.contract import TrackerError
from dispatcher.worker.recover import recover_item

_CANCEL_WAIT_SECONDS = 60


@dataclass(frozen=True)
class Resumption:
    """What `resume` undid."""

    was_paused: bool
    lifted_holds: list[str]


def pause(session: Session, reason: str) -> list[str]:
    """Stop every run and start no other. Return the ids of the items that are being stopped."""
    with session.open() as context:
        context.ledger.kill_switch.pause(reason)
        store_notice(context, "", "Paused.")
        return [record.plan.item_id for record in context.ledger.runs.running()]


def resume(session: Session) -> Resumption:
    """End a pause, and lift every hold."""
    with session.open() as context:
        ledger = context.ledger
        resumption = Resumption(
            was_paused=ledger.kill_switch.paused() is not None,
            lifted_holds=[hold.subject for hold in ledger.holds.current()],
        )
        ledger.holds.lift_all()
        ledger.kill_switch.resume()
        lifted = resumption.lifted_holds
        holds = f" The hold on {join_names(lifted)} is lifted." if lifted else ""
        store_notice(context, "", f"Resumed.{holds}")
    return resumption


def cancel(session: Session, item_id: str) -> ItemHistory:
    """Stop the item's run, and take it out of the queue.

    This waits a minute at most for the work to be delivered. The next poll of `work` does the rest.
    """
    with session.open() as context:
        if not context.ledger.runs.live(item_id):  # a live run is stopped even if the tracker is down
            item_id = _queued_item(context, item_id).id
        context.ledger.kill_switch.cancel(item_id)
        deadline = time.monotonic() + _CANCEL_WAIT_SECONDS
        while time.monotonic() < deadline:
            with contextlib.suppress(ItemUnavailable), context.lock_item(item_id):
                with contextlib.suppress(TrackerError):
                    recover_item(context, item_id, lambda: time.monotonic() >= deadline)
                break
        return show(session, item_id)


def _queued_item(context: Context, item_id: str) -> Item:
    item = context.tracker.get(item_id)
    is_queued = item.status is Status.READY or (
        unapproved_run(context.ledger, item) and is_due(context, item)
    )
    if not (is_queued or item.held_by(context.ledger.worker)):
        raise UsageError(f"item {item.id} is {item.status}: it is neither running nor in the queue")
    return item
