"""Caps on what may be spent, and what a model's tokens cost."""

import math
from dataclasses import dataclass

from engines.contract import Usage

# The average price is mostly that of input, and providers charge up to five times as much for output.
_OUTPUT_PRICE_FACTOR = 5


@dataclass(frozen=True)
class Prices:
    """A model's prices, in dollars for a million tokens."""

    input: float
    output: float
    cached: float

    def of(self, usage: Usage, cached_tokens: int = 0) -> float:
        """Return the cost of `usage` in dollars. `cached_tokens` are a part of its input tokens."""
        uncached = usage.input_tokens - cached_tokens
        return (uncached * self.input + cached_tokens * self.cached + usage.output_tokens * self.output) / 1e6


@dataclass(frozen=True)
class Cap:
    """Limits on spending. None means no limit.

    Tokens are capped as well as money, because a subscription or a local model reports no cost.
    """

    usd: float | None = None
    tokens: int | None = None
    requests: int | None = None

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
        longest = math.inf if self.tokens is None else self.tokens - input_tokens
        if self.usd is not None and prices:
            remaining = self.usd - prices.of(Usage(input_tokens))
            if prices.output:
                affordable = remaining * 1e6 / prices.output
            else:  # output is free, so it only matters whether the input can be paid for
                affordable = math.copysign(math.inf, remaining)
            longest = min(longest, affordable)
        return longest


@dataclass(frozen=True)
class Meter:
    """One lane's usage. Some engines report cost only when a turn ends; until then it is estimated."""

    prices: Prices | None
    reported: Usage = Usage()
    unpriced: Usage = Usage()  # the tokens since a cost was last reported

    def with_usage(self, usage: Usage) -> "Meter":
        """Return the meter with `usage` added."""
        unpriced = self.unpriced + usage if usage.cost_usd is None else Usage()
        return Meter(self.prices, self.reported + usage, unpriced)

    @property
    def usage(self) -> Usage:
        """The reported usage, plus the estimated cost of tokens whose cost has not been reported."""
        if self.prices is None or self.unpriced == Usage():
            return self.reported
        return self.reported + Usage(cost_usd=self.prices.of(self.unpriced))

    @property
    def likely_prices(self) -> Prices | None:
        """The lane's configured prices, or else an estimate from the costs reported so far."""
        tokens = self.reported.input_tokens + self.reported.output_tokens
        if self.prices or not (tokens and self.reported.cost_usd):
            return self.prices
        rate = self.reported.cost_usd / tokens * 1e6
        return Prices(rate, _OUTPUT_PRICE_FACTOR * rate, rate)
