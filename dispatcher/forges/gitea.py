"""Pull requests on Gitea, and on Forgejo, which has the same API."""

from dispatcher.forges.gitea_checks import GiteaChecks
from dispatcher.forges.rest import RestForge
from dispatcher.forges.reviews import GiteaReviews
from dispatcher.trackers.gitea_api import GiteaRepository
from dispatcher.trackers.http import HttpStatusError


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

    def _can_never_open(self, error: HttpStatusError) -> bool:
        """A 404 may pass, since Gitea learns of a new branch a moment after its push."""
        return error.status == 422
