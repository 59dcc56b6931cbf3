"""Constraints narrow what the config allows. A mission and a project may each have some."""

import difflib
import math
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

Domains = tuple[tuple[str, ...], ...]  # the `domains` of several constraints. A host has to be in each
DOMAINS_NEED_SANDBOX = 'domains: only the sandbox can hold commands to them. Set sandbox = "bubblewrap"'


class Malformed(ValueError):
    """A constraint cannot be understood. Nothing is allowed until it is corrected."""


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
    def from_mapping(cls, written: Mapping[str, Any]) -> "Constraints":
        """Check constraints as they were written, and return them typed. Raises `Malformed`."""
        for kind, value in written.items():
            if kind not in _VALUE_TYPES:
                close = difflib.get_close_matches(kind, _VALUE_TYPES, n=1)
                advice = f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(_VALUE_TYPES)}"
                raise Malformed(f"{kind} is not a constraint. {advice}")
            if not _VALUE_TYPES[kind].is_valid(value):
                raise Malformed(f"{kind} must be {_VALUE_TYPES[kind].description}")
        lists = {kind: tuple(value) for kind, value in written.items() if isinstance(value, list)}
        return cls(**{**written, **lists})

    def allows_host(self, host: str) -> bool:
        """Return whether `domains` allows the host."""
        return self.domains is None or any(matches_host(entry, host) for entry in self.domains)

    def is_within(self, other: "Constraints") -> bool:
        """Return whether these constraints allow nothing that `other` denies."""
        our_cap = math.inf if self.max_spend_micros is None else self.max_spend_micros
        their_cap = math.inf if other.max_spend_micros is None else other.max_spend_micros
        their_datasets = other.approved_datasets or ()
        return (
            other.environment in (None, self.environment)
            and our_cap <= their_cap
            and _is_subset(self.domains, other.domains, other.allows_host)
            and _is_subset(
                self.approved_datasets, other.approved_datasets, lambda path: path in their_datasets
            )
            and self.no_external_messaging >= other.no_external_messaging
            and self.no_source_deletion >= other.no_source_deletion
            and self.no_production_writes >= other.no_production_writes
        )


def matches_host(entry: str, host: str) -> bool:
    """Return whether an entry of a list names the host. One that starts with `*.` matches subdomains."""
    entry, host = entry.lower(), host.lower().rstrip(".")
    return host == entry or (entry.startswith("*.") and host.endswith(entry[1:]))


def _is_subset(ours: Collection[str] | None, theirs: object, they_allow: Callable[[str], bool]) -> bool:
    """Return whether their list allows every entry of ours. A list that is None allows everything."""
    return theirs is None or (ours is not None and all(map(they_allow, ours)))


def micros(usd: float) -> int:
    """Convert dollars to millionths of a dollar, rounding up but ignoring floating-point error."""
    return math.ceil(round(usd * 1e6, 3))


def parse(text: str) -> tuple[str, Any]:
    """Parse `KIND` or `KIND=VALUE` from the command line into a kind and a value.

    Invalid input is returned as it is, so that it later blocks the mission instead of being ignored.
    """
    kind, equals, value = (part.strip() for part in text.partition("="))
    kind = kind.lower().replace("-", "_")
    if equals and kind in _VALUE_TYPES:
        return kind, _VALUE_TYPES[kind].read(value)
    return kind, value or True


@dataclass(frozen=True)
class _ValueType:
    """The values that one kind of constraint takes, and how one is read from the command line."""

    description: str
    is_valid: Callable[[Any], bool]
    read: Callable[[str], Any]


def _list_of(description: str, pattern: str) -> _ValueType:
    return _ValueType(
        f"a list of {description}",
        lambda v: isinstance(v, list) and all(isinstance(e, str) and re.fullmatch(pattern, e) for e in v),
        lambda text: [entry.strip() for entry in text.split(",") if entry.strip()],
    )


_BOOLEAN = _ValueType(
    "true or false",
    lambda value: isinstance(value, bool),
    lambda text: {"true": True, "false": False}.get(text.lower(), text),
)
_VALUE_TYPES = {
    "environment": _ValueType("a name", lambda value: isinstance(value, str) and bool(value.strip()), str),
    "domains": _list_of(
        "host names, with no scheme or port", r"(\*\.)?[\w.-]+|[\da-fA-F]*:[\da-fA-F]*:[\da-fA-F:]*"
    ),
    "no_external_messaging": _BOOLEAN,
    "max_spend_micros": _ValueType(
        "a whole number of millionths of a dollar",
        lambda value: type(value) is int and value >= 0,
        lambda text: int(text) if re.fullmatch(r"[0-9]{1,18}", text) else text,
    ),
    "approved_datasets": _list_of("paths", r"[^\0]+"),
    "no_source_deletion": _BOOLEAN,
    "no_production_writes": _BOOLEAN,
}
