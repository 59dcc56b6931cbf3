"""The lane that `init` proposes. Model names age, so one always comes from the user or from the endpoint."""

import os
import shutil
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from dispatcher.config import Lane
from dispatcher.config.validation import load_plugin
from dispatcher.errors import UsageError
from engines.contract import Unavailable


@dataclass(frozen=True)
class ProposedLane:
    name: str
    engine: str = "native"
    api: str = "openai"
    base_url: str = ""
    key: str | None = None  # the variable's name
    model: str = ""
    listed: tuple[str, ...] = ()  # the endpoint's models, if `model` is the first of them
    trouble: str | None = None  # why there is no model

    @property
    def login_hosts(self) -> list[str]:
        """The hosts that an agent reaches by itself, with its own login."""
        return list(load_plugin("dispatcher.engines", self.engine, "engine").login_hosts)


_HOSTED = (
    ProposedLane("claude", api="anthropic", base_url="https://api.anthropic.com", key="ANTHROPIC_API_KEY"),
    ProposedLane("openrouter", base_url="https://openrouter.ai/api/v1", key="OPENROUTER_API_KEY"),
    ProposedLane("openai", api="responses", base_url="https://api.openai.com/v1", key="OPENAI_API_KEY"),
)
# A key that comes with one of these belongs to that address, and is not sent to the provider's own.
_ADDRESS_VARIABLES = {"claude": "ANTHROPIC_BASE_URL", "openai": "OPENAI_BASE_URL"}
_AGENTS = {"claude": "claude-code", "codex": "codex"}  # each program, and its engine
_OLLAMA_PORT = 11434


def propose_lane(model: str | None, base_url: str | None) -> ProposedLane:
    """Choose the address given, a provider whose key is set, an installed agent, or Ollama, in that order."""
    if base_url:
        host = urlsplit(base_url).hostname
        known = (lane for lane in _HOSTED if urlsplit(lane.base_url).hostname == host)
        lane = next(known, ProposedLane("local", base_url=base_url))
    elif hosted := next((lane for lane in _HOSTED if os.environ.get(lane.key or "")), None):
        address = os.environ.get(_ADDRESS_VARIABLES.get(hosted.name, ""))
        lane = replace(hosted, base_url=address or hosted.base_url)
    elif not model and (agents := installed_agents()):
        return agents[0]
    else:
        lane = ProposedLane("local", base_url=_ollama_address())
    return replace(lane, model=model) if model else _with_listed_model(lane)


def installed_agents() -> list[ProposedLane]:
    """Return a lane for each agent on PATH. It uses the agent's own login, so a subscription will do."""
    return [ProposedLane(engine, engine) for program, engine in _AGENTS.items() if shutil.which(program)]


def _ollama_address() -> str:
    """Return Ollama's base URL from OLLAMA_HOST, which may lack its scheme and its port."""
    host = os.environ.get("OLLAMA_HOST", "").strip().rstrip("/") or "127.0.0.1"
    if "://" in host:
        return f"{host}/v1"
    return f"http://{host}/v1" if ":" in host else f"http://{host}:{_OLLAMA_PORT}/v1"


def _with_listed_model(lane: ProposedLane) -> ProposedLane:
    """Return the lane with the first model that its endpoint lists, or with the reason that there is none."""
    options = {"api": lane.api, "base_url": lane.base_url, "api_key_env": lane.key, "model": ""}
    try:
        listed = Lane(engine=lane.engine, options=options).build_engine(lane.name).models({})
    except (Unavailable, UsageError) as error:
        return replace(lane, trouble=str(error))
    if not listed:
        return replace(lane, trouble=f"{lane.base_url} lists no model that could call tools")
    return replace(lane, model=listed[0], listed=tuple(listed))
