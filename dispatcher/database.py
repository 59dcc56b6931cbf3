"""A SQLite file with numbered migrations, shared safely between threads and processes."""

import hashlib
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from dispatcher.errors import DispatcherError

_BUSY_SECONDS = 60


def sha3(text: str) -> bytes:
    """As the sqlite3 shell has it, so that a trigger which checks a hash works at that prompt too."""
    return hashlib.sha3_256(text.encode()).digest()


class Database:
    def __init__(self, path: Path, migrations: Path) -> None:
        self._lock = threading.RLock()
        try:
            self._connection = sqlite3.connect(
                path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            self._connection.row_factory = sqlite3.Row
            self._connection.create_function("sha3", 1, sha3, deterministic=True)
            self._connection.execute("PRAGMA foreign_keys = ON")
            self._connection.execute("PRAGMA cache_size = -256")  # KB; the kernel has the pages anyway
            with FileLock(f"{path}.lock"):
                self._migrate(path, sorted(migrations.glob("*.sql")))
        except sqlite3.DatabaseError as error:
            raise DispatcherError(f"cannot open {path}: {error}") from None

    def _migrate(self, path: Path, scripts: list[Path]) -> None:
        (version,) = self._connection.execute("PRAGMA user_version").fetchone()
        if version > len(scripts):
            raise DispatcherError(f"{path} was written by a newer dispatcher. Upgrade this one to open it")
        self._connection.execute("PRAGMA journal_mode = WAL")
        for number, script in enumerate(scripts[version:], start=version + 1):
            sql = script.read_text(encoding="utf-8")
            self._connection.executescript(f"BEGIN; {sql}; PRAGMA user_version = {number}; COMMIT")

    def query(self, sql: str, *parameters: object) -> list[sqlite3.Row]:
        """One statement, which is a transaction of its own unless one is open."""
        with self._lock:
            return self._connection.execute(sql, parameters).fetchall()

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[None]:
        """A writer takes the lock at the start, so what it reads still holds when it writes."""
        with self._lock, self._connection:
            self._connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield

    def close(self) -> None:
        self._connection.close()
