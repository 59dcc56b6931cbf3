"""The lists of GTD. Every item is on exactly one."""

from collections.abc import Iterable, Sequence
from enum import StrEnum

from dispatcher.domain.item import Status
from dispatcher.domain.listing import ListedItem


class ListName(StrEnum):
    INBOX = "inbox"
    NEXT = "next"
    WAITING = "waiting"
    SOMEDAY = "someday"
    DEFERRED = "deferred"
    DONE = "done"
    DROPPED = "dropped"

    @property
    def is_closed(self) -> bool:
        return self in (ListName.DONE, ListName.DROPPED)


def list_of(listed: ListedItem, now: float) -> ListName:
    item = listed.item
    if not listed.is_open:
        return ListName.DONE if item.status is Status.DONE else ListName.DROPPED
    if item.is_deferred_at(now):
        return ListName.DEFERRED
    if item.status is Status.SOMEDAY:
        return ListName.SOMEDAY
    is_being_clarified = item.status is Status.ACTIVE and listed.run and listed.run.plan.is_clarifying
    if item.status is Status.INBOX or is_being_clarified:
        return ListName.INBOX
    return ListName.WAITING if listed.wait else ListName.NEXT


def sort_into_lists(
    items: Iterable[ListedItem], now: float, queue: Sequence[str]
) -> dict[ListName, list[ListedItem]]:
    """Return every list. Next actions are in the order of the `queue`, after those that are running.

    What has waited longest, or returns soonest, is first. The other lists have the newest first.
    """
    places = {item_id: place for place, item_id in enumerate(queue)}

    def key(listed: ListedItem, name: ListName) -> float:
        item = listed.item
        if name is ListName.NEXT:
            return places.get(item.id, -1)
        if name is ListName.DEFERRED:
            return item.defer or 0
        if name is ListName.WAITING:
            return listed.moved_at or item.created_at
        return -((listed.moved_at or item.changed_at or 0) if name.is_closed else item.created_at)

    lists: dict[ListName, list[ListedItem]] = {name: [] for name in ListName}
    for listed in items:
        lists[list_of(listed, now)].append(listed)
    return {name: sorted(members, key=lambda each: key(each, name)) for name, members in lists.items()}
