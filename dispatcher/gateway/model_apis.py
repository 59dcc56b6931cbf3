"""What the gateway reads and changes in the three model APIs: the limit on a reply, and its usage."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from engines.chat_dialect import LIMIT_FIELDS, ChatDialect
from engines.failures import Fault, classify
from engines.usage import ReportedUsage, UsageTally

Json = dict[str, Any]

_CHAT = "chat/completions"
# A token is good for these paths alone, and not for an account's files, batches or keys.
_LIMIT_FIELDS = {
    "messages": ("max_tokens",),
    _CHAT: LIMIT_FIELDS,
    "responses": ("max_output_tokens",),
    "responses/compact": (),
}
BILLED_PATHS = frozenset(_LIMIT_FIELDS)
COUNTING_PATH = "messages/count_tokens"
# For a request that sets no limit. Some models of Chat Completions refuse a higher one.
_USUAL_LIMITS = {_CHAT: 16_000, "responses": 32_000}
_LOWEST_MODEL_LIMIT = 2_048  # no model allows only shorter replies than this
_LEAST_THINKING = 1024  # Anthropic refuses a smaller budget
_LAST_EVENTS = "message_stop", "response.completed", "response.incomplete", "response.failed"
# What lies under these keys is the agent's own data, on which no provider acts.
_DATA_KEYS = "parameters", "input_schema", "output_schema", "schema", "input_examples", "metadata"
_CITATION_KEYS = "annotations", "citations"  # these only tell of an address that was read before
_IMAGE_BYTES = 20_000  # of text, which has about as many tokens as a large image


def tables_in(request: Json) -> Iterator[Json]:
    """Yield each object in the request, at any depth. Even a message can add a tool."""
    values: list[Any] = [request]
    while values:
        match value := values.pop():
            case list():
                values += value
            case dict():
                yield value
                is_call = value is not request and value.get("type") in ("tool_use", "tool_search_call")
                skipped = *_DATA_KEYS, *_CITATION_KEYS, *(("input", "arguments") if is_call else ())
                values += (inner for key, inner in value.items() if key not in skipped)


@dataclass(frozen=True)
class Demand:
    """What decides the most that a request could cost."""

    text_bytes: int
    output_tokens: int
    model: str | None
    caches_for_an_hour: bool

    @classmethod
    def of(cls, path: str, request: Json, size: int) -> "Demand":
        return cls(
            text_bytes(request, size),
            longest_reply(path, request),
            str(request["model"]) if request.get("model") else None,
            any(table.get("ttl") == "1h" for table in tables_in(request)),
        )


def text_bytes(request: Json, size: int) -> int:
    """Return the size of a request as text, from which its tokens are estimated. An image has far fewer."""
    for table in tables_in(request):
        match table:
            case {"media_type": str(kind), "data": str(image)} if kind.startswith("image/"):
                size -= max(len(image) - _IMAGE_BYTES, 0)
            case {"url": str(image)} | {"image_url": str(image)} if image.startswith("data:image/"):
                size -= max(len(image) - _IMAGE_BYTES, 0)
    return size


def longest_reply(path: str, request: Json) -> int:
    return _stated_limit(path, request) or _USUAL_LIMITS.get(path, _USUAL_LIMITS["responses"])


def _stated_limit(path: str, request: Json) -> int | None:
    limits = (request.get(name) for name in _LIMIT_FIELDS[path])
    return max((limit for limit in limits if isinstance(limit, int) and limit > 0), default=None)


@dataclass(frozen=True)
class Outgoing:
    """A program's request, with what the gateway adds so that it is counted and limited."""

    path: str
    request: Json
    tokens: int | None  # the longest reply that the budget allows, if a cap applies
    dialect: ChatDialect
    halvings: int = 0  # of that limit, each after the server has refused it

    @property
    def limit(self) -> int | None:
        return self.tokens and self.tokens >> self.halvings

    @property
    def body(self) -> Json:
        body = self.request
        if self.adds_usage:
            body = _without(body, "stream_options") | self.dialect.stream_fields
        if self.limit is None:
            return body
        body = _with_thinking_under(body, self.limit)
        if self.path == _CHAT:  # the name that the program chose may be one that this server ignores
            return _without(body, *LIMIT_FIELDS) | {self.dialect.limit_field: self.limit}
        return body | dict.fromkeys(_LIMIT_FIELDS[self.path], self.limit)

    @property
    def adds_usage(self) -> bool:
        """Whether it is a stream whose usage has to be asked for, and the program has not done so."""
        match self.request:
            case {"stream_options": {"include_usage": True}}:
                return False
        return self.path == _CHAT and bool(self.request.get("stream"))

    def after(self, error: str) -> "Outgoing | None":
        """Return the request to send in its place if the error objects to an addition, and otherwise None."""
        adapted = replace(self, dialect=self.dialect.after(error))
        if adapted.body != self.body:
            return adapted
        if not self.limit or not any(
            words in error for words in (*_LIMIT_FIELDS[self.path], str(self.limit))
        ):
            return None
        # A limit that the gateway has added or renamed may be more than the model or its window allows.
        is_added = _stated_limit(self.path, self.request) is None
        is_renamed = self.path == _CHAT and not is_added and not self.request.get(self.dialect.limit_field)
        if (is_added or is_renamed) and self.limit > _LOWEST_MODEL_LIMIT:
            return replace(self, halvings=self.halvings + 1)
        # So it is the name that is refused, and the program's own may be taken.
        if (
            is_renamed
            and self.dialect.limit_field == "max_tokens"
            and classify(400, error) is Fault.UNSUPPORTED
        ):
            return replace(
                self, halvings=0, dialect=replace(self.dialect, limit_field="max_completion_tokens")
            )
        return None


def _without(request: Json, *names: str) -> Json:
    return {name: value for name, value in request.items() if name not in names}


def _with_thinking_under(request: Json, tokens: int) -> Json:
    request = dict(request)
    match request.get("thinking"):
        case {"budget_tokens": int(budget)} if budget >= tokens:
            has_room = tokens > _LEAST_THINKING
            request["thinking"] = (
                {**request["thinking"], "budget_tokens": tokens - 1} if has_room else {"type": "disabled"}
            )
    return request


@dataclass
class UsageReader:
    """Finds the usage in a reply, or in the lines of a stream as they pass."""

    hides_usage: bool = False  # a program that did not ask for it may expect a choice in every chunk
    is_complete: bool = False
    _tally: UsageTally = field(default_factory=UsageTally)
    _has_finish_reason: bool = False

    def read_stream(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Yield what to pass on, in whole lines. Each has been read by then."""
        unfinished = b""
        for chunk in chunks:
            *lines, unfinished = (unfinished + chunk).split(b"\n")
            yield b"".join(line + b"\n" for line in lines if self._read_line(line))
        is_passed_on = self._read_line(unfinished)
        self.is_complete |= self._has_finish_reason  # some servers send no [DONE]
        yield unfinished if is_passed_on else b""

    def read_whole(self, body: bytes) -> bytes:
        self._tally.read(parse_object(body))
        self.is_complete = True
        return body

    @property
    def reported(self) -> ReportedUsage | None:
        return self._tally.reported

    def _read_line(self, line: bytes) -> bool:
        """Read a line of a stream, and return whether to pass it on."""
        if not line.startswith(b"data:"):
            return True
        data = line[5:].strip()
        event = parse_object(data) or {}
        self._tally.read(event)
        self.is_complete |= event.get("type") in _LAST_EVENTS or data == b"[DONE]"
        match event:
            case {"choices": [{"finish_reason": reason}, *_]} if reason:
                self._has_finish_reason = True
            case {"choices": [], "usage": dict()}:
                return not self.hides_usage
        return True


def parse_object(data: bytes) -> Json | None:
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
