"""A wrapper around the tracker that adds to an item what only the ledger has of its approved proposal.

Every comment passes through it, so it also keeps this machine's paths from a tracker that is elsewhere.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Protocol

from dispatcher.domain.item import Blocker, Comment, Item, Status, Task
from dispatcher.domain.proposal import Approval, HeldByLedger
from dispatcher.system.machine_paths import public_text
from dispatcher.trackers.contract import Tracker, UnknownItem
from dispatcher.trackers.wrapper import TrackerWrapper


class Approvals(Protocol):
    def held_approvals(self) -> dict[str, Approval]: ...
    def store_approval(self, approval: Approval) -> None: ...


class ApprovedTracker(TrackerWrapper):
    def __init__(self, tracker: Tracker[Any], approvals: Approvals) -> None:
        super().__init__(tracker)
        self._approvals = approvals

    def items(self, *statuses: Status) -> Sequence[Item]:
        held = self._approvals.held_approvals()
        return [self._with_approval(item, held.get(item.id)) for item in self._tracker.items(*statuses)]

    def get(self, item_id: str) -> Item:
        item = self._tracker.get(item_id)
        return self._with_approval(item, self._approvals.held_approvals().get(item.id))

    def update(self, item_id: str, task: Task, after: Sequence[str]) -> None:
        """Update the item. A gate that the ledger holds is changed there, whatever the tracker can do."""
        if not (approval := self._approvals.held_approvals().get(item_id)):
            self._tracker.update(item_id, task, after)
            return
        item = self.get(item_id)
        if replace(task, gate=item.gate) != item.task or set(after) != {
            blocker.id for blocker in item.blockers
        }:
            self._tracker.update(item_id, replace(task, gate=None), after)
        if task.gate != item.gate:
            self._approvals.store_approval(replace(approval, gate=task.gate, at=time.time()))

    def comment(self, item_id: str, comment: Comment) -> None:
        if comment.key and not self._tracker.is_local:  # one with no key is in a person's own words
            comment = replace(comment, text=public_text(self.config, comment.text))
        self._tracker.comment(item_id, comment)

    def _with_approval(self, item: Item, approval: Approval | None) -> Item:
        if not approval:
            return item
        if approval.held is HeldByLedger.GATE:
            return replace(item, gate=approval.gate)
        blockers = list(item.blockers)
        for other_id in approval.after:
            with suppress(UnknownItem):  # a person has deleted it
                other = self._tracker.get(other_id)
                blockers.append(Blocker(other.id, other.title, other.status))
        return replace(item, **vars(approval.applied_to(item.task)), blockers=tuple(blockers))
