"""The `engines.contract.Host` that a run's engine is given."""

import time
from collections.abc import Callable
from contextlib import suppress

from dispatcher.attempt.base_host import BaseHost
from dispatcher.attempt.spending import LaneAccount
from dispatcher.attempt.supervisor import Supervisor
from dispatcher.domain.finish_watch import Check
from dispatcher.messages.transcript import GateStatus
from dispatcher.repository.conflicts import why_unresolved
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
        needs_setup: Callable[[str], bool],
        supervisor: Supervisor,
        cancelled: process.ShouldStop,
    ) -> None:
        super().__init__(account, commands, supervisor.state, supervisor.budget, cancelled)
        self.may_capture = supervisor.state.plan.may_capture
        self._supervisor = supervisor
        self._needs_setup = needs_setup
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
        tree_before = self._checkpoint()
        if self._state.plan.is_clarifying:
            return self._supervisor.check_with_verifier("proposal_check")
        if self._needs_setup(tree_before):  # a second `setup` here could fail, or overwrite the engine's work
            return self._supervisor.check_with_verifier("fresh_check")
        ignored = self._checkout.ignored_files()
        self._state.gate_event("running", "running run_checks", by_engine=True)
        try:
            result, tests = self._commands.gate("run_checks", self._must_stop)
        finally:
            self._state.checkpoint(self._checkout.after_gate(ignored)[1])
        state = self._state
        if tests and result.code == 0 and not tests.failed:
            result = Exit(0, f"{tests.headline}.")
        elif tests:
            result = Exit(result.code, tests.failure_text + result.output)
        if reason := why_unresolved(state.workspace.mirror, state.tree, state.plan.criterion.conflicts):
            result = Exit(result.code or 1, f"{result.output}\nWhatever the gate says, {reason}.")
        passed = result.code == 0
        self._supervisor.checked(Check(tree_before, self._state.tree, passed))
        status: GateStatus = "green" if passed else "red"
        self._state.gate_event(status, f"{status} on run_checks", by_engine=True)
        if passed:
            self._state.mark_green()
        return result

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

    def _checkpoint(self) -> str:
        try:
            self._state.checkpoint(self._checkout.snapshot())
        finally:
            self._checkpointed_at = time.monotonic()
        return self._state.tree
