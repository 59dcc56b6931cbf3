"""The ways in which real providers depart from the plain APIs, for `ScriptedModel.provider`.

Each follows the provider's documents, or replies that its users have published. None was run for real.
"""

from dataclasses import dataclass, field, replace

CLOUD_KEY = "cloud-key-0123456789"
THINKING_TOKENS = 5_000


def _error(status, message, **fields):
    return {"status": status, "body": {"error": {"message": message, **fields}}}


def _usage_if_asked(events, request):
    """Chat Completions sends a stream's usage only on request."""
    is_asked = request.get("stream_options", {}).get("include_usage")
    return [event for event in events if is_asked or event == "[DONE]" or event.get("choices") != []]


@dataclass(frozen=True)
class Provider:
    root: str = "/v1"
    login: tuple = ()  # the header that it demands, and its value
    models: list = field(default_factory=list)
    objection: object = lambda request: None  # gives the fields of the `Step` that refuses a request
    overflow: object = lambda size, window: _error(
        400, f"prompt is too long: {size} tokens > {window} maximum"
    )
    usage: object = lambda usage, request: usage
    stream: object = _usage_if_asked

    def usual_path(self, path):
        return path.replace(self.root, "/v1", 1)

    def refusal_of(self, path, headers):
        if self.login and not path.startswith(f"{self.root}/"):
            return _error(404, "Resource not found")
        if self.login and headers.get(self.login[0]) != self.login[1]:
            return _error(401, "Request had invalid authentication credentials.")
        return None


def _refuses_max_tokens(request):
    if "max_tokens" in request:
        advice = "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
        return _error(400, f"Unsupported parameter: {advice}", code="unsupported_parameter")
    return None


def _forbids_newer_fields(request):
    detail = [
        {"type": "extra_forbidden", "loc": ["body", name], "msg": "Extra inputs are not permitted"}
        for name in ("max_completion_tokens", "stream_options")
        if name in request
    ]
    return detail and {"status": 422, "body": {"object": "error", "message": {"detail": detail}}}


def _limits_replies(request):
    if request.get("max_tokens", 1) > 8192:
        return _error(400, "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]")
    return None


def _usage_in_last_choice(events, request):
    *others, last, usage, done = events
    return [*others, {**last, "choices": [{**last["choices"][0], "usage": usage["usage"]}]}, done]


def _usage_in_last_chunk(events, request):
    *others, last, usage, done = events
    return [*others, {**last, "usage": usage["usage"]}, done]


def _usage_in_every_chunk(events, request):
    *chunks, usage, done = events
    return [*({**chunk, "usage": usage["usage"]} for chunk in chunks), done]


def _thinking_in_total(usage, request):
    return usage | {"total_tokens": usage["total_tokens"] + THINKING_TOKENS}


def _thinking_and_cost(usage, request):
    details = {"completion_tokens_details": {"reasoning_tokens": THINKING_TOKENS}}
    return _thinking_in_total(usage, request) | details | {"cost_in_usd_ticks": 2_500_000_000}


def _all_written_to_cache(usage, request):
    tokens = usage["input_tokens"]
    for_an_hour = tokens if request.get("cache_control", {}).get("ttl") == "1h" else 0
    kinds = {"ephemeral_1h_input_tokens": for_an_hour, "ephemeral_5m_input_tokens": tokens - for_an_hour}
    return usage | {"input_tokens": 0, "cache_creation_input_tokens": tokens, "cache_creation": kinds}


PLAIN = Provider()
CLAUDE = Provider(usage=_all_written_to_cache)
DEEPSEEK = Provider(objection=_limits_replies)  # it ignores `max_completion_tokens`
GEMINI = Provider(usage=_thinking_in_total, stream=_usage_in_every_chunk)
GLM = Provider(overflow=lambda size, window: _error(400, "Prompt exceeds max length", code="1261"))
MISTRAL = Provider(objection=_forbids_newer_fields, stream=_usage_in_last_chunk)
MOONSHOT = Provider(usage=lambda usage, request: usage | {"cached_tokens": 60}, stream=_usage_in_last_choice)
OPENAI_REASONING = Provider(objection=_refuses_max_tokens)
XAI = Provider(usage=_thinking_and_cost)
# These two are made up, for the words that no list has.
NEWER_NAME_ONLY = Provider(
    objection=lambda request: "max_tokens" in request and _error(400, "Unknown field max_tokens")
)
UNHEARD_OF = Provider(overflow=lambda size, window: _error(400, "That is more than we can read"))

_BEARER = "Authorization", f"Bearer {CLOUD_KEY}"
AZURE = Provider("/openai/v1", _BEARER, [{"id": "gpt-4o", "lifecycle_status": "generally-available"}])
BEDROCK = Provider("/openai/v1", _BEARER)
BEDROCK_CLAUDE = Provider("/anthropic/v1", ("x-api-key", CLOUD_KEY))
VERTEX = replace(GEMINI, root="/v1/projects/p/locations/global/endpoints/openapi", login=_BEARER)
