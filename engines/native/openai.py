"""OpenAI-compatible Chat Completions, as Ollama, llama.cpp, vLLM and OpenRouter serve it."""

import json
import secrets
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, Field

from engines.contract import Usage
from engines.native.conversation import Call, Json, Reply
from engines.tools import Result, ToolSpec


class _Function(BaseModel):
    name: str | None = None
    arguments: Any = None


class _ToolCall(BaseModel):
    id: str | None = None
    function: _Function = _Function()


class _Message(BaseModel):
    content: str | list[Json] | None = None
    tool_calls: list[_ToolCall] | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cost: float | None = None  # OpenRouter's


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None


class ChatCompletions:
    def url(self, base_url: str) -> str:
        return f"{base_url}/chat/completions"

    def request(
        self, system: str, messages: Sequence[Json], tools: Sequence[ToolSpec], max_tokens: int | None
    ) -> Json:
        functions = ({"name": t.name, "description": t.description, "parameters": t.schema} for t in tools)
        return {
            "messages": [{"role": "system", "content": system}, *messages],
            "tools": [{"type": "function", "function": function} for function in functions],
            **({"max_tokens": max_tokens} if max_tokens else {}),
        }

    def reply(self, body: Json) -> Reply:
        completion = _Completion.model_validate(body)
        choice, usage = completion.choices[0], completion.usage or _Usage()
        content = choice.message.content or ""
        text = content if isinstance(content, str) else "".join(str(part.get("text", "")) for part in content)
        calls = tuple(_call(call) for call in choice.message.tool_calls or ())
        message: Json = {"role": "assistant", "content": text if text or calls else "(no reply)"}
        if calls:
            message["tool_calls"] = [_as_sent_back(call) for call in calls]
        return Reply(
            text=text,
            calls=calls,
            truncated=choice.finish_reason == "length",
            usage=Usage(usage.prompt_tokens or 0, usage.completion_tokens or 0, usage.cost),
            message=message,
        )

    def results(self, results: Sequence[tuple[Call, Result]]) -> list[Json]:
        return [{"role": "tool", "tool_call_id": call.id, "content": result.text} for call, result in results]


def _call(call: _ToolCall) -> Call:
    """Local servers differ: some leave out the id, and some send the arguments already parsed."""
    raw = call.function.arguments or "{}"
    try:
        parsed = json.loads(raw) if isinstance(raw, str) else raw
    except ValueError:
        parsed = None
    arguments = parsed if isinstance(parsed, dict) else str(raw)
    return Call(call.id or f"call_{secrets.token_hex(6)}", call.function.name or "unnamed", arguments)


def _as_sent_back(call: Call) -> Json:
    # Servers parse the arguments in the history too, so broken JSON there would fail every later request.
    arguments = json.dumps(call.arguments if isinstance(call.arguments, dict) else {}, ensure_ascii=False)
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}
