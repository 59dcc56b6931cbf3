"""What the page remembers between requests: the inbox, the acceptances under way, and what came of each."""

import itertools
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from dispatcher.context import Context
from dispatcher.domain.mission import Mission
from dispatcher.errors import DispatcherError
from dispatcher.missions.members import member_statuses
from dispatcher.review.accept import MergeQueue
from dispatcher.review.approve import approve
from dispatcher.review.decide import DecisionOutcome
from dispatcher.review.inbox import Inbox, open_inbox
from dispatcher.review.queue_entry import Request
from dispatcher.review.web.graph import Drawing, draw
from dispatcher.system.process import ShouldStop
from engines.contract import Interrupted

_CACHE_SECONDS = 5  # opening the inbox asks the tracker and each repository, which may be far away
_SUCCESS_NOTICE_SECONDS = 60


@dataclass(frozen=True)
class FlashMessage:
    number: int
    outcome: DecisionOutcome
    at: float


class AppState:
    def __init__(self, context: Context, stop: ShouldStop) -> None:
        self.context = context
        self.stop = stop
        self.accepting: list[str] = []  # ids in the order of the queue
        self.progress = ""  # what the merge queue is checking now
        self._requests: deque[Request] = deque()  # the acceptances that wait for the next batch
        self._notices: deque[FlashMessage] = deque(maxlen=100)
        self._numbers = itertools.count(1)
        self._inbox: tuple[int, float, Inbox] | None = None
        self._drawings: dict[str, tuple[tuple[int, int], float, Drawing]] = {}
        self._changes = 0  # counts decisions, each of which invalidates the caches
        self._lock = threading.Lock()
        # A gate takes minutes, and the maintainer has the next result to read meanwhile.
        self._accept_queue = ThreadPoolExecutor(1, thread_name_prefix="accept")

    def inbox(self) -> Inbox:
        """Return the inbox. It is cached for a few seconds, or until the next decision."""
        with self._lock:
            version = self._changes
            now = time.monotonic()
            if not (self._inbox and self._inbox[0] == version and now - self._inbox[1] < _CACHE_SECONDS):
                self._inbox = version, now, open_inbox(self.context, self.stop)
            return self._inbox[2]

    def drawing(self, mission: Mission) -> Drawing:
        """Return the mission's graph, cached as the inbox is.

        The page refreshes itself, and drawing a mission asks the tracker for every one of its items.
        """
        cached = self._drawings.get(mission.id)
        now = time.monotonic()
        if not (
            cached and cached[0] == (self._changes, mission.revision) and now - cached[1] < _CACHE_SECONDS
        ):
            cached = (self._changes, mission.revision), now, draw(member_statuses(self.context, mission))
            self._drawings[mission.id] = cached
        return cached[2]

    def notices(self) -> list[FlashMessage]:
        """Return each item's latest message, newest first.

        A success expires. A refusal stays until it is dismissed, or the item is decided after all.
        """
        now = time.monotonic()
        latest = {notice.outcome.item_id: notice for notice in list(self._notices)}
        current = (
            n for n in latest.values() if not n.outcome.decision or now - n.at < _SUCCESS_NOTICE_SECONDS
        )
        return sorted(current, key=lambda notice: -notice.number)

    def dismiss(self, item_id: str) -> None:
        self._notices = deque((n for n in list(self._notices) if n.outcome.item_id != item_id), maxlen=100)

    def decide(self, item_id: str, decide: Callable[[], DecisionOutcome]) -> DecisionOutcome:
        """Call `decide`, and keep its outcome, or its error, as a message for the page."""
        try:
            outcome = decide()
        except Interrupted:
            outcome = DecisionOutcome(item_id, f"Item {item_id}: the server was stopped.")
        except Exception as error:  # in the accepting thread, nothing else would report it
            message = str(error) if isinstance(error, DispatcherError) else f"{type(error).__name__}: {error}"
            outcome = DecisionOutcome(item_id, message[:1].upper() + message[1:])
        self._changes += 1
        self._notices.append(FlashMessage(next(self._numbers), outcome, time.monotonic()))
        return outcome

    def accept(self, *requests: Request) -> None:
        """Queue acceptances for the next batch, except those of items that are queued already."""
        self._requests.extend([request for request in requests if self._mark_queued(request.item_id)])
        self._accept_queue.submit(self._accept_waiting)

    def approve(self, item_id: str, seen: str) -> None:
        """Queue an approval of the proposal in the commit `seen`. An edited one has its gate run first."""
        if self._mark_queued(item_id):
            work = partial(approve, self.context, item_id, self.stop, seen=seen)
            self._accept_queue.submit(self._decide_queued, item_id, work)

    def _mark_queued(self, item_id: str) -> bool:
        """Show the item as queued. Return False if it is already."""
        if item_id in self.accepting:
            return False
        self.dismiss(item_id)
        self.accepting.append(item_id)
        return True

    def _accept_waiting(self) -> None:
        """Take together all the acceptances that have been queued since the last batch began."""
        requests = [self._requests.popleft() for _ in range(len(self._requests))]
        queue = MergeQueue(self.context, requests, self.stop, on_progress=self._show_progress)
        for request in requests:
            self._decide_queued(request.item_id, partial(queue.outcome, request.item_id))
        self.progress = ""

    def _show_progress(self, sentence: str) -> None:
        self.progress = sentence

    def _decide_queued(self, item_id: str, decide: Callable[[], DecisionOutcome]) -> None:
        self.decide(item_id, decide)
        self.accepting.remove(item_id)

    def close(self) -> None:
        self._accept_queue.shutdown(cancel_futures=True)
