"""One ACP session.

The protocol shows tool calls and not model replies, so an iteration ends when no call is open. The
agent does not wait for the verdict, but a request for permission is answered only after all earlier
events have been handled. A message is delivered by cancelling the turn and prompting again.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable
from dataclasses import dataclass
from typing import Any, TypeVar

import acp
from acp import schema

from engines.contract import (
    ActionResult,
    Crashed,
    Deliver,
    GoOn,
    Host,
    Interrupted,
    Iteration,
    Limited,
    Program,
    Silent,
    Stop,
    Usage,
)
from engines.mcp_bridge import NAME, Bridge
from engines.programs import Json, receive, send
from engines.tools import action

T = TypeVar("T")
_AUTHENTICATION_REQUIRED = -32000
_PROVIDER_ERRORS = ("APIError", "ProviderAuthError")  # OpenCode's names. It gives no HTTP status
_TELLING_SILENCE_SECONDS = 120
_OVER = ("completed", "failed")
_HOPS = 10  # turns of the event loop in which the library gets a message to its handler


def converse(host: Host, program: Program, bridge: Bridge, brief: str) -> None:
    session = _Session(host, program, bridge)
    try:
        asyncio.run(session.run(brief))
    except acp.RequestError as error:
        reason = f"The agent answered with error {error.code}: {error}"
        name = error.data.get("errorName") if isinstance(error.data, dict) else None
        if error.code == _AUTHENTICATION_REQUIRED or name in _PROVIDER_ERRORS:
            raise Limited(reason, guessed=name == "APIError") from None
        raise Crashed(reason) from None
    # The protocol has no event for a rate limit, and OpenCode waits one out without a word.
    except Silent as error:
        raise Limited(f"{error} It may be waiting out a rate limit.", guessed=True) from None
    except Interrupted:
        if host.seconds_left() <= 0 and time.monotonic() - session.active_at >= _TELLING_SILENCE_SECONDS:
            raise Limited(
                "The clock ran out on a silent agent. It may be rate limited.", guessed=True
            ) from None
        raise


class _Transport:
    """Puts the library on a process that the host owns."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self.inbox: asyncio.Queue[Json] = asyncio.Queue()

    async def send(self, message: Json) -> None:
        send(self._program, message)

    async def receive(self) -> Json | None:
        return await self.inbox.get()

    async def close(self) -> None:
        """The host ends the process."""


@dataclass(frozen=True)
class _Request:
    options: list[schema.PermissionOption]
    chosen: asyncio.Future[str | None]


class _Client:
    """Only queues. The library swallows what a handler raises, and the host raises to end the run."""

    def __init__(self) -> None:
        self.events: deque[object] = deque()

    async def session_update(self, session_id: str, update: object, **_: Any) -> None:
        self.events.append(update)

    async def request_permission(
        self, session_id: str, tool_call: object, options: list[schema.PermissionOption], **_: Any
    ) -> schema.RequestPermissionResponse:
        self.events.append(request := _Request(options, asyncio.get_running_loop().create_future()))
        if option := await request.chosen:
            return schema.RequestPermissionResponse(
                outcome=schema.AllowedOutcome(outcome="selected", option_id=option)
            )
        return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))


@dataclass
class _Call:
    name: str
    arguments: object = None
    announced: bool = False


class _Session:
    def __init__(self, host: Host, program: Program, bridge: Bridge) -> None:
        self._host = host
        self._program = program
        self._bridge = bridge
        self._transport = _Transport(program)
        self._client = _Client()
        self._open: dict[str, _Call] = {}
        self._actions: list[str] = []
        self._results: list[ActionResult] = []
        self._text = self._unlogged = ""
        self._cost = 0.0
        self.active_at = time.monotonic()
        self._held: Deliver | Stop | None = None  # why this turn is being cancelled

    async def run(self, message: str) -> None:
        async with acp.connect_to_agent(self._client, self._transport) as self._agent:  # type: ignore[arg-type]
            await self._until(self._agent.initialize(acp.PROTOCOL_VERSION))
            command, *arguments = self._bridge.command
            tools = schema.McpServerStdio(name=NAME, command=command, args=arguments, env=[])
            session = await self._until(
                self._agent.new_session(str(self._host.worktree), mcp_servers=[tools])
            )
            self._id = session.session_id
            while isinstance(answer := await self._turn(message), Deliver):
                message = answer.message

    async def _turn(self, message: str) -> GoOn | Deliver | Stop:
        self._held, self._text = None, ""
        response = await self._until(
            self._agent.prompt(self._id, [schema.TextContentBlock(type="text", text=message)])
        )
        if usage := response.usage:
            cached = (usage.cached_read_tokens or 0) + (usage.cached_write_tokens or 0)
            self._host.charge(
                Usage(usage.input_tokens + cached, usage.output_tokens + (usage.thought_tokens or 0))
            )
        self._open.clear()
        if response.stop_reason == "refusal" and not self._held:
            reason = f"The model refused the task: {self._text or 'it gave no reason'}"
            return self._host.report(Iteration(text=reason, failure="ModelRefusal"))
        # Not by `stop_reason`: an agent may answer a cancel with "end_turn".
        return self._held or self._report(ended_turn=True)

    async def _until(self, request: Awaitable[T]) -> T:
        """Carry messages and handle events until the agent has answered."""
        task = asyncio.ensure_future(request)
        try:
            while True:
                for _ in range(_HOPS):
                    await asyncio.sleep(0)
                if self._client.events:
                    await self._handle(self._client.events.popleft())
                    self.active_at = time.monotonic()
                elif task.done():
                    return task.result()
                elif messages := receive(self._program, tool_running=bool(self._open)):
                    for message in messages:
                        self._transport.inbox.put_nowait(message)
                elif not self._held:
                    self._bridge.serve()
                if self._open:
                    self.active_at = time.monotonic()
        finally:
            task.cancel()

    async def _handle(self, event: object) -> None:
        match event:
            case _Request(options, chosen) if not chosen.done():
                allowing = sorted(
                    (o for o in options if o.kind.startswith("allow")), key=lambda o: o.kind != "allow_once"
                )
                chosen.set_result(allowing[0].option_id if allowing and not self._held else None)
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)):
                self._text += text
                self._unlogged += text
            case schema.UsageUpdate(cost=schema.Cost(currency="USD", amount=amount)) if amount > self._cost:
                # Agents say 0 for a model that they have no price for.
                self._host.charge(Usage(cost_usd=amount - self._cost))
                self._cost = amount
            case schema.ToolCallStart() | schema.ToolCallProgress() if not self._held:
                if self._follow(event) and not isinstance(answer := self._report(), GoOn):
                    self._held = answer
                    await self._agent.cancel(self._id)
                    if isinstance(answer, Stop):  # all that is left to hear is the usage
                        self._program.wind_down()

    def _follow(self, update: schema.ToolCallStart | schema.ToolCallProgress) -> bool:
        """True when this ends the last open call."""
        if isinstance(update, schema.ToolCallStart):
            self._open.setdefault(update.tool_call_id, _Call(update.title.removeprefix(f"{NAME}_")))
        if (call := self._open.get(update.tool_call_id)) is None:
            return False
        call.arguments = update.raw_input or call.arguments
        if not call.announced and update.status in ("in_progress", *_OVER):
            call.announced = True
            self._log_words()
            self._host.log("call", action(call.name, call.arguments))
        if update.status not in _OVER:
            return False
        blocks = (getattr(part, "content", None) for part in update.content or ())
        output = "\n".join(block.text for block in blocks if isinstance(block, schema.TextContentBlock))
        self._host.log("result", output)
        self._results.append(ActionResult.of(output, failed=_has_failed(update)))
        self._actions.append(action(call.name, call.arguments))
        del self._open[update.tool_call_id]
        return not self._open

    def _log_words(self) -> None:
        if self._unlogged.strip():
            self._host.log("say", self._unlogged)
        self._unlogged = ""

    def _report(self, *, ended_turn: bool = False) -> GoOn | Deliver | Stop:
        self._log_words()
        iteration = Iteration(tuple(self._actions), self._text, ended_turn, results=tuple(self._results))
        self._actions.clear()
        self._results.clear()
        self._text = ""
        return self._host.report(iteration)


def _has_failed(update: schema.ToolCallStart | schema.ToolCallProgress) -> bool:
    """OpenCode calls a failed command "completed", and gives its exit code apart."""
    match update.raw_output:
        case {"metadata": {"exit": code}} if code:
            return True
    return update.status == "failed"
