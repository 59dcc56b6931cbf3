"""Checking a result against the repository as it is now. Each warning is about the commit that would land."""

from dataclasses import replace
from typing import TypeVar

from dispatcher.domain.record import RunPlan, RunRecord
from dispatcher.repository import history
from dispatcher.repository.base_history import Presence, dropped_commits, presence
from dispatcher.repository.mirror import Mirror
from dispatcher.review.result import GreenTree, Result
from dispatcher.system.redact import Redactor
from dispatcher.verifier.cross_check import ChangedPaths, needs_cross_check
from dispatcher.verifier.diff_warnings import diff_warnings

R = TypeVar("R", bound=Result)
_NOT_CROSS_CHECKED = "Tests or gate files were changed, and the base's own have not been run on this code."


def assessed(mirror: Mirror, result: R) -> R:
    """Return the result with its warnings, its last green tree, and what has happened to it on the base."""
    record, work = result.record, result.work
    result = replace(result, concerns=record.concerns, green_tree=_green_tree(mirror, result))
    if not work:
        return result
    if result.branch_was_changed:
        result = replace(result, concerns=_concerns_after_changes(mirror, record, result.fork, work))
    return replace(
        result,
        base_was_rewritten=base_was_rewritten(mirror, result, work),
        presence=_presence(mirror, result, work),
    )


def base_was_rewritten(mirror: Mirror, result: Result, commit: str) -> bool:
    """Return whether a commit of the result is built on commits that have been taken off the base."""
    return bool(dropped_commits(mirror, commit, [run.plan for run in (*result.runs, result.record)]))


def awaits_cross_check(mirror: Mirror, record: RunRecord) -> bool:
    """Return whether the run ended green on a commit that needs a cross-check, and has had none."""
    commit = record.ending.commit if record.ending and record.gates_green_at_exit else None
    if not commit or record.cross_check:
        return False
    return needs_cross_check(mirror, record.plan, commit, base_green=bool(record.progress.base_green))


def _concerns_after_changes(mirror: Mirror, record: RunRecord, fork: str, work: str) -> tuple[str, ...]:
    """Return the run's warnings, with those about its own diff replaced by those about the present diff."""
    run_commit = record.ending and record.ending.commit
    redact = Redactor.of(mirror.project)
    outdated: set[str] = set()
    if run_commit and mirror.has(run_commit):
        outdated = set(map(redact, diff_warnings(mirror, record.plan, run_commit)))
    others = (warning for warning in record.progress.warnings if warning not in outdated)
    return (*others, *_unverified_warnings(mirror, replace(record.plan, base=fork), work))


def _green_tree(mirror: Mirror, result: Result) -> GreenTree | None:
    """Return the run's last green tree, unless the branch's tip is green itself."""
    record, commit = result.record, result.last_green
    if not commit or result.is_green or not mirror.has(commit):
        return None
    is_own = commit == result.ending.commit
    warnings = record.concerns if is_own else _unverified_warnings(mirror, record.plan, commit)
    return GreenTree(commit, history.stats(mirror.path, record.plan.base, commit), warnings)


def _unverified_warnings(mirror: Mirror, plan: RunPlan, commit: str) -> tuple[str, ...]:
    """Return the warnings for a commit that no run ended on, and that has therefore had no cross-check."""
    warnings = map(Redactor.of(mirror.project), diff_warnings(mirror, plan, commit))
    return (
        (*warnings, _NOT_CROSS_CHECKED) if ChangedPaths.of(mirror, plan, commit).checks else tuple(warnings)
    )


def _presence(mirror: Mirror, result: Result, work: str) -> Presence:
    """Return whether the result's change is absent from the base, present on it, or reverted there."""
    plan, run_commit = result.record.plan, result.ending.commit
    tip = mirror.branches().get(plan.base_branch, plan.base)
    if not (run_commit and mirror.has(run_commit)):
        return Presence.ABSENT
    if result.branch_was_changed and result.fork != work:
        if (found := presence(mirror, result.fork, work, tip, plan.run_id)) is not Presence.ABSENT:
            return found
    elif (
        result.branch_was_changed
    ):  # the base has the whole branch, less any file that a fix-up took out of it
        kept = {change.path for change in mirror.changes(plan.base, work)}
        paths = {change.path for change in mirror.changes(plan.base, run_commit)}
        if paths & kept and paths - kept:
            tree = history.with_files_of(mirror.path, run_commit, plan.base, paths - kept)
            return presence(mirror, plan.base, tree, tip, plan.run_id)
    return presence(mirror, plan.base, run_commit, tip, plan.run_id)
