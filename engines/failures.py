"""What a provider's error means. The words decide before the status does, since a 400 can be any of these."""

import re
import time
from datetime import UTC, datetime
from enum import Enum, auto

from engines.contract import Limited, Unavailable

LONGEST_HOLD_SECONDS = 7 * 24 * 3600


class Fault(Enum):
    BAD_SAMPLE = auto()  # the server could not parse what the model wrote this time
    ACCOUNT = auto()  # a spend limit, a bill or a dead login, which no retry cures
    OVERFLOW = auto()  # the request is too long for the model
    STALE_REASONING = auto()  # reasoning that was sent back does not belong to this conversation
    REFUSAL = auto()  # a filter declined the content
    RATE_LIMIT = auto()
    OUTAGE = auto()
    UNSUPPORTED = auto()  # the lane's address, model or kind of request will never work
    SERVER_ERROR = auto()
    UNKNOWN = auto()


# In order: the first that matches counts. A bad sample is first because its error may quote the model.
_WORDS = {
    Fault.BAD_SAMPLE: r"tool_use_failed|output_parse_failed|malformed.function.call|failed to call a function"
    r"|(failed to parse|error parsing|could not parse) (the )?(tool|function|model|input at pos)"
    r"|tool.call (parsing|validation) failed|model (produced|generated) (an )?invalid",
    Fault.ACCOUNT: r"insufficient.(quota|credits?|balance|funds)|billing_(error|hard_limit|not_active)"
    r"|credit balance|(usage|spend|spending|key).limits?.(has been.)?(reached|exceeded)|more credits"
    r"|(reached|exceeded|hit) your [\w ]{0,40}(usage|spend|spending) (limit|cap)|budget.(has been )?exceeded"
    r"|api.key (is )?(not valid|expired)|invalid.(x-)?api.key"
    r"|(organization|account) has been (disabled|deactivated)",
    # The native engine tries a smaller request after any 400. These words name the outcome if that fails too.
    Fault.OVERFLOW: r"context[ _](length|window|size|limit)|request.too.large|(prompt|input) is too long"
    r"|maximum (model|prompt) length|input token count .{0,80} exceeds|prompt exceeds max",
    Fault.STALE_REASONING: r"bound to a different conversation|invalid .?signature.? in .?thinking"
    r"|thinking.? blocks .{0,60}cannot be modified|invalid_encrypted_content|Item with id 'rs_",
    Fault.REFUSAL: r"content.filter|content.(management.)?policy|invalid_prompt|\w_policy\b|policy_violation"
    r"|input was flagged",
    Fault.UNSUPPORTED: r"(does not|doesn't|do not) support|not supported|unsupported|only supported in"
    r"|(unknown|unrecognized|unexpected) (parameter|field|name|key|role|value|request argument)"
    r"|extra.(inputs|forbidden)|additional properties|invalid.value|input should be|roles must alternate"
    r"|enable-auto-tool-choice|--jinja|jinja exception|model.not.found|(invalid|not a valid|unknown) model"
    r"|decommissioned|maximum allowed number of output tokens|max_\w*tokens is too large",
    Fault.OUTAGE: r"overloaded|temporarily unavailable|try again later",
}
_PATTERNS = {fault: re.compile(words, re.IGNORECASE) for fault, words in _WORDS.items()}
_STATUSES = {
    Fault.ACCOUNT: (401, 402, 403),
    Fault.RATE_LIMIT: (429,),
    Fault.OVERFLOW: (413,),
    Fault.OUTAGE: (408, 409, 502, 503, 504, 529),
    Fault.UNSUPPORTED: (301, 302, 307, 308, 404, 405, 410, 415, 422, 501),
}
# For a program that passes on a provider's message without its status.
_WORDS_OF_STATUS = {
    401: r"unauthori[sz]ed|authenticat|\bapi.key\b|token (has |is )?(expired|invalid)|invalid.(\w+.)?token\b",
    402: r"payment required|\bbilling\b|\bquota\b|upgrade to plus",
    403: r"\bforbidden\b",
    429: r"rate.limit|too many requests|resource.(has been )?exhausted",
    503: r"cannot connect to|service unavailable|bad gateway",
}
_ACCESS_RESUMES = re.compile(r"regain access on (\d{4}-\d\d-\d\d) at (\d\d:\d\d) UTC")


def classify(status: int | None, words: str) -> Fault:
    """Return the kind of a failure, from its HTTP status and the provider's message and codes."""
    by_words = next((fault for fault, pattern in _PATTERNS.items() if pattern.search(words)), None)
    if not (status or by_words):
        status = next((n for n, said in _WORDS_OF_STATUS.items() if re.search(said, words, re.I)), None)
    by_status = next((fault for fault, statuses in _STATUSES.items() if status in statuses), None)
    if by_status is Fault.ACCOUNT and by_words is not Fault.REFUSAL:
        return by_status
    if by_status is Fault.RATE_LIMIT and by_words not in (Fault.ACCOUNT, Fault.OVERFLOW):
        return by_status
    return by_words or by_status or (Fault.SERVER_ERROR if status and status >= 500 else Fault.UNKNOWN)


def unavailable_for(status: int | None, reason: str, retry_after: float | None = None) -> Unavailable | None:
    """Return the exception that pauses the lane or account for an error. None if it may be the item's."""
    return unavailable_for_fault(classify(status, reason), reason, retry_after)


def unavailable_for_fault(fault: Fault, reason: str, retry_after: float | None) -> Unavailable | None:
    """Return the exception that pauses the lane or account for a fault, or None if it calls for none."""
    match fault:
        case Fault.ACCOUNT | Fault.RATE_LIMIT:
            return Limited(reason, retry_after or _seconds_until_access(reason))
        case Fault.OUTAGE | Fault.UNSUPPORTED:
            return Unavailable(reason, retry_after)
        case Fault.BAD_SAMPLE:
            return Unavailable(f"The server cannot read the model's tool calls. {reason}", guessed=True)
    return None


def _seconds_until_access(reason: str) -> float | None:
    """Return the seconds until a spend limit ends, if the message names the time, as Anthropic's does."""
    if not (match := _ACCESS_RESUMES.search(reason)):
        return None
    try:
        resumes_at = datetime.fromisoformat("T".join(match.groups())).replace(tzinfo=UTC)
        seconds = resumes_at.timestamp() - time.time()
    except ValueError:
        return None
    return min(seconds, LONGEST_HOLD_SECONDS) if seconds > 0 else None
