"""What a run has used of time, requests, tokens and money. Each change is stored before the run goes on."""

import time
from dataclasses import dataclass, replace

from dispatcher.attempt.job import Job
from dispatcher.attempt.sink import Sink
from dispatcher.attempt.state import AttemptState
from dispatcher.config import Lane
from dispatcher.domain.budget import Cap, Meter
from dispatcher.domain.outcome import Canceled, Failed, FailureMode
from dispatcher.domain.record import Spend
from engines.contract import Interrupted, Usage

_CLOCK_SECONDS = 1
_LITTLE_LEFT = 0.25
_SHORTEST_USEFUL_REPLY = 200  # tokens


class RunBudget:
    """The engine and its reviewer share one, each at its own lane's prices."""

    def __init__(self, job: Job, state: AttemptState, sink: Sink) -> None:
        self._job = job
        self._state = state
        self._sink = sink
        self._started = time.monotonic() - sink.idle_seconds
        self._seconds = 0.0  # at the last charge
        self._iterations = self._requests = 0
        self._meters: dict[int, Meter] = {}
        self._unsettled: list[Reservation] = []
        self._latest = Usage()  # of the last request that was settled
        self._refusal: Failed | None = None

    @property
    def total(self) -> Spend:
        """Of the whole attempt, its interrupted runs included."""
        return self._job.spent + self._own

    def usage_of(self, lane: Lane) -> Usage:
        return self._meter(lane).usage

    def seconds_left(self) -> float:
        return self._job.lane.wall_clock_seconds - self._job.spent.seconds - self._elapsed()

    def charge(self, lane: Lane, usage: Usage) -> None:
        self._meters[id(lane)] = self._meter(lane).charged(usage)
        self.store()

    def count(self, iterations: int, requests: int) -> None:
        self._iterations += iterations
        self._requests += requests
        self.store()

    def reserve(self, lane: Lane, input_tokens: int, output_tokens: int) -> "Reservation":
        cap, total, prices = self._job.lane.budget, self.total, self._meter(lane).likely_prices
        longest = cap.less(total.committed, total.requests).longest_reply(input_tokens, prices)
        if longest < min(output_tokens, _SHORTEST_USEFUL_REPLY):
            limit = Cap(cap.usd, cap.tokens).tightest(total.committed + Usage(input_tokens))[1]
            summary = f"What is left of the budget of {limit} would not pay for another request."
            if lane is self._job.lane:  # what a reviewer cannot afford, the engine still may
                self._refusal = Failed(FailureMode.BUDGET_EXHAUSTED, summary)
            raise Interrupted
        if self.limit_reached():
            raise Interrupted
        usage = Usage(input_tokens, int(min(output_tokens, longest)))
        held = replace(usage, cost_usd=prices.of(usage) if prices else None)
        is_bounded = (cap.usd, cap.tokens) != (None, None)
        self._unsettled.append(
            reservation := Reservation(self, lane, held, usage.output_tokens if is_bounded else None)
        )
        self._requests += 1
        self._state.record_spend(replace(self._own, seconds=self._elapsed()))
        return reservation

    def release(self, reservation: "Reservation", usage: Usage | None) -> None:
        """With no usage, it is as if the request had never been made."""
        self._unsettled.remove(reservation)
        if usage is None:
            self._requests -= 1
            self.refund_wait()
        else:
            self._latest = usage
            self.charge(reservation.lane, usage)

    def store(self) -> None:
        self._seconds = self._elapsed()
        self._state.record_spend(self._own)

    def persist_elapsed(self) -> None:
        """During a long iteration, so that a crash does not give the time back."""
        if self._elapsed() - self._state.progress.spend.seconds >= _CLOCK_SECONDS:
            self._state.record_spend(replace(self._own, seconds=self._elapsed()))

    def refund_wait(self) -> None:
        """Time spent waiting for a provider is not the item's."""
        self._state.record_spend(self._own)

    def nearly_spent(self) -> str | None:
        """The limit of which under a quarter is left, or so little that the next request is the last."""
        cap, total = self._job.lane.budget, self.total
        share, limit = cap.tightest(total.committed, total.requests)
        if share < _LITTLE_LEFT:
            return limit
        prices, margin = self._meter(self._job.lane).likely_prices, Usage(0, _SHORTEST_USEFUL_REPLY)
        margin = replace(margin, cost_usd=prices.of(margin) if prices else None)
        return cap.reached(total.committed + self._latest + self._latest + margin)

    def limit_reached(self) -> Failed | Canceled | None:
        """The night's cap is no fault of the item, which goes on the next night."""
        job, total = self._job, self.total
        if reached := job.cap.reached(job.used + self._own.usage):
            return Failed(FailureMode.BUDGET_EXHAUSTED, f"The item's cap of {reached} is spent.", final=True)
        if reached := job.lane.budget.reached(total.committed, total.requests):
            return Failed(FailureMode.BUDGET_EXHAUSTED, f"The budget of {reached} is spent.")
        reason = self._sink.overspent()
        return self._refusal or (Canceled(f"The run was stopped: {reason}.") if reason else None)

    @property
    def _own(self) -> Spend:
        usage = sum((meter.usage for meter in self._meters.values()), Usage())
        unsettled = sum((reservation.held for reservation in self._unsettled), Usage())
        return Spend(self._iterations, self._seconds, usage, self._requests, unsettled)

    def _meter(self, lane: Lane) -> Meter:
        return self._meters.get(id(lane), Meter(lane.prices))

    def _elapsed(self) -> float:
        return round(time.monotonic() - self._sink.idle_seconds - self._started, 3)


@dataclass(frozen=True, eq=False)
class Reservation:
    """`engines.contract.Reservation`."""

    budget: RunBudget
    lane: Lane
    held: Usage
    output_tokens: int | None

    def settle(self, usage: Usage, cached_tokens: int = 0) -> None:
        if usage.cost_usd is None and usage != Usage() and self.lane.prices:
            usage = replace(usage, cost_usd=self.lane.prices.of(usage, cached_tokens))
        self.budget.release(self, usage)

    def refund(self) -> None:
        self.budget.release(self, None)
