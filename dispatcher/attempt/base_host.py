"""The part of `engines.contract.Host` that an engine and a critic share: processes, budget and log."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

from dispatcher.attempt.budget import Reservation, RunBudget
from dispatcher.attempt.engine_process import Deadlines, EngineProcess
from dispatcher.attempt.state import AttemptState
from dispatcher.config import Lane, Project
from dispatcher.config.settings import SandboxAccess
from dispatcher.domain.text import clip
from dispatcher.messages.transcript import EventKind
from dispatcher.system import process
from dispatcher.system.environment import engine_environment
from dispatcher.workspace.commands import ProjectCommands
from engines.contract import Engine, Exit, Interrupted, Log, Paths, Stream, Usage

_EVENT_CHARACTERS = 100_000
_NOTE_CHARACTERS = 1_000
_TICK_SECONDS = 0.05


class BaseHost:
    """Runs an engine's commands in the sandbox, charges its usage and logs what it does.

    `engines.contract.Host` documents the public methods. Subclasses add `report`, `finish` and `run_checks`.
    """

    def __init__(
        self,
        engine: Engine[Any],
        lane: Lane,
        commands: ProjectCommands,
        state: AttemptState,
        budget: RunBudget,
        cancelled: process.ShouldStop,
    ) -> None:
        project = state.workspace.mirror.project
        self._deadlines = Deadlines.of(lane, streams=engine.streams)
        self.worktree = commands.checkout.root
        self.scratch = commands.checkout.engine_files
        self.scratch.mkdir()
        self.environment: Mapping[str, str] = engine_environment(project, lane, commands.variables)
        self.silence_seconds = self._deadlines.silence
        self._access = _sandbox_access(project, lane, engine.paths(self.environment))
        self._lane = lane
        self._commands = commands
        self._state = state
        self._budget = budget
        self._cancelled = cancelled
        self._uses_reservations = False
        # A harness that enforces the time limit itself gets a moment to stop and to report its spend.
        self._overtime_seconds = 0 if engine.takes_messages else lane.exit_grace_seconds

    def charge(self, usage: Usage) -> None:
        self._budget.charge(self._lane, usage)

    def reserve(self, input_tokens: int, output_tokens: int) -> Reservation:
        self._uses_reservations = True
        return self._budget.reserve(self._lane, input_tokens, output_tokens)

    def count_command(self, *, refused: bool) -> None:
        self._state.count_command(refused=refused)

    def spawn(
        self, argv: Sequence[str], *, stdin: str = "", timeout: float | None = None, log: Log | None = None
    ) -> Exit:
        def must_stop() -> bool:
            self._on_wait()
            return self._must_stop()

        return self._command_runner(argv, timeout, log)(stdin=stdin, stop=must_stop)

    @contextmanager
    def launch(self, argv: Sequence[str], *, timeout: float, log: Log) -> Iterator[Future[Exit]]:
        block_ended = threading.Event()
        with ThreadPoolExecutor(1, thread_name_prefix="command") as thread:
            try:
                yield thread.submit(self._command_runner(argv, timeout, log), stop=block_ended.is_set)
            finally:
                block_ended.set()

    @contextmanager
    def start(
        self, argv: Sequence[str], *, env: Mapping[str, str] | None = None, echo: bool = False
    ) -> Iterator[EngineProcess]:
        environment = {**self.environment, **(env or {})}
        log = partial(self._state.event, "output")
        kept: tuple[Stream, ...] = ("stdout", "stderr") if echo else ("stderr",)
        within = self._commands.sandbox_args(self._access, environment)
        with process.Child(argv, self.worktree, environment, self._state.redact, log, kept, within) as child:
            yield EngineProcess(child, self._deadlines, self._tick, echo=echo)

    def log(self, kind: EventKind, text: str) -> None:
        self._state.event(kind, clip(self._state.sanitize(text), _EVENT_CHARACTERS))

    def warn(self, text: str) -> None:
        self._state.note(clip(self._state.sanitize(text), _NOTE_CHARACTERS))

    def changed_files(self) -> list[str]:
        changes = self._state.workspace.mirror.changes(self._state.base_tree, self._state.tree)
        return [self._state.sanitize(f"{change.status} {change.path}") for change in changes]

    def redact(self, text: str) -> str:
        return self._state.redact(text)

    def seconds_left(self) -> float:
        return self._budget.seconds_left()

    def sleep(self, seconds: float) -> None:
        wake_at = time.monotonic() + seconds
        while not self._must_stop():
            self._on_wait()
            if (remaining := wake_at - time.monotonic()) <= 0:
                return
            time.sleep(min(remaining, _TICK_SECONDS))
        raise Interrupted

    def _uncounted_requests(self, replies: int) -> int:
        """Return how many requests to add to the budget for these replies.

        An engine that reserves has had its requests counted already. For any other, each reply is one
        request.
        """
        return 0 if self._uses_reservations else replies

    def _command_runner(
        self, argv: Sequence[str], timeout: float | None, log: Log | None
    ) -> Callable[..., Exit]:
        within = self._commands.sandbox_args(self._access, self.environment)
        options: dict[str, Any] = {
            "cwd": self.worktree,
            "env": self.environment,
            "redact": self._state.redact,
        }
        return partial(process.run, argv, timeout=timeout, log=log, within=within, **options)

    def _tick(self) -> None:
        """Raise `Interrupted` if the engine must stop. This is called while its own process runs."""
        self.sleep(0)

    def _on_wait(self) -> None:
        """Do periodic work while the engine waits, which could be for an hour. Not called during the gate."""

    def _must_stop(self) -> bool:
        if self._cancelled():
            return True
        self._budget.persist_elapsed()
        return self.seconds_left() + self._overtime_seconds <= 0


def _sandbox_access(project: Project, lane: Lane, engine_paths: Paths) -> SandboxAccess:
    """Combine the paths of the project, the lane and the engine, which runs the project's tools too."""
    return SandboxAccess(
        writable=(*project.writable, *lane.writable, *engine_paths.writable),
        readable=(*project.readable, *lane.readable, *engine_paths.readable),
        hidden=(*project.hidden, *lane.hidden),
        memory_mb=lane.memory_mb,
    )
