"""The gateway's HTTP server. Each request has a thread, and its reply is streamed through."""

import contextlib
import hmac
import json
import secrets
import select
import socket
import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from http.client import HTTPException, HTTPResponse
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Protocol
from urllib.parse import urlsplit

from dispatcher.gateway import model_apis, provider_tools
from dispatcher.gateway.model_apis import Demand, Json, Outgoing, UsageReader
from dispatcher.gateway.provider import Provider, Unreachable
from dispatcher.system.redact import MASK
from engines.chat_dialect import REJECTIONS, ChatDialect
from engines.contract import Interrupted, Reservation, Unavailable, Upstream, Usage

_MOST_BYTES = 100_000_000
_CHUNK_BYTES = 65_536
_HEADERS_OF_ONE_HOP = frozenset(
    """host connection keep-alive transfer-encoding content-length content-encoding accept-encoding expect
    upgrade te authorization x-api-key proxy-authorization cookie set-cookie location""".split()  # noqa: SIM905
)


class Accounts(Protocol):
    """The run's budget, for use from any thread."""

    def reserve(self, demand: Demand) -> Reservation:
        """Raises `Interrupted` if the budget cannot pay for the request, or the run is over.

        Raises `Unavailable` if the model may not be used.
        """

    def abandon(self, reservation: Reservation) -> None:
        """Leave a reservation charged, as its request may be billed."""


@dataclass(frozen=True)
class Rules:
    """What a lane's requests may ask of the provider."""

    model: str | None  # the lane's own, which may be one that searches the web
    provider_tools: Collection[str]
    withheld: set[str] = field(default_factory=set)  # the names of what has not been passed on

    def applied_to(self, path: str, request: Json) -> Json:
        """Return the request as the provider may see it. Raises `_Rejected` if it may not."""
        if refused := provider_tools.asked_for(path, request, self.model).difference(self.provider_tools):
            self.withheld.update(refused)
            raise _Rejected(400, f"The lane's provider_tools does not allow {', '.join(sorted(refused))}.")
        left_out = provider_tools.unknown_fields(request).difference(self.provider_tools)
        self.withheld.update(left_out)
        return {name: value for name, value in request.items() if name not in left_out}


class Gateway(ThreadingHTTPServer):
    def __init__(
        self,
        listener: socket.socket,
        upstream: Upstream,
        accounts: Accounts,
        rules: Rules,
        environment: Mapping[str, str],
    ) -> None:
        super().__init__(listener.getsockname(), _Exchange, bind_and_activate=False)
        self.socket.close()
        self.socket = listener
        self.upstream = upstream
        self.accounts = accounts
        self.rules = rules
        self.token = f"run-{secrets.token_urlsafe(24)}"
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.provider = Provider(upstream, environment)
        expected = ChatDialect.expected_at(urlsplit(upstream.root).netloc)
        self.dialects: dict[str | None, ChatDialect] = defaultdict(lambda: expected)  # by model
        threading.Thread(target=self.serve_forever, args=[0.05], name="gateway", daemon=True).start()

    def close(self) -> None:
        """Stop serving, and hang up on the provider."""
        self.shutdown()
        self.server_close()
        self.provider.hang_up()


class _Rejected(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class _Exchange(BaseHTTPRequestHandler):
    server: Gateway
    protocol_version = (
        "HTTP/1.1"  # with chunks, so that a reply which breaks off is not taken for a whole one
    )
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        with contextlib.suppress(OSError, HTTPException):  # either side has hung up
            try:
                self._serve()
            except _Rejected as rejected:
                kind = "api_error" if rejected.status >= 500 else "invalid_request_error"
                error = {"type": "error", "error": {"type": kind, "message": str(rejected)}}
                self._send(
                    rejected.status, {"Content-Type": "application/json"}, iter([json.dumps(error).encode()])
                )

    do_GET = do_POST

    def log_message(self, *_: object) -> None:
        """Log nothing, since the transcript has what the engine made of each reply."""

    def _serve(self) -> None:
        token = self.server.token.encode()
        offered = (
            self.headers.get("x-api-key", ""),
            self.headers.get("Authorization", "").removeprefix("Bearer "),
        )
        if not any(hmac.compare_digest(each.encode(), token) for each in offered):
            raise _Rejected(401, "The gateway takes only the token of its own run.")
        length = self.headers.get("Content-Length", "0")
        if not length.isdecimal() or int(length) > _MOST_BYTES or "Transfer-Encoding" in self.headers:
            raise _Rejected(413, f"A request has to state its length, of at most {_MOST_BYTES // 10**6} MB.")
        body = self.rfile.read(int(length))
        path = self.path.partition("?")[0].removeprefix("/v1/")
        if (self.command, path) == ("GET", "models"):
            return self._serve_free(b"")
        if self.command != "POST" or path not in (*model_apis.BILLED_PATHS, model_apis.COUNTING_PATH):
            raise _Rejected(404, "The gateway passes on only requests for a model's reply.")
        if (request := model_apis.parse_object(body)) is None:
            raise _Rejected(400, "The request is not a JSON object.")
        # It is always written anew, so that a key which it has twice cannot mean something else there.
        request = self.server.rules.applied_to(path, request)
        if path == model_apis.COUNTING_PATH:
            return self._serve_free(json.dumps(request).encode())
        return self._serve_billed(path, request, Demand.of(path, request, len(body)))

    def _serve_free(self, body: bytes) -> None:
        with self._request(body) as reply:
            self._send(reply.status, dict(reply.headers), iter([self._whole(reply)]))

    def _serve_billed(self, path: str, request: Json, demand: Demand) -> None:
        try:
            reservation = self.server.accounts.reserve(demand)
        except Unavailable as error:
            raise _Rejected(400, str(error)) from None
        except Interrupted:
            raise _Rejected(400, "The run's budget would not pay for this request.") from None
        try:
            if select.select([self.connection], [], [], 0)[0] and not self.connection.recv(
                1, socket.MSG_PEEK
            ):
                return reservation.refund()  # the program gave up while a claim was being verified
            dialect = self.server.dialects[demand.model]
            self._forward(
                Outgoing(path, request, reservation.output_tokens, dialect), demand.model, reservation
            )
        finally:
            self.server.accounts.abandon(reservation)

    def _forward(self, outgoing: Outgoing, model: str | None, reservation: Reservation) -> None:
        """Send a request, again if the provider objects to what the gateway added, and pass the reply on."""
        while True:
            reader = UsageReader(hides_usage=outgoing.adds_usage)
            with self._request(json.dumps(outgoing.body).encode(), reservation) as reply:
                if reply.status == 200:
                    self.server.dialects[model] = outgoing.dialect
                    if "text/event-stream" in reply.headers.get("Content-Type", ""):
                        return self._relay(reply, reader.read_stream(_chunks(reply)), reader, reservation)
                body = reader.read_whole(self._whole(reply))
                adapted = (
                    outgoing.after(body.decode(errors="replace")) if reply.status in REJECTIONS else None
                )
                if not adapted:
                    return self._relay(reply, [body], reader, reservation)
            outgoing = adapted

    @contextlib.contextmanager
    def _request(self, body: bytes, reservation: Reservation | None = None) -> Iterator[HTTPResponse]:
        headers = {
            name: value for name, value in self.headers.items() if name.lower() not in _HEADERS_OF_ONE_HOP
        }
        try:
            with self.server.provider.request(
                self.command, self.path.removeprefix("/v1/"), headers, body
            ) as reply:
                yield reply
        except Unreachable as error:
            if reservation and not error.was_sent:
                reservation.refund()
            raise _Rejected(502, str(error)) from None

    def _relay(
        self, reply: HTTPResponse, body: Iterable[bytes], reader: UsageReader, reservation: Reservation
    ) -> None:
        """Pass a reply on. If the program hangs up, still read it to the end, where its usage is.

        Agents hang up to take a message. The whole reservation, perhaps all that is left of the budget, would
        otherwise stay charged.
        """
        chunks = _charged(reply.status, body, reader, reservation)
        try:
            self._send(reply.status, dict(reply.headers), chunks)
        finally:
            for _ in chunks:
                pass

    def _whole(self, reply: HTTPResponse) -> bytes:
        """Return a reply's body. An error may quote the key."""
        body = b"".join(_chunks(reply))
        for key in self.server.upstream.keys if reply.status != 200 else ():
            body = body.replace(key.encode(), MASK.encode())
        return body

    def _send(self, status: int, headers: Mapping[str, str], chunks: Iterator[bytes]) -> None:
        self.send_response_only(status)
        for name, value in headers.items():
            if name.lower() not in _HEADERS_OF_ONE_HOP:
                self.send_header(name, value)
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("Connection", "close")
        self.end_headers()
        for chunk in filter(None, chunks):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")


def _charged(
    status: int, body: Iterable[bytes], reader: UsageReader, reservation: Reservation
) -> Iterator[bytes]:
    """Yield a reply. Its usage is charged before its end is passed on, and so before it is acted on."""
    for chunk in body:
        if reader.is_complete and (reported := reader.reported):
            reservation.settle(*reported)
        elif status == 429:
            reservation.refund()
        elif 300 <= status < 500 or status in (503, 529):  # turned away unread
            reservation.settle(Usage())
        yield chunk


def _chunks(reply: HTTPResponse) -> Iterator[bytes]:
    """Yield bytes as they arrive."""
    size = 0
    while size < _MOST_BYTES and (chunk := reply.read1(_CHUNK_BYTES)):
        size += len(chunk)
        yield chunk
