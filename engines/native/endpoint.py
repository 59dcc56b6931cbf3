"""Asking the model during a run: the budget for each request, retries, and whose trouble a failure is."""

from collections.abc import Callable

from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_after_attempt

from engines.contract import Crashed, Host, Interrupted, Unavailable, Usage
from engines.failures import Fault, unavailable_for_fault
from engines.native.apis.contract import Reply
from engines.native.client import Client, ProviderError
from engines.transport import Json, TimedOut, Unreachable

_FIRST_WAIT_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 600  # past this, pausing the lane beats holding a slot and spending the run's clock
_WORTH_RETRYING = Fault.BAD_SAMPLE, Fault.RATE_LIMIT, Fault.OUTAGE, Fault.SERVER_ERROR


class WindowTooSmall(Exception):
    """The request does not fit in the model's window, and nothing is left to take out of it."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"The model's window is too small for the brief and the latest step: {reason}")


class Rejected(Exception):
    """The server refused a request, perhaps for its size. Raise `final_error` if a smaller one fails too."""

    def __init__(self, reason: str, final_error: Exception, *, had_reply_limit: bool) -> None:
        super().__init__(reason)
        self.final_error = final_error
        self.had_reply_limit = had_reply_limit


class StaleReasoning(Crashed):
    """The provider refuses reasoning that was sent back. The request may work without it."""


class _Retryable(Exception):
    """A failure that is worth another try. `final_error` is raised if the retries run out."""

    def __init__(self, final_error: Unavailable | Crashed) -> None:
        super().__init__(str(final_error))
        self.final_error = final_error


class _Adapted(Exception):
    """The server refused an optional field or an order of messages, which the next request avoids."""


class Endpoint:
    def __init__(self, client: Client, host: Host, max_retries: int) -> None:
        self.api = client.api
        self._client = client
        self._host = host
        self._outage: Unavailable | None = None
        self._retrying = Retrying(
            retry=retry_if_exception_type(_Retryable),
            stop=stop_after_attempt(max_retries + 1),
            wait=self._retry_delay,
            sleep=host.sleep,
            reraise=True,
        )

    def ask(
        self, request: Callable[[], Json], input_tokens: int, output_tokens: int, *, is_firm: bool
    ) -> Reply:
        """Send a request, with retries, and return the reply.

        `output_tokens` limits the reply. Unless it `is_firm`, it is sent only if the API or the budget needs
        it.
        """
        self._outage = None
        while True:
            try:
                return self._retrying(self._ask_once, request(), input_tokens, output_tokens, is_firm)
            except _Adapted as adapted:
                self._host.log("note", f"{adapted} It is asked again in a form that avoids this.")
            except _Retryable as failure:
                raise failure.final_error from None

    def _retry_delay(self, state: RetryCallState) -> float:
        failure = state.outcome.exception() if state.outcome else None
        assert isinstance(failure, _Retryable)
        asked = getattr(failure.final_error, "retry_after", None)
        seconds: float = asked or min(_FIRST_WAIT_SECONDS * 2 ** (state.attempt_number - 1), 60)
        if seconds >= min(self._host.seconds_left(), _LONGEST_WAIT_SECONDS):
            raise failure.final_error
        self._host.log("note", str(failure))
        self._outage = failure.final_error if isinstance(failure.final_error, Unavailable) else None
        return seconds

    def _ask_once(self, request: Json, input_tokens: int, output_tokens: int, is_firm: bool) -> Reply:
        """Reserve budget and send once. An unsettled reservation stays charged, as it may be billed."""
        host = self._host
        host.sleep(0)
        try:
            reservation = host.reserve(
                input_tokens, output_tokens, caches_for_an_hour=self._client.caches_for_an_hour
            )
        except Interrupted as error:
            raise self._outage or error from None  # it was the retries that spent the budget
        granted = reservation.output_tokens
        limit = self.api.reply_limit(granted or output_tokens, is_needed=is_firm or bool(granted))
        try:
            reply = self._client.send(
                request, limit, min(host.silence_seconds, max(host.seconds_left(), 0) + 1)
            )
        except TimedOut:
            raise Crashed(f"The model was silent for {host.silence_seconds:g} s (silence_seconds).") from None
        except Unreachable as error:
            if not error.was_sent:
                reservation.refund()
            raise _Retryable(Unavailable(str(error))) from None
        except ProviderError as error:
            if error.fault is Fault.RATE_LIMIT:
                reservation.refund()
            elif error.is_unbilled:
                reservation.settle(Usage())
            if error.fault is Fault.REFUSAL:
                return Reply("", (), (), refusal=str(error))
            raise self._failure(error, had_reply_limit=bool(limit)) from None
        if reply.reported:
            reservation.settle(*reply.reported)
        return reply

    def _failure(self, error: ProviderError, *, had_reply_limit: bool) -> Exception:
        reason = str(error)
        if error.fault is Fault.OVERFLOW:
            return Rejected(reason, WindowTooSmall(reason), had_reply_limit=had_reply_limit)
        if error.fault is Fault.STALE_REASONING:
            return StaleReasoning(reason)
        if error.fault in (Fault.UNSUPPORTED, Fault.UNKNOWN) and self.api.adapt_to(reason):
            return _Adapted(reason)
        final_error = unavailable_for_fault(error.fault, reason, error.retry_after) or Crashed(reason)
        if error.may_be_too_large:
            return Rejected(reason, final_error, had_reply_limit=had_reply_limit)
        return _Retryable(final_error) if error.fault in _WORTH_RETRYING else final_error
