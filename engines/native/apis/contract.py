"""What the engine needs of a model API, and what it gets back."""

import json
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from engines.contract import ToolResult, ToolSpec
from engines.transport import Json, Unreachable
from engines.usage import ReportedUsage

NO_REPLY = "(no reply)"  # in the history, for a reply that was empty. No API takes an empty message


@dataclass(frozen=True)
class Call:
    id: str
    name: str
    arguments: Json | str  # a string when what the model sent is not a JSON object

    @classmethod
    def read(cls, call_id: str | None, name: str | None, arguments: object) -> "Call":
        """Return a call from a server's fields. Some omit the id, and some send parsed arguments."""
        raw = arguments or {}
        try:
            parsed = json.loads(raw, strict=False) if isinstance(raw, str) else raw
        except (ValueError, RecursionError):
            parsed = None
        # Mistral's servers take only ids of nine letters and digits.
        call_id = call_id or secrets.token_hex(5)[:9]
        return cls(call_id, name or "unnamed", parsed if isinstance(parsed, dict) else str(raw))

    @property
    def valid_arguments(self) -> Json:
        """The arguments for the history, or {} if broken. Broken JSON there would fail later requests."""
        return self.arguments if isinstance(self.arguments, dict) else {}


@dataclass(frozen=True)
class Reply:
    text: str
    calls: tuple[Call, ...]
    messages: tuple[Json, ...]  # as it goes back to the model in later requests
    truncated: bool = False
    refusal: str | None = None  # why the model or the provider's filter declined
    reported: ReportedUsage | None = None  # None if the provider did not say

    @property
    def input_tokens(self) -> int:
        """The provider's count of the request, or 0 if it gave none."""
        return self.reported[0].input_tokens if self.reported else 0


class StreamCutShort(Unreachable):
    def __init__(self) -> None:
        super().__init__("the model's reply broke off before its end")


class Api(Protocol):
    path: str  # beneath the API's root

    def request(self, system: str, messages: Sequence[Json], tools: Sequence[ToolSpec]) -> Json:
        """Return the body of a request, without the model's name or a limit on the reply."""

    def reply_limit(self, tokens: int, *, is_needed: bool) -> Json:
        """Return the field that limits the reply. It is left out if it can be, unless it is needed."""

    def adapt_to(self, error: str) -> bool:
        """Change later requests to avoid what the error objects to. Return whether that was possible."""

    def assemble(self, events: Iterator[Json]) -> Json:
        """Return the body that the streamed events add up to, or the error among them."""

    def reply(self, body: Json) -> Reply:
        """Parse a response's body. Raises `ValueError` if it is not a reply."""

    def assistant(self, text: str, calls: Sequence[Call]) -> tuple[Json, ...]:
        """Return the messages of a reply that has just this text and these calls."""

    def results(self, results: Sequence[tuple[Call, ToolResult]]) -> list[Json]:
        """Return the messages that answer a reply's tool calls."""

    def after_edit(self, reply: Reply) -> tuple[Json, ...]:
        """Return a reply's messages without the reasoning that is valid only after the original history."""
