"""Commands that outlast a reply: each has a handle, and a fixed lifetime."""

import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass

from engines.contract import Exit, Host
from engines.tools import ToolError

_MOST_AT_ONCE = 4


@dataclass(frozen=True)
class _Running:
    result: Future[Exit]
    unread: deque[str]
    exit_stack: ExitStack  # closing it ends the command


class Background:
    def __init__(self, host: Host, lifetime: float) -> None:
        self.lifetime = lifetime
        self.started = 0
        self._host = host
        self._commands: dict[int, _Running] = {}

    @property
    def live(self) -> list[int]:
        return [handle for handle, command in self._commands.items() if not command.result.done()]

    def require_room(self) -> None:
        if len(self.live) >= _MOST_AT_ONCE:
            raise ToolError(f"{_MOST_AT_ONCE} commands are running already. Wait for one, or cancel it")

    def require_quiet(self, what: str) -> None:
        """Raise `ToolError` if any command is still running. `what` starts its message."""
        if self.live:
            raise ToolError(
                f"{what} while command {self.live[0]} is still running, since it may change files. "
                "Use wait_command or cancel_command first"
            )

    def start(self, argv: Sequence[str]) -> int:
        exit_stack = ExitStack()
        unread = deque[str]()
        result = exit_stack.enter_context(self._host.launch(argv, timeout=self.lifetime, log=unread.append))
        self.started += 1
        self._commands[self.started] = _Running(result, unread, exit_stack)
        return self.started

    def wait(self, handle: int, seconds: float) -> str:
        """Wait up to `seconds` for a command to end. Return its new output and its state."""
        command = self._find(handle)
        deadline = time.monotonic() + seconds
        while not command.result.done() and time.monotonic() < deadline:
            self._host.sleep(0.05)
        if not command.result.done():
            return f"{_drain(command.unread)}\n[still running]".lstrip("\n")
        code = command.result.result().code
        return self._end(
            handle, f"ended at its lifetime of {self.lifetime:g} s" if code is None else f"exit code {code}"
        )

    def cancel(self, handle: int) -> str:
        return self.wait(handle, 0) if self._find(handle).result.done() else self._end(handle, "cancelled")

    def close(self) -> None:
        for command in self._commands.values():
            command.exit_stack.close()

    def _end(self, handle: int, how: str) -> str:
        command = self._commands.pop(handle)
        command.exit_stack.close()
        return f"{_drain(command.unread)}\n[{how}]".lstrip("\n")

    def _find(self, handle: int) -> _Running:
        if handle not in self._commands:
            known = ", ".join(map(str, self._commands)) or "none"
            raise ToolError(
                f"there is no command {handle}, or its end has been reported. The handles are: {known}"
            )
        return self._commands[handle]


def _drain(unread: deque[str]) -> str:
    return "".join(unread.popleft() for _ in range(len(unread)))
