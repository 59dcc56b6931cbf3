"""Pull requests on GitHub and GitHub Enterprise."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from dispatcher.forges.github_checks import GitHubChecks
from dispatcher.forges.rest import RestForge
from dispatcher.forges.reviews import GitHubReviews
from dispatcher.trackers.contract import AccessProblem
from dispatcher.trackers.github_api import Repository
from dispatcher.trackers.http import HttpStatusError
from dispatcher.trackers.token_check import TokenCheck


class GitHubForge(RestForge):
    default_url = "https://api.github.com"
    default_token_env = "GITHUB_TOKEN"
    client_type = Repository
    write_interval = 1  # as GitHub asks
    reviews_type = GitHubReviews
    checks_type = GitHubChecks

    @classmethod
    def git_hosts(cls, api_host: str) -> set[str]:
        host = api_host.removeprefix("api.")
        return {api_host, host, f"ssh.{host}"}

    def _own_access_problems(
        self, check: TokenCheck, repository: Any, *, follow: bool
    ) -> Iterator[AccessProblem]:
        branch = quote(repository["default_branch"], safe="")
        yield from check.reads("see the branches of a pull request", f"/branches/{branch}")
        if follow:
            yield from check.reads("see commit statuses", f"/commits/{branch}/status", is_fatal=False)
            yield from check.reads("see the jobs of Actions, or their logs", "/actions/runs", is_fatal=False)
            yield from check.reads(
                "see other apps' check runs", f"/commits/{branch}/check-runs", is_fatal=False
            )

    def _can_never_open(self, error: HttpStatusError) -> bool:
        """For example, the plan has no drafts, or the branch is not there."""
        return error.status == 422 and "already exists" not in error.body
