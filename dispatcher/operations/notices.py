"""What came of the latest action on each item, for the status line and for the item's row."""

import itertools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dispatcher.decisions.decide import DecisionOutcome
from dispatcher.domain.decision import DecisionKind
from dispatcher.errors import reportable
from engines.contract import Interrupted

_SUCCESS_SECONDS = 300
_MOST_NOTICES = 500
_DECIDED = {
    DecisionKind.ACCEPTED: "is accepted",
    DecisionKind.ANSWER_ACCEPTED: "is closed with its answer",
    DecisionKind.APPROVED: "is approved",
    DecisionKind.MERGED_BY_HAND: "was merged by hand",
    DecisionKind.RETRIED: "is queued again",
    DecisionKind.DISCARDED: "is discarded",
    DecisionKind.RESTORED: "is restored",
}


@dataclass(frozen=True)
class Notice:
    item_id: str  # empty if it is about no item
    message: str
    is_refusal: bool = False
    details: Sequence[str] = ()
    verb: DecisionKind | None = None
    pull_request: str | None = None  # where it has to be merged instead

    @classmethod
    def of(cls, outcome: DecisionOutcome) -> "Notice":
        """A decision's own message is for the terminal, and may name a command."""
        item_id, decision = outcome.item_id, outcome.decision
        if decision:
            message = f"Item {item_id} {_DECIDED[decision.verb]}."
            return cls(item_id, message, details=outcome.details, verb=decision.verb)
        if outcome.pull_request:
            message = f"Item {item_id} passes when merged, but its base is protected. Merge its pull request."
            return cls(item_id, message, details=outcome.details, pull_request=outcome.pull_request)
        return cls(item_id, outcome.message, is_refusal=True, details=outcome.details)

    @classmethod
    def from_call(cls, item_id: str, action: Callable[[], "Notice | DecisionOutcome"]) -> "Notice":
        """Return what comes of an action, even an error. A background thread would not show one."""
        try:
            result = action()
        except Interrupted:
            raise
        except Exception as error:
            message = str(reportable(error)).removesuffix(".")
            return cls(item_id, f"{message[:1].upper()}{message[1:]}.", is_refusal=True)
        return result if isinstance(result, Notice) else cls.of(result)


class Notices:
    def __init__(self) -> None:
        self.version = 0
        self._versions = itertools.count(1)
        self._by_item: dict[str, tuple[Notice, float]] = {}  # oldest first

    def add(self, notice: Notice) -> None:
        self.dismiss(notice.item_id)
        self._by_item[notice.item_id] = notice, time.monotonic()
        for item_id in list(self._by_item)[:-_MOST_NOTICES]:
            self.dismiss(item_id)
        self.version = next(self._versions)

    def dismiss(self, item_id: str) -> None:
        if self._by_item.pop(item_id, None):
            self.version = next(self._versions)

    def of(self, item_id: str) -> Notice | None:
        return self._by_item.get(item_id, (None,))[0]

    def recent(self) -> list[Notice]:
        """Return the notices for the status line, newest first. A refusal stays until it is dismissed."""
        oldest = time.monotonic() - _SUCCESS_SECONDS
        return [
            notice
            for notice, at in reversed(list(self._by_item.values()))
            if notice.is_refusal or at > oldest
        ]
