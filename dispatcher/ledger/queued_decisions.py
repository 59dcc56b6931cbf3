"""The decisions that wait for a gate. They are stored, so that stopping the page's server loses none."""

import json
import time
from collections.abc import Collection
from dataclasses import dataclass

from dispatcher.database import Store
from dispatcher.domain.decision import QueuedAction


@dataclass(frozen=True)
class QueuedDecision:
    id: int
    item_id: str
    action: QueuedAction
    commit: str | None
    run_id: str | None
    fingerprint: str | None
    at: float
    is_final: bool
    via: str | None
    candidate: str | None


class QueuedDecisions(Store):
    def add(
        self,
        item_id: str,
        action: QueuedAction,
        commit: str | None,
        run_id: str | None,
        fingerprint: str | None,
        via: str | None = None,
        candidate: str | None = None,
    ) -> None:
        """Queue a decision, unless the item has one queued already."""
        self._database.query(
            """INSERT INTO queued_decisions
               (item_id, action, commit_id, run_id, fingerprint, at, via, candidate)
               VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (item_id) DO NOTHING""",
            *(item_id, action, commit, run_id, fingerprint, time.time(), via, candidate),
        )

    def all(self) -> dict[str, QueuedDecision]:
        """Return the decisions by their items, oldest first."""
        rows = self._database.query("SELECT * FROM queued_decisions ORDER BY id")
        return {row["item_id"]: QueuedDecision(*row) for row in rows}

    def withdraw(self, item_id: str) -> bool:
        """Remove an item's decision. Return False if it has none, or that has become final."""
        sql = "DELETE FROM queued_decisions WHERE item_id = ? AND NOT is_final RETURNING id"
        return bool(self._database.query(sql, item_id))

    def make_final(self, ids: Collection[int]) -> bool:
        """Keep these from being withdrawn. If one of them has been, change nothing and return False."""
        with self._database.transaction():
            if not {each.id for each in self.all().values()}.issuperset(ids):
                return False
            self._database.query(
                "UPDATE queued_decisions SET is_final = 1 WHERE id IN (SELECT value FROM json_each(?))",
                json.dumps(list(ids)),
            )
            return True

    def remove(self, queued: QueuedDecision) -> None:
        self._database.query("DELETE FROM queued_decisions WHERE id = ?", queued.id)
