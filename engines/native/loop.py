"""The agent loop: ask the model, run its tool calls, report to the host, and follow its answer."""

from contextlib import closing
from functools import partial

from engines.catalog import Catalog
from engines.contract import Brief, Deliver, Host, Iteration, Stop, Unavailable
from engines.native.client import Client
from engines.native.compaction import Compactor
from engines.native.conversation import Conversation
from engines.native.endpoint import Endpoint, WindowTooSmall
from engines.native.settings import NativeSettings
from engines.native.system_prompt import system_prompt
from engines.native.tools.background import Background
from engines.native.tools.context import ToolContext
from engines.native.tools.executor import ToolExecutor
from engines.native.window import advice_on, served_window
from engines.transport import Transport

_START = "Start now, by calling a tool to read the code."  # or a small model answers the brief in prose


def work(settings: NativeSettings, brief: Brief, host: Host) -> None:
    """Set up the model client and the tools, and run the loop until the run is over."""
    with (
        closing(Transport(settings.headers(host.environment), partial(host.sleep, 0))) as transport,
        closing(Background(host, settings.command_lifetime_seconds)) as background,
    ):
        served = served_window(settings, Catalog(transport, settings.api_root), host)
        window = served or settings.context_tokens
        endpoint = Endpoint(Client(settings, transport), host, settings.max_retries)
        tool_context = ToolContext(host, background, settings)
        executor = ToolExecutor(tool_context, endpoint.api, read_only=brief.read_only)
        system_for = partial(system_prompt, brief, host)
        first_message = f"{brief.text.rstrip()}\n\n{_START}"
        conversation = Conversation(system_for(window), first_message, [*executor.tools.specs, *host.tools])
        compactor = Compactor(
            conversation, endpoint, tool_context.outputs, host, window, settings.max_output_tokens, system_for
        )
        try:
            _converse(compactor, executor, host)
        except WindowTooSmall as error:
            if served:  # the server's setting, which is no fault of the item
                raise Unavailable(f"{error}. {advice_on(served)}", guessed=True) from None
            host.report(Iteration(text=str(error), count=0, failure="BudgetExhausted"))


def _converse(compactor: Compactor, executor: ToolExecutor, host: Host) -> None:
    while True:
        reply = compactor.ask()
        if reply.refusal:
            reason = f"The model refused the task: {reply.refusal} {reply.text}".strip()
            host.report(Iteration(text=reason, failure="ModelRefusal"))
            return
        turn, iteration = executor.execute(reply, compactor.room_for_results, compactor.compactions)
        compactor.conversation.turns.append(turn)
        match host.report(iteration):
            case Stop():
                return
            case Deliver(message):
                turn.told.append(executor.deliver(message, compactor.room_for_results))
        executor.check_replies_are_usable()
