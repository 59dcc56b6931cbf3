"""Reading items and their runs."""

from loguru import logger

from dispatcher.context import Context
from dispatcher.domain.item import Item
from dispatcher.domain.record import RunRecord
from dispatcher.errors import UsageError
from dispatcher.trackers.contract import TrackerError, UnknownItem


def item_and_runs(context: Context, item_id: str) -> tuple[Item | None, list[RunRecord]]:
    """Return an item and its runs. The item is None if the tracker cannot give it, but it has runs.

    The ledger still answers when the tracker does not, which is when unsent effects matter most.
    """
    try:
        item = context.tracker.get(item_id)
    except (TrackerError, UnknownItem) as error:
        if not (records := context.ledger.runs.history(item_id)):
            raise
        logger.warning("showing the ledger alone: {}", error)
        return None, records
    return item, context.ledger.runs.history(item.id)


def choose_run(context: Context, item_id: str, run_id: str | None) -> RunRecord:
    _, history = item_and_runs(context, item_id)
    if matching := [record for record in history if run_id in (None, record.plan.run_id)]:
        return matching[-1]
    if run_id:
        raise UsageError(f"item {item_id} has no run {run_id}. `dispatcher show {item_id}` lists its runs")
    raise UsageError(f"item {item_id} has not been run yet. `dispatcher run {item_id}` runs it")
