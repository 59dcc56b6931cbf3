"""Running the tool calls of a reply, and cutting their results to what the window can take."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from engines.contract import ActionResult, Iteration, ToolResult, Unavailable
from engines.native.apis.contract import Api, Call, Reply
from engines.native.conversation import Exchange, Turn
from engines.native.text_calls import looks_like_a_call, with_calls_from_text
from engines.native.tokens import estimate
from engines.native.tools.commands import Bash, CancelCommand, ReadOutput, StartCommand, WaitCommand
from engines.native.tools.context import NativeTool, ToolContext
from engines.native.tools.files import EditFile, ListFiles, ReadFile, Search, WriteFile
from engines.tools import Capture, Finish, HostTool, RunChecks, Toolbox, action, for_model, run_lane_tool

_READING = ReadFile, ListFiles, Search, ReadOutput
_CHANGING = WriteFile, EditFile, Bash, StartCommand, WaitCommand, CancelCommand, RunChecks
_CUT_OFF = (
    "Your reply was cut off at the length limit, so none of it was run. Go on in smaller steps, by calling a "
    "tool. Code in the text of a reply changes no file."
)
_EMPTY = "Your reply was empty. Go on with the task by calling a tool, and end by calling `finish`."
_NOT_RUN = (
    "Nothing was run: your reply has a tool call in its text, and it could not be read as a call. "
    "Make the call again in the proper tool-call format, with valid JSON arguments and no text after it. "
    'Or else reply with one line of JSON and nothing more: {"name": "TOOL", "arguments": {...}}'
)
_SAME = "[The same as this call gave just before: nothing has changed.]"
_MOST_UNUSABLE_REPLIES = 5  # in a row
_SMALLEST_SHARE = 100  # tokens
_LONGEST_OUTPUT = 8_000  # tokens, for all but a file that is read


@dataclass(frozen=True)
class _Outcome:
    """A call's whole result, before the room is shared out."""

    call: Call
    result: ToolResult
    digest: ActionResult
    cut: Callable[[str, int], str] | None = None  # the tool's own way to fit it into so many tokens


class ToolExecutor:
    def __init__(self, context: ToolContext, api: Api, *, read_only: bool) -> None:
        changing = () if read_only else _CHANGING
        capturing = [Capture] if context.host.may_capture else []
        self.tools = Toolbox[NativeTool | HostTool](*_READING, *changing, *capturing, Finish)
        self._context = context
        self._api = api
        self._host = context.host
        self._names = [*self.tools.names, *(tool.name for tool in context.host.tools)]
        self._last_read: object = None
        self._reminded_of: set[int] = set()
        self._unusable: list[Reply] = []  # the latest replies, while each is empty or an unreadable call

    def execute(self, reply: Reply, room: int, epoch: int) -> tuple[Turn, Iteration]:
        """Run a reply's calls. Return the turn for the conversation, and the iteration to report.

        `room` is the tokens for all its results. `epoch` changes whenever earlier results are shortened.
        """
        reply = with_calls_from_text(reply, self._names, self._api)
        if reply.text.strip():
            self._host.log("say", reply.text)
        if reply.truncated:
            return self._refuse_truncated(reply, room), Iteration(text=reply.text)
        if not reply.calls:
            return self._without_calls(reply)
        self._unusable.clear()
        context = self._context
        context.limit = min(room, _LONGEST_OUTPUT)
        context.waits = 0
        context.has_claimed = False
        outcomes = [self._run_call(call, epoch) for call in reply.calls]
        iteration = Iteration(
            actions=tuple(action(call.name, call.arguments) for call in reply.calls),
            text=reply.text,
            watched=context.waits < len(reply.calls),
            results=tuple(outcome.digest for outcome in outcomes),
        )
        return Turn(reply, self._fit_results(outcomes, room)), iteration

    def deliver(self, message: str, room: int) -> str:
        """Return the worker's message cut to fit. A refusal carries the gate's output, and stays for good."""
        self._unusable.clear()
        outputs = self._context.outputs
        return outputs.excerpt(outputs.keep(message), min(room, _LONGEST_OUTPUT))

    def check_replies_are_usable(self) -> None:
        """Raise `Unavailable` if the server keeps losing or mangling the model's calls."""
        if len(self._unusable) >= _MOST_UNUSABLE_REPLIES:
            last = self._unusable[-1].text.strip()
            what = (
                f"had a tool call in their text that could not be read: {last[:300]}"
                if last
                else "were empty."
            )
            raise Unavailable(
                f"The model's last {len(self._unusable)} replies {what}\n"
                "Check that the server's chat template and tool-call parser suit this model.",
                guessed=not last,
            )

    def _without_calls(self, reply: Reply) -> tuple[Turn, Iteration]:
        """Handle a reply with no calls. It ends the turn unless it is empty or an attempt at a call."""
        is_empty = not reply.text.strip()
        if is_empty or looks_like_a_call(reply.text, self._names):
            self._unusable.append(reply)
            message = _EMPTY if is_empty else _NOT_RUN
            self._host.log("note", message)
            # Empty replies on finished work are idle, and earn a nudge like any other idling.
            return Turn(reply, [], [message]), Iteration(text=reply.text, watched=is_empty)
        self._unusable.clear()
        if forgotten := set(self._context.background.live) - self._reminded_of:
            self._reminded_of |= forgotten
            message = f"Command {min(forgotten)} is still running. Use wait_command or cancel_command."
            return Turn(reply, [], [message]), Iteration(text=reply.text, watched=False)
        return Turn(reply, []), Iteration(text=reply.text, ended_turn=True)

    def _refuse_truncated(self, reply: Reply, room: int) -> Turn:
        """Run none of a cut-off reply, since half a file or half a command does more harm than none."""
        self._host.log("note", _CUT_OFF)
        if estimate(json.dumps(reply.messages)) > min(room, _LONGEST_OUTPUT):  # it may have filled the window
            text = f"{reply.text[:200]} [cut off]"
            reply = replace(reply, text=text, calls=(), messages=self._api.assistant(text, ()))
        error = ToolResult(f"Error: {_CUT_OFF}", is_error=True)
        exchanges = [Exchange(call, error, self._context.outputs.keep(error.text)) for call in reply.calls]
        return Turn(reply, exchanges, [] if exchanges else [_CUT_OFF])

    def _run_call(self, call: Call, epoch: int) -> _Outcome:
        self._host.log("call", action(call.name, call.arguments))
        used: list[NativeTool] = []

        def use(tool: NativeTool | HostTool) -> str:
            if isinstance(tool, NativeTool):
                used.append(tool)
                return tool.use(self._context)
            # What a live command wrote would be taken for the gate's by-products, or miss the claim.
            if isinstance(tool, RunChecks | Finish):
                self._context.background.require_quiet(f"{tool.name} is refused")
            self._context.has_claimed |= isinstance(tool, Finish)
            return tool.run(self._host)

        result = run_lane_tool(call.name, call.arguments, self._host)
        result = result or self.tools.run(call.name, call.arguments, use)
        tool = used[0] if used else None
        clean = (
            self._host.redact(result.text)
            if tool and tool.shows_files
            else for_model(result.text, self._host)
        )
        result = replace(result, text=clean)
        self._host.log("result", clean)

        previous = self._last_read
        self._last_read = (tool, clean, epoch) if tool and tool.is_read and not result.is_error else None
        if previous and self._last_read == previous and len(clean) > len(_SAME):
            return _Outcome(call, replace(result, text=_SAME), result.digested())
        cut = tool.cut if isinstance(tool, ReadFile) and not result.is_error else None
        return _Outcome(call, result, result.digested(), cut)

    def _fit_results(self, outcomes: Sequence[_Outcome], room: int) -> list[Exchange]:
        """Share out the room. Short results are shown whole, and what they leave goes to the longer ones."""
        outputs = self._context.outputs
        numbers = [outputs.keep(outcome.result.text) for outcome in outcomes]
        shown: dict[int, Exchange] = {}
        for index in sorted(range(len(outcomes)), key=lambda n: len(outcomes[n].result.text)):
            outcome = outcomes[index]
            share = max(room // (len(outcomes) - len(shown)), _SMALLEST_SHARE)
            if outcome.cut:
                text = outcome.cut(outcome.result.text, share)
            else:
                text = outputs.excerpt(numbers[index], min(share, _LONGEST_OUTPUT))
            shown[index] = Exchange(outcome.call, replace(outcome.result, text=text), numbers[index])
            room -= estimate(text)
        return [shown[index] for index in range(len(outcomes))]
