"""What is shared by engines that are told which model to call, so that a lane can swap between them."""

import os
from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal, TypeVar
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field

from engines.contract import Engine, EngineSettings, Limited, Unavailable


def _address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError('must be a URL such as "http://127.0.0.1:11434/v1"')
    if parts.username or parts.password:
        raise ValueError("must not hold a login. Name the key's variable in api_key_env")
    return url.rstrip("/")


def _variable(name: str) -> str:
    if not name.isidentifier():
        raise ValueError("must be the name of an environment variable, not the key itself")
    return name


Address = Annotated[str, AfterValidator(_address)]
AnyCase = BeforeValidator(lambda word: str(word).lower())


class ProviderSettings(EngineSettings):
    api: Annotated[Literal["openai", "anthropic"], AnyCase] = "openai"
    base_url: Address | None = None
    model: str | None = Field(None, min_length=1)
    api_key_env: Annotated[str, AfterValidator(_variable)] | None = None
    max_retries: int = Field(5, ge=0)

    @property
    def host(self) -> str:
        return urlsplit(self.base_url).netloc if self.base_url else f"api.{self.api}.com"

    def key(self, environment: Mapping[str, str]) -> str | None:
        """Read in the worker, so the variable need not be in `pass_env`."""
        name = self.api_key_env
        if name is None:
            return None
        if key := (environment.get(name) or os.environ.get(name, "")).strip():
            return key
        raise Unavailable(f"api_key_env names {name}, which is not set. Export it, or remove the setting")


S = TypeVar("S", bound=ProviderSettings)


class ProviderEngine(Engine[S]):
    streams = True
    reports: ClassVar[Literal["nothing", "tokens", "cost"]] = "tokens"

    @property
    def provider(self) -> str:
        return self.settings.host

    def preflight(self, environment: Mapping[str, str]) -> None:
        self.settings.key(environment)

    def probe(self, environment: Mapping[str, str]) -> str | None:
        """Both APIs list their models for nothing, and check the key when they do."""
        import requests  # slow to import, and every command reads the lanes' settings

        settings, key = self.settings, self.settings.key(environment)
        if not (key or settings.base_url):
            return None  # the program has a login of its own
        base_url = settings.base_url or f"https://{settings.host}/v1"
        url = (
            f"{base_url.removesuffix('/v1')}/v1/models"
            if settings.api == "anthropic"
            else f"{base_url}/models"
        )
        try:
            answer = requests.get(
                url, headers=login(settings.api, key), auth=lambda r: r, timeout=15, allow_redirects=False
            )
        except requests.RequestException as error:
            raise Unavailable(f"cannot reach {url}: {root_cause(error)}") from None
        if answer.status_code in (401, 402, 403, 502, 503, 504):
            raise Unavailable(f"{url} answered {answer.status_code}: {answer.text[:200]}")
        if not answer.ok:
            return f"{settings.host} answers, but lists no models, so the key and the model are unchecked"
        is_listed = not settings.model or settings.model in answer.text
        return f"{settings.host} answers" + ("" if is_listed else f", but does not list {settings.model}")


def login(api: str, key: str | None) -> dict[str, str]:
    if api == "anthropic":
        return {"anthropic-version": "2023-06-01", **({"x-api-key": key} if key else {})}
    return {"Authorization": f"Bearer {key}"} if key else {}


def root_cause(error: BaseException) -> BaseException:
    """Such as "Connection refused", from under the layers that requests and urllib3 wrap it in."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return error


def trouble(status: int | None, reason: str, retry_after: float | None = None) -> Unavailable | None:
    """What an HTTP status from a provider says of the account or the lane. None if it may be this item's."""
    if status in (401, 402, 403, 429):
        return Limited(reason, retry_after)
    if status in (301, 302, 307, 308, 404, 405, 408, 409, 502, 503, 504, 529):
        return Unavailable(reason, retry_after)
    return None
