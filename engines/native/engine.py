"""The loop: ask the model, run its tools, report, obey."""

import re
from contextlib import closing
from pathlib import Path
from typing import Annotated

from jinja2 import Template
from pydantic import Field

from engines.contract import Brief, Deliver, Host, Iteration, Stop
from engines.instructions import instructions
from engines.native.background import Background
from engines.native.bench import Bench
from engines.native.context import Context, WindowTooSmall
from engines.native.conversation import Conversation
from engines.native.endpoint import Endpoint, EndpointSettings
from engines.native.guard import Kind
from engines.native.hands import Hands
from engines.provider import AnyCase, ProviderEngine

_SYSTEM: Template = Template(
    Path(__file__).with_name("system.j2").read_text(encoding="utf-8"), trim_blocks=True
)


class NativeSettings(EndpointSettings):
    context_tokens: int = Field(128_000, ge=1)
    max_output_tokens: int | None = Field(None, ge=1)
    command_lifetime_seconds: float = Field(1800, gt=0)
    allow: tuple[Annotated[Kind, AnyCase], ...] = ()
    deny: tuple[re.Pattern[str], ...] = ()


class NativeEngine(ProviderEngine[NativeSettings]):
    Settings = NativeSettings

    def run(self, brief: Brief, host: Host) -> None:
        settings = self.settings
        # A character for each token of the window is about a quarter of it.
        guidance = host.redact(instructions(host.worktree))[: settings.context_tokens]
        with (
            closing(Endpoint(settings, host)) as endpoint,
            closing(Background(host, settings.command_lifetime_seconds)) as background,
        ):
            bench = Bench(host, background, settings.allow, settings.deny)
            hands = Hands(bench, read_only=brief.read_only)
            system = _SYSTEM.render(instructions=guidance, read_only=brief.read_only)
            talk = Conversation(system, brief.text, hands.tools.specs)
            context = Context(
                talk, endpoint, bench.outputs, host, settings.context_tokens, settings.max_output_tokens
            )
            while True:
                try:
                    reply = context.ask()
                except WindowTooSmall as error:
                    host.report(Iteration(text=str(error), count=0, failure="BudgetExhausted"))
                    return
                step, iteration = hands.carry_out(reply, context.output_limit, context.compactions)
                talk.steps.append(step)
                match host.report(iteration):
                    case Stop():
                        return
                    case Deliver(message):
                        step.told.append(message)
