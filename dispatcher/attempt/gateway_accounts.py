"""Charging the gateway's requests to a run.

The budget and the ledger are used from the engine's thread alone. So the gateway's threads queue their calls,
and `serve` makes them whenever the engine waits or reports.
"""

import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from queue import Empty, SimpleQueue

from dispatcher.attempt.budget import Reservation, RunBudget
from dispatcher.config import Lane
from engines import contract
from engines.contract import Interrupted, Usage

_BYTES_PER_TOKEN = 4
_POLL_SECONDS = 0.1


class GatewayAccounts:
    """Implements `dispatcher.gateway.server.Accounts`."""

    def __init__(self, budget: RunBudget, lane: Lane) -> None:
        self._budget = budget
        self._lane = lane
        self._requests: SimpleQueue[tuple[int, int, Future[_Queued]]] = SimpleQueue()
        self._endings: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._closed = threading.Event()
        self._last_request = 0, 0  # its size in bytes, and in tokens as the provider counted them
        self._reported_usd = 0.0

    def reserve(self, request_bytes: int, output_tokens: int) -> "_Queued":
        granted: Future[_Queued] = Future()
        self._requests.put((request_bytes, output_tokens, granted))
        while not self._closed.is_set():
            with contextlib.suppress(TimeoutError):
                return granted.result(_POLL_SECONDS)
        raise Interrupted

    def abandon(self, reservation: contract.Reservation) -> None:
        assert isinstance(reservation, _Queued)
        reservation.end(partial(self._budget.abandon, reservation.held))

    def settle(self) -> None:
        """Charge the requests that have ended."""
        with contextlib.suppress(Empty):
            while True:
                self._endings.get_nowait()()

    def serve(self) -> None:
        """Settle, and then grant one request. Raises `Interrupted` if the budget cannot pay for it.

        A request that would not fit beside those under way waits for them, since they may cost less.
        """
        self.settle()
        with contextlib.suppress(Empty):
            size, output_tokens, granted = request = self._requests.get_nowait()
            last_size, last_tokens = self._last_request if size >= self._last_request[0] else (0, 0)
            input_tokens = last_tokens + (size - last_size) // _BYTES_PER_TOKEN
            if self._budget.has_to_wait(self._lane, input_tokens):
                self._requests.put(request)
                return
            held = self._budget.reserve(self._lane, input_tokens, output_tokens, in_background=True)
            granted.set_result(_Queued(held, self._endings.put, partial(self._learn, size)))

    def charge(self, usage: Usage) -> None:
        """Take note of what the program itself reports. Only a cost beyond that already charged is news."""
        self.settle()
        if usage.cost_usd is not None:
            self._reported_usd += usage.cost_usd
            charged = self._budget.usage_of(self._lane).cost_usd or 0
            self._budget.charge(self._lane, Usage(cost_usd=max(self._reported_usd - charged, 0)))

    def close(self) -> None:
        self._closed.set()
        self.settle()

    def _learn(self, size: int, tokens: int) -> None:
        self._last_request = size, tokens


@dataclass
class _Queued:
    """Implements `engines.contract.Reservation`. Only the first way in which it is ended counts."""

    held: Reservation
    queue: Callable[[Callable[[], None]], None]
    on_input_tokens: Callable[[int], None]
    has_ended: bool = False

    @property
    def output_tokens(self) -> int | None:
        return self.held.output_tokens

    def settle(self, usage: Usage, cached_tokens: int = 0) -> None:
        if usage.input_tokens:
            self.on_input_tokens(usage.input_tokens)
        self.end(partial(self.held.settle, usage, cached_tokens))

    def refund(self) -> None:
        self.end(self.held.refund)

    def end(self, ending: Callable[[], None]) -> None:
        if not self.has_ended:
            self.has_ended = True
            self.queue(ending)
