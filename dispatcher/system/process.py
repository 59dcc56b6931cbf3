"""The one place that starts child processes.

Each has a deadline, an environment that the caller spells out, and no terminal. Its output is redacted and
bounded. When it ends, every process that it started is ended too.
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
from dispatcher.system.wakeup import Wakeup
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
    forced_env: Mapping[str, str] = field(default_factory=dict)  # these override the command's own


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
    wakeup: Wakeup | None = None,
) -> Exit:
    """Run a command to its end or its timeout. Raises `Interrupted` as soon as `stop()` is true.

    `stdout` collects all of that stream, unredacted. Setting `wakeup` has `stop` called at once, which
    clears it.
    """
    if stop():
        raise Interrupted
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    interrupted = timed_out = False
    with Child(argv, cwd, env, redact, log, within=within) as child:
        child.write(stdin, last=True)
        while child.is_open:
            if not (interrupted or timed_out):
                interrupted = stop()
                timed_out = time.monotonic() >= deadline
                if interrupted or timed_out:
                    child.end()
            for stream, text in child.read(wakeup=None if interrupted or timed_out else wakeup):
                if stdout is not None and stream == "stdout":
                    stdout.append(text)
    if interrupted:
        raise Interrupted
    return Exit(None if timed_out else child.code, child.output)


class Child:
    """A running command, supervised by a reaper process (see reaper.py).

    `output` and `log` get redacted excerpts of the streams in `kept`.
    """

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
        their_in, our_in = os.pipe()
        our_out, their_out = os.pipe()
        our_err, their_err = os.pipe()
        self._control_socket, theirs = socket.socketpair()
        with theirs, os.fdopen(their_in), os.fdopen(their_out, "w"), os.fdopen(their_err, "w"):
            _REAPER_SERVER.request([their_in, their_out, their_err, theirs.fileno()])
        command = [
            [*within.prefix, *argv],
            str(cwd),
            {**within.env, **env, **within.forced_env},
            within.memory_mb,
        ]
        data = json.dumps(command).encode()
        self._control_socket.sendall(len(data).to_bytes(4) + data)
        self.code = _KILLED  # until the reaper says otherwise

        self._stdin = os.fdopen(our_in, "wb", buffering=0)
        os.set_blocking(our_in, False)  # a program that is not reading must not block the worker
        self._unwritten = bytearray()
        self._wrote_last = False
        streams: dict[Stream, int] = {"stdout": our_out, "stderr": our_err}
        self._open: dict[IO[bytes], tuple[Stream, Lines]] = {
            os.fdopen(pipe, "rb", buffering=0): (stream, Lines(redact, is_protocol=stream not in kept))
            for stream, pipe in streams.items()
        }
        self._redact = redact
        self._kept = kept
        self._pieces: list[str] = []
        self._excerpts = [HeadAndTail(self._pieces.append, *_EXCERPT)]
        if log:
            self._excerpts.append(HeadAndTail(log, *_LOG))
        self._give_up_at = math.inf

    @property
    def is_open(self) -> bool:
        """Whether an output pipe is still open. The reaper holds both, so they close when it ends."""
        return bool(self._open)

    @property
    def output(self) -> str:
        return "".join(self._pieces)

    def write(self, text: str, *, last: bool = False) -> None:
        """Write to stdin without blocking. What the pipe cannot take yet is written during later reads."""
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

    def read(self, seconds: float = _TICK_SECONDS, wakeup: Wakeup | None = None) -> list[tuple[Stream, str]]:
        """Wait up to `seconds` for output or `wakeup`. Return the complete lines that arrive, unredacted."""
        if self._poll_reaper():
            # If the reaper was killed, an orphaned process could keep the pipes open for ever.
            self._give_up_at = min(self._give_up_at, time.monotonic() + 1)
        with selectors.PollSelector() as selector:
            for pipe in self._open:
                selector.register(pipe, selectors.EVENT_READ)
            if wakeup:
                selector.register(wakeup, selectors.EVENT_READ)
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

    def _poll_reaper(self) -> bool:
        """Store the exit code if it has arrived, and return whether the reaper is gone."""
        try:
            self.code = int(self._control_socket.recv(16, socket.MSG_DONTWAIT) or self.code)
        except BlockingIOError:
            return False
        except ConnectionResetError:  # the reaper exited without reading a request to end
            pass
        return True

    def end(self) -> None:
        """Ask the command and all that it started to end. The reaper kills those that do not."""
        self._give_up_at = min(self._give_up_at, time.monotonic() + _REAPER_SECONDS)
        with contextlib.suppress(ConnectionError):
            self._control_socket.send(b"\0")

    def close(self) -> None:
        if self._control_socket.fileno() < 0:
            return
        if self.is_open:
            self.end()
        while self.is_open and time.monotonic() <= self._give_up_at:
            self.read()
        self._poll_reaper()
        self._control_socket.close()
        for pipe in (*self._open, self._stdin):
            pipe.close()
        self._open.clear()
        for excerpt in self._excerpts:
            excerpt.close()

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _ReaperServer:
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
        script = Path(__file__).with_name("reaper.py")
        ours, theirs = socket.socketpair()
        with theirs:
            argv = sys.executable, "-I", "-S", script, Path(psutil.origin).parents[1]
            quiet = subprocess.DEVNULL
            server = subprocess.Popen(
                argv, cwd=os.sep, stdin=theirs.fileno(), stdout=quiet, stderr=quiet, start_new_session=True
            )
            return server, ours

    def _close(self) -> None:
        if self._running:
            self._running[1].close()
            self._running[0].wait()


_REAPER_SERVER = _ReaperServer()


def with_grace_period(stop: ShouldStop, seconds: float) -> ShouldStop:
    """Return a stop check that turns true `seconds` after it first sees `stop()` true.

    It is for work that has to go on after a stop, such as pushing what was saved, but not for ever.
    """
    deadline = math.inf

    def should_stop() -> bool:
        nonlocal deadline
        if stop():
            deadline = min(deadline, time.monotonic() + seconds)
        return time.monotonic() >= deadline

    return should_stop


def with_deadline(stop: ShouldStop, seconds: float) -> ShouldStop:
    """Return a stop check that also turns true `seconds` from now."""
    deadline = time.monotonic() + seconds
    return lambda: stop() or time.monotonic() >= deadline


def how_it_ended(result: Exit, timeout: float) -> str:
    return f"timed out after {timeout:g} s" if result.code is None else f"exited {result.code}"
