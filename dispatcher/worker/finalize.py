"""Ending a run: from what its attempt has left, choose the item's status and the effects to send."""

from collections.abc import Sequence
from dataclasses import replace

from loguru import logger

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
from dispatcher.domain.item import Status
from dispatcher.domain.lesson import suggestions_in
from dispatcher.domain.outcome import (
    Done,
    Outcome,
    branch_name,
    draft_branch_name,
    next_status,
)
from dispatcher.domain.plan import RunPlan
from dispatcher.domain.progress import AttemptReport, Conclusion
from dispatcher.domain.text import one_line
from dispatcher.repository.mirror import Mirror
from dispatcher.system.disk import Disk
from dispatcher.system.machine_paths import public_text
from dispatcher.worker.cancellation import WatchedItem
from dispatcher.worker.conclusion import conclude, ending_event, fetch_briefly
from dispatcher.worker.recorder import RunRecorder
from dispatcher.workspace.workspace import Workspace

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
    """End a run with its attempt's report.

    `item` is None for a run whose worker died, and which therefore says nothing of its lane or project.
    """
    Disk(context.state_dir).spend_reserve_if_full()
    runs = context.ledger.runs.history(recorder.plan.item_id)
    if item:
        context.lanes.update_holds(item.taken, runs[-1], report.outcome)
    end_run(context, workspace.mirror, recorder, conclude(workspace, runs, report, item), item)


def end_run(
    context: Context,
    mirror: Mirror,
    recorder: RunRecorder,
    conclusion: Conclusion,
    item: WatchedItem | None,
    other_pushes: Sequence[Push] = (),
) -> None:
    """Store the run's ending, in one transaction with the intent of all that has to be sent for it."""
    ledger, plan = context.ledger, recorder.plan
    report, commit = conclusion.report, conclusion.commit
    outcome, progress = report.outcome, report.progress
    *previous_runs, _ = ledger.runs.history(plan.item_id)
    if item and item.was_edited:
        progress = progress.with_warnings(Finding(FindingKind.RUN, _EDITED_WARNING))
    next_lane = plan.ladder.next_lane(plan.lane, outcome, report.green)
    status = next_status(outcome, next_lane, [run.ending.cause for run in previous_runs if run.ending])
    if item and item.taken.closes_if_answered and progress.is_answer and progress.base_green and not commit:
        status = Status.DONE
    if plan.is_clarifying:
        intents = _clarify_intents(plan, outcome, commit)
    else:
        progress = replace(progress, base_moved_to=_new_base_tip(mirror, plan) if commit else None)
        has_forge = mirror.project.pull_requests and not (item and item.was_withdrawn)
        captures = [Capture(public_text(context.config, text)) for text in progress.noticed]
        on_forge = mirror.project if has_forge else None
        intents = _work_intents(plan, outcome, commit, status, on_forge, [*other_pushes, *captures])

    event = ending_event(report)
    recorder.event(event)  # first, or `logs --follow` would stop short of it
    for text in suggestions_in(outcome.summary) if isinstance(outcome, Done) else ():
        ledger.lessons.suggest(plan.project, text, plan.item_id)
    conclusion = replace(conclusion, report=replace(report, progress=progress))
    ledger.runs.end(recorder.run, conclusion, next_lane, intents)
    logger.info("{}", one_line(event.text))


def _work_intents(
    plan: RunPlan,
    outcome: Outcome,
    commit: str | None,
    status: Status,
    on_forge: Project | None,
    others: Sequence[Intent],
) -> list[Intent]:
    """`on_forge` is the project, if the run is to be reported in a pull request."""
    intents: list[Intent] = []
    if commit:
        intents.append(Push(commit, _branch_for(plan, outcome, commit)))
        if on_forge and _gets_pull_request(on_forge, plan, status):
            intents.append(OpenPullRequest(draft=status is Status.WAITING))
    if (plan.is_follow_up or (on_forge and plan.has_reviewers_comments)) and status is not Status.READY:
        intents.append(ReplyOnPullRequest())
    return [*intents, *others, PostComment(), Release(status)]


def _clarify_intents(plan: RunPlan, outcome: Outcome, commit: str | None) -> list[Intent]:
    """A proposal gets no branch, since its tests are delivered with the work. An unfinished draft does."""
    if not commit or isinstance(outcome, Done):
        return [PostComment()]
    return [
        Push(commit, draft_branch_name(plan.item_id, plan.title, plan.attempt, plan.criterion.workdir)),
        PostComment(),
    ]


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


def _branch_for(plan: RunPlan, outcome: Outcome, commit: str) -> str:
    if plan.revision and (isinstance(outcome, Done) or commit == plan.revision.tip):
        return plan.revision.branch
    return branch_name(outcome, plan.item_id, plan.title, plan.attempt, plan.criterion.workdir)


def _new_base_tip(mirror: Mirror, plan: RunPlan) -> str | None:
    """Fetch, and return the tip of the base branch if it has moved since the run began."""
    if not fetch_briefly(mirror):
        return None
    tip = mirror.branches().get(plan.base_branch, plan.base)
    return None if tip in (plan.base, plan.stacked_on) else tip
