"""An item as a list shows it: what it waits for, since when, and whether a filter lets it through."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum

from dispatcher.domain.decision import Decision, DecisionKind
from dispatcher.domain.evidence import digest
from dispatcher.domain.item import UNNAMED, Item, Status
from dispatcher.domain.noticed import Captured, has_label
from dispatcher.domain.outcome import Disposition
from dispatcher.domain.record import RunRecord
from dispatcher.domain.text import counted, one_line

CLOSED = Status.DONE, Status.CANCELLED
_CLOCK_SKEW_SECONDS = 300  # between this machine and a tracker


@dataclass(frozen=True)
class Move:
    """The last status that an item was given with `move`."""

    status: Status
    note: str | None
    at: float
    since: float | None = None  # if it only undid another move, when the item first had this status


class WaitKind(StrEnum):
    REVIEW = "review"  # of a verified result, or of an engine's answer
    APPROVAL = "approval"  # of a proposal, or of a gate that came over MCP
    QUESTION = "question"
    FAILURE = "failure"
    BASE = "base"
    BLOCKER = "blocker"
    NOTE = "note"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Wait:
    kind: WaitKind
    text: str  # it completes "It waits for", unless it is a person's note
    since: float | None


@dataclass(frozen=True)
class ListedItem:
    """An item, with what the ledger knows of it."""

    item: Item
    run: RunRecord | None = None  # the latest
    decision: Decision | None = None  # the last on that run
    move: Move | None = None
    kept_at: float | None = None  # when a person last decided on it in a weekly review
    has_unapproved_gate: bool = False
    captured: Captured | None = None  # if an engine captured it
    is_to_be_clarified: bool = False  # a person has asked for that

    @property
    def is_open(self) -> bool:
        return self.item.status not in CLOSED

    @property
    def is_untouched_capture(self) -> bool:
        return self.is_open and has_label(self.item)

    @property
    def version(self) -> str:
        """A value that changes with what a list shows of the item. A tracker's listing is enough for it."""
        item = self.item
        shown = (
            item.status,
            item.title,
            sorted(item.labels),
            item.priority,
            item.project,
            item.due,
            item.defer,
        )
        history = self.run and self.run.plan.run_id, self.decision and self.decision.at
        return digest([shown, history if self.is_open else None])[:20]

    @property
    def result(self) -> RunRecord | None:
        """The latest run, unless it has been decided on, or the item has been queued again."""
        run, status = self.run, self.item.status
        is_decided = self.decision and self.decision.verb is not DecisionKind.RESTORED
        if not (run and run.ending) or is_decided or status in (Status.READY, Status.ACTIVE, *CLOSED):
            return None
        is_interrupted = run.ending.disposition is Disposition.CANCELED
        return None if is_interrupted or (run.is_requeued and status is not Status.WAITING) else run

    @property
    def branch(self) -> str | None:
        """The branch with its latest work, unless that has been merged or discarded."""
        if not (self.run and self.is_open) or (self.decision and self.decision.becomes in CLOSED):
            return None
        revision = self.run.plan.revision
        return self.run.branch or (revision.branch if revision else None)

    @property
    def moved_at(self) -> float | None:
        """When it got its status, as the tracker or else the ledger knows it."""
        status = self.item.status
        if move := self._current_move:
            return move.since or self.item.moved_at or move.at
        if self.item.moved_at:
            return self.item.moved_at
        if self.decision and self.decision.becomes is status:
            return self.decision.at
        is_parked = status in (Status.REVIEW, Status.WAITING)
        return self._ran_at if is_parked or (self.run and self.run.closes_item) else None

    @property
    def touched_at(self) -> float:
        """When anything was last known to happen to it. The day on which it is to return counts too."""
        item = self.item
        moments = item.changed_at, item.defer, self.moved_at, self.kept_at, self._ran_at
        return max([item.created_at, *filter(None, moments)])

    @property
    def wait(self) -> Wait | None:
        """What has to happen before the item can go on, or None if nothing has."""
        status, since = self.item.status, self.moved_at
        if status is Status.WAITING and (move := self._current_move) and move.note:
            return Wait(WaitKind.NOTE, move.note, since)
        if run := self.result:
            is_parked = status in (Status.REVIEW, Status.WAITING)
            if is_parked or (status is Status.INBOX and run.plan.is_clarifying):
                return Wait(*_after_run(run), since if is_parked else self._ran_at)
        if status not in (Status.INBOX, Status.READY, Status.REVIEW, Status.WAITING):
            return None
        if self.has_unapproved_gate:
            return Wait(WaitKind.APPROVAL, "your approval of its gate", since)
        if blockers := _blockers(self.item):
            return Wait(WaitKind.BLOCKER, blockers, since or self.item.created_at or None)
        if status is Status.REVIEW:
            return Wait(WaitKind.REVIEW, "your review", since)
        if status is not Status.WAITING:
            return None
        if not self.move and (notes := [each.text for each in self.item.comments[-1:] if not each.key]):
            return Wait(WaitKind.NOTE, notes[0], since)
        return Wait(WaitKind.UNKNOWN, "", since)

    @property
    def _ran_at(self) -> float | None:
        return self.run.ending.at if self.run and self.run.ending else None

    @property
    def _current_move(self) -> Move | None:
        """The move that gave it its status, or None if a run, a decision or the tracker has done so since."""
        move = self.move
        others = (
            self.run.started_at if self.run else 0,  # one that the move has stopped ends after it
            self.decision.at if self.decision else 0,
            (self.item.moved_at or 0) - _CLOCK_SKEW_SECONDS,
        )
        return move if move and move.status is self.item.status and move.at >= max(others) else None


def matches(item: Item, labels: Collection[str], text: str) -> bool:
    """Return whether the item has every one of the labels and of the text's words, in any letter case."""
    has_labels = {label.strip().casefold() for label in labels} <= {label.casefold() for label in item.labels}
    searched = "\n".join((item.title, item.description, *item.criteria, *item.labels)).casefold()
    return has_labels and all(word in searched for word in text.casefold().split())


def _after_run(run: RunRecord) -> tuple[WaitKind, str]:
    assert run.ending
    summary = one_line(run.ending.summary, 500)
    if run.proposal_receipt:
        return WaitKind.APPROVAL, "your approval of its proposal"
    if run.is_done:
        return WaitKind.REVIEW, "your review"
    if run.progress.is_answer:
        return WaitKind.REVIEW, f"your review of its answer: {summary}"
    if run.ending.disposition is Disposition.BLOCKED:
        return WaitKind.QUESTION, f"your answer: {summary}"
    if run.awaits_base:
        return WaitKind.BASE, f"the gate to pass on {run.plan.base_branch}"
    return WaitKind.FAILURE, f"your decision on a failed run: {summary}"


def _blockers(item: Item) -> str:
    """Name the blockers. One in review is left out, because an item starts from its verified work."""
    blockers = [blocker for blocker in item.open_blockers if blocker.status is not Status.REVIEW]
    if any(blocker.id == UNNAMED for blocker in blockers):
        return counted(len(blockers), "other item")
    return ", ".join(
        f"item {each.id} ({', '.join(filter(None, (one_line(each.title, 40), each.status)))})"
        for each in blockers
    )
