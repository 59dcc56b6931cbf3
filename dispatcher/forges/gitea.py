"""Pull requests on Gitea, and on Forgejo, which has the same API."""

from collections.abc import Iterator
from typing import Any

from dispatcher.forges.gitea_checks import GiteaChecks
from dispatcher.forges.rest import RestForge
from dispatcher.forges.reviews import GiteaReviews
from dispatcher.trackers.contract import AccessProblem
from dispatcher.trackers.gitea_api import GiteaRepository
from dispatcher.trackers.http import HttpStatusError
from dispatcher.trackers.token_check import TokenCheck


class GiteaForge(RestForge):
    """Gitea has no field for a draft. It goes by a title that starts with "WIP:", as the worker's do."""

    default_token_env = "GITEA_TOKEN"
    template_places = tuple(
        rf"{folder}pull_request_template\.{suffix}"
        for folder in ("", r"\.forgejo/", r"\.gitea/", r"\.github/", "docs/")
        for suffix in ("md", "yaml", "yml")
    )
    client_type = GiteaRepository
    write_interval = 0
    reviews_type = GiteaReviews
    checks_type = GiteaChecks

    def _own_access_problems(
        self, check: TokenCheck, repository: Any, *, follow: bool
    ) -> Iterator[AccessProblem]:
        """To Gitea a comment on a pull request is one on an issue."""
        yield from check.writes("comment on pull requests", "/issues/1/comments")
        if follow and repository["private"] and repository.get("has_actions"):  # a public log needs no token
            yield from check.reads("see the logs of jobs", "/actions/runs", is_fatal=False)

    def _can_never_open(self, error: HttpStatusError) -> bool:
        """A 404 may pass, since Gitea learns of a new branch a moment after its push."""
        return error.status == 422
