"""What follows from the runs that an item has had, oldest first."""

from collections.abc import Sequence
from itertools import takewhile

from dispatcher.domain.budget import Spend
from dispatcher.domain.plan import RunPlan
from dispatcher.domain.record import RunRecord
from dispatcher.domain.run import RunKind
from engines.contract import Usage


def run_or_candidate(history: Sequence[RunRecord], run_id: str | None) -> RunRecord | None:
    """Return the run, or the candidate of one, that has this id. With no id, return the latest run."""
    records = (each for run in reversed(history) for each in (run, *run.candidates))
    return next((each for each in records if run_id in (None, each.plan.run_id)), None)


def next_attempt(history: Sequence[RunRecord], kind: RunKind = RunKind.WORK) -> int:
    return 1 + sum(record.spent_attempt for record in history if record.plan.kind is kind)


def latest_of_kind(history: Sequence[RunRecord], kind: RunKind) -> tuple[RunRecord, ...]:
    """Return the runs since the last one of another kind, oldest first."""
    return tuple(takewhile(lambda record: record.plan.kind is kind, reversed(history)))[::-1]


def run_to_continue(history: Sequence[RunRecord]) -> RunRecord | None:
    """Return the run whose work the next one goes on from.

    That is the last, unless it was a revision that left no change. Its branch then still has the work.
    """
    last = history[-1] if history else None
    if last and (revision := last.plan.revision) and not last.progress.checkpoint:
        return next((run for run in reversed(history) if run.is_done and run.branch == revision.branch), None)
    return last


def continued_plans(history: Sequence[RunRecord]) -> tuple[RunPlan, ...]:
    """Return the plans of the runs that the last one goes on from, back to one that began with no work."""
    plans = [record.plan for record in history]
    first = max((number for number, plan in enumerate(plans) if not plan.continues), default=0)
    return tuple(plans[first:-1])


def carried_spend(history: Sequence[RunRecord]) -> Spend:
    """Return what the interrupted runs of the present attempt have already used."""
    interrupted = takewhile(lambda record: not record.spent_attempt, reversed(history))
    return sum((record.progress.spend for record in interrupted), Spend())


def unattended_usage(history: Sequence[RunRecord], *, is_follow_up: bool = False) -> Usage:
    """Return what the item has used since a person last chose to run it.

    `is_follow_up` says that the next run was started by its pull request, and so by no such choice.
    """
    usage = Usage()
    for record in reversed(history):
        if not (record.is_requeued or is_follow_up or (record.plan.may_auto_approve and record.is_done)):
            break
        usage += record.progress.spend.committed
        is_follow_up = record.plan.is_follow_up
    return usage
