"""Pull requests on GitHub and GitHub Enterprise."""

from dispatcher.forges.github_checks import GitHubChecks
from dispatcher.forges.rest import RestForge
from dispatcher.forges.reviews import GitHubReviews
from dispatcher.trackers.github_api import Repository
from dispatcher.trackers.http import HttpStatusError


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

    def _can_never_open(self, error: HttpStatusError) -> bool:
        """For example, the plan has no drafts, or the branch is not there."""
        return error.status == 422 and "already exists" not in error.body
