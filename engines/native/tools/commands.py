"""The native engine's tools for running commands, each behind the guard."""

from pydantic import Field

from engines.guard import refusal_of
from engines.native.tokens import characters_for
from engines.native.tools.context import NativeTool, ToolContext
from engines.tools import CommandFailed, ToolError, write_afresh


class Bash(NativeTool):
    """Run a command in a new shell at the root of the project.
    Anything that it leaves running in the background is ended when it returns."""

    name = "bash"
    command: str
    timeout_seconds: float = Field(600, gt=0)

    def use(self, context: ToolContext) -> str:
        printed: list[str] = []
        argv = _guarded_argv(self.command, "command.sh", context)
        code = context.host.spawn(argv, timeout=self.timeout_seconds, log=printed.append).code
        if code is None:
            advice = "start_command is for what takes longer"
            raise ToolError(f"timed out after {self.timeout_seconds:g} s; {advice}\n{''.join(printed)}")
        text = f"{''.join(printed)}\n[exit code {code}]".lstrip("\n")
        if code:
            raise CommandFailed(text)
        return text


class StartCommand(NativeTool):
    """Start a long command, such as a build or a server, and go on meanwhile. Gives a handle."""

    name = "start_command"
    command: str

    def use(self, context: ToolContext) -> str:
        if context.has_claimed:
            raise ToolError("you have just called finish, so nothing more can be started")
        background = context.background
        background.require_room()
        handle = background.start(_guarded_argv(self.command, f"command-{background.started}.sh", context))
        return f"Started, with handle {handle}. It is ended after {background.lifetime:g} s at the latest."


class WaitCommand(NativeTool):
    """Wait until a started command ends, or for so many seconds. Gives its new output."""

    name = "wait_command"
    handle: int
    seconds: float = Field(120, ge=0)

    def use(self, context: ToolContext) -> str:
        if self.handle in context.background.live:
            context.waits += 1
        return context.background.wait(self.handle, self.seconds)


class CancelCommand(NativeTool):
    """End a started command."""

    name = "cancel_command"
    handle: int

    def use(self, context: ToolContext) -> str:
        return context.background.cancel(self.handle)


class ReadOutput(NativeTool):
    """Read on in an output of which a part was left out."""

    name = "read_output"
    is_read = True
    id: int
    offset: int = Field(0, ge=0, description="In characters.")

    def use(self, context: ToolContext) -> str:
        if (text := context.outputs.get(self.id)) is None:
            raise ToolError(f"output {self.id} is not kept. Make that call again")
        end = self.offset + characters_for(context.limit * 9 // 10 - 30, text[self.offset :])
        more = f"\n[{len(text):,} characters in all; read on with offset={end}]" if end < len(text) else ""
        return text[self.offset : end] + more or f"[it has only {len(text):,} characters]"


def _guarded_argv(command: str, file_name: str, context: ToolContext) -> list[str]:
    """Return the arguments that run the command. Raises `ToolError` if the guard refuses it."""
    host = context.host
    if refusal := refusal_of(command, context.guard, host):
        raise ToolError(refusal)
    # From a file, because one argument can hold only 128 KB.
    return ["bash", str(write_afresh(host.scratch / file_name, f"exec 2>&1; {command}\n"))]
