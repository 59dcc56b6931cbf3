"""A blocking client for Temporal. It runs the SDK's event loop in a thread of its own."""

import asyncio
import logging
import math
import os
import re
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

from loguru import logger
from temporalio.client import Client, WorkflowUpdateRPCTimeoutOrCancelledError
from temporalio.runtime import LoggingConfig, Runtime, TelemetryConfig
from temporalio.service import RetryConfig, RPCError, RPCStatusCode, TLSConfig
from tenacity import Retrying, retry_if_exception_type, wait_fixed

from dispatcher.attempt.executor import Runner
from dispatcher.config.settings import Fleet
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.fleet.runner_list import list_runners
from dispatcher.system.process import ShouldStop
from engines.contract import Interrupted

T = TypeVar("T")
_TICK_SECONDS = 0.05
RPC_TIMEOUT = timedelta(seconds=10)

# The SDK prints a traceback for each activity that a runner gives up, which is no error here.
logging.getLogger("temporalio").addHandler(logging.NullHandler())


class Unreachable(DispatcherError):
    """The server could not be reached, or would not serve. What was asked may or may not have been done."""


class Unauthorized(Unreachable):
    """The server has no such namespace, or rejects the key."""


class NotFound(DispatcherError):
    """The server no longer knows the workflow, or no longer counts this runner as working on it."""


class TemporalClient:
    """Makes calls to Temporal from ordinary threads. It connects at the first call."""

    def __init__(self, settings: Fleet, identity: str) -> None:
        self.settings = settings
        self.verify_queue = f"{settings.prefix}/verify"
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="temporal", daemon=True).start()
        self._client: Client | None = None
        self._connecting = asyncio.Lock()
        self._options: dict[str, Any] = {
            "namespace": settings.namespace,
            "identity": identity,
            "api_key": _api_key(settings),
            "tls": _tls(settings),
            "retry_config": RetryConfig(max_retries=2),  # the caller knows whether it is worth waiting
            "connect_timeout": RPC_TIMEOUT,
            "runtime": Runtime(
                telemetry=TelemetryConfig(logging=LoggingConfig(filter="off")),  # an outage is ours to report
                worker_heartbeat_interval=timedelta(seconds=max(settings.heartbeat_seconds, 1)),
            ),
        }

    def lane_queue(self, lane: str) -> str:
        return f"{self.settings.prefix}/lane/{lane}"

    def start(self, ask: Callable[[Client], Coroutine[Any, Any, T]]) -> Future[T]:
        """Start a call, connecting first if need be, and return its future."""
        return self.run(self._ask(ask))

    def run(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        """Schedule a coroutine that needs no client, or has one already, and return its future."""
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def call(self, ask: Callable[[Client], Coroutine[Any, Any, T]], stop: ShouldStop = lambda: False) -> T:
        """Make a call and wait for its result. Raises `Unreachable`, `NotFound` or `Interrupted`."""
        future = self.start(ask)
        while not wait([future], _TICK_SECONDS).done:
            if stop():
                future.cancel()
                raise Interrupted
        return future.result()

    def call_with_retry(self, ask: Callable[[Client], Coroutine[Any, Any, T]], stop: ShouldStop) -> T:
        """Make a call, and repeat it for as long as an outage lasts. It must be safe to repeat."""
        return self.through_outages(lambda: self.call(ask, stop), stop)

    def through_outages(self, action: Callable[[], T], stop: ShouldStop) -> T:
        """Repeat `action` while it raises `Unreachable`, and log why. An expired key does not mend itself."""

        def attempt() -> T:
            try:
                return action()
            except Unreachable as error:
                if str(error) not in logged:
                    logged.add(str(error))
                    logger.warning("waiting: {}", error)
                raise

        logged: set[str] = set()
        return retrying(stop, Unreachable)(attempt)

    def runners(self) -> list[Runner] | None:
        """Return the live runners, or None if the server keeps no list of its workers."""
        return self.call(lambda client: list_runners(client, self.settings, self.lane_queue(""), RPC_TIMEOUT))

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _ask(self, ask: Callable[[Client], Coroutine[Any, Any, T]]) -> T:
        where = f"Temporal at {self.settings.address}"
        async with self._connecting:
            try:
                self._client = self._client or await Client.connect(self.settings.address, **self._options)
            except (RuntimeError, ValueError) as error:
                cause = re.search(r'(?:message|error): "(.+?)"', str(error))  # in a dump of Rust's structs
                raise Unreachable(f"{where} cannot be reached: {cause[1] if cause else error}") from None
        try:
            return await ask(self._client)
        except RPCError as error:
            # A server that has restarted with an empty database reports a missing namespace by id, not name.
            names_our_namespace = error.message.startswith(f"Namespace {self.settings.namespace} ")
            if error.status is RPCStatusCode.NOT_FOUND and not names_our_namespace:
                raise NotFound(error.message) from None
            is_denied = error.status in (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED)
            error_type = Unauthorized if names_our_namespace or is_denied else Unreachable
            raise error_type(f"{where} does not serve: {error.message.rstrip('.')}") from None
        except WorkflowUpdateRPCTimeoutOrCancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError from None
            raise Unreachable(f"{where} has no coordinator to ask") from None


def retrying(
    stop: ShouldStop, error_type: type[Exception], seconds: float = 1, tries: float = math.inf
) -> Retrying:
    """Return a caller that retries after `error_type`, by default for ever. A stop raises `Interrupted`."""

    def sleep(seconds: float) -> None:
        wake_at = time.monotonic() + seconds
        while time.monotonic() < wake_at:
            if stop():
                raise Interrupted
            time.sleep(_TICK_SECONDS)

    return Retrying(
        retry=retry_if_exception_type(error_type),
        wait=wait_fixed(seconds),
        stop=lambda state: state.attempt_number >= tries,
        sleep=sleep,
        reraise=True,
    )


def _api_key(settings: Fleet) -> str | None:
    key = os.environ.get(settings.api_key_env or "", "").strip()
    if settings.api_key_env and not key:
        raise UsageError(f"fleet.api_key_env names {settings.api_key_env}, which is not set. Export it")
    return key or None


def _tls(settings: Fleet) -> TLSConfig | bool:
    def read(path: Path | None) -> bytes | None:
        try:
            return path.read_bytes() if path else None
        except OSError as error:
            raise UsageError(f"fleet: cannot read {path}: {error.strerror}") from None

    return settings.uses_tls and TLSConfig(
        server_root_ca_cert=read(settings.tls_ca),
        client_cert=read(settings.tls_cert),
        client_private_key=read(settings.tls_key),
    )
