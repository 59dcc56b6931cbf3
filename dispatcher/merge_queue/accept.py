"""`accept`: the merge queue, which takes the chosen results in as few batches as it can."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property

from loguru import logger

from dispatcher.context import Context, ItemUnavailable
from dispatcher.decisions.decide import DecisionOutcome
from dispatcher.errors import DispatcherError
from dispatcher.merge_queue.batch import Batch
from dispatcher.merge_queue.landing import Refused
from dispatcher.merge_queue.landing_commit import MessageOptions
from dispatcher.merge_queue.merge_chain import OnProgress
from dispatcher.merge_queue.queue_entry import Entry, Request, lock_entry
from dispatcher.policy.dependencies import joining_items, sort_by_dependencies
from dispatcher.repository.git_version import checked_git_version
from dispatcher.system.process import ShouldStop
from dispatcher.system.state_dir import acquire_cancellable

_TRIES = 3  # how often to try landing on a base that others keep moving


class MergeQueue:
    """Lands items' and missions' results on their bases, and closes them. A refusal changes nothing.

    The work is done when an outcome is asked for, and no lock is held between calls.
    """

    def __init__(
        self,
        context: Context,
        requests: Sequence[Request],
        stop: ShouldStop,
        message_options: MessageOptions | None = None,
        on_progress: OnProgress = lambda _: None,
        before_move: Callable[[Sequence[str]], None] = lambda _: None,
    ) -> None:
        """`before_move` is given the items that are about to land. It may still raise `Interrupted`."""
        self._before_move = before_move
        self._context = context
        self._requests = {request.item_id: request for request in requests}
        self._stop = stop
        self._on_progress = on_progress
        self._messages = {
            each: (message_options or MessageOptions()).editing_once() for each in self._requests
        }
        self._outcomes: dict[str, DecisionOutcome | DispatcherError] = {}
        self._times_overtaken: Counter[str] = Counter()
        self._separate: set[str] = set()  # each gets a batch of its own

    def outcome(self, item_id: str) -> DecisionOutcome:
        """Run batches until the item is decided. Raises the `DispatcherError` that stopped it, if any."""
        if other := self._joined_by.get(item_id):
            return self.outcome(other).for_joined(self._context.ledger, item_id)
        while item_id not in self._outcomes:
            self._run_batch()
        outcome = self._outcomes[item_id]
        if isinstance(outcome, DispatcherError):
            raise outcome
        return outcome

    def finish(self) -> None:
        """Run batches until every item is decided."""
        while self._waiting():
            self._run_batch()

    @cached_property
    def _joined_by(self) -> dict[str, str]:
        return joining_items(self._context.ledger, self._requests)

    def _waiting(self) -> list[str]:
        ids = sort_by_dependencies(self._context.ledger, self._requests)
        return [each for each in ids if each not in self._outcomes and each not in self._joined_by]

    def _run_batch(self) -> None:
        checked_git_version()
        with ExitStack() as locks:
            if entries := self._lock_batch(locks):
                if len(entries) > 1:  # the log would otherwise name the item that was locked last
                    locks.enter_context(logger.contextualize(item=None))
                try:
                    self._land(entries)
                except DispatcherError as error:
                    self._outcomes = dict.fromkeys(entries, error) | self._outcomes

    def _lock_batch(self, locks: ExitStack) -> dict[str, Entry]:
        """Lock the first result that waits, and all the others that can share its batch."""
        entries: dict[str, Entry] = {}
        for item_id in self._waiting():
            if entries and not self._separate.isdisjoint([item_id, *entries]):
                break
            along = [self._requests[each] for each, other in self._joined_by.items() if other == item_id]
            with ExitStack() as own_locks:
                try:
                    entry = lock_entry(self._context, self._requests[item_id], along, own_locks, self._stop)
                except (Refused, DispatcherError) as obstacle:
                    # This very batch may have the lock, as when a mission is named after one of its items.
                    if not (entries and isinstance(obstacle, ItemUnavailable)):
                        self._give_up(item_id, obstacle)
                    continue
                if isinstance(entry, DecisionOutcome):
                    self._outcomes[item_id] = entry
                elif all(map(entry.has_base_of, entries.values())):
                    entries[item_id] = entry
                    locks.enter_context(own_locks.pop_all())
        return entries

    def _land(self, entries: Mapping[str, Entry]) -> None:
        """Fetch, and make one try at landing the entries."""
        first = next(iter(entries.values()))
        mirror = first.mirror
        with acquire_cancellable(self._context.state_dir.lock("accept", mirror.name), self._stop):
            mirror.fetch(self._stop)
            landings = {}
            for item_id, entry in entries.items():
                try:
                    landings[item_id] = entry.landing(mirror, self._messages[item_id])
                except (Refused, DispatcherError) as obstacle:
                    self._give_up(item_id, obstacle)
            if not landings:
                return
            batch = Batch(self._context, landings, self._stop, self._on_progress, self._before_move)
            batch.land()
        self._outcomes |= batch.outcomes
        self._separate.update(batch.to_separate)
        self._times_overtaken.update(batch.overtaken)
        for item_id in batch.overtaken:
            if self._times_overtaken[item_id] == _TRIES:
                self._give_up(item_id, Refused(f"{first.base} moved during each of {_TRIES} checks"))

    def _give_up(self, item_id: str, obstacle: Refused | DispatcherError) -> None:
        self._outcomes[item_id] = obstacle.outcome(item_id) if isinstance(obstacle, Refused) else obstacle
