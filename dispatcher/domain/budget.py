"""Caps on what may be spent, and what a model's tokens cost."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass, fields, replace
from enum import StrEnum

from engines.contract import CacheWrites, Usage

# What providers charge for writing to their cache, over the price of input and as a share of it.
_WRITE_SURCHARGE = 0.25
_HOUR_WRITE_SURCHARGE = 1


@dataclass(frozen=True)
class Prices:
    """A model's prices, in dollars for a million tokens."""

    input: float
    output: float
    cached: float

    @property
    def is_free(self) -> bool:
        return not (self.input or self.output or self.cached)

    def at_most(self, *, caches_for_an_hour: bool = False) -> "Prices":
        """Return the prices if all input is written to the cache, which some providers do unasked."""
        surcharge = _HOUR_WRITE_SURCHARGE if caches_for_an_hour else _WRITE_SURCHARGE
        return replace(self, input=self.input * (1 + surcharge))

    def of(self, usage: Usage, cached_tokens: int = 0, writes: CacheWrites = CacheWrites()) -> float:
        """Return the cost of `usage` in dollars. The cache's tokens are a part of its input tokens."""
        uncached: float = max(usage.input_tokens - cached_tokens, 0)
        uncached += (writes.tokens - writes.for_an_hour) * _WRITE_SURCHARGE
        uncached += writes.for_an_hour * _HOUR_WRITE_SURCHARGE
        return (uncached * self.input + cached_tokens * self.cached + usage.output_tokens * self.output) / 1e6


@dataclass(frozen=True)
class Spend:
    """What counts against caps. It is stored as JSON, so its fields keep their names."""

    iterations: int = 0
    seconds: float = 0.0
    usage: Usage = Usage()
    requests: int = 0
    unsettled: Usage = Usage()  # reserved for requests whose usage has not been reported
    pending: Usage = Usage()  # the part of that which is for requests under way. It matters only while live

    @property
    def committed(self) -> Usage:
        """The reported usage, plus what is reserved for requests that reported none."""
        return self.usage + self.unsettled

    @property
    def ended(self) -> Usage:
        """What is committed, without the requests that are under way."""
        total, pending = self.committed, self.pending
        return Usage(
            total.input_tokens - pending.input_tokens,
            total.output_tokens - pending.output_tokens,
            total.cost_usd and total.cost_usd - (pending.cost_usd or 0),
        )

    @classmethod
    def side_by_side(cls, spends: Sequence["Spend"]) -> "Spend":
        """Return the sum, but with the iterations and the time of the longest. Each has its own limits."""
        iterations = max(each.iterations for each in spends)
        return replace(
            sum(spends, cls()), iterations=iterations, seconds=max(each.seconds for each in spends)
        )

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(*(getattr(self, field.name) + getattr(other, field.name) for field in fields(self)))


@dataclass(frozen=True)
class Cap:
    """Limits on spending. None means no limit.

    Tokens are capped as well as money, because a subscription or a local model reports no cost.
    """

    usd: float | None = None
    tokens: int | None = None
    requests: int | None = None

    @classmethod
    def tightest(cls, caps: Iterable["Cap"]) -> "Cap":
        """Return the lowest of each limit."""
        limits = zip(*map(astuple, caps), strict=True)
        return cls(*(min((limit for limit in kind if limit is not None), default=None) for kind in limits))

    @property
    def is_set(self) -> bool:
        return self != Cap()

    def remaining(self, spent: Usage, requests: int = 0) -> "Cap":
        """Return what is left of each limit after this spending."""
        return Cap(
            None if self.usd is None else self.usd - (spent.cost_usd or 0),
            None if self.tokens is None else self.tokens - spent.input_tokens - spent.output_tokens,
            None if self.requests is None else self.requests - requests,
        )

    def without(self, part: "Cap") -> "Cap":
        """Return what is left of each limit once `part` has been set aside."""
        return self.remaining(Usage(part.tokens or 0, 0, part.usd), part.requests or 0)

    def divided_by(self, count: int) -> "Cap":
        """Return an equal part of each limit. One that is overspent has parts of nothing."""
        return Cap(
            None if self.usd is None else max(self.usd, 0) / count,
            None if self.tokens is None else max(self.tokens, 0) // count,
            None if self.requests is None else max(self.requests, 0) // count,
        )

    def nearest_limit(self, spent: Usage, requests: int = 0) -> tuple[float, str]:
        """Return the share that is left of the limit nearest to being reached, and that limit in words."""
        left = self.remaining(spent, requests)
        limits = [
            (left.usd, self.usd, "${:,.2f}"),
            (left.tokens, self.tokens, "{:,} tokens"),
            (left.requests, self.requests, "{:,} requests"),
        ]
        shares = (
            (remaining / (limit or 1), template.format(limit))
            for remaining, limit, template in limits
            if remaining is not None
        )
        return min(shares, default=(1, ""))

    def reached(self, spent: Usage, requests: int = 0) -> str | None:
        """Return a limit that has been reached, in words, or None if none has."""
        share, limit = self.nearest_limit(spent, requests)
        return limit if share <= 1e-9 else None  # sums of cents are not exact

    def longest_reply(self, input_tokens: int, prices: Prices | None) -> float:
        """Return how many output tokens the cap pays for after the input. It may be zero or negative."""
        if self.requests is not None and self.requests <= 0:
            return 0
        longest = math.inf if self.tokens is None else self.tokens - input_tokens
        if self.usd is not None and prices:
            remaining = self.usd - prices.of(Usage(input_tokens))
            if prices.output:
                affordable = remaining * 1e6 / prices.output
            else:  # output is free, so it only matters whether the input can be paid for
                affordable = math.copysign(math.inf, remaining)
            longest = min(longest, affordable)
        return longest


class Scope(StrEnum):
    """Whose spend a cap limits."""

    ATTEMPT = "attempt"
    ITEM = "item"
    NIGHT = "night"
    PROJECT = "project"
    MISSION = "mission"
    EVALUATION = "evaluation"

    @property
    def is_shared(self) -> bool:
        """Whether several runs may spend against it at once."""
        return self not in (Scope.ATTEMPT, Scope.ITEM)

    @property
    def cap_name(self) -> str:
        return "the budget" if self is Scope.ATTEMPT else f"the {self}'s cap"


@dataclass(frozen=True)
class Share:
    """The part of a cap that is reserved for the whole of one run, or of one candidate."""

    scope: Scope
    cap: Cap


@dataclass(frozen=True)
class RunSpend:
    """What one run counts for against a shared cap."""

    spend: Spend
    is_live: bool
    unpaid: Usage = Usage()  # the request at which a shared cap stopped it
    shares: tuple[Share, ...] = ()


@dataclass(frozen=True)
class Balance:
    """A cap, and what counts against it."""

    scope: Scope
    cap: Cap
    spent: Usage = Usage()  # by requests that have ended. One of unknown usage counts for all that it held
    pending: Usage = Usage()  # reserved, and perhaps to be given back
    requests: int = 0
    pending_requests: int = 0
    unpaid: Usage = Usage()  # the largest request at which a run has been stopped

    @classmethod
    def of(cls, scope: Scope, cap: Cap, runs: Iterable[RunSpend]) -> "Balance":
        spent = pending = Usage()
        unpaid = [Usage()]
        for run in runs:
            unpaid.append(run.unpaid)
            spent += run.spend.ended if run.is_live else run.spend.committed
            if not run.is_live:
                continue
            if share := next((share for share in run.shares if share.scope is scope), None):
                unused = share.cap.remaining(run.spend.ended)
                pending += Usage(max(unused.tokens or 0, 0), 0, max(unused.usd or 0, 0))
            else:
                pending += run.spend.pending
        tokens = max(each.input_tokens + each.output_tokens for each in unpaid)
        usd = max(each.cost_usd or 0 for each in unpaid)
        return cls(scope, cap, spent, pending, unpaid=Usage(tokens, 0, usd))

    @property
    def left(self) -> Cap:
        """What is left if everything that is pending is given back."""
        return self.cap.remaining(self.spent, self.requests)

    @property
    def unreserved(self) -> Cap:
        """What is left if nothing is."""
        return self.left.remaining(self.pending, self.pending_requests)

    @property
    def exhausted(self) -> str | None:
        """A limit, in words, that leaves too little to start a run.

        A cap is seldom spent to the last token. Without `unpaid`, run after run would start and be stopped.
        """
        return self.cap.reached(self.spent + self.unpaid)

    @property
    def is_all_reserved(self) -> bool:
        return bool(self.cap.reached(self.spent + self.pending + self.unpaid))

    def share(self, runs: int) -> Share:
        """Return an equal part of what is unreserved.

        It has ample room for a request that went unpaid, or a run could be stopped at that for ever.
        """
        free, least = self.unreserved, self.unpaid + self.unpaid
        usd = free.usd and min(free.usd, max(free.usd / runs, least.cost_usd or 0))
        least_tokens = max(least.input_tokens + least.output_tokens, 1)
        tokens = free.tokens and min(free.tokens, max(free.tokens // runs, least_tokens))
        return Share(self.scope, Cap(usd, tokens))


@dataclass(frozen=True)
class Meter:
    """One lane's usage. Some engines report cost only when a turn ends; until then it is estimated."""

    reported: Usage = Usage()
    estimate: Usage = Usage()  # only a cost: that of the tokens since one was last reported

    def with_usage(self, usage: Usage, estimated_usd: float | None = None) -> "Meter":
        """Return the meter with `usage` added. A cost in it replaces the estimates so far."""
        if usage == Usage():
            return self
        estimate = self.estimate + Usage(cost_usd=estimated_usd) if usage.cost_usd is None else Usage()
        return Meter(self.reported + usage, estimate)

    @property
    def usage(self) -> Usage:
        return self.reported + self.estimate
