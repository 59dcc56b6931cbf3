"""A scripted model on loopback. It records every request, and objects where the real APIs would."""

import json
import threading
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass(frozen=True)
class Step:
    text: str = ""
    calls: tuple = ()  # (name, arguments); arguments that are a string are sent as they are
    truncated: bool = False
    status: int = 200
    body: object = None  # sent in place of a reply
    headers: dict = field(default_factory=dict)
    hang: bool = False
    repeat: bool = False
    before: object = None  # called when the request arrives

    def __add__(self, other):
        return replace(self, text=self.text + other.text, calls=self.calls + other.calls)


def say(text):
    return Step(text)


def call(name, **arguments):
    return Step(calls=((name, arguments),))


def bash(command):
    return call("bash", command=command)


def finish(disposition="done", summary="All done."):
    return call("finish", disposition=disposition, summary=summary)


def forever(step):
    return replace(step, repeat=True)


def error(status, message="no", **headers):
    named = {name.replace("_", "-"): str(value) for name, value in headers.items()}
    return Step(status=status, body={"error": {"message": message}}, headers=named)


CHECKS = call("run_checks")
HANG = Step(hang=True)


class ScriptedModel:
    def __init__(self):
        self.steps = []
        self.requests = []
        self.headers = []
        self.protocol_errors = []
        self._closing = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def script(self, *steps):
        self.steps = list(steps)
        self.requests.clear()

    @property
    def brief(self):
        return next(m["content"] for m in self.requests[0]["messages"] if m["role"] == "user")

    @property
    def told(self):
        """Each message from the worker after the brief, by the number of the reply that it followed."""
        last = ((number, request["messages"][-1]) for number, request in enumerate(self.requests) if number)
        return {n: m["content"] for n, m in last if m["role"] == "user" and isinstance(m["content"], str)}

    @property
    def results(self):
        """The text of every tool result that the model has been sent."""
        messages = self.requests[-1]["messages"]
        blocks = [block for m in messages for block in _blocks(m) if block["type"] == "tool_result"]
        return [result["content"] for result in blocks or [m for m in messages if m["role"] == "tool"]]

    def answer(self, path, request):
        self.requests.append(request)
        reply, objections = _DIALECTS[path]
        self.protocol_errors += objections(request["messages"])
        step = self.steps[0] if self.steps else say("The script has run out.")
        if self.steps and not step.repeat:
            del self.steps[0]
        if step.before:
            step.before()
        if step.hang:
            self._closing.wait()
        return step, reply(step, len(self.requests)) if step.body is None else step.body


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        model = self.server.model
        model.headers.append(self.headers)
        step, body = model.answer(self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        try:
            self.send_response(step.status)
            for name, value in {"Content-Type": "application/json", **step.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)
        except ConnectionError:  # the worker gave up on a hang
            pass

    def log_message(self, *_):
        pass


def _completion(step, number):
    calls = [
        {
            "id": f"call_{number}_{index}",
            "type": "function",
            "function": {"name": name, "arguments": args if isinstance(args, str) else json.dumps(args)},
        }
        for index, (name, args) in enumerate(step.calls)
    ]
    message = {"role": "assistant", "content": step.text or None, **({"tool_calls": calls} if calls else {})}
    reason = "length" if step.truncated else "tool_calls" if calls else "stop"
    usage = {"prompt_tokens": 100, "completion_tokens": 20}
    return {"choices": [{"message": message, "finish_reason": reason}], "usage": usage}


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
    return {"type": "message", "role": "assistant", "content": blocks, "stop_reason": reason, "usage": usage}


def _message_objections(messages):
    owed = []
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


_DIALECTS = {
    "/v1/chat/completions": (_completion, _completion_objections),
    "/v1/messages": (_message, _message_objections),
}
