"""`show`, `move` and `logs`."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from loguru import logger

from dispatcher.context import Context
from dispatcher.domain.decision import Decision
from dispatcher.domain.item import Comment, Item, Status, Task
from dispatcher.domain.listing import Move
from dispatcher.domain.record import RunRecord
from dispatcher.domain.run_history import run_or_candidate
from dispatcher.errors import UsageError
from dispatcher.messages.transcript import Event, Transcript
from dispatcher.operations import agent_limits
from dispatcher.operations.session import Session
from dispatcher.trackers.contract import TrackerError, UnknownItem
from dispatcher.trackers.wrapper import check_kept
from dispatcher.worker.noticed import touch

_FOLLOW_SECONDS = 0.2


@dataclass(frozen=True)
class ItemHistory:
    id: str
    item: Item | None  # None if the tracker cannot give it
    runs: Sequence[RunRecord]
    decisions: Sequence[Decision]
    unapproved_gate: str | None


def show(session: Session, item_id: str) -> ItemHistory:
    """The ledger still answers when the tracker does not, which is when unsent effects matter most."""
    with session.open() as context:
        ledger = context.ledger
        try:
            item = context.tracker.get(item_id)
            item_id = item.id
        except (TrackerError, UnknownItem) as error:
            if not ledger.runs.latest(item_id):
                raise
            logger.warning("showing the ledger alone: {}", error)
            item = None
        gate = ledger.agent_requests.gates().get(item_id)
        return ItemHistory(
            item_id, item, ledger.runs.history(item_id), ledger.decisions.of_item(item_id), gate
        )


def move(
    session: Session, item_id: str, status: Status, note: str | None, *, stays_listed: bool = False
) -> Item:
    """Set an item's status, and return the item as it was before."""
    if status is Status.ACTIVE:
        raise UsageError(f"only a run makes an item active: `dispatcher run {item_id}`")
    with session.open() as context:
        item = context.tracker.get(item_id)
        if not session.may_decide:
            agent_limits.check_move(context, item, status)
        check_kept(context.tracker, Task(title=""), status)  # before the note is left
        if note:
            context.tracker.comment(item.id, Comment(note))
        if stays_listed:
            move_within_lists(context, item.id, status)
        else:
            context.tracker.move(item.id, status)
        if note or status is not item.status:
            context.ledger.moves.store(item.id, Move(status, note or None, time.time()))
        touch(context.tracker, item)  # afterwards, or `work` could clarify one that is being cancelled
    return item


def move_within_lists(context: Context, item_id: str, status: Status) -> None:
    """Move an item in its tracker so that it stays listed.

    A move to the inbox from any status but someday hands an issue back, and it is then no longer listed.
    """
    if status is Status.INBOX and Status.SOMEDAY in context.tracker.keeps:
        context.tracker.move(item_id, Status.SOMEDAY)
    context.tracker.move(item_id, status)


def logs(session: Session, item_id: str, run_id: str | None) -> tuple[str, Path]:
    """Return the id of one of the item's runs, by default the latest, and the folder with its logs."""
    record = run_or_candidate(show(session, item_id).runs, run_id)
    if run_id and not record:
        raise UsageError(f"item {item_id} has no run {run_id}. `dispatcher show {item_id}` lists its runs")
    if not record:
        raise UsageError(f"item {item_id} has not been run yet. `dispatcher run {item_id}` runs it")
    run_id = record.plan.run_id
    folder = log_folder(session, run_id)
    if record.ending and not folder.exists():
        raise UsageError(f"the logs of run {run_id} have been pruned (keep_days)")
    return run_id, folder


def log_folder(session: Session, run_id: str) -> Path:
    with session.open() as context:
        return context.state_dir.logs(run_id)


def follow(session: Session, run_id: str) -> Iterator[Event]:
    """Yield a run's events as they come, until it is over."""
    with session.open() as context:
        transcript = Transcript(context.state_dir.logs(run_id))
        while _is_running(context, context.ledger.runs.record(run_id)):
            yield from transcript.read_new()
            time.sleep(_FOLLOW_SECONDS)
    yield from transcript.read_new()


def wait_for_run(session: Session, item_id: str) -> None:
    """Wait until a run of the item starts, or until none is to be expected."""
    with session.open() as context:
        runs = context.ledger.runs
        item = context.tracker.get(item_id)
        asked_at = time.monotonic()
        earlier_runs = len(runs.history(item.id))
        if item.status is Status.READY:
            logger.info("Waiting for item {} to start.", item.id)
        while item.status is Status.READY or item.held_by(context.ledger.worker):
            if runs.live(item.id) or len(runs.history(item.id)) > earlier_runs:
                return
            if item.status is Status.ACTIVE and earlier_runs and not context.is_locked(item.id):
                return
            time.sleep(_FOLLOW_SECONDS)
            # Ask the tracker only once a poll, because it may have a rate limit.
            if time.monotonic() - asked_at >= context.config.service.poll_seconds:
                item = context.tracker.get(item.id)
                asked_at = time.monotonic()


def _is_running(context: Context, record: RunRecord) -> bool:
    return record.ending is None and context.is_locked(record.plan.item_id)
