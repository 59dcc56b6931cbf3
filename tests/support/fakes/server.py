"""What the stand-in trackers share: routes, a record of requests, and faults to order."""

import json
import re
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

TOKEN = "dummy-tracker-token-0123"


@dataclass
class Request:
    method: str
    path: str
    query: dict
    body: object
    headers: object
    status: int | None = None


@dataclass
class Fault:
    """`how` is "refused", "lost" (applied, never answered), a status, or a function to call once applied."""

    matches: object
    how: object
    times: float = float("inf")
    headers: dict | None = None
    hits: int = 0


class Answer(Exception):
    def __init__(self, status, body=None, **headers):
        self.status, self.body, self.headers = status, body, headers


def route(method, pattern):
    def mark(function):
        function.route = method, re.compile(pattern)
        return function

    return mark


class StandIn:
    def __init__(self):
        self.requests, self.faults = [], []
        self._routes = [
            getattr(self, name) for name in dir(type(self)) if hasattr(getattr(type(self), name), "route")
        ]
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.stand_in = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def fail(self, matches, how, **options):
        self.faults.append(Fault(matches, how, **options))
        return self.faults[-1]

    def answer(self, request):
        """None for no answer at all."""
        self.requests.append(request)
        fault = next((f for f in self.faults if f.hits < f.times and f.matches(request)), None)
        if fault is None:
            return self._apply(request)
        fault.hits += 1
        if isinstance(fault.how, int):
            return Answer(fault.how, "Trouble", **fault.headers or {})
        if fault.how != "refused":
            self._apply(request)
        if callable(fault.how):
            fault.how()
        return None

    def _is_authenticated(self, request):
        return request.headers.get("Authorization") == f"Bearer {TOKEN}"

    def _apply(self, request):
        if not self._is_authenticated(request):
            return Answer(401, {"detail": f"Invalid token {request.headers.get('Authorization')}"})
        for handler in self._routes:
            method, pattern = handler.route
            if method == request.method and (found := pattern.fullmatch(request.path)):
                try:
                    result = handler(request, *map(unquote, found.groups()))
                except Answer as answer:
                    return answer
                return result if isinstance(result, Answer) else Answer(200, result)
        return self._unrouted(request)

    def _unrouted(self, request):
        return Answer(404, {"detail": "Not Found"})


class _Handler(BaseHTTPRequestHandler):
    def serve(self):
        url, data = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(
            self.command, url.path, dict(parse_qsl(url.query)), json.loads(data or "null"), self.headers
        )
        if answer := self.server.stand_in.answer(request):
            request.status = answer.status
            body = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
            self.send_response(answer.status)
            for name, value in answer.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if answer.status == 304 else body)

    do_GET = do_POST = do_PATCH = do_DELETE = serve

    def log_message(self, *_):
        pass
