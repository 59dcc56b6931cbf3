"""Where each result's work is, what it changes, and whether the base has it.

That is all that one result needs to know of the others. `assessment` adds what only its own page shows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from dispatcher.repository import history
from dispatcher.repository.absence import RunChange
from dispatcher.repository.base_history import Presence, presence
from dispatcher.results.facts import Facts
from dispatcher.results.result import Result, Waiting

R = TypeVar("R", bound=Result)


def outline_items(facts: Facts, items: Sequence[Waiting]) -> list[Result]:
    """Return the outline of each item's latest run, given its ended runs."""
    drafts = []
    for item, runs in items:
        record = runs[-1]
        assert record.ending
        branch = record.branch
        work = facts.branches.get(branch or "", record.ending.commit)
        is_gone = branch is not None and branch not in facts.branches
        drafts.append(Result(item, runs, work, record.plan.base, (), is_branch_gone=is_gone))
    return [result if result.work else _without_work(facts, result) for result in outlined(facts, drafts)]


def outlined(facts: Facts, drafts: Sequence[R]) -> list[R]:
    """Fill in the fork, the files and the presence of results. `work` becomes None if it has been pruned."""
    existing = facts.existing(
        commit for r in drafts for commit in (r.work, r.fork, r.ending.commit, r.last_green)
    )
    results = _with_forks(facts, [r if r.work in existing else replace(r, work=None) for r in drafts])
    stats = facts.stats((r.fork, r.work) for r in results if r.work)
    changes = [list(_changes_to_look_for(facts, result)) for result in results]
    presences = facts.presences(change for each in changes for change in each)
    return [
        replace(
            result,
            files=stats[result.fork, result.work],
            presence=_presence(facts, result, result.work, [presences[change] for change in each]),
        )
        if result.work
        else result
        for result, each in zip(results, changes, strict=True)
    ]


def _without_work(facts: Facts, result: Result) -> Result:
    """Return the outline of a run that changed nothing, or that was closed long ago and has been pruned."""
    earlier = tuple({run.branch for run in result.runs if run.branch and run.branch in facts.branches})
    return replace(result, is_branch_gone=False, earlier_branches=earlier)


def _with_forks(facts: Facts, results: Sequence[R]) -> list[R]:
    """Find the fork of each branch that a maintainer may have rebased. Its work starts there."""
    changed = [(result, result.work) for result in results if result.work and result.branch_was_changed]
    stacked = facts.fork_points(
        (result.fork, work)
        for result, work in changed
        if result.record.plan.foundations and not result.as_mission and facts.mirror.has(result.fork)
    )
    rebased = {
        result.item.id: (facts.tip(result.record.plan), work)
        for result, work in changed
        if stacked.get((result.fork, work)) != result.fork
    }
    forks = facts.fork_points(rebased.values())
    return [
        replace(r, fork=forks[rebased[r.item.id]] or r.fork, is_as_built=False) if r.item.id in rebased else r
        for r in results
    ]


def _changes_to_look_for(facts: Facts, result: Result) -> Iterator[RunChange]:
    """Yield the change that the branch makes now, if that is another, and then the one that the run made."""
    plan, work, run_commit = result.record.plan, result.work, result.ending.commit
    if work and run_commit and facts.mirror.has(run_commit):
        if work not in (run_commit, result.fork):
            yield RunChange(result.fork, work, facts.tip(plan), plan.run_id)
        yield RunChange(plan.base, run_commit, facts.tip(plan), plan.run_id)


def _presence(facts: Facts, result: Result, work: str, found: Sequence[Presence]) -> Presence:
    """Return whether the result's change is absent from the base, present on it, or reverted there."""
    mirror, plan, run_commit = facts.mirror, result.record.plan, result.ending.commit
    first = next((each for each in found if each is not Presence.ABSENT), Presence.ABSENT)
    if not (found and run_commit and result.branch_was_changed and result.fork == work):
        return first

    def of_kept_files() -> str:
        """The base has the whole branch, less any file that a fix-up took out of it."""
        kept = {change.path for change in mirror.changes(plan.base, work)}
        paths = {change.path for change in mirror.changes(plan.base, run_commit)}
        if not (paths & kept and paths - kept):
            return first.name
        tree = history.with_files_of(mirror.path, run_commit, plan.base, paths - kept)
        return presence(mirror, plan.base, tree, facts.tip(plan), plan.run_id).name

    question = plan.base, run_commit, work, facts.tip(plan), plan.run_id
    return Presence[facts.cache.answer("presence of kept files", question, of_kept_files)]
