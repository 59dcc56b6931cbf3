"""Which item each captured line became, so that the line is known again whatever happens to the item."""

from dispatcher.database import Store


class Captures(Store):
    def record(self, tracker: str, item_id: str, key: str, project: str | None) -> None:
        self._database.query("REPLACE INTO captures VALUES (?, ?, ?, ?)", tracker, item_id, key, project)

    def items_of(self, tracker: str, key: str, project: str | None) -> list[str]:
        """Return the items made of the line, newest first. A capture with no project matches any."""
        sql = """SELECT item_id FROM captures WHERE tracker = ? AND key = ? AND coalesce(project = ?, 1)
                 ORDER BY rowid DESC"""
        return self._database.column(sql, tracker, key, project)

    def item_ids(self, tracker: str) -> set[str]:
        return set(self._database.column("SELECT item_id FROM captures WHERE tracker = ?", tracker))
