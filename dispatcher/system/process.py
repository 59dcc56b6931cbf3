"""The one place that starts child processes.

Each has a deadline, an environment that the caller spells out, and no terminal. Its output is
redacted and bounded, and when it is over, so is everything that it started.
"""

import atexit
import contextlib
import json
import math
import os
import selectors
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import IO

from dispatcher.system.output import HeadAndTail, Lines
from dispatcher.system.redact import Redactor
from engines.contract import Exit, Interrupted, Stream

ShouldStop = Callable[[], bool]

_KILLED = 128 + signal.SIGKILL
_TICK_SECONDS = 0.1
# Only a descendant that cannot be signalled, such as one under sudo, keeps the reaper this long.
_REAPER_SECONDS = 15
_EXCERPT = 8_000, 22_000  # head and tail, in characters; about what a model should be shown
_LOG = 1_000_000, 200_000


@dataclass(frozen=True)
class SandboxArgs:
    """What a command is run inside."""

    prefix: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)  # defaults, which the command's own override
    memory_mb: int | None = None


NO_SANDBOX = SandboxArgs()


def run(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    redact: Redactor,
    stdin: str = "",
    timeout: float | None = None,
    stop: ShouldStop = lambda: False,
    log: Callable[[str], object] | None = None,
    stdout: list[str] | None = None,
    within: SandboxArgs = NO_SANDBOX,
) -> Exit:
    """Raises `Interrupted` as soon as `stop()` is true. `stdout` collects that stream, whole and raw."""
    if stop():
        raise Interrupted
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    interrupted = timed_out = False
    with Child(argv, cwd, env, redact, log, within=within) as child:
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
        within: SandboxArgs = NO_SANDBOX,
    ) -> None:
        (their_in, our_in), (our_out, their_out), (our_err, their_err) = os.pipe(), os.pipe(), os.pipe()
        self._lifeline, theirs = socket.socketpair()
        with theirs, os.fdopen(their_in), os.fdopen(their_out, "w"), os.fdopen(their_err, "w"):
            _REAPERS.request([their_in, their_out, their_err, theirs.fileno()])
        command = [[*within.prefix, *argv], str(cwd), {**within.env, **env}, within.memory_mb]
        data = json.dumps(command).encode()
        self._lifeline.sendall(len(data).to_bytes(4) + data)
        self.code = _KILLED  # until the reaper says otherwise

        self._stdin = os.fdopen(our_in, "wb", buffering=0)
        os.set_blocking(our_in, False)  # a program that is not reading must not block the worker
        self._unwritten, self._wrote_last = bytearray(), False
        streams: dict[Stream, int] = {"stdout": our_out, "stderr": our_err}
        self._open: dict[IO[bytes], tuple[Stream, Lines]] = {
            os.fdopen(pipe, "rb", buffering=0): (stream, Lines(redact, is_protocol=stream not in kept))
            for stream, pipe in streams.items()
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
        if self._hear_reaper():
            # Had it been killed, a survivor could keep the pipes open for ever.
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

    def _hear_reaper(self) -> bool:
        """Take the exit code if it has come, and say whether the reaper is gone."""
        try:
            self.code = int(self._lifeline.recv(16, socket.MSG_DONTWAIT) or self.code)
        except BlockingIOError:
            return False
        except ConnectionResetError:  # it left with a request to end unread
            pass
        return True

    def end(self) -> None:
        """Ask the command and all that it started to end, and then make them."""
        self._give_up_at = min(self._give_up_at, time.monotonic() + _REAPER_SECONDS)
        with contextlib.suppress(ConnectionError):
            self._lifeline.send(b"\0")

    def close(self) -> None:
        if self._lifeline.fileno() < 0:
            return
        if self.is_open:
            self.end()
        while self.is_open and time.monotonic() <= self._give_up_at:
            self.read()
        self._hear_reaper()
        self._lifeline.close()
        for pipe in (*self._open, self._stdin):
            pipe.close()
        self._open.clear()
        for excerpt in self._excerpts:
            excerpt.close()

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Reapers:
    """The process that forks a reaper for each command. It ends when the worker does."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        atexit.register(self._close)

    def request(self, descriptors: list[int]) -> None:
        with self._lock:
            if not self._running or self._running[0].poll() is not None:
                self._close()
                self._running = self._start()
            socket.send_fds(self._running[1], [b"\0"], descriptors)

    @staticmethod
    def _start() -> tuple[subprocess.Popen[bytes], socket.socket]:
        psutil = find_spec("psutil")
        assert psutil and psutil.origin
        script, (ours, theirs) = Path(__file__).with_name("reaper.py"), socket.socketpair()
        with theirs:
            argv = sys.executable, "-I", "-S", script, Path(psutil.origin).parents[1]
            quiet = subprocess.DEVNULL
            return subprocess.Popen(
                argv, cwd=os.sep, stdin=theirs.fileno(), stdout=quiet, stderr=quiet, start_new_session=True
            ), ours

    def _close(self) -> None:
        if self._running:
            self._running[1].close()
            self._running[0].wait()


_REAPERS = _Reapers()


def with_grace_period(stop: ShouldStop, seconds: float) -> ShouldStop:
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
