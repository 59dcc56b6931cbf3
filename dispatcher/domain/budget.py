"""Caps on what may be spent, and what a model's tokens cost."""

import math
from dataclasses import dataclass

from engines.contract import Usage

_DEARER_OUTPUT = 5  # the average is mostly input, and providers charge up to five times that for output


@dataclass(frozen=True)
class Prices:
    """In dollars for a million tokens."""

    input: float
    output: float
    cached: float

    def of(self, usage: Usage, cached_tokens: int = 0) -> float:
        fresh = usage.input_tokens - cached_tokens
        return (fresh * self.input + cached_tokens * self.cached + usage.output_tokens * self.output) / 1e6


@dataclass(frozen=True)
class Cap:
    """Tokens are capped as well as money, because a subscription or a local model reports no cost."""

    usd: float | None = None
    tokens: int | None = None
    requests: int | None = None

    @property
    def is_set(self) -> bool:
        return self != Cap()

    def less(self, spent: Usage, requests: int = 0) -> "Cap":
        """What is left."""
        return Cap(
            None if self.usd is None else self.usd - (spent.cost_usd or 0),
            None if self.tokens is None else self.tokens - spent.input_tokens - spent.output_tokens,
            None if self.requests is None else self.requests - requests,
        )

    def tightest(self, spent: Usage, requests: int = 0) -> tuple[float, str]:
        """The share that is left of whichever limit is nearest, and that limit in words."""
        left = self.less(spent, requests)
        limits = [
            (left.usd, self.usd, "${:,.2f}"),
            (left.tokens, self.tokens, "{:,} tokens"),
            (left.requests, self.requests, "{:,} requests"),
        ]
        shares = (
            (rest / (whole or 1), form.format(whole)) for rest, whole, form in limits if rest is not None
        )
        return min(shares, default=(1, ""))

    def reached(self, spent: Usage, requests: int = 0) -> str | None:
        share, limit = self.tightest(spent, requests)
        return limit if share <= 1e-9 else None  # sums of cents are not exact

    def longest_reply(self, input_tokens: int, prices: Prices | None) -> float:
        """How many tokens of output this much pays for, after the input. It may be none, or fewer."""
        longest = math.inf if self.tokens is None else self.tokens - input_tokens
        if self.usd is not None and prices:
            rest = self.usd - prices.of(Usage(input_tokens))
            longest = min(
                longest, rest * 1e6 / prices.output if prices.output else math.copysign(math.inf, rest)
            )
        return longest


@dataclass(frozen=True)
class Meter:
    """One lane's usage. Some engines report cost only when a turn ends; until then it is estimated."""

    prices: Prices | None
    reported: Usage = Usage()
    unpriced: Usage = Usage()  # the tokens since a cost was last reported

    def charged(self, usage: Usage) -> "Meter":
        unpriced = self.unpriced + usage if usage.cost_usd is None else Usage()
        return Meter(self.prices, self.reported + usage, unpriced)

    @property
    def usage(self) -> Usage:
        if self.prices is None or self.unpriced == Usage():
            return self.reported
        return self.reported + Usage(cost_usd=self.prices.of(self.unpriced))

    @property
    def likely_prices(self) -> Prices | None:
        """The lane's own, else the average of what has been reported so far."""
        tokens = self.reported.input_tokens + self.reported.output_tokens
        if self.prices or not (tokens and self.reported.cost_usd):
            return self.prices
        rate = self.reported.cost_usd / tokens * 1e6
        return Prices(rate, _DEARER_OUTPUT * rate, rate)
