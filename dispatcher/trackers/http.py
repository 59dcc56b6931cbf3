"""A tracker's JSON API: one request at a time, the token kept out of errors, and rate limits obeyed."""

import contextlib
import os
import threading
import time
from collections.abc import Iterator, Mapping
from types import UnionType
from typing import Any

import requests
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential

from dispatcher.domain.text import one_line
from dispatcher.errors import UsageError
from dispatcher.system.redact import MASK
from dispatcher.trackers.contract import BadAnswer, TrackerError
from dispatcher.trackers.refusals import advice_on_refusal

_TIMEOUT_SECONDS = 20
_LONGEST_WAIT_SECONDS = 5  # past this, requests fail at once until the limit is over, and the outbox waits
_UNNAMED_LIMIT_SECONDS = 60


class HttpStatusError(BadAnswer):
    """The server answered with a status that is not a success."""

    def __init__(self, message: str, status: int, body: str, headers: Mapping[str, str]) -> None:
        self.advice = advice_on_refusal(status, body, headers)
        super().__init__(f"{message} {self.advice}".strip())
        self.status = status
        self.body = body
        self.headers = headers


@contextlib.contextmanager
def suppress_status(*statuses: int) -> Iterator[None]:
    """Go on after the block if the server answers a request in it with one of these statuses."""
    try:
        yield
    except HttpStatusError as error:
        if error.status not in statuses:
            raise


@contextlib.contextmanager
def invalid_as_usage_error(what: str) -> Iterator[None]:
    """Raise `UsageError` if the server finds a write invalid, since sending it again would not help."""
    try:
        yield
    except HttpStatusError as error:
        if error.status not in (400, 422):
            raise
        raise UsageError(f"the tracker cannot store {what}. It said: {one_line(error.body, 300)}") from None


class HttpClient:
    def __init__(
        self,
        url: str,
        token_env: str | None,
        setting: str,
        headers: Mapping[str, str],
        write_interval: float = 0,
    ) -> None:
        self.url = url
        self._token = os.environ.get(token_env, "").strip() if token_env else ""
        if token_env and not self._token:
            raise UsageError(f"{setting} names {token_env}, which is not set. Export it")
        self._session = requests.Session()
        self._session.auth = lambda request: request  # or an entry in ~/.netrc would replace the token
        self._session.headers.update({"User-Agent": "gtd-dispatcher", **headers})
        if self._token:
            self._session.headers["Authorization"] = f"Bearer {self._token}"
        self._lock = threading.Lock()
        self._write_interval = write_interval
        self._next_write = self._limited_until = 0.0

    def get(
        self, path: str, headers: Mapping[str, str] | None = None, *, stream: bool = False
    ) -> requests.Response:
        """Send a GET, and retry once if there is no answer or a server error.

        Writes are never retried here. One may have arrived, so its sender has to check before repeating it.
        """
        is_transient = retry_if_exception(
            lambda e: isinstance(e, TrackerError) and getattr(e, "status", 500) >= 500
        )
        retrying = Retrying(
            retry=is_transient, stop=stop_after_attempt(2), wait=wait_exponential(0.2), reraise=True
        )
        return retrying(self._send, "GET", path, None, headers, stream=stream)

    def read(self, path: str, shape: type) -> Any:
        return self.parse(self.get(path), shape)

    def write(self, method: str, path: str, body: object = None) -> Any:
        response = self._send(method, path, body, None)
        return self.parse(response, object) if response.content else None

    def parse(self, response: requests.Response, shape: type | UnionType) -> Any:
        """Return the response's JSON. Raises `TrackerError` unless it is an instance of `shape`."""
        try:
            value = response.json()
            if isinstance(value, shape):
                return value
        except ValueError:
            pass
        raise TrackerError(f"{response.url} did not answer as expected. Is the tracker's url right?")

    def close(self) -> None:
        self._session.close()

    def _send(
        self, method: str, path: str, body: object, headers: Mapping[str, str] | None, *, stream: bool = False
    ) -> requests.Response:
        with self._lock:
            if (limited := self._limited_until - time.time()) > _LONGEST_WAIT_SECONDS:
                raise self._rate_limit_error()
            time.sleep(max(limited, self._next_write - time.time() if method != "GET" else 0, 0))
            try:
                response = self._session.request(
                    method,
                    self.url + path,
                    json=body,
                    headers=headers,
                    timeout=_TIMEOUT_SECONDS,
                    allow_redirects=False,
                    stream=stream,
                )
            except requests.RequestException as error:
                raise TrackerError(f"no answer from {self.url} ({type(error).__name__})") from None
            finally:
                if method != "GET":
                    self._next_write = time.time() + self._write_interval
            if seconds := _rate_limit_seconds(response):
                self._limited_until = time.time() + seconds
                raise self._rate_limit_error()
        if response.status_code in (200, 201, 204, 304):
            return response
        text = response.text.replace(self._token, MASK) if self._token else response.text
        message = f"{self.url} answered {response.status_code} to {method} {path}: {one_line(text, 300)}"
        raise HttpStatusError(message, response.status_code, text, response.headers)

    def _rate_limit_error(self) -> TrackerError:
        until = time.strftime("%H:%M:%S", time.localtime(self._limited_until))
        return TrackerError(f"{self.url} is rate limited until {until}")


def _rate_limit_seconds(response: requests.Response) -> float | None:
    """Return how long to wait if the response is a rate limit, or else None.

    GitHub uses 403 as well as 429, and then only the headers or the body tell a limit from a refusal.
    """
    headers = response.headers
    if response.status_code not in (403, 429):
        return None
    if headers.get("Retry-After", "").isdigit():
        return max(float(headers["Retry-After"]), 0.1)
    if headers.get("X-RateLimit-Remaining") == "0" and headers.get("X-RateLimit-Reset", "").isdigit():
        return max(float(headers["X-RateLimit-Reset"]) - time.time(), 1)
    is_limited = response.status_code == 429 or "rate limit" in response.text.lower()
    return _UNNAMED_LIMIT_SECONDS if is_limited else None
