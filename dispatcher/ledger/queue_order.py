"""The order that a person last gave the queue."""

from collections.abc import Sequence

from dispatcher.database import Store
from dispatcher.domain.item import Item, Priority
from dispatcher.domain.queue_order import Place


class QueueOrder(Store):
    def store(self, items: Sequence[Item]) -> None:
        with self._database.transaction():
            self._database.query("DELETE FROM queue_order")
            for number, item in enumerate(items):
                sql = "INSERT INTO queue_order VALUES (?, ?, ?, ?)"
                self._database.query(sql, item.id, number, item.priority, item.due)

    def places(self) -> dict[str, Place]:
        rows = self._database.query("SELECT item_id, number, priority, due FROM queue_order")
        with self._database.decoding("a place in the queue"):
            return {item_id: Place(number, Priority(name), due) for item_id, number, name, due in rows}
