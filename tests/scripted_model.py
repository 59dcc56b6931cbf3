"""A scripted model on loopback. It records every request, and objects where the real APIs would."""

import itertools
import json
import re
import threading
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.wire_formats import FORMATS, event_stream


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
    until: object = None  # ends a repeat, once it is true of a request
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


def words(message):
    content = message["content"]
    return content if isinstance(content, str) else "".join(block.get("text", "") for block in content)


def count_tokens(request):
    """Like a real tokenizer, it finds some text denser than other: here, digits and punctuation."""
    return len(re.findall(r"[A-Za-z ]{1,4}|\d|[^\w\s]{1,3}|\S", json.dumps(request, ensure_ascii=False)))


class ScriptedModel:
    def __init__(self):
        self.steps = []
        self.requests = []
        self.asides = []  # requests that offer no tools
        self.window = None  # in tokens. With one, requests are counted, and refused if they are over it
        self.sizes = []
        self.headers = []
        self.protocol_errors = []
        self._replies = itertools.count(1)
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
        return next(words(m) for m in self.requests[0]["messages"] if m["role"] == "user")

    @property
    def told(self):
        """Each message from the worker after the brief, by the number of the reply that it followed."""
        last = ((number, request["messages"][-1]) for number, request in enumerate(self.requests) if number)
        return {n: words(m) for n, m in last if m["role"] == "user" and words(m)}

    @property
    def results(self):
        """The text of every tool result that the model has been sent."""
        messages = self.requests[-1]["messages"]
        lists = (m["content"] for m in messages if isinstance(m["content"], list))
        blocks = [block for content in lists for block in content if block["type"] == "tool_result"]
        return [result["content"] for result in blocks or [m for m in messages if m["role"] == "tool"]]

    def answer(self, path, request):
        """The step, and the body to send for it."""
        reply, events, objections = FORMATS[path]
        step = say("A title")  # agents also ask for such things, and offer no tools when they do
        if self.window:
            self.sizes.append(count_tokens(request))
            if self.sizes[-1] > self.window:
                refusal = error(400, f"prompt is too long: {self.sizes[-1]} tokens > {self.window} maximum")
                return refusal, refusal.body
        if not request.get("tools"):
            self.asides.append(request)
        else:
            self.requests.append(request)
            self.protocol_errors += objections(request.get("messages") or request["input"])
            step = self._next_step(request)
        if step.body is not None:
            return step, step.body
        whole = {**reply(step, next(self._replies)), "model": request["model"]}
        if self.window:
            whole["usage"]["prompt_tokens" if "prompt_tokens" in whole["usage"] else "input_tokens"] = (
                self.sizes[-1]
            )
        if request.get("stream"):
            return replace(step, headers={**step.headers, "Content-Type": "text/event-stream"}), event_stream(
                events(whole)
            )
        return step, whole

    def _next_step(self, request):
        while self.steps and self.steps[0].until and self.steps[0].until(request):
            del self.steps[0]
        step = self.steps[0] if self.steps else say("The script has run out.")
        if self.steps and not step.repeat:
            del self.steps[0]
        if step.before:
            step.before()
        if step.hang:
            self._closing.wait()
        return step


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        is_known = self.headers.get("Authorization") != "Bearer revoked-key"
        self.send_response(404 if self.path != "/v1/models" else 200 if is_known else 401)
        self.end_headers()
        self.wfile.write(json.dumps({"data": [{"id": "scripted"}]}).encode())

    def do_POST(self):
        model, path = self.server.model, self.path.partition("?")[0]
        if path not in FORMATS:
            self.send_error(404)
            return
        model.headers.append(self.headers)
        step, body = model.answer(path, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        try:
            self.send_response(step.status)
            for name, value in {"Content-Type": "application/json", **step.headers}.items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)
        except ConnectionError:  # the worker gave up on a hang
            pass

    def log_message(self, *_):
        pass
