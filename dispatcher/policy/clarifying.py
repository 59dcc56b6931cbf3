"""Which inbox items `work` clarifies, and which have a clarify run that waits for a person."""

from collections.abc import Iterable, Iterator

from dispatcher.context import Context
from dispatcher.domain.decision import DecisionKind
from dispatcher.domain.item import Item, Status
from dispatcher.domain.noticed import has_label
from dispatcher.domain.outcome import is_out_of_tries
from dispatcher.domain.record import RunRecord
from dispatcher.errors import UsageError
from dispatcher.ledger import Ledger


def unapproved_run(ledger: Ledger, item: Item) -> RunRecord | None:
    """Return the item's latest run, if that is a clarify run and the item has not been put to work since."""
    if item.status not in (Status.INBOX, Status.WAITING, Status.SOMEDAY, Status.CANCELLED):
        return None
    return ledger.runs.latest(item.id) if item.id in ledger.proposals.unapproved_items() else None


def is_due(context: Context, item: Item) -> bool:
    """Return whether `work` is to clarify the item.

    It takes a new one only if the config says so. One that was sent back or interrupted has been asked for.
    One that still has the label of an engine's capture is passed over here, which costs no request.
    """
    ledger = context.ledger
    if item.status is not Status.INBOX or item.is_deferred or item.every:
        return False
    if ledger.runs.latest(item.id):
        return item.id in ledger.proposals.unapproved_items() and _is_queued_again(ledger, item.id)
    try:
        mode = context.config.clarify_mode(context.config.project_for(item))
    except UsageError:  # an inbox may hold any thought, and this one is for no project
        return False
    is_wanted = (mode != "off" and not has_label(item)) or item.id in ledger.agent_requests.to_clarify()
    return is_wanted and not ledger.proposals.approval_of(item.id)


def due_items(context: Context) -> list[Item]:
    """Return the items that `work` is to clarify, in order."""
    listed = context.tracker.items(Status.INBOX) if context.config.clarify_modes - {"off"} else []
    ledger = context.ledger
    again = (each for each in ledger.proposals.unapproved_items() if _is_queued_again(ledger, each))
    asked = ledger.agent_requests.to_clarify()
    items = [*listed, *_fetch(context, asked.union(again) - {item.id for item in listed})]
    return sorted((item for item in items if is_due(context, item)), key=lambda item: item.turn)


def undecided_items(context: Context) -> list[Item]:
    """Return the inbox items whose clarify run has ended, and waits for a decision."""
    ledger = context.ledger
    ids = set(filter(lambda item_id: _awaits_person(ledger, item_id), ledger.proposals.unapproved_items()))
    listed = [item for item in context.tracker.items(Status.INBOX) if item.id in ids] if ids else []
    items = [*listed, *_fetch(context, ids - {item.id for item in listed})]
    return [item for item in items if item.status is Status.INBOX]


def _is_queued_again(ledger: Ledger, item_id: str) -> bool:
    if decided := ledger.decisions.current(item_id):
        return decided.verb is DecisionKind.RETRIED
    runs = ledger.runs.history(item_id)
    return runs[-1].is_requeued and not is_out_of_tries([run.ending.cause for run in runs if run.ending])


def _awaits_person(ledger: Ledger, item_id: str) -> bool:
    decided = ledger.decisions.current(item_id)
    if decided and decided.verb is DecisionKind.DISCARDED:
        return False
    return not (ledger.runs.live(item_id) or _is_queued_again(ledger, item_id))


def _fetch(context: Context, item_ids: Iterable[str]) -> Iterator[Item]:
    """Fetch items that a listing lacks, as it does an issue without the worker's label.

    One whose run has been pruned was closed long ago, and is not asked about again.
    """
    for item_id in sorted(item_ids):
        latest = context.ledger.runs.latest(item_id)
        is_pruned = latest and not context.state_dir.logs(latest.plan.run_id).exists()
        if not is_pruned and (item := context.find_item(item_id)):
            yield item
