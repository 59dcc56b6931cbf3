"""A host's side of one errand: its heartbeats, and for an attempt, the sink that sends everything home."""

import contextlib
import contextvars
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

from loguru import logger
from temporalio import activity
from temporalio.client import AsyncActivityCancelledError

from dispatcher.domain.evidence import Claim
from dispatcher.domain.record import Report, Spend, Tally
from dispatcher.domain.text import one_line
from dispatcher.errors import DispatcherError
from dispatcher.worker.fleet.letters import BEAT, NEWS, Beat, News
from dispatcher.worker.fleet.link import PATIENCE, Gone, Link, NoAnswer, until
from dispatcher.worker.transcript import Kind, Transcript
from dispatcher.workspace.git import GitError
from dispatcher.workspace.parcels import Parcels
from dispatcher.workspace.process import Stop, for_a_while_longer
from engines.contract import Interrupted

PUSH_TRIES = 30  # one at each heartbeat, for a push that the run cannot go on without
_QUIET_HEARTBEATS = 3  # logs alone are not worth a push at every one


class Pulse:
    """The SDK's own heartbeat returns before it is stored, so this one also asks the server directly."""

    def __init__(self, link: Link, seconds: float, leaving: Stop) -> None:
        self.seconds = seconds
        self.is_cancelled = False
        self.is_replaced = False  # Temporal has given up on this host, which may then send nothing more
        self.details: list[str] = list(activity.info().heartbeat_details)
        self.beaten_at = time.monotonic()
        self._link = link
        self._leaving = leaving
        self._token = activity.info().task_token
        self._lock = threading.Lock()

    def must_stop(self) -> bool:
        return self.is_cancelled or self.is_replaced or self._leaving()

    def beat(self) -> None:
        """Raises `NoAnswer`."""
        with self._lock:  # so that none overtakes a later one
            details = self.details
            activity.heartbeat(*details)
            try:
                self._link.call(
                    lambda client: client.get_async_activity_handle(task_token=self._token).heartbeat(
                        *details, rpc_timeout=PATIENCE
                    )
                )
            except AsyncActivityCancelledError:
                self.is_cancelled = True
            except Gone:
                self.is_replaced = True
            self.beaten_at = time.monotonic()


@contextlib.contextmanager
def every(seconds: float, chore: Callable[[], None]) -> Iterator[None]:
    """In a thread of its own, for as long as the block. One that fails is simply done again."""
    over = threading.Event()

    def repeat() -> None:
        while not over.wait(seconds):
            with contextlib.suppress(DispatcherError, Interrupted, OSError):
                chore()

    thread = threading.Thread(target=contextvars.copy_context().run, args=(repeat,), daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


class Courier:
    """`job.Sink`. An attempt counts from nothing, so what earlier hosts spent on the run is added here."""

    def __init__(
        self, parcels: Parcels, transcript: Transcript, pulse: Pulse, tally: Tally, give_up: Stop
    ) -> None:
        self.claimed: str | None = None  # the commit of the claim that is being judged
        self.idle_seconds = 0.0
        self.refusal = ""  # of the last push, if that failed
        self._parcels = parcels
        self._transcript = transcript
        self._pulse = pulse
        self._give_up = give_up
        self._sender = f"attempt-{activity.info().attempt}"
        self._before = tally.spend
        self._news = self._sent = News(tally)
        self._parcel, self._sent_at = "", 0.0
        self._sending = threading.Lock()

    def tally(self, tally: Tally) -> None:
        was, self._news, self.claimed = self._news.tally.spend, News(self._whole(tally)), None
        self._update_beat()
        if replace(self._news.tally.spend, seconds=was.seconds) != was:  # stored before more is spent
            # The attempt hears of a stop in its own way.
            with self.idling(), contextlib.suppress(Interrupted):
                until(self._pulse.must_stop, NoAnswer)(self._pulse.beat)

    def claim(self, tally: Tally, claim: Claim, candidate: str) -> None:
        self._news, self.claimed = News(self._whole(tally), (claim, candidate)), candidate
        with self.idling():
            self.send_now(self._pulse.must_stop)

    def event(self, kind: Kind, text: str) -> None:
        self._transcript.append(kind, text)

    def overspent(self) -> None:
        """The coordinator watches the night's caps, and cancels the run."""

    @contextlib.contextmanager
    def idling(self) -> Iterator[None]:
        began = time.monotonic()
        try:
            yield
        finally:
            self.idle_seconds += time.monotonic() - began

    def send_if_due(self) -> None:
        has_news = replace(self._news.tally, spend=Spend()) != replace(self._sent.tally, spend=Spend())
        is_quiet = time.monotonic() - self._sent_at < _QUIET_HEARTBEATS * self._pulse.seconds
        if has_news or (not is_quiet and self._parcels.has_new_logs):
            self._send()

    def send_now(self, stop: Stop) -> str:
        return until(stop, GitError, self._pulse.seconds, PUSH_TRIES)(self._send)

    def hand_in(self, report: Report, *, is_final: bool) -> str:
        """If it is not final, another host is to go on from here."""
        report = replace(report, tally=self._whole(report.tally))
        self._news = News.of(report) if is_final else News(report.tally)
        # A person who has cancelled is waiting, and the tree is safe on this host.
        cancelled = for_a_while_longer(lambda: self._pulse.is_cancelled, 2 * self._pulse.seconds)
        return self.send_now(lambda: self._give_up() or cancelled())

    def _send(self) -> str:
        with self._sending:
            if time.monotonic() - self._pulse.beaten_at > self._pulse.seconds:  # it may have been frozen
                with contextlib.suppress(NoAnswer):
                    self._pulse.beat()
            if self._pulse.is_replaced:
                raise Interrupted
            news, parcels = self._news, self._parcels
            # The engine's own commits are not among them: nothing has redacted those.
            carry = news.tally.checkpoint, news.tally.last_green, news.claim[1] if news.claim else None
            set_aside = parcels.kept("set-aside") if news.ending else None
            try:
                self._parcel = parcels.send(
                    self._sender, {NEWS.file: NEWS.write(news)}, [*carry, set_aside], self._give_up
                )
            except GitError as error:
                if self.refusal != (said := one_line(str(error), 300)):
                    logger.warning("the tree is not pushed yet: {}", said)
                self.refusal = said
                raise
            self._sent, self._sent_at, self.refusal = news, time.monotonic(), ""
            self._update_beat()
            return self._parcel

    def _update_beat(self) -> None:
        self._pulse.details = [BEAT.write(Beat(self._news.tally.spend, self._parcel))]

    def _whole(self, tally: Tally) -> Tally:
        return replace(tally, spend=self._before + tally.spend)
