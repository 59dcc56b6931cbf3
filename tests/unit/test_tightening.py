from dataclasses import fields, replace

import pytest

from dispatcher.domain.item import Blocker, Item, Priority, Status, Task
from dispatcher.domain.tightening import RULES, loosenings

BLOCKER = Blocker("2", "", Status.READY)
BARE = Item(id="1", title="Fix it", status=Status.REVIEW, created_at=0)
ITEM = replace(
    BARE,
    criteria=("a",),
    files=("a.py",),
    scope_out=("b",),
    pins=("tests/**",),
    labels=("x",),
    gate="make",
    project="quiz",
    lane="local",
    every="daily",
    blockers=(BLOCKER,),
)


def test_every_field_of_a_task_has_a_rule():
    assert RULES.keys() >= {field.name for field in fields(Task)}


@pytest.mark.parametrize(
    "change",
    [
        *({name: ()} for name in ("criteria", "files", "scope_out", "pins", "labels", "blockers")),
        *({name: value} for name in ("gate", "project", "lane", "every") for value in (None, "other")),
        {"criteria": ("a, unless that is hard",)},
        {"files": ("a.py", "b.py")},
        {"pins": ("tests/**", "!tests/a.py")},
        {"pins": ("tests/**", "x\n!tests/a.py")},
        {"closes_if_answered": True},
        {"status": Status.READY},
    ],
    ids=str,
)
def test_asking_less_is_a_loosening(change):
    assert len(loosenings(ITEM, replace(ITEM, **change))) == 1


def test_adding_and_rewording_are_not():
    more = {
        "criteria": ("b", "a"),
        "pins": ("a.txt", "tests/**"),
        "blockers": (replace(BLOCKER, id="3"), BLOCKER),
    }
    assert not loosenings(ITEM, replace(ITEM, title="New", description="New", priority=Priority.LOW, **more))
    assert not loosenings(BARE, replace(ITEM, every=None, pins=("tests/**", "!tests/new.py")))


@pytest.mark.parametrize(
    ("pins", "is_loosened"),
    [
        (("!a", "*", "!b", "c"), False),
        (("*",), False),
        (("*", "!a", "!b"), True),
        (("!a", "*", "!b", "!a"), True),
    ],
)
def test_the_order_of_pins_counts_once_there_is_an_exception(pins, is_loosened):
    before = replace(ITEM, pins=("!a", "*", "!b"))
    assert bool(loosenings(before, replace(before, pins=pins))) == is_loosened


@pytest.mark.parametrize(
    ("state", "is_loosened"),
    [
        ({}, False),
        ({"status": Status.CANCELLED}, True),
        ({"status": Status.INBOX, "is_deferred": True}, True),
    ],
)
def test_a_result_can_be_sent_back_unless_a_person_has_set_it_aside(state, is_loosened):
    before = replace(ITEM, **state)
    assert bool(loosenings(before, replace(before, status=Status.READY), awaits_decision=True)) == is_loosened


def test_text_with_a_gate_that_is_not_in_force_cannot_be_replaced():
    before = replace(BARE, text="Gate: `make`", skip="its description has a gate that would not be run")
    assert loosenings(before, replace(before, description="No gate."))
    assert not loosenings(before, replace(before, priority=Priority.HIGH))
