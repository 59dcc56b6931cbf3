"""GitHub Issues."""

from collections.abc import Iterable
from typing import Any, ClassVar
from urllib.parse import quote

from dispatcher.domain.item import Status, Task
from dispatcher.domain.text import one_line
from dispatcher.errors import UsageError
from dispatcher.trackers.github_api import Repository
from dispatcher.trackers.http import suppress_status
from dispatcher.trackers.issues import PARKED, Issue, IssueSettings, IssueTracker

_LONGEST_LABEL = 50


class GitHubTracker(IssueTracker[IssueSettings]):
    Settings = IssueSettings
    client_type = Repository
    dates_in_labels = "due", "defer"
    listing_query: ClassVar = {"sort": "created", "direction": "asc"}
    longest_title = 256

    def check_storable(self, task: Task) -> None:
        """GitHub would refuse a long label only once the issue is open, which would leave that unlisted."""
        if len(label := max(task.labels, key=len, default="")) > _LONGEST_LABEL:
            raise UsageError(
                f"a label on GitHub has at most {_LONGEST_LABEL} characters. Shorten {one_line(label, 60)!r}"
            )

    def _close(self, number: str, status: Status) -> None:
        """GitHub ignores a reason unless the state changes, so an issue with another reason is reopened."""
        path = f"/issues/{number}"
        closing = {"state": "closed", "state_reason": "completed" if status is Status.DONE else "not_planned"}
        if Issue(**self._repo.write("PATCH", path, closing)).closed_as is status:
            return
        waiting = [PARKED[Status.WAITING]]  # so that it is never ready in between
        self._add_labels(number, waiting)
        self._repo.write("PATCH", path, {"state": "open"})
        self._repo.write("PATCH", path, closing)
        self._remove_labels(number, waiting)

    def _blocker_records(self, issue: Issue) -> Iterable[Any]:
        if not (issue.blocked_by or issue.total_blocked_by):
            return ()
        return self._repo.each(f"/issues/{issue.number}/dependencies/blocked_by")

    def _repository_of(self, record: Any) -> str | None:
        return str(record.get("repository_url", "")).partition("/repos/")[2] or None

    def _add_blocker(self, number: str, blocker: Any) -> None:
        self._repo.write("POST", f"/issues/{number}/dependencies/blocked_by", {"issue_id": blocker["id"]})

    def _remove_blocker(self, number: str, blocker: Any) -> None:
        self._repo.write("DELETE", f"/issues/{number}/dependencies/blocked_by/{int(blocker['id'])}")

    def _remove_labels(self, number: str, labels: list[str]) -> None:
        for label in labels:
            with suppress_status(301, 307, 404, 410):  # the label is off already, or the issue is gone
                self._repo.write("DELETE", f"/issues/{number}/labels/{quote(label, safe='')}")
