"""The order that a person has given the queue, and where an item goes that has joined it since."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from dispatcher.domain.item import Item, Priority


@dataclass(frozen=True)
class Place:
    """An item's place. It lapses if the item is given another priority or due date, which then decides."""

    number: int
    priority: Priority
    due: float | None


def in_chosen_order(items: Iterable[Item], places: Mapping[str, Place]) -> list[Item]:
    """Sort items that are in their usual order. One with no place follows all that it would usually follow.

    So a new urgent item still goes first, and a new ordinary one disturbs nothing.
    """
    numbered, highest = [], -1
    for item in items:
        place = places.get(item.id)
        is_placed = place and (place.priority, place.due) == (item.priority, item.due)
        number = place.number if place and is_placed else highest
        highest = max(highest, number)
        numbered.append((number, item))
    return [item for _, item in sorted(numbered, key=lambda pair: pair[0])]
