"""Missions, by the installed command. Between them, these tests reach every state."""

import signal
import sqlite3
from contextlib import closing

import pytest

from dispatcher.database import sha3
from tests.shop import commit, eventually, hook

DIAMOND = {"a": (), "b": "a", "c": "a", "d": "bc", "e": "d"}
START = ["CREATED", "CONTRACTING", "PLANNING", "READY", "RUNNING"]
HANG = 'touch {0} "$SHOP/started"; [ -e "$SHOP/go" ] || sleep 600; finish done {0}'


@pytest.fixture(autouse=True)
def _green(shop):
    shop.project["gate"] = "test ! -e broken"
    shop.obey_descriptions(repair='. "$SHOP/repair"')


def create(shop, *arguments, exits=0):
    return shop.json("mission", "create", "The feature", *arguments, exits=exits)


def show(shop):
    return shop.json("mission", "show", "m1")


def states(shop):
    return [move["state"] for move in show(shop)["history"]]


def drain(shop, exits=0):
    return [record["item_id"] for record in shop.json("work", "--drain", exits=exits)]


def test_a_diamond_of_five_is_completed_in_one_drain_and_is_one_decision(shop):
    shop.settings["concurrency"] = 2
    shop.chain(**DIAMOND)
    made = create(shop, *"54321", "--gate", "cat a b c d e")
    assert made["state"] == "READY" and [item["depth"] for item in made["items"]] == [0, 1, 1, 2, 3]
    assert {gap["condition"] for gap in made["missing"]} == {"state", "receipt", "item"}

    assert sorted(drain(shop)) == list("12345")
    mission = show(shop)
    assert states(shop) == [*START, "VERIFYING", "COMPLETED"] and mission["missing"] == []
    assert (
        mission["branch"] == "mission/m1-the-feature"
        and shop.git("rev-parse", mission["branch"]) == mission["commit"]
    )
    (row,) = shop.json("review")
    assert (row["id"], row["group"], row["parts"], row["diffstat"]["files"]) == (
        "m1",
        "verified",
        list("13245"),
        5,
    )
    assert (
        "· · 4" in shop.cli("review", "m1").stdout
        and shop.json("verify", "m1")["commit"] == mission["commit"]
    )

    branches = shop.branches()
    shop.cli("discard", "m1")
    assert not shop.branches() and shop.json("review") == []
    shop.cli("restore", "m1")
    assert shop.branches() == branches
    commit(shop.repo, {"other": ""})
    assert [reply["id"] for reply in shop.json("accept", "--verified")] == ["m1"]
    assert {item["status"] for item in shop.json("list")} == {"done"} and not shop.branches()
    assert all((shop.repo / name).exists() for name in (*DIAMOND, "other"))


@pytest.mark.parametrize(
    ("second", "gate", "repair"),
    [
        ("touch b", "! ls a b || test -e glue", "touch glue"),
        ("echo b > a", "true", "echo both > a"),
    ],
)
def test_parts_that_fail_or_conflict_together_are_repaired(shop, second, gate, repair):
    shop.add(description="echo a > a; finish done a"), shop.add(description=f"{second}; finish done b")
    # The first repair only claims to be one.
    (shop.root / "repair").write_text(
        f'grep -q "## Attempt 1" "$DISPATCHER_BRIEF" && {repair}; touch x; finish done r'
    )
    create(shop, "1", "2", "--gate", gate)
    assert drain(shop) == ["1", "2", "m1", "m1"]
    assert states(shop) == [*START, *["VERIFYING", "RECOVERING"] * 2, "VERIFYING", "COMPLETED"]
    assert [item["id"] for item in shop.json("list")] == ["1", "2"]
    shop.cli("accept", "m1")
    assert not shop.branches() and "<<<" not in (shop.repo / "a").read_text()


def test_repairs_are_bounded_and_a_failed_mission_leaves_its_parts_to_review(shop):
    shop.chain(a=(), b=())
    (shop.root / "repair").write_text("touch tried; finish failed no")
    create(shop, "1", "2", "--gate", "echo no luck; false", "--max-repairs", "1")
    assert drain(shop) == ["1", "2", "m1"]
    mission = show(shop)
    assert mission["state"] == "FAILED" and "no luck" in mission["reason"] and mission["branch"] is None
    assert shop.read(mission["repairs"][0]["branch"], "tried") == ""
    assert [row["id"] for row in shop.json("review")] == ["1", "2"] and shop.json(
        "accept", "--verified"
    ) == []


def test_it_waits_for_a_mandatory_item_and_goes_on_without_an_optional_one(shop):
    shop.add(description='touch a; [ -e "$SHOP/go" ] && finish done a || finish blocked which')
    shop.add(description="touch b; finish failed no"), shop.add(description="touch c; finish done c")
    create(shop, "1", "3", "--optional", "2")
    drain(shop)
    (gap,) = (gap for gap in show(shop)["missing"] if gap["condition"] == "item")
    assert show(shop)["state"] == "WAITING" and "dispatcher review 1" in gap["remedy"]
    assert shop.json("accept", "--verified") == []

    (shop.root / "go").touch(), shop.cli("retry", "1"), drain(shop)
    assert states(shop) == [*START, "WAITING", "RUNNING", "VERIFYING", "COMPLETED"]
    assert [(row["id"], row["parts"]) for row in shop.json("review")] == [("m1", ["1", "3"]), ("2", [])]


@pytest.mark.parametrize("command", [("retry", "2"), ("move", "2", "cancelled")])
def test_a_part_that_is_set_aside_breaks_up_a_completed_mission(shop, command):
    shop.chain(a=(), b=())
    create(shop, "1", "2"), drain(shop), shop.cli(*command)
    assert [row["id"] for row in shop.json("review")] == ["1"]
    assert "sent back" in shop.cli("accept", "m1", exits=2).stderr


def test_a_pause_stops_its_run_and_the_work_goes_on_after_resume(shop):
    shop.add(description=HANG.format("a"))
    create(shop, "1")
    working = shop.start("work", "--drain")
    eventually((shop.root / "started").exists)
    shop.cli("mission", "pause", "m1"), shop.wait(working)
    assert (
        drain(shop) == [] and "PAUSED" in shop.cli("run", "1", exits=2).stderr and len(shop.branches()) == 1
    )
    assert "m1 is PAUSED" in shop.cli("status").stdout
    assert [mission["id"] for mission in shop.json("status")["stopped_missions"]] == ["m1"]
    (shop.root / "go").touch(), shop.cli("mission", "resume", "m1"), drain(shop)
    assert states(shop) == [*START, "PAUSED", *START[1:], "VERIFYING", "COMPLETED"]


def test_cancelling_keeps_the_work_and_lets_no_item_run_unbound(shop):
    shop.add(description=HANG.format("a")), shop.add(description="touch b; finish done b")
    create(shop, "1", "2")
    working = shop.start("work", "--drain")
    eventually((shop.root / "started").exists)
    assert shop.json("mission", "cancel", "m1")["state"] == "ABORTED"
    shop.wait(working)
    assert [item["status"] for item in shop.json("list")] == ["waiting"] * 2 and len(shop.branches()) == 1
    assert "ABORTED" in shop.cli("mission", "resume", "m1", exits=2).stderr


def test_a_cancellation_waits_for_an_unknown_effect(shop):
    shop.chain(a=())
    create(shop, "1")
    refusing = hook(shop.repo / ".git", "pre-receive", "exit 1")
    drain(shop)
    assert shop.json("mission", "cancel", "m1")["state"] == "RECONCILING"
    refusing.unlink(), drain(shop)
    assert states(shop)[-3:] == ["CANCELING", "RECONCILING", "ABORTED"] and len(shop.branches()) == 1


def test_old_evidence_and_the_kill_switch_hold_it_back_until_it_is_verified_again(shop):
    shop.chain(a=())
    create(shop, "1", "--gate", f"echo >> {shop.out}")
    refusing = hook(shop.repo / ".git", "update", "case $1 in *mission*) exit 1; esac")
    drain(shop, exits=1), drain(shop, exits=1)
    assert shop.out.read_text() == "\n"
    with closing(sqlite3.connect(shop.state / "ledger.sqlite3", isolation_level=None)) as ledger:
        ledger.create_function("sha3", 1, sha3)
        ledger.execute("UPDATE mission_evidence SET seal = 'torn'")
    shop.cli("pause")
    assert {gap["condition"] for gap in show(shop)["missing"]} == {"hash", "effect", "kill_switch"}
    assert "Remedy: `dispatcher resume`" in shop.cli("mission", "show", "m1").stdout
    refusing.unlink(), drain(shop)
    assert show(shop)["state"] == "VERIFYING"
    shop.cli("resume"), drain(shop)
    assert show(shop)["state"] == "COMPLETED" and shop.out.read_text() == "\n\n"


def test_a_kill_during_the_missions_gate_loses_nothing(shop):
    shop.chain(a=(), b=())
    create(shop, "1", "2", "--gate", f"test -e {shop.out} || {{ touch {shop.out}; sleep 600; }}")
    working = shop.start("work")
    eventually(shop.out.exists)
    working.kill(), shop.wait(working, exits=-signal.SIGKILL)
    assert drain(shop) == [] and show(shop)["state"] == "COMPLETED" and not shop.worktrees()


def test_narrowing_is_at_once_and_widening_waits_for_approval_of_that_very_contract(shop):
    shop.add(description=HANG.format("a"))
    first = create(shop, "1")["digest"]
    working = shop.start("work", "--drain")
    eventually((shop.root / "started").exists)
    narrowed = shop.json("mission", "amend", "m1", "--constraint", "environment=staging", exits=10)
    shop.wait(working), (shop.root / "go").touch()
    assert narrowed["digest"] != first and "environment" in show(shop)["reason"] and drain(shop) == []

    widened = shop.json("mission", "amend", "m1", "--lift", "environment")
    assert (widened["state"], widened["digest"], drain(shop)) == ("AWAITING_APPROVAL", first, [])
    shop.cli("mission", "approve", "m1", "--digest", narrowed["digest"], exits=2)
    assert shop.json("mission", "approve", "m1", "--digest", first[:12])["approved_by"]
    assert shop.json("mission", "amend", "m1", "--max-repairs", "0")["approved_by"] is None
    assert drain(shop) == ["1"] and show(shop)["state"] == "COMPLETED"


def test_an_unknown_constraint_blocks(shop):
    shop.chain(a=())
    assert (
        "Did you mean no_source_deletion?"
        in create(shop, "1", "--constraint", "no_deletion", exits=10)["reason"]
    )
    assert drain(shop) == [] and "BLOCKED" in shop.cli("run", "1", exits=2).stderr
    shop.project["constraints"] = {"max_spend_micros": 1.5}
    assert (
        "projects.quiz.constraints: max_spend_micros must be" in shop.cli("work", "--drain", exits=2).stderr
    )


def test_a_mission_takes_only_free_items_of_one_project(shop):
    shop.settings["projects"]["other"] = shop.project
    shop.add(project="quiz"), shop.add(project="other")
    for items, said in ((["1", "2"], "one project"), (["9"], "no item"), ([], "needs a title and items")):
        assert said in shop.cli("mission", "create", "M", *items, exits=2).stderr
    create(shop, "1")
    assert "already in mission m1" in shop.cli("mission", "create", "M", "1", exits=2).stderr
    assert [mission["id"] for mission in shop.json("mission", "list")] == ["m1"]


def test_a_repair_is_still_to_be_decided_when_its_parts_have_been_accepted(shop):
    shop.chain(a=(), b=())
    (shop.root / "repair").write_text("touch glue; finish done glued")
    drain(shop), shop.cli("accept", "1", "2"), create(shop, "1", "2", "--gate", "test -e glue"), drain(shop)
    shop.cli("discard", "m1")
    assert shop.json("review") == [] and not shop.branches()
    shop.cli("restore", "m1"), shop.cli("accept", "--verified")
    assert (shop.repo / "glue").exists() and shop.json("review") == [] and not shop.branches()
    assert shop.json("show", "m1")["item"]["status"] == "done"


def test_a_mission_that_is_squashed_by_hand_leaves_the_inbox(shop):
    (
        shop.add(description="echo 1 > a; finish done a"),
        shop.add(description="echo 2 > a; finish done b", after=["1"]),
    )
    create(shop, "1", "2"), drain(shop)
    shop.git("merge", "--squash", show(shop)["branch"]), shop.git("commit", "-qm", "The feature")
    assert shop.json("review") == [] and {item["status"] for item in shop.json("list")} == {"done"}


def test_a_part_that_is_discarded_during_the_gate_is_not_in_the_whole(shop):
    shop.chain(a=(), b=())
    wait = f"touch {shop.out}; until [ -e {shop.root}/go ]; do sleep 0.05; done"
    create(shop, "1", "--optional", "2", "--gate", wait)
    working = shop.start("work", "--drain")
    eventually(shop.out.exists)
    shop.cli("discard", "2"), (shop.root / "go").touch(), shop.wait(working)
    assert "b" not in shop.git("ls-tree", "--name-only", show(shop)["branch"]).split()


def test_its_constraints_outlast_it_until_the_item_joins_another(shop):
    shop.project["production"] = True
    shop.chain(a=())
    create(shop, "1", "--constraint", "no_production_writes")
    drain(shop), shop.cli("retry", "1"), drain(shop)
    assert "until it joins another" in shop.cli("accept", "1", exits=20).stderr
    create(shop, "1"), shop.cli("accept", "1")
