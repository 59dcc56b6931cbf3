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
    """Sends one activity's heartbeats.

    The SDK's own heartbeat returns before it is stored, so this one also calls the server directly.
    """

    def __init__(self, temporal: TemporalClient, seconds: float, shutting_down: ShouldStop) -> None:
        self.seconds = seconds
        self.is_cancelled = False
        self.is_replaced = False  # Temporal has given up on this runner, which may then send nothing more
        self.details: list[str] = list(activity.info().heartbeat_details)
        self.last_beat_at = time.monotonic()
        self._temporal = temporal
        self._shutting_down = shutting_down
        self._token = activity.info().task_token
        self._lock = threading.Lock()

    def must_stop(self) -> bool:
        return self.is_cancelled or self.is_replaced or self._shutting_down()

    def beat(self) -> None:
        """Send `details`, and note whether the activity is cancelled or replaced. Raises `Unreachable`."""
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
            self.last_beat_at = time.monotonic()


@contextlib.contextmanager
def run_periodically(seconds: float, action: Callable[[], None]) -> Iterator[None]:
    """Repeat `action` in a thread while the block runs. After a failure, it is simply called again."""
    block_ended = threading.Event()

    def repeat() -> None:
        while not block_ended.wait(seconds):
            with contextlib.suppress(DispatcherError, Interrupted, OSError):
                action()

    thread = threading.Thread(target=contextvars.copy_context().run, args=(repeat,), daemon=True)
    thread.start()
    try:
        yield
    finally:
        block_ended.set()
        thread.join()
