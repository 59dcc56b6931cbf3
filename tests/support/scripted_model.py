"""A scripted model on loopback. It records every request, and objects where the real APIs would."""

import itertools
import json
import re
import threading
import time
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.providers import PLAIN
from tests.support.sdk_types import REQUEST_TYPES, mismatch
from tests.support.wire_formats import BOUND, FORMATS, frame, has_unbound_thinking, mistral_objections


@dataclass(frozen=True)
class Step:
    text: str = ""
    calls: tuple = ()  # (name, arguments); arguments that are a string are sent as they are
    truncated: bool = False
    thinking: str = ""
    refusal: str = ""
    events: object = None  # turns the stream's events into those that are sent
    pause: float = 0  # seconds before each event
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


def history(request):
    return request.get("messages") or request["input"]


def count_tokens(request):
    """Like a real tokenizer, it finds some text denser than other: here, digits and punctuation."""
    return len(re.findall(r"[A-Za-z ]{1,4}|\d|[^\w\s]{1,3}|\S", json.dumps(request, ensure_ascii=False)))


class ScriptedModel:
    def __init__(self):
        self.steps = []
        self.requests = []
        self.asides = []  # requests that offer no tools
        self.provider = PLAIN  # whose ways it has. See providers.py
        self.turned_away = []  # the requests that it refused for those
        self.window = None  # in tokens. With one, requests are counted, and refused if they are over it
        self.count = count_tokens
        self.truncates = False  # past the window it drops the oldest messages in silence, as Ollama does
        self.sizes = []
        self.pages = {"/v1/models": {"data": [{"id": "scripted"}]}}  # what is served at other paths
        self.extensions = set()  # keys that the official SDKs lack, and that this server takes
        self.hang_ups = 0
        self.headers = []
        self.protocol_errors = []
        self._replies = itertools.count(1)
        self._closing = threading.Event()
        self.alternates_roles = False  # as servers of Mistral's models demand
        self.role_objections = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.address = f"127.0.0.1:{self._server.server_port}"
        self.url = f"http://{self.address}/v1"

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
        return next(words(m) for m in history(self.requests[0]) if m.get("role") == "user")

    @property
    def told(self):
        """Each message from the worker after the brief, by the number of the reply that it followed."""
        last = ((number, history(request)[-1]) for number, request in enumerate(self.requests) if number)
        return {n: words(m) for n, m in last if m.get("role") == "user" and words(m)}

    @property
    def results(self):
        """The text of every tool result that the model has been sent."""
        messages = history(self.requests[-1])
        if "input" in self.requests[-1]:
            return [item["output"] for item in messages if "output" in item]
        lists = (m["content"] for m in messages if isinstance(m["content"], list))
        blocks = [block for content in lists for block in content if block["type"] == "tool_result"]
        return [result["content"] for result in blocks or [m for m in messages if m["role"] == "tool"]]

    def check(self, path, request):
        """Hold a request of the native engine to the official SDK's types."""
        self.protocol_errors += filter(None, [mismatch(request, REQUEST_TYPES[path], self.extensions)])

    def answer(self, path, request):
        """The step, and the pieces of the body to send for it."""
        reply, events, objections = FORMATS[path]
        if objection := self.provider.objection(request):
            self.turned_away.append(request)
            return _whole(Step(**objection))
        if self.window:
            self.sizes.append(self.count(request))
            if self.truncates:
                request = _truncated(request, self.window)
            elif self.sizes[-1] > self.window:
                return _whole(Step(**self.provider.overflow(self.sizes[-1], self.window)))
        if self.alternates_roles and (objection := next(mistral_objections(request["messages"]), None)):
            self.role_objections.append(objection)
            return _whole(error(400, objection))
        if has_unbound_thinking(request):
            self.protocol_errors.append(BOUND)
            return _whole(error(400, BOUND))
        if request.get("tools"):
            self.requests.append(request)
            self.protocol_errors += () if self.truncates else objections(history(request))
            step = self._next_step(request)
        else:
            self.asides.append(request)
            step = say("A title")  # agents also ask for such things, and offer no tools when they do
        if step.body is not None:
            return _whole(step)
        whole = reply(step, next(self._replies), request, self.count(request) if self.window else 100)
        whole["usage"] = self.provider.usage(whole["usage"], request)
        if not request.get("stream"):
            return _whole(replace(step, body=whole))
        sent = (step.events or list)(self.provider.stream(list(events(whole)), request))
        return replace(step, headers={**step.headers, "Content-Type": "text/event-stream"}), map(frame, sent)

    def _next_step(self, request):
        while self.steps and self.steps[0].until and self.steps[0].until(request):
            del self.steps[0]
        if not self.steps and len(request["tools"]) == 1:  # the one tool call that `doctor` asks for
            return finish()
        step = self.steps[0] if self.steps else say("The script has run out.")
        if self.steps and not step.repeat:
            del self.steps[0]
        if step.before:
            step.before()
        if step.hang:
            self._closing.wait()
        return step


def _whole(step):
    return step, [step.body if isinstance(step.body, str) else json.dumps(step.body)]


def _truncated(request, window):
    system, *others = request["messages"]
    while count_tokens(request) > window and others[1:]:
        del others[0]
        request = {**request, "messages": [system, *others]}
    return request


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        page = self.server.model.pages.get(self.server.model.provider.usual_path(self.path))
        is_known = self.headers.get("Authorization") != "Bearer revoked-key"
        self._send(*_whole(Step(status=404 if page is None else 200 if is_known else 401, body=page or "")))

    def do_POST(self):
        model, path = self.server.model, self.path.partition("?")[0]
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if refusal := model.provider.refusal_of(path, self.headers):
            self._send(*_whole(Step(**refusal)))
            return
        path = model.provider.usual_path(path)
        if path not in FORMATS:
            self.do_GET()
            return
        model.headers.append(self.headers)
        if self.headers.get("User-Agent", "").startswith("python-requests"):
            model.check(path, request)
        self._send(*model.answer(path, request))

    def _send(self, step, pieces):
        try:
            self.send_response(step.status)
            for name, value in {"Content-Type": "application/json", **step.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            for piece in pieces:
                time.sleep(step.pause)
                self.wfile.write(piece.encode())
        except ConnectionError:
            self.server.model.hang_ups += 1

    def log_message(self, *_):
        pass
