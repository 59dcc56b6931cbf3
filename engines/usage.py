"""Reading what a request used from its reply, in any of the model APIs."""

import functools
import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from engines.contract import CacheWrites, Usage

ReportedUsage = tuple[Usage, int, CacheWrites]  # the arguments of `Reservation.settle`

# The names under which providers give one count. A proxy may use several, so they are never added together.
_OUTPUT = "output_tokens", "completion_tokens"
_THINKING = "output_tokens_details.reasoning_tokens", "completion_tokens_details.reasoning_tokens"
_CACHE_READS = (
    "cache_read_input_tokens",
    "input_tokens_details.cached_tokens",
    "prompt_tokens_details.cached_tokens",
    "prompt_cache_hit_tokens",  # DeepSeek
    "cached_tokens",  # Moonshot
)
_CACHE_WRITES = (
    "cache_creation_input_tokens",
    "input_tokens_details.cache_write_tokens",
    "prompt_tokens_details.cache_write_tokens",
)
_HOUR_WRITES = ("cache_creation.ephemeral_1h_input_tokens",)
_TICKS_PER_DOLLAR = 1e10  # xAI


@dataclass
class UsageTally:
    """The usage in a reply, or in the events of a stream. Each event gives totals so far, never a part."""

    _figures: dict[str, Any] = field(default_factory=dict)

    def read(self, event: object) -> None:
        match event:
            case (
                {"usage": dict(usage)}
                | {"message": {"usage": dict(usage)}}
                | {"response": {"usage": dict(usage)}}
                | {"choices": [{"usage": dict(usage)}, *_]}  # Moonshot
                | {"x_groq": {"usage": dict(usage)}}
            ):
                # An event may have null or 0 for a count that an earlier one gave.
                self._figures = usage | self._figures | {name: n for name, n in usage.items() if n}

    def reading(self, events: Iterator[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        """Yield the events, and read each as it passes."""
        for event in events:
            self.read(event)
            yield event

    @property
    def reported(self) -> ReportedUsage | None:
        return reported_usage(self._figures)


def reported_usage(usage: object) -> ReportedUsage | None:
    """Read the `usage` object of a reply. Return None if it has no count: some servers always say 0."""
    parts = [usage, *_compactions(usage)]
    total = sum(map(_tokens, parts), Usage(cost_usd=_cost(usage)))
    if not (total.input_tokens or total.output_tokens):
        return None
    reads, writes, for_an_hour = (
        sum(_count(part, *names) for part in parts) for names in (_CACHE_READS, _CACHE_WRITES, _HOUR_WRITES)
    )
    return total, reads, CacheWrites(writes, min(for_an_hour, writes))


def _compactions(usage: object) -> list[object]:
    """Return the usage of each summary that Anthropic made for the request. Its totals leave those out."""
    match usage:
        case {"iterations": [*entries]}:
            return [
                entry for entry in entries if isinstance(entry, dict) and entry.get("type") == "compaction"
            ]
    return []


def _tokens(usage: object) -> Usage:
    inputs = _input_tokens(usage)
    return Usage(inputs, _output_tokens(usage, inputs))


def _input_tokens(usage: object) -> int:
    """Return all of the input. Anthropic's count leaves out the cache, and so do some proxies of it."""
    anthropic_cache = _count(usage, "cache_read_input_tokens") + _count(usage, "cache_creation_input_tokens")
    stated = _count(usage, "prompt_tokens") or _count(usage, "input_tokens") + anthropic_cache
    cache = _count(usage, *_CACHE_READS) + _count(usage, *_CACHE_WRITES)
    return stated if stated >= cache else stated + cache


def _output_tokens(usage: object, input_tokens: int) -> int:
    """Return all of the output. Gemini and xAI bill thinking as output, but count it only in the total."""
    stated = _count(usage, *_OUTPUT)
    thinking = _count(usage, *_THINKING)
    if total := _count(usage, "total_tokens"):
        return max(stated, thinking, total - input_tokens)
    return stated if stated >= thinking else stated + thinking


def _cost(usage: object) -> float | None:
    """Return the dollars that the provider says it has billed, or None."""
    if (ticks := _number(usage, "cost_in_usd_ticks")) is not None:
        return ticks / _TICKS_PER_DOLLAR
    cost = _number(usage, "cost")
    if not _number(usage, "is_byok"):
        return cost
    # With the user's own key at the provider behind it, OpenRouter's `cost` is only its fee.
    upstream = _number(usage, "cost_details.upstream_inference_cost")
    return None if upstream is None else upstream + (cost or 0)


def _count(usage: object, *paths: str) -> int:
    return max(int(_number(usage, path) or 0) for path in paths)


def _number(usage: Any, path: str) -> float | None:
    """Return the number at a dotted path, or None if there is none that could be an amount."""
    try:
        number = float(functools.reduce(operator.getitem, path.split("."), usage))
    except (LookupError, TypeError, ValueError, OverflowError):
        return None
    return number if 0 <= number < math.inf else None
