"""What the maintainer's own agent has asked for over MCP: gates, and items to be clarified."""

from dispatcher.database import Store


class AgentRequests(Store):
    def propose_gate(self, item_id: str, gate: str) -> None:
        self._database.query("REPLACE INTO unapproved_gates VALUES (?, ?)", item_id, gate)

    def drop_gate(self, item_id: str) -> bool:
        """Return whether the item had one."""
        sql = "DELETE FROM unapproved_gates WHERE item_id = ? RETURNING item_id"
        return bool(self._database.query(sql, item_id))

    def gates(self) -> dict[str, str]:
        """Return each gate that waits for approval, by its item."""
        return {row["item_id"]: row["gate"] for row in self._database.query("SELECT * FROM unapproved_gates")}

    def ask_to_clarify(self, item_id: str) -> None:
        self._database.query("REPLACE INTO clarify_requests VALUES (?)", item_id)

    def withdraw_clarify(self, item_id: str) -> None:
        self._database.query("DELETE FROM clarify_requests WHERE item_id = ?", item_id)

    def to_clarify(self) -> set[str]:
        """Return the items that were asked for, and have had no run yet."""
        sql = "SELECT item_id FROM clarify_requests WHERE item_id NOT IN (SELECT item_id FROM runs)"
        return set(self._database.column(sql))
