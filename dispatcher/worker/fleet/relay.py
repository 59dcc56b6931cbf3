"""What a host has sent of a run, brought into the coordinator's mirror, logs and ledger."""

import contextlib
import time
from dataclasses import replace

from dispatcher.domain.outcome import Cause, Done, Infra
from dispatcher.domain.record import Report, Spend, Tally
from dispatcher.worker.fleet.letters import BEAT, FINDING, NEWS, Beat, News, latest_news, latest_spend
from dispatcher.worker.fleet.workflows import Result
from dispatcher.worker.journal import Journal
from dispatcher.worker.transcript import Transcript
from dispatcher.workspace.commands import Site
from dispatcher.workspace.git import GitError
from dispatcher.workspace.parcels import Parcels
from dispatcher.workspace.process import Stop


class Relay:
    def __init__(self, site: Site, tally: Tally, journal: Journal) -> None:
        logs = site.layout.logs(site.run_id)
        self.tally = tally
        self.overspent: str | None = None
        self._journal = journal
        self._parcels = Parcels(site.mirror, site.run_id, logs)
        self._transcript = Transcript(logs)
        self._parcel: str | None = None
        self._news = News(tally)
        self._stored: News | None = None
        for _ in self._transcript.unread():  # an earlier coordinator has shown these
            pass

    def hear(self, beat: Beat, stop: Stop) -> None:
        if beat.parcel not in (self._parcel, ""):
            with contextlib.suppress(GitError):  # the next heartbeat names it again
                self._open(beat.parcel, stop)
        self._store(beat.spend)
        self.overspent = self._journal.overspent()

    def finish(self, result: Result, stop: Stop) -> Report | None:
        """None if no host saw the run to its end. `tally` then has all that was pushed."""
        if parcel := result.parcel or latest_news(self._parcels.fetch(stop)):
            self._open(parcel, stop)
        self._news = replace(self._news, claim=None)
        self._store(BEAT.read(result.beat).spend if result.beat else Spend())
        for commit in filter(None, (self.tally.checkpoint, self.tally.last_green)):
            self._parcels.mirror.large_files.fetch(commit, stop)
        report = self._news.report
        return (
            self._confirmed(report, report.outcome, result, stop)
            if report and isinstance(report.outcome, Done)
            else report
        )

    def _confirmed(self, report: Report, done: Done, result: Result, stop: Stop) -> Report:
        """The receipt that counts is the verifier's own, and not the copy from the engine's host."""
        commit = done.receipt.commit
        if verdict := result.verdicts.get(commit):
            self._parcels.fetch(stop, verdict)
            receipt = FINDING.read(self._parcels.letter(verdict, FINDING.file)).receipt
            if receipt and receipt.passed and receipt.is_fresh(time.time()):
                self._journal.claim(report.tally, done.claim, commit)
                return Report(Done(done.claim, receipt), report.tally, receipt)
        tally = replace(report.tally, open_claim=done.claim.summary)
        return Report(
            Infra(Cause.UNEXPLAINED, "No fresh receipt from a verifier stands behind the claim."), tally, None
        )

    def _open(self, parcel: str, stop: Stop) -> None:
        self._parcels.fetch(stop, parcel)
        self._parcels.unpack(parcel)
        self._parcel, self._news = parcel, NEWS.read(self._parcels.letter(parcel, NEWS.file))
        for event in self._transcript.unread():
            self._journal.show(event.kind, event.text)

    def _store(self, heard: Spend) -> None:
        """A heartbeat is mostly ahead of the parcels, so spend is taken from whichever is furthest."""
        news = self._news
        spend = news.tally.spend if news.ending else latest_spend(news.tally.spend, heard, self.tally.spend)
        self.tally = replace(news.tally, spend=spend)
        if (current := News(self.tally, news.claim)) != self._stored:
            self._journal.tally(self.tally)
            if news.claim:
                self._journal.claim(self.tally, *news.claim)
            self._stored = current
