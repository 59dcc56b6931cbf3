"""What `engines.contract.Host` offers to anything that runs on a lane: processes, a purse and a log."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

from dispatcher.config import Lane, Project
from dispatcher.config.settings import Access
from dispatcher.domain.text import clip
from dispatcher.worker.program import Deadlines, WatchedProgram
from dispatcher.worker.purse import Purse, Reservation
from dispatcher.worker.trail import Trail
from dispatcher.worker.transcript import Kind
from dispatcher.workspace import process
from dispatcher.workspace.commands import Commands
from dispatcher.workspace.environment import allowed
from engines.contract import Engine, Exit, Interrupted, Log, Paths, Stream, Usage

_EVENT_CHARACTERS = 100_000
_NOTE_CHARACTERS = 1_000
_TICK_SECONDS = 0.05


class Facilities:
    def __init__(
        self,
        engine: Engine[Any],
        lane: Lane,
        commands: Commands,
        trail: Trail,
        purse: Purse,
        cancelled: process.Stop,
    ) -> None:
        project = trail.site.mirror.project
        self._deadlines = Deadlines.of(lane, streams=engine.streams)
        self.worktree = commands.checkout.root
        self.scratch = commands.checkout.engine_files
        self.scratch.mkdir()
        self.environment: Mapping[str, str] = {**project.env, **commands.variables, **allowed(lane)}
        self.silence_seconds = self._deadlines.silence
        self._access = _access(project, lane, engine.paths(self.environment))
        self._lane = lane
        self._commands = commands
        self._trail = trail
        self._purse = purse
        self._cancelled = cancelled
        self._reserves = False
        # A harness that was handed the clock gets a moment to stop by itself, and to say what it spent.
        self._overtime = 0 if engine.takes_messages else lane.exit_grace_seconds

    def charge(self, usage: Usage) -> None:
        self._purse.charge(self._lane, usage)

    def reserve(self, input_tokens: int, output_tokens: int) -> Reservation:
        self._reserves = True
        return self._purse.reserve(self._lane, input_tokens, output_tokens)

    def count_command(self, *, refused: bool) -> None:
        self._trail.update(commands=self._trail.tally.commands.counting(refused=refused))

    def spawn(
        self, argv: Sequence[str], *, stdin: str = "", timeout: float | None = None, log: Log | None = None
    ) -> Exit:
        def must_stop() -> bool:
            self._meanwhile()
            return self._must_stop()

        return self._runner(argv, timeout, log)(stdin=stdin, stop=must_stop)

    @contextmanager
    def launch(self, argv: Sequence[str], *, timeout: float, log: Log) -> Iterator[Future[Exit]]:
        over = threading.Event()
        with ThreadPoolExecutor(1, thread_name_prefix="command") as thread:
            try:
                yield thread.submit(self._runner(argv, timeout, log), stop=over.is_set)
            finally:
                over.set()

    @contextmanager
    def start(
        self, argv: Sequence[str], *, env: Mapping[str, str] | None = None, echo: bool = False
    ) -> Iterator[WatchedProgram]:
        environment, log = {**self.environment, **(env or {})}, partial(self._trail.event, "output")
        kept: tuple[Stream, ...] = ("stdout", "stderr") if echo else ("stderr",)
        within = self._commands.confinement(self._access, environment)
        with process.Child(argv, self.worktree, environment, self._trail.redact, log, kept, within) as child:
            yield WatchedProgram(child, self._deadlines, self._tick, echo=echo)

    def log(self, kind: Kind, text: str) -> None:
        self._trail.event(kind, clip(self._trail.clean(text), _EVENT_CHARACTERS))

    def warn(self, text: str) -> None:
        note = clip(self._trail.clean(text), _NOTE_CHARACTERS)
        if note not in self._trail.tally.notes:
            self._trail.event("warning", note)
            self._trail.update(notes=(*self._trail.tally.notes, note))

    def changed_files(self) -> list[str]:
        changes = self._trail.site.mirror.changes(self._trail.base_tree, self._trail.tree)
        return [self._trail.clean(f"{change.status} {change.path}") for change in changes]

    def redact(self, text: str) -> str:
        return self._trail.redact(text)

    def seconds_left(self) -> float:
        return self._purse.seconds_left()

    def sleep(self, seconds: float) -> None:
        wake = time.monotonic() + seconds
        while not self._must_stop():
            self._meanwhile()
            if (remaining := wake - time.monotonic()) <= 0:
                return
            time.sleep(min(remaining, _TICK_SECONDS))
        raise Interrupted

    def _requests_in(self, replies: int) -> int:
        """An engine that reserves has had its requests counted. For another, each reply is one."""
        return 0 if self._reserves else replies

    def _runner(self, argv: Sequence[str], timeout: float | None, log: Log | None) -> Callable[..., Exit]:
        within = self._commands.confinement(self._access, self.environment)
        place: dict[str, Any] = {"cwd": self.worktree, "env": self.environment, "redact": self._trail.redact}
        return partial(process.run, argv, timeout=timeout, log=log, within=within, **place)

    def _tick(self) -> None:
        """While the engine's own program runs."""
        self.sleep(0)

    def _meanwhile(self) -> None:
        """While the engine waits for anything but the gate, which could be an hour."""

    def _must_stop(self) -> bool:
        if self._cancelled():
            return True
        self._purse.keep_time()
        return self.seconds_left() + self._overtime <= 0


def _access(project: Project, lane: Lane, own: Paths) -> Access:
    """An engine runs the project's tools too, so it has the project's paths as well as its lane's."""
    return Access(
        writable=(*project.writable, *lane.writable, *own.writable),
        readable=(*project.readable, *lane.readable, *own.readable),
        hidden=(*project.hidden, *lane.hidden),
        memory_mb=lane.memory_mb,
    )
