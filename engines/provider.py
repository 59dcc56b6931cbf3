"""What is shared by engines that are told which model to call, so that a lane can swap between them."""

import os
from collections.abc import Mapping
from typing import Annotated, Literal, TypeVar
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

    @property
    def provider(self) -> str:
        return self.settings.host

    def preflight(self, environment: Mapping[str, str]) -> None:
        self.settings.key(environment)


def trouble(status: int | None, reason: str, retry_after: float | None = None) -> Unavailable | None:
    """What an HTTP status from a provider says of the account or the lane. None if it may be this item's."""
    if status in (401, 402, 403, 429):
        return Limited(reason, retry_after)
    if status in (301, 302, 307, 308, 404, 405, 408, 409, 502, 503, 504, 529):
        return Unavailable(reason, retry_after)
    return None
