"""Anthropic Messages."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict

from engines.contract import Usage
from engines.native.conversation import Call, Json, Reply
from engines.tools import Result, ToolSpec


class _Block(BaseModel):
    model_config = ConfigDict(extra="allow")  # a thinking block goes back as it came, signature and all

    type: str
    text: str = ""
    id: str = ""
    name: str = ""
    input: Any = None


class _Usage(BaseModel):
    input_tokens: int = 0
    output_tokens: int = 0
    cache_creation_input_tokens: int | None = None
    cache_read_input_tokens: int | None = None


class _Message(BaseModel):
    content: list[_Block]
    stop_reason: str | None = None
    usage: _Usage | None = None


class Messages:
    def url(self, base_url: str) -> str:
        return f"{base_url.removesuffix('/v1')}/v1/messages"

    def request(self, system: str, messages: Sequence[Json], tools: Sequence[ToolSpec]) -> Json:
        """All up to a mark is cached: the tools and the system prompt, and the conversation so far."""
        if not tools:  # a request for a summary, which nothing will follow
            return {"system": system, "messages": list(messages)}
        *earlier, last = messages
        return {
            "system": _marked(system),
            "messages": [*earlier, {**last, "content": _marked(last["content"])}],
            "tools": [
                {"name": t.name, "description": t.description, "input_schema": t.schema} for t in tools
            ],
        }

    def reply_limit(self, base_url: str, tokens: int, *, is_needed: bool) -> Json:
        return {"max_tokens": tokens}

    def reply(self, body: Json) -> Reply:
        message = _Message.model_validate(body)
        usage = message.usage or _Usage()
        cached = (usage.cache_creation_input_tokens or 0) + (usage.cache_read_input_tokens or 0)
        # The API refuses an empty message or text block in the history, though it sends both.
        kept = [
            _as_sent_back(block) for block in message.content if block.type != "text" or block.text.strip()
        ]
        return Reply(
            text="".join(block.text for block in message.content),
            calls=tuple(_call(block) for block in message.content if block.type == "tool_use"),
            truncated=message.stop_reason in ("max_tokens", "model_context_window_exceeded"),
            usage=Usage(usage.input_tokens + cached, usage.output_tokens) if usage.model_fields_set else None,
            cached_tokens=usage.cache_read_input_tokens or 0,
            message={"role": "assistant", "content": kept or "(no reply)"},
        )

    def results(self, results: Sequence[tuple[Call, Result]]) -> list[Json]:
        blocks = [
            {"type": "tool_result", "tool_use_id": call.id, "content": r.text, "is_error": r.is_error}
            for call, r in results
        ]
        return [{"role": "user", "content": blocks}] if blocks else []


def _marked(content: str | list[Json]) -> list[Json]:
    *others, last = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [*others, {**last, "cache_control": {"type": "ephemeral"}}]


def _call(block: _Block) -> Call:
    arguments = block.input or {}
    return Call(block.id, block.name, arguments if isinstance(arguments, dict) else str(arguments))


def _as_sent_back(block: _Block) -> Json:
    fields = block.model_dump(exclude_unset=True)
    if block.type == "tool_use" and not isinstance(block.input, dict):
        fields["input"] = {}
    return fields
