"""`capture`, `edit`, recurring chores, and commands that take several items."""

import contextlib
import re
import sqlite3
from pathlib import Path

from tests.support.app import FIX
from tests.support.clarifying import capture, editor


def statuses(app):
    return {item["id"]: item["status"] for item in app.json("list")}


def test_each_pasted_line_is_an_inbox_item_that_work_leaves_alone(app):
    assert app.json("capture", "-", stdin="\ufeff# Today\r\n- [ ] one\r\n\r\n2. two\r\n") == [
        {"id": "1", "title": "one"},
        {"id": "2", "title": "two"},
    ]
    assert [item["id"] for item in app.json("capture", "- the third\n- the fourth")] == ["3", "4"]
    assert "source code" in app.cli("capture", __file__, exits=2).stderr
    assert "nothing to capture" in app.cli("capture", " \n", exits=2).stderr

    assert app.json("work", "--drain") == []
    assert set(statuses(app).values()) == {"inbox"}


def test_a_flag_replaces_its_field_and_an_empty_one_clears_it(app):
    app.add("First")
    app.add("Second", gate="false", criteria=("old",), labels=("a",), description="Kept.")

    edited = app.json("edit", "2", "--title=New", "--gate=", "--criterion=x", "--after=1", "--priority=HIGH")

    keys = "title", "gate", "criteria", "blocked_by", "priority", "labels", "description"
    assert [edited[key] for key in keys] == ["New", None, ["x"], ["1"], "high", ["a"], "Kept."]
    assert "cycle" in app.cli("edit", "1", "--after", "2", exits=2).stderr
    assert "unknown lane" in app.cli("edit", "2", "--title=Lost", "--lane=none", exits=2).stderr
    assert (app.item("1").blockers, app.item("2").title) == ((), "New")


def test_every_field_can_be_changed_in_an_editor_and_a_mistake_loses_no_text(app):
    app.add("First")
    app.add("Second", description="Old words.", gate="false")
    editor(app, """sed -i 's/Old/New/; s/^false/true/; s/"normal"/"low"/; s/^after.*/after = [1]/' "$1" """)

    edited = app.json("edit", "2")

    keys = "description", "gate", "priority", "blocked_by"
    assert [edited[key] for key in keys] == ["New words.", "true", "low", ["1"]]

    editor(app, """sed -i 's/New words/A long story/; s/"low"/"lowest"/' "$1" """)
    kept = Path(re.search(r"text is in (\S+),", app.cli("edit", "2", exits=2).stderr)[1])
    assert app.item("2").description == "New words."
    assert (
        app.json("edit", "2", "--file", "-", stdin=kept.read_text().replace("lowest", "high"))["priority"]
        == "high"
    )
    assert app.item("2").description == "A long story."
    kept.unlink()


def test_move_retry_and_discard_take_several_items_and_go_on_past_a_bad_one(app):
    for _ in range(3):
        capture(app)

    assert [item["id"] for item in app.json("move", "1", "9", "2", "waiting", exits=2)] == ["1", "2"]
    assert [outcome["ok"] for outcome in app.json("retry", "1", "2")] == [True, True]
    assert [outcome["ok"] for outcome in app.json("discard", "9", "3", exits=2)] == [False, True]
    assert statuses(app) == {"1": "ready", "2": "ready", "3": "cancelled"}
    assert app.json("restore", "3")["decision"]["becomes"] == "inbox"


def let_days_pass(app, days):
    with contextlib.closing(sqlite3.connect(app.state / "tracker.sqlite3", isolation_level=None)) as tracker:
        tracker.execute("UPDATE chores SET due_at = due_at - ?", (days * 24 * 3600,))


def test_a_chore_has_one_open_occurrence_however_many_nights_are_missed(app):
    app.agent(f"{FIX}; finish done ok")
    app.cli("add", "Update the answer", "--every", "Daily")
    let_days_pass(app, 3)
    assert statuses(app) == {"1": "ready"}

    app.cli("run", "1")
    app.cli("discard", "1")
    assert statuses(app) == {"1": "cancelled", "2": "ready"}
    assert "item 2 is the open occurrence" in app.cli("restore", "1", exits=1).stderr

    app.cli("move", "2", "done")
    assert statuses(app) == {"1": "cancelled", "2": "done"}
    app.cli("edit", "2", "--every", "")
    let_days_pass(app, 3)
    assert list(statuses(app)) == ["1", "2"]


def test_an_occurrence_that_needs_no_change_closes_by_itself_only_if_asked_to(app):
    app.agent("finish answered Current.")
    app.project["gate"] = "true"
    app.cli("add", "Bump", "--every", "2 weeks", "--close-answered")
    app.cli("add", "Tidy", "--every", "0 18 * * fri")
    app.cli("add", "Audit", "--every", "monthly", "--close-answered", "--gate", "false")
    assert "is not a schedule" in app.cli("add", "Never", "--every", "sometimes", exits=2).stderr

    app.cli("work", "--drain")

    assert statuses(app) == {"1": "done", "2": "waiting", "3": "waiting"}
    let_days_pass(app, 14)
    assert [run["item_id"] for run in app.json("work", "--drain")] == ["4"]
