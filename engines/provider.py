"""What is shared by engines that are told which model to call, so that a lane can swap between them."""

import os
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, TypeVar
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field

from engines.contract import Engine, EngineSettings, GatewayAccess, Unavailable, Upstream

if TYPE_CHECKING:
    from engines.catalog import Catalog

_MODELS_NAMED = 5


def _address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError('must be a URL such as "http://127.0.0.1:11434/v1"')
    if parts.username or parts.password:
        raise ValueError("must not hold a login. Name the key's variable in api_key_env")
    if parts.query:
        raise ValueError(
            "must not have a query. For Azure, use https://RESOURCE.openai.azure.com/openai/v1, "
            "which needs no api-version"
        )
    return url.rstrip("/")


def _variable(name: str) -> str:
    if not name.isidentifier():
        raise ValueError("must be the name of an environment variable, not the key itself")
    return name


def _effort(word: str) -> str:
    """Check `effort`. Providers keep adding levels, so any single word is passed on."""
    if not (word.isascii() and word.isalpha()):
        raise ValueError('must be one word, such as "low", "medium" or "high"')
    return word


Address = Annotated[str, AfterValidator(_address)]
AnyCase = BeforeValidator(lambda word: str(word).lower())


class EndpointSettings(EngineSettings):
    """Where a model is served, and the variable with its key."""

    api: Annotated[Literal["openai", "responses", "anthropic"], AnyCase] = "openai"
    base_url: Address | None = None
    api_key_env: Annotated[str, AfterValidator(_variable)] | None = None

    @property
    def host(self) -> str:
        if self.base_url:
            return urlsplit(self.base_url).netloc
        return "api.anthropic.com" if self.api == "anthropic" else "api.openai.com"

    @property
    def api_root(self) -> str:
        """The address under which the API's paths lie. Anthropic's is given with or without its /v1."""
        base_url = self.base_url or f"https://{self.host}/v1"
        return f"{base_url.removesuffix('/v1')}/v1" if self.api == "anthropic" else base_url

    def headers(self, environment: Mapping[str, str]) -> dict[str, str]:
        key = self.key(environment)
        if self.api == "anthropic":
            return {"anthropic-version": "2023-06-01", **({"x-api-key": key} if key else {})}
        return {"Authorization": f"Bearer {key}"} if key else {}

    def key(self, environment: Mapping[str, str]) -> str | None:
        """Return the API key, or None if the lane names none. Raises `Unavailable` if it is unusable.

        It is read in the worker, so the variable need not be in `pass_env`.
        """
        name = self.api_key_env
        if name is None:
            return None
        key = (environment.get(name) or os.environ.get(name, "")).strip()
        if not key:
            raise Unavailable(f"api_key_env names {name}, which is not set. Export it, or remove the setting")
        if not (key.isascii() and key.isprintable()):
            raise Unavailable(f"{name} has a line break or another character that no key has. Set it again")
        return key

    def upstream(self, environment: Mapping[str, str]) -> Upstream | None:
        """Return the lane's own endpoint, or None if it names neither an address nor a key."""
        key = self.key(environment)
        login = {"x-api-key": f"{key}"} if self.api == "anthropic" else {"Authorization": f"Bearer {key}"}
        if key:
            return Upstream(self.api_root, [key], login)
        return Upstream(self.api_root, [], {}) if self.base_url else None

    def variables_for(self, gateway: GatewayAccess | None) -> dict[str, str]:
        """Return the variables from which the API's official libraries take their address and key."""
        if gateway is None:
            return {}
        if self.api == "anthropic":
            return {"ANTHROPIC_BASE_URL": gateway.url, "ANTHROPIC_API_KEY": gateway.token}
        return {"OPENAI_BASE_URL": f"{gateway.url}/v1", "OPENAI_API_KEY": gateway.token}


class ProviderSettings(EndpointSettings):
    model: str | None = Field(None, min_length=1)
    effort: Annotated[str, AnyCase, AfterValidator(_effort)] | None = None
    max_retries: int = Field(5, ge=0)


E = TypeVar("E", bound=EndpointSettings)
S = TypeVar("S", bound=ProviderSettings)


class GatewayEngine(Engine[E]):
    """Its program chooses its own model. With an endpoint, the program goes through the gateway."""

    @property
    def provider(self) -> str | None:
        return self.settings.host if self.settings.base_url or self.settings.api_key_env else None

    def preflight(self, environment: Mapping[str, str]) -> None:
        self.settings.key(environment)

    def upstream(self, environment: Mapping[str, str]) -> Upstream | None:
        return self.settings.upstream(environment)


class ProviderEngine(Engine[S]):
    streams = True
    reports: ClassVar[Literal["nothing", "tokens", "cost"]] = "tokens"

    @property
    def provider(self) -> str:
        return self.settings.host

    @property
    def model(self) -> str | None:
        model = self.settings.model
        return None if not model or self._is_own_alias(model) else model

    def preflight(self, environment: Mapping[str, str]) -> None:
        self.settings.key(environment)

    def probe(self, environment: Mapping[str, str]) -> str | None:
        """Check the key and the model by listing the models, which every API does free of charge."""
        settings = self.settings
        if not (settings.key(environment) or settings.base_url):
            return None  # the program has a login of its own
        with self._catalog(environment) as catalog:
            if not catalog.models:
                return f"{settings.host} answers, but lists no models, so the key and the model are unchecked"
            if not settings.model or self._is_own_alias(settings.model):
                return f"{settings.host} answers"
            if catalog.omits_deployments:
                return f"{settings.host} answers, but does not list deployments, so the model is unchecked"
            model = catalog.find(settings.model)
            if model is None or model.is_retired:
                verdict = "has retired" if model else "does not list"
                others = ", ".join(catalog.suggestions()[:_MODELS_NAMED]) or "no model that can call tools"
                raise Unavailable(
                    f"{settings.host} {verdict} {settings.model}. Set `model`. It offers {others}"
                )
        remark = ", which is deprecated" if model.is_deprecated else ""
        return f"{settings.host} lists {settings.model}{remark}"

    def models(self, environment: Mapping[str, str]) -> list[str]:
        with self._catalog(environment) as catalog:
            return catalog.suggestions()

    def _is_own_alias(self, model: str) -> bool:
        """Return whether the engine's own program turns this name into a model's."""
        return False

    @contextmanager
    def _catalog(self, environment: Mapping[str, str]) -> Iterator["Catalog"]:
        # These are slow to import, and every command reads the lanes' settings.
        from engines.catalog import Catalog
        from engines.transport import Transport

        with closing(Transport(self.settings.headers(environment))) as transport:
            yield Catalog(transport, self.settings.api_root)
