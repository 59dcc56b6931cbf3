"""What has been done: past decisions, each lane's record, and single runs."""

import contextlib
import time
from dataclasses import dataclass
from pathlib import Path

from dispatcher.context import Context
from dispatcher.domain.decision import Decision
from dispatcher.domain.record import RunRecord
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.ledger.decisions import LaneStats
from dispatcher.operations.session import Session
from dispatcher.repository.mirror import Mirror
from dispatcher.results.phase import is_restorable


@dataclass(frozen=True)
class HistoryEntry:
    decision: Decision
    title: str
    may_restore: bool


def past_decisions(session: Session, count: int, skip: int) -> list[HistoryEntry]:
    """Return the decisions on all items, newest first."""
    with session.open() as context:
        decisions = context.ledger.decisions
        return [
            HistoryEntry(
                each, _title(context, each), is_restorable(each) and decisions.current(each.item_id) == each
            )
            for each in decisions.recent(count, skip)
        ]


def lane_stats(session: Session, days: int) -> list[LaneStats]:
    with session.open() as context:
        return context.ledger.decisions.by_lane(time.time() - days * 24 * 3600)


def find_run(session: Session, run_id: str) -> tuple[RunRecord, Mirror]:
    with session.open() as context:
        if not (record := context.ledger.runs.find(run_id)):
            raise UsageError("There is no such run.")
        return record, context.mirror_for(record)


def mirror_path(session: Session, project: str) -> Path:
    """Return a repository with all the project's commits, which its proposal store has or borrows."""
    with session.open() as context:
        mirror = context.state_dir.mirror(project)
        store = context.state_dir.proposal_store(project)
    if mirror not in mirror.parent.glob("*.git"):
        raise UsageError("There is no such project.")
    return store if store.exists() else mirror


def _title(context: Context, decision: Decision) -> str:
    if decision.run_id:
        return context.ledger.runs.record(decision.run_id).plan.title
    with contextlib.suppress(DispatcherError):  # a captured line, which only the tracker has
        return context.tracker.get(decision.item_id).title
    return f"Item {decision.item_id}"
