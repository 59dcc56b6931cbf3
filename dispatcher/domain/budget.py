"""Caps on what may be spent, and what a model's tokens cost."""

from dataclasses import dataclass

from engines.contract import Usage


@dataclass(frozen=True)
class Cap:
    """Tokens are capped as well as money, because a subscription or a local model reports no cost."""

    usd: float | None = None
    tokens: int | None = None

    @property
    def is_set(self) -> bool:
        return self != Cap()

    def reached(self, spent: Usage) -> str | None:
        """Which of the two, in words."""
        if self.usd is not None and (spent.cost_usd or 0) >= self.usd:
            return f"${self.usd:,.2f}"
        if self.tokens is not None and spent.input_tokens + spent.output_tokens >= self.tokens:
            return f"{self.tokens:,} tokens"
        return None


@dataclass(frozen=True)
class Prices:
    """In dollars for a million tokens."""

    input: float
    output: float


@dataclass(frozen=True)
class Meter:
    """A run's usage. Some engines report cost only when a turn ends; until then it is estimated."""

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
        tokens, prices = self.unpriced, self.prices
        micros = tokens.input_tokens * prices.input + tokens.output_tokens * prices.output
        return self.reported + Usage(cost_usd=micros / 1e6)
