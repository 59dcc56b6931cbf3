"""`pause`, `resume` and `cancel`. Each is stored in the ledger, where every worker sees it at once."""

import contextlib
import time
from dataclasses import dataclass

from dispatcher.context import Context, ItemUnavailable
from dispatcher.domain.item import Status
from dispatcher.errors import UsageError
from dispatcher.ledger import Ledger
from dispatcher.policy.clarifying import is_due, unapproved_run
from dispatcher.trackers.contract import TrackerError
from dispatcher.worker.recover import recover_item

_CANCEL_WAIT_SECONDS = 60


@dataclass(frozen=True)
class Resumption:
    """What `resume` undid."""

    was_paused: bool
    lifted_holds: list[str]


def pause(ledger: Ledger, reason: str) -> list[str]:
    """Stop every run and start no other. Return the ids of the items that are being stopped."""
    ledger.kill_switch.pause(reason)
    return [record.plan.item_id for record in ledger.runs.running()]


def resume(ledger: Ledger) -> Resumption:
    """End a pause, and lift every hold."""
    resumption = Resumption(
        was_paused=ledger.kill_switch.paused() is not None,
        lifted_holds=[hold.subject for hold in ledger.holds.current()],
    )
    ledger.holds.lift_all()
    ledger.kill_switch.resume()
    return resumption


def cancel_item(context: Context, item_id: str) -> str:
    """Stop the item's run, take it out of the queue, and return its full id.

    This waits a minute at most for the work to be delivered. The next poll of `work` does the rest.
    """
    if not context.ledger.runs.live(item_id):  # a live run is stopped even if the tracker is down
        item = context.tracker.get(item_id)
        is_queued = item.status is Status.READY or (
            unapproved_run(context.ledger, item) and is_due(context, item)
        )
        if not (is_queued or item.held_by(context.ledger.worker)):
            raise UsageError(f"item {item.id} is {item.status}: it is neither running nor in the queue")
        item_id = item.id
    context.ledger.kill_switch.cancel(item_id)
    deadline = time.monotonic() + _CANCEL_WAIT_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(ItemUnavailable), context.lock_item(item_id):
            with contextlib.suppress(TrackerError):
                recover_item(context, item_id, lambda: time.monotonic() >= deadline)
            break
    return item_id
