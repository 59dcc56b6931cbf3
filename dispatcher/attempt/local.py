"""The executor that runs attempts and gates on this machine."""

from contextlib import nullcontext
from functools import cached_property, partial
from typing import Protocol

from dispatcher.attempt import preflight
from dispatcher.attempt.job import Job
from dispatcher.attempt.run import run_attempt
from dispatcher.attempt.sink import Sink
from dispatcher.config import Config
from dispatcher.domain.evidence import Candidate, Receipt
from dispatcher.domain.plan import RunPlan
from dispatcher.domain.progress import AttemptReport
from dispatcher.repository.mirror import Mirror
from dispatcher.system.process import ShouldStop
from dispatcher.system.state_dir import acquire_cancellable
from dispatcher.verifier import verify
from dispatcher.workspace.sandbox import Sandbox, choose_sandbox
from dispatcher.workspace.workspace import Workspace
from engines.contract import Interrupted


class ReceiptCache(Protocol):
    """Remembers recent receipts, so that the gate need not run on the same base again."""

    def fresh(self, candidate: Candidate) -> Receipt | None: ...
    def add(self, receipt: Receipt) -> object: ...


class LocalExecutor:
    """Implements `Executor`."""

    is_remote = False

    def __init__(self, config: Config, receipts: ReceiptCache) -> None:
        self._config = config
        self._receipts = receipts

    @cached_property
    def sandbox(self) -> Sandbox | None:
        return choose_sandbox(self._config)

    def describe(self) -> str:
        return "in the sandbox" if self.sandbox else "with no sandbox"

    def attempt(self, job: Job, sink: Sink, stop: ShouldStop) -> AttemptReport:
        return run_attempt(job, sink, partial(self.verify_for, job, stop=stop), stop)

    def adopt_file_rules(self, workspace: Workspace, base: str) -> None:
        workspace.adopt_file_rules(base, self._config.writable_by_engines)

    def verify(self, candidate: Candidate, workspace: Workspace, stop: ShouldStop) -> Receipt:
        return verify(candidate, workspace, stop)

    def verify_for(self, job: Job, candidate: Candidate, stop: ShouldStop) -> Receipt:
        """Verify for a run. Every tree is verified afresh, but runs that share a base share its receipt."""
        workspace = job.workspace
        is_base = candidate.commit == candidate.base
        base_lock = workspace.state_dir.lock("base", workspace.mirror.name)
        with acquire_cancellable(base_lock, stop) if is_base else nullcontext():
            cached = self._receipts.fresh(candidate) if is_base else None
            if cached and (cached.passed or self._trusts_red(cached, job)):
                return cached
            receipt = verify(candidate, workspace, stop)
            if not receipt.passed and stop():  # then a red gate may only mean that the disk is full
                raise Interrupted
            self._receipts.add(receipt)
            return receipt

    def follower(self, plan: RunPlan) -> None:
        """Return None, because an attempt on this machine ends with its worker."""

    def clean_up(self, plan: RunPlan, mirror: Mirror, stop: ShouldStop) -> None:
        """Do nothing, because an attempt on this machine removes its own files."""

    def check_lane(self, name: str, *, escalate: bool) -> None:
        preflight.check_lane(self._config, name, escalate=escalate)

    def check_copies(self, mirror: Mirror, base: str) -> None:
        preflight.check_copies(mirror, base)

    def runners(self) -> None:
        return None

    def missing_runners(self, *lanes: str) -> list[str]:
        return []

    def outage(self) -> None:
        return None

    def _trusts_red(self, receipt: Receipt, job: Job) -> bool:
        """Return whether a cached red receipt for the base may be reused.

        It may be due to old settings or an outage, which must not keep a project on hold, or a claim
        waiting, all day.
        """
        must_be_current = job.project.hold_on_red_base or job.waiting_claim
        return not must_be_current and receipt.issued_at >= self._config.edited_at
