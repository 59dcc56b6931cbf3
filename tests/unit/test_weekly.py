"""What an item waits for, which lists of the weekly review it is on, and what can be decided about it."""

from dataclasses import replace
from datetime import date

import pytest

from dispatcher.dates import start_of
from dispatcher.domain.decision import Decision, DecisionKind
from dispatcher.domain.item import UNNAMED, Blocker, Comment, Item, Status
from dispatcher.domain.listing import ListedItem, Move, matches
from dispatcher.domain.outcome import Cause
from dispatcher.domain.plan import Revision
from dispatcher.domain.run import RunKind
from dispatcher.domain.tightening import loosenings_of_move
from dispatcher.domain.weekly import DAY_SECONDS, choices_for, sort_into_sections
from dispatcher.views.lists import is_overdue, items_table
from tests.support.records import record

TODAY = start_of(date(2031, 6, 16))
NOW = TODAY + DAY_SECONDS / 2
CLARIFY = {"kind": RunKind.CLARIFY}
ON_BRANCH = {"revision": Revision("dispatch/1", "tip", ())}


def ago(days):
    return NOW - days * DAY_SECONDS


def ran(end, days_ago=3, cause=None, **more):
    run = record(end, **{"gate": "passed" if end == "done" else None} | more)
    return replace(
        run, started_at=ago(days_ago) - 60, ending=replace(run.ending, at=ago(days_ago), cause=cause)
    )


def listed(status, run=None, decision=None, move=None, kept_at=None, **fields):
    item = Item(**{"id": "1", "title": "Title", "created_at": ago(100), "status": Status(status)} | fields)
    return ListedItem(item, run, decision, move, kept_at)


def decided(verb, becomes, days_ago):
    verb, becomes = DecisionKind(verb), Status(becomes)
    return Decision(
        item_id="1", run_id="r", verb=verb, by=None, at=ago(days_ago), was=becomes, becomes=becomes
    )


def after(status, blocker_id="2"):
    return (Blocker(blocker_id, "Other", Status(status)),)


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        (listed("inbox"), "inbox"),
        (listed("inbox", is_deferred=True), ""),
        (listed("inbox", due=ago(1)), "inbox due"),
        (listed("inbox", defer=ago(-1)), "deferred"),
        (listed("inbox", defer=ago(1)), "inbox"),
        (listed("waiting"), "waiting"),
        (listed("review", ran("done")), "waiting"),
        (listed("review", ran("done"), defer=ago(-30), due=ago(-1)), "due deferred"),
        (listed("someday", ran("done")), "someday"),
        (listed("ready", blockers=after("someday")), "waiting"),
        (listed("ready", blockers=after("done")), "stale"),
        (listed("ready", blockers=after("review")), "stale"),
        (listed("ready", changed_at=ago(14)), "stale"),
        (listed("ready", changed_at=ago(13)), ""),
        (listed("ready", kept_at=ago(8)), ""),
        (listed("ready", kept_at=ago(15)), "stale"),
        (listed("ready", defer=ago(2)), ""),
        (listed("ready", ran("infra")), ""),
        (listed("ready", move=Move(Status.READY, None, ago(2))), ""),
        (listed("ready", changed_at=NOW, due=ago(-7)), "due"),
        (listed("ready", changed_at=NOW, due=ago(-8)), ""),
        (listed("done", moved_at=ago(6), due=ago(9)), "done"),
        (listed("done", moved_at=ago(8), changed_at=NOW), ""),
        (listed("done", ran("done", 20), decided("merged_by_hand", "done", 2)), "done"),
        (listed("done", ran("done", 20), decided("merged_by_hand", "done", 9), changed_at=NOW), ""),
        (listed("done", changed_at=ago(2)), "done"),
        (listed("done"), ""),
        (listed("cancelled", moved_at=NOW, due=NOW), ""),
    ],
)
def test_an_item_is_on_the_lists_that_fit_it(item, expected):
    sections = sort_into_sections([item], NOW, done_since=ago(7))
    assert [section for section, items in sections.items() if items] == expected.split()


def test_what_has_waited_longest_and_what_is_due_first_come_first():
    items = [
        listed("waiting", id="a", moved_at=ago(1), due=ago(2)),
        listed("waiting", moved_at=ago(5), due=NOW),
    ]
    sections = sort_into_sections(items, NOW, NOW)
    assert (sections["waiting"], sections["due"]) == (items[::-1], items)


NOTED = Move(Status.WAITING, "Ann", ago(5))


@pytest.mark.parametrize(
    ("item", "kind", "text", "days"),
    [
        (listed("waiting", ran("blocked")), "question", "your answer: Summary", 3),
        (listed("waiting", ran("blocked", is_answer=True)), "review", "its answer: Summary", 3),
        (listed("waiting", ran("GaveUp"), moved_at=ago(2)), "failure", "failed run: Summary", 2),
        (listed("waiting", ran("infra", cause=Cause.BASE)), "base", "pass on main", 3),
        (listed("review", ran("done")), "review", "your review", 3),
        (listed("inbox", ran("done", plan=CLARIFY), moved_at=ago(9)), "approval", "its proposal", 3),
        (listed("ready", blockers=after("waiting")), "blocker", "item 2 (Other, waiting)", 100),
        (listed("ready", blockers=after("inbox", UNNAMED) * 2), "blocker", "2 other items", 100),
        (listed("waiting", move=NOTED), "note", "Ann", 5),
        (listed("waiting", ran("GaveUp", 6), move=NOTED), "note", "Ann", 5),
        (listed("waiting", ran("GaveUp", 4), move=NOTED), "failure", "Summary", 4),
        (listed("waiting", move=NOTED, moved_at=ago(1)), "unknown", "", 1),
        (listed("waiting", comments=(Comment("Bob"),)), "note", "Bob", None),
        (listed("waiting", comments=(Comment("A report", "run"),)), "unknown", "", None),
    ],
)
def test_an_item_says_what_it_waits_for_and_since_when(item, kind, text, days):
    assert (item.wait.kind, item.wait.since) == (kind, days and ago(days))
    assert item.wait.text.endswith(text)


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        (listed("inbox"), "KEEP NEXT CLARIFY WAIT SOMEDAY DONE"),
        (listed("inbox", defer=ago(-1)), "KEEP NEXT WAIT SOMEDAY DONE"),
        (listed("inbox", ran("done", plan=CLARIFY)), "KEEP SOMEDAY DONE"),
        (listed("ready"), "KEEP INBOX WAIT SOMEDAY DONE"),
        (listed("waiting", ran("blocked")), "KEEP ANSWER SOMEDAY DONE"),
        (listed("waiting", ran("GaveUp", plan=ON_BRANCH)), "KEEP NEXT SOMEDAY"),
        (listed("review", ran("done", plan=ON_BRANCH)), "KEEP SOMEDAY"),
        (listed("someday"), "KEEP NEXT INBOX WAIT DONE"),
        (listed("someday", ran("done", plan=ON_BRANCH)), "KEEP REVIEW"),
    ],
)
def test_only_the_decisions_that_fit_are_offered(item, expected):
    assert {choice.name for choice in choices_for(item, NOW)} == {*expected.split(), "DEFER", "DUE", "DROP"}


@pytest.mark.parametrize(
    ("status", "due", "expected"),
    [
        ("ready", TODAY, False),
        ("ready", TODAY - DAY_SECONDS, True),
        ("ready", NOW - 60, True),
        ("done", 1e9, False),
    ],
)
def test_an_item_that_is_due_on_a_day_has_all_of_that_day(status, due, expected):
    assert is_overdue(listed(status, due=due), NOW) is expected


@pytest.mark.parametrize(
    ("labels", "text", "expected"),
    [
        (["@NIGHT", "bug"], "", True),
        (["@night", "@day"], "", False),
        (["@nigh"], "", False),
        ([], "STRASSE paging", True),
        ([], "paging export", False),
        ([], ".*", False),
    ],
)
def test_a_filter_needs_every_label_and_word_in_any_case(labels, text, expected):
    item = listed("ready", title="Fix paging", description="In Straße", labels=("@Night", "Bug")).item
    assert matches(item, labels, text) is expected


def test_an_agent_may_only_move_an_item_in_order_to_put_it_off():
    allowed = {f"{a}>{b}" for a in Status for b in Status if not loosenings_of_move(listed(a).item, b)}
    put_off = {f"{status}>someday" for status in ("inbox", "ready", "active", "waiting", "someday")}
    assert allowed == put_off | {"ready>waiting", "active>waiting"}


@pytest.mark.parametrize("item_id", ["1", "0b0e7c1c-5f0e-4a57-9a0b-1d2f3e4a5b6c"])
def test_a_list_fits_in_80_columns_and_an_item_cannot_forge_a_row(item_id):
    title = "Word " * 8 + "\n7  done\x1b[2J " + "語" * 30
    items = [
        listed("waiting", id=item_id, title=title, due=ago(3), move=NOTED, project=name) for name in "ab"
    ]
    lines = items_table(items, NOW, 80).splitlines()
    assert max(len(line) + line.count("語") for line in lines) <= 80
    assert [line.split()[0] for line in lines if not line.startswith(" ")] == ["ID", item_id, item_id]
    assert "".join(lines).count("語") == 60 and "\x1b" not in "".join(lines)
