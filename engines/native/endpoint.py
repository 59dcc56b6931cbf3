"""Asking the model: one request, its retries, and whose trouble a failure is."""

import json
import re
import socket
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future, wait
from email.utils import parsedate_to_datetime
from typing import Any

import requests
from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_after_attempt

from engines.contract import Crashed, Host, Interrupted, Limited, Reservation, Unavailable, Usage
from engines.native.anthropic import Messages
from engines.native.conversation import Api, Json, Reply
from engines.native.openai import ChatCompletions
from engines.native.settings import NativeSettings
from engines.provider import login, root_cause, trouble

_CONNECT_SECONDS = 15
_FIRST_WAIT_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 600  # past this, pausing the lane beats holding a slot and spending the run's clock
_WORTH_WAITING = (408, 409, 429)  # and every 5xx
_UNREACHED = ConnectionRefusedError, socket.gaierror
_NO_CREDIT = ("insufficient_quota", "billing_error", "credit balance")
# No API has a code for this that the others share.
_OVERFLOW = re.compile(
    r"context[ _](length|window|size|limit)|(prompt|input) is too long|maximum (model|prompt) length"
    r"|input token count .* exceeds",
    re.IGNORECASE,
)


class _Passing(Exception):
    """Worth another try. `lasting` is what it amounts to if it does not pass."""

    def __init__(self, lasting: Unavailable | Crashed) -> None:
        super().__init__(str(lasting))
        self.lasting = lasting


class Overflow(Exception):
    """The request does not fit in the model's window."""


class Endpoint:
    def __init__(self, settings: NativeSettings, host: Host) -> None:
        self.api: Api = Messages() if settings.api == "anthropic" else ChatCompletions()
        self._settings = settings
        self._url = self.api.url(settings.base_url)
        headers = login(settings.api, settings.key(host.environment))
        self._headers = {**headers, "Content-Type": "application/json"}
        self._host = host
        self._outage: Unavailable | None = None
        self._session = requests.Session()
        self._session.auth = lambda request: request  # or an entry in ~/.netrc would replace the key
        self._retrying = Retrying(
            retry=retry_if_exception_type(_Passing),
            stop=stop_after_attempt(settings.max_retries + 1),
            wait=self._pause,
            sleep=host.sleep,
            reraise=True,
        )

    def ask(self, request: Json, input_tokens: int, output_tokens: int, *, is_firm: bool) -> Reply:
        """Unless the limit on the reply `is_firm`, it is sent only if the API or the budget needs it."""
        self._outage = None
        try:
            return self._retrying(self._ask_once, request, input_tokens, output_tokens, is_firm)
        except _Passing as failure:
            raise failure.lasting from None

    def close(self) -> None:
        self._session.close()

    def _pause(self, state: RetryCallState) -> float:
        failure = state.outcome.exception() if state.outcome else None
        assert isinstance(failure, _Passing)
        asked = getattr(failure.lasting, "retry_after", None)
        seconds: float = asked or min(_FIRST_WAIT_SECONDS * 2 ** (state.attempt_number - 1), 60)
        if seconds >= min(self._host.seconds_left(), _LONGEST_WAIT_SECONDS):
            raise failure.lasting
        self._host.log("note", str(failure))
        self._outage = failure.lasting if isinstance(failure.lasting, Unavailable) else None
        return seconds

    def _ask_once(self, request: Json, input_tokens: int, output_tokens: int, is_firm: bool) -> Reply:
        """Whatever leaves here without settling or refunding stays charged: the provider may bill it."""
        self._host.sleep(0)
        try:
            reservation, settings = self._host.reserve(input_tokens, output_tokens), self._settings
        except Interrupted as error:
            raise self._outage or error from None  # it was the retries that spent the budget
        granted = reservation.output_tokens
        limit = self.api.reply_limit(
            settings.base_url, granted or output_tokens, is_needed=is_firm or bool(granted)
        )
        data = json.dumps({"model": settings.model, **request, **limit}, ensure_ascii=False)
        try:
            response = self._post(data.encode(errors="replace"))
        except requests.ReadTimeout:
            raise Crashed(
                f"The model was silent for {self._host.silence_seconds:g} s (silence_seconds)."
            ) from None
        except requests.RequestException as error:
            if isinstance(error, requests.ConnectTimeout) or isinstance(root_cause(error), _UNREACHED):
                reservation.refund()  # it never arrived
            raise _Passing(Unavailable(f"cannot reach {self._url}: {root_cause(error)}")) from None
        try:
            body = json.loads(response.content)
        except ValueError:
            body = None
        if response.status_code != 200 or _error_in(body):
            raise self._failure(response, _error_in(body), reservation)
        try:
            reply = self.api.reply(body)
        except ValueError:
            raise _Passing(Crashed(f"{self._url} sent no model reply: {response.text[:300]}")) from None
        if reply.usage:
            reservation.settle(reply.usage, reply.cached_tokens)
        return reply

    def _post(self, data: bytes) -> requests.Response:
        """In a thread, because a socket that waits on a slow model cannot be told that the run is over."""
        future: Future[requests.Response] = Future()
        timeout = _CONNECT_SECONDS, min(self._host.silence_seconds, max(self._host.seconds_left(), 0) + 1)

        def post() -> None:
            try:
                # A redirect would take the key to another host.
                future.set_result(
                    self._session.post(
                        self._url, data, headers=self._headers, timeout=timeout, allow_redirects=False
                    )
                )
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=post, daemon=True).start()
        while not wait([future], timeout=0.1).done:
            self._host.sleep(0)
        return future.result()

    def _failure(self, response: requests.Response, error: Any, reservation: Reservation) -> Exception:
        status, detail = response.status_code, response.text[:500]
        if isinstance(error, dict):
            detail = str(error.get("message") or detail)[:500]
            if status == 200:  # OpenRouter has already sent its status when the provider fails
                status = error["code"] if isinstance(error.get("code"), int) else 500
        reason = f"{self._url} answered {status}: {detail}"
        overflowed = status == 413 or (
            status not in (401, 403, 429) and _OVERFLOW.search(response.text[:2000])
        )
        if status == 429:
            reservation.refund()
        elif status < 500 or status in (503, 529) or overflowed:  # it was turned away unread
            reservation.settle(Usage())
        if overflowed:
            return Overflow(reason)
        if any(sign in str(error) for sign in _NO_CREDIT):
            return Limited(reason)
        # A plain 500 can be this conversation's fault, as when a server cannot parse the model's output.
        lasting = trouble(status, reason, _retry_after(response.headers)) or Crashed(reason)
        return _Passing(lasting) if status in _WORTH_WAITING or status >= 500 else lasting


def _error_in(body: Any) -> Any:
    match body:
        case {"error": error} if error:
            return error
        case {"choices": [{"error": error}, *_]}:
            return error
    return None


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """The header holds seconds or a date."""
    value = headers.get("Retry-After", "").strip()
    try:
        seconds = (
            float(value) if value[:1].isdigit() else parsedate_to_datetime(value).timestamp() - time.time()
        )
    except ValueError:
        return None
    return min(seconds, 7 * 24 * 3600) if seconds > 0 else None
