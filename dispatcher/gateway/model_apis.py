"""What the gateway reads and changes in the three model APIs: the limit on a reply, and its usage."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from engines.contract import ReportedUsage, reported_usage

Json = dict[str, Any]

# A token is good for these paths alone, and not for an account's files, batches or keys.
_LIMIT_FIELDS = {
    "messages": ("max_tokens",),
    "chat/completions": ("max_tokens", "max_completion_tokens"),
    "responses": ("max_output_tokens",),
    "responses/compact": (),
}
BILLED_PATHS = frozenset(_LIMIT_FIELDS)
COUNTING_PATH = "messages/count_tokens"
# For a request that sets no limit. Some models of Chat Completions refuse a higher one.
_USUAL_LIMITS = {"chat/completions": 16_000, "responses": 32_000}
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


def with_limit(path: str, request: Json, tokens: int | None) -> Json:
    """Return the request, asking for its usage and for a reply of no more than that many tokens."""
    request = dict(request)
    if path == "chat/completions" and request.get("stream"):
        request["stream_options"] = {"include_usage": True}
    if tokens is None:
        return request
    names = [name for name in _LIMIT_FIELDS[path] if name in request] or _LIMIT_FIELDS[path][-1:]
    request |= dict.fromkeys(names, tokens)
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

    is_complete: bool = False
    _figures: Json = field(default_factory=dict)
    _unfinished_line: bytes = b""

    def read_stream(self, chunk: bytes) -> None:
        *lines, self._unfinished_line = (self._unfinished_line + chunk).split(b"\n")
        for data in (line[5:].strip() for line in lines if line.startswith(b"data:")):
            self.is_complete |= self._read(data).get("type") in _LAST_EVENTS or data == b"[DONE]"

    def read_whole(self, body: bytes) -> None:
        self._read(body)
        self.is_complete = True

    @property
    def reported(self) -> ReportedUsage | None:
        return reported_usage(self._figures)

    def _read(self, data: bytes) -> Json:
        event = parse_object(data) or {}
        match event:
            case (
                {"usage": {**usage}} | {"message": {"usage": {**usage}}} | {"response": {"usage": {**usage}}}
            ):
                self._figures |= {str(name): value for name, value in usage.items() if value is not None}
        return event


def parse_object(data: bytes) -> Json | None:
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
