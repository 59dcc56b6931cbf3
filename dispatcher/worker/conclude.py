"""From a report to an ended run: the commit to deliver, and the intent of every effect."""

from dataclasses import replace

from loguru import logger

from dispatcher.config.settings import PullRequests
from dispatcher.domain.effect import Intent, OpenPullRequest, PostComment, Push, Release
from dispatcher.domain.item import Status
from dispatcher.domain.outcome import Blocked, Done, Failed, branch_name, next_status
from dispatcher.domain.record import Plan, Record, Report
from dispatcher.domain.text import one_line, plain
from dispatcher.verifier.scrutiny import diff_warnings
from dispatcher.worker.journal import Journal
from dispatcher.worker.messages import render
from dispatcher.worker.worker import Worker
from dispatcher.workspace.commands import Site
from dispatcher.workspace.git import GitError
from dispatcher.workspace.mirror import Mirror
from dispatcher.workspace.process import for_a_while_longer
from engines.contract import Interrupted

_GLANCE_SECONDS = 15  # at the base branch; the result is not stored yet, so a slow remote must not hold it up


def conclude(
    worker: Worker, site: Site, plan: Plan, journal: Journal, report: Report, *, wanted: bool = True
) -> None:
    """An item that a person has taken away is no longer `wanted`. Its work is kept, but not proposed."""
    outcome, tally, mirror = report.outcome, report.tally, site.mirror
    history = worker.ledger.runs.history(plan.item_id)[:-1]
    intents: list[Intent] = []
    commit, diffstat = None, ""

    if isinstance(outcome, Done):
        commit = outcome.receipt.commit
        if tally.checkpoint and mirror.tree(tally.checkpoint) != outcome.receipt.tree:
            tally = tally.warned(f"Edits made after the claim was verified are only in {tally.checkpoint}.")
    elif tally.checkpoint:
        shared = _same_as_last(mirror, plan, report, history)
        commit = shared or _preserve(site, plan, report, tally.checkpoint)
    if isinstance(outcome, Blocked):
        tally = replace(tally, is_answer=outcome.is_answer)
    if commit:
        if report.green:
            tally = replace(tally, last_green=commit)  # the same tree, where the maintainer can reach it
        tally = tally.warned(*map(site.redact, diff_warnings(mirror, plan, commit)))
        tally = replace(tally, base_moved_to=_drift(mirror, plan))
        diffstat = site.redact(plain(mirror.diffstat(plan.base, commit)))
        intents.append(Push(commit, branch_name(outcome, plan.item_id, plan.title, plan.attempt)))

    causes = [record.ending.cause for record in history if record.ending]
    next_lane = plan.ladder.next_lane(plan.lane, outcome, report.green)
    status = next_status(outcome, next_lane, causes)
    if commit and wanted and plan.item_id != plan.mission:  # a repair is only ever part of its mission
        intents += _proposal(mirror.project.pull_requests, status)
    intents += PostComment(), Release(status)
    word = outcome.mode if isinstance(outcome, Failed) else outcome.disposition
    ending = f"{'answered' if tally.is_answer else word}: {outcome.summary}"
    journal.event("end", ending)  # first, or `logs --follow` would stop short of it
    worker.ledger.runs.end(journal.run, replace(report, tally=tally), commit, diffstat, next_lane, intents)
    logger.info("{}", one_line(ending))


def _proposal(settings: PullRequests | None, status: Status) -> list[OpenPullRequest]:
    """A draft is for work that waits for a person, and not for work that another run will take over."""
    if settings and status is Status.REVIEW:
        return [OpenPullRequest(draft=False)]
    return [OpenPullRequest(draft=True)] if settings and settings.drafts and status is Status.WAITING else []


def _same_as_last(mirror: Mirror, plan: Plan, report: Report, history: list[Record]) -> str | None:
    """An interrupted run that added nothing shares its branch, or a night of outages would make dozens."""
    last = history[-1] if history else None
    if report.outcome.disposition.spends_attempt or not (last and last.ending and last.ending.commit):
        return None
    if (last.plan.project, last.plan.base) != (plan.project, plan.base) or last.spent_attempt:
        return None
    same = mirror.tree(last.ending.commit) == mirror.tree(report.tally.checkpoint or plan.base)
    return last.ending.commit if same else None


def _preserve(site: Site, plan: Plan, report: Report, checkpoint: str) -> str:
    """A WIP tip that explains itself. If it is not green, the last green tree lies beneath it."""
    last_green = None if report.green else report.tally.last_green
    message = render(
        "commit_wip",
        plan=plan,
        outcome=report.outcome,
        green=report.green,
        last_green=last_green,
        nudge_statuses=report.tally.nudge_statuses,
    )
    return site.mirror.commit(
        site.mirror.tree(checkpoint),
        last_green or plan.base,
        f"{message}\n",
        f"{plan.run_id}/wip",
        plan.author,
    )


def _drift(mirror: Mirror, plan: Plan) -> str | None:
    try:
        mirror.fetch(for_a_while_longer(lambda: True, _GLANCE_SECONDS))
    except (GitError, Interrupted):
        return None  # the push will meet the same trouble, and report it
    tip = mirror.branches().get(plan.base_branch, plan.base)
    return None if tip in (plan.base, plan.stacked_on) else tip
