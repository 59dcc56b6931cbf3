"""The loop: ask the model, run its tools, report, obey."""

from contextlib import closing
from pathlib import Path

from jinja2 import Template

from engines.contract import Brief, Deliver, Host, Iteration, Stop
from engines.instructions import instructions
from engines.native.background import Background
from engines.native.bench import Bench
from engines.native.context import Context, WindowTooSmall
from engines.native.conversation import Conversation
from engines.native.endpoint import Endpoint
from engines.native.hands import Hands
from engines.native.settings import NativeSettings

_SYSTEM: Template = Template(
    Path(__file__).with_name("system.j2").read_text(encoding="utf-8"), trim_blocks=True
)


def work(settings: NativeSettings, brief: Brief, host: Host) -> None:
    # A character for each token of the window is about a quarter of it.
    guidance = host.redact(instructions(host.worktree))[: settings.context_tokens]
    system = _SYSTEM.render(instructions=guidance, read_only=brief.read_only)
    with (
        closing(Endpoint(settings, host)) as endpoint,
        closing(Background(host, settings.command_lifetime_seconds)) as background,
    ):
        bench = Bench(host, background, settings.allow, settings.deny)
        hands = Hands(bench, read_only=brief.read_only)
        talk = Conversation(system, brief.text, hands.tools.specs)
        context = Context(talk, endpoint, bench.outputs, host, settings)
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
                    step.told.append(hands.cut_to_fit(message, context.output_limit))
