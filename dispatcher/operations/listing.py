"""`list`. It takes one listing from the tracker, and the rest from the ledger."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from dispatcher.context import Context
from dispatcher.domain.item import Item, Status
from dispatcher.domain.listing import CLOSED, ListedItem, WaitKind, matches
from dispatcher.intake.projects import project_named, project_of
from dispatcher.operations.session import Session
from dispatcher.trackers.builtin import DamagedItem


@dataclass(frozen=True)
class Listing:
    items: Sequence[ListedItem]  # each with the project that it would run in
    damage: str | None  # what is wrong, if the stored form of an item cannot be read


def list_items(
    session: Session,
    statuses: Sequence[Status],
    project: str | None,
    labels: Collection[str] = (),
    text: str = "",
) -> Listing:
    """Return the items that pass every filter."""
    with session.open() as context:
        wanted = None if project is None else project_named(context.config, context.tracker, project)
        items = context.tracker.items(*statuses)
        passing = [
            item
            for item in items
            if wanted in (None, project_of(context.config, item)) and matches(item, labels, text)
        ]
        listed = [_with_comments(context, each) for each in with_ledger(context, passing)]
    return Listing(listed, next((item.skip for item in items if isinstance(item, DamagedItem)), None))


def with_ledger(context: Context, items: Sequence[Item]) -> list[ListedItem]:
    """Add what the ledger knows. Closed items are many, and need it only to tell when they were closed."""
    ledger = context.ledger
    moves, kept, gates = ledger.moves.all(), ledger.kept_items.all(), ledger.agent_requests.gates()
    captured = {each.item_id: each for each in ledger.outbox.captured()}
    to_clarify = ledger.agent_requests.to_clarify()
    listed = []
    for item in items:
        run = None if item.status in CLOSED and item.moved_at else ledger.runs.latest(item.id)
        decision = ledger.decisions.current(item.id) if run else None
        placed = replace(item, project=project_of(context.config, item))
        listed.append(
            ListedItem(
                placed,
                run,
                decision,
                moves.get(item.id),
                kept.get(item.id),
                item.id in gates,
                captured.get(item.id),
                item.status is Status.INBOX and item.id in to_clarify,
            )
        )
    return listed


def _with_comments(context: Context, listed: ListedItem) -> ListedItem:
    """Add the comments of an item that waits for no known reason, if that costs no request."""
    item, wait = listed.item, listed.wait
    if not (wait and wait.kind is WaitKind.UNKNOWN and context.tracker.is_local) or item.skip:
        return listed
    return replace(listed, item=replace(item, comments=(context.find_item(item.id) or item).comments))
