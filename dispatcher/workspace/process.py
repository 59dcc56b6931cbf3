"""The one place that starts child processes.

Each has a deadline, an environment that the caller spells out, and no terminal. Its output is
redacted and bounded, and when it is over, so is everything that it started.
"""

import contextlib
import math
import os
import selectors
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import IO

from dispatcher.workspace.output import HeadAndTail, Lines
from dispatcher.workspace.redact import Redactor
from engines.contract import Exit, Interrupted, Stream

Stop = Callable[[], bool]

_REAPER = Path(__file__).with_name("reaper.py")
_TICK_SECONDS = 0.1
# Only a descendant that cannot be signalled, such as one under sudo, keeps the reaper this long.
_REAPER_SECONDS = 15
_EXCERPT = 8_000, 22_000  # head and tail, in characters; about what a model should be shown
_LOG = 1_000_000, 200_000


def run(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    redact: Redactor,
    stdin: str = "",
    timeout: float | None = None,
    stop: Stop = lambda: False,
    log: Callable[[str], object] | None = None,
    stdout: list[str] | None = None,
) -> Exit:
    """Raises `Interrupted` as soon as `stop()` is true. `stdout` collects that stream, whole and raw."""
    if stop():
        raise Interrupted
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    interrupted = timed_out = False
    with Child(argv, cwd, env, redact, log) as child:
        child.write(stdin, last=True)
        while child.is_open:
            if not (interrupted or timed_out):
                interrupted, timed_out = stop(), time.monotonic() >= deadline
                if interrupted or timed_out:
                    child.end()
            for stream, text in child.read():
                if stdout is not None and stream == "stdout":
                    stdout.append(text)
    if interrupted:
        raise Interrupted
    return Exit(None if timed_out else child.code, child.output)


class Child:
    """A command under its reaper. `output` and `log` get redacted excerpts of the streams in `kept`."""

    def __init__(
        self,
        argv: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        redact: Redactor,
        log: Callable[[str], object] | None = None,
        kept: Collection[Stream] = ("stdout", "stderr"),
    ) -> None:
        psutil = find_spec("psutil")
        assert psutil and psutil.origin
        read_end, write_end = os.pipe()
        self._lifeline = os.fdopen(write_end, "wb", buffering=0)
        with os.fdopen(read_end, "rb"):
            self._process = process = subprocess.Popen(
                [sys.executable, "-I", "-S", _REAPER, str(read_end), Path(psutil.origin).parents[1], *argv],
                cwd=cwd,
                env=env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[read_end],
                start_new_session=True,
            )
        assert process.stdin and process.stdout and process.stderr
        self._stdin = process.stdin
        # A program that is not reading must not block the worker.
        os.set_blocking(self._stdin.fileno(), False)
        self._unwritten, self._wrote_last = bytearray(), False
        self._open: dict[IO[bytes], tuple[Stream, Lines]] = {
            process.stdout: ("stdout", Lines(redact)),
            process.stderr: ("stderr", Lines(redact)),
        }
        self._redact, self._kept, self._pieces = redact, kept, list[str]()
        self._excerpts = [HeadAndTail(self._pieces.append, *_EXCERPT)]
        if log:
            self._excerpts.append(HeadAndTail(log, *_LOG))
        self._give_up_at = math.inf

    @property
    def is_open(self) -> bool:
        """The reaper holds both output pipes, so they end when it does."""
        return bool(self._open)

    @property
    def code(self) -> int:
        return self._process.returncode

    @property
    def output(self) -> str:
        return "".join(self._pieces)

    def write(self, text: str, *, last: bool = False) -> None:
        """What the pipe cannot take now is written during later reads."""
        self._unwritten += text.encode(errors="replace")
        self._wrote_last |= last
        if self._stdin.closed:
            return
        try:
            del self._unwritten[: os.write(self._stdin.fileno(), self._unwritten)]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            self._unwritten.clear()
        if self._wrote_last and not self._unwritten:
            self._stdin.close()

    def read(self, seconds: float = _TICK_SECONDS) -> list[tuple[Stream, str]]:
        """Whole lines, raw, as many as arrive in one go."""
        if self._process.poll() is not None:
            # Had the reaper been killed, a survivor could keep the pipes open for ever.
            self._give_up_at = min(self._give_up_at, time.monotonic() + 1)
        with selectors.PollSelector() as selector:
            for pipe in self._open:
                selector.register(pipe, selectors.EVENT_READ)
            if self._unwritten and not self._stdin.closed:
                selector.register(self._stdin, selectors.EVENT_WRITE)
            ready = [key.fileobj for key, _ in selector.select(seconds)]
        if self._stdin in ready:
            self.write("")

        arrived: list[tuple[Stream, str]] = []
        for pipe, (stream, lines) in list(self._open.items()):
            chunk = os.read(pipe.fileno(), 1 << 20) if pipe in ready else None
            text = lines.feed(chunk) if chunk else ""
            if chunk == b"" or (not chunk and time.monotonic() > self._give_up_at):
                text = lines.feed(b"")
                del self._open[pipe]
                pipe.close()
            if text:
                arrived.append((stream, text))
                for excerpt in self._excerpts if stream in self._kept else ():
                    excerpt.add(self._redact(text))
        return arrived

    def end(self) -> None:
        """Ask the command and all that it started to end, and then make them."""
        self._give_up_at = min(self._give_up_at, time.monotonic() + _REAPER_SECONDS)
        with contextlib.suppress(BrokenPipeError):
            self._lifeline.write(b"\0")

    def close(self) -> None:
        if self._lifeline.closed:
            return
        if self.is_open:
            self.end()
        while self.is_open and time.monotonic() <= self._give_up_at:
            self.read()
        for resource in (*self._open, self._stdin, self._lifeline):
            resource.close()
        self._open.clear()
        if time.monotonic() > self._give_up_at:
            self._process.kill()
        self._process.wait()
        for excerpt in self._excerpts:
            excerpt.close()

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def for_a_while_longer(stop: Stop, seconds: float) -> Stop:
    """For work that has to go on after a stop, such as pushing what was saved, but not for ever."""
    deadline = math.inf

    def lingering() -> bool:
        nonlocal deadline
        if stop():
            deadline = min(deadline, time.monotonic() + seconds)
        return time.monotonic() >= deadline

    return lingering


def how_it_ended(result: Exit, timeout: float) -> str:
    return f"timed out after {timeout:g} s" if result.code is None else f"exited {result.code}"
