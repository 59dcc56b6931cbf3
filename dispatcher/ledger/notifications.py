"""What the maintainer has been told, so that a restart does not tell it again."""

from dispatcher.database import Store

DIGEST = "digest"


class SentNotifications(Store):
    def sent_at(self, topic: str) -> float | None:
        return self._database.value("SELECT at FROM notices WHERE topic = ?", topic)

    def mark_sent(self, topic: str, at: float) -> None:
        self._database.query("REPLACE INTO notices VALUES (?, ?)", topic, at)

    def forget_lifted_holds(self) -> None:
        """Forget the alerts for holds that were lifted, so that a new hold is reported again.

        A hold that runs out and is placed again is the same problem, so its alert is remembered.
        """
        self._database.query(
            "DELETE FROM notices WHERE topic <> ? AND topic NOT IN (SELECT subject FROM holds)", DIGEST
        )
