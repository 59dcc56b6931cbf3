"""The sink of an attempt on a runner, which sends its progress and logs to the coordinator."""

import contextlib
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from loguru import logger
from temporalio import activity

from dispatcher.domain.budget import Balance, Spend
from dispatcher.domain.evidence import Claim
from dispatcher.domain.progress import AttemptReport, RunProgress
from dispatcher.domain.text import one_line
from dispatcher.fleet.client import Unreachable, retrying
from dispatcher.fleet.heartbeat import Heartbeater
from dispatcher.fleet.payloads import HEARTBEAT, PROGRESS, Heartbeat, ProgressPayload
from dispatcher.fleet.transport import GitTransport
from dispatcher.messages.transcript import Event, Transcript
from dispatcher.repository.git import GitError
from dispatcher.system.process import ShouldStop, with_grace_period
from engines.contract import Interrupted

PUSH_TRIES = 30  # one at each heartbeat, for a push that the run cannot go on without
_QUIET_HEARTBEATS = 3  # between pushes that would carry only logs


class RemoteSink:
    """Implements `Sink`. An attempt counts from zero, so what earlier runners spent is added here."""

    def __init__(
        self,
        transport: GitTransport,
        transcript: Transcript,
        heartbeater: Heartbeater,
        progress: RunProgress,
        give_up: ShouldStop,
    ) -> None:
        self.claimed_commit: str | None = None  # the commit of the claim that is being judged
        self.idle_seconds = 0.0
        self.push_error = ""  # why the last push failed, if it did
        self._transport = transport
        self._transcript = transcript
        self._heartbeater = heartbeater
        self._give_up = give_up
        self._sender = f"attempt-{activity.info().attempt}"
        self._earlier_spend = progress.spend
        self._payload = ProgressPayload(progress)
        self._sent = self._payload
        self._parcel = ""
        self._sent_at = 0.0
        self._send_lock = threading.Lock()

    def save_progress(self, progress: RunProgress) -> None:
        before = self._payload.progress.spend
        self._payload = ProgressPayload(self._with_earlier_spend(progress))
        self._update_beat()
        if replace(self._payload.progress.spend, seconds=before.seconds) != before:
            # Store the spend before more is spent. A stop is ignored here, as the attempt checks for it.
            with self.idling(), contextlib.suppress(Interrupted):
                retrying(self._heartbeater.must_stop, Unreachable)(self._heartbeater.beat)

    def record_claim(self, progress: RunProgress, claim: Claim, candidate: str) -> None:
        self.claimed_commit = candidate
        self._payload = ProgressPayload(self._with_earlier_spend(progress), (claim, candidate))
        with self.idling():
            self.send_now(self._heartbeater.must_stop)

    def void_claim(self, progress: RunProgress) -> None:
        self.claimed_commit = None
        self.save_progress(progress)  # a payload without a claim tells the coordinator that it is void

    def event(self, event: Event) -> None:
        self._transcript.append(event)

    def shared_caps(self) -> contextlib.AbstractContextManager[Sequence[Balance]]:
        """Yield none. The coordinator has reserved a share of each, which is in the run's plan."""
        return contextlib.nullcontext(())

    @contextlib.contextmanager
    def idling(self) -> Iterator[None]:
        """Count the time in this block as waiting, which is not charged to the item."""
        began = time.monotonic()
        try:
            yield
        finally:
            self.idle_seconds += time.monotonic() - began

    def send_if_due(self) -> None:
        """Push a parcel if more than the spend has changed, or if new logs have waited long enough."""
        progress = replace(self._payload.progress, spend=Spend())
        has_changed = progress != replace(self._sent.progress, spend=Spend())
        sent_recently = time.monotonic() - self._sent_at < _QUIET_HEARTBEATS * self._heartbeater.seconds
        if has_changed or (not sent_recently and self._transport.has_new_logs):
            self._send()

    def send_now(self, stop: ShouldStop) -> str:
        """Push a parcel, with retries, and return its hash."""
        return retrying(stop, GitError, self._heartbeater.seconds, PUSH_TRIES)(self._send)

    def send_report(self, report: AttemptReport, *, is_final: bool) -> str:
        """Push the attempt's last parcel. Unless it `is_final`, another runner is to go on from it."""
        report = replace(report, progress=self._with_earlier_spend(report.progress))
        self._payload = ProgressPayload.of(report) if is_final else ProgressPayload(report.progress)
        # A person who has cancelled is waiting, and the tree is safe on this runner.
        cancelled = with_grace_period(lambda: self._heartbeater.is_cancelled, 2 * self._heartbeater.seconds)
        return self.send_now(lambda: self._give_up() or cancelled())

    def _send(self) -> str:
        with self._send_lock:
            seconds_since_beat = time.monotonic() - self._heartbeater.last_beat_at
            if seconds_since_beat > self._heartbeater.seconds:  # this runner may have been frozen
                with contextlib.suppress(Unreachable):
                    self._heartbeater.beat()
            if self._heartbeater.is_replaced:
                raise Interrupted
            payload, transport = self._payload, self._transport
            # The engine's own commits are not sent, because nothing has redacted them.
            carry = (
                payload.progress.checkpoint,
                payload.progress.last_green,
                payload.claim[1] if payload.claim else None,
            )
            set_aside = transport.local_ref("set-aside") if payload.ending else None
            try:
                self._parcel = transport.send(
                    self._sender, {PROGRESS.file: PROGRESS.write(payload)}, [*carry, set_aside], self._give_up
                )
            except GitError as error:
                message = one_line(str(error), 300)
                if message != self.push_error:
                    logger.warning("the tree is not pushed yet: {}", message)
                self.push_error = message
                raise
            self._sent = payload
            self._sent_at = time.monotonic()
            self.push_error = ""
            self._update_beat()
            return self._parcel

    def _update_beat(self) -> None:
        self._heartbeater.details = [HEARTBEAT.write(Heartbeat(self._payload.progress.spend, self._parcel))]

    def _with_earlier_spend(self, progress: RunProgress) -> RunProgress:
        return replace(progress, spend=self._earlier_spend + progress.spend)
