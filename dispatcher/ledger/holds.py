"""Holds: accounts, lanes, projects and items that `work` leaves alone for a while."""

import sqlite3
import time
from dataclasses import dataclass
from enum import StrEnum

from dispatcher.database import Store
from dispatcher.domain.outcome import backoff_seconds


class HoldKind(StrEnum):
    ACCOUNT = "account"
    LANE = "lane"
    PROJECT = "project"
    ITEM = "item"


@dataclass(frozen=True)
class HoldTarget:
    kind: HoldKind
    name: str
    settings: str = ""  # a digest. Editing the settings is how most holds get fixed, so it lifts them

    @property
    def key(self) -> str:
        """The target as it is stored and shown, such as "project widgets"."""
        return f"{self.kind} {self.name}"


@dataclass(frozen=True)
class Hold:
    target: HoldTarget
    reason: str
    until: float
    run_id: str | None  # the run whose summary is the reason. An old ledger may lack it

    @property
    def subject(self) -> str:
        return self.target.key


class Holds(Store):
    def place(self, target: HoldTarget, reason: str, seconds: float | None, run_id: str) -> float:
        """Hold the target for `seconds`, or else longer with each failure in a row. Return the duration."""
        now = time.time()
        with self._database.transaction():
            rows = self._database.query(
                "SELECT strikes, until FROM holds WHERE subject = ? AND settings = ?",
                target.key,
                target.settings,
            )
            strikes, until = rows[0] if rows else (0, 0)
            if until <= now:  # runs that meet one outage together are one strike
                strikes += 1
            # A guess must not cut short a reset that the provider has named.
            until = now + seconds if seconds else max(until, now + backoff_seconds(strikes))
            values = target.key, target.settings, reason, strikes, now, until, run_id
            self._database.query("REPLACE INTO holds VALUES (?, ?, ?, ?, ?, ?, ?)", *values)
        return float(until - now)

    def lift(self, target: HoldTarget, proved_at: float) -> None:
        """Lift a hold that was placed before `proved_at`. An earlier run is no proof that it is over."""
        self._database.query("DELETE FROM holds WHERE subject = ? AND since <= ?", target.key, proved_at)

    def lift_all(self) -> None:
        self._database.query("DELETE FROM holds")

    def current(self) -> list[Hold]:
        """Return the holds that have not run out, including those whose settings have been edited since."""
        rows = self._database.query("SELECT * FROM holds WHERE until > ? ORDER BY until", time.time())
        return [_hold(row) for row in rows]

    def on(self, target: HoldTarget) -> Hold | None:
        """Return the hold on the target, unless it has run out or the target's settings have changed."""
        return next((hold for hold in self.current() if hold.target == target), None)


def _hold(row: sqlite3.Row) -> Hold:
    kind, _, name = row["subject"].partition(" ")
    return Hold(HoldTarget(HoldKind(kind), name, row["settings"]), row["reason"], row["until"], row["run_id"])
