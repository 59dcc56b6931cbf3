"""`work`."""

from contextlib import suppress

from dispatcher.domain.item import Item
from dispatcher.operations.session import Session
from dispatcher.service.loop import DrainResult, PollLoop
from dispatcher.service.queue import deferred_items
from dispatcher.system.signals import Signals
from dispatcher.trackers.contract import TrackerError
from dispatcher.worker.recorder import StatusCallback


def work(session: Session, signals: Signals, on_status: StatusCallback, *, drain: bool) -> DrainResult:
    """Run the queue. It keeps the config that it started with, until `signals` asks for a reload."""
    with session.open() as context:
        return PollLoop(context, signals, on_status, drain=drain).serve()


def deferred(session: Session) -> list[Item]:
    """Return the items that `work` leaves for a later day, or none if the tracker does not answer."""
    with session.open() as context, suppress(TrackerError):
        return deferred_items(context.tracker)
    return []
