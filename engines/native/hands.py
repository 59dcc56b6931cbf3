"""Carrying out a reply: each call is run, and its result cut to what the window can take."""

import json
from dataclasses import replace

from engines.contract import Iteration
from engines.native.bench import Bench, BenchTool
from engines.native.command_tools import Bash, CancelCommand, ReadOutput, StartCommand, WaitCommand
from engines.native.conversation import Call, Exchange, Reply, Step
from engines.native.file_tools import EditFile, ListFiles, ReadFile, Search, WriteFile
from engines.native.tokens import estimate
from engines.tools import Finish, HostTool, Result, RunChecks, Toolbox, action

_READING = ReadFile, ListFiles, Search, ReadOutput
_CHANGING = WriteFile, EditFile, Bash, StartCommand, WaitCommand, CancelCommand, RunChecks
_CUT_OFF = "Your reply was cut off at the length limit, so none of it was run. Go on in smaller steps."
_SAME = "[The same as this call gave just before: nothing has changed.]"
_SMALLEST_SHARE = 100  # tokens


class Hands:
    def __init__(self, bench: Bench, *, read_only: bool) -> None:
        self.tools = Toolbox[BenchTool | HostTool](*_READING, *(() if read_only else _CHANGING), Finish)
        self._bench = bench
        self._host = bench.host
        self._last_read: object = None
        self._reminded_of: set[int] = set()

    def carry_out(self, reply: Reply, limit: int, epoch: int) -> tuple[Step, Iteration]:
        """`epoch` changes when earlier results may have left the conversation."""
        bench, step = self._bench, Step(reply, [])
        bench.limit, bench.waits, bench.has_claimed = (
            max(limit // (len(reply.calls) or 1), _SMALLEST_SHARE),
            0,
            False,
        )
        if reply.text.strip():
            self._host.log("say", reply.text)
        if reply.truncated:  # half a file or half a command does more harm than none
            self._host.log("note", _CUT_OFF)
            if estimate(json.dumps(reply.message)) > limit:  # it ran away, and may have filled the window
                stub = {"role": "assistant", "content": f"{reply.text[:200]} [cut off]"}
                step.reply = reply = replace(reply, calls=(), message=stub)
            step.exchanges = [self._shown(call, Result(f"Error: {_CUT_OFF}", True)) for call in reply.calls]
            step.told = [] if reply.calls else [_CUT_OFF]
            return step, Iteration(text=reply.text)
        step.exchanges = [self._make(call, epoch) for call in reply.calls]
        if not reply.calls and (forgotten := set(bench.background.live) - self._reminded_of):
            self._reminded_of |= forgotten
            step.told = [f"Command {min(forgotten)} is still running. Use wait_command or cancel_command."]
            return step, Iteration(text=reply.text, watched=False)
        actions = tuple(action(call.name, call.arguments) for call in reply.calls)
        only_waited = 0 < bench.waits == len(reply.calls)
        return step, Iteration(actions, reply.text, ended_turn=not reply.calls, watched=not only_waited)

    def cut_to_fit(self, message: str, limit: int) -> str:
        """A refusal carries the gate's output, and stays in the conversation for good."""
        return self._bench.outputs.excerpt(self._bench.outputs.keep(message), limit)

    def _make(self, call: Call, epoch: int) -> Exchange:
        self._host.log("call", action(call.name, call.arguments))
        previous, self._last_read = self._last_read, None

        def use(tool: BenchTool | HostTool) -> str:
            if isinstance(tool, HostTool):
                # What a live command wrote would be taken for the gate's litter, or miss the claim.
                self._bench.background.require_quiet(f"{tool.name} is refused")
                self._bench.has_claimed |= isinstance(tool, Finish)
                return tool.run(self._host)
            text = tool.use(self._bench)
            self._last_read = (tool, text, epoch) if tool.is_read else None
            return _SAME if tool.is_read and self._last_read == previous and len(text) > len(_SAME) else text

        exchange = self._shown(call, self.tools.run(call.name, call.arguments, use))
        self._host.log("result", exchange.result.text)
        return exchange

    def _shown(self, call: Call, result: Result) -> Exchange:
        number = self._bench.outputs.keep(self._host.redact(result.text))
        return Exchange(
            call, replace(result, text=self._bench.outputs.excerpt(number, self._bench.limit)), number
        )
