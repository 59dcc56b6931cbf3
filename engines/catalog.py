"""What an endpoint says of its models: which there are, and how large a window it gives one."""

import contextlib
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cached_property
from typing import Any
from urllib.parse import quote

from pydantic import BaseModel, ValidationError

from engines.contract import Unavailable
from engines.transport import TimedOut, Transport, Unreachable

_SECONDS = 10
_MOST_PAGES = 20
# Most lists do not say what a model can do, and then its name is all there is to go by.
_NOT_FOR_CHAT = re.compile(
    r"embed|rerank|whisper|transcribe|tts|audio|realtime|image|dall-e|sora|moderation|guard|search|davinci|babbage"
)
_UNUSUAL_SIZE = re.compile(r"\b(nano|mini|lite|haiku|pro|preview|chat)\b|:(free|batch)$")


class _Limits(BaseModel):
    context_length: int | None = None  # OpenRouter's top provider
    n_ctx: int | None = None  # llama.cpp, for one slot. Its `n_ctx_train` is not what it serves


class Model(BaseModel):
    """An entry in an endpoint's list of models. Each provider fills in different fields."""

    id: str
    aliases: list[str] | None = None
    owned_by: str | None = None
    created: float | None = None
    lifecycle: str | None = None  # Anthropic
    lifecycle_status: str | None = None  # Azure
    shutdown_date: str | None = None  # OpenAI
    expiration_date: str | None = None  # OpenRouter
    supported_parameters: list[str] | None = None  # OpenRouter
    max_model_len: int | None = None  # vLLM
    context_length: int | None = None  # OpenRouter, Together
    context_window: int | None = None  # Groq
    max_context_length: int | None = None  # Mistral
    max_input_tokens: int | None = None  # Anthropic
    top_provider: _Limits | None = None
    meta: _Limits | None = None

    @property
    def window(self) -> int | None:
        served = self.meta or _Limits()
        top = self.top_provider or _Limits()
        sizes = [self.max_model_len, self.context_length, self.context_window, self.max_context_length]
        sizes += [self.max_input_tokens, served.n_ctx, top.context_length]
        return min((size for size in sizes if size and size > 0), default=None)

    @property
    def last_day(self) -> str | None:
        return self.shutdown_date or self.expiration_date

    @property
    def is_retired(self) -> bool:
        today = datetime.now(UTC).date().isoformat()
        return self.lifecycle == "retired" or (self.last_day is not None and self.last_day[:10] <= today)

    @property
    def is_deprecated(self) -> bool:
        return self.lifecycle == "deprecated" or self.last_day is not None

    def answers_to(self, name: str) -> bool:
        """Return whether `name` means this model.

        Ollama adds ":latest" to a name, Google "models/" and Anthropic a date. OpenRouter takes routing
        suffixes.
        """
        name = re.sub(r":(nitro|floor|online|exacto)$", "", name)
        short = re.sub(r"^models/|:latest$|-\d{8}$", "", self.id)
        return name in (self.id, short, *(self.aliases or ()))


class Catalog:
    def __init__(self, transport: Transport, api_root: str) -> None:
        """`api_root` is the address under which the API's paths lie. It usually ends in /v1."""
        self._transport = transport
        self._api_root = api_root
        self._server = api_root.removesuffix("/v1")

    @cached_property
    def models(self) -> list[Model]:
        """The server's models, if it lists any. Raises `Unavailable` if it is down or refuses the key."""
        models = []
        for entry in self._entries():
            with contextlib.suppress(ValidationError):
                models.append(Model.model_validate(entry))
        return models

    @property
    def omits_deployments(self) -> bool:
        """Whether this is Azure's list of what could be deployed. A request names a deployment instead."""
        return any(model.lifecycle_status for model in self.models)

    def find(self, name: str) -> Model | None:
        """Return the model of this name, or None. A llama.cpp server with one model accepts any name."""
        if len(self.models) == 1 and self.models[0].owned_by == "llamacpp":
            return self.models[0]
        matching = [model for model in self.models if model.answers_to(name)]
        return min(matching, key=lambda model: (model.id != name, model.is_retired), default=None)

    def suggestions(self) -> list[str]:
        """Return the models that could do a coding task, the likeliest choice first.

        That is the newest of ordinary size that is not deprecated. OpenRouter's Claude models come first.
        """
        usable = [
            model
            for model in self.models
            if not (model.is_retired or _NOT_FOR_CHAT.search(model.id.lower()))
            and "tools" in (model.supported_parameters or ["tools"])
        ]

        def rank(model: Model) -> tuple[bool, bool, bool, float]:
            is_unusual = _UNUSUAL_SIZE.search(model.id) is not None
            return (
                model.is_deprecated,
                is_unusual,
                not model.id.startswith("anthropic/"),
                -(model.created or 0),
            )

        return [model.id for model in sorted(usable, key=rank)]  # Anthropic's own list has the newest first

    def window(self, name: str, *, load_seconds: float = 0) -> int | None:
        """Return the window that the server gives the model, or None if it does not say.

        Ollama settles it only when it loads the model. With `load_seconds`, it is asked to load it now.
        """
        try:
            model = self.find(name)
        except Unavailable:
            return None
        if model and model.window:
            return model.window
        if model and model.owned_by in ("openai", "system"):  # OpenAI has no other address to ask
            return None
        match self._ask("/props"):
            case {"default_generation_settings": {"n_ctx": int(tokens)}} if tokens > 0:
                return tokens
        return self._ollama_window(name, load_seconds)

    def _ollama_window(self, name: str, load_seconds: float) -> int | None:
        running = self._ask("/api/ps")
        if not (isinstance(running, dict) and "models" in running):
            return None
        if load_seconds:  # even if it is loaded, since another client may have chosen another window
            self._ask("/api/generate", {"model": name}, load_seconds)
            running = self._ask("/api/ps") or running
        for entry in running.get("models") or ():
            match entry:
                case {"name": str(loaded), "context_length": int(tokens)} if tokens > 0:
                    if Model(id=loaded.lower()).answers_to(name.lower()):
                        return tokens
        match self._ask("/api/show", {"model": name}):
            case {"parameters": str(text)} if setting := re.search(r"^num_ctx\s+(\d+)", text, re.MULTILINE):
                return int(setting[1])
        return None

    def _ask(self, path: str, body: dict[str, Any] | None = None, timeout: float = _SECONDS) -> Any:
        """Return the answer from an address that only some servers have, or None."""
        url = self._server + path
        try:
            response = self._transport.post(url, body, timeout) if body else self._transport.get(url, timeout)
        except (Unreachable, TimedOut):
            return None
        return response.body if response.status == 200 and isinstance(response.body, dict) else None

    def _entries(self) -> Iterator[Any]:
        url = first_page = f"{self._api_root}/models"
        for _ in range(_MOST_PAGES):
            try:
                response = self._transport.get(url, _SECONDS)
            except (Unreachable, TimedOut) as error:
                raise Unavailable(str(error)) from None
            if response.status in (401, 402, 403, 502, 503, 504):
                raise Unavailable(f"{url} answered {response.status}: {str(response.body)[:200]}")
            match response.body if response.status == 200 else None:
                case {"data": [*entries], "has_more": True, "last_id": str(last)}:
                    yield from entries
                    url = f"{first_page}?after_id={quote(last)}"
                case {"data": [*entries]} | [*entries]:
                    yield from entries
                    return
                case _:
                    return
