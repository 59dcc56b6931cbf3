"""`list` and `weekly`, in a pipe, at a real terminal and over MCP."""

import sqlite3
import time
from contextlib import closing

from dispatcher.config.search import search_config
from dispatcher.domain.item import Status, Task
from dispatcher.operations import watching
from dispatcher.operations.session import open_session
from tests.support.app import BRANCH, FIX
from tests.support.mcp_client import connected
from tests.support.scripted_model import bash, finish
from tests.support.terminal import Terminal

DAY = 24 * 3600
LISTS = "inbox", "waiting", "stale", "due", "someday", "deferred", "done"


def capture(app, *titles, **fields):
    with app.context() as context:
        for title in titles:
            context.tracker.capture(Task(title=title, **fields), ())


def in_tracker(app, sql, *values):
    with closing(sqlite3.connect(app.state / "tracker.sqlite3", isolation_level=None)) as database:
        return database.execute(sql, values).fetchall()


def lists(review):
    return {name: [item["id"] for item in review[name]] for name in LISTS if review.get(name)}


def statuses(app):
    return [status for (status,) in in_tracker(app, "SELECT status FROM items ORDER BY id")]


def test_list_filters_and_shows_dates_contexts_and_what_an_item_waits_for(app):
    app.add("Renew the certificate", labels=("@Night", "ops"), due=time.time() - 3.5 * DAY)
    app.add("Publish the data", labels=("@night",))
    app.add("Later", defer=time.time() + DAY)
    app.cli("move", "2", "waiting", "--note", "Ann's reply")

    shown = app.cli("list").stdout

    assert shown.split()[:5] == ["ID", "STATUS", "AGE", "DUE", "TITLE"]
    for words in ("certificate @Night\n", "overdue by 3d", "(<1h): Ann's reply", "deferred until"):
        assert words in shown
    assert [item["id"] for item in app.json("list", "--label", "@NIGHT", "--label", "Ops")] == ["1"]
    (found,) = app.json("list", "DATA", "publish")
    assert (found["waiting_for"]["text"], found["overdue"]) == ("Ann's reply", False)


def test_in_a_pipe_the_review_is_printed_with_its_cost_and_nothing_changes(app):
    app.lane |= {"input_usd_per_million": 1000, "output_usd_per_million": 1000}
    cost = app.run(bash(FIX), finish("done"))["usage"]["cost_usd"]
    app.cli("move", "1", "done")
    capture(app, "A thought", due=time.time())
    before = in_tracker(app, "SELECT * FROM items")

    shown, review = app.cli("weekly", stdin="xxx").stdout, app.json("weekly")

    assert lists(review) == {"inbox": ["2"], "due": ["2"], "done": ["1"]}
    assert review["done"][0]["usage"]["cost_usd"] == review["usage"]["cost_usd"] == cost > 0
    assert shown.count(f"${cost:.2f}") == 2
    assert in_tracker(app, "SELECT * FROM items") == before


def test_each_key_decides_on_one_item_and_ctrl_c_loses_none(app):
    capture(app, *"ABCDEFGH", due=time.time())
    app.add("Old"), app.add("Older")
    in_tracker(app, "UPDATE items SET created_at = 1e9, moved_at = NULL, changed_at = NULL WHERE id > 8")
    terminal = Terminal(app, "weekly")

    assert "The keys for this item" in terminal.type("\x1b[D")  # an arrow, whose last letter is a key
    terminal.type("n", "c", "u", "s", "c", "w", "Ann\n", "f")
    assert "ambiguous" in terminal.type("03/04\n")
    terminal.type("2099-01-01\n", "t", "none\n", "d", "x", "k", "f")
    terminal.end("\x03", exits=130)

    assert terminal.screen.count("Item 1:") == 1 and "You decided on 9 of 10 items" in terminal.screen
    assert statuses(app)[:8] == [
        "ready",
        "someday",
        "inbox",
        "waiting",
        "inbox",
        "inbox",
        "done",
        "cancelled",
    ]
    review = app.json("weekly")
    assert (lists(review)["stale"], lists(review)["deferred"]) == (["10"], ["5"])
    assert (review["waiting"][0]["waiting_for"]["text"], app.item("6").due) == ("Ann", None)
    with app.context() as context:
        assert (context.ledger.agent_requests.to_clarify(), context.ledger.has_runs()) == ({"3"}, False)


def test_an_item_that_has_changed_is_shown_again_and_undo_gives_back_what_it_waited_for(app):
    app.add("First"), app.add("Second")
    app.cli("move", "1", "2", "waiting", "--note", "Ann")
    with app.context() as context:
        context.ledger.database.query("UPDATE moves SET at = 1e9")
    in_tracker(app, "UPDATE items SET moved_at = 1e9")
    waited = app.json("list")[0]["waiting_for"]
    terminal = Terminal(app, "weekly")

    app.cli("edit", "1", "--label", "@home")
    assert "nothing was done" in terminal.type("x") and "First @home" in terminal.latest
    terminal.type("d", "u")
    assert app.json("list")[0]["waiting_for"] == waited
    terminal.type("d", "s")
    app.cli("move", "2", "ready")
    assert "not undone" in terminal.type("u")
    terminal.end("q")
    assert statuses(app) == ["done", "ready"]


def test_work_is_discarded_restored_and_brought_back_from_someday_and_a_question_is_answered(app):
    app.night(f"{FIX}; finish done ok", "finish blocked 'Which base?'")
    app.cli("move", "1", "someday")
    terminal = Terminal(app, "weekly")

    assert "for your answer: Which base?" in terminal.latest
    assert f"has work on {BRANCH}" in terminal.type("a", "Ten\n") and "d done" not in terminal.latest
    terminal.type("x")
    assert app.branches() == set()
    terminal.type("u", "r")
    terminal.end("q")

    assert [row["branch"] for row in app.json("review")] == [BRANCH]
    assert (app.item("2").status, app.item("2").comments[-1].text) == (Status.READY, "Ten")


def test_what_is_put_off_is_not_about_to_run_and_takes_no_review_slot(app):
    app.settings["max_unreviewed"] = 1
    app.night(f"{FIX}; finish done ok")
    app.add("Later", defer=time.time() + DAY)
    assert app.json("status")["not_starting"]

    app.cli("edit", "1", "--defer", "friday")

    status = app.json("status")
    assert (status["ready"], status["deferred"], status["not_starting"]) == (0, 1, [])
    assert "It left 1 deferred item. Item 2 returns on" in app.cli("work", "--drain").stdout
    assert [row["id"] for row in app.json("review")] == ["1"]
    capture(app, "Not yet", defer=time.time() + DAY)
    capture(app, "Now")
    with open_session(search_config(app.config)) as session:
        tonight = watching.tonight(session)
    assert (tonight.queue, [item.title for item in tonight.captured]) == ([], ["Now"])


def test_an_agent_reads_the_lists_and_can_only_put_an_item_off(app):
    app.night(f"{FIX}; finish done ok")
    app.add("Fix\x1b[2J paging", labels=("@night",))
    capture(app, "Not yet", defer=time.time() + DAY)
    with connected(app) as call:
        assert [item["id"] for item in call("list", labels=["@Night"], text="PAGING")["items"]] == ["2"]
        call("move", item="2", status="someday")
        assert lists(call("weekly")) == {"waiting": ["1"], "someday": ["2"], "deferred": ["3"]}
        assert "<untrusted-" in call.text and "<U+001B>" in call.text

        assert "from someday to ready" in call("move", fails=True, item="2", status="ready", note="Go")
        assert "close an item" in call("move", fails=True, item="2", status="done")
        assert "put off a result" in call("edit", fails=True, item="1", defer="friday")
        assert "deferred until" in call("clarify", fails=True, item="3")
    assert (statuses(app), app.item("2").comments) == (["review", "someday", "inbox"], ())
