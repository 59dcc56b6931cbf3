"""The kill switch: a pause of everything, and items whose runs are to be cancelled.

It is here and not in the tracker, so that it works at once, and when the tracker is down.
"""

import time
from dataclasses import dataclass

from dispatcher.database import Store

_EVERYTHING = ""


@dataclass(frozen=True)
class Pause:
    reason: str
    since: float


class KillSwitch(Store):
    def pause(self, reason: str) -> None:
        self._database.query("REPLACE INTO halts VALUES (?, ?, ?)", _EVERYTHING, reason, time.time())

    def resume(self) -> None:
        self.clear(_EVERYTHING)

    def paused(self) -> Pause | None:
        rows = self._database.query("SELECT reason, since FROM halts WHERE item_id = ?", _EVERYTHING)
        return Pause(*rows[0]) if rows else None

    def cancel(self, item_id: str) -> None:
        self._database.query("REPLACE INTO halts VALUES (?, '', ?)", item_id, time.time())

    def cancelled(self) -> set[str]:
        """Return the ids of the items to cancel. Each stays listed until its item is out of the queue."""
        return set(self._database.column("SELECT item_id FROM halts WHERE item_id <> ?", _EVERYTHING))

    def clear(self, item_id: str) -> None:
        self._database.query("DELETE FROM halts WHERE item_id = ?", item_id)
