"""What has been done: past decisions, each lane's record, and single runs."""

import contextlib
import time
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from dispatcher.context import Context
from dispatcher.dates import day_of
from dispatcher.domain.decision import Decision
from dispatcher.domain.record import RunRecord
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.ledger.candidates import CandidateStats
from dispatcher.ledger.decisions import LaneStats
from dispatcher.operations.session import Session
from dispatcher.repository.mirror import Mirror
from dispatcher.results.phase import is_restorable


@dataclass(frozen=True)
class HistoryEntry:
    decision: Decision
    title: str
    project: str | None
    may_restore: bool

    @property
    def day(self) -> date:
        return day_of(self.decision.at)


def past_decisions(session: Session, count: int, skip: int) -> list[HistoryEntry]:
    """Return the decisions on all items, newest first."""
    with session.open() as context:
        decisions = context.ledger.decisions
        return [
            HistoryEntry(
                each,
                *_title_and_project(context, each),
                is_restorable(each) and decisions.current(each.item_id) == each,
            )
            for each in decisions.recent(count, skip)
        ]


def lane_stats(session: Session, days: int) -> list[LaneStats]:
    with session.open() as context:
        return context.ledger.decisions.by_lane(time.time() - days * 24 * 3600)


def candidate_stats(session: Session, days: int) -> list[CandidateStats]:
    with session.open() as context:
        return context.ledger.candidates.by_lane(time.time() - days * 24 * 3600)


def find_run(session: Session, run_id: str) -> tuple[RunRecord, Mirror]:
    with session.open() as context:
        if not (record := context.ledger.runs.find(run_id)):
            raise UsageError("There is no such run.")
        return record, context.mirror_for(record)


def mirror_path(session: Session, project: str) -> Path:
    """Return a repository with all the project's commits, which its hidden store has or borrows."""
    with session.open() as context:
        mirror = context.state_dir.mirror(project)
        store = context.state_dir.hidden_store(project)
    if mirror not in mirror.parent.glob("*.git"):
        raise UsageError("There is no such project.")
    return store if store.exists() else mirror


def _title_and_project(context: Context, decision: Decision) -> tuple[str, str | None]:
    if decision.run_id:
        plan = context.ledger.runs.record(decision.run_id).plan
        return plan.title, plan.project
    with contextlib.suppress(DispatcherError):  # a captured line, which only the tracker has
        item = context.tracker.get(decision.item_id)
        return item.title, item.project
    return f"Item {decision.item_id}", None
