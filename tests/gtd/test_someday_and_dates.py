"""Nothing is spent on an item that is someday or deferred, and a deferred one returns on its day."""

import time
from datetime import datetime

from dispatcher.domain.item import Status
from tests.support.app import FIX, eventually

HONEST = f"{FIX}; finish done ok"


def test_someday_and_deferred_items_are_neither_run_nor_clarified(app):
    app.settings["clarify"] = "propose"
    app.agent(HONEST)
    app.cli("add", "Later", "--defer", "in 2 weeks")
    app.cli("capture", "Maybe\nNot yet")
    app.cli("move", "2", "someday")
    app.cli("edit", "3", "--defer", "tomorrow")

    app.cli("work", "--drain")

    assert "deferred until" in app.cli("run", "1", exits=2).stderr
    assert "is someday" in app.cli("run", "2", exits=2).stderr
    assert "deferred until" in app.cli("clarify", "3", exits=2).stderr
    with app.context() as context:
        assert [context.ledger.runs.latest(each) for each in "123"] == [None] * 3


def test_a_deferred_item_returns_by_itself(app):
    app.agent(HONEST)
    app.settings["poll_seconds"] = 0.1
    app.add(defer=time.time() + 1)
    worker = app.start("work")

    eventually(lambda: app.item().status is Status.REVIEW)

    worker.terminate()
    app.wait(worker)
    (run,) = app.json("show", "1")["runs"]
    assert datetime.fromisoformat(run["started_at"]).timestamp() >= int(app.item().defer)


def test_deferring_a_running_item_stops_it_and_keeps_its_work(app):
    app.agent("touch wip.txt; sleep 600")
    app.settings["poll_seconds"] = 0.1
    app.add()
    run = app.start("run", "1")
    eventually(lambda: any(app.root.glob("state/trees/*/tree/wip.txt")))

    app.cli("edit", "1", "--defer", "friday")

    app.wait(run, exits=130)
    (record,) = app.json("show", "1")["runs"]
    assert (record["summary"], app.item().status) == ("The item was deferred.", Status.READY)
    assert app.changed(record) == {"wip.txt"}


def test_dates_are_set_changed_and_cleared_and_begin_with_the_local_day(app):
    app.env["TZ"] = "<+13>-13"
    app.cli("add", "Pay", "--due", "2031-03-01", "--defer", "1 feb 2031")
    shown = app.json("show", "1")["item"]
    assert (shown["due"], shown["defer"]) == ("2031-03-01T00:00:00+13:00", "2031-02-01T00:00:00+13:00")

    assert "--due: '03/04' is ambiguous" in app.cli("edit", "1", "--due", "03/04", exits=2).stderr
    app.cli("edit", "1", "--file", "-", stdin="+++\ndue = 2031-04-01\n+++\n# Pay\n")
    shown = app.json("edit", "1", "--defer", "")
    assert (shown["due"], shown["defer"]) == ("2031-04-01T00:00:00+13:00", None)


def test_the_next_occurrence_of_a_chore_has_no_dates(app):
    app.add(every="1s", due=1e9, defer=1e9)
    app.cli("move", "1", "done")
    with app.context() as context:
        eventually(lambda: context.tracker.items(Status.READY))
    assert (app.item("2").due, app.item("2").defer) == (None, None)


def test_an_edit_leaves_the_time_at_which_an_item_got_its_status(app):
    app.add()
    app.cli("move", "1", "waiting")
    moved = app.item()
    app.cli("edit", "1", "--title", "Another")
    assert moved.created_at < moved.moved_at == app.item().moved_at < app.item().changed_at <= time.time()
