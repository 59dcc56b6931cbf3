"""The loop: ask the model, run its tools, report, obey."""

import json
import os
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from jinja2 import Template
from pydantic import BeforeValidator, Field, field_validator

from engines.contract import Brief, Deliver, Engine, EngineSettings, Host, Iteration, Stop, Unavailable
from engines.native.anthropic import Messages
from engines.native.conversation import Api, Call, Json, Reply, Result, user_message
from engines.native.endpoint import Endpoint
from engines.native.openai import ChatCompletions
from engines.native.tools import TOOLS, ToolError, execute, inside

_SYSTEM: Template = Template(
    Path(__file__).with_name("system.j2").read_text(encoding="utf-8"), trim_blocks=True
)
_INSTRUCTION_CHARACTERS = 40_000
_CUT_OFF = "Your reply was cut off at the length limit, so none of it was run. Go on in smaller steps."


class NativeSettings(EngineSettings):
    api: Annotated[Literal["openai", "anthropic"], BeforeValidator(lambda api: str(api).lower())] = "openai"
    base_url: str
    model: str = Field(min_length=1)
    api_key_env: str | None = None
    max_output_tokens: int | None = Field(None, ge=1)
    max_retries: int = Field(5, ge=0)

    @field_validator("base_url")
    @classmethod
    def _is_an_address(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError('must be a URL such as "http://127.0.0.1:11434/v1"')
        if parts.username or parts.password:
            raise ValueError("must not hold a login. Name the key's variable in api_key_env")
        return url.rstrip("/")

    @field_validator("api_key_env")
    @classmethod
    def _is_a_name(cls, name: str) -> str:
        if not name.isidentifier():
            raise ValueError("must be the name of an environment variable, not the key itself")
        return name


class NativeEngine(Engine[NativeSettings]):
    Settings = NativeSettings

    def preflight(self, environment: Mapping[str, str]) -> None:
        self._key(environment)

    def run(self, brief: Brief, host: Host) -> None:
        settings = self.settings
        api: Api = Messages() if settings.api == "anthropic" else ChatCompletions()
        system, tools = _system_prompt(host.worktree), [tool.spec() for tool in TOOLS.values()]
        messages: list[Json] = [user_message(brief.text)]
        key = self._key(host.environment)
        with closing(Endpoint(api, settings.base_url, key, settings.max_retries, host)) as endpoint:
            while True:
                request = api.request(system, messages, tools, settings.max_output_tokens)
                reply = endpoint.ask({"model": settings.model, **request})
                host.charge(reply.usage)
                messages += [reply.message, *api.results(_act_on(reply, host))]
                if reply.truncated and not reply.calls:
                    messages.append(user_message(_CUT_OFF))

                actions = () if reply.truncated else tuple(map(_describe, reply.calls))
                match host.report(Iteration(actions, reply.text, not (reply.calls or reply.truncated))):
                    case Stop():
                        return
                    case Deliver(message):
                        messages.append(user_message(message))

    def _key(self, environment: Mapping[str, str]) -> str | None:
        """Read here, in the worker, so that the model's shell need never see it."""
        name = self.settings.api_key_env
        if name is None:
            return None
        if key := (environment.get(name) or os.environ.get(name, "")).strip():
            return key
        raise Unavailable(f"api_key_env names {name}, which is not set. Export it, or remove the setting")


def _act_on(reply: Reply, host: Host) -> list[Result]:
    if reply.text.strip():
        host.log("say", reply.text)
    if reply.truncated:  # half a file or half a command does more harm than none
        host.log("note", _CUT_OFF)
        return [Result(call, f"Error: {_CUT_OFF}", is_error=True) for call in reply.calls]
    results = []
    for call in reply.calls:
        host.log("call", _describe(call))
        results.append(execute(call, host))
        host.log("result", results[-1].text)
    return results


def _describe(call: Call) -> str:
    """The same for the same action, whatever the order of its arguments."""
    if not call.arguments:
        return call.name
    arguments = call.arguments
    if isinstance(arguments, dict):  # the path or command first, where a one-line display shows it
        arguments = dict(
            sorted(arguments.items(), key=lambda pair: (pair[0] not in ("path", "command"), pair[0]))
        )
    return f"{call.name} {json.dumps(arguments, ensure_ascii=False)}"


def _system_prompt(worktree: Path) -> str:
    for name in ("AGENTS.md", "CLAUDE.md"):
        with (
            suppress(ToolError, OSError),
            inside(worktree, name).open(encoding="utf-8-sig", errors="replace") as file,
        ):
            return _SYSTEM.render(name=name, instructions=file.read(_INSTRUCTION_CHARACTERS))
    return _SYSTEM.render()
