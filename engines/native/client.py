"""One request to the model: sending it, and reading its reply or its error."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from email.utils import parsedate_to_datetime
from typing import Any

from engines.chat_dialect import REJECTIONS
from engines.failures import LONGEST_HOLD_SECONDS, Fault, classify
from engines.native.apis.anthropic import Messages
from engines.native.apis.chat import ChatCompletions
from engines.native.apis.contract import Api, Reply
from engines.native.apis.responses import Responses
from engines.native.settings import NativeSettings
from engines.transport import Json, Response, Transport
from engines.usage import UsageTally

_APIS: dict[str, Callable[[NativeSettings], Api]] = {
    "openai": ChatCompletions,
    "responses": Responses,
    "anthropic": Messages,
}
_MESSAGE_CHARACTERS = 500
_HOUR_CACHE = {"type": "ephemeral", "ttl": "1h"}
# An error in a stream comes after the status 200, so its type has to stand in for one.
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "overloaded_error": 529,
}
_ADVICE = {
    "/v1/responses": 'Set api = "responses" in the lane.',
    "does not support thinking": "Remove `effort` from the lane.",
}


class ProviderError(Exception):
    """The provider answered with an error, or with something that is not a reply."""

    def __init__(
        self,
        reason: str,
        fault: Fault,
        *,
        is_unbilled: bool,
        may_be_too_large: bool = False,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(reason)
        self.fault = fault
        self.is_unbilled = is_unbilled  # the request was turned away unread
        self.may_be_too_large = may_be_too_large  # it does not say so, but a smaller one might be taken
        self.retry_after = retry_after


class Client:
    def __init__(self, settings: NativeSettings, transport: Transport) -> None:
        self.api = _APIS[settings.api](settings)
        self.caches_for_an_hour = settings.extra_body.get("cache_control") == _HOUR_CACHE
        self._settings = settings
        self._transport = transport
        self._url = settings.api_root + self.api.path

    def send(self, request: Json, limit: Json, timeout: float) -> Reply:
        """Send a request and return the reply. Raises `ProviderError`, `Unreachable` or `TimedOut`."""
        body = {"model": self._settings.model, **_merged(request, self._settings.extra_body)}
        for field, tokens in limit.items():  # `extra_body` may lower a limit, but not raise it
            body[field] = min(tokens, body[field]) if isinstance(body.get(field), int) else tokens
        tally = UsageTally()
        try:
            response = self._transport.post(
                self._url, body, timeout, lambda events: self.api.assemble(tally.reading(events))
            )
        except (TypeError, AttributeError) as error:  # an event of a shape that no such API sends
            raise self._no_reply(f"a stream that cannot be read ({error})") from None
        if response.status != 200 or _error_in(response.body):
            raise self._error(response)
        try:
            reply = self.api.reply(response.body)
        except ValueError:
            raise self._no_reply(str(response.body)[:300]) from None
        tally.read(response.body)
        return replace(reply, reported=tally.reported)

    def _no_reply(self, found: str) -> ProviderError:
        return ProviderError(
            f"{self._url} sent no model reply: {found}", Fault.SERVER_ERROR, is_unbilled=False
        )

    def _error(self, response: Response) -> ProviderError:
        status = response.status
        error = _error_in(response.body) or response.body
        message = str(error)
        codes = []
        if isinstance(error, dict):
            message = _message_of(error)
            codes = [str(error[key]) for key in ("code", "type", "details") if error.get(key)]
        if status == 200:
            statuses = (int(code) if code.isdecimal() else _STATUS_OF_TYPE.get(code) for code in codes)
            status = next(filter(None, statuses), 500)
        fault = classify(status, " ".join([*codes, message[:2000]]))
        advice = [text for words, text in _ADVICE.items() if fault is Fault.UNSUPPORTED and words in message]
        return ProviderError(
            " ".join([f"{self._url} answered {status}: {message[:_MESSAGE_CHARACTERS]}", *advice]),
            fault,
            is_unbilled=fault is not Fault.BAD_SAMPLE
            and (status < 500 or status in (503, 529) or fault is Fault.OVERFLOW),
            may_be_too_large=status in REJECTIONS and fault in (Fault.UNSUPPORTED, Fault.UNKNOWN),
            retry_after=_retry_after(response.headers),
        )


def _merged(fields: Mapping[str, Any], extra: Mapping[str, Any]) -> Json:
    """Return the fields with the extra ones laid over them. Tables are merged key by key."""
    merged = dict(fields)
    for key, value in extra.items():
        are_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _merged(merged[key], value) if are_tables else value
    return merged


def _error_in(body: Any) -> Any:
    match body:
        case {"error": error} | [{"error": error}] | {"choices": [{"error": error}, *_]} if error:
            return error
    return None


def _message_of(error: Json) -> str:
    """Return an error's message. OpenRouter's is only "Provider returned error", so add its metadata."""
    message = str(error.get("message") or error.get("detail") or error)
    match error:
        case {"metadata": {"raw": raw}} if raw:
            return f"{message}: {raw}"
    return message


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the seconds that Retry-After asks for. The header holds either seconds or a date."""
    value = headers.get("Retry-After", "").strip()
    try:
        seconds = (
            float(value) if value[:1].isdigit() else parsedate_to_datetime(value).timestamp() - time.time()
        )
    except ValueError:
        return None
    return min(seconds, LONGEST_HOLD_SECONDS) if seconds > 0 else None
