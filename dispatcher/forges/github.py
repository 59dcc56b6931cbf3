"""Pull requests on GitHub and GitHub Enterprise."""

from typing import Any

from dispatcher.domain.feedback import Feedback, FeedbackKind
from dispatcher.forges.rest import RestForge, failed_status, reading
from dispatcher.forges.reviews import GitHubReviews
from dispatcher.trackers.github_api import Repository
from dispatcher.trackers.http import HttpStatusError

_FAILED_RUNS = "failure", "timed_out"


class GitHubForge(RestForge):
    default_url = "https://api.github.com"
    default_token_env = "GITHUB_TOKEN"
    client_type = Repository
    write_interval = 1  # as GitHub asks
    reviews_type = GitHubReviews

    @classmethod
    def git_hosts(cls, api_host: str) -> set[str]:
        host = api_host.removeprefix("api.")
        return {api_host, host, f"ssh.{host}"}

    def failed_checks(self, commit: str) -> list[Feedback]:
        with reading(self.access):
            statuses = self._repo.read(f"/commits/{commit}/status?per_page=100")["statuses"]
            runs = self._repo.read(f"/commits/{commit}/check-runs?per_page=100")["check_runs"]
            return [
                *(failed_status(status) for status in statuses if status["state"] in ("failure", "error")),
                *(self._failed_run(run) for run in runs if run["conclusion"] in _FAILED_RUNS),
            ]

    def _failed_run(self, run: Any) -> Feedback:
        """A job of GitHub Actions leaves its output empty, and has its errors as annotations."""
        output = run.get("output") or {}
        lines = [output.get(key) for key in ("title", "summary", "text")]
        if output.get("annotations_count"):
            notes = self._repo.each(f"/check-runs/{run['id']}/annotations")
            lines += (f"{note['path']}:{note['start_line']}: {note['message']}" for note in notes)
        return Feedback(
            FeedbackKind.FAILED_CHECK, "\n".join(filter(None, (*lines, run.get("html_url")))), run["name"]
        )

    def _can_never_open(self, error: HttpStatusError) -> bool:
        """For example, the plan has no drafts, or the branch is not there."""
        return error.status == 422 and "already exists" not in error.body
