"""HTTP to a model server. A request runs in a thread, so that whoever waits for it can stop at any moment."""

import contextlib
import json
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from typing import Any

import requests
import sseclient
import urllib3

Json = dict[str, Any]
Assemble = Callable[[Iterator[Json]], Json]

END_OF_STREAM = "[DONE]"  # Chat Completions ends with this text, which is passed on as an event of that type
_CONNECT_SECONDS = 15
_POLL_SECONDS = 0.05
_CHUNK_BYTES = 65_536
_MOST_BYTES = 100_000_000


class Unreachable(Exception):
    """The connection could not be made, or broke before the response was complete."""

    def __init__(self, reason: str, *, was_sent: bool = True) -> None:
        super().__init__(reason)
        self.was_sent = was_sent


class TimedOut(Exception):
    """The server sent nothing for the whole timeout."""


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str]
    body: Any  # parsed JSON, or the text if it is not JSON


class Transport:
    def __init__(self, headers: Mapping[str, str], on_wait: Callable[[], None] = lambda: None) -> None:
        """`on_wait` is called often during a request. If it raises, the request is given up."""
        self._on_wait = on_wait
        self._session = requests.Session()
        self._session.headers.update({"Content-Type": "application/json", **headers})
        self._session.auth = lambda request: request  # or an entry in ~/.netrc would replace the key

    def get(self, url: str, timeout: float) -> Response:
        return self._wait_for(_Exchange(self._session, url, None, timeout, None))

    def post(self, url: str, body: Json, timeout: float, assemble: Assemble | None = None) -> Response:
        """Post JSON. `timeout` limits each silence, not the total. `assemble` joins a stream's events."""
        data = json.dumps(body, ensure_ascii=False).encode(errors="replace")
        return self._wait_for(_Exchange(self._session, url, data, timeout, assemble))

    def close(self) -> None:
        self._session.close()

    def _wait_for(self, exchange: "_Exchange") -> Response:
        threading.Thread(target=exchange.run, daemon=True).start()
        try:
            while not wait([exchange.result], timeout=_POLL_SECONDS).done:
                self._on_wait()
        except BaseException:
            exchange.abandon()
            raise
        return exchange.result.result()


@dataclass
class _Exchange:
    """One request and its response."""

    session: requests.Session
    url: str
    data: bytes | None
    timeout: float
    assemble: Assemble | None
    result: Future[Response] = field(default_factory=Future)
    _response: requests.Response | None = None
    _is_abandoned: bool = False

    def run(self) -> None:
        try:
            self.result.set_result(self._send())
        except (requests.ReadTimeout, urllib3.exceptions.ReadTimeoutError):
            self.result.set_exception(TimedOut(f"{self.url} sent nothing for {self.timeout:g} s"))
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            cause = _root_cause(error)
            is_unsent = isinstance(error, requests.ConnectTimeout) or isinstance(
                cause, ConnectionRefusedError | socket.gaierror
            )
            self.result.set_exception(
                Unreachable(f"cannot reach {self.url}: {cause}", was_sent=not is_unsent)
            )
        except Exception as error:
            self.result.set_exception(error)

    def abandon(self) -> None:
        """Hang up, which makes the server stop generating. If it has sent nothing yet, do so once it has."""
        self._is_abandoned = True
        if self._response is not None:
            with contextlib.suppress(OSError, ValueError, RuntimeError):  # it has just ended by itself
                self._response.raw.shutdown()

    def _send(self) -> Response:
        with self.session.request(
            "GET" if self.data is None else "POST",
            self.url,
            data=self.data,
            timeout=(_CONNECT_SECONDS, self.timeout),
            allow_redirects=False,  # a redirect would take the key to another host
            stream=True,
        ) as response:
            self._response = response
            chunks = self._chunks(response)
            is_stream = "text/event-stream" in response.headers.get("Content-Type", "")
            if self.assemble and is_stream and response.ok:
                body = self.assemble(_events(chunks))
            else:
                body = _parsed(b"".join(chunks).decode(errors="replace"))
            return Response(response.status_code, response.headers, body)

    def _chunks(self, response: requests.Response) -> Iterator[bytes]:
        """Yield bytes as they arrive. `iter_content` would wait to fill its buffer."""
        size = 0
        while not self._is_abandoned and (chunk := response.raw.read1(_CHUNK_BYTES, decode_content=True)):
            size += len(chunk)
            if size > _MOST_BYTES:
                raise Unreachable(f"{self.url} sent over {_MOST_BYTES // 10**6} MB in one response")
            yield chunk


def _events(chunks: Iterator[bytes]) -> Iterator[Json]:
    for event in sseclient.SSEClient(chunks).events():
        data = _parsed(event.data)
        if isinstance(data, dict):
            yield data
        elif event.data.strip() == END_OF_STREAM:
            yield {"type": END_OF_STREAM}


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _root_cause(error: BaseException) -> BaseException:
    """Return the error, such as "Connection refused", that requests and urllib3 have wrapped."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return error
