"""`accept --resolve`: sending a result that cannot be merged through a run, which lands nothing."""

from dataclasses import replace

from dispatcher.context import Context, ItemUnavailable
from dispatcher.decisions.decide import DecisionOutcome
from dispatcher.decisions.retry import retry
from dispatcher.system.process import ShouldStop
from dispatcher.worker.dispatch import RunOptions, dispatch
from dispatcher.worker.recorder import StatusCallback


def resolve(
    context: Context, refusal: DecisionOutcome, stop: ShouldStop, on_status: StatusCallback
) -> DecisionOutcome:
    """Run the item on its branch merged with the base, to put a refusal right."""
    assert refusal.to_resolve
    item_id = refusal.item_id
    retry(context, item_id, stop, lane=None, note=None, fresh=False, feedback=[refusal.to_resolve])
    try:
        record = dispatch(context, context.tracker.get(item_id), RunOptions(), stop, on_status)
    except ItemUnavailable as error:
        return DecisionOutcome(
            item_id, f"Item {item_id} cannot be merged as it is, and is queued again: {error}."
        )
    assert record.ending
    if record.is_done:
        message = f"Item {item_id} could not be merged as it was, and has been revised. Nothing has landed."
        advice = (
            f"`dispatcher review {item_id}` shows the change, and `dispatcher accept {item_id}` lands it."
        )
    else:
        ending = record.ending.failure_mode or record.ending.disposition
        message = (
            f"Item {item_id} cannot be merged as it is, and the run to put that right ended as {ending}."
        )
        advice = f"`dispatcher review {item_id}` shows how far it got."
    return replace(refusal, message=message, details=[record.ending.summary], advice=advice, revision=record)
