"""The worker as an engine sees it: `engines.contract.Host` for one run."""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from dispatcher.domain.text import clip
from dispatcher.domain.watch import Check
from dispatcher.worker.supervisor import Supervisor
from dispatcher.worker.trail import Trail
from dispatcher.worker.transcript import Kind
from dispatcher.workspace import process
from dispatcher.workspace.checkout import Checkout
from dispatcher.workspace.commands import Commands
from dispatcher.workspace.redact import Redactor
from engines.contract import Answer, ClaimKind, Exit, Interrupted, Iteration, Stop, Stream, Usage

_EVENT_CHARACTERS = 100_000
_TICK_SECONDS = 0.1


class RunHost:
    def __init__(
        self,
        supervisor: Supervisor,
        trail: Trail,
        checkout: Checkout,
        commands: Commands,
        environment: Mapping[str, str],
        redact: Redactor,
        cancelled: process.Stop,
    ) -> None:
        self.worktree = checkout.root
        self.scratch = checkout.home / "scratch"
        self.scratch.mkdir()
        self.environment = environment
        self._supervisor = supervisor
        self._trail = trail
        self._checkout = checkout
        self._commands = commands
        self._redact = redact
        self._cancelled = cancelled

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
            self._checkout.set_aside_untracked()
        passed = result.code == 0
        self._supervisor.checked(Check(before, self._checkpoint(), passed))
        self._trail.event("gate", f"{'green' if passed else 'red'} on run_checks")
        if passed:
            self._trail.note_pass()
        return result

    def spawn(
        self,
        argv: Sequence[str],
        *,
        stdin: str = "",
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        on_output: Callable[[Stream, str], None] | None = None,
        echo: bool = False,
    ) -> Exit:
        return process.run(
            argv,
            cwd=self.worktree,
            env={**self.environment, **(env or {})},
            redact=self._redact,
            stdin=stdin,
            timeout=timeout,
            stop=self._must_stop,
            on_output=on_output,
            log=partial(self._trail.event, "output") if echo else None,
        )

    def log(self, kind: Kind, text: str) -> None:
        self._trail.event(kind, clip(self._trail.clean(text), _EVENT_CHARACTERS))

    def seconds_left(self) -> float:
        return self._supervisor.seconds_left()

    def sleep(self, seconds: float) -> None:
        wake = time.monotonic() + seconds
        while not self._must_stop():
            if (remaining := wake - time.monotonic()) <= 0:
                return
            time.sleep(min(remaining, _TICK_SECONDS))
        raise Interrupted

    def _must_stop(self) -> bool:
        return self._cancelled() or self.seconds_left() <= 0

    def _checkpoint(self) -> str:
        self._trail.checkpoint(self._checkout.snapshot())
        return self._trail.tree
