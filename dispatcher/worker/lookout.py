"""Keeping an eye on an item in the tracker while it is being run. The person wins."""

import contextlib
import threading

from dispatcher.domain.item import Item
from dispatcher.trackers.contract import TrackerError, UnknownItem
from dispatcher.worker.worker import Worker


class Lookout:
    """It looks from a thread of its own, so that a tracker which is down or slow stops no engine."""

    def __init__(self, worker: Worker, item: Item) -> None:
        self.lost = False  # closed, moved, reassigned or deleted
        self._worker = worker
        self._taken = self._latest = item
        self._over = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> "Lookout":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        self._thread.join()

    def was_edited(self) -> bool:
        self._look()
        return self._latest.demands != self._taken.demands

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
