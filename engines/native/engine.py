"""The loop: ask the model, run its tools, report, obey."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from jinja2 import Template
from pydantic import Field

from engines.contract import Brief, Deliver, Host, Iteration, Stop
from engines.instructions import instructions
from engines.native.anthropic import Messages
from engines.native.conversation import Api, Call, Json, Reply, user_message
from engines.native.endpoint import Endpoint
from engines.native.openai import ChatCompletions
from engines.native.tools import TOOLS
from engines.provider import Address, ProviderEngine, ProviderSettings, login
from engines.tools import Result, action

_SYSTEM: Template = Template(
    Path(__file__).with_name("system.j2").read_text(encoding="utf-8"), trim_blocks=True
)
_CUT_OFF = "Your reply was cut off at the length limit, so none of it was run. Go on in smaller steps."


class NativeSettings(ProviderSettings):
    base_url: Address
    model: str = Field(min_length=1)
    max_output_tokens: int | None = Field(None, ge=1)


class NativeEngine(ProviderEngine[NativeSettings]):
    Settings = NativeSettings

    def run(self, brief: Brief, host: Host) -> None:
        settings = self.settings
        api: Api = Messages() if settings.api == "anthropic" else ChatCompletions()
        system, tools = host.redact(_SYSTEM.render(instructions=instructions(host.worktree))), TOOLS.specs
        messages: list[Json] = [user_message(brief.text)]
        headers = login(settings.api, settings.key(host.environment))
        with closing(Endpoint(api, settings.base_url, headers, settings.max_retries, host)) as endpoint:
            while True:
                request = api.request(system, messages, tools, settings.max_output_tokens)
                reply = endpoint.ask({"model": settings.model, **request})
                host.charge(reply.usage)
                messages += [reply.message, *api.results(list(_act_on(reply, host)))]
                if reply.truncated and not reply.calls:
                    messages.append(user_message(_CUT_OFF))

                actions = () if reply.truncated else tuple(action(c.name, c.arguments) for c in reply.calls)
                match host.report(Iteration(actions, reply.text, not (reply.calls or reply.truncated))):
                    case Stop():
                        return
                    case Deliver(message):
                        messages.append(user_message(message))


def _act_on(reply: Reply, host: Host) -> Iterator[tuple[Call, Result]]:
    if reply.text.strip():
        host.log("say", reply.text)
    if reply.truncated:  # half a file or half a command does more harm than none
        host.log("note", _CUT_OFF)
        yield from ((call, Result(f"Error: {_CUT_OFF}", is_error=True)) for call in reply.calls)
        return
    for call in reply.calls:
        host.log("call", action(call.name, call.arguments))
        result = TOOLS.run(call.name, call.arguments, host)
        host.log("result", result.text)
        yield call, result
