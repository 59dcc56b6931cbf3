"""How a scripted step looks in each model API, whole and streamed, and what each API would object to.

Every reply and event passes through its type in the official SDK, so none has a shape that the API lacks.
"""

import functools
import hashlib
import itertools
import json

from anthropic.types import Message, RawMessageStreamEvent
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

_adapter = functools.cache(TypeAdapter)
BOUND = "Invalid `signature` in `thinking` block. The block is bound to a different conversation."


def _as(kind, fields):
    return _adapter(kind).validate_python(fields).to_dict(mode="json")


def _halves(text):
    return [part for part in (text[: len(text) // 2], text[len(text) // 2 :]) if part]


def _json(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _completion(step, number, request, tokens):
    calls = [
        {
            "id": f"call_{number}_{index}",
            "type": "function",
            "function": {"name": name, "arguments": _json(args)},
        }
        for index, (name, args) in enumerate(step.calls)
    ]
    message = {"role": "assistant", "content": step.text or None, **({"tool_calls": calls} if calls else {})}
    if step.thinking:  # as OpenRouter passes on Claude's
        detail = {
            "type": "reasoning.text",
            "format": "anthropic-claude-v1",
            "index": 0,
            "text": step.thinking,
        }
        message["reasoning_details"] = [{**detail, "signature": _signature(request, request["messages"])}]
    if step.refusal:
        message["refusal"] = step.refusal
    reason = "length" if step.truncated else "tool_calls" if calls else "stop"
    return _as(
        ChatCompletion,
        {
            "id": f"chat_{number}",
            "object": "chat.completion",
            "created": 0,
            "model": request["model"],
            "usage": {"prompt_tokens": tokens, "completion_tokens": 20, "total_tokens": tokens + 20},
            "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        },
    )


def _completion_events(whole):
    (choice,) = whole["choices"]
    message, common = choice["message"], {**whole, "object": "chat.completion.chunk", "usage": None}
    deltas = [{"role": "assistant", "refusal": message.get("refusal")}]
    for detail in message.get("reasoning_details", ()):
        pieces = [{"text": part, "signature": None} for part in _halves(detail["text"])]
        deltas += [{"reasoning_details": [{**detail, **piece}]} for piece in (*pieces, {"text": ""})]
    deltas += [{"content": part} for part in _halves(message["content"] or "")]
    for index, call in enumerate(message.get("tool_calls", ())):
        function = call["function"]
        deltas.append({"tool_calls": [{**call, "index": index, "function": {**function, "arguments": ""}}]})
        parts = _halves(function["arguments"])
        deltas += [{"tool_calls": [{"index": index, "function": {"arguments": part}}]} for part in parts]
    choices = [{"delta": delta} for delta in deltas] + [
        {"delta": {}, "finish_reason": choice["finish_reason"]}
    ]
    yield from (_as(ChatCompletionChunk, {**common, "choices": [{"index": 0, **each}]}) for each in choices)
    yield _as(ChatCompletionChunk, {**common, "choices": [], "usage": whole["usage"]})
    yield "[DONE]"


def _completion_objections(messages):
    owed = []
    for message in messages:
        if message["role"] == "tool":
            if not owed or owed.pop(0) != message["tool_call_id"]:
                yield "a tool result answers no call"
            continue
        if owed:
            yield f"calls without results: {owed}"
        owed = [call["id"] for call in message.get("tool_calls", ())]
        for made in message.get("tool_calls", ()):
            try:
                json.loads(made["function"]["arguments"])
            except ValueError:
                yield "broken JSON in the history"
    if owed or messages[-1]["role"] == "assistant":
        yield "the conversation does not end with something to answer"


def mistral_objections(messages):
    """Servers of Mistral's models are stricter than OpenAI about who may follow whom."""
    for earlier, later in itertools.pairwise(messages):
        if later["role"] == "user" and earlier["role"] in ("tool", "user"):
            yield f"Unexpected role 'user' after role '{earlier['role']}'"


def _message(step, number, request, tokens):
    signature = step.thinking and _signature(request, request["messages"])
    blocks = [{"type": "thinking", "thinking": step.thinking, "signature": signature}] if signature else []
    blocks += [{"type": "text", "text": step.text}] if step.text else []
    blocks += [
        {"type": "tool_use", "id": f"toolu_{number}_{index}", "name": name, "input": {}}
        for index, (name, _) in enumerate(step.calls)
    ]
    reason = "max_tokens" if step.truncated else "tool_use" if step.calls else "end_turn"
    ending = {"stop_reason": reason, "stop_sequence": None}
    if step.refusal:
        ending |= {"stop_reason": "refusal", "stop_details": {"type": "refusal", "explanation": step.refusal}}
    fixed = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": request["model"]}
    usage = {"input_tokens": tokens, "output_tokens": 20}
    whole = _as(Message, {**fixed, **ending, "content": blocks, "usage": usage})
    uses = (block for block in whole["content"] if block["type"] == "tool_use")
    for use, (_, arguments) in zip(uses, step.calls, strict=True):
        use["input"] = arguments  # a stream can carry broken JSON, for which the type has no room
    return whole


def _message_events(whole):
    usage = {**whole["usage"], "output_tokens": 1}
    opening = {**whole, "content": [], "stop_reason": None, "stop_details": None, "usage": usage}
    events = [{"type": "message_start", "message": opening}]
    for index, block in enumerate(whole["content"]):
        match block:
            case {"text": text}:
                empty, deltas = {"text": ""}, [{"type": "text_delta", "text": part} for part in _halves(text)]
            case {"thinking": thinking, "signature": signature}:
                empty = {"thinking": "", "signature": ""}
                deltas = [{"type": "thinking_delta", "thinking": part} for part in _halves(thinking)]
                deltas.append({"type": "signature_delta", "signature": signature})
            case _:
                empty, parts = {"input": {}}, _halves(_json(block["input"]))
                deltas = [{"type": "input_json_delta", "partial_json": part} for part in parts]
        events.append({"type": "content_block_start", "index": index, "content_block": {**block, **empty}})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    ending = {key: whole[key] for key in ("stop_reason", "stop_details") if key in whole}
    events += [
        {
            "type": "message_delta",
            "delta": ending,
            "usage": {"output_tokens": whole["usage"]["output_tokens"]},
        },
        {"type": "message_stop"},
    ]
    return [_as(RawMessageStreamEvent, event) for event in events]


def _message_objections(messages):
    owed = []
    messages = [message for message in messages if message["role"] != "system"]
    for message in messages:
        if not message["content"]:
            yield "an empty message"
        if owed != [block["tool_use_id"] for block in _blocks(message) if block["type"] == "tool_result"]:
            yield f"the results do not match the calls {owed}"
        uses = [block for block in _blocks(message) if block["type"] == "tool_use"]
        if not all(isinstance(use["input"], dict) for use in uses):
            yield "a tool input is not an object"
        owed = [use["id"] for use in uses]
    if messages[-1]["role"] != "user":
        yield "the conversation does not end with something to answer"


def _blocks(message):
    content = message.get("content") or []
    return content if isinstance(content, list) else [{"type": "text", "text": content}]


def _signature(request, earlier):
    """Claude's covers the system prompt, the tools and every earlier message, but not marks for the cache."""
    messages = [{"role": "system", "content": request.get("system")}, *earlier]
    unmarked = [[{**block, "cache_control": None} for block in _blocks(message)] for message in messages]
    return hashlib.sha256(json.dumps([request.get("tools"), unmarked], sort_keys=True).encode()).hexdigest()


def has_unbound_thinking(request):
    messages = request.get("messages", ())
    return any(
        block["signature"] != _signature(request, messages[:number])
        for number, message in enumerate(messages)
        for block in (*_blocks(message), *message.get("reasoning_details", ()))
        if len(block.get("signature") or "") == 64  # other signatures are written out in a test
    )


def _response(step, number, request, tokens):
    reasoning = {"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": step.thinking}
    output = [reasoning] if step.thinking else []
    parts = [{"type": "output_text", "text": step.text, "annotations": []}] if step.text else []
    parts += [{"type": "refusal", "refusal": step.refusal}] if step.refusal else []
    if parts:
        output.append(
            {
                "type": "message",
                "id": f"msg_{number}",
                "role": "assistant",
                "status": "completed",
                "content": parts,
            }
        )
    output += [
        {"type": "function_call", "call_id": f"call_{number}_{index}", "name": name, "arguments": _json(args)}
        for index, (name, args) in enumerate(step.calls)
    ]
    usage = {
        "input_tokens": tokens,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens": 20,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": tokens + 20,
    }
    ending = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    return _as(
        Response,
        {
            "id": f"resp_{number}",
            "object": "response",
            "created_at": 0,
            "model": request["model"],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "output": output,
            "usage": usage,
            **(ending if step.truncated else {"status": "completed"}),
        },
    )


def _response_events(whole):
    events = [
        {
            "type": "response.created",
            "response": {**whole, "status": "in_progress", "output": [], "usage": None},
        }
    ]
    events += [
        {"type": "response.output_item.done", "output_index": index, "item": item}
        for index, item in enumerate(whole["output"])
    ]
    events.append({"type": f"response.{whole['status']}", "response": whole})
    return [_as(ResponseStreamEvent, {**event, "sequence_number": n}) for n, event in enumerate(events)]


def _response_objections(items):
    calls, outputs = (
        {i["call_id"] for i in items if i.get("type") == kind}
        for kind in ("function_call", "function_call_output")
    )
    if calls != outputs:
        yield "the results do not match the calls"


def frame(event):
    name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
    return f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n"


# path: (a whole reply, its events, objections to a conversation)
FORMATS = {
    "/v1/chat/completions": (_completion, _completion_events, _completion_objections),
    "/v1/messages": (_message, _message_events, _message_objections),
    "/v1/responses": (_response, _response_events, _response_objections),
}
