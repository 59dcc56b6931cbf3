"""Finding the items whose claims wait for a base that is green again."""

import time
from collections.abc import Iterator

from loguru import logger

from dispatcher.context import Context, ItemUnavailable
from dispatcher.domain.evidence import Candidate, Receipt
from dispatcher.domain.item import Item, Status, Task
from dispatcher.domain.record import RunRecord
from dispatcher.errors import DispatcherError
from dispatcher.system.process import ShouldStop
from dispatcher.verifier import freeze_criterion
from dispatcher.worker.verification import verify_outside_run

_RECHECK_SECONDS = 3600  # a base may turn green without moving, when a service that it needs is back


class BaseWatch:
    """Runs the gate on each such base when it has moved, and otherwise once an hour."""

    def __init__(self) -> None:
        self._receipts: dict[tuple[str, str], Receipt] = {}  # by the project and the branch
        self._failed_at: dict[tuple[str, str], float] = {}

    def items_to_verify(self, context: Context, stop: ShouldStop) -> Iterator[Item]:
        """Yield each waiting item whose base has been seen to be green since its run ended."""
        if not (records := {run.plan.item_id: run for run in context.ledger.runs.awaiting_base()}):
            return
        seen: dict[tuple[str, str], Receipt | None] = {}
        for item in sorted(context.tracker.items(Status.WAITING), key=lambda item: item.turn):
            if (record := records.get(item.id)) and record.ending:
                key = record.plan.project, record.plan.base_branch
                if key not in seen:
                    seen[key] = self._check(context, key, record, stop)
                receipt = seen[key]
                is_green_now = receipt and receipt.passed and receipt.issued_at > record.ending.at
                if receipt and is_green_now and not _was_verified_again_on(record, receipt.commit):
                    yield item

    def _check(
        self, context: Context, key: tuple[str, str], record: RunRecord, stop: ShouldStop
    ) -> Receipt | None:
        """Return a receipt for the base's tip. An error must not keep other items from starting."""
        if time.time() - self._failed_at.get(key, 0) < _RECHECK_SECONDS:
            return None
        try:
            mirror = context.mirror_for(record)
            mirror.fetch(stop)
            branch, tip = mirror.base(record.plan.base_branch)
            known = self._receipts.get(key)
            if not known or known.commit != tip or time.time() - known.issued_at > _RECHECK_SECONDS:
                candidate = Candidate(tip, tip, freeze_criterion(mirror, tip, Task(title="The base")), branch)
                with context.lock_item(record.plan.item_id):  # for its log folder
                    known = verify_outside_run(
                        context.local_executor, mirror, record.plan.run_id, candidate, stop
                    )
                if known.passed:  # a red one that runs have shared is now out of date
                    context.ledger.receipts.add(known)
                self._receipts[key] = known
            return known
        except ItemUnavailable:
            return None
        except (DispatcherError, OSError) as error:
            self._failed_at[key] = time.time()
            logger.warning("{} of project {} could not be checked again: {}", key[1], key[0], error)
            return None


def _was_verified_again_on(record: RunRecord, tip: str) -> bool:
    """A run's own base may be red though the tip is green, as with work that it is stacked on."""
    return not record.progress.spend.iterations and tip in (record.plan.base, record.plan.stacked_on)
