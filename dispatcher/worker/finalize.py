"""Ending a run: from the attempt's report, choose the commit to deliver and the effects to send."""

from collections.abc import Sequence
from dataclasses import replace

from loguru import logger

from dispatcher.attempt.claims import unchanged_parent
from dispatcher.config import Project
from dispatcher.context import Context
from dispatcher.domain.effect import (
    Capture,
    Intent,
    OpenPullRequest,
    PostComment,
    Push,
    Release,
    ReplyOnPullRequest,
)
from dispatcher.domain.finding import Finding, FindingKind
from dispatcher.domain.item import Item, Status
from dispatcher.domain.lesson import suggestions_in
from dispatcher.domain.outcome import (
    Blocked,
    Cause,
    Done,
    Failed,
    Infra,
    Outcome,
    branch_name,
    draft_branch_name,
    next_status,
)
from dispatcher.domain.record import AttemptReport, RunPlan, RunProgress, RunRecord, continued_plans
from dispatcher.domain.text import join_names, one_line, strip_controls
from dispatcher.errors import UsageError
from dispatcher.lanes import Lanes
from dispatcher.ledger import Ledger
from dispatcher.messages.commit_messages import commit_message
from dispatcher.messages.transcript import Event
from dispatcher.repository import history
from dispatcher.repository.git import GitError
from dispatcher.repository.mirror import Mirror
from dispatcher.system.disk import Disk
from dispatcher.system.machine_paths import public_text
from dispatcher.system.process import with_grace_period
from dispatcher.verifier.diff_warnings import diff_warnings
from dispatcher.worker.cancellation import WatchedItem
from dispatcher.worker.proposed_setup import setup_warnings
from dispatcher.worker.recorder import RunRecorder
from dispatcher.workspace.workspace import Workspace
from engines.contract import Interrupted

# The limit on fetching the base. The result is not stored yet, so a slow remote must not delay it.
_FETCH_SECONDS = 15
_EDITED_WARNING = (
    "The item or its criteria were edited during the run. The engine worked from the earlier text."
)


def finalize_run(
    context: Context,
    workspace: Workspace,
    recorder: RunRecorder,
    report: AttemptReport,
    item: WatchedItem | None,
) -> None:
    """Store the run's ending, in one transaction with the intent of all that has to be sent for it.

    `item` is None for a run whose worker died, and which therefore says nothing of its lane or project.
    """
    ledger = context.ledger
    mirror = workspace.mirror
    plan = recorder.plan
    outcome = report.outcome
    Disk(context.state_dir).spend_reserve_if_full()
    *previous_runs, record = ledger.runs.history(plan.item_id)
    if item:
        _update_holds(context.lanes, ledger, item.taken, record, outcome)
    commit = _commit_to_deliver(mirror, plan, report, previous_runs)
    if item and item.was_withdrawn and _is_tip_of_deleted_branch(mirror, plan, commit):
        commit = None  # as after a merge on the forge. There is nothing new, so the branch stays deleted
    was_edited = bool(item and item.was_edited)
    progress = _final_progress(workspace, [*previous_runs, record], report, commit, was_edited=was_edited)
    diffstat = workspace.redact(strip_controls(mirror.diffstat(plan.base, commit))) if commit else ""
    next_lane = plan.ladder.next_lane(plan.lane, outcome, report.green)
    status = next_status(outcome, next_lane, [run.ending.cause for run in previous_runs if run.ending])
    if item and item.taken.closes_if_answered and progress.is_answer and progress.base_green and not commit:
        status = Status.DONE
    if plan.is_clarifying:
        intents = _clarify_intents(plan, outcome, commit)
    else:
        has_forge = mirror.project.pull_requests and not (item and item.was_withdrawn)
        captures = [Capture(public_text(context.config, text)) for text in progress.noticed]
        on_forge = mirror.project if has_forge else None
        intents = _work_intents(plan, outcome, commit, status, on_forge, captures)

    label = outcome.mode if isinstance(outcome, Failed) else outcome.disposition
    ending = f"{'answered' if progress.is_answer else label}: {outcome.summary}"
    recorder.event(Event("end", ending))  # first, or `logs --follow` would stop short of it
    for text in suggestions_in(outcome.summary) if isinstance(outcome, Done) else ():
        ledger.lessons.suggest(plan.project, text, plan.item_id)
    ledger.runs.end(recorder.run, replace(report, progress=progress), commit, diffstat, next_lane, intents)
    logger.info("{}", one_line(ending))


def _work_intents(
    plan: RunPlan,
    outcome: Outcome,
    commit: str | None,
    status: Status,
    on_forge: Project | None,
    captures: Sequence[Capture],
) -> list[Intent]:
    """`on_forge` is the project, if the run is to be reported in a pull request."""
    intents: list[Intent] = []
    if commit:
        intents.append(Push(commit, _branch_for(plan, outcome, commit)))
        if on_forge and _gets_pull_request(on_forge, plan, status):
            intents.append(OpenPullRequest(draft=status is Status.WAITING))
    if (plan.is_follow_up or (on_forge and plan.has_reviewers_comments)) and status is not Status.READY:
        intents.append(ReplyOnPullRequest())
    return [*intents, *captures, PostComment(), Release(status)]


def _clarify_intents(plan: RunPlan, outcome: Outcome, commit: str | None) -> list[Intent]:
    """A proposal gets no branch, since its tests are delivered with the work. An unfinished draft does."""
    if not commit or isinstance(outcome, Done):
        return [PostComment()]
    return [
        Push(commit, draft_branch_name(plan.item_id, plan.title, plan.attempt, plan.criterion.workdir)),
        PostComment(),
    ]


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
        revision and commit == revision.tip and _fetch(mirror) and revision.branch not in mirror.branches()
    )


def _final_progress(
    workspace: Workspace,
    runs: Sequence[RunRecord],
    report: AttemptReport,
    commit: str | None,
    *,
    was_edited: bool,
) -> RunProgress:
    """Return the attempt's progress, with the facts that are known only once it has ended."""
    mirror, plan = workspace.mirror, runs[-1].plan
    outcome, progress = report.outcome, report.progress
    is_answer = isinstance(outcome, Blocked) and outcome.is_answer
    warnings = [_EDITED_WARNING] if was_edited else []
    warnings += setup_warnings(mirror, replace(runs[-1], progress=progress), is_proven=bool(report.green))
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
        base_moved_to=_new_base_tip(mirror, plan) if commit else None,
    )


def _why_unchanged_matters(plan: RunPlan) -> str:
    if plan.is_follow_up and plan.failed_checks and not plan.has_reviewers_comments:
        return (
            f"The engine found nothing to change for the failed check {join_names(plan.failed_checks)}. "
            "That check starts no further revision of this item, so look at it yourself."
        )
    return "It was sent back, and says that it is done, but it has changed nothing."


def _update_holds(lanes: Lanes, ledger: Ledger, item: Item, record: RunRecord, outcome: Outcome) -> None:
    """Put on hold whatever caused an `infra` run. A run that got as far as an attempt lifts its holds."""
    try:
        targets = lanes.hold_targets(item, record.plan.lane)
    except (KeyError, UsageError):  # it was picked up under a config that no longer has its lane or project
        return
    run_id = record.plan.run_id
    if isinstance(outcome, Infra) and outcome.cause not in (Cause.WORKER, Cause.BASE):
        seconds = ledger.holds.place(targets[outcome.cause], outcome.summary, outcome.retry_after, run_id)
        if outcome.guessed:  # so another item goes first, and one bad item cannot starve the queue
            ledger.holds.place(targets[Cause.UNEXPLAINED], outcome.summary, 2 * seconds, run_id)
    elif outcome.disposition.spends_attempt:
        for target in targets.values():
            ledger.holds.lift(target, record.started_at)


def _gets_pull_request(project: Project, plan: RunPlan, status: Status) -> bool:
    """Return whether the run's branch gets a pull request. A repair gets none of its own.

    A draft is for work that waits for a person, and not for work that another run will take over.
    A revision that fails gets none, because its item has a pull request already.
    An upstream is sent a mission as a whole, when that is accepted, and not each of its items too.
    """
    if project.upstream and plan.mission:
        return False
    wants_draft = project.opens_drafts and status is Status.WAITING and not (plan.revision or plan.summaries)
    return plan.item_id != plan.mission and (status is Status.REVIEW or wants_draft)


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


def _branch_for(plan: RunPlan, outcome: Outcome, commit: str) -> str:
    if plan.revision and (isinstance(outcome, Done) or commit == plan.revision.tip):
        return plan.revision.branch
    return branch_name(outcome, plan.item_id, plan.title, plan.attempt, plan.criterion.workdir)


def _new_base_tip(mirror: Mirror, plan: RunPlan) -> str | None:
    """Fetch, and return the tip of the base branch if it has moved since the run began."""
    if not _fetch(mirror):
        return None
    tip = mirror.branches().get(plan.base_branch, plan.base)
    return None if tip in (plan.base, plan.stacked_on) else tip


def _fetch(mirror: Mirror) -> bool:
    """Fetch briefly, and return whether that worked. If not, the push will meet the trouble and report it."""
    try:
        mirror.fetch(with_grace_period(lambda: True, _FETCH_SECONDS))
    except (GitError, Interrupted):
        return False
    return True
