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


class _WithReasoning(BaseModel):
    """What a provider sent in these fields, it wants back: some refuse the next request otherwise."""

    reasoning_content: Any = None  # DeepSeek, Kimi, llama.cpp
    reasoning: Any = None  # Ollama, vLLM
    reasoning_details: Any = None  # OpenRouter
    thinking_blocks: Any = None  # LiteLLM
    extra_content: Any = None  # Gemini, on a call

    @property
    def thoughts(self) -> Json:
        return self.model_dump(include=set(_WithReasoning.model_fields), exclude_none=True)


class _ToolCall(_WithReasoning):
    id: str | None = None
    function: _Function = _Function()


class _Message(_WithReasoning):
    content: str | list[Json] | None = None
    tool_calls: list[_ToolCall] | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cost: float | None = None  # OpenRouter's
    prompt_tokens_details: dict[str, Any] | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None


class ChatCompletions:
    def url(self, base_url: str) -> str:
        return f"{base_url}/chat/completions"

    def request(self, system: str, messages: Sequence[Json], tools: Sequence[ToolSpec]) -> Json:
        functions = ({"name": t.name, "description": t.description, "parameters": t.schema} for t in tools)
        offered = [{"type": "function", "function": function} for function in functions]
        return {
            "messages": [{"role": "system", "content": system}, *messages],
            **({"tools": offered} if tools else {}),
        }

    def reply_limit(self, base_url: str, tokens: int, *, is_needed: bool) -> Json:
        """OpenAI's reasoning models refuse the old name, and not every other server knows the new one."""
        name = "max_completion_tokens" if "//api.openai.com/" in f"{base_url}/" else "max_tokens"
        return {name: tokens} if is_needed else {}

    def reply(self, body: Json) -> Reply:
        completion = _Completion.model_validate(body)
        choice, usage = completion.choices[0], completion.usage or _Usage()
        content = choice.message.content or ""
        text = content if isinstance(content, str) else "".join(str(part.get("text", "")) for part in content)
        calls = tuple(_call(call) for call in choice.message.tool_calls or ())
        message: Json = {"role": "assistant", "content": text if text or calls else "(no reply)"}
        if calls:
            message["tool_calls"] = [
                {**_as_sent_back(call), **sent.thoughts}
                for call, sent in zip(calls, choice.message.tool_calls or (), strict=True)
            ]
        counted = Usage(usage.prompt_tokens or 0, usage.completion_tokens or 0, usage.cost)
        return Reply(
            text=text,
            calls=calls,
            truncated=choice.finish_reason == "length",
            usage=None if counted == Usage() else counted,
            cached_tokens=int((usage.prompt_tokens_details or {}).get("cached_tokens") or 0),
            message={**message, **choice.message.thoughts},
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
