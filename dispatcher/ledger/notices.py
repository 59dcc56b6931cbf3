"""What came of the latest request on each item. It is stored, so that every process shows the same."""

from pydantic import TypeAdapter

from dispatcher.database import Store
from dispatcher.domain.decision import Notice

_NOTICE = TypeAdapter(Notice)


class Notices(Store):
    def add(self, notice: Notice) -> None:
        """Store a notice in place of its item's last one."""
        details = _NOTICE.dump_json(notice).decode()
        self._database.query("REPLACE INTO request_notices VALUES (?, ?)", notice.item_id, details)

    def remove(self, item_id: str) -> None:
        self._database.query("DELETE FROM request_notices WHERE item_id = ?", item_id)

    def since(self, moment: float) -> dict[str, Notice]:
        """Return the notices by their items, newest first. An older one counts if it still needs a person."""
        rows = self._database.query(
            """SELECT item_id, details FROM request_notices
               WHERE json_extract(details, '$.at') > ? OR json_extract(details, '$.is_refusal')
                  OR json_extract(details, '$.pull_request') IS NOT NULL
               ORDER BY rowid DESC""",
            moment,
        )
        with self._database.decoding("a notice"):
            return {row["item_id"]: _NOTICE.validate_json(row["details"]) for row in rows}
