"""Where an attempt reports: the ledger on one machine, or the coordinator in a fleet."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from dispatcher.domain.budget import Balance
from dispatcher.domain.evidence import Claim
from dispatcher.domain.progress import RunProgress
from dispatcher.messages.transcript import Event

SharedCaps = Callable[[], AbstractContextManager[Sequence[Balance]]]  # as `Sink.shared_caps`


class ProgressSink(Protocol):
    """Each call has stored what it was given by the time it returns."""

    def save_progress(self, progress: RunProgress) -> None:
        """Store the checkpoints and the spend. The run's state does not change."""

    def event(self, event: Event) -> None:
        """Add an event to the transcript."""


class Sink(ProgressSink, Protocol):
    """All that an attempt needs of the place that it reports to."""

    idle_seconds: float  # spent waiting for other machines or runs, which is not the item's time

    def record_claim(self, progress: RunProgress, claim: Claim, candidate: str) -> None:
        """Store a claim of done on the commit `candidate`, which moves the run to VERIFYING."""

    def void_claim(self, progress: RunProgress) -> None:
        """Move the run back to RUNNING, because its claim was refused or could not be verified."""

    def shared_caps(self) -> AbstractContextManager[Sequence[Balance]]:
        """Yield the caps that it shares with other runs. None of those reserves anything during the block."""


class LedgerSink(Sink, Protocol):
    """The sink on the machine that has the ledger. It also records what a runner reports."""

    @property
    def is_verifying(self) -> bool: ...

    def show(self, event: Event) -> None:
        """Log an event that is in the transcript already."""
