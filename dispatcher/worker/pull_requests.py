"""A pull request for a run's branch, whichever tracker the item came from."""

from dispatcher.config import Project
from dispatcher.context import Context
from dispatcher.domain.record import RunRecord
from dispatcher.errors import Impossible, UsageError
from dispatcher.messages.render import render
from dispatcher.policy.constraints import ConstraintChecker
from dispatcher.trackers.github_api import Repository, repo_name_from_url
from dispatcher.trackers.http import Refused


def forge_for(context: Context, name: str, project: Project) -> Repository:
    """Return the client for a project's pull requests. Raise `UsageError` if its settings are wrong."""
    settings = project.pull_requests
    where = f"projects.{name}.pull_requests"
    if settings is None:
        raise Impossible(f"{where} has been switched off")
    if not (repo := settings.repo or repo_name_from_url(project.repo)):
        raise UsageError(f'{where}: {project.repo} is not a GitHub URL. Write {{ repo = "owner/name" }}')
    key = settings.url, repo, settings.token_env
    if key not in context.forge_clients:
        context.forge_clients[key] = Repository(*key, f"{where}.token_env", write_interval=1)
    return context.forge_clients[key]


def open_pull_request(context: Context, record: RunRecord, project: Project, *, draft: bool) -> str:
    """Open a pull request for the run's branch and return its URL. Raise `Impossible` if it never can be."""
    plan = record.plan
    assert record.branch
    if denial := ConstraintChecker.for_run(context, record).why_pull_request_denied():
        raise Impossible(denial)
    title = render("subject", plan=plan, wip=draft)
    body = render(
        "pull_request", record=record, closing=None if draft else context.tracker.closing_words(plan.item_id)
    )
    github = forge_for(context, plan.project, project)
    try:
        return github.open_pull_request(record.branch, plan.base_branch, title, body, draft=draft)
    except Refused as error:
        # For example, the GitHub plan has no draft pull requests, or the branch is merged already.
        if error.status == 422 and "already exists" not in error.body:
            raise Impossible(str(error)) from None
        raise
