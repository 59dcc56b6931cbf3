"""Checking a result against the repository as it is now. Each warning is about the commit that would land."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from dispatcher.context import Context
from dispatcher.domain.item import Status
from dispatcher.domain.record import RunPlan, RunRecord, continued_plans
from dispatcher.ledger import Ledger
from dispatcher.missions.reopen import unmerged_parts
from dispatcher.policy.dependencies import is_merged_by_decision, why_stale
from dispatcher.repository.base_history import dropped_commits, dropped_commits_of
from dispatcher.repository.mirror import Mirror
from dispatcher.results.facts import BaseMerge, Facts
from dispatcher.results.result import GreenTree, Result
from dispatcher.verifier.cross_check import ChangedPaths, needs_cross_check

R = TypeVar("R", bound=Result)
_NOT_CROSS_CHECKED = "Tests or gate files were changed, and the base's own have not been run on this code."


def assess_items(context: Context, facts: Facts, outlines: Sequence[Result]) -> list[Result]:
    """Return the full result for each outline of a single item."""
    ledger = context.ledger
    in_missions = ledger.missions.item_ids()
    results = []
    for result in assessed(ledger, facts, outlines):
        item, record, plan = result.item, result.record, result.record.plan
        if item.id in in_missions and (mission := ledger.missions.of_item(item.id, record.started_at)):
            is_part = any(part.item_id == item.id for part in unmerged_parts(ledger, mission))
            result = replace(result, part_of=mission, lands_with_mission=is_part or not mission.is_final)
        if result.work:
            approval = ledger.proposals.approval_of(item.id) if plan.tests else None
            is_running = (
                item.status is Status.ACTIVE and record.awaits_delivery and context.is_locked(item.id)
            )
            result = replace(
                result,
                awaits_cross_check=not result.branch_was_changed and _awaits_cross_check(facts, record),
                is_still_running=is_running,
                stale_reason=why_stale(ledger, plan),
                tests_were_amended=bool(
                    approval and approval.tests and plan.tests and approval.tests.commit != plan.tests.origin
                ),
                refusal=ledger.refusals.of(plan.run_id, result.work),
            )
        results.append(result)
    return results


def assessed(ledger: Ledger, facts: Facts, outlines: Sequence[R]) -> list[R]:
    """Return the results with their warnings, their last green trees, and how they stand with the base."""
    with_work = [(result, result.work) for result in outlines if result.work]
    base_merges = {r.item.id: m for r, work in with_work if (m := _base_merge(ledger, facts, r, work))}
    conflicts = facts.conflicts(base_merges.values())
    dropped = dropped_commits_of(facts.mirror, [(work, _plans(result)) for result, work in with_work])
    rewritten = {result.item.id for (result, _), commits in zip(with_work, dropped, strict=True) if commits}
    green_trees = _green_trees(facts, outlines)
    return [
        replace(
            result,
            concerns=_concerns(facts, result),
            green_tree=green_trees.get(result.item.id),
            base_conflicts=conflicts[merge] if (merge := base_merges.get(result.item.id)) else (),
            base_was_rewritten=result.item.id in rewritten,
        )
        for result in outlines
    ]


def base_was_rewritten(mirror: Mirror, result: Result, commit: str) -> bool:
    """Return whether a commit of the result is built on commits that have been taken off the base."""
    return bool(dropped_commits(mirror, commit, _plans(result)))


def _plans(result: Result) -> list[RunPlan]:
    return [run.plan for run in (*result.runs, result.record)]


def _base_merge(ledger: Ledger, facts: Facts, result: Result, work: str) -> BaseMerge | None:
    """Return the merge that would bring the work into the base, or None if the base has not moved."""
    plan = result.record.plan
    tip = facts.tip(plan)
    is_stacked = plan.stacked_on and result.is_as_built
    if is_stacked and all(is_merged_by_decision(ledger, part) for part in plan.foundations):
        return BaseMerge(tip, work, without=result.fork)
    return BaseMerge(tip, work) if tip != result.fork else None


def _awaits_cross_check(facts: Facts, record: RunRecord) -> bool:
    """Return whether the run ended green on a commit that needs a cross-check, and has had none."""
    commit = record.ending.commit if record.ending and record.gates_green_at_exit else None
    if not commit or record.cross_check:
        return False
    plan, base_green = record.plan, bool(record.progress.base_green)
    return facts.cache.answer(
        "needs a cross-check",
        (plan, commit, base_green),
        lambda: needs_cross_check(facts.mirror, plan, commit, base_green=base_green),
    )


def _concerns(facts: Facts, result: Result) -> tuple[str, ...]:
    """Return the run's warnings. If its branch has changed, those about the diff are for the present one."""
    record, run_commit = result.record, result.ending.commit
    if not (result.work and result.branch_was_changed):
        return record.concerns
    earlier = () if result.as_mission else continued_plans(result.runs)
    outdated: Sequence[str] = ()
    if record.progress.warnings and run_commit and facts.mirror.has(run_commit):
        outdated = facts.diff_warnings(record.plan, run_commit, earlier)
    others = (warning for warning in record.progress.warnings if warning not in outdated)
    plan = replace(record.plan, base=result.fork)  # a person may have merged a newer base into it
    return (*others, *_unverified_warnings(facts, plan, result.work, (*earlier, record.plan)))


def _green_trees(facts: Facts, results: Sequence[Result]) -> dict[str, GreenTree]:
    """Return each run's last green tree by its item's id, unless the branch's tip is green itself."""
    green = [
        (r, r.last_green)
        for r in results
        if r.last_green and not r.is_green and facts.mirror.has(r.last_green)
    ]
    stats = facts.stats((result.record.plan.base, commit) for result, commit in green)
    trees = {}
    for result, commit in green:
        record = result.record
        is_own = commit == result.ending.commit
        warnings = (
            record.concerns
            if is_own
            else _unverified_warnings(facts, record.plan, commit, continued_plans(result.runs))
        )
        trees[result.item.id] = GreenTree(commit, stats[record.plan.base, commit], warnings)
    return trees


def _unverified_warnings(
    facts: Facts, plan: RunPlan, commit: str, earlier: Sequence[RunPlan]
) -> tuple[str, ...]:
    """Return the warnings for a commit that no run ended on, and that has therefore had no cross-check."""
    warnings = facts.diff_warnings(plan, commit, earlier)
    changes_checks = facts.cache.answer(
        "changes checks", (plan, commit), lambda: bool(ChangedPaths.of(facts.mirror, plan, commit).checks)
    )
    return (*warnings, _NOT_CROSS_CHECKED) if changes_checks else warnings
