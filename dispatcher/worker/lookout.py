"""Watching, during a run, for all that calls it off: the person above all."""

import contextlib
import threading

from dispatcher.domain.item import Item
from dispatcher.domain.mission import Mission
from dispatcher.domain.outcome import Canceled, Cause, Infra
from dispatcher.domain.record import Record
from dispatcher.trackers.contract import TrackerError, UnknownItem
from dispatcher.worker.night import Night
from dispatcher.worker.worker import Worker
from dispatcher.workspace.disk import Disk
from dispatcher.workspace.process import Stop


class Lookout:
    """It looks at the tracker from a thread of its own, so that one which is down or slow stops no engine."""

    def __init__(self, worker: Worker, item: Item, record: Record, stop: Stop, *, unattended: bool) -> None:
        self.lost = False  # closed, moved, reassigned or deleted
        self.ending: Canceled | Infra | None = None  # why the run was called off
        self._worker = worker
        self._stop = stop
        self._terms, self._began = record.plan.terms, record.started_at
        self._mission: tuple[int, Mission | None] = 0, None
        self._unattended = unattended
        self._taken = self._latest = item
        self._over = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> "Lookout":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        self._thread.join()

    def calls_off(self) -> bool:
        self.ending = self.ending or self._reason()
        return self.ending is not None

    def was_edited(self) -> bool:
        self._look()
        return self._latest.demands != self._taken.demands

    def _reason(self) -> Canceled | Infra | None:
        worker = self._worker
        if self.lost:
            return Canceled("The item was moved, closed or reassigned.")
        if self._taken.id in worker.ledger.halts.cancelled():
            return Canceled("The run was cancelled.")
        if worker.ledger.halts.paused():
            return Canceled("The dispatcher was paused.")
        if (edition := worker.ledger.missions.edition()) != self._mission[0]:
            self._mission = edition, worker.ledger.missions.of_item(self._taken.id, self._began)
        mission = self._mission[1]
        if mission and mission.stops_runs:
            return Canceled(f"Mission {mission.id} was {'cancelled' if mission.is_cancelled else 'paused'}.")
        if (mission.terms if mission else ()) != self._terms:
            return Canceled(
                "The constraints have changed. The work goes on under the new ones, if they allow."
            )
        if self._stop():
            return Canceled("The worker was stopped.")
        if self._unattended and Night(worker).closed():
            return Canceled("The night's window closed.")
        if Disk(worker.layout).is_full:
            return Infra(Cause.DISK, f"The disk that holds {worker.layout.root} is full.")
        return None

    def _watch(self) -> None:
        while not self._over.wait(self._worker.config.service.poll_seconds):
            self._look()

    def _look(self) -> None:
        with contextlib.suppress(TrackerError):
            try:
                self._latest = self._worker.tracker.get(self._taken.id)
                self.lost |= not self._latest.held_by(self._worker.ledger.worker)
            except UnknownItem:
                self.lost = True
