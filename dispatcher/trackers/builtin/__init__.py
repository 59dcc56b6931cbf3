"""The built-in tracker: one SQLite file in the state directory, and no server."""

import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter

from dispatcher.config import Config
from dispatcher.database import DamagedRow, Database
from dispatcher.domain.item import Blocker, Comment, Item, Status, Task
from dispatcher.system.state_dir import StateDir
from dispatcher.trackers.contract import Tracker, TrackerSettings, UnknownItem

_TASK = TypeAdapter(Task)
_MIGRATIONS = Path(__file__).with_name("migrations")


def comment_keys(path: Path) -> list[str]:
    """Return the keys of the worker's own comments. Each run's report has the run's id as its key."""
    with closing(Database(path, _MIGRATIONS)) as database:
        return [key for (key,) in database.query("SELECT key FROM comments WHERE key IS NOT NULL")]


class DamagedItem(Item):
    """A placeholder in a listing for an item whose row cannot be read. `skip` gives the reason."""


class BuiltinTracker(Tracker[TrackerSettings]):
    def __init__(self, settings: TrackerSettings, config: Config, worker: str) -> None:
        super().__init__(settings, config, worker)
        self.database = Database(StateDir(config.service.state_dir).tracker, _MIGRATIONS)

    def items(self, *statuses: Status) -> list[Item]:
        marks = ", ".join("?" * len(statuses))
        rows = self.database.query(f"SELECT * FROM items WHERE status IN ({marks}) ORDER BY id", *statuses)
        return [self._listed(row) for row in rows]

    def get(self, item_id: str) -> Item:
        rows = self.database.query("SELECT * FROM items WHERE id = ?", item_id.removeprefix("#"))
        if not rows:
            raise UnknownItem(item_id)
        comments = self.database.query(
            "SELECT text, key FROM comments WHERE item_id = ? ORDER BY id", rows[0]["id"]
        )
        with self.database.decoding(f"item {rows[0]['id']}"):
            return replace(self._item(rows[0]), comments=tuple(Comment(*row) for row in comments))

    def add(self, task: Task, after: Sequence[str]) -> str:
        with self.database.transaction():
            blockers = {self.get(blocker).id for blocker in after}
            (row,) = self.database.query(
                "INSERT INTO items (task, status, created_at) VALUES (?, 'ready', ?) RETURNING id",
                _TASK.dump_json(task).decode(),
                time.time(),
            )
            for blocker in blockers:
                self.database.query("INSERT INTO blockers VALUES (?, ?)", row["id"], blocker)
            return str(row["id"])

    def take(self, item: Item) -> bool:
        won = self.database.query(
            """UPDATE items SET status = 'active', assignee = ?
               WHERE id = ? AND status = ? AND status <> 'active' RETURNING id""",
            self.worker,
            item.id,
            item.status,
        )
        return bool(won)

    def release(self, item_id: str, status: Status) -> None:
        self.database.query(
            """UPDATE items SET status = ?, assignee = NULL
               WHERE id = ? AND status = 'active' AND assignee = ?""",
            status,
            item_id,
            self.worker,
        )

    def move(self, item_id: str, status: Status) -> None:
        self.database.query("UPDATE items SET status = ?, assignee = NULL WHERE id = ?", status, item_id)

    def comment(self, item_id: str, comment: Comment) -> None:
        self.database.query(
            """INSERT INTO comments (item_id, key, text) VALUES (?, ?, ?)
               ON CONFLICT (item_id, key) DO UPDATE SET text = excluded.text""",
            item_id,
            comment.key,
            comment.text,
        )

    def close(self) -> None:
        self.database.close()

    def _listed(self, row: sqlite3.Row) -> Item:
        """Return the row's item. A damaged row gives an item to skip, so that the others can still run."""
        try:
            with self.database.decoding(f"item {row['id']}"):
                return self._item(row)
        except DamagedRow as error:
            status = Status(row["status"])
            return DamagedItem(
                id=str(row["id"]), title="(damaged)", status=status, created_at=0, skip=str(error)
            )

    def _item(self, row: sqlite3.Row) -> Item:
        blockers = self.database.query(
            """SELECT id, iif(json_valid(task), json_extract(task, '$.title'), '') AS title, status
               FROM blockers JOIN items ON id = blocker_id WHERE item_id = ? ORDER BY id""",
            row["id"],
        )
        return Item(
            **vars(_TASK.validate_json(row["task"])),
            id=str(row["id"]),
            status=Status(row["status"]),
            assignee=row["assignee"],
            created_at=row["created_at"],
            blockers=tuple(Blocker(str(b["id"]), b["title"], Status(b["status"])) for b in blockers),
        )
