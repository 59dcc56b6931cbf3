"""Anthropic Messages."""

from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict

from engines.contract import ToolResult, ToolSpec
from engines.native.apis.contract import NO_REPLY, Call, Reply, StreamCutShort
from engines.native.settings import NativeSettings
from engines.transport import Json

_THINKING = "thinking", "redacted_thinking"
# For each kind of delta: its own field, and the field of the block that it adds to.
_DELTAS = {
    "text_delta": ("text", "text"),
    "thinking_delta": ("thinking", "thinking"),
    "signature_delta": ("signature", "signature"),
    "input_json_delta": ("partial_json", "input"),
}


class _Block(BaseModel):
    model_config = ConfigDict(extra="allow")  # a thinking block goes back as it came, signature and all

    type: str
    text: str = ""
    id: str = ""
    name: str = ""
    input: Any = None


class _StopDetails(BaseModel):
    category: str | None = None
    explanation: str | None = None


class _Message(BaseModel):
    content: list[_Block]
    stop_reason: str | None = None
    stop_details: _StopDetails | None = None


class Messages:
    path = "/messages"

    def __init__(self, settings: NativeSettings) -> None:
        effort = {"output_config": {"effort": settings.effort}} if settings.effort else {}
        self._options: Json = {"stream": True, **effort}

    def request(self, system: str, messages: Sequence[Json], tools: Sequence[ToolSpec]) -> Json:
        """Return a request, with cache marks after the system prompt and after the conversation so far."""
        if not tools:  # a request for a summary, which nothing will follow
            return {"system": system, "messages": list(messages), **self._options}
        *earlier, last = messages
        return {
            "system": with_cache_mark(system),
            "messages": [*earlier, {**last, "content": with_cache_mark(last["content"])}],
            "tools": [
                {"name": t.name, "description": t.description, "input_schema": t.schema} for t in tools
            ],
            **self._options,
        }

    def reply_limit(self, tokens: int, *, is_needed: bool) -> Json:
        return {"max_tokens": tokens}

    def adapt_to(self, error: str) -> bool:
        return False

    def assemble(self, events: Iterator[Json]) -> Json:
        message: Json = {}
        blocks: dict[int, Json] = {}
        for event in events:
            match event:
                case {"type": "error"}:
                    return event
                case {"type": "content_block_start", "index": int(index), "content_block": dict(block)}:
                    blocks[index] = block
                case {"type": "content_block_delta", "index": index, "delta": dict(delta)} if index in blocks:
                    _extend(blocks[index], delta)
                case {"type": "message_delta", "delta": dict(delta)}:
                    message |= delta
                case {"type": "message_stop"}:
                    break
        if not message.get("stop_reason"):
            raise StreamCutShort
        return {**message, "content": list(blocks.values())}

    def reply(self, body: Json) -> Reply:
        message = _Message.model_validate(body)
        calls: list[Call] = []
        kept: list[Json] = []
        for block in message.content:
            fields = block.model_dump(exclude_unset=True, exclude_none=True)
            if block.type == "tool_use":
                call = Call.read(block.id, block.name, block.input)
                calls.append(call)
                kept.append({**fields, "id": call.id, "input": call.valid_arguments})
            elif block.type != "text" or block.text.strip():  # it sends empty text, and refuses it back
                kept.append(fields)
        return Reply(
            text="".join(block.text for block in message.content),
            calls=tuple(calls),
            messages=(_assistant(kept),),
            truncated=message.stop_reason in ("max_tokens", "model_context_window_exceeded"),
            refusal=_refusal(message),
        )

    def assistant(self, text: str, calls: Sequence[Call]) -> tuple[Json, ...]:
        blocks: list[Json] = [{"type": "text", "text": text}] if text.strip() else []
        blocks += [
            {"type": "tool_use", "id": c.id, "name": c.name, "input": c.valid_arguments} for c in calls
        ]
        return (_assistant(blocks),)

    def results(self, results: Sequence[tuple[Call, ToolResult]]) -> list[Json]:
        blocks = [
            {"type": "tool_result", "tool_use_id": call.id, "content": r.text, "is_error": r.is_error}
            for call, r in results
        ]
        return [{"role": "user", "content": blocks}] if blocks else []

    def after_edit(self, reply: Reply) -> tuple[Json, ...]:
        """Drop the thinking blocks, since each one's signature covers everything that came before it."""
        (message,) = reply.messages
        return (_assistant([block for block in message["content"] if block["type"] not in _THINKING]),)


def with_cache_mark(content: str | list[Json]) -> list[Json]:
    """Return the content as blocks, with the mark up to which Claude's prompt cache is to reach."""
    *others, last = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [*others, {**last, "cache_control": {"type": "ephemeral"}}]


def _assistant(blocks: list[Json]) -> Json:
    """Return an assistant message. The API refuses one that is empty or ends in thinking, so pad those."""
    if not blocks or blocks[-1]["type"] in _THINKING:
        blocks = [*blocks, {"type": "text", "text": NO_REPLY}]
    return {"role": "assistant", "content": blocks}


def _extend(block: Json, delta: Json) -> None:
    if fields := _DELTAS.get(str(delta.get("type"))):
        source, target = fields
        if piece := delta.get(source):
            so_far = block.get(target)
            block[target] = (so_far if isinstance(so_far, str) else "") + str(piece)


def _refusal(message: _Message) -> str | None:
    if message.stop_reason != "refusal":
        return None
    details = message.stop_details or _StopDetails()
    category = details.category and f"({details.category})"
    return " ".join(filter(None, ["stop_reason is refusal.", category, details.explanation]))
