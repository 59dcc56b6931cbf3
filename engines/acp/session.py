"""One ACP session.

The protocol does not mark the end of a model's reply. So an iteration ends when no tool call is open, or when
a message without a call is followed by another, as a summary is. The agent does not wait for the verdict, but
a request for permission is answered only after all earlier events have been handled. A message is delivered
by cancelling the turn and prompting again.
"""

import asyncio
import json
import logging
import time
from collections import deque
from collections.abc import Awaitable
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any, TypeVar

import acp
from acp import schema
from pydantic import ValidationError

from engines.acp.tool_calls import Call
from engines.contract import (
    ActionResult,
    Answer,
    CacheWrites,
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
    Unavailable,
    Usage,
)
from engines.failures import Fault, classify, unavailable_for_fault
from engines.guard import GuardSettings, refusal_of
from engines.mcp_bridge import NAME, Bridge
from engines.programs import Json, receive, send
from engines.tools import action

T = TypeVar("T")
_AUTHENTICATION_REQUIRED = -32000
_OPENCODE_FAULTS = {"ProviderAuthError": Fault.ACCOUNT, "ContextOverflowError": Fault.OVERFLOW}
SUSPICIOUS_SILENCE_SECONDS = 120
_OPTIONS_BY_PREFERENCE = ("allow_once", "allow_always", "reject_once", "reject_always")
_EVENT_LOOP_TURNS = 10  # enough for the library to get a message to its handler

# The library would print a traceback, with the agent's words unredacted, for each update of a newer kind.
logging.getLogger("acp").addHandler(logging.NullHandler())


class NotStarted(Unavailable):
    """The agent failed before it was given the task. The cause is the lane's, unless it is in the files."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"The agent did not start. {reason}", guessed=True)


def converse(host: Host, program: Program, bridge: Bridge, guard: GuardSettings, brief: str) -> None:
    """Run a session until the host stops it. The agent's errors are raised as the contract's.

    The protocol has no event for a rate limit, and OpenCode waits one out without a word. So silence is taken
    for one, once the agent has had a reason to call its model.
    """
    session = _Session(host, program, bridge, guard)
    try:
        _run(session, host, brief)
    except Crashed as error:
        if not session.has_task:
            raise NotStarted(str(error)) from None
        if isinstance(error, Silent):
            raise Limited(f"{error} It may be waiting out a rate limit.", guessed=True) from None
        raise
    except Interrupted:
        if host.seconds_left() > 0 or time.monotonic() - session.active_at < SUSPICIOUS_SILENCE_SECONDS:
            raise
        if not session.has_task:
            raise NotStarted("The clock ran out while it was silent.") from None
        raise Limited("The clock ran out on a silent agent. It may be rate limited.", guessed=True) from None


def _run(session: "_Session", host: Host, brief: str) -> None:
    """Run a session, and raise the library's errors as the contract's."""
    try:
        asyncio.run(session.run(brief))
    except acp.RequestError as error:
        fault, reason = _diagnosis(error)
        if fault is not Fault.OVERFLOW:
            raise unavailable_for_fault(fault, reason, None) or Crashed(reason) from None
        host.report(Iteration(text=reason, count=0, failure="BudgetExhausted"))
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"])) or error.title
        raise Crashed(f"The agent's answer does not follow the protocol: {where}: {problem['msg']}") from None


def _diagnosis(error: acp.RequestError) -> tuple[Fault, str]:
    """Return the kind of an agent's error, and its description.

    The protocol has a code only for a missing login. Gemini CLI gives the HTTP status as the code, OpenCode
    gives none, and the adapter for Codex has the provider's words only in `data`.
    """
    data = f" {json.dumps(error.data, ensure_ascii=False)[:1500]}" if error.data else ""
    reason = f"The agent answered with error {error.code}: {error}{data}"
    if error.code == _AUTHENTICATION_REQUIRED:
        return Fault.ACCOUNT, f"{reason}\nLog in with the agent's own program, or give the lane its key."
    match error.data:
        case {"errorName": str(name)} if name in _OPENCODE_FAULTS:
            return _OPENCODE_FAULTS[name], reason
    return classify(error.code if error.code in range(400, 600) else None, reason), reason


class _Transport:
    """Connects the ACP library to a process that the host owns."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self.inbox: asyncio.Queue[Json] = asyncio.Queue()

    async def send(self, message: Json) -> None:
        send(self._program, message)

    async def receive(self) -> Json | None:
        return await self.inbox.get()

    async def close(self) -> None:
        """Do nothing, since the host ends the process."""


@dataclass(frozen=True)
class _Request:
    call: schema.ToolCallUpdate
    options: list[schema.PermissionOption]
    chosen: asyncio.Future[str | None]


class _Client:
    """Queues the agent's events, to be handled outside the library.

    The library swallows what a handler raises, and the host ends a run by raising.
    """

    def __init__(self) -> None:
        self.events: deque[object] = deque()

    async def session_update(self, session_id: str, update: object, **_: Any) -> None:
        self.events.append(update)

    async def request_permission(
        self,
        session_id: str,
        tool_call: schema.ToolCallUpdate,
        options: list[schema.PermissionOption],
        **_: Any,
    ) -> schema.RequestPermissionResponse:
        request = _Request(tool_call, options, asyncio.get_running_loop().create_future())
        self.events.append(request)
        if option := await request.chosen:
            return schema.RequestPermissionResponse(
                outcome=schema.AllowedOutcome(outcome="selected", option_id=option)
            )
        return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))


class _Session:
    def __init__(self, host: Host, program: Program, bridge: Bridge, guard: GuardSettings) -> None:
        self._guard = guard
        self._host = host
        self._program = program
        self._bridge = bridge
        self._transport = _Transport(program)
        self._client = _Client()
        self._open_calls: dict[str, Call] = {}
        self._actions: list[str] = []
        self._results: list[ActionResult] = []
        self._text = self._unlogged = ""
        self._message_id: str | None = None  # of that text
        self._cost = 0.0
        self.has_task = False
        self.active_at = time.monotonic()
        self._pending_answer: Deliver | Stop | None = None  # why this turn is being cancelled

    async def run(self, message: str) -> None:
        async with acp.connect_to_agent(self._client, self._transport) as self._agent:  # type: ignore[arg-type]
            await self._initialize()
            command, *arguments = self._bridge.command
            tools = schema.McpServerStdio(name=NAME, command=command, args=arguments, env=[])
            session = await self._await_response(
                self._agent.new_session(str(self._host.workdir), mcp_servers=[tools])
            )
            self._id = session.session_id
            self.has_task = True
            answer = await self._turn(message)
            while isinstance(answer, Deliver):
                answer = await self._turn(answer.message)

    async def _initialize(self) -> None:
        client = schema.Implementation(name="dispatcher", version=version("gtd-dispatcher"))
        agent = await self._await_response(self._agent.initialize(acp.PROTOCOL_VERSION, client_info=client))
        if agent.protocol_version != acp.PROTOCOL_VERSION:
            raise Unavailable(
                f"The agent speaks version {agent.protocol_version} of the Agent Client Protocol, and "
                f"dispatcher speaks {acp.PROTOCOL_VERSION}. Install a release of the agent that does too."
            )

    async def _turn(self, message: str) -> Answer:
        self._pending_answer = None
        self._text = ""
        response = await self._prompt(message)
        if response.usage:
            self._charge(response.usage)
        if response.stop_reason in ("max_tokens", "max_turn_requests"):
            self._host.log(
                "note", f"The agent ended its turn at a limit of its own ({response.stop_reason})."
            )
        self._open_calls.clear()
        if response.stop_reason == "refusal" and not self._pending_answer:
            reason = f"The model refused the task: {self._text or 'it gave no reason'}"
            return self._host.report(Iteration(text=reason, failure="ModelRefusal"))
        # Not by `stop_reason`: an agent may answer a cancel with "end_turn".
        return self._pending_answer or self._report(ended_turn=True)

    async def _prompt(self, message: str) -> schema.PromptResponse:
        prompt = self._agent.prompt(self._id, [schema.TextContentBlock(type="text", text=message)])
        try:
            return await self._await_response(prompt)
        except acp.RequestError:
            if not self._pending_answer:
                raise
            # Some agents answer a cancel with an error. One that has another cause comes again next turn.
            return schema.PromptResponse(stop_reason="cancelled")

    def _charge(self, usage: schema.Usage) -> None:
        """Charge a turn's tokens. Only the total says whether cached ones and thoughts are counted apart."""
        read, written = usage.cached_read_tokens or 0, usage.cached_write_tokens or 0
        tokens = Usage(usage.input_tokens, usage.output_tokens)
        if usage.total_tokens != usage.input_tokens + usage.output_tokens:
            tokens += Usage(read + written, usage.thought_tokens or 0)
        if self._cost:  # the agent's own figure covers them
            tokens += Usage(cost_usd=0)
        self._host.charge(tokens, read, CacheWrites(written))

    async def _await_response(self, request: Awaitable[T]) -> T:
        """Carry messages and handle events until the agent has answered."""
        task = asyncio.ensure_future(request)
        try:
            while True:
                for _ in range(_EVENT_LOOP_TURNS):
                    await asyncio.sleep(0)
                if self._client.events:
                    await self._handle(self._client.events.popleft())
                    self.active_at = time.monotonic()
                elif task.done():
                    return task.result()
                elif messages := receive(self._program, tool_running=bool(self._open_calls)):
                    for message in messages:
                        self._transport.inbox.put_nowait(message)
                else:
                    self._bridge.serve(is_cancelled=bool(self._pending_answer))
                if self._open_calls:
                    self.active_at = time.monotonic()
        finally:
            task.cancel()

    async def _handle(self, event: object) -> None:
        match event:
            case _Request(call, options, chosen) if not chosen.done():
                chosen.set_result(None if self._pending_answer else await self._choose(call, options))
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text), message_id=message_id):
                is_next_reply = message_id != self._message_id and bool(self._text)
                if is_next_reply and not (self._open_calls or self._pending_answer):
                    await self._end_iteration()
                self._message_id = message_id
                self._text += text
                self._unlogged += text
            case schema.UsageUpdate(cost=schema.Cost(currency="USD", amount=amount)) if amount > self._cost:
                # Agents say 0 for a model that they have no price for.
                self._host.charge(Usage(cost_usd=amount - self._cost))
                self._cost = amount
            case schema.ToolCallStart() | schema.ToolCallProgress() if not self._pending_answer:
                if self._track_call(event):
                    await self._end_iteration()

    async def _end_iteration(self) -> None:
        """Report in the middle of a turn, and cancel the turn unless the host says to go on."""
        answer = self._report()
        if not isinstance(answer, GoOn):
            self._pending_answer = answer
            await self._agent.cancel(self._id)
            if isinstance(answer, Stop):  # only the usage is still to come
                self._program.wind_down()

    async def _choose(
        self, call: schema.ToolCallUpdate, options: list[schema.PermissionOption]
    ) -> str | None:
        """Return the option that answers a request for permission. None cancels it.

        A refusal cannot carry a reason. So the turn is cancelled, and the reason opens the next.
        """
        # A copy, since a request may have other arguments than its call.
        asked = replace(self._open_calls.get(call.tool_call_id) or Call())
        asked.update(call)
        command = asked.command
        if command and (refusal := refusal_of(command, self._guard, self._host)):
            self._actions.append(action("refused", {"command": command}))
            self._host.log("result", refusal)
            answer = self._report()
            told = f"Your last command was {refusal}."
            self._pending_answer = (
                answer
                if isinstance(answer, Stop)
                else Deliver(f"{told}\n\n{answer.message}" if isinstance(answer, Deliver) else told)
            )
            await self._agent.cancel(self._id)
            return None
        # The request may be the only announcement of a call. But one that comes while another call is open
        # may be that call's, under an id of which no more is heard.
        if not self._open_calls:
            self._open_calls[call.tool_call_id] = asked
        ranked = sorted(options, key=lambda option: _OPTIONS_BY_PREFERENCE.index(option.kind))
        return ranked[0].option_id if ranked else None

    def _track_call(self, update: schema.ToolCallStart | schema.ToolCallProgress) -> bool:
        """Record an update to a tool call. Return whether it ends the last open call."""
        if isinstance(update, schema.ToolCallStart):
            self._open_calls.setdefault(update.tool_call_id, Call())
        if (call := self._open_calls.get(update.tool_call_id)) is None:
            return False
        call.update(update)
        if call.has_begun and not call.is_logged:
            call.is_logged = True
            self._log_text()
            self._host.log("call", call.action)
        if not call.has_ended:
            return False
        self._host.log("result", call.output)
        self._results.append(ActionResult.of(call.output, failed=call.has_failed))
        self._actions.append(call.action)
        del self._open_calls[update.tool_call_id]
        return not self._open_calls

    def _log_text(self) -> None:
        if self._unlogged.strip():
            self._host.log("say", self._unlogged)
        self._unlogged = ""

    def _report(self, *, ended_turn: bool = False) -> Answer:
        self._log_text()
        iteration = Iteration(tuple(self._actions), self._text, ended_turn, results=tuple(self._results))
        self._actions.clear()
        self._results.clear()
        self._text = ""
        return self._host.report(iteration)
