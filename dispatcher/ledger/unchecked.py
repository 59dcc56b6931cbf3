"""The unchecked lines of each commit for which they have been worked out."""

import json
import time
from dataclasses import astuple

from dispatcher.database import Store
from dispatcher.domain.unchecked import Span, UncheckedLines


class Unchecked(Store):
    def store(self, commit: str, lines: UncheckedLines) -> None:
        # Unlike pydantic, `json` keeps a path that is not UTF-8.
        spans = json.dumps(list(map(astuple, lines.spans)), default=lambda each: [each.start, each.stop])
        self._database.query(
            "REPLACE INTO unchecked_lines VALUES (?, ?, ?, ?)", commit, spans, lines.total, time.time()
        )

    def give_up(self, commit: str) -> None:
        """Record that they cannot be worked out, so that `work` does not try again."""
        self._database.query(
            "INSERT OR IGNORE INTO unchecked_lines VALUES (?, NULL, NULL, ?)", commit, time.time()
        )

    def was_tried(self, commit: str) -> bool:
        return bool(self._database.query("SELECT 1 FROM unchecked_lines WHERE commit_id = ?", commit))

    def of(self, commit: str) -> UncheckedLines | None:
        rows = self._database.query(
            "SELECT spans, total FROM unchecked_lines WHERE commit_id = ? AND spans IS NOT NULL", commit
        )
        if not rows:
            return None
        with self._database.decoding(f"the unchecked lines of {commit[:10]}"):
            spans = (
                Span(path, range(*added), range(*removed), *rest)
                for path, added, removed, *rest in json.loads(rows[0]["spans"])
            )
            return UncheckedLines(tuple(spans), rows[0]["total"])
