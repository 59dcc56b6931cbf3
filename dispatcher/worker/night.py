"""The plan for the night: when `work` may start something, and when it must stop."""

import contextlib
import time
from collections.abc import Collection
from datetime import time as clock

from dispatcher.config.window import Window
from dispatcher.domain.item import Status
from dispatcher.domain.text import one_line
from dispatcher.worker.worker import Worker
from dispatcher.workspace.disk import Disk
from dispatcher.workspace.spares import drop_spares
from engines.contract import Usage

_NOON_TO_NOON = Window(clock(12), clock(12))


class Night:
    """Each question is answered with a reason, or with None if nothing is in the way."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._settings = worker.config.service

    @property
    def began(self) -> float:
        return (self._settings.window or _NOON_TO_NOON).latest(time.time())[0]

    def spent(self) -> Usage:
        return self._worker.ledger.runs.usage_since(self.began)

    def paused(self) -> str | None:
        if not (pause := self._worker.ledger.halts.paused()):
            return None
        reason = f" ({one_line(pause.reason)})" if pause.reason else ""
        return f"paused since {when(pause.since)}{reason}. `dispatcher resume` ends that"

    def closed(self) -> str | None:
        window, now = self._settings.window, time.time()
        if window and now >= window.latest(now)[1]:
            return f"the window {window} is closed until {when(window.next_opening(now))}"
        return None

    def closing(self) -> str | None:
        window, now, margin = self._settings.window, time.time(), self._settings.last_start_minutes
        if window and 0 < window.latest(now)[1] - now < margin * 60:
            return f"the window {window} closes in under {margin:g} minutes (last_start_minutes)"
        return None

    def overspent(self) -> str | None:
        cap = self._settings.night_cap
        reached = cap.is_set and cap.reached(self.spent())
        return f"the night's cap of {reached} is spent" if reached else None

    def short_of_disk(self) -> str | None:
        disk = Disk(self._worker.layout)
        if disk.shortage(self._settings.min_free_mb):
            with contextlib.suppress(OSError):
                drop_spares(self._worker.layout.spares)
        return disk.shortage(self._settings.min_free_mb)

    def bar(self) -> str | None:
        """Why nothing may start now. It asks nothing of the tracker."""
        return self.paused() or self.closed() or self.closing() or self.overspent() or self.short_of_disk()

    def room(self, starting: Collection[str] = ()) -> int | None:
        """How many more results the maintainer will take, counting those that are being made."""
        if (cap := self._settings.max_unreviewed) is None:
            return None
        runs = self._worker.ledger.runs
        items = self._worker.tracker.items(Status.REVIEW, Status.WAITING)
        finished = {item.id for item in items if runs.latest(item.id)}
        return cap - len(finished | runs.unfinished_items() | set(starting))

    @property
    def no_room(self) -> str:
        return f"as many results await review as max_unreviewed allows ({self._settings.max_unreviewed})"


def when(moment: float) -> str:
    return time.strftime("%a %H:%M", time.localtime(moment))
