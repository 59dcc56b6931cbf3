"""Bringing what a runner has sent of a run into the coordinator's mirror, logs and ledger."""

import contextlib
import time
from dataclasses import replace

from dispatcher.attempt.sink import LedgerSink
from dispatcher.domain.budget import Spend
from dispatcher.domain.outcome import Cause, Done, Infra
from dispatcher.domain.progress import AttemptReport, RunProgress
from dispatcher.fleet.payloads import (
    HEARTBEAT,
    PROGRESS,
    VERIFY_RESULT,
    Heartbeat,
    OtherVersion,
    ProgressPayload,
    latest_progress_parcel,
    latest_spend,
)
from dispatcher.fleet.transport import GitTransport
from dispatcher.fleet.workflows import ActivityResult
from dispatcher.messages.transcript import Transcript
from dispatcher.repository.git import GitError
from dispatcher.system.process import ShouldStop
from dispatcher.workspace.workspace import Workspace


class ProgressReceiver:
    def __init__(self, workspace: Workspace, progress: RunProgress, sink: LedgerSink) -> None:
        self.progress = progress
        self._sink = sink
        self._transport = GitTransport(workspace)
        self._transcript = Transcript(workspace.logs)
        self._parcel: str | None = None
        self._payload = ProgressPayload(progress)
        self._stored: ProgressPayload | None = None
        for _ in self._transcript.read_new():  # an earlier coordinator has shown these
            pass

    def on_heartbeat(self, beat: Heartbeat, stop: ShouldStop) -> None:
        """Load the parcel that the heartbeat names, if it is new, and store the run's progress."""
        if beat.parcel not in (self._parcel, ""):
            with contextlib.suppress(GitError, OtherVersion):  # the next heartbeat names it again
                self._load_parcel(beat.parcel, stop)
        self._store(beat.spend)

    def finish(self, result: ActivityResult, stop: ShouldStop) -> AttemptReport | None:
        """Load the last parcel, and return the attempt's report.

        Return None if no runner finished the attempt. `progress` then has everything that was pushed.
        """
        if parcel := result.parcel or latest_progress_parcel(self._transport.fetch(stop)):
            try:
                self._load_parcel(parcel, stop)
            except OtherVersion as error:
                return AttemptReport(
                    Infra(Cause.LANE, f"Its report cannot be read: {error}."), self.progress, None
                )
        self._payload = replace(self._payload, claim=None)
        self._store(HEARTBEAT.read(result.beat).spend if result.beat else Spend())
        for commit in filter(None, (self.progress.checkpoint, self.progress.last_green)):
            self._transport.mirror.large_files.fetch(commit, stop)
        report = self._payload.report
        if report and isinstance(report.outcome, Done):
            return self._confirmed(report, report.outcome, result, stop)
        return report

    def _confirmed(
        self, report: AttemptReport, done: Done, result: ActivityResult, stop: ShouldStop
    ) -> AttemptReport:
        """Return the report with the verifier's own receipt, or as `infra` if there is no fresh, green one.

        The copy of the receipt that the engine's runner sent is not trusted.
        """
        commit = done.receipt.commit
        if verdict := result.verdicts.get(commit):
            self._transport.fetch(stop, verdict)
            receipt = VERIFY_RESULT.load(self._transport, verdict).receipt
            if receipt and receipt.passed and receipt.is_fresh(time.time()):
                self._sink.record_claim(report.progress, done.claim, commit)
                return AttemptReport(Done(done.claim, receipt), report.progress, receipt)
        progress = replace(report.progress, open_claim=done.claim.summary)
        outcome = Infra(Cause.UNEXPLAINED, "No fresh receipt from a verifier stands behind the claim.")
        return AttemptReport(outcome, progress, None)

    def _load_parcel(self, parcel: str, stop: ShouldStop) -> None:
        self._transport.fetch(stop, parcel)
        self._transport.unpack(parcel)
        self._payload = PROGRESS.load(self._transport, parcel)
        self._parcel = parcel
        for event in self._transcript.read_new():
            self._sink.show(event)

    def _store(self, heartbeat_spend: Spend) -> None:
        """Store the progress if it has changed, with the most advanced spend of any heartbeat or parcel."""
        payload = self._payload
        spend = (
            payload.progress.spend
            if payload.ending
            else latest_spend(payload.progress.spend, heartbeat_spend, self.progress.spend)
        )
        self.progress = replace(payload.progress, spend=spend)
        current = ProgressPayload(self.progress, payload.claim)
        if current != self._stored:
            if self._sink.is_verifying:
                self._sink.void_claim(self.progress)  # it has been judged, or is recorded again below
            else:
                self._sink.save_progress(self.progress)
            if payload.claim:
                self._sink.record_claim(self.progress, *payload.claim)
            self._stored = current
