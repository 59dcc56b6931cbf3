"""What a run has used of time, requests, tokens and money. Each change is stored before the run goes on."""

import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from queue import Empty, SimpleQueue
from typing import Any

from dispatcher.attempt.prices import lane_prices
from dispatcher.attempt.sink import Sink
from dispatcher.attempt.state import AttemptState
from dispatcher.config import Lane
from dispatcher.domain.budget import Meter, Prices, Spend
from engines.contract import CacheWrites, Engine, Usage

_PERSIST_INTERVAL_SECONDS = 1


@dataclass(eq=False)
class LaneAccount:
    """What the run's engine, or its critic, has used."""

    name: str
    lane: Lane
    engine: Engine[Any]
    caps_dollars: bool
    meter: Meter = Meter()
    requests: int = 0

    def prices(self, model: str | None = None, input_tokens: int = 0) -> Prices | None:
        """The table is large, so it is loaded only under a cap in dollars."""
        return (
            lane_prices(self.lane, self.engine, model, input_tokens)
            if self.caps_dollars
            else self.lane.prices
        )


@dataclass(frozen=True, eq=False)
class Reservation:
    """Budget that is set aside for one request. Implements `engines.contract.Reservation`."""

    spending: "Spending"
    account: LaneAccount
    model: str | None
    held: Usage  # the most that the request could use
    output_tokens: int | None  # the longest reply allowed, or None if no cap limits it
    in_background: bool

    def settle(self, usage: Usage, cached_tokens: int = 0, cache_writes: CacheWrites = CacheWrites()) -> None:
        if (
            usage.cost_usd is None
            and usage != Usage()
            and (prices := self.account.prices(self.model, usage.input_tokens))
        ):
            usage = replace(usage, cost_usd=prices.of(usage, cached_tokens, cache_writes))
        self.spending.release(self, usage)

    def refund(self) -> None:
        self.spending.release(self, None)


class Spending:
    """Counts and stores what a run spends. It knows of no cap."""

    def __init__(self, state: AttemptState, sink: Sink) -> None:
        # Other threads may not use the ledger, so they leave here what ends their reservations.
        self.endings: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self.accounts: list[LaneAccount] = []  # the engine's comes first
        self.under_way: list[Reservation] = []  # those of the unsettled that may yet be settled
        self.last_request = Usage()  # of those that have been settled
        self._unsettled: list[Reservation] = []
        self._state = state
        self._sink = sink
        self._started = time.monotonic() - sink.idle_seconds
        self._seconds = 0.0  # at the last charge
        self._iterations = 0

    @property
    def total(self) -> Spend:
        return replace(self.of(self.accounts), iterations=self._iterations, seconds=self._seconds)

    def of(self, accounts: Sequence[LaneAccount]) -> Spend:
        return Spend(
            usage=sum((account.meter.usage for account in accounts), Usage()),
            requests=sum(account.requests for account in accounts),
            unsettled=sum((each.held for each in self._unsettled if each.account in accounts), Usage()),
            pending=sum((each.held for each in self.under_way if each.account in accounts), Usage()),
        )

    def elapsed(self) -> float:
        return round(time.monotonic() - self._sink.idle_seconds - self._started, 3)

    def count_iterations(self, iterations: int) -> None:
        self._iterations += iterations
        self.store()

    def hold(self, reservation: Reservation) -> None:
        self._unsettled.append(reservation)
        self.under_way.append(reservation)
        reservation.account.requests += 1
        self._store_reservations()

    def settle(self) -> None:
        """Charge the requests that other threads have ended."""
        with contextlib.suppress(Empty):
            while True:
                self.endings.get_nowait()()

    def abandon(self, reservation: Reservation) -> None:
        """Stop waiting for a request. What it holds stays charged."""
        if reservation in self.under_way:
            self.under_way.remove(reservation)
            self._store_reservations()

    def abandon_foreground(self) -> None:
        for reservation in [each for each in self.under_way if not each.in_background]:
            self.abandon(reservation)

    def release(self, reservation: Reservation, usage: Usage | None) -> None:
        """End a reservation and charge `usage`. With no usage, the request counts as never made."""
        account = reservation.account
        self.under_way = [each for each in self.under_way if each is not reservation]
        self._unsettled.remove(reservation)
        if usage is None:
            account.requests -= 1
            self.refund_wait()
            return
        self.last_request = usage
        account.meter = account.meter.with_usage(usage)
        self.store()

    def store(self) -> None:
        """Store the spend, with the time that has elapsed until now."""
        self.abandon_foreground()
        self._seconds = self.elapsed()
        self._state.record_spend(self.total)

    def persist_elapsed(self) -> None:
        """Store the elapsed time once a second, so that a crash in a long iteration does not refund it."""
        if self.elapsed() - self._state.progress.spend.seconds >= _PERSIST_INTERVAL_SECONDS:
            self._store_reservations()

    def refund_wait(self) -> None:
        """Store the spend with the time of the last charge. Waiting for a provider costs the item nothing."""
        self.abandon_foreground()
        self._state.record_spend(self.total)

    def _store_reservations(self) -> None:
        self._state.record_spend(replace(self.total, seconds=self.elapsed()))
