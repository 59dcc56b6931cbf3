import pytest

from dispatcher.domain.item import Item, Priority, Status
from dispatcher.domain.queue_order import Place, in_chosen_order


def order(usual, chosen, **changed):
    items = [
        Item(id=each, title="", status=Status.READY, created_at=0, **changed.get(each, {})) for each in usual
    ]
    places = {each: Place(number, Priority.NORMAL, None) for number, each in enumerate(chosen)}
    return "".join(item.id for item in in_chosen_order(items, places))


@pytest.mark.parametrize(
    ("usual", "chosen", "expected"),
    [
        ("abc", "", "abc"),
        ("abc", "cab", "cab"),
        ("ac", "cba", "ca"),
        ("abcxy", "cab", "cabxy"),
        ("xyabc", "cab", "xycab"),
        ("axbc", "cab", "caxb"),
        ("abxc", "bca", "bcax"),
    ],
)
def test_an_item_with_no_place_follows_all_that_it_would_usually_follow(usual, chosen, expected):
    assert order(usual, chosen) == expected


@pytest.mark.parametrize("change", [{"priority": Priority.URGENT}, {"due": 1.0}])
def test_a_place_lapses_with_a_new_priority_or_due_date(change):
    assert order("bac", "cab", b=change) == "bca"
