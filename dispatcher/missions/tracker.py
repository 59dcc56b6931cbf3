"""A wrapper around the tracker that presents each mission as an item, under the mission's own id.

A repair is then a run like any other. It is queued, recovered and delivered by the same code, and the
user's tracker never hears of it.
"""

from collections.abc import Sequence
from typing import Any

from dispatcher.domain.item import Attachment, Blocker, Comment, Item, Status, Task
from dispatcher.domain.mission import Mission, MissionState
from dispatcher.errors import UsageError
from dispatcher.ledger import Ledger
from dispatcher.trackers.contract import Tracker
from dispatcher.trackers.wrapper import TrackerWrapper


def repairs_made(ledger: Ledger, mission: Mission, since: float = 0) -> int:
    """Count the mission's finished repairs. A run that was interrupted and requeued does not count."""
    runs = (run for run in ledger.runs.history(mission.id) if run.started_at >= since)
    return sum(bool(run.ending) and not run.is_requeued for run in runs)


def has_repair_left(ledger: Ledger, mission: Mission) -> bool:
    """Return whether `max_repairs` allows another repair. A mission that is reopened starts counting anew."""
    completions = (
        move.at for move in ledger.missions.history(mission) if move.state == MissionState.COMPLETED
    )
    return repairs_made(ledger, mission, since=max(completions, default=0)) < mission.contract.max_repairs


def owes_repair(ledger: Ledger, mission: Mission) -> bool:
    """Return whether a repair has been scheduled and has not finished yet."""
    return mission.repair is not None and mission.repair.round > repairs_made(ledger, mission)


class MissionTracker(TrackerWrapper):
    """Adds missions to a tracker's items. Their status is derived from the ledger, and never written."""

    def __init__(self, tracker: Tracker[Any], ledger: Ledger) -> None:
        super().__init__(tracker)
        self._ledger = ledger
        self._find_mission = ledger.missions.find

    def items(self, *statuses: Status) -> Sequence[Item]:
        repairs = (
            self._item(m) for m in self._ledger.missions.active() if m.state is MissionState.RECOVERING
        )
        due = [item for item in repairs if item.status in statuses and not item.skip]
        return [*self._tracker.items(*statuses), *due]

    def get(self, item_id: str) -> Item:
        return self._item(mission) if (mission := self._find_mission(item_id)) else self._tracker.get(item_id)

    def take(self, item: Item) -> bool:
        return bool(self._find_mission(item.id)) or self._tracker.take(item)

    def release(self, item_id: str, status: Status) -> None:
        if not self._find_mission(item_id):
            self._tracker.release(item_id, status)

    def move(self, item_id: str, status: Status) -> None:
        if not (mission := self._find_mission(item_id)):
            self._tracker.move(item_id, status)
        elif status is Status.WAITING and mission.state is MissionState.RECOVERING:
            self._ledger.missions.move(mission, MissionState.PAUSED, "its repair was cancelled")
        elif all(decision.item_id != mission.id for decision in self._ledger.decisions.pending().values()):
            raise UsageError(f"{mission.id} is a mission. See `dispatcher mission --help`")

    def comment(self, item_id: str, comment: Comment) -> None:
        if not self._find_mission(item_id):
            self._tracker.comment(item_id, comment)
        elif not comment.key:
            raise UsageError(f"{item_id} is a mission, and takes no note. Leave it on one of its items")

    def update(self, item_id: str, task: Task, after: Sequence[str]) -> None:
        if self._find_mission(item_id):
            raise UsageError(f"{item_id} is a mission. `dispatcher mission amend` changes it")
        self._tracker.update(item_id, task, after)

    def attachments(self, item: Item) -> Sequence[Attachment]:
        return () if self._find_mission(item.id) else self._tracker.attachments(item)

    def closing_words(self, item_id: str) -> str | None:
        if not (mission := self._find_mission(item_id)):
            return self._tracker.closing_words(item_id)
        parts = [part.item_id for part in self._ledger.missions.evidence(mission)[-1].parts]
        return " ".join(filter(None, map(self._tracker.closing_words, set(parts) - {mission.id}))) or None

    def _item(self, mission: Mission) -> Item:
        repair = mission.repair
        status = self._status(mission)
        is_due = status in (Status.READY, Status.ACTIVE)
        task = (
            repair.task if repair and is_due else Task(title=mission.title, project=mission.contract.project)
        )
        parts = repair.parts if repair and is_due else ()
        not_due = f"it is a mission, and needs no repair. See `dispatcher mission show {mission.id}`"
        return Item(
            **vars(task),
            id=mission.id,
            status=status,
            created_at=0,
            assignee=self.worker if status is Status.ACTIVE else None,
            blockers=tuple(Blocker(part.item_id, "", Status.REVIEW) for part in parts),
            defaults=repair.defaults if repair else None,
            skip=None if is_due else not_due,
        )

    def _status(self, mission: Mission) -> Status:
        ledger = self._ledger
        if ledger.runs.live(mission.id):
            return Status.ACTIVE
        if mission.state is MissionState.RECOVERING and owes_repair(ledger, mission):
            return Status.READY
        if mission.state is not MissionState.COMPLETED:
            return Status.CANCELLED if mission.is_final else Status.WAITING
        parts = ledger.missions.evidence(mission)[-1].parts
        if parts[-1].item_id == mission.id:  # a repair is decided last
            parts = parts[-1:]
        decisions = (ledger.decisions.current(part.item_id) for part in parts)
        statuses = {decided.becomes if decided else Status.REVIEW for decided in decisions}
        return next(
            (status for status in (Status.REVIEW, Status.DONE) if status in statuses), Status.CANCELLED
        )
