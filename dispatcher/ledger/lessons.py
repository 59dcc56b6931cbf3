"""The projects' lessons, and those that engines have suggested."""

import time
from collections.abc import Sequence

from pydantic import TypeAdapter

from dispatcher.database import Store
from dispatcher.domain.lesson import Anchor, Lesson

_ANCHORS = TypeAdapter(tuple[Anchor, ...])


class Lessons(Store):
    def add(self, project: str, text: str, anchors: Sequence[Anchor], item_id: str | None) -> Lesson:
        """Store a person's lesson. If the project has one with that text, it is updated."""
        (row,) = self._database.query(
            """INSERT INTO lessons VALUES (NULL, ?, ?, ?, ?, ?, 1) ON CONFLICT (project, text)
               DO UPDATE SET anchors = excluded.anchors, is_approved = 1 RETURNING id""",
            *(project, text, _ANCHORS.dump_json(tuple(anchors)).decode(), time.time(), item_id),
        )
        return self._select("id = ?", row["id"])[0]

    def suggest(self, project: str, text: str, item_id: str) -> None:
        sql = "INSERT OR IGNORE INTO lessons VALUES (NULL, ?, ?, '[]', ?, ?, 0)"
        self._database.query(sql, project, text, time.time(), item_id)

    def update(self, lesson: Lesson) -> None:
        """Store a lesson's text, anchors and approval. Another with the same text makes way."""
        self._database.query(
            "UPDATE OR REPLACE lessons SET text = ?, anchors = ?, is_approved = ? WHERE id = ?",
            *(lesson.text, _ANCHORS.dump_json(lesson.anchors).decode(), lesson.is_approved, lesson.id),
        )

    def remove(self, lesson: Lesson) -> None:
        self._database.query("DELETE FROM lessons WHERE id = ?", lesson.id)

    def find(self, lesson_id: str) -> Lesson | None:
        return next(iter(self._select("CAST(id AS TEXT) = ?", lesson_id)), None)

    def all(self) -> list[Lesson]:
        return self._select("1")

    def approved_for(self, project: str) -> list[Lesson]:
        return self._select("project = ? AND is_approved", project)

    def _select(self, condition: str, *values: object) -> list[Lesson]:
        rows = self._database.query(f"SELECT * FROM lessons WHERE {condition} ORDER BY id", *values)
        with self._database.decoding("a lesson"):
            return [
                Lesson(number, project, text, _ANCHORS.validate_json(anchors), at, item_id, bool(is_approved))
                for number, project, text, anchors, at, item_id, is_approved in rows
            ]
