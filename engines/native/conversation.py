"""A conversation with a model, whichever API carries it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from engines.contract import Usage
from engines.tools import Result, ToolSpec

Json = dict[str, Any]

_GO_ON = "Those are your notes on the steps that no longer fit. Go on from there."
_STILL_STANDS = "You were also told this, and it still stands:"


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
    usage: Usage | None  # None if the provider did not say
    cached_tokens: int
    message: Json  # as it goes back to the model in later requests


class Api(Protocol):
    """One wire format. `reply` raises `ValueError` for a body that is not a reply."""

    def url(self, base_url: str) -> str: ...

    def request(self, system: str, messages: Sequence[Json], tools: Sequence[ToolSpec]) -> Json: ...

    def reply_limit(self, base_url: str, tokens: int, *, is_needed: bool) -> Json:
        """The field that limits the reply. It is left out if it can be, unless it is needed."""

    def reply(self, body: Json) -> Reply: ...

    def results(self, results: Sequence[tuple[Call, Result]]) -> list[Json]:
        """The messages that answer a reply's tool calls."""


@dataclass
class Exchange:
    call: Call
    result: Result  # as the model is shown it now
    output: int  # the number under which the whole of it is kept


@dataclass
class Step:
    """A reply with its results. It stays or goes whole, so no call is ever parted from its result."""

    reply: Reply
    exchanges: list[Exchange]
    told: list[str] = field(default_factory=list)  # the user messages that followed


@dataclass
class Conversation:
    """It only grows at its end, until it is compacted. So a provider's cache of the start stays good."""

    system: str
    brief: str
    tools: Sequence[ToolSpec]
    notes: str = ""  # on the steps that have been dropped
    told_earlier: list[str] = field(default_factory=list)  # during those steps
    steps: list[Step] = field(default_factory=list)

    def request(self, api: Api) -> Json:
        return api.request(self.system, list(self._messages(api)), self.tools)

    def drop(self, count: int, notes: str) -> None:
        told = (message for step in self.steps[:count] for message in step.told)
        self.notes, self.told_earlier = notes, list(dict.fromkeys([*self.told_earlier, *told]))
        del self.steps[:count]

    def _messages(self, api: Api) -> Iterator[Json]:
        yield user_message(self.brief)
        if self.notes:  # in the model's own voice, since some chat templates need the roles to alternate
            yield {"role": "assistant", "content": self.notes}
            reminders = [_STILL_STANDS, *self.told_earlier] if self.told_earlier else []
            yield user_message("\n\n".join([_GO_ON, *reminders]))
        for step in self.steps:
            yield step.reply.message
            yield from api.results([(exchange.call, exchange.result) for exchange in step.exchanges])
            yield from map(user_message, step.told)


def user_message(text: str) -> Json:
    return {"role": "user", "content": text}
