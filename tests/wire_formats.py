"""How a scripted step looks in each model API, whole and streamed, and what each API would object to."""

import json


def _completion(step, number):
    calls = [
        {
            "id": f"call_{number}_{index}",
            "index": index,
            "type": "function",
            "function": {"name": name, "arguments": args if isinstance(args, str) else json.dumps(args)},
        }
        for index, (name, args) in enumerate(step.calls)
    ]
    message = {"role": "assistant", "content": step.text or None, **({"tool_calls": calls} if calls else {})}
    reason = "length" if step.truncated else "tool_calls" if calls else "stop"
    usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
    return {
        "id": f"chat_{number}",
        "usage": usage,
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
    }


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


def _message(step, number):
    blocks = [{"type": "text", "text": step.text}] if step.text else []
    blocks += [
        {"type": "tool_use", "id": f"toolu_{number}_{index}", "name": name, "input": args}
        for index, (name, args) in enumerate(step.calls)
    ]
    reason = "max_tokens" if step.truncated else "tool_use" if step.calls else "end_turn"
    usage = {"input_tokens": 100, "output_tokens": 20}
    fixed = {"id": f"msg_{number}", "type": "message", "role": "assistant", "stop_sequence": None}
    return {**fixed, "content": blocks, "stop_reason": reason, "usage": usage}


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
    return message["content"] if isinstance(message["content"], list) else []


def _completion_events(whole):
    (choice,) = whole["choices"]
    yield {"id": whole["id"], "choices": [{"index": 0, "delta": choice["message"]}]}
    yield {**whole, "choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    yield "[DONE]"


def _message_events(whole):
    opening = {**whole, "content": [], "stop_reason": None, "usage": {**whole["usage"], "output_tokens": 1}}
    yield {"type": "message_start", "message": opening}
    for index, block in enumerate(whole["content"]):
        if block["type"] == "text":
            empty, delta = {**block, "text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty, delta = (
                {**block, "input": {}},
                {"type": "input_json_delta", "partial_json": json.dumps(block["input"])},
            )
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": whole["stop_reason"]},
        "usage": {"output_tokens": 20},
    }
    yield {"type": "message_stop"}


def _response(step, number):
    words = [{"type": "output_text", "text": step.text, "annotations": []}]
    output = (
        [{"type": "message", "id": f"msg_{number}", "role": "assistant", "content": words}]
        if step.text
        else []
    )
    output += [
        {
            "type": "function_call",
            "call_id": f"call_{number}_{index}",
            "name": name,
            "arguments": json.dumps(args),
        }
        for index, (name, args) in enumerate(step.calls)
    ]
    usage = {"input_tokens": 100, "output_tokens": 20, "total_tokens": 120}
    return {"id": f"resp_{number}", "status": "completed", "output": output, "usage": usage}


def _response_events(whole):
    yield {"type": "response.created", "response": {"id": whole["id"]}}
    for item in whole["output"]:
        yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": whole}


def _response_objections(items):
    calls, outputs = (
        {i["call_id"] for i in items if i.get("type") == kind}
        for kind in ("function_call", "function_call_output")
    )
    if calls != outputs:
        yield "the results do not match the calls"


def event_stream(events):
    def frame(event):
        name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
        return f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n"

    return "".join(map(frame, events))


# path: (a whole reply, its events, objections to a conversation)
FORMATS = {
    "/v1/chat/completions": (_completion, _completion_events, _completion_objections),
    "/v1/messages": (_message, _message_events, _message_objections),
    "/v1/responses": (_response, _response_events, _response_objections),
}
