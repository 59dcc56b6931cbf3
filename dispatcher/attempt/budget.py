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

_PERSIST_INTERVAL_SECONDS = 1
_NEARLY_SPENT_SHARE = 0.25
_SHORTEST_USEFUL_REPLY = 200  # tokens


class RunBudget:
    """Tracks a run's spend against its limits.

    The engine and its critic share one budget, and each is charged at its own lane's prices.
    """

    def __init__(self, job: Job, state: AttemptState, sink: Sink) -> None:
        self._job = job
        self._state = state
        self._sink = sink
        self._started = time.monotonic() - sink.idle_seconds
        self._seconds = 0.0  # at the last charge
        self._iterations = 0
        self._requests = 0
        self._meters: dict[int, Meter] = {}  # by the `id()` of the lane
        self._unsettled: list[Reservation] = []
        self._under_way: list[Reservation] = []  # those of the unsettled that the gateway is still serving
        self._last_request_usage = Usage()  # set when a reservation is settled
        self._refusal: Failed | None = None  # set when the engine cannot afford another request

    @property
    def total(self) -> Spend:
        """The spend of the attempt so far, including its earlier runs that were interrupted."""
        return self._job.spent + self._run_spend

    def usage_of(self, lane: Lane) -> Usage:
        return self._meter(lane).usage

    def seconds_left(self) -> float:
        return self._job.lane.wall_clock_seconds - self._job.spent.seconds - self._elapsed()

    def charge(self, lane: Lane, usage: Usage) -> None:
        self._meters[id(lane)] = self._meter(lane).with_usage(usage)
        self.store()

    def count(self, iterations: int, requests: int) -> None:
        self._iterations += iterations
        self._requests += requests
        self.store()

    def has_to_wait(self, lane: Lane, input_tokens: int) -> bool:
        """Return whether a request does not fit beside those that are under way."""
        total = self.total
        is_full = self._job.lane.budget.reached(total.committed, total.requests)
        return bool(
            self._under_way and (is_full or self._longest_reply(lane, input_tokens) < _SHORTEST_USEFUL_REPLY)
        )

    def reserve(
        self, lane: Lane, input_tokens: int, output_tokens: int, *, in_background: bool = False
    ) -> "Reservation":
        """Set aside the most that one request could cost. Raise `Interrupted` if the budget cannot pay.

        A request that is made `in_background` does not end the run by what it holds, while it is under way.
        """
        cap = self._job.lane.budget
        total = self.total
        prices = self._meter(lane).likely_prices
        longest = self._longest_reply(lane, input_tokens)
        if longest < min(output_tokens, _SHORTEST_USEFUL_REPLY):
            limit = Cap(cap.usd, cap.tokens).nearest_limit(total.committed + Usage(input_tokens))[1]
            summary = f"What is left of the budget of {limit} would not pay for another request."
            if lane is self._job.lane:  # the engine may still afford what its critic cannot
                self._refusal = Failed(FailureMode.BUDGET_EXHAUSTED, summary)
            raise Interrupted
        if self.limit_reached():
            raise Interrupted
        usage = Usage(input_tokens, int(min(output_tokens, longest)))
        held = replace(usage, cost_usd=prices.of(usage) if prices else None)
        is_bounded = (cap.usd, cap.tokens) != (None, None)
        reservation = Reservation(self, lane, held, usage.output_tokens if is_bounded else None)
        self._unsettled.append(reservation)
        self._under_way += [reservation] if in_background else []
        self._requests += 1
        self._state.record_spend(replace(self._run_spend, seconds=self._elapsed()))
        return reservation

    def abandon(self, reservation: "Reservation") -> None:
        """Stop waiting for a request. What it holds stays charged."""
        self._under_way = [each for each in self._under_way if each is not reservation]

    def release(self, reservation: "Reservation", usage: Usage | None) -> None:
        """End a reservation and charge `usage`. With no usage, the request counts as never made."""
        self.abandon(reservation)
        self._unsettled.remove(reservation)
        if usage is None:
            self._requests -= 1
            self.refund_wait()
        else:
            self._last_request_usage = usage
            self.charge(reservation.lane, usage)

    def store(self) -> None:
        """Store the spend, with the time that has elapsed until now."""
        self._seconds = self._elapsed()
        self._state.record_spend(self._run_spend)

    def persist_elapsed(self) -> None:
        """Store the elapsed time once a second, so that a crash in a long iteration does not refund it."""
        if self._elapsed() - self._state.progress.spend.seconds >= _PERSIST_INTERVAL_SECONDS:
            self._state.record_spend(replace(self._run_spend, seconds=self._elapsed()))

    def refund_wait(self) -> None:
        """Store the spend with the time of the last charge. Waiting for a provider costs the item nothing."""
        self._state.record_spend(self._run_spend)

    def nearly_spent(self) -> str | None:
        """Return a limit that has under a quarter left, or only enough for one more request."""
        cap = self._job.lane.budget
        total = self._total_of_ended
        share, limit = cap.nearest_limit(total.committed, total.requests)
        if share < _NEARLY_SPENT_SHARE:
            return limit
        prices = self._meter(self._job.lane).likely_prices
        margin = Usage(0, _SHORTEST_USEFUL_REPLY)
        margin = replace(margin, cost_usd=prices.of(margin) if prices else None)
        # If two more requests like the last would not fit, the next one is the last.
        return cap.reached(total.committed + self._last_request_usage + self._last_request_usage + margin)

    def limit_reached(self) -> Failed | Canceled | None:
        """Return the run's outcome if a limit on its spend has been reached.

        The night's cap cancels the run and does not fail it: the item is not at fault, and goes on the next
        night.
        """
        job = self._job
        total = self._total_of_ended
        if reached := job.cap.reached(job.used + self._run_spend.usage):
            return Failed(FailureMode.BUDGET_EXHAUSTED, f"The item's cap of {reached} is spent.", final=True)
        if reached := job.lane.budget.reached(total.committed, total.requests):
            return Failed(FailureMode.BUDGET_EXHAUSTED, f"The budget of {reached} is spent.")
        reason = self._sink.overspent()
        return self._refusal or (Canceled(f"The run was stopped: {reason}.") if reason else None)

    @property
    def _run_spend(self) -> Spend:
        usage = sum((meter.usage for meter in self._meters.values()), Usage())
        unsettled = sum((reservation.held for reservation in self._unsettled), Usage())
        return Spend(self._iterations, self._seconds, usage, self._requests, unsettled)

    @property
    def _total_of_ended(self) -> Spend:
        """The total, without the requests that are under way."""
        held = sum((each.held for each in self._unsettled if each not in self._under_way), Usage())
        own = replace(self._run_spend, requests=self._requests - len(self._under_way), unsettled=held)
        return self._job.spent + own

    def _longest_reply(self, lane: Lane, input_tokens: int) -> float:
        left = self._job.lane.budget.remaining(self.total.committed, self.total.requests)
        return left.longest_reply(input_tokens, self._meter(lane).likely_prices)

    def _meter(self, lane: Lane) -> Meter:
        return self._meters.get(id(lane), Meter(lane.prices))

    def _elapsed(self) -> float:
        return round(time.monotonic() - self._sink.idle_seconds - self._started, 3)


@dataclass(frozen=True, eq=False)
class Reservation:
    """Budget that is set aside for one request. Implements `engines.contract.Reservation`."""

    budget: RunBudget
    lane: Lane
    held: Usage  # the most that the request could use
    output_tokens: int | None  # the longest reply allowed, or None if neither cost nor tokens are capped

    def settle(self, usage: Usage, cached_tokens: int = 0) -> None:
        if usage.cost_usd is None and usage != Usage() and self.lane.prices:
            usage = replace(usage, cost_usd=self.lane.prices.of(usage, cached_tokens))
        self.budget.release(self, usage)

    def refund(self) -> None:
        self.budget.release(self, None)
