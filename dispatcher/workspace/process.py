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
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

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
    on_output: Callable[[Stream, str], None] | None = None,
    log: Callable[[str], object] | None = None,
) -> Exit:
    """Raises `Interrupted` as soon as `stop()` is true. `log` gets a longer excerpt, its head live."""
    if stop():
        raise Interrupted
    kept: list[str] = []
    excerpts = [HeadAndTail(kept.append, *_EXCERPT), *([HeadAndTail(log, *_LOG)] if log else [])]
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    interrupted = timed_out = False
    with _Child(argv, cwd, env, stdin, redact) as child:
        while child.is_open:
            if not (interrupted or timed_out):
                interrupted, timed_out = stop(), time.monotonic() >= deadline
                if interrupted or timed_out:
                    child.end()
            for stream, text in child.read():
                for excerpt in excerpts:
                    excerpt.add(text)
                if on_output:
                    on_output(stream, text)
    for excerpt in excerpts:
        excerpt.close()
    if interrupted:
        raise Interrupted
    return Exit(None if timed_out else child.code, "".join(kept))


class _Child:
    """A command under its reaper."""

    def __init__(
        self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], stdin: str, redact: Redactor
    ) -> None:
        psutil = find_spec("psutil")
        assert psutil and psutil.origin
        read_end, write_end = os.pipe()
        self._lifeline = os.fdopen(write_end, "wb", buffering=0)
        # A file and not a pipe, so that a long prompt cannot block on a program that never reads it.
        with tempfile.TemporaryFile() as prompt, os.fdopen(read_end, "rb"):
            prompt.write(stdin.encode(errors="replace"))
            prompt.seek(0)
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", _REAPER, str(read_end), Path(psutil.origin).parents[1], *argv],
                cwd=cwd,
                env=env,
                stdin=prompt,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[read_end],
                start_new_session=True,
            )
        assert self._process.stdout and self._process.stderr
        self._pipes = self._process.stdout, self._process.stderr
        self._selector = selectors.DefaultSelector()
        for stream, pipe in zip(("stdout", "stderr"), self._pipes, strict=True):
            self._selector.register(pipe, selectors.EVENT_READ, (stream, Lines(redact)))
        self._give_up_at = math.inf

    @property
    def is_open(self) -> bool:
        return bool(self._selector.get_map())

    @property
    def code(self) -> int:
        return self._process.returncode

    def read(self) -> Iterator[tuple[Stream, str]]:
        """Whatever arrives within a tick. The reaper holds both pipes, so they end when it does."""
        if self._process.poll() is not None:
            # Had the reaper been killed, a survivor could keep the pipes open for ever.
            self._give_up_at = min(self._give_up_at, time.monotonic() + 1)
        giving_up = time.monotonic() > self._give_up_at
        ready = [key for key, _ in self._selector.select(_TICK_SECONDS)]
        for key in list(self._selector.get_map().values()) if giving_up else ready:
            stream, lines = key.data
            chunk = os.read(key.fd, 1 << 16) if key in ready else b""
            text = lines.feed(chunk)
            if giving_up or not chunk:
                self._selector.unregister(key.fd)
                text += lines.feed(b"")
            if text:
                yield stream, text

    def end(self) -> None:
        self._give_up_at = min(self._give_up_at, time.monotonic() + _REAPER_SECONDS)
        with contextlib.suppress(BrokenPipeError):
            self._lifeline.write(b"\0")

    def __enter__(self) -> "_Child":
        return self

    def __exit__(self, *_: object) -> None:
        if self.is_open:
            self.end()
        for resource in (self._selector, *self._pipes, self._lifeline):
            resource.close()
        # Popen.wait(timeout) polls, which would add its sleep to every command.
        if time.monotonic() > self._give_up_at:
            self._process.kill()
        self._process.wait()
