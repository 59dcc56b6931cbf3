"""The interface to whatever runs attempts and gates: this machine, or the runners of a fleet."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from dispatcher.attempt.job import Job
from dispatcher.attempt.sink import LedgerSink
from dispatcher.domain.evidence import Candidate, Receipt
from dispatcher.domain.plan import RunPlan
from dispatcher.domain.progress import AttemptReport, RunProgress
from dispatcher.errors import DispatcherError
from dispatcher.repository.mirror import Mirror
from dispatcher.system.process import ShouldStop
from dispatcher.workspace.sandbox import Sandbox
from dispatcher.workspace.workspace import Workspace

# Waits for a run that is going on elsewhere, and returns its report.
Follow = Callable[[Workspace, RunProgress, LedgerSink, ShouldStop], AttemptReport]


@dataclass(frozen=True)
class Runner:
    """One `dispatcher host` process."""

    name: str
    lanes: Sequence[str]
    verifies: bool
    busy: int  # attempts and verifications that it is running


class Executor(Protocol):
    is_remote: bool

    @property
    def sandbox(self) -> Sandbox | None:
        """The sandbox for this machine's commands. Raises `UsageError` if one is needed and none works."""

    def describe(self) -> str:
        """Return where commands run, in words such as "in the sandbox"."""

    def attempt(self, job: Job, sink: LedgerSink, stop: ShouldStop) -> AttemptReport:
        """Run one attempt to its end."""

    def adopt_file_rules(self, workspace: Workspace, base: str) -> None:
        """Take on the maintainer's git filters, for a verification that no attempt has come before."""

    def verify(self, candidate: Candidate, workspace: Workspace, stop: ShouldStop) -> Receipt:
        """Run the gate on a commit that is no claim, such as a merge."""

    def follower(self, plan: RunPlan) -> Follow | None:
        """Return a function that waits for this live run, or None if it died with its worker."""

    def clean_up(self, plan: RunPlan, mirror: Mirror, stop: ShouldStop) -> None:
        """Remove what a run needed only until its delivery."""

    def check_lane(self, name: str, *, escalate: bool) -> None:
        """Raise `UsageError` if a program or key that the lane needs here is missing."""

    def check_copies(self, mirror: Mirror, base: str) -> None:
        """Raise `UsageError` if a `copy` file that the project needs here is missing."""

    def runners(self) -> Sequence[Runner] | None:
        """Return the runners that are alive, or None if there is no list of them."""

    def missing_runners(self, *lanes: str) -> list[str]:
        """Return why a run on these lanes would only wait."""

    def outage(self) -> DispatcherError | None:
        """Return the error, if the runners cannot be reached at all."""
