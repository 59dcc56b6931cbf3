"""Failed checks on Gitea. Each is a commit status, and that of a job of Gitea Actions links to its page."""

import re
from typing import Any
from urllib.parse import urljoin

from dispatcher.domain.feedback import Feedback
from dispatcher.forges.checks import FAILED_STATUSES, Checks, download_without_token, failed_status, warn_once
from dispatcher.forges.job_log import failing_steps
from dispatcher.trackers.contract import TrackerError
from dispatcher.trackers.http import suppress_status

_JOB_PAGE = re.compile(r"(/[\w.~-]+)+/actions/runs/\d+/jobs/\d+")
# A cancelled job has the status `failure`, and only its description tells it from one that failed.
_CANCELLED = re.compile(r"Has been cancelled|Cancell?ed after ")


class GiteaChecks(Checks):
    def failed(self) -> list[Feedback]:
        statuses = sorted(self._repo.each(f"/commits/{self._commit}/statuses"), key=lambda each: each["id"])
        latest = {status["context"]: status for status in statuses}
        return [
            failed_status(status, _job_page(status))
            for status in latest.values()
            if status["status"] in FAILED_STATUSES
            and not (_job_page(status) and _CANCELLED.match(status["description"]))
        ]

    def job_log(self, job: str) -> str:
        """Gitea 1.25 lists runs only to an owner, but a public job's page offers its log to everyone."""
        with suppress_status(403, 404):
            return failing_steps(self._download_log(self._id_of(job)))
        if not self._repo.read("")["private"]:
            return failing_steps(download_without_token(urljoin(self._repo.http.url, f"{job}/logs")))
        warn_once(
            f"the token may not read the logs of jobs in {self._repo.name}, so revisions go without them. "
            "Use the token of an owner of the repository, which Gitea 1.25 requires"
        )
        return ""

    def _id_of(self, page: str) -> int:
        """Return a job's id. The numbers in the path of its page are only positions."""
        for run in self._repo.each("/actions/runs", "workflow_runs", head_sha=self._commit):
            if run["html_url"].endswith(page.rpartition("/jobs/")[0]):
                for job in self._repo.each(f"/actions/runs/{run['id']}/jobs", "jobs"):
                    if job["html_url"].endswith(page):
                        return int(job["id"])
        raise TrackerError(f"{self._repo.name} no longer has the job {page}")


def _job_page(status: Any) -> str:
    """Return the path of the job's page, or an empty string if the status is not from Gitea Actions."""
    path = status.get("target_url") or ""
    return path if _JOB_PAGE.fullmatch(path) else ""
