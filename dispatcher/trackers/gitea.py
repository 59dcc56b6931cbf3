"""The issues of Gitea, and of Forgejo, which has the same API."""

from collections.abc import Iterable
from typing import Any, ClassVar

from pydantic import Field

from dispatcher.config.values import Address, Variable
from dispatcher.dates import day_of
from dispatcher.domain.item import Item, Status
from dispatcher.errors import UsageError
from dispatcher.trackers.gitea_api import GiteaRepository
from dispatcher.trackers.http import suppress_status
from dispatcher.trackers.issues import CANCELLED_LABEL, Issue, IssueSettings, IssueTracker

_LABEL_COLOUR = "#8b949e"


class GiteaSettings(IssueSettings):
    url: Address = Field()  # the API's root, which ends in /api/v1
    token_env: Variable = "GITEA_TOKEN"


class GiteaTracker(IssueTracker[GiteaSettings]):
    Settings = GiteaSettings
    client_type = GiteaRepository
    dates_in_labels = ("defer",)
    listing_query: ClassVar = {"type": "issues"}
    longest_title = 255  # Gitea cuts a longer one short

    def items(self, *statuses: Status) -> list[Item]:
        """Return the oldest first. Gitea lists the newest first, and its times have whole seconds only."""
        return super().items(*statuses)[::-1]

    def _write_due(self, number: str, due: float | None) -> None:
        """Only this route keeps the day as it is written. Creating or editing an issue converts the time."""
        deadline = f"{day_of(due)}T12:00:00Z" if due else None
        self._repo.write("POST", f"/issues/{number}/deadline", {"due_date": deadline})

    def _close(self, number: str, status: Status) -> None:
        if status is Status.CANCELLED:
            self._add_labels(number, [CANCELLED_LABEL])  # first, so that it never looks done
        self._repo.write("PATCH", f"/issues/{number}", {"state": "closed"})

    def _blocker_records(self, issue: Issue) -> Iterable[Any]:
        with suppress_status(404):  # the repository has dependencies switched off
            return list(self._repo.each(f"/issues/{issue.number}/dependencies"))
        return ()

    def _repository_of(self, record: Any) -> str | None:
        return (record.get("repository") or {}).get("full_name")

    def _add_blocker(self, number: str, blocker: Any) -> None:
        with suppress_status(404):
            self._repo.write("POST", f"/issues/{number}/dependencies", self._reference(blocker))
            return
        raise UsageError(
            f"issue {number} cannot have a blocker. Enable dependencies in the settings of "
            f"{self.settings.repo}"
        )

    def _remove_blocker(self, number: str, blocker: Any) -> None:
        self._repo.write("DELETE", f"/issues/{number}/dependencies", self._reference(blocker))

    def _reference(self, record: Any) -> dict[str, object]:
        owner, _, name = (self._repository_of(record) or self._repo.name).partition("/")
        return {"owner": owner, "repo": name, "index": record["number"]}

    def _add_labels(self, number: str, labels: list[str]) -> None:
        """Add the labels. Gitea passes over one that does not exist, so those are created and added again."""
        applied = {
            label["name"]
            for label in self._repo.write("POST", f"/issues/{number}/labels", {"labels": labels})
        }
        if missing := [label for label in labels if label not in applied]:
            for name in missing:
                self._repo.write("POST", "/labels", {"name": name, "color": _LABEL_COLOUR})
            super()._add_labels(number, missing)

    def _remove_labels(self, number: str, labels: list[str]) -> None:
        for label in self._record(number)["labels"] if labels else ():
            if label["name"] in labels:
                self._repo.write("DELETE", f"/issues/{number}/labels/{label['id']}")
