"""Constraints narrow what the config allows. A mission and a project may each have some."""

import difflib
import math
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any


class Malformed(ValueError):
    """It cannot be told what was meant, so nothing is allowed."""


@dataclass(frozen=True)
class Constraints:
    environment: str | None = None
    domains: tuple[str, ...] | None = None
    no_external_messaging: bool = False
    max_spend_micros: int | None = None
    approved_datasets: tuple[str, ...] | None = None
    no_source_deletion: bool = False
    no_production_writes: bool = False

    @classmethod
    def compiled(cls, written: Mapping[str, Any]) -> "Constraints":
        for kind, value in written.items():
            if kind not in _FORMS:
                close = difflib.get_close_matches(kind, _FORMS, n=1)
                advice = f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(_FORMS)}"
                raise Malformed(f"{kind} is not a constraint. {advice}")
            if not _FORMS[kind].holds(value):
                raise Malformed(f"{kind} must be {_FORMS[kind].words}")
        lists = {kind: tuple(value) for kind, value in written.items() if isinstance(value, list)}
        return cls(**{**written, **lists})

    def allows_host(self, host: str) -> bool:
        """An entry is one host, or with `*.` in front, those beneath it."""
        host = host.lower().rstrip(".")
        entries = (entry.lower() for entry in self.domains or ())
        return self.domains is None or any(
            host == entry or (entry.startswith("*.") and host.endswith(entry[1:])) for entry in entries
        )

    def is_within(self, other: "Constraints") -> bool:
        """It allows nothing that the other denies."""
        cap, their_cap = (
            math.inf if c.max_spend_micros is None else c.max_spend_micros for c in (self, other)
        )
        return (
            other.environment in (None, self.environment)
            and cap <= their_cap
            and _is_subset(self.domains, other.domains, other.allows_host)
            and _is_subset(
                self.approved_datasets, other.approved_datasets, (other.approved_datasets or ()).__contains__
            )
            and self.no_external_messaging >= other.no_external_messaging
            and self.no_source_deletion >= other.no_source_deletion
            and self.no_production_writes >= other.no_production_writes
        )


def _is_subset(ours: Collection[str] | None, theirs: object, they_allow: Callable[[str], bool]) -> bool:
    """No list at all allows everything."""
    return theirs is None or (ours is not None and all(map(they_allow, ours)))


def micros(usd: float) -> int:
    """Rounded up, once the noise of adding floats is gone."""
    return math.ceil(round(usd * 1e6, 3))


def parse(text: str) -> tuple[str, Any]:
    """`KIND` or `KIND=VALUE`, as typed. What makes no sense is kept as it is, so that it blocks."""
    kind, equals, value = (part.strip() for part in text.partition("="))
    kind = kind.lower().replace("-", "_")
    return kind, _FORMS[kind].read(value) if equals and kind in _FORMS else value or True


@dataclass(frozen=True)
class _Form:
    words: str
    holds: Callable[[Any], bool]
    read: Callable[[str], Any]


def _list_of(words: str, pattern: str) -> _Form:
    return _Form(
        f"a list of {words}",
        lambda v: isinstance(v, list) and all(isinstance(e, str) and re.fullmatch(pattern, e) for e in v),
        lambda text: [entry.strip() for entry in text.split(",") if entry.strip()],
    )


_SWITCH = _Form(
    "true or false",
    lambda value: isinstance(value, bool),
    lambda text: {"true": True, "false": False}.get(text.lower(), text),
)
_FORMS = {
    "environment": _Form("a name", lambda value: isinstance(value, str) and bool(value.strip()), str),
    "domains": _list_of(
        "host names, with no scheme or port", r"(\*\.)?[\w.-]+|[\da-fA-F]*:[\da-fA-F]*:[\da-fA-F:]*"
    ),
    "no_external_messaging": _SWITCH,
    "max_spend_micros": _Form(
        "a whole number of millionths of a dollar",
        lambda value: type(value) is int and value >= 0,
        lambda text: int(text) if re.fullmatch(r"[0-9]{1,18}", text) else text,
    ),
    "approved_datasets": _list_of("paths", r"[^\0]+"),
    "no_source_deletion": _SWITCH,
    "no_production_writes": _SWITCH,
}
