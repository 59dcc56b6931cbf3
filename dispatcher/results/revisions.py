"""How a result came about: what each attempt changed, and what is new since the maintainer last decided."""

from collections.abc import Sequence
from dataclasses import dataclass

from dispatcher.domain.decision import Decision
from dispatcher.domain.evidence import Side
from dispatcher.domain.record import RunRecord
from dispatcher.repository import history, merges
from dispatcher.repository.conflicts import dropped_sides
from dispatcher.repository.mirror import Mirror
from dispatcher.results.result import Result

Range = tuple[str, str]  # the old and the new commit or tree


@dataclass(frozen=True)
class Revisions:
    """Patches. Each is empty if there is nothing of its kind."""

    own: dict[str, str]  # by run id
    since_decision: str
    resolution: str  # from the conflict markers to what took their place
    dropped: Sequence[tuple[str, Side, Side]] = ()  # a path, the side that was kept whole, and the other


@dataclass(frozen=True)
class Ranges:
    """What is new since the maintainer last decided, and how conflicts in that were resolved."""

    since_decision: Range | None = None
    resolution: Range | None = None
    dropped: Sequence[tuple[str, Side, Side]] = ()


def revisions_of(mirror: Mirror, result: Result, decisions: Sequence[Decision]) -> Revisions:
    def patch(between: Range | None) -> str:
        return history.patch(mirror.path, *between) if between else ""

    ranges = ranges_of(mirror, result, decisions)
    attempts = () if result.as_mission or result.record.plan.is_clarifying else result.attempts
    own = {run.plan.run_id: patch(own_range(mirror, run)) for run in attempts}
    return Revisions(own, patch(ranges.since_decision), patch(ranges.resolution), ranges.dropped)


def ranges_of(mirror: Mirror, result: Result, decisions: Sequence[Decision]) -> Ranges:
    if result.as_mission or result.record.plan.is_clarifying or not result.work:
        return Ranges()
    decided_runs = {decision.run_id for decision in decisions if not decision.events}
    numbers = [
        number for number, run in enumerate(result.attempts[:-1], 1) if run.plan.run_id in decided_runs
    ]
    unseen = result.attempts[numbers[-1] if numbers else 0 :]
    since = _since(mirror, unseen[0], result.work.fork, result.work.commit) if numbers else None
    conflicted = next((run for run in reversed(unseen) if run.plan.criterion.conflicts), None)
    if not conflicted:
        return Ranges(since)
    dropped = list(dropped_sides(mirror, result.work.commit, conflicted.plan.criterion.conflicts))
    return Ranges(since, _resolution(mirror, conflicted, result.work.commit), dropped)


def own_range(mirror: Mirror, run: RunRecord) -> Range | None:
    """Return where a run started and ended. None if it changed nothing, or has been pruned."""
    start = run.plan.start or run.plan.untouched
    commit = run.ending and run.ending.commit
    return (start, commit) if commit and mirror.has(commit) and mirror.has(start) else None


def _since(mirror: Mirror, first: RunRecord, fork: str, work: str) -> Range | None:
    """Return the range from where a run started to the work, without the changes that the base has made."""
    plan = first.plan
    start = plan.start or plan.untouched
    if not mirror.has(start):
        return None
    if plan.base != fork:
        start = merges.rebase_tree(mirror, start, fork, [plan.base]).tree
    return start, work


def _resolution(mirror: Mirror, run: RunRecord, work: str) -> Range | None:
    start = run.plan.start
    if not (start and mirror.has(start)):
        return None
    paths = [conflict.path for conflict in run.plan.criterion.conflicts]
    return start, history.with_files_of(mirror.path, start, work, paths)
