"""A conversation with a model, whichever API carries it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from engines.contract import Usage
from engines.tools import Result, ToolSpec

Json = dict[str, Any]


@dataclass(frozen=True)
class Call:
    id: str
    name: str
    arguments: Json | str  # a string when what the model sent is not a JSON object


@dataclass(frozen=True)
class Reply:
    text: str
    calls: tuple[Call, ...]
    truncated: bool
    usage: Usage
    message: Json  # as it goes back to the model in later requests


class Api(Protocol):
    """One wire format. `reply` raises `ValueError` for a body that is not a reply."""

    def url(self, base_url: str) -> str: ...

    def request(
        self, system: str, messages: Sequence[Json], tools: Sequence[ToolSpec], max_tokens: int | None
    ) -> Json: ...

    def reply(self, body: Json) -> Reply: ...

    def results(self, results: Sequence[tuple[Call, Result]]) -> list[Json]:
        """The messages that answer a reply's tool calls."""


def user_message(text: str) -> Json:
    return {"role": "user", "content": text}
