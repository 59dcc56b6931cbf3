"""`reorder`: the order in which `work` takes the queued items."""

from collections.abc import Sequence

from dispatcher.context import Context
from dispatcher.domain.item import Item
from dispatcher.errors import UsageError
from dispatcher.operations.session import Session
from dispatcher.service.queue import queued_items


def reorder(
    session: Session,
    item_ids: Sequence[str],
    *,
    before: str | None = None,
    after: str | None = None,
    last: bool = False,
) -> list[Item]:
    """Put the items first, or where a keyword says, in the order given. Return the whole queue."""
    if sum(map(bool, (before, after, last))) > 1:
        raise UsageError("give only one of before, after and last")
    if not item_ids and (before or after or last):
        raise UsageError("name the items that are to be moved")
    with session.open() as context, context.state_dir.lock("queue", "order"):
        queue = {item.id: item for item in queued_items(context)}
        if not item_ids:
            return list(queue.values())
        moved = list(dict.fromkeys(_queued_id(context, queue, each) for each in item_ids))
        order = [each for each in queue if each not in moved]
        index = len(order) if last else 0
        if named := before or after:
            if (neighbour := _queued_id(context, queue, named)) in moved:
                raise UsageError(f"item {neighbour} cannot go before or after itself")
            index = order.index(neighbour) + (1 if after else 0)
        order[index:index] = moved
        items = [queue[each] for each in order]
        context.ledger.queue_order.store(items)
        return items


def _queued_id(context: Context, queue: dict[str, Item], item_id: str) -> str:
    """Return the full id of an item in the queue. A tracker may know it by a shorter one too."""
    item = queue.get(item_id) or context.tracker.get(item_id)
    if item.id not in queue:
        raise UsageError(f"item {item.id} is not in the queue, so the order was not changed")
    return item.id
