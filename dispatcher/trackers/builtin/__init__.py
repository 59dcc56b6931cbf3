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
from dispatcher.errors import Impossible
from dispatcher.system.state_dir import StateDir
from dispatcher.trackers.builtin.schedule import next_due
from dispatcher.trackers.contract import Tracker, TrackerSettings, UnknownItem

_TASK = TypeAdapter(Task)
_MIGRATIONS = Path(__file__).with_name("migrations")
_ITEMS = "SELECT items.*, every FROM items LEFT JOIN chores ON chores.id = chore_id"
_IS_OPEN = "status NOT IN ('done', 'cancelled')"
_DUE_CHORES = f"""SELECT * FROM chores WHERE due_at <= ?
                  AND NOT EXISTS (SELECT 1 FROM items WHERE chore_id = chores.id AND {_IS_OPEN})"""


def comment_keys(path: Path) -> list[str]:
    """Return the keys of the worker's own comments. Each run's report has the run's id as its key."""
    with closing(Database(path, _MIGRATIONS)) as database:
        return [key for (key,) in database.query("SELECT key FROM comments WHERE key IS NOT NULL")]


def reserve_item(path: Path, item_id: str, title: str) -> None:
    """Add a waiting item in place of one that has been lost, so that no new item gets its id."""
    with closing(Database(path, _MIGRATIONS)) as database:
        database.query(
            "INSERT INTO items (id, task, status, created_at) VALUES (?, ?, 'waiting', ?)",
            item_id,
            _TASK.dump_json(Task(title=title), exclude={"every"}).decode(),
            time.time(),
        )


class DamagedItem(Item):
    """A placeholder in a listing for an item whose row cannot be read. `skip` gives the reason."""


class BuiltinTracker(Tracker[TrackerSettings]):
    is_local = True
    keeps = "someday", "due", "defer"

    def __init__(self, settings: TrackerSettings, config: Config, worker: str) -> None:
        super().__init__(settings, config, worker)
        self.database = Database(StateDir(config.service.state_dir).tracker, _MIGRATIONS)

    def items(self, *statuses: Status) -> list[Item]:
        if self.database.query(_DUE_CHORES, time.time()):
            self._repeat_due_chores()
        marks = ", ".join("?" * len(statuses))
        rows = self.database.query(f"{_ITEMS} WHERE status IN ({marks}) ORDER BY items.id", *statuses)
        return [self._listed(row) for row in rows]

    def get(self, item_id: str) -> Item:
        rows = self.database.query(f"{_ITEMS} WHERE items.id = ?", item_id.removeprefix("#"))
        if not rows:
            raise UnknownItem(item_id)
        comments = self.database.query(
            "SELECT text, key, at FROM comments WHERE item_id = ? ORDER BY id", rows[0]["id"]
        )
        with self.database.decoding(f"item {rows[0]['id']}"):
            return replace(self._item(rows[0]), comments=tuple(Comment(*row) for row in comments))

    def add(self, task: Task, after: Sequence[str]) -> str:
        return self._create(task, after, Status.READY)

    def capture(self, task: Task, after: Sequence[str]) -> str:
        return self._create(task, after, Status.INBOX)

    def add_someday(self, task: Task, after: Sequence[str]) -> str:
        return self._create(task, after, Status.SOMEDAY)

    def update(self, item_id: str, task: Task, after: Sequence[str]) -> None:
        with self.database.transaction():
            item = self.get(item_id)
            self._store(item.id, task, [self.get(blocker).id for blocker in after])
            if task.every != item.every:
                self._schedule(item.id, task.every)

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
        with self.database.transaction():
            others = self.database.query(
                f"""SELECT id FROM items WHERE id <> ?1 AND {_IS_OPEN}
                    AND chore_id = (SELECT chore_id FROM items WHERE id = ?1)""",
                item_id,
            )
            if others and status not in (Status.DONE, Status.CANCELLED):
                raise Impossible(
                    f"item {item_id} was not opened again, because item {others[0]['id']} is the open "
                    "occurrence of the same chore. Close that first"
                )
            self.database.query("UPDATE items SET status = ?, assignee = NULL WHERE id = ?", status, item_id)

    def comment(self, item_id: str, comment: Comment) -> None:
        self.database.query(
            """INSERT INTO comments (item_id, key, text, at) VALUES (?, ?, ?, ?)
               ON CONFLICT (item_id, key) DO UPDATE SET text = excluded.text""",
            item_id,
            comment.key,
            comment.text,
            time.time(),
        )

    def close(self) -> None:
        self.database.close()

    def _create(self, task: Task, after: Sequence[str], status: Status) -> str:
        with self.database.transaction():
            blockers = [self.get(blocker).id for blocker in after]  # first, so that none can be the new item
            (row,) = self.database.query(
                "INSERT INTO items (task, status, created_at) VALUES ('', ?, ?) RETURNING id",
                status,
                time.time(),
            )
            self._store(str(row["id"]), task, blockers)
            if task.every:
                self._schedule(str(row["id"]), task.every)
            return str(row["id"])

    def _store(self, item_id: str, task: Task, blockers: Sequence[str]) -> None:
        text = _TASK.dump_json(task, exclude={"every"}).decode()  # the chore has the schedule
        self.database.query("UPDATE items SET task = ? WHERE id = ?", text, item_id)
        self.database.query("DELETE FROM blockers WHERE item_id = ?", item_id)
        for blocker in set(blockers):
            self.database.query("INSERT INTO blockers VALUES (?, ?)", item_id, blocker)

    def _schedule(self, item_id: str, every: str | None) -> None:
        """Start, change or end the chore that an item is an occurrence of."""
        query = self.database.query
        ((chore_id,),) = query("SELECT chore_id FROM items WHERE id = ?", item_id)
        if not every:
            query("DELETE FROM chores WHERE id = ?", chore_id)
            return
        now = time.time()
        ((chore_id,),) = query(
            """INSERT INTO chores VALUES (?, ?, ?)
               ON CONFLICT DO UPDATE SET every = excluded.every, due_at = excluded.due_at RETURNING id""",
            chore_id,
            every,
            next_due(every, now, now),
        )
        query("UPDATE items SET chore_id = ? WHERE id = ?", chore_id, item_id)

    def _repeat_due_chores(self) -> None:
        """Copy the last occurrence of each chore that is due and has no open one. Missed times make one.

        Its dates are not copied, since they were that occurrence's own.
        """
        query, now = self.database.query, time.time()
        with self.database.transaction():
            for chore_id, every, due_at in query(_DUE_CHORES, now):
                query(
                    """INSERT INTO items (task, status, created_at, chore_id)
                       SELECT json_remove(task, '$.due', '$.defer'), 'ready', ?, chore_id FROM items
                       WHERE chore_id = ? ORDER BY id DESC LIMIT 1""",
                    now,
                    chore_id,
                )
                query("UPDATE chores SET due_at = ? WHERE id = ?", next_due(every, due_at, now), chore_id)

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
            **vars(_TASK.validate_json(row["task"])) | {"every": row["every"]},
            id=str(row["id"]),
            status=Status(row["status"]),
            assignee=row["assignee"],
            created_at=row["created_at"],
            moved_at=row["moved_at"],
            changed_at=row["changed_at"],
            blockers=tuple(Blocker(str(b["id"]), b["title"], Status(b["status"])) for b in blockers),
        )
