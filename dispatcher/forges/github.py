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
    advice_for_forks = (
        " If the upstream belongs neither to you nor to an organisation of yours, no permission helps a "
        "fine-grained token. Use a classic token with the scope public_repo."
    )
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

    def _head_in_fork(self, branch: str) -> dict[str, object]:
        """`head_repo` tells a fork from an upstream with the same owner.

        Maintainers may push to the branch by default, but GitHub lets only a fork's own user allow that.
        """
        fork = self._head_repo
        is_own = self._repo.is_own_account(fork.owner)
        return super()._head_in_fork(branch) | {"head_repo": fork.name, "maintainer_can_modify": is_own}

    def _can_never_open(self, error: HttpStatusError) -> bool:
        """For example, the plan has no drafts, or the branch is not there."""
        return error.status == 422 and "already exists" not in error.body
