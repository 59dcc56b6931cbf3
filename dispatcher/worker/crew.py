"""Who makes attempts and verifies for a worker: its own threads, or the hosts of a fleet."""

from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Protocol

from dispatcher.domain.evidence import Candidate, Receipt
from dispatcher.domain.record import Report
from dispatcher.verifier import verify
from dispatcher.worker.attempt import attempt
from dispatcher.worker.job import Job
from dispatcher.workspace.commands import Site
from dispatcher.workspace.layout import holding
from dispatcher.workspace.process import Stop
from engines.contract import Interrupted

if TYPE_CHECKING:
    from dispatcher.worker.journal import Journal


class Crew(Protocol):
    def attempt(self, job: Job, sink: "Journal", stop: Stop) -> Report: ...

    def verify(self, candidate: Candidate, site: Site, stop: Stop) -> Receipt: ...


class Receipts(Protocol):
    def fresh(self, candidate: Candidate) -> Receipt | None: ...

    def add(self, receipt: Receipt) -> object: ...


class ThisMachine:
    def __init__(self, receipts: Receipts, settings_edited_at: float) -> None:
        self._receipts = receipts
        self._edited_at = settings_edited_at

    def attempt(self, job: Job, sink: "Journal", stop: Stop) -> Report:
        return attempt(job, sink, partial(self.check, site=job.site, stop=stop), stop)

    def verify(self, candidate: Candidate, site: Site, stop: Stop) -> Receipt:
        return verify(candidate, site, stop)

    def check(self, candidate: Candidate, site: Site, stop: Stop) -> Receipt:
        """For a run. Every candidate is verified afresh, but runs that share a base share its receipt."""
        is_base = candidate.commit == candidate.base
        with holding(site.layout.lock("base", site.mirror.name), stop) if is_base else nullcontext():
            known = self._receipts.fresh(candidate) if is_base else None
            # Red may have been the settings' doing, or an outage's, which must not hold a project for a day.
            is_doubtful = known and (
                site.mirror.project.hold_on_red_base or known.issued_at < self._edited_at
            )
            if known and (known.passed or not is_doubtful):
                return known
            receipt = verify(candidate, site, stop)
            if not receipt.passed and stop():  # then a red gate may only mean that the disk is full
                raise Interrupted
            self._receipts.add(receipt)
            return receipt
