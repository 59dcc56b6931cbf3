"""An item's one pull request: opening it, keeping its text current, and replying on it."""

import contextlib
import re
from collections.abc import Sequence

from dispatcher.config import Project
from dispatcher.context import Context
from dispatcher.domain.commit_body import commit_body
from dispatcher.domain.commit_subject import fitted
from dispatcher.domain.item import Comment, Status
from dispatcher.domain.lesson import without_suggestions
from dispatcher.domain.pull_request_template import filled, with_summary
from dispatcher.domain.record import RunRecord
from dispatcher.domain.replies import without_replies
from dispatcher.domain.summary import shortened
from dispatcher.errors import Impossible
from dispatcher.forges.access import forge_access
from dispatcher.forges.contract import Forge, PullRequest, PullRequestState
from dispatcher.ledger import Ledger
from dispatcher.messages.render import render
from dispatcher.policy.constraints import ConstraintChecker
from dispatcher.system.machine_paths import public_text
from dispatcher.worker.review_threads import answers_to_reviewers, by_difference, thread_reports

_DIVIDER = "<!-- dispatcher writes all that follows again after each revision. -->"


def forge_for(context: Context, name: str, project: Project) -> Forge:
    """Return the project's forge. Raises `UsageError` if its settings are wrong."""
    kind, access = forge_access(context.config, name, project)
    if access not in context.forges:
        context.forges[access] = kind(access)
    return context.forges[access]


def pull_request_urls(runs: Sequence[RunRecord]) -> list[str]:
    """Return the pull requests that these runs have had, oldest first."""
    effects = (run.pull_request for run in runs)
    return [effect.result for effect in effects if effect and effect.result]


def is_closing_decided(ledger: Ledger, runs: Sequence[RunRecord], url: str) -> bool:
    """Return whether the item has been accepted or discarded since a run last had this pull request."""
    run = next(run for run in reversed(runs) if url in pull_request_urls([run]))
    decisions = ledger.decisions.of_item(run.plan.item_id)
    return any(d.becomes in (Status.DONE, Status.CANCELLED) and d.at > run.started_at for d in decisions)


def publish_pull_request(context: Context, record: RunRecord, *, draft: bool) -> str:
    """Open or update the pull request of the run's branch, and close any that it replaces. Return its URL.

    Raises `Impossible` if it can never be opened.
    """
    plan = record.plan
    assert record.branch and record.ending and record.ending.commit
    forge = _allowed_forge(context, record)
    project = context.project_of(record)
    # An upstream is not told of issues in another repository, whose very name may be private.
    may_close = not project.upstream or _has_the_items(context, forge)
    closing = context.tracker.closing_words(plan.item_id) if may_close and not draft else None
    parts = _description(record, project, closing, draft=draft)
    template, evidence = (public_text(context.config, text) for text in parts)
    runs = context.ledger.runs.history(plan.item_id)
    # A late delivery must not undo a later run's. A mission may have had no run of its own.
    is_latest = all(run.plan.run_id != plan.run_id for run in runs[:-1])
    pull = forge.find(record.branch, record.ending.commit) or _ended_meanwhile(context, forge, record, runs)
    if not pull:
        if not is_latest:
            raise Impossible("a later run has taken over")
        subject = fitted(plan.commit_pattern, *record.subjects) or record.subjects[0]
        title = f"WIP: {subject}" if draft else subject
        pull = forge.open(record.branch, plan.base_branch, title, _joined(template, evidence), draft=draft)
    elif pull.state is PullRequestState.OPEN and is_latest:
        as_edited = pull.body.rpartition(f"\n{_DIVIDER}")[0].rstrip()  # a person may have ticked its boxes
        forge.update(pull.url, _joined(as_edited or template, evidence))
    known = pull_request_urls([run for run in runs if run.plan.project == plan.project])
    # What has been seen on it is stored under its address, so it keeps that when its repository is renamed.
    address = next((url for url in reversed(known) if forge.is_same(url, pull.url)), pull.url)
    for url in sorted(set(known)) if is_latest else ():
        if not forge.is_same(url, address):
            _close(forge, url, Comment(f"This is replaced by {pull.url}.", f"replaced-{plan.run_id}"))
    return address


def reply_on_pull_request(context: Context, record: RunRecord) -> None:
    """Say on the item's pull request what came of the revision that it started.

    Each review thread gets a reply of its own. What a thread cannot be told goes into the one comment.
    An upstream hears of a revision that pushed nothing only if its reviewers have written to that one.
    """
    assert record.ending
    is_upstream = bool(context.project_of(record).upstream)
    has_pushed = record.is_done and not record.left_branch_unchanged
    if is_upstream and not (has_pushed or record.plan.has_reviewers_comments):
        return
    forge = _allowed_forge(context, record)
    *_, url = pull_request_urls(context.ledger.runs.history(record.plan.item_id))
    pull = forge.get(url)

    def comment(template: str, **values: object) -> Comment:
        text = render(template, record=record, is_upstream=is_upstream, **values)
        return Comment(public_text(context.config, text), record.plan.run_id)

    if is_upstream and not (record.is_done or record.progress.is_answer):
        forge.comment(pull, comment("reply_unfinished"))
        return
    is_open = pull.state is PullRequestState.OPEN
    reports = thread_reports(context.mirror_for(record), record) if is_open else {}
    replies = {thread: comment("thread_reply", report=report) for thread, report in reports.items()}
    answered = forge.reply_in_threads(pull, replies) if replies else ()
    summary = without_suggestions(record.ending.summary)
    reply = comment(
        "reply",
        state=pull.state,
        summary=commit_body(summary, record.plan.notes) if is_upstream else _without_answers(summary),
        answers=answers_to_reviewers(record, without=answered),
        differences=by_difference(report for thread, report in reports.items() if thread not in answered),
    )
    forge.comment(pull, reply)


def _without_answers(summary: str) -> str:
    """The numbers in a summary's replies are those of the brief, which no reader of a pull request has."""
    return re.sub(r"\n{3,}", "\n\n", without_replies(summary)).strip()


def close_as_needless(context: Context, record: RunRecord, in_base_since: str) -> None:
    """Close the item's pull request, if it has an open one, because the base has its change already."""
    urls = pull_request_urls(context.ledger.runs.history(record.plan.item_id))
    if urls and context.project_of(record).pull_requests:
        why = f"`{record.plan.base_branch}` already has this change, since {in_base_since[:10]}."
        with contextlib.suppress(Impossible):
            _close(_allowed_forge(context, record), urls[-1], Comment(why, f"in-base-{record.plan.run_id}"))


def _has_the_items(context: Context, forge: Forge) -> bool:
    """Return whether the tracker is the issues of the forge's repository, and not of a namesake elsewhere."""
    tracker = context.config.tracker_options
    its = f"{str(tracker.get('url', forge.default_url)).rstrip('/')}/{tracker.get('repo')}"
    return its.lower() == f"{forge.access.url}/{forge.access.repo}".lower()


def _description(record: RunRecord, project: Project, closing: str | None, *, draft: bool) -> tuple[str, str]:
    """Return the repository's template, filled in, and then the worker's own account of the run."""
    assert record.ending
    template = record.plan.pull_request_template
    summaries = record.summaries if record.is_done else (record.ending.summary,)
    answers = dict(record.wording.answers)
    if project.upstream:  # it may read what a commit may say, and so nothing of the contributor's notes
        summaries = tuple(filter(None, (commit_body(each, record.plan.notes) for each in summaries)))
        answers = {heading: commit_body(text, record.plan.notes) for heading, text in answers.items()}
    else:
        bodies = (_without_answers(without_suggestions(each)) for each in summaries)
        summaries = tuple(map(shortened, filter(None, bodies)))
    if record.is_done and summaries:
        first = summaries[0]
        answers = with_summary(template, answers, first)
        summaries = summaries[1:] if first in answers.values() else summaries
    is_followed = bool(project.pull_requests and project.pull_requests.follow and not draft)
    name = "pull_request_upstream" if project.upstream else "pull_request"
    evidence = render(name, record=record, summaries=summaries, closing=closing, is_followed=is_followed)
    return filled(template, answers), evidence


def _joined(template: str, evidence: str) -> str:
    return f"{template}\n\n{_DIVIDER}\n\n---\n\n{evidence}" if template else evidence


def _ended_meanwhile(
    context: Context, forge: Forge, record: RunRecord, runs: Sequence[RunRecord]
) -> PullRequest | None:
    """Return the followed pull request if it was merged or closed during the run, for the next poll."""
    settings = context.project_of(record).pull_requests
    urls = pull_request_urls(runs)
    if not (settings and settings.follow and urls) or is_closing_decided(context.ledger, runs, urls[-1]):
        return None
    with contextlib.suppress(Impossible):  # it is on a repository that the project has left
        if (pull := forge.get(urls[-1])).state is not PullRequestState.OPEN:
            return pull
    return None


def _allowed_forge(context: Context, record: RunRecord) -> Forge:
    if denial := ConstraintChecker.for_run(context, record).why_pull_request_denied():
        raise Impossible(denial)
    return forge_for(context, record.plan.project, context.project_of(record))


def _close(forge: Forge, url: str, why: Comment) -> None:
    try:
        pull = forge.get(url)
    except Impossible:  # it is on a repository that the project has left
        return
    if pull.state is PullRequestState.OPEN:
        forge.comment(pull, why)
        forge.close_unmerged(url)
