"""An item starts from its blockers' verified commits, and the review keeps the stack in order."""

import sqlite3
from contextlib import closing

import pytest

from tests.shop import commit


@pytest.fixture(autouse=True)
def _green(shop):
    shop.project["gate"] = "test ! -e broken"
    shop.obey_descriptions()


def files(shop, revision):
    return set(shop.git("ls-tree", "--name-only", revision).split()) - {"answer.txt", "tests"}


def test_a_stack_is_built_in_one_night_and_accepted_in_order(shop):
    shop.chain(a=(), b=(), c="ab", d="c")
    records = {r["item_id"]: r for r in shop.json("work", "--drain")}
    assert files(shop, records["4"]["branch"]) == set("abcd") and shop.changed(records["4"]) == {"d"}
    assert [part["commit"] for part in records["3"]["stacked_on"]] == [records[i]["commit"] for i in "12"]
    assert "stacked on item 1, 2" in shop.item("3").comments[-1].text
    rows = shop.json("review")
    assert [(row["id"], row["stack"]["beneath"], row["warnings"]) for row in rows] == [
        ("1", [], []),
        ("2", [], []),
        ("3", ["1", "2"], []),
        ("4", ["3"], []),
    ]

    assert "dispatcher accept 2 1 3 4" in shop.cli("accept", "4", exits=20).stderr and not files(shop, "main")
    commit(shop.repo, {"other": ""})
    assert [reply["id"] for reply in shop.json("accept", "4", "3", "2", "1")] == list("2134")
    assert files(shop, "main") == {*"abcd", "other"} and not shop.branches()


@pytest.mark.parametrize(
    "script", ["touch a", "touch a broken; finish done lie", "touch a; finish blocked why"]
)
def test_nothing_but_a_verified_done_unlocks_a_dependent(shop, script):
    shop.add(description=script)
    shop.add(description="touch b; finish done b", after=["1"])
    assert [record["item_id"] for record in shop.json("work", "--drain")] == ["1"]
    shop.cli("move", "1", "review")
    assert shop.json("work", "--drain") == [] and "waits for 1" in shop.cli("run", "2", exits=2).stderr


def test_a_blocker_that_was_closed_but_never_merged_is_still_built_on(shop):
    shop.chain(a=(), b="a")
    shop.cli("run", "1"), shop.cli("move", "1", "done")
    assert files(shop, shop.json("run", "2")["branch"]) == set("ab")


def test_a_discarded_foundation_flags_all_above_it_until_it_is_restored(shop):
    shop.chain(a=(), b="a", c="b")
    shop.json("work", "--drain"), shop.cli("discard", "1")
    shop.add(description="touch d; finish done d", after=["3"])
    assert all("item 1, which has been discarded" in row["warnings"][0] for row in shop.json("review"))
    assert shop.json("accept", "--verified") == [] and shop.json("work", "--drain") == []
    shop.cli("accept", "2", exits=20), shop.cli("restore", "1")
    assert [reply["id"] for reply in shop.json("accept", "--verified")] == list("123")


def test_a_dependent_is_rebuilt_on_its_redone_foundation_and_carries_none_of_the_old(shop):
    shop.add(description='touch "a$(cat "$SHOP/version")"; finish done a')
    shop.add(description="[ -e b ] && touch kept; touch b; finish done b", after=["1"])
    (shop.root / "version").write_text("1")
    shop.json("work", "--drain")
    (shop.root / "version").write_text("2")
    shop.cli("retry", "1", "--fresh"), shop.json("work", "--drain"), shop.cli("accept", "1")
    assert "sent back" in shop.cli("accept", "2", exits=20).stderr
    shop.cli("retry", "2"), shop.json("work", "--drain"), shop.cli("accept", "2")
    assert files(shop, "main") == {"a2", "b", "kept"}


def test_blockers_that_conflict_start_nothing_and_say_where(shop):
    shop.add(description="echo 1 > same; finish done a"), shop.add(description="echo 2 > same; finish done b")
    shop.add(description="finish done c", after=["1", "2"])
    assert "blockers 1 and 2 conflict in same" in shop.cli("work", "--drain").stderr
    assert shop.item("3").status == "ready"


def test_a_cycle_is_refused_by_name(shop):
    shop.chain(a=(), b="a", c="b")
    with closing(sqlite3.connect(shop.state / "tracker.sqlite3", isolation_level=None)) as tracker:
        tracker.execute("INSERT INTO blockers VALUES (1, 3)")  # as another tracker may allow
    for command, exits in ((("work", "--drain"), 0), (("run", "1"), 2), (("mission", "create", "M", "1"), 2)):
        assert "1 waits for 3" in shop.cli(*command, exits=exits).stderr


def test_items_that_name_the_same_file_take_turns_and_others_do_not_wait(shop):
    shop.settings["concurrency"] = 3
    alone = 'mkdir "$SHOP/busy" && {}; rmdir "$SHOP/busy" && touch a && finish done a'
    shop.add(
        description=alone.format('until [ -e "$SHOP/third" ]; do sleep 0.05; done'), files=("src/app.py",)
    )
    shop.add(description=alone.format("true"), files=("`src/`: all of it",))
    shop.add(description='touch "$SHOP/third" c; finish done c', files=("docs/a.md",))
    records = {record["item_id"]: record for record in shop.json("work", "--drain")}
    assert {record["disposition"] for record in records.values()} == {"done"}
    assert records["2"]["started_at"] >= records["1"]["ended_at"]


def test_what_a_maintainer_took_out_of_a_foundation_does_not_come_back_with_its_dependent(shop):
    shop.add(description="echo 1 > a; touch unwanted; finish done a")
    shop.add(description="echo 2 > a; finish done b", after=["1"])
    first, _ = shop.json("work", "--drain")
    shop.git("switch", "-q", first["branch"]), shop.git("rm", "-q", "unwanted")
    shop.git("commit", "-q", "--amend", "--no-edit"), shop.git("switch", "-q", "main")
    shop.cli("accept", "1")
    assert [reply["id"] for reply in shop.json("accept", "--verified")] == ["2"]
    assert shop.read("main", "a") == "2" and "unwanted" not in shop.git("log", "--name-only", "main")


def test_work_that_nobody_accepted_does_not_get_in_from_further_down(shop):
    shop.chain(a=(), b="a", c="b")
    shop.json("work", "--drain"), shop.cli("move", "1", "cancelled"), shop.cli("move", "2", "done")
    assert "stacked on item 1, 2" in shop.cli("accept", "3", exits=20).stderr and not files(shop, "main")
