"""The `engines.contract.Host` that a run's engine is given."""

import time
from contextlib import suppress

from dispatcher.attempt.base_host import BaseHost
from dispatcher.attempt.spending import LaneAccount
from dispatcher.attempt.supervisor import Supervisor
from dispatcher.repository.git import GitError
from dispatcher.system import process
from dispatcher.workspace.commands import ProjectCommands
from engines.contract import Answer, ClaimKind, Exit, Interrupted, Iteration, Stop


class RunHost(BaseHost):
    """Checkpoints the worktree as the engine works, and passes its reports and claims to the supervisor."""

    def __init__(
        self,
        account: LaneAccount,
        commands: ProjectCommands,
        supervisor: Supervisor,
        cancelled: process.ShouldStop,
    ) -> None:
        super().__init__(account, commands, supervisor.state, supervisor.budget, cancelled)
        self.may_capture = supervisor.state.plan.may_capture
        self._supervisor = supervisor
        self._checkout = commands.checkout
        self._checkpointed_at = time.monotonic()
        if self._state.plan.is_clarifying:
            file = self._checkout.root / self._state.plan.proposal_file
            self.environment = {**self.environment, "DISPATCHER_PROPOSAL": str(file)}

    def report(self, iteration: Iteration) -> Answer:
        if self._supervisor.outcome:
            return Stop()
        if self._cancelled():
            raise Interrupted
        self._supervisor.catch_up_with_base(wait=False)
        self._checkpoint()
        self._count(iteration.count, iteration.count)
        self._state.record_refused_hosts()
        return self._supervisor.on_iteration(iteration)

    def finish(self, disposition: ClaimKind, summary: str, subject: str = "") -> None:
        self._supervisor.claim(disposition, summary, subject)

    def run_checks(self) -> Exit:
        self._supervisor.catch_up_with_base(wait=True)
        self._checkpoint()
        return self._supervisor.run_checks()

    def _tick(self) -> None:
        """Check the budget too. Some programs report no iterations, and would overspend until they end.

        Behind the gateway that cannot happen, and the last reply that was paid for is still acted on.
        """
        super()._tick()
        if not (self._supervisor.outcome or self.gateway) and self._budget.limit_reached():
            raise Interrupted

    def _may_spend(self) -> bool:
        return not self._supervisor.outcome

    def _on_wait(self) -> None:
        if time.monotonic() - self._checkpointed_at >= self._lane.checkpoint_seconds:
            with suppress(GitError, OSError):  # files are changing; the next try may succeed
                self._checkpoint()

    def _checkpoint(self) -> None:
        try:
            self._state.checkpoint(self._checkout.snapshot())
        finally:
            self._checkpointed_at = time.monotonic()
