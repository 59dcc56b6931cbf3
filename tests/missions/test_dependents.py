"""An item starts from its blockers' verified commits, and the review keeps the stack in order."""

import sqlite3
from contextlib import closing

import pytest

from tests.support.app import commit


@pytest.fixture(autouse=True)
def _green(app):
    app.project["gate"] = "test ! -e broken"
    app.obey_descriptions()


def files(app, revision):
    return set(app.git("ls-tree", "--name-only", revision).split()) - {"answer.txt", "tests"}


def test_a_stack_is_built_in_one_night_and_accepted_in_order(app):
    app.chain(a=(), b=(), c="ab", d="c")
    records = {r["item_id"]: r for r in app.json("work", "--drain")}
    assert files(app, records["4"]["branch"]) == set("abcd") and app.changed(records["4"]) == {"d"}
    assert [part["commit"] for part in records["3"]["stacked_on"]] == [records[i]["commit"] for i in "12"]
    assert "stacked on item 1, 2" in app.item("3").comments[-1].text
    rows = app.json("review")
    assert [(row["id"], row["stack"]["beneath"], row["warnings"]) for row in rows] == [
        ("1", [], []),
        ("2", [], []),
        ("3", ["1", "2"], []),
        ("4", ["3"], []),
    ]

    assert "dispatcher accept 2 1 3 4" in app.cli("accept", "4", exits=20).stderr and not files(app, "main")
    commit(app.repo, {"other": ""})
    assert [reply["id"] for reply in app.json("accept", "4", "3", "2", "1")] == list("2134")
    assert files(app, "main") == {*"abcd", "other"} and not app.branches()


@pytest.mark.parametrize(
    "script", ["touch a", "touch a broken; finish done lie", "touch a; finish blocked why"]
)
def test_nothing_but_a_verified_done_unlocks_a_dependent(app, script):
    app.add(description=script)
    app.add(description="touch b; finish done b", after=["1"])
    assert [record["item_id"] for record in app.json("work", "--drain")] == ["1"]
    app.cli("move", "1", "review")
    assert app.json("work", "--drain") == [] and "waits for 1" in app.cli("run", "2", exits=2).stderr


def test_a_blocker_that_was_closed_but_never_merged_is_still_built_on(app):
    app.chain(a=(), b="a")
    app.cli("run", "1"), app.cli("move", "1", "done")
    assert files(app, app.json("run", "2")["branch"]) == set("ab")


def test_a_discarded_foundation_flags_all_above_it_until_it_is_restored(app):
    app.chain(a=(), b="a", c="b")
    app.json("work", "--drain"), app.cli("discard", "1")
    app.add(description="touch d; finish done d", after=["3"])
    assert all("item 1, which has been discarded" in row["warnings"][0] for row in app.json("review"))
    assert app.json("accept", "--verified") == [] and app.json("work", "--drain") == []
    app.cli("accept", "2", exits=20), app.cli("restore", "1")
    assert [reply["id"] for reply in app.json("accept", "--verified")] == list("123")


def test_a_dependent_is_rebuilt_on_its_redone_foundation_and_carries_none_of_the_old(app):
    app.add(description='touch "a$(cat "$ROOT/version")"; finish done a')
    app.add(description="[ -e b ] && touch kept; touch b; finish done b", after=["1"])
    (app.root / "version").write_text("1")
    app.json("work", "--drain")
    (app.root / "version").write_text("2")
    app.cli("retry", "1", "--fresh"), app.json("work", "--drain"), app.cli("accept", "1")
    assert "sent back" in app.cli("accept", "2", exits=20).stderr
    app.cli("retry", "2"), app.json("work", "--drain"), app.cli("accept", "2")
    assert files(app, "main") == {"a2", "b", "kept"}


def test_a_cycle_is_refused_by_name(app):
    app.chain(a=(), b="a", c="b")
    with closing(sqlite3.connect(app.state / "tracker.sqlite3", isolation_level=None)) as tracker:
        tracker.execute("INSERT INTO blockers VALUES (1, 3)")  # as another tracker may allow
    for command, exits in ((("work", "--drain"), 0), (("run", "1"), 2), (("mission", "create", "M", "1"), 2)):
        assert "1 waits for 3" in app.cli(*command, exits=exits).stderr


def test_items_that_name_the_same_file_take_turns_and_others_do_not_wait(app):
    app.settings["concurrency"] = 3
    alone = 'mkdir "$ROOT/busy" && {}; rmdir "$ROOT/busy" && touch a && finish done a'
    app.add(
        description=alone.format('until [ -e "$ROOT/third" ]; do sleep 0.05; done'),
        files=("src/app.py",),
    )
    app.add(description=alone.format("true"), files=("`src/`: all of it",))
    app.add(description='touch "$ROOT/third" c; finish done c', files=("docs/a.md",))
    records = {record["item_id"]: record for record in app.json("work", "--drain")}
    assert {record["disposition"] for record in records.values()} == {"done"}
    assert records["2"]["started_at"] >= records["1"]["ended_at"]


def test_what_a_maintainer_took_out_of_a_foundation_does_not_come_back_with_its_dependent(app):
    app.add(description="echo 1 > a; touch unwanted; finish done a")
    app.add(description="echo 2 > a; finish done b", after=["1"])
    first, _ = app.json("work", "--drain")
    app.git("switch", "-q", first["branch"]), app.git("rm", "-q", "unwanted")
    app.git("commit", "-q", "--amend", "--no-edit"), app.git("switch", "-q", "main")
    app.cli("accept", "1")
    assert [reply["id"] for reply in app.json("accept", "--verified")] == ["2"]
    assert app.read("main", "a") == "2" and "unwanted" not in app.git("log", "--name-only", "main")


def test_work_that_nobody_accepted_does_not_get_in_from_further_down(app):
    app.chain(a=(), b="a", c="b")
    app.json("work", "--drain"), app.cli("move", "1", "cancelled"), app.cli("move", "2", "done")
    assert "stacked on item 1, 2" in app.cli("accept", "3", exits=20).stderr and not files(app, "main")


def test_what_a_blocker_takes_back_does_not_land_with_the_dependent_that_resolved_its_conflict(app):
    app.project["gate"] = "true"
    app.obey_descriptions()
    app.add(description="echo one > a; finish done a")
    app.add(description="touch b; rm a || echo two > a; finish done b")
    app.add(after=["1", "2"], description="sed -i '/^[<=>]/d' a; echo more >> c; finish done c")
    app.cli("work", "--drain")
    app.cli("retry", "2"), app.cli("retry", "3"), app.cli("work", "--drain")

    assert "The earlier work in a" in app.cli("accept", "1", "2", "3").stdout
    assert (app.read("main", "a"), app.read("main", "c")) == ("one", "more\nmore")
