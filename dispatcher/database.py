"""A SQLite file with numbered migrations, shared safely between threads and processes."""

import hashlib
import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import ValidationError

from dispatcher.domain.text import one_line
from dispatcher.errors import DispatcherError

_BUSY_SECONDS = 60
_DAMAGE_CODES = sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB
_FROM_BACKUP = 1  # the `application_id` of a copy. It is in the file, so it holds however that is put back


class StateError(DispatcherError):
    """A database is damaged or lost, so nothing that it says can be relied on."""

    def __init__(self, path: Path, problem: str, other_fix: str = "") -> None:
        super().__init__(
            f"{path} {problem}. Stop every dispatcher and restore the file from a backup, or move "
            f"{path.parent} aside to start afresh. {other_fix}"
            "Delivered branches are still in your repositories"
        )
        self.path = path


class NotCaughtUp(StateError):
    """A database has been restored, and knows nothing yet of what has been done since its backup."""

    def __init__(self, path: Path) -> None:
        DispatcherError.__init__(
            self,
            f"{path} is from a backup. Run `dispatcher doctor --accept-lost-runs`, which looks for the work "
            "that has been done since, so that none is done twice",
        )
        self.path = path


class DamagedRow(DispatcherError):
    """One row cannot be read. The rest of the database still can."""

    def __init__(self, path: Path, row: str) -> None:
        super().__init__(
            f"{path} is damaged: the JSON of {row} cannot be read. "
            "Restore the file from a backup, or repair the row with sqlite3. "
            "`dispatcher doctor` lists each one"
        )


def sha3(text: str) -> bytes:
    """Hash text as the sqlite3 shell's `sha3` does, so that triggers which use it work in that shell too."""
    return hashlib.sha3_256(text.encode()).digest()


class Database:
    """One connection to a SQLite file. Opening it runs the migrations that the file has not had yet."""

    def __init__(self, path: Path, migrations: Path) -> None:
        self.path = path
        self._lock = threading.RLock()
        self._damage: str | None = None
        try:
            self._connection = sqlite3.connect(
                path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            self._connection.row_factory = sqlite3.Row
            self._connection.create_function("sha3", 1, sha3, deterministic=True)
            self._connection.execute("PRAGMA foreign_keys = ON")
            self._connection.execute("PRAGMA cache_size = -256")  # KB; the kernel caches the file too
            with FileLock(f"{path}.lock"):
                self._migrate(path, sorted(migrations.glob("*.sql")))
        except sqlite3.DatabaseError as error:
            # SQLITE_ERROR means that a migration does not fit the tables in the file.
            if _primary_code(error) in (*_DAMAGE_CODES, sqlite3.SQLITE_ERROR):
                raise StateError(path, f"is damaged ({error})") from None
            raise DispatcherError(f"cannot open {path}: {error}") from None
        self._inode = path.stat().st_ino

    def _migrate(self, path: Path, scripts: list[Path]) -> None:
        (version,) = self._connection.execute("PRAGMA user_version").fetchone()
        if version > len(scripts):
            raise DispatcherError(f"{path} was written by a newer dispatcher. Upgrade this one to open it")
        self._connection.execute("PRAGMA journal_mode = WAL")
        for number, script in enumerate(scripts[version:], start=version + 1):
            sql = script.read_text(encoding="utf-8")
            self._connection.executescript(f"BEGIN; {sql}; PRAGMA user_version = {number}; COMMIT")

    def query(self, sql: str, *parameters: object) -> list[sqlite3.Row]:
        """Run one statement and return its rows. It is a transaction of its own unless one is open."""
        with self._lock:
            try:
                return self._connection.execute(sql, parameters).fetchall()
            except sqlite3.DatabaseError as error:
                raise self._translate_error(error) from None

    def column(self, sql: str, *parameters: object) -> list[Any]:
        """Run a statement that returns one column, and return its values."""
        return [value for (value,) in self.query(sql, *parameters)]

    def value(self, sql: str, *parameters: object) -> Any | None:
        """Run a statement that returns one column, and return its first value, or None if it has no row."""
        return next(iter(self.column(sql, *parameters)), None)

    def insert(self, table: str, **columns: object) -> int:
        """Add a row, and return its id."""
        sql = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
        return int(self.column(f"{sql} RETURNING id", *columns.values())[0])

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[None]:
        """Run the block in one transaction.

        A writer takes the write lock at the start, so what it reads still holds when it writes.
        """
        with self._lock, self._connection, self.decoding():
            self.query("BEGIN IMMEDIATE" if write else "BEGIN")
            yield

    @contextmanager
    def decoding(self, row: str = "a row") -> Iterator[None]:
        """Raise `DamagedRow` if JSON in the block does not parse, or is not what was stored."""
        try:
            yield
        except (ValidationError, json.JSONDecodeError, DamagedRow):
            raise DamagedRow(self.path, row) from None

    def version(self) -> tuple[int, int]:
        """Return a value that changes with every write, by this process or by another."""
        return self.column("PRAGMA data_version")[0], self._connection.total_changes

    def check_file(self) -> None:
        """Raise `StateError` if a query has met damage, or if the file is no longer the one that was opened.

        SQLite goes on reading and writing a deleted file, and all of that is lost when it is closed.
        """
        try:
            file_status = self.path.stat()
        except (FileNotFoundError, NotADirectoryError):
            raise StateError(self.path, "was deleted while it was in use") from None
        if file_status.st_ino != self._inode:
            raise StateError(self.path, "was deleted or replaced while it was in use")
        if file_status.st_size == 0:
            raise StateError(self.path, "was emptied while it was in use")
        if self._damage:
            raise StateError(self.path, self._damage)

    def check_pages(self) -> None:
        """Read the whole file, and raise `StateError` if any page of it is damaged."""
        (verdict,) = self.column("PRAGMA integrity_check(1)")
        if verdict != "ok":
            raise StateError(self.path, f"is damaged ({one_line(verdict.splitlines()[-1])})")

    def copy_for_backup(self, folder: Path) -> Path:
        """Copy what has been committed into the folder, and return the copy, which is marked as one."""
        path = folder / self.path.name
        with closing(sqlite3.connect(self.path)) as source, closing(sqlite3.connect(path)) as copy:
            source.backup(copy)
            copy.execute(f"PRAGMA application_id = {_FROM_BACKUP}")
        return path

    def check_caught_up(self) -> None:
        if self.value("PRAGMA application_id") == _FROM_BACKUP:
            raise NotCaughtUp(self.path)

    def mark_caught_up(self) -> None:
        self.query("PRAGMA application_id = 0")

    def close(self) -> None:
        self._connection.close()

    def _translate_error(self, error: sqlite3.DatabaseError) -> Exception:
        """Return an error that names the file, which SQLite's own do not, and remember any damage.

        Some cases are recognised by their text, because SQLite has no separate error code for them.
        """
        text = str(error)
        if _primary_code(error) in _DAMAGE_CODES or text.startswith("no such table"):
            self._damage = f"is damaged ({text})"
            return StateError(self.path, self._damage)
        if text.startswith(("malformed JSON", "Could not decode to UTF-8")):
            return DamagedRow(self.path, "a row")
        if isinstance(error, sqlite3.OperationalError):
            return sqlite3.OperationalError(f"{self.path}: {text}")
        return error


class Store:
    """The queries on one subject's tables."""

    def __init__(self, database: Database) -> None:
        self._database = database


def _primary_code(error: sqlite3.DatabaseError) -> int:
    """Return the primary result code. An error that Python's module raises by itself has none."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
