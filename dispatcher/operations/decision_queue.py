"""Carrying out the stored acceptances and approvals, while the maintainer reads the next result."""

import contextlib
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from filelock import Timeout
from loguru import logger

from dispatcher.bootstrap import open_context
from dispatcher.config import load_config
from dispatcher.context import Context
from dispatcher.decisions.approve import approve
from dispatcher.decisions.decide import DecisionOutcome
from dispatcher.decisions.seen import Seen
from dispatcher.domain.decision import DecisionKind
from dispatcher.domain.text import counted
from dispatcher.errors import UsageError, reportable
from dispatcher.ledger.queued_decisions import QueuedDecision
from dispatcher.merge_queue.accept import MergeQueue
from dispatcher.merge_queue.queue_entry import Request
from dispatcher.operations.notices import Notice, Notices
from dispatcher.system.process import ShouldStop
from engines.contract import Interrupted

_POLL_SECONDS = 1  # for decisions that another server on this state directory has queued
_CARRIED_OUT = DecisionKind.ACCEPTED, DecisionKind.ANSWER_ACCEPTED, DecisionKind.APPROVED


class DecisionQueue:
    def __init__(self, context: Context, notices: Notices, stop: ShouldStop) -> None:
        self.progress = ""  # what the merge queue is checking now
        self.under_way: Mapping[str, QueuedDecision] = {}
        self._context = context
        self._stored = context.ledger.queued_decisions
        self._notices = notices
        self._stop = stop
        self._is_closed = False
        self._is_landing = False
        self._wakeup = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="decisions")

    def start(self) -> None:
        """Start with whatever was still queued when the last server stopped."""
        self._thread.start()

    def wake(self) -> None:
        self._wakeup.set()

    def close(self) -> None:
        self._is_closed = True
        self.wake()
        if self._thread.is_alive():
            self._thread.join()
            if waiting := self._stored.all():
                decisions = counted(len(waiting), "decision")
                logger.warning("{} still queued. The next `dispatcher web` carries on from there", decisions)

    def _serve(self) -> None:
        while not (self._is_closed or self._stop()):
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
        self.under_way = {each.item_id: each for each in batch}
        self._is_landing = False
        try:
            # The gate that counts is the one in the config now, however long this server has been up.
            with open_context(load_config(self._context.config.path)) as opened:
                context = replace(opened, via=first.via)
                if first.action == "approve":
                    self._approve(context, first)
                else:
                    self._accept(context, batch)
        except Interrupted:  # one was withdrawn, or the server is stopping
            pass
        except UsageError as error:
            for each in self.under_way.values():
                self._finish(
                    each, Notice(each.item_id, f"The config cannot be used: {error}", is_refusal=True)
                )
        finally:
            self.under_way = {}
            self.progress = ""

    def _approve(self, context: Context, queued: QueuedDecision) -> None:
        self._make_final([queued.item_id])
        shown = Seen(queued.run_id, queued.fingerprint)
        decide = partial(approve, context, queued.item_id, self._must_stop, seen=queued.commit, shown=shown)
        self._finish(queued, Notice.from_call(queued.item_id, decide))

    def _accept(self, context: Context, batch: Sequence[QueuedDecision]) -> None:
        requests = [
            Request(
                each.item_id,
                each.commit,
                each.action == "accept-last-green",
                Seen(each.run_id, each.fingerprint),
                in_bulk=each.action == "accept-verified",
            )
            for each in batch
        ]
        queue = MergeQueue(
            context,
            requests,
            self._must_stop,
            on_progress=self._show_progress,
            before_move=self._make_final,
        )
        refusals = []
        for each in batch:
            notice = self._finish(each, Notice.from_call(each.item_id, partial(queue.outcome, each.item_id)))
            refusals += [notice] if notice.is_refusal else []
        for notice in refusals:  # so that the status line ends on one
            self._notices.add(notice)

    def _finish(self, queued: QueuedDecision, notice: Notice) -> Notice:
        decision = self._context.ledger.decisions.current(queued.item_id)
        if notice.is_refusal and decision and decision.verb in _CARRIED_OUT and decision.at >= queued.at:
            # It was carried out just before a server was killed.
            notice = Notice.of(DecisionOutcome(queued.item_id, "", decision))
        self._notices.add(notice)
        self.under_way = {key: each for key, each in self.under_way.items() if each != queued}
        self._stored.remove(queued)
        return notice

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
        return self._is_closed or self._stop() or (not self._is_landing and self._is_any_withdrawn())

    def _is_any_withdrawn(self) -> bool:
        stored = {each.id for each in self._stored.all().values()}
        return any(each.id not in stored for each in self.under_way.values())
