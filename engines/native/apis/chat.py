"""OpenAI-compatible Chat Completions, as Ollama, llama.cpp, vLLM and OpenRouter serve it."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import BaseModel, Field

from engines.chat_dialect import ChatDialect
from engines.contract import ToolResult, ToolSpec
from engines.native.apis import chat_stream
from engines.native.apis.anthropic import with_cache_mark
from engines.native.apis.contract import NO_REPLY, Call, Reply
from engines.native.settings import NativeSettings
from engines.transport import Json

_CLAUDE = re.compile(r"claude|^~?anthropic/", re.IGNORECASE)
_MISTRAL = re.compile(r"[a-z]stral|mixtral|pixtral", re.IGNORECASE)  # Mistral, Devstral, Codestral and so on
_ROLE_ORDER = re.compile(r"unexpected role|roles must alternate|message_order", re.IGNORECASE)
_ACKNOWLEDGEMENT = "I have read those results."


class _Function(BaseModel):
    name: str | None = None
    arguments: Any = None


class _WithReasoning(BaseModel):
    """Reasoning fields. They are sent back as they came, or some providers refuse the next request."""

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
    refusal: str | None = None
    tool_calls: list[_ToolCall] | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)


class ChatCompletions:
    path = "/chat/completions"

    def __init__(self, settings: NativeSettings) -> None:
        self._options: Json = {"stream": True}
        self._streams = settings.extra_body.get("stream", True)
        if settings.effort:
            self._options["reasoning_effort"] = settings.effort
        self._dialect = ChatDialect.expected_at(settings.host)
        self._is_claude = _CLAUDE.search(settings.model) is not None
        self._marks_cache = self._is_claude  # other models are cached without being asked
        self._alternates_roles = _MISTRAL.search(settings.model) is not None

    def request(self, system: str, messages: Sequence[Json], tools: Sequence[ToolSpec]) -> Json:
        sent = self._in_accepted_order([{"role": "system", "content": system}, *messages])
        if self._marks_cache and tools:
            for end in (0, -1):
                sent[end] = {**sent[end], "content": with_cache_mark(sent[end]["content"])}
        functions = ({"name": t.name, "description": t.description, "parameters": t.schema} for t in tools)
        offered = [{"type": "function", "function": function} for function in functions]
        options = self._options | (self._dialect.stream_fields if self._streams else {})
        return {"messages": sent, **({"tools": offered} if tools else {}), **options}

    def _in_accepted_order(self, messages: Sequence[Json]) -> list[Json]:
        """Join consecutive user messages, which many chat templates refuse.

        Mistral's servers also demand an assistant message between a tool result and a user message.
        """
        sent = [messages[0]]
        for message in messages[1:]:
            match sent[-1]["role"], message["role"]:
                case "user", "user":
                    sent[-1] = {"role": "user", "content": f"{sent[-1]['content']}\n\n{message['content']}"}
                case "tool", "user" if self._alternates_roles:
                    sent += [{"role": "assistant", "content": _ACKNOWLEDGEMENT}, message]
                case _:
                    sent.append(message)
        return sent

    def reply_limit(self, tokens: int, *, is_needed: bool) -> Json:
        return {self._dialect.limit_field: tokens} if is_needed else {}

    def adapt_to(self, error: str) -> bool:
        if (dialect := self._dialect.after(error)) != self._dialect:
            self._dialect = dialect
            return True
        if _ROLE_ORDER.search(error) and not self._alternates_roles:
            self._alternates_roles = True
            return True
        if "cache_control" in error and self._marks_cache:
            self._marks_cache = False
            return True
        return False

    def assemble(self, events: Iterator[Json]) -> Json:
        return chat_stream.assemble(events)

    def reply(self, body: Json) -> Reply:
        choice = _Completion.model_validate(body).choices[0]
        if choice.finish_reason == "error":
            raise ValueError("the provider failed part of the way through")
        text = chat_stream.text_of(choice.message.content)
        received = choice.message.tool_calls or ()
        calls = tuple(Call.read(call.id, call.function.name, call.function.arguments) for call in received)
        (message,) = self.assistant(text, calls)
        for sent_back, call in zip(message.get("tool_calls", ()), received, strict=True):
            sent_back.update(call.thoughts)
        is_filtered = choice.finish_reason in ("content_filter", "refusal")
        return Reply(
            text=text,
            calls=calls,
            messages=({**message, **choice.message.thoughts},),
            truncated=choice.finish_reason in ("length", "model_length"),
            refusal=choice.message.refusal
            or (f"finish_reason is {choice.finish_reason}." if is_filtered else None),
        )

    def assistant(self, text: str, calls: Sequence[Call]) -> tuple[Json, ...]:
        message: Json = {"role": "assistant", "content": text if text.strip() or calls else NO_REPLY}
        if calls:
            message["tool_calls"] = [_tool_call(call) for call in calls]
        return (message,)

    def results(self, results: Sequence[tuple[Call, ToolResult]]) -> list[Json]:
        return [{"role": "tool", "tool_call_id": call.id, "content": result.text} for call, result in results]

    def after_edit(self, reply: Reply) -> tuple[Json, ...]:
        """Drop Claude's thinking, which is bound to what came before it. Other models need theirs back."""
        (message,) = reply.messages
        is_bound = "thinking_blocks" in message or "anthropic-claude" in str(message.get("reasoning_details"))
        return self.assistant(reply.text, reply.calls) if self._is_claude or is_bound else reply.messages


def _tool_call(call: Call) -> Json:
    arguments = json.dumps(call.valid_arguments, ensure_ascii=False)
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}
