"""Telling Temporal that a runner is alive, and learning whether its activity has been cancelled."""

import contextlib
import contextvars
import threading
import time
from collections.abc import Callable, Iterator

from temporalio import activity
from temporalio.client import AsyncActivityCancelledError

from dispatcher.errors import DispatcherError
from dispatcher.fleet.client import RPC_TIMEOUT, NotFound, TemporalClient
from dispatcher.system.process import ShouldStop
from engines.contract import Interrupted


class Heartbeater:
    """The SDK's own heartbeat returns before it is stored, so this one also asks the server directly."""

    def __init__(self, temporal: TemporalClient, seconds: float, leaving: ShouldStop) -> None:
        self.seconds = seconds
        self.is_cancelled = False
        self.is_replaced = False  # Temporal has given up on this host, which may then send nothing more
        self.details: list[str] = list(activity.info().heartbeat_details)
        self.beaten_at = time.monotonic()
        self._temporal = temporal
        self._leaving = leaving
        self._token = activity.info().task_token
        self._lock = threading.Lock()

    def must_stop(self) -> bool:
        return self.is_cancelled or self.is_replaced or self._leaving()

    def beat(self) -> None:
        """Raises `Unreachable`."""
        with self._lock:  # so that none overtakes a later one
            details = self.details
            activity.heartbeat(*details)
            try:
                self._temporal.call(
                    lambda client: client.get_async_activity_handle(task_token=self._token).heartbeat(
                        *details, rpc_timeout=RPC_TIMEOUT
                    )
                )
            except AsyncActivityCancelledError:
                self.is_cancelled = True
            except NotFound:
                self.is_replaced = True
            self.beaten_at = time.monotonic()


@contextlib.contextmanager
def run_periodically(seconds: float, chore: Callable[[], None]) -> Iterator[None]:
    """In a thread of its own, for as long as the block. One that fails is simply done again."""
    over = threading.Event()

    def repeat() -> None:
        while not over.wait(seconds):
            with contextlib.suppress(DispatcherError, Interrupted, OSError):
                chore()

    thread = threading.Thread(target=contextvars.copy_context().run, args=(repeat,), daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()
