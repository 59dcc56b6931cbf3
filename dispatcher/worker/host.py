"""The worker as an engine sees it: `engines.contract.Host` for one run."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from dispatcher.config import Lane, Project
from dispatcher.config.settings import Access
from dispatcher.domain.text import clip
from dispatcher.domain.watch import Check
from dispatcher.worker.program import Deadlines, WatchedProgram
from dispatcher.worker.supervisor import Supervisor
from dispatcher.worker.trail import Trail
from dispatcher.worker.transcript import Kind
from dispatcher.workspace import process
from dispatcher.workspace.checkout import Checkout
from dispatcher.workspace.commands import Commands
from dispatcher.workspace.environment import allowed
from dispatcher.workspace.git import GitError
from engines.contract import (
    Answer,
    ClaimKind,
    Engine,
    Exit,
    Interrupted,
    Iteration,
    Paths,
    Stop,
    Stream,
    Usage,
)

_EVENT_CHARACTERS = 100_000
_TICK_SECONDS = 0.1


class RunHost:
    def __init__(
        self,
        engine: Engine[Any],
        lane: Lane,
        supervisor: Supervisor,
        trail: Trail,
        checkout: Checkout,
        commands: Commands,
        cancelled: process.Stop,
    ) -> None:
        self._deadlines = Deadlines.of(lane, streams=engine.streams)
        self.worktree = checkout.root
        self.scratch = checkout.scratch / "engine"
        self.scratch.mkdir()
        self.environment: Mapping[str, str] = {
            **trail.site.mirror.project.env,
            **commands.variables,
            **allowed(lane),
        }
        self._access = _access(trail.site.mirror.project, lane, engine.paths(self.environment))
        self.silence_seconds = self._deadlines.silence
        self._lane = lane
        self._supervisor = supervisor
        self._trail = trail
        self._checkout = checkout
        self._commands = commands
        self._cancelled = cancelled
        self._checkpointed_at = time.monotonic()
        # A harness that was handed the clock gets a moment to stop by itself, and to say what it spent.
        self._overtime = 0 if engine.takes_messages else lane.exit_grace_seconds

    def report(self, iteration: Iteration) -> Answer:
        if self._supervisor.outcome:
            return Stop()
        if self._cancelled():
            raise Interrupted
        self._checkpoint()
        return self._supervisor.after(iteration)

    def finish(self, disposition: ClaimKind, summary: str) -> None:
        self._supervisor.claim(disposition, summary)

    def charge(self, usage: Usage) -> None:
        self._supervisor.charge(usage)

    def run_checks(self) -> Exit:
        before = self._checkpoint()
        self._trail.event("gate", "running run_checks")
        try:
            result = self._commands.gate("run_checks", self._must_stop)
        finally:
            self._trail.checkpoint(self._checkout.after_gate()[1])
        passed = result.code == 0
        self._supervisor.checked(Check(before, self._trail.tree, passed))
        self._trail.event("gate", f"{'green' if passed else 'red'} on run_checks")
        if passed:
            self._trail.note_pass()
        return result

    def spawn(self, argv: Sequence[str], *, stdin: str = "", timeout: float | None = None) -> Exit:
        return process.run(
            argv,
            cwd=self.worktree,
            env=self.environment,
            redact=self._trail.redact,
            stdin=stdin,
            timeout=timeout,
            stop=self._must_stop,
            within=self._commands.confinement(self._access, self.environment),
        )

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

    def redact(self, text: str) -> str:
        return self._trail.redact(text)

    def seconds_left(self) -> float:
        return self._supervisor.seconds_left()

    def sleep(self, seconds: float) -> None:
        wake = time.monotonic() + seconds
        while not self._must_stop():
            if (remaining := wake - time.monotonic()) <= 0:
                return
            time.sleep(min(remaining, _TICK_SECONDS))
        raise Interrupted

    def _tick(self) -> None:
        """While a program runs. Some show no iterations, and an hour's work must not hang on one snapshot."""
        self.sleep(0)
        if not self._supervisor.outcome and self._supervisor.overspent():
            raise Interrupted
        if time.monotonic() - self._checkpointed_at >= self._lane.checkpoint_seconds:
            with suppress(GitError, OSError):  # the tree is moving, and the next try may catch it still
                self._checkpoint()

    def _must_stop(self) -> bool:
        if self._cancelled():
            return True
        self._supervisor.keep_time()
        return self.seconds_left() + self._overtime <= 0

    def _checkpoint(self) -> str:
        try:
            self._trail.checkpoint(self._checkout.snapshot())
        finally:
            self._checkpointed_at = time.monotonic()
        return self._trail.tree


def _access(project: Project, lane: Lane, own: Paths) -> Access:
    """An engine runs the project's tools too, so it has the project's paths as well as its lane's."""
    return Access(
        writable=(*project.writable, *lane.writable, *own.writable),
        readable=(*project.readable, *lane.readable, *own.readable),
        hidden=(*project.hidden, *lane.hidden),
        memory_mb=lane.memory_mb,
    )
