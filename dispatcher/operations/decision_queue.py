"""Acceptances and approvals that are stored, and carried out while the maintainer reads the next result."""

import contextlib
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Self

from filelock import Timeout
from loguru import logger

from dispatcher.decisions.decide import DecisionOutcome
from dispatcher.decisions.seen import Seen
from dispatcher.domain.decision import DecisionKind, Notice, QueuedAction
from dispatcher.domain.text import counted
from dispatcher.errors import DispatcherError, UsageError, reportable
from dispatcher.ledger.queued_decisions import QueuedDecision
from dispatcher.merge_queue.queue_entry import Request
from dispatcher.operations.accepting import accept
from dispatcher.operations.deciding import approve
from dispatcher.operations.notices import recent_notices, store_notice
from dispatcher.operations.session import Session
from engines.contract import Interrupted

_POLL_SECONDS = 1  # for decisions that another server on this state directory has queued
_OUTCOME_POLL_SECONDS = 0.05
_CARRIED_OUT = DecisionKind.ACCEPTED, DecisionKind.ANSWER_ACCEPTED, DecisionKind.APPROVED


class DecisionQueue:
    """While it is open, it carries out what any server on this state directory has queued, now or before."""

    def __init__(self, session: Session) -> None:
        self.progress = ""  # what the merge queue is checking now
        self.under_way: Mapping[str, QueuedDecision] = {}
        self._session = session
        self._is_closed = False
        self._is_landing = False
        self._wakeup = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="decisions")
        self._resources = contextlib.ExitStack()
        self._context = self._resources.enter_context(session.open())  # only for the queue itself
        self._stored = self._context.ledger.queued_decisions

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._resources:
            self._is_closed = True
            self._wakeup.set()
            self._thread.join()
            if waiting := self._stored.all():
                decisions = counted(len(waiting), "decision")
                logger.warning("{} still queued. The next `dispatcher web` carries on from there", decisions)

    def add(self, action: QueuedAction, item_id: str, seen: Seen) -> str:
        """Queue a decision on `seen.commit`, and return the item's full id.

        The rest of what was seen is checked now, for a prompt refusal, and again when its turn comes.
        """
        with self._session.open() as context:
            item = context.tracker.get(item_id)
            if not context.ledger.missions.find(item.id):
                replace(seen, commit=None).check(context, item, self._session.stop)
            latest = context.ledger.runs.latest(item.id)
        if latest and not seen.run_id:
            seen = replace(seen, run_id=latest.plan.run_id)
        self.add_all(action, {item.id: seen})
        return item.id

    def add_all(self, action: QueuedAction, items: Mapping[str, Seen]) -> None:
        """Queue a decision on each item, to be carried out in one batch."""
        ledger = self._context.ledger
        with ledger.database.transaction():
            for item_id, seen in items.items():
                self._stored.add(
                    item_id,
                    action,
                    seen.commit,
                    seen.run_id,
                    seen.fingerprint,
                    self._session.via,
                    seen.candidate,
                )
                ledger.notices.remove(item_id)
        self._wakeup.set()

    def withdraw(self, item_id: str) -> None:
        if not self._stored.withdraw(item_id):
            raise UsageError(f"it is too late to withdraw the decision on item {item_id}")

    def wait_for(self, item_id: str, seconds: float) -> Notice | None:
        """Return what came of the item's queued decision, or None if that takes longer."""
        deadline = time.monotonic() + seconds
        while item_id in self._stored.all() and time.monotonic() < deadline:
            time.sleep(_OUTCOME_POLL_SECONDS)
        return recent_notices(self._session).get(item_id)

    def _serve(self) -> None:
        while not (self._is_closed or self._session.stop()):
            self._wakeup.clear()
            try:
                with (
                    contextlib.suppress(Timeout),
                    self._context.state_dir.lock("page", "").acquire(timeout=0),
                ):
                    if waiting := list(self._stored.all().values()):
                        self._take_turn(waiting)
                        continue
            except Exception as error:  # as for a full disk. The decisions stay queued
                logger.warning("the queued decisions cannot be carried out yet: {}", reportable(error))
            self._wakeup.wait(_POLL_SECONDS)

    def _take_turn(self, waiting: Sequence[QueuedDecision]) -> None:
        """Carry out the oldest decision. If that is an acceptance, all the others go into its batch."""
        first = waiting[0]
        acceptances = [each for each in waiting if each.action != "approve" and each.via == first.via]
        batch = [first] if first.action == "approve" else acceptances
        session = replace(self._session, via=first.via, stop=self._must_stop)
        self.under_way = {each.item_id: each for each in batch}
        self._is_landing = False
        try:
            if first.action == "approve":
                self._make_final([first.item_id])
                approve(session, first.item_id, first.commit, Seen(first.run_id, first.fingerprint))
                self._finish(first)
            else:
                self._accept(session, batch)
        except Interrupted:  # one was withdrawn, or the server is stopping
            pass
        except Exception as error:  # a background thread would not show it
            for each in self.under_way.values():
                self._finish(each, reportable(error))
        finally:
            self.under_way = {}
            self.progress = ""

    def _accept(self, session: Session, batch: Sequence[QueuedDecision]) -> None:
        requests = [
            Request(
                each.item_id,
                each.commit,
                each.action == "accept-last-green",
                Seen(each.run_id, each.fingerprint),
                in_bulk=each.action == "accept-verified",
                candidate=each.candidate,
            )
            for each in batch
        ]
        outcomes = accept(session, requests, on_progress=self._show_progress, before_move=self._make_final)
        for item_id, outcome in outcomes:
            self._finish(self.under_way[item_id], outcome.error)

    def _finish(self, queued: QueuedDecision, error: DispatcherError | None = None) -> None:
        if error:
            decision = self._context.ledger.decisions.current(queued.item_id)
            # It may have been carried out just before a server was killed.
            is_done = decision and decision.verb in _CARRIED_OUT and decision.at >= queued.at
            outcome = DecisionOutcome(queued.item_id, "", decision) if is_done else error
            store_notice(self._context, queued.item_id, outcome)
        self.under_way = {key: each for key, each in self.under_way.items() if each != queued}
        self._stored.remove(queued)

    def _show_progress(self, sentence: str) -> None:
        self.progress = sentence
        self._is_landing = False

    def _make_final(self, item_ids: Sequence[str]) -> None:
        """Raise `Interrupted` if a decision of this turn has been withdrawn. After this, these cannot be."""
        ids = [self.under_way[item_id].id for item_id in item_ids if item_id in self.under_way]
        if self._is_any_withdrawn() or not self._stored.make_final(ids):
            raise Interrupted
        self._is_landing = True

    def _must_stop(self) -> bool:
        return self._is_closed or self._session.stop() or (not self._is_landing and self._is_any_withdrawn())

    def _is_any_withdrawn(self) -> bool:
        stored = {each.id for each in self._stored.all().values()}
        return any(each.id not in stored for each in self.under_way.values())
