"""The worker as a run's engine sees it: `engines.contract.Host`."""

import time
from contextlib import suppress
from typing import Any

from dispatcher.config import Lane
from dispatcher.domain.watch import Check
from dispatcher.worker.facilities import Facilities
from dispatcher.worker.supervisor import Supervisor
from dispatcher.workspace import process
from dispatcher.workspace.commands import Commands
from dispatcher.workspace.git import GitError
from engines.contract import Answer, ClaimKind, Engine, Exit, Interrupted, Iteration, Stop


class RunHost(Facilities):
    def __init__(
        self,
        engine: Engine[Any],
        lane: Lane,
        commands: Commands,
        supervisor: Supervisor,
        cancelled: process.Stop,
    ) -> None:
        super().__init__(engine, lane, commands, supervisor.trail, supervisor.purse, cancelled)
        self._supervisor = supervisor
        self._checkout = commands.checkout
        self._checkpointed_at = time.monotonic()

    def report(self, iteration: Iteration) -> Answer:
        if self._supervisor.outcome:
            return Stop()
        if self._cancelled():
            raise Interrupted
        self._checkpoint()
        self._purse.count(iteration.count, self._requests_in(iteration.count))
        return self._supervisor.after(iteration)

    def finish(self, disposition: ClaimKind, summary: str) -> None:
        self._supervisor.claim(disposition, summary)

    def run_checks(self) -> Exit:
        before = self._checkpoint()
        ignored = self._checkout.ignored_files()
        self._trail.event("gate", "running run_checks")
        try:
            result = self._commands.gate("run_checks", self._must_stop)
        finally:
            self._trail.checkpoint(self._checkout.after_gate(ignored)[1])
        passed = result.code == 0
        self._supervisor.checked(Check(before, self._trail.tree, passed))
        self._trail.event("gate", f"{'green' if passed else 'red'} on run_checks")
        if passed:
            self._trail.note_pass()
        return result

    def _tick(self) -> None:
        """Some programs show no iterations. What they cost must not go unseen until they end."""
        super()._tick()
        if not self._supervisor.outcome and self._purse.overspent():
            raise Interrupted

    def _meanwhile(self) -> None:
        if time.monotonic() - self._checkpointed_at >= self._lane.checkpoint_seconds:
            with suppress(GitError, OSError):  # the tree is moving, and the next try may catch it still
                self._checkpoint()

    def _checkpoint(self) -> str:
        try:
            self._trail.checkpoint(self._checkout.snapshot())
        finally:
            self._checkpointed_at = time.monotonic()
        return self._trail.tree
