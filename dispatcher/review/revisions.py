"""How a result came about: what each attempt changed, and what is new since the maintainer last decided."""

from collections.abc import Sequence
from dataclasses import dataclass

from dispatcher.domain.decision import Decision
from dispatcher.domain.evidence import Side
from dispatcher.domain.record import RunRecord
from dispatcher.repository import history, merges
from dispatcher.repository.conflicts import dropped_sides
from dispatcher.repository.mirror import Mirror
from dispatcher.review.result import Result


@dataclass(frozen=True)
class Revisions:
    """Patches. Each is empty if there is nothing of its kind."""

    own: dict[str, str]  # by run id
    since_decision: str
    resolution: str  # from the conflict markers to what took their place
    dropped: Sequence[tuple[str, Side, Side]] = ()  # a path, the side that was kept whole, and the other


def revisions_of(mirror: Mirror, result: Result, decisions: Sequence[Decision]) -> Revisions:
    if result.as_mission or result.record.plan.is_clarifying:
        return Revisions({}, "", "")
    own = {run.plan.run_id: _own_patch(mirror, run) for run in result.attempts}
    decided_runs = {decision.run_id for decision in decisions if not decision.events}
    numbers = [
        number for number, run in enumerate(result.attempts[:-1], 1) if run.plan.run_id in decided_runs
    ]
    unseen = result.attempts[numbers[-1] if numbers else 0 :]
    since = _since(mirror, unseen[0], result) if numbers else ""
    conflicted = next((run for run in reversed(unseen) if run.plan.criterion.conflicts), None)
    if not (conflicted and result.work):
        return Revisions(own, since, "")
    dropped = list(dropped_sides(mirror, result.work, conflicted.plan.criterion.conflicts))
    return Revisions(own, since, _resolution(mirror, conflicted, result), dropped)


def _own_patch(mirror: Mirror, run: RunRecord) -> str:
    start = run.plan.start or run.plan.untouched
    commit = run.ending and run.ending.commit
    return (
        history.patch(mirror.path, start, commit)
        if commit and mirror.has(commit) and mirror.has(start)
        else ""
    )


def _since(mirror: Mirror, first: RunRecord, result: Result) -> str:
    """Return the changes from where a run started to the result, without those that the base has made."""
    plan = first.plan
    start = plan.start or plan.untouched
    if not (result.work and mirror.has(start)):
        return ""
    if plan.base != result.fork:
        start = merges.rebase_tree(mirror, start, result.fork, [plan.base]).tree
    return history.patch(mirror.path, start, result.work)


def _resolution(mirror: Mirror, run: RunRecord, result: Result) -> str:
    start = run.plan.start
    if not (start and result.work and mirror.has(start)):
        return ""
    paths = [conflict.path for conflict in run.plan.criterion.conflicts]
    return history.patch(mirror.path, start, history.with_files_of(mirror.path, start, result.work, paths))
