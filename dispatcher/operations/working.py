"""`work`."""

from dispatcher.operations.session import Session
from dispatcher.service.loop import DrainResult, PollLoop
from dispatcher.system.signals import Signals
from dispatcher.worker.recorder import StatusCallback


def work(session: Session, signals: Signals, on_status: StatusCallback, *, drain: bool) -> DrainResult:
    """Run the queue. It keeps the config that it started with, until `signals` asks for a reload."""
    with session.open() as context:
        return PollLoop(context, signals, on_status, drain=drain).serve()
