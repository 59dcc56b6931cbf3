"""Watching, during a run, for whatever should cancel it: a person, a mission, the window or a full disk."""

import contextlib
import threading
import time
from dataclasses import dataclass, replace

from dispatcher.context import Context
from dispatcher.domain.item import Item, Status
from dispatcher.domain.mission import Mission
from dispatcher.domain.outcome import Canceled, Cause, Infra
from dispatcher.domain.progress import AttemptReport
from dispatcher.policy.schedule import Schedule
from dispatcher.system.disk import Disk
from dispatcher.system.process import ShouldStop
from dispatcher.trackers.contract import TrackerError
from dispatcher.worker.recorder import RunRecorder


@dataclass(frozen=True)
class WatchedItem:
    """An item as it was taken, and what a person has done to it since."""

    taken: Item
    was_edited: bool = False
    was_withdrawn: bool = False  # closed, moved, reassigned or deleted


class CancellationWatcher:
    """Tells a run when to stop, and remembers why.

    It polls the tracker from a thread of its own, so that a slow or unreachable tracker stalls no engine.
    """

    def __init__(self, context: Context, item: Item, recorder: RunRecorder, stop: ShouldStop) -> None:
        self.item = WatchedItem(item)
        self._context = context
        self._stop = stop
        self._is_unattended = recorder.is_unattended
        self._record = context.ledger.runs.record(recorder.run.id)
        self._cancellation: Canceled | Infra | None = None
        self._mission: Mission | None = None
        self._missions_version = 0
        self._is_deferred = False
        self._is_over = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> "CancellationWatcher":
        self._thread.start()
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._is_over.set()
        self._thread.join()
        if not error_type:
            self._ask_tracker()

    def should_cancel(self) -> bool:
        self._cancellation = self._cancellation or self._find_cancellation()
        return self._cancellation is not None

    def explain(self, report: AttemptReport) -> AttemptReport:
        """Return the report with the reason for a cancellation, which the attempt itself does not know."""
        if self._cancellation and isinstance(report.outcome, Canceled):
            return replace(report, outcome=self._cancellation)
        return report

    def _find_cancellation(self) -> Canceled | Infra | None:
        context = self._context
        if self.item.was_withdrawn:
            return Canceled("The item was moved, closed or reassigned.")
        if self._is_deferred:
            return Canceled("The item was deferred.")
        if self.item.taken.id in context.ledger.kill_switch.cancelled():
            return Canceled("The run was cancelled.")
        if context.ledger.kill_switch.paused():
            return Canceled("The dispatcher was paused.")
        mission = self._current_mission()
        if mission and mission.stops_runs:
            return Canceled(f"Mission {mission.id} was {'cancelled' if mission.is_cancelled else 'paused'}.")
        if (mission.terms if mission else ()) != self._record.plan.terms:
            return Canceled(
                "The constraints have changed. The work goes on under the new ones, if they allow."
            )
        if self._stop():
            return Canceled("The worker was stopped.")
        if self._is_unattended and Schedule(context).closed():
            return Canceled("The night's window closed.")
        if Disk(context.state_dir).is_full:
            return Infra(Cause.DISK, f"The disk that holds {context.state_dir.root} is full.")
        return None

    def _current_mission(self) -> Mission | None:
        """Return the item's mission. This is asked many times a second, so it is read only after a change."""
        missions = self._context.ledger.missions
        if (version := missions.version()) != self._missions_version:
            self._mission = missions.of_item(self.item.taken.id, self._record.started_at)
            self._missions_version = version
        return self._mission

    def _watch(self) -> None:
        while not self._is_over.wait(self._context.config.service.poll_seconds):
            self._ask_tracker()

    def _ask_tracker(self) -> None:
        taken = self.item.taken
        with contextlib.suppress(TrackerError):
            if not (latest := self._context.find_item(taken.id)):
                self.item = replace(self.item, was_withdrawn=True)
                return
            if self._record.plan.is_clarifying:
                is_in_place = latest.status is Status.INBOX and (taken.is_deferred or not latest.is_deferred)
            else:
                is_in_place = latest.held_by(self._context.ledger.worker)
            self._is_deferred = latest.is_deferred_at(time.time())
            was_withdrawn = self.item.was_withdrawn or not is_in_place
            self.item = WatchedItem(taken, latest.demands != taken.demands, was_withdrawn)
