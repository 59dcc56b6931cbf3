"""The results that `accept` has refused, so that the inbox still says so after a restart."""

import time

from dispatcher.database import Store
from dispatcher.domain.decision import Refusal


class Refusals(Store):
    def add(self, run_id: str, commit: str, reason: str, output: str) -> None:
        self._database.query(
            "REPLACE INTO refusals VALUES (?, ?, ?, ?, ?)", run_id, commit, reason, time.time(), output
        )

    def of(self, run_id: str, commit: str | None) -> Refusal | None:
        """Return the refusal of this very commit. A new commit on the branch has not been refused."""
        rows = self._database.query(
            "SELECT reason, at, output FROM refusals WHERE run_id = ? AND commit_id = ?", run_id, commit
        )
        return Refusal(*rows[0]) if rows else None
