"""The tests of each project that have both failed and passed on one tree."""

import time
from collections.abc import Iterable

from dispatcher.database import Store

REMEMBERED_DAYS = 30


class FlakyTests(Store):
    def add(self, project: str, names: Iterable[str]) -> None:
        for name in names:
            self._database.query(
                """INSERT INTO flaky_tests VALUES (?, ?, 1, ?)
                   ON CONFLICT DO UPDATE SET times = times + 1, last_at = excluded.last_at""",
                project,
                name,
                time.time(),
            )

    def of(self, project: str) -> dict[str, int]:
        """Return how often each test has been seen to be flaky, if the last time was recent."""
        rows = self._database.query(
            "SELECT name, times FROM flaky_tests WHERE project = ? AND last_at > ? ORDER BY name",
            project,
            time.time() - REMEMBERED_DAYS * 24 * 3600,
        )
        return {row["name"]: row["times"] for row in rows}
