"""When `work` may start anything at all, and when it must stop: the pause, the window, the night's cap."""

import contextlib
import time
from collections.abc import Collection, Iterator
from datetime import time as time_of_day

from dispatcher.config.settings import GlobalSettings
from dispatcher.config.window import Window, format_time
from dispatcher.context import Context
from dispatcher.domain.budget import Balance, Scope
from dispatcher.domain.item import Status
from dispatcher.domain.text import one_line
from dispatcher.environments.reclaim import make_room
from dispatcher.policy.clarifying import undecided_items
from dispatcher.policy.obstacle import Obstacle, ObstacleKind
from dispatcher.system.disk import Disk
from engines.contract import Usage

_NOON_TO_NOON = Window(time_of_day(12), time_of_day(12))


def night_start(settings: GlobalSettings) -> float:
    """Return when the window last opened. With no window, a night runs from noon to noon."""
    return (settings.window or _NOON_TO_NOON).latest(time.time())[0]


class Schedule:
    """Each check returns its reason in words, or None if it stops nothing."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._settings = context.config.service
        self._ledger = context.ledger
        self._tracker = context.tracker
        self._state_dir = context.state_dir

    def obstacles(self, kinds: ObstacleKind = ObstacleKind.OF_THE_SCHEDULE) -> Iterator[Obstacle]:
        """Yield each reason why nothing may start now. The tracker is not asked."""
        checks = {
            ObstacleKind.PAUSE: self.paused,
            ObstacleKind.WINDOW: lambda: self.closed() or self._closing_soon(),
            ObstacleKind.NIGHT_CAP: self.overspent,
            ObstacleKind.DISK: self.short_of_disk,
        }
        for kind, check in checks.items():
            if kind in kinds and (reason := check()):
                yield Obstacle(kind, reason)

    def allows_gates(self) -> bool:
        """Return whether a gate may start outside a run. It costs no tokens, so no cap applies."""
        return not (self.paused() or self.closed() or self.short_of_disk())

    def spent_tonight(self) -> Usage:
        return self._ledger.runs.usage_since(night_start(self._settings))

    def paused(self) -> str | None:
        if not (pause := self._ledger.kill_switch.paused()):
            return None
        reason = f" ({one_line(pause.reason)})" if pause.reason else ""
        return f"paused since {format_time(pause.since)}{reason}. `dispatcher resume` ends that"

    def closed(self) -> str | None:
        window = self._settings.window
        now = time.time()
        if window and now >= window.latest(now)[1]:
            return f"the window {window} is closed until {format_time(window.next_opening(now))}"
        return None

    def night_balance(self) -> Balance:
        return self._ledger.runs.balance(
            Scope.NIGHT, self._settings.night_cap, since=night_start(self._settings)
        )

    def overspent(self) -> str | None:
        limit = self._settings.night_cap.is_set and self.night_balance().exhausted
        return f"the night's cap of {limit} is spent" if limit else None

    def short_of_disk(self) -> str | None:
        """Check the free space. What is kept only to save time is given up first."""
        with contextlib.suppress(OSError):
            make_room(self._state_dir, self._settings.min_free_mb)
        return Disk(self._state_dir).shortage(self._settings.min_free_mb)

    def review_slots_left(self, starting: Collection[str] = ()) -> int | None:
        """Return how many more results `max_unreviewed` allows, counting those that are being made.

        A result that a person has put off does not await them, so it does not count until it returns.
        """
        if (cap := self._settings.max_unreviewed) is None:
            return None
        runs = self._ledger.runs
        items = *self._tracker.items(Status.REVIEW, Status.WAITING), *undecided_items(self._context)
        now = time.time()
        finished = {item.id for item in items if not item.is_deferred_at(now) and runs.latest(item.id)}
        return cap - len(finished | runs.unfinished_items() | set(starting))

    @property
    def no_review_slot(self) -> str:
        return f"as many results await review as max_unreviewed allows ({self._settings.max_unreviewed})"

    def _closing_soon(self) -> str | None:
        window = self._settings.window
        margin = self._settings.last_start_minutes
        now = time.time()
        if window and 0 < window.latest(now)[1] - now < margin * 60:
            return f"the window {window} closes in under {margin:g} minutes (last_start_minutes)"
        return None
