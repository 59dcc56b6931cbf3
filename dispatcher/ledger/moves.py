"""What people have done to items that a tracker's listing does not tell: a move, and a choice to keep."""

from dispatcher.database import Store
from dispatcher.domain.item import Status
from dispatcher.domain.listing import Move


class Moves(Store):
    def store(self, item_id: str, move: Move) -> None:
        sql = "REPLACE INTO moves VALUES (?, ?, ?, ?, ?)"
        self._database.query(sql, item_id, move.status, move.note, move.at, move.since)

    def all(self) -> dict[str, Move]:
        rows = self._database.query("SELECT item_id, status, note, at, since FROM moves")
        with self._database.decoding("a move"):
            return {item_id: Move(Status(status), *rest) for item_id, status, *rest in rows}


class KeptItems(Store):
    def store(self, item_id: str, at: float) -> None:
        self._database.query("REPLACE INTO kept_items VALUES (?, ?)", item_id, at)

    def all(self) -> dict[str, float]:
        return {row["item_id"]: row["at"] for row in self._database.query("SELECT * FROM kept_items")}

    def forget(self, item_id: str) -> None:
        self._database.query("DELETE FROM kept_items WHERE item_id = ?", item_id)
