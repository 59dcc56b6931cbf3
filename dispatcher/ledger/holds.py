"""Holds: accounts, lanes, projects and items that `work` leaves alone for a while."""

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

    def place(self, subject: Subject, reason: str, seconds: float | None) -> float:
        """Hold it for `seconds`, or else for longer with each failure in a row. Returns for how long."""
        now = time.time()
        with self._database.transaction():
            rows = self._database.query(
                "SELECT strikes, until FROM holds WHERE subject = ? AND settings = ?",
                subject.name,
                subject.settings,
            )
            strikes, until = rows[0] if rows else (0, 0)
            if until <= now:  # runs that meet one outage together are one strike
                strikes += 1
            # A guess must not cut short a reset that the provider has named.
            until = now + seconds if seconds else max(until, now + backoff_seconds(strikes))
            values = subject.name, subject.settings, reason, strikes, now, until
            self._database.query("REPLACE INTO holds VALUES (?, ?, ?, ?, ?, ?)", *values)
        return float(until - now)

    def lift(self, subject: Subject, proved_at: float) -> None:
        """A run that began before the trouble did is no proof that it is over."""
        self._database.query("DELETE FROM holds WHERE subject = ? AND since <= ?", subject.name, proved_at)

    def lift_all(self) -> None:
        self._database.query("DELETE FROM holds")

    def current(self) -> dict[Subject, Hold]:
        """Those whose settings have since been edited are among them."""
        rows = self._database.query("SELECT * FROM holds WHERE until > ? ORDER BY until", time.time())
        return {
            Subject(row["subject"], row["settings"]): Hold(row["subject"], row["reason"], row["until"])
            for row in rows
        }

    def on(self, subject: Subject) -> Hold | None:
        rows = self._database.query(
            "SELECT subject, reason, until FROM holds WHERE subject = ? AND settings = ? AND until > ?",
            subject.name,
            subject.settings,
            time.time(),
        )
        return Hold(*rows[0]) if rows else None
