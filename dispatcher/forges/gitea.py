"""Pull requests on Gitea, and on Forgejo, which has the same API."""

from collections.abc import Iterator
from typing import Any

from dispatcher.domain.feedback import Feedback
from dispatcher.forges.rest import RestForge, failed_status, reading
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
    requests_changes = "REQUEST_CHANGES"
    comments = "COMMENT"

    def failed_checks(self, commit: str) -> list[Feedback]:
        with reading(self.access):
            statuses = sorted(self._repo.each(f"/commits/{commit}/statuses"), key=lambda status: status["id"])
            latest = {status["context"]: status for status in statuses}
            return [
                failed_status(status)
                for status in latest.values()
                if status["status"] in ("failure", "error")
            ]

    def _can_never_open(self, error: HttpStatusError) -> bool:
        """A 404 may pass, since Gitea learns of a new branch a moment after its push."""
        return error.status == 422

    def _is_writer(self, record: Any) -> bool:
        """Gitea marks a writer's request for changes as official, which any token may read."""
        return bool(
            record.get("official") and record["state"] == self.requests_changes
        ) or super()._is_writer(record)

    def _line_comments(self, number: str, review: Any) -> Iterator[tuple[Any, int | None]]:
        if review["comments_count"]:
            for comment in self._repo.each(f"/pulls/{number}/reviews/{review['id']}/comments"):
                yield comment, comment["position"] or None
