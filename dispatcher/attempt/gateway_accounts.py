"""Charging the gateway's requests to a run.

The budget and the ledger are used from the engine's thread alone. So the gateway's threads queue their calls,
and `serve` makes them whenever the engine waits. A request ends that wait through `wakeup`.
"""

import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue

from dispatcher.attempt.budget import RunBudget
from dispatcher.attempt.prices import Unpriced
from dispatcher.attempt.spending import LaneAccount, Reservation
from dispatcher.gateway.model_apis import Demand
from dispatcher.system.wakeup import Wakeup
from engines import contract
from engines.contract import CacheWrites, Interrupted, Unavailable, Usage

_BYTES_PER_TOKEN = 4
_ADDED_TOKENS = 2_000  # more than a provider adds to a request, for its roles and its prompt on tools
_POLL_SECONDS = 0.1


class GatewayAccounts:
    """Implements `dispatcher.gateway.server.Accounts`."""

    def __init__(self, budget: RunBudget, account: LaneAccount) -> None:
        self.wakeup = Wakeup()
        self._budget = budget
        self._account = account
        self._requests: SimpleQueue[tuple[Demand, Future[_Queued]]] = SimpleQueue()
        self._granted: list[_Queued] = []
        self._closed = threading.Event()
        self._last_request = 0, 0  # its size in bytes, and in tokens as the provider counted them
        self._reported_usd = 0.0
        self._unpriced: Unpriced | None = None

    @property
    def is_open(self) -> bool:
        return not self._closed.is_set()

    def reserve(self, demand: Demand) -> "_Queued":
        granted: Future[_Queued] = Future()
        self._requests.put((demand, granted))
        self.wakeup.set()
        while not self._closed.is_set():
            with contextlib.suppress(TimeoutError):
                return granted.result(_POLL_SECONDS)
        raise Interrupted

    def abandon(self, reservation: contract.Reservation) -> None:
        assert isinstance(reservation, _Queued)
        reservation.end(partial(self._budget.spending.abandon, reservation.held))

    def serve(self, *, may_grant: bool) -> None:
        """Settle, and then grant the requests. Raises `Interrupted` if the budget cannot pay for one."""
        if not self.is_open:
            return
        self.wakeup.clear()
        self._budget.spending.settle()
        for _ in range(self._requests.qsize() if may_grant else 0):
            self._grant(*self._requests.get())

    def _grant(self, demand: Demand, granted: "Future[_Queued]") -> None:
        """Reserve for a request, or put it back if it has to wait for others to end."""
        try:
            held = self._budget.reserve(
                self._account,
                self._input_tokens(demand.text_bytes),
                demand.output_tokens,
                demand.model,
                caches_for_an_hour=demand.caches_for_an_hour,
                in_background=True,
            )
        except Unpriced as error:
            self._unpriced = error
            model, own = demand.model, self._account.engine.model
            reason = f"No prices are known for {model!r}, and a cap in dollars applies. Ask for {own!r}."
            granted.set_exception(Unavailable(reason) if own else error)
            return
        if held:
            queued = _Queued(held, self._queue_ending, partial(self._learn, demand.text_bytes))
            self._granted = [*(each for each in self._granted if not each.has_ended), queued]
            granted.set_result(queued)
        else:
            self._requests.put((demand, granted))

    def charge(self, usage: Usage) -> None:
        """Take note of what the program itself reports. Only a cost beyond that already charged is news."""
        self._budget.spending.settle()
        if usage.cost_usd is not None:
            self._reported_usd += usage.cost_usd
            charged = self._account.meter.usage.cost_usd or 0
            self._budget.charge(self._account, Usage(cost_usd=max(self._reported_usd - charged, 0)))

    def check_priced(self) -> None:
        """Raise `Unpriced` if every request so far has been refused for that, which is not the item's fault.

        One refusal is too little, as a program may ask another model for a title and do without it.
        """
        if self._unpriced and not self._account.requests:
            raise self._unpriced

    def close(self) -> None:
        self._closed.set()
        self.wakeup.close()
        for reservation in self._granted:
            self.abandon(reservation)
        self._budget.spending.settle()

    def _input_tokens(self, size: int) -> int:
        """Estimate a request's input from the last one's.

        The errors of requests that are under way together would add up. So all but the first hold the most
        that they could have, which is a token for each byte.
        """
        last_size, last_tokens = self._last_request
        if size >= last_size:
            estimate = last_tokens + (size - last_size) // _BYTES_PER_TOKEN
        else:
            estimate = last_tokens * size // last_size
        return max(estimate, size + _ADDED_TOKENS) if self._budget.spending.under_way else estimate

    def _queue_ending(self, ending: Callable[[], None]) -> None:
        self._budget.spending.endings.put(ending)
        self.wakeup.set()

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

    def settle(self, usage: Usage, cached_tokens: int = 0, cache_writes: CacheWrites = CacheWrites()) -> None:
        if usage.input_tokens:
            self.on_input_tokens(usage.input_tokens)
        self.end(partial(self.held.settle, usage, cached_tokens, cache_writes))

    def refund(self) -> None:
        self.end(self.held.refund)

    def end(self, ending: Callable[[], None]) -> None:
        if not self.has_ended:
            self.has_ended = True
            self.queue(ending)
