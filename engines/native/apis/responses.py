"""OpenAI's Responses API. Nothing is stored there, so each request carries the reasoning so far."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict

from engines.contract import ToolResult, ToolSpec
from engines.native.apis.contract import NO_REPLY, Call, Reply, StreamCutShort
from engines.native.settings import NativeSettings
from engines.transport import Json

_ENDINGS = "response.completed", "response.incomplete", "response.failed"
_SHORTEST_LIMIT = 16


class _Part(BaseModel):
    model_config = ConfigDict(extra="allow")

    type: str = ""
    text: str | None = None
    refusal: str | None = None


class _Item(BaseModel):
    model_config = ConfigDict(extra="allow")  # an item goes back as it came, with its id and its phase

    type: str
    content: list[_Part] | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: Any = None
    encrypted_content: str | None = None


class _Incomplete(BaseModel):
    reason: str | None = None


class _Response(BaseModel):
    output: list[_Item]
    status: str | None = None
    incomplete_details: _Incomplete | None = None


class Responses:
    path = "/responses"

    def __init__(self, settings: NativeSettings) -> None:
        effort = {"reasoning": {"effort": settings.effort}} if settings.effort else {}
        self._options: Json = {
            "stream": True,
            "store": False,
            "include": ["reasoning.encrypted_content"],
            **effort,
        }

    def request(self, system: str, messages: Sequence[Json], tools: Sequence[ToolSpec]) -> Json:
        # Strict mode, which is the default, would make every optional argument a required one.
        offered = [
            {
                "type": "function",
                "name": t.name,
                "description": t.description,
                "parameters": t.schema,
                "strict": False,
            }
            for t in tools
        ]
        return {
            "instructions": system,
            "input": list(messages),
            **({"tools": offered} if tools else {}),
            **self._options,
        }

    def reply_limit(self, tokens: int, *, is_needed: bool) -> Json:
        return {"max_output_tokens": max(tokens, _SHORTEST_LIMIT)} if is_needed else {}

    def adapt_to(self, error: str) -> bool:
        """Stop asking for encrypted reasoning if the model refuses, as one that does no reasoning may."""
        if "encrypted content is not supported" not in error.lower():
            return False
        return bool(self._options.pop("include", None))

    def assemble(self, events: Iterator[Json]) -> Json:
        items = []
        for event in events:
            match event:
                case {"type": "error"}:
                    return {"error": event.get("error") or event}
                case {"type": "response.output_item.done", "item": item}:
                    items.append(item)
                case {"type": kind, "response": dict(response)} if kind in _ENDINGS:
                    return {**response, "output": items or response.get("output") or []}
        raise StreamCutShort

    def reply(self, body: Json) -> Reply:
        response = _Response.model_validate(body)
        stop = (response.incomplete_details or _Incomplete()).reason
        parts = [part for item in response.output if item.type == "message" for part in item.content or ()]
        text = "".join(part.text or "" for part in parts)
        calls: list[Call] = []
        kept: list[Json] = []
        for item in response.output:
            fields = item.model_dump(exclude_unset=True, exclude_none=True)
            if item.type == "function_call":
                call = Call.read(item.call_id, item.name, item.arguments)
                calls.append(call)
                fields |= _function_call(call)
            kept.append(fields)
        refusal = "".join(part.refusal or "" for part in parts)
        return Reply(
            text=text,
            calls=tuple(calls),
            messages=tuple(kept) if _can_go_back(response.output) else self.assistant(text, calls),
            truncated=response.status == "incomplete",
            refusal=refusal
            or ("the provider's content filter stopped it." if stop == "content_filter" else None),
        )

    def assistant(self, text: str, calls: Sequence[Call]) -> tuple[Json, ...]:
        words = [{"role": "assistant", "content": text or NO_REPLY}] if text or not calls else []
        return (*words, *map(_function_call, calls))

    def results(self, results: Sequence[tuple[Call, ToolResult]]) -> list[Json]:
        return [{"type": "function_call_output", "call_id": call.id, "output": r.text} for call, r in results]

    def after_edit(self, reply: Reply) -> tuple[Json, ...]:
        """Keep everything, since OpenAI's reasoning items stay valid whatever comes before them."""
        return reply.messages


def _function_call(call: Call) -> Json:
    arguments = json.dumps(call.valid_arguments, ensure_ascii=False)
    return {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments}


def _can_go_back(items: Sequence[_Item]) -> bool:
    """Return whether the API would accept these items in a later request.

    It refuses reasoning that no item follows, or that is only an id, since it has stored nothing.
    """
    reasoning = [item for item in items if item.type == "reasoning"]
    has_contents = all(item.encrypted_content or item.content for item in reasoning)
    return bool(items) and items[-1].type != "reasoning" and has_contents
