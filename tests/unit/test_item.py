"""An item's turn in the queue, its lane, and what keeps it from starting."""

from itertools import pairwise

import pytest

from dispatcher.domain.item import Blocker, Item, Priority, Status


def item(**fields):
    return Item(**{"id": "1", "title": "Title", "status": Status.READY, "created_at": 50, **fields})


def test_the_order_is_priority_then_due_date_then_place_then_age():
    in_order = [
        item(priority=Priority.URGENT, created_at=99),
        item(priority=Priority.HIGH),
        item(due=10, position=9),
        item(due=20),
        item(position=-1, created_at=99),
        item(created_at=1),
        item(),
        item(priority=Priority.LOW, due=1),
    ]
    assert all(first.turn < second.turn for first, second in pairwise(in_order))


@pytest.mark.parametrize(
    ("fields", "lane"),
    [
        ({}, None),
        ({"labels": ("bug", "Lane: gpu", "lane:other")}, "gpu"),
        ({"labels": ("lane:gpu",), "lane": "local"}, "local"),
        ({"labels": ("plane:gpu",)}, None),
    ],
)
def test_the_lane_comes_from_the_field_or_else_the_first_label(fields, lane):
    assert item(**fields).wanted_lane == lane


def blockers(*statuses):
    return tuple(Blocker(str(number), "", status) for number, status in enumerate(statuses, 2))


@pytest.mark.parametrize(
    ("fields", "obstacle"),
    [
        ({}, None),
        ({"assignee": "night"}, None),
        ({"assignee": "ann"}, "it is assigned to ann"),
        ({"assignee": "ann", "skip": "its author is not trusted"}, "its author is not trusted"),
        ({"blockers": blockers(Status.DONE, Status.CANCELLED)}, None),
        (
            {"blockers": blockers(Status.REVIEW, Status.DONE, Status.INBOX)},
            "it waits for 2 (review), 4 (inbox)",
        ),
    ],
)
def test_the_first_obstacle_is_named(fields, obstacle):
    assert item(**fields).obstacle("night") == obstacle


@pytest.mark.parametrize(
    ("status", "assignee", "is_held"),
    [(Status.ACTIVE, "night", True), (Status.ACTIVE, "ann", False), (Status.WAITING, "night", False)],
)
def test_a_worker_holds_only_an_active_item_that_is_assigned_to_it(status, assignee, is_held):
    assert item(status=status, assignee=assignee).held_by("night") == is_held
