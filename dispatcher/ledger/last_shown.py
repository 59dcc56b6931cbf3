"""What a person was last shown for approval, so that `approve` takes that and nothing newer."""

from dispatcher.database import Store


class LastShown(Store):
    """A subject is the commit of a proposal, or a digest of a gate."""

    def get(self, item_id: str) -> str | None:
        return self._database.value("SELECT subject FROM last_shown WHERE item_id = ?", item_id)

    def store(self, item_id: str, subject: str) -> None:
        self._database.query("REPLACE INTO last_shown VALUES (?, ?)", item_id, subject)

    def store_if_none(self, item_id: str, subject: str) -> None:
        self._database.query("INSERT OR IGNORE INTO last_shown VALUES (?, ?)", item_id, subject)

    def forget(self, item_id: str) -> None:
        self._database.query("DELETE FROM last_shown WHERE item_id = ?", item_id)
