"""Holding a run's requests against its caps, and the outcome of a run that reaches one."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from loguru import logger

from dispatcher.attempt.job import Job
from dispatcher.attempt.preflight import why_caps_cannot_bind
from dispatcher.attempt.prices import Unpriced
from dispatcher.attempt.sink import Sink
from dispatcher.attempt.spending import LaneAccount, Reservation, Spending
from dispatcher.attempt.state import AttemptState
from dispatcher.config import Lane
from dispatcher.domain.budget import Balance, Cap, Prices, Scope, Share, Spend
from dispatcher.domain.outcome import Canceled, Failed, FailureMode
from engines.contract import CacheWrites, Engine, Interrupted, Unavailable, Usage

_NEARLY_SPENT_SHARE = 0.25
_SHORTEST_USEFUL_REPLY = 200  # tokens


class RunBudget:
    """Charges a run's requests to every cap that applies: its lane's, its item's, and those that it shares.

    The engine and its critic share one budget, and each is charged at its own lane's prices.
    """

    def __init__(self, job: Job, state: AttemptState, sink: Sink) -> None:
        self.spending = Spending(state, sink)
        self._job = job
        self._state = state
        self._sink = sink
        self._waiting_since: float | None = None  # for the requests of other runs
        self._has_waited = False
        self._refusal: Failed | Canceled | None = None  # set when the engine cannot afford another request

    def open_account(self, name: str, lane: Lane, engine: Engine[Any]) -> LaneAccount:
        """Raises `Unavailable` if a cap cannot bind the lane. In a fleet, only its host can tell."""
        account = LaneAccount(
            name, lane, engine, self._job.plan.caps_dollars or lane.max_cost_usd is not None
        )
        self.spending.accounts.append(account)
        caps = [(balance.scope, balance.cap) for balance in self._balances(account)]
        if reason := why_caps_cannot_bind(name, lane, caps):
            raise Unavailable(reason)
        return account

    @property
    def total(self) -> Spend:
        """The spend of the attempt so far, including its earlier runs that were interrupted."""
        return replace(self._job.spent, pending=Usage()) + self.spending.total

    def seconds_left(self) -> float:
        return self._job.lane.wall_clock_seconds - self._job.spent.seconds - self.spending.elapsed()

    @contextmanager
    def idling(self) -> Iterator[None]:
        """Take the block's time off the item's clock."""
        started = time.monotonic()
        try:
            yield
        finally:
            self._sink.idle_seconds += time.monotonic() - started

    def left_for(self, account: LaneAccount) -> Cap:
        """Return what the run's own caps still allow, for a program that enforces a limit itself."""
        left = Cap.tightest(b.left for b in self._own_balances(account) if not b.scope.is_shared)
        if left.usd is None or account.engine.takes_messages or not (prices := account.prices()):
            return left
        dearest = max(prices.input, prices.output)  # a harness may know only of tokens
        return Cap.tightest([left, Cap(tokens=int(left.usd * 1e6 / dearest) if dearest else None)])

    def charge(
        self,
        account: LaneAccount,
        usage: Usage,
        cached_tokens: int = 0,
        cache_writes: CacheWrites = CacheWrites(),
        model: str | None = None,
    ) -> None:
        """Add usage for which nothing was reserved. Raises `Unpriced`, once the tokens are charged."""
        prices = account.lane.prices or account.prices(model, usage.input_tokens)
        account.meter = account.meter.with_usage(
            usage, prices.of(usage, cached_tokens, cache_writes) if prices else None
        )
        self.spending.store()
        if usage.cost_usd is None and usage != Usage() and account.engine.reports != "cost":
            self._require(prices, account, model)

    def reserve(
        self,
        account: LaneAccount,
        input_tokens: int,
        output_tokens: int,
        model: str | None = None,
        *,
        caches_for_an_hour: bool = False,
        in_background: bool = False,
    ) -> "Reservation | None":
        """Set aside the most that one request could cost. Raise `Interrupted` if a cap cannot pay for it.

        Return None if it has to wait for requests that are under way, in this run or in another, since
        those may cost less than they hold. One that is made `in_background` is under way until it is ended.
        Any other is so until the engine next calls.
        """
        if not in_background:  # that one's input was estimated from the requests that are under way now
            self.spending.settle()
        self.spending.abandon_foreground()
        self._end_wait()
        prices = account.prices(model, input_tokens)
        self._require(prices, account, model)
        prices = prices and prices.at_most(caches_for_an_hour=caches_for_an_hour)
        with self._sink.shared_caps() as shared:
            balances = [*self._own_balances(account), *shared]
            longest = {each: each.left.longest_reply(input_tokens, prices) for each in balances}
            shortest = min(output_tokens, _SHORTEST_USEFUL_REPLY)
            if short := next((each for each in balances if longest[each] < shortest), None):
                if self.spending.under_way:
                    return None
                self._refuse(account, short, _priced(Usage(input_tokens, shortest), prices))
                raise Interrupted
            granted = int(min(output_tokens, *longest.values()))
            if any(each.unreserved.longest_reply(input_tokens, prices) < granted for each in balances):
                self._begin_wait()
                return None
            held = _priced(Usage(input_tokens, granted), prices)
            limit = granted if min(longest.values()) < math.inf else None
            reservation = Reservation(self.spending, account, model, held, limit, in_background)
            self.spending.hold(reservation)
        return reservation

    def nearly_spent(self) -> str | None:
        """Return a limit of the lane's that has under a quarter left, or only enough for one more request."""
        balances = self._own_balances(self.spending.accounts[0])
        budgets = (each for each in balances if each.scope is Scope.ATTEMPT)
        return next(filter(None, map(self._nearly_spent, budgets)), None)

    def _nearly_spent(self, budget: Balance) -> str | None:
        share, limit = budget.cap.nearest_limit(budget.spent, budget.requests)
        if share < _NEARLY_SPENT_SHARE:
            return limit
        # If two more requests would not fit, the next one is the last. Each is longer than the one before.
        last = self.spending.last_request
        longer = Usage(last.input_tokens * 5 // 4, last.output_tokens + _SHORTEST_USEFUL_REPLY)
        prices = self.spending.accounts[0].prices()
        return budget.cap.reached(budget.spent + last + _priced(longer, prices and prices.at_most()))

    def limit_reached(self, account: LaneAccount | None = None) -> Failed | Canceled | None:
        """Return the run's outcome if a cap is spent. A critic's `account` adds its own budget."""
        for balance in self._balances(account or self.spending.accounts[0]):
            if reached := balance.cap.reached(balance.spent, balance.requests):
                return self._outcome(balance, reached, "{} is spent")
        return self._refusal

    def _refuse(self, account: LaneAccount, balance: Balance, request: Usage) -> None:
        if account is not self.spending.accounts[0]:  # the engine may still afford what its critic cannot
            return
        limit = balance.cap.nearest_limit(balance.spent + request, balance.requests)[1]
        self._refusal = self._outcome(balance, limit, "what is left of {} would not pay for another request")
        if balance.scope.is_shared:
            self._state.record_unpaid(request)

    def _outcome(self, balance: Balance, limit: str, template: str) -> Failed | Canceled:
        """A shared cap cancels the run and does not fail it: the item is not at fault, and goes on later."""
        scope = balance.scope
        is_share = Share(scope, balance.cap) in self._job.plan.shares
        name = f"its share ({limit}) of {scope.cap_name}" if is_share else f"{scope.cap_name} of {limit}"
        reason = template.format(name)
        if scope.is_shared:
            return Canceled(f"The run was stopped: {reason}.", by_cap=True)
        summary = f"{reason[0].upper()}{reason[1:]}."
        return Failed(FailureMode.BUDGET_EXHAUSTED, summary, final=scope is Scope.ITEM)

    def _balances(self, account: LaneAccount) -> list[Balance]:
        with self._sink.shared_caps() as shared:
            return [*self._own_balances(account), *shared]

    def _own_balances(self, account: LaneAccount) -> list[Balance]:
        """Return the caps against which no other run spends."""
        job, spend = self._job, self.spending.total
        on_other_hosts = job.resumed_progress.spend if job.resumed_progress else Spend()
        in_this_run = replace(on_other_hosts, pending=Usage()) + spend
        balances = [
            Balance(Scope.ITEM, job.cap, job.used + spend.ended, spend.pending),
            self._balance(Scope.ATTEMPT, job.lane.budget, self.total, self.spending.accounts),
            *(self._balance(s.scope, s.cap, in_this_run, self.spending.accounts) for s in job.plan.shares),
        ]
        if account is not self.spending.accounts[0]:
            own_spend = self.spending.of([account])
            balances.append(self._balance(Scope.ATTEMPT, account.lane.budget, own_spend, [account]))
        return balances

    def _balance(self, scope: Scope, cap: Cap, spend: Spend, accounts: Sequence[LaneAccount]) -> Balance:
        under_way = sum(each.account in accounts for each in self.spending.under_way)
        ended = spend.requests - under_way
        return Balance(scope, cap, spend.ended, spend.pending, ended, under_way)

    def _require(self, prices: Prices | None, account: LaneAccount, model: str | None) -> None:
        if not prices and any(balance.cap.usd is not None for balance in self._balances(account)):
            raise Unpriced(account.name, model)

    def _begin_wait(self) -> None:
        if not self.spending.under_way:
            self._waiting_since = time.monotonic()
            if not self._has_waited:
                self._has_waited = True
                logger.info("waiting for other runs, which have reserved what is left of a cap")

    def _end_wait(self) -> None:
        """Take the time that was spent waiting for other runs off the item's clock."""
        if self._waiting_since is not None:
            self._sink.idle_seconds += time.monotonic() - self._waiting_since
            self._waiting_since = None


def _priced(usage: Usage, prices: Prices | None) -> Usage:
    return replace(usage, cost_usd=prices.of(usage) if prices else None)
