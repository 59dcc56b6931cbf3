"""Trackers that pass each call on to another, and the one that keeps from it what it cannot store."""

from collections.abc import Iterable, Sequence
from typing import Any

from dispatcher.domain.item import Attachment, Comment, Item, Status, Task
from dispatcher.trackers.contract import AccessProblem, Tracker, Unsupported

_DATES = {"due": "due date", "defer": "date to defer an item to"}


class TrackerWrapper(Tracker[Any]):
    """Passes every call on. A subclass overrides those that it adds something to."""

    def __init__(self, tracker: Tracker[Any]) -> None:
        super().__init__(tracker.settings, tracker.config, tracker.worker)
        self._tracker = tracker
        self.is_local = tracker.is_local  # type: ignore[misc]
        self.keeps = tracker.keeps  # type: ignore[misc]

    def items(self, *statuses: Status) -> Sequence[Item]:
        return self._tracker.items(*statuses)

    def get(self, item_id: str) -> Item:
        return self._tracker.get(item_id)

    def take(self, item: Item) -> bool:
        return self._tracker.take(item)

    def release(self, item_id: str, status: Status) -> None:
        self._tracker.release(item_id, status)

    def move(self, item_id: str, status: Status) -> None:
        self._tracker.move(item_id, status)

    def comment(self, item_id: str, comment: Comment) -> None:
        self._tracker.comment(item_id, comment)

    def add(self, task: Task, after: Sequence[str]) -> str:
        return self._tracker.add(task, after)

    def capture(self, task: Task, after: Sequence[str]) -> str:
        return self._tracker.capture(task, after)

    def check_storable(self, task: Task) -> None:
        self._tracker.check_storable(task)

    def capture_once(self, task: Task, mark: str, since: float) -> str:
        return self._tracker.capture_once(task, mark, since)

    def add_someday(self, task: Task, after: Sequence[str]) -> str:
        return self._tracker.add_someday(task, after)

    def update(self, item_id: str, task: Task, after: Sequence[str]) -> None:
        self._tracker.update(item_id, task, after)

    def attachments(self, item: Item) -> Sequence[Attachment]:
        return self._tracker.attachments(item)

    def access_problems(self) -> Iterable[AccessProblem]:
        return self._tracker.access_problems()

    def closing_words(self, item_id: str) -> str | None:
        return self._tracker.closing_words(item_id)


class CheckedTracker(TrackerWrapper):
    """Refuses a status or a date that the tracker does not say it `keeps`, which it might drop unnoticed."""

    def items(self, *statuses: Status) -> Sequence[Item]:
        known = [status for status in statuses if status is not Status.SOMEDAY or status in self.keeps]
        return self._tracker.items(*known) if known else ()

    def move(self, item_id: str, status: Status) -> None:
        check_kept(self, Task(title=""), status)
        self._tracker.move(item_id, status)

    def add(self, task: Task, after: Sequence[str]) -> str:
        check_kept(self, task, Status.READY)
        return self._tracker.add(task, after)

    def capture(self, task: Task, after: Sequence[str]) -> str:
        check_kept(self, task, Status.INBOX)
        return self._tracker.capture(task, after)

    def add_someday(self, task: Task, after: Sequence[str]) -> str:
        check_kept(self, task, Status.SOMEDAY)
        return self._tracker.add_someday(task, after)

    def update(self, item_id: str, task: Task, after: Sequence[str]) -> None:
        """A date that the tracker only shows may stay as it is."""
        if lacking := [name for name in _DATES if name not in self.keeps]:
            item = self._tracker.get(item_id)
            for name in lacking:
                if getattr(task, name) != getattr(item, name):
                    raise _cannot_store(self, _DATES[name])
        self._tracker.update(item_id, task, after)


def check_kept(tracker: Tracker[Any], task: Task, status: Status) -> None:
    """Raise `Unsupported` unless the tracker can store a new item with these dates and this status."""
    if status is Status.SOMEDAY and status not in tracker.keeps:
        raise _cannot_store(tracker, "someday list")
    for name, words in _DATES.items():
        if getattr(task, name) and name not in tracker.keeps:
            raise _cannot_store(tracker, words)


def _cannot_store(tracker: Tracker[Any], what: str) -> Unsupported:
    return Unsupported(f"the {tracker.config.tracker_kind} tracker has no {what} that dispatcher can set")
