"""What an attempt has left: the commit to deliver, and the facts that are known only once it has ended."""

from collections.abc import Sequence
from dataclasses import replace

from dispatcher.attempt.claims import unchanged_parent
from dispatcher.domain.finding import Finding, FindingKind
from dispatcher.domain.outcome import (
    Blocked,
    Cause,
    Done,
    Failed,
    Infra,
)
from dispatcher.domain.plan import RunPlan
from dispatcher.domain.progress import AttemptReport, Conclusion, RunProgress
from dispatcher.domain.record import RunRecord
from dispatcher.domain.run_history import continued_plans
from dispatcher.domain.text import join_names, strip_controls
from dispatcher.messages.commit_messages import commit_message
from dispatcher.messages.transcript import Event
from dispatcher.repository import history
from dispatcher.repository.git import GitError
from dispatcher.repository.mirror import Mirror
from dispatcher.system.process import with_grace_period
from dispatcher.verifier.diff_warnings import diff_warnings
from dispatcher.worker.cancellation import WatchedItem
from dispatcher.worker.proposed_setup import setup_warnings
from dispatcher.workspace.workspace import Workspace
from engines.contract import Interrupted

# The limit on fetching the base. The result is not stored yet, so a slow remote must not delay it.
_FETCH_SECONDS = 15


def conclude(
    workspace: Workspace, runs: Sequence[RunRecord], report: AttemptReport, item: WatchedItem | None
) -> Conclusion:
    """`runs` are the item's, and end with the one, or the candidate, that made this attempt."""
    mirror = workspace.mirror
    *previous_runs, record = runs
    plan = record.plan
    commit = _commit_to_deliver(mirror, plan, report, previous_runs)
    if item and item.was_withdrawn and _is_tip_of_deleted_branch(mirror, plan, commit):
        commit = None  # as after a merge on the forge. There is nothing new, so the branch stays deleted
    progress = _final_progress(workspace, runs, report, commit)
    diffstat = workspace.redact(strip_controls(mirror.diffstat(plan.base, commit))) if commit else ""
    return Conclusion(replace(report, progress=progress), commit, diffstat)


def ending_event(report: AttemptReport) -> Event:
    outcome = report.outcome
    label = outcome.mode if isinstance(outcome, Failed) else outcome.disposition
    if isinstance(outcome, Infra) and outcome.cause is Cause.BASE:
        return Event("end", f"{label}: Its claim waits for a green base. {outcome.summary}")
    return Event("end", f"{'answered' if report.progress.is_answer else label}: {outcome.summary}")


def _commit_to_deliver(
    mirror: Mirror, plan: RunPlan, report: AttemptReport, previous_runs: list[RunRecord]
) -> str | None:
    """Return the verified commit of a Done, or else a commit of the last tree if that is not the base's.

    It always descends from the run's base, so the difference between the two is the item's change.
    """
    if isinstance(report.outcome, Done):
        return report.outcome.receipt.commit
    checkpoint = report.progress.checkpoint
    tree = mirror.tree(checkpoint or plan.untouched)
    if plan.revision and unchanged_parent(mirror, plan, tree) == plan.revision.tip:
        return plan.revision.tip  # there is nothing to preserve that its branch does not have
    if not checkpoint:
        return None
    if plan.is_clarifying:
        tree = history.with_file(mirror.path, tree, plan.proposal_file, None)
        if tree == mirror.tree(plan.base):
            return None
    reusable = _reusable_commit(mirror, plan, report, tree, previous_runs)
    return reusable or _wip_commit(mirror, plan, report, tree)


def _is_tip_of_deleted_branch(mirror: Mirror, plan: RunPlan, commit: str | None) -> bool:
    revision = plan.revision
    return bool(
        revision
        and commit == revision.tip
        and fetch_briefly(mirror)
        and revision.branch not in mirror.branches()
    )


def _final_progress(
    workspace: Workspace,
    runs: Sequence[RunRecord],
    report: AttemptReport,
    commit: str | None,
) -> RunProgress:
    """Return the attempt's progress, with the facts that are known only once it has ended."""
    mirror, plan = workspace.mirror, runs[-1].plan
    outcome, progress = report.outcome, report.progress
    is_answer = isinstance(outcome, Blocked) and outcome.is_answer
    warnings = list(
        setup_warnings(mirror, replace(runs[-1], progress=progress), is_proven=bool(report.green))
    )
    checkpoint = progress.checkpoint
    if isinstance(outcome, Done) and checkpoint and mirror.tree(checkpoint) != outcome.receipt.tree:
        warnings.append(f"Edits made after the claim was verified are only in {checkpoint}.")
    if isinstance(outcome, Done) and plan.revision and commit == plan.revision.tip:
        warnings.append(_why_unchanged_matters(plan))
    progress = progress.with_warnings(*(Finding(FindingKind.RUN, warning) for warning in warnings))
    if plan.is_clarifying:  # its tests can be edited, so their warnings are worked out when it is shown
        return replace(progress, is_answer=is_answer, last_green=None)
    if commit:
        of_diff = diff_warnings(mirror, plan, commit, continued_plans(runs), progress.tests)
        progress = progress.with_warnings(*(warning.cleaned(workspace.redact) for warning in of_diff))
    return replace(
        progress,
        is_answer=is_answer,
        last_green=commit if commit and report.green else progress.last_green,  # this one gets a branch
    )


def _why_unchanged_matters(plan: RunPlan) -> str:
    if plan.is_follow_up and plan.failed_checks and not plan.has_reviewers_comments:
        return (
            f"The engine found nothing to change for the failed check {join_names(plan.failed_checks)}. "
            "That check starts no further revision of this item, so look at it yourself."
        )
    return "It was sent back, and says that it is done, but it has changed nothing."


def _reusable_commit(
    mirror: Mirror, plan: RunPlan, report: AttemptReport, tree: str, previous_runs: list[RunRecord]
) -> str | None:
    """Return the last run's commit, if both runs were interrupted and this one added nothing.

    The two then share a branch. Otherwise a night of outages would make dozens of branches.
    """
    last = previous_runs[-1] if previous_runs else None
    if report.outcome.disposition.spends_attempt or not (last and last.ending and last.ending.commit):
        return None
    if (last.plan.project, last.plan.base) != (plan.project, plan.base) or last.spent_attempt:
        return None
    return last.ending.commit if mirror.tree(last.ending.commit) == tree else None


def _wip_commit(mirror: Mirror, plan: RunPlan, report: AttemptReport, tree: str) -> str:
    """Commit unfinished work, with a message that says how the run ended.

    If the tree is not green, its parent is the last green checkpoint, if there is one.
    """
    last_green = None if report.green or plan.is_clarifying else report.progress.last_green
    message = commit_message(
        mirror,
        "commit_wip",
        [report.outcome.summary],
        plan.notes,
        plan=plan,
        outcome=report.outcome,
        green=report.green,
        last_green=last_green,
        nudge_statuses=report.progress.nudge_statuses,
    )
    return mirror.commit(tree, _wip_parents(plan, last_green), message, f"{plan.run_id}/wip", plan.author)


def _wip_parents(plan: RunPlan, last_green: str | None) -> tuple[str, ...]:
    """A revision's unfinished work descends from its branch too, so that the two can be merged later."""
    if not last_green:
        return plan.parents
    return (last_green, *plan.parents) if plan.revision else (last_green,)


def fetch_briefly(mirror: Mirror) -> bool:
    """Fetch briefly, and return whether that worked. If not, the push will meet the trouble and report it."""
    try:
        mirror.fetch(with_grace_period(lambda: True, _FETCH_SECONDS))
    except (GitError, Interrupted):
        return False
    return True
