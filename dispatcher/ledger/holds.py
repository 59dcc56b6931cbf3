"""Holds: lanes, projects and items that `work` leaves alone for a while."""

import time
from dataclasses import dataclass

from dispatcher.database import Database
from dispatcher.domain.outcome import backoff_seconds


@dataclass(frozen=True)
class Subject:
    name: str  # such as "project widgets"
    settings: str = ""  # a digest. Editing the settings is how most holds get fixed, so it lifts them


@dataclass(frozen=True)
class Hold:
    subject: str
    reason: str
    until: float


class Holds:
    def __init__(self, database: Database) -> None:
        self._database = database

    def place(self, subject: Subject, reason: str, seconds: float | None) -> None:
        """Hold it for `seconds`, or else for longer with each failure in a row."""
        with self._database.transaction():
            earlier = self._database.query(
                "SELECT strikes FROM holds WHERE subject = ? AND settings = ?", subject.name, subject.settings
            )
            strikes = earlier[0]["strikes"] + 1 if earlier else 1
            until = time.time() + (seconds or backoff_seconds(strikes))
            self._database.query(
                "REPLACE INTO holds VALUES (?, ?, ?, ?, ?)",
                subject.name,
                subject.settings,
                reason,
                strikes,
                until,
            )

    def lift(self, subject: Subject) -> None:
        self._database.query("DELETE FROM holds WHERE subject = ?", subject.name)

    def on(self, subject: Subject) -> Hold | None:
        rows = self._database.query(
            "SELECT subject, reason, until FROM holds WHERE subject = ? AND settings = ? AND until > ?",
            subject.name,
            subject.settings,
            time.time(),
        )
        return Hold(*rows[0]) if rows else None
