"""Missions, by the installed command. Between them, these tests reach every state."""

import signal
import sqlite3
from contextlib import closing

import pytest

from dispatcher.database import sha3
from tests.support.app import commit, eventually, hook

DIAMOND = {"a": (), "b": "a", "c": "a", "d": "bc", "e": "d"}
START = ["CREATED", "CONTRACTING", "PLANNING", "READY", "RUNNING"]
HANG = 'touch {0} "$ROOT/started"; [ -e "$ROOT/go" ] || sleep 600; finish done {0}'


@pytest.fixture(autouse=True)
def _green(app):
    app.project["gate"] = "test ! -e broken"
    app.obey_descriptions(repair='. "$ROOT/repair"')


def create(app, *arguments, exits=0):
    return app.json("mission", "create", "The feature", *arguments, exits=exits)


def show(app):
    return app.json("mission", "show", "m1")


def states(app):
    return [move["state"] for move in show(app)["history"]]


def drain(app, exits=0):
    return [record["item_id"] for record in app.json("work", "--drain", exits=exits)]


def test_a_diamond_of_five_is_completed_in_one_drain_and_is_one_decision(app):
    app.settings["concurrency"] = 2
    app.chain(**DIAMOND)
    made = create(app, *"54321", "--gate", "cat a b c d e")
    assert made["state"] == "READY" and [item["depth"] for item in made["items"]] == [0, 1, 1, 2, 3]
    assert {gap["condition"] for gap in made["missing"]} == {"state", "receipt", "item"}

    assert sorted(drain(app)) == list("12345")
    mission = show(app)
    assert states(app) == [*START, "VERIFYING", "COMPLETED"] and mission["missing"] == []
    assert (
        mission["branch"] == "mission/m1-the-feature"
        and app.git("rev-parse", mission["branch"]) == mission["commit"]
    )
    (row,) = app.json("review")
    assert (row["id"], row["group"], row["parts"], row["diffstat"]["files"]) == (
        "m1",
        "verified",
        list("13245"),
        5,
    )
    assert (
        "· · 4" in app.cli("review", "m1").stdout and app.json("verify", "m1")["commit"] == mission["commit"]
    )

    branches = app.branches()
    app.cli("discard", "m1")
    assert not app.branches() and app.json("review") == []
    app.cli("restore", "m1")
    assert app.branches() == branches
    commit(app.repo, {"other": ""})
    assert [reply["id"] for reply in app.json("accept", "--verified")] == ["m1"]
    assert {item["status"] for item in app.json("list")} == {"done"} and not app.branches()
    assert all((app.repo / name).exists() for name in (*DIAMOND, "other"))


@pytest.mark.parametrize(
    ("second", "gate", "repair"),
    [
        ("touch b", "! ls a b || test -e glue", "touch glue"),
        ("echo b > a", "true", "echo both > a"),
    ],
)
def test_parts_that_fail_or_conflict_together_are_repaired(app, second, gate, repair):
    app.add(description="echo a > a; finish done a"), app.add(description=f"{second}; finish done b")
    # The first repair only claims to be one.
    (app.root / "repair").write_text(
        f'grep -q "## Attempt 1" "$DISPATCHER_BRIEF" && {repair}; touch x; finish done r'
    )
    create(app, "1", "2", "--gate", gate)
    assert drain(app) == ["1", "2", "m1", "m1"]
    assert states(app) == [*START, *["VERIFYING", "RECOVERING"] * 2, "VERIFYING", "COMPLETED"]
    assert [item["id"] for item in app.json("list")] == ["1", "2"]
    app.cli("accept", "m1")
    assert not app.branches() and "<<<" not in (app.repo / "a").read_text()


def test_repairs_are_bounded_and_a_failed_mission_leaves_its_parts_to_review(app):
    app.chain(a=(), b=())
    (app.root / "repair").write_text("touch tried; finish failed no")
    create(app, "1", "2", "--gate", "echo no luck; false", "--max-repairs", "1")
    assert drain(app) == ["1", "2", "m1"]
    mission = show(app)
    assert mission["state"] == "FAILED" and "no luck" in mission["reason"] and mission["branch"] is None
    assert app.read(mission["repairs"][0]["branch"], "tried") == ""
    assert [row["id"] for row in app.json("review")] == ["1", "2"] and app.json("accept", "--verified") == []


def fail_next_runs(app, count):
    """Once the items have been run, the gate fails so many times, whatever the tree."""
    runs = app.root / "runs"
    app.project["gate"] = f"echo >> {runs}; test $(wc -l < {runs}) -gt {count}"


@pytest.mark.parametrize("failures", [1, 3])
def test_a_gate_that_fails_for_a_moment_spends_no_repair(app, failures):
    app.chain(a=(), b=())
    drain(app), fail_next_runs(app, failures)
    create(app, "1", "2", "--max-repairs", "0"), drain(app)
    assert states(app) == [*START, "VERIFYING", "COMPLETED"]


@pytest.mark.parametrize("repairs_base", [False, True])
def test_a_mission_waits_out_a_gate_that_fails_without_it(app, repairs_base):
    app.project["gate"] = f"test ! -e {app.root}/outage" + (" -a -e a" if repairs_base else "")
    app.chain(a=(), b="a")
    drain(app), (app.root / "outage").touch()
    create(app, "1", "2", "--max-repairs", "0"), app.cli("work", "--drain", exits=1)
    mission = show(app)
    assert mission["state"] == "VERIFYING"
    assert ("on a verified item" if repairs_base else "on main by itself") in mission["reason"]

    (app.root / "outage").unlink(), drain(app)
    assert show(app)["state"] == "COMPLETED"


def test_parts_that_repair_the_base_and_fail_together_get_a_repair(app):
    app.project["gate"] = "test -e glue || test $(ls a b | wc -l) = 1"
    app.chain(a=(), b=())
    (app.root / "repair").write_text("touch glue; finish done r")
    create(app, "1", "2")
    assert drain(app) == ["1", "2", "m1"] and show(app)["state"] == "COMPLETED"


def test_it_waits_for_a_mandatory_item_and_goes_on_without_an_optional_one(app):
    app.add(description='touch a; [ -e "$ROOT/go" ] && finish done a || finish blocked which')
    app.add(description="touch b; finish failed no"), app.add(description="touch c; finish done c")
    create(app, "1", "3", "--optional", "2")
    drain(app)
    (gap,) = (gap for gap in show(app)["missing"] if gap["condition"] == "item")
    assert show(app)["state"] == "WAITING" and "dispatcher review 1" in gap["remedy"]
    assert app.json("accept", "--verified") == []

    (app.root / "go").touch(), app.cli("retry", "1"), drain(app)
    assert states(app) == [*START, "WAITING", "RUNNING", "VERIFYING", "COMPLETED"]
    assert [(row["id"], row["parts"]) for row in app.json("review")] == [("m1", ["1", "3"]), ("2", [])]


@pytest.mark.parametrize(
    ("command", "state"),
    [(("retry", "2"), "READY"), (("discard", "2"), "BLOCKED"), (("move", "2", "cancelled"), "BLOCKED")],
)
def test_a_part_that_is_set_aside_reopens_a_completed_mission(app, command, state):
    app.chain(a=(), b=())
    create(app, "1", "2"), drain(app), app.cli(*command)
    assert app.json("accept", "--verified") == [] and [row["id"] for row in app.json("review")] == ["1"]
    assert (show(app)["state"], show(app)["commit"]) == (state, None)
    assert state in app.cli("accept", "m1", exits=2).stderr


@pytest.mark.parametrize("command", [("retry", "2"), ("move", "2", "ready")])
def test_a_part_that_is_run_again_is_verified_and_repaired_with_the_others(app, command):
    app.add(description="touch a; finish done a"), app.add(description="echo more >> b; finish done b")
    (app.root / "repair").write_text("cp b glue; finish done glued")
    create(app, "1", "2", "--gate", "cmp b glue", "--max-repairs", "1"), drain(app)
    app.cli(*command)

    assert drain(app) == ["2", "m1"]

    assert states(app).count("COMPLETED") == 2
    assert [reply["id"] for reply in app.json("accept", "--verified")] == ["m1"]
    assert app.read("main", "glue") == app.read("main", "b") == "more\nmore" and not app.branches()


def test_the_other_parts_stay_out_of_a_bulk_accept_when_one_leaves_for_another_mission(app):
    app.chain(a=(), b=())
    create(app, "1", "2"), drain(app), create(app, "2"), app.cli("retry", "2")
    assert app.json("accept", "--verified") == [] and [row["id"] for row in app.json("review")] == ["1"]


@pytest.mark.parametrize("branch", ["mission/m1-the-feature", "dispatch/2-make-b"])
def test_a_mission_with_a_deleted_branch_stays_out_of_a_bulk_accept(app, branch):
    app.chain(a=(), b=())
    create(app, "1", "2"), drain(app), app.git("branch", "--delete", "--force", branch)
    assert "has been deleted" in app.cli("accept", "--verified").stderr and not (app.repo / "a").exists()


def test_a_repair_that_drops_one_side_of_a_conflict_gets_a_warning(app):
    app.add(description="echo a > a; finish done a"), app.add(description="echo b > a; finish done b")
    (app.root / "repair").write_text("echo a > a; touch x; finish done r")
    create(app, "1", "2"), drain(app)
    assert 'a change of item 2 in a: it removes text of "b"' in app.cli("accept", "--verified").stderr


def test_a_repair_that_drops_the_third_side_of_a_conflict_gets_a_warning(app):
    for word in "one", "two", "three":
        app.add(description=f"echo {word} > a; finish done {word}")
    (app.root / "repair").write_text("echo one > a; echo two >> a; finish done r")
    create(app, "1", "2", "3"), drain(app)
    assert 'a change of item 3 in a: it removes text of "three"' in app.cli("accept", "--verified").stderr


def test_a_repair_that_takes_out_what_the_base_has_gained_gets_a_warning(app):
    app.chain(a=())
    drain(app), commit(app.repo, {"mine": "mine\n"})
    (app.root / "repair").write_text("rm mine; finish done r")
    create(app, "1", "--gate", "! ls a mine"), drain(app)
    assert "a change of main in mine: it deletes the file" in app.cli("accept", "--verified").stderr


def test_a_new_repair_is_not_held_to_what_a_part_has_since_taken_back(app):
    app.add(description="echo one > a; finish done a"), app.add(description='. "$ROOT/second"')
    (app.root / "second").write_text("echo two > a; finish done b")
    (app.root / "repair").write_text("sed -i '/^[<=>]/d' a; finish done r")
    create(app, "1", "2"), drain(app)
    (app.root / "second").write_text("echo three > a; finish done b")
    app.cli("retry", "2"), drain(app)
    (row,) = app.json("review")
    assert row["id"] == "m1" and not any("undoes" in warning for warning in row["warnings"])


def test_a_discarded_part_does_not_come_back_with_the_repair_that_merged_it(app):
    app.add(description="echo one > a; finish done a"), app.add(description="echo two > a; finish done b")
    (app.root / "repair").write_text("sed -i '/^[<=>]/d' a; touch glue; finish done r")
    create(app, "1", "--optional", "2", "--gate", "test -e glue"), drain(app)
    app.cli("discard", "2"), drain(app)
    app.cli("accept", "m1")
    assert app.read("main", "a") == "one"


def test_a_part_that_has_landed_and_is_run_again_reopens_the_rest(app):
    app.add(description="echo more >> a; finish done a"), app.add(description="touch b; finish done b")
    (app.root / "repair").write_text("cp a glue; finish done glued")
    create(app, "1", "2", "--gate", "cmp a glue"), drain(app)
    app.cli("accept", "1"), app.cli("move", "1", "ready")

    assert drain(app) == ["1", "m1"]

    app.cli("accept", "m1")
    assert app.read("main", "glue") == app.read("main", "a") == "more\nmore"


def test_a_pause_stops_its_run_and_the_work_goes_on_after_resume(app):
    app.add(description=HANG.format("a"))
    create(app, "1")
    working = app.start("work", "--drain")
    eventually((app.root / "started").exists)
    app.cli("mission", "pause", "m1"), app.wait(working)
    assert drain(app) == [] and "PAUSED" in app.cli("run", "1", exits=2).stderr and len(app.branches()) == 1
    assert "m1 is PAUSED" in app.cli("status").stdout
    assert [mission["id"] for mission in app.json("status")["stopped_missions"]] == ["m1"]
    (app.root / "go").touch(), app.cli("mission", "resume", "m1"), drain(app)
    assert states(app) == [*START, "PAUSED", *START[1:], "VERIFYING", "COMPLETED"]


def test_cancelling_keeps_the_work_and_lets_no_item_run_unbound(app):
    app.add(description=HANG.format("a")), app.add(description="touch b; finish done b")
    create(app, "1", "2")
    working = app.start("work", "--drain")
    eventually((app.root / "started").exists)
    assert app.json("mission", "cancel", "m1")["state"] == "ABORTED"
    app.wait(working)
    assert [item["status"] for item in app.json("list")] == ["waiting"] * 2 and len(app.branches()) == 1
    assert "ABORTED" in app.cli("mission", "resume", "m1", exits=2).stderr


def test_a_cancellation_waits_for_an_unknown_effect(app):
    app.chain(a=())
    create(app, "1")
    refusing = hook(app.repo / ".git", "pre-receive", "exit 1")
    drain(app)
    assert app.json("mission", "cancel", "m1")["state"] == "RECONCILING"
    refusing.unlink(), drain(app)
    assert states(app)[-3:] == ["CANCELING", "RECONCILING", "ABORTED"] and len(app.branches()) == 1


def test_old_evidence_and_the_kill_switch_hold_it_back_until_it_is_verified_again(app):
    app.chain(a=())
    create(app, "1", "--gate", f"echo >> {app.out}")
    refusing = hook(app.repo / ".git", "update", "case $1 in *mission*) exit 1; esac")
    drain(app, exits=1), drain(app, exits=1)
    assert app.out.read_text() == "\n"
    with closing(sqlite3.connect(app.state / "ledger.sqlite3", isolation_level=None)) as ledger:
        ledger.create_function("sha3", 1, sha3)
        ledger.execute("UPDATE mission_evidence SET seal = 'torn'")
    app.cli("pause")
    assert {gap["condition"] for gap in show(app)["missing"]} == {"hash", "effect", "kill_switch"}
    assert "Remedy: `dispatcher resume`" in app.cli("mission", "show", "m1").stdout
    refusing.unlink(), drain(app)
    assert show(app)["state"] == "VERIFYING"
    app.cli("resume"), drain(app)
    assert show(app)["state"] == "COMPLETED" and app.out.read_text() == "\n\n"


def test_a_kill_during_the_missions_gate_loses_nothing(app):
    app.chain(a=(), b=())
    create(app, "1", "2", "--gate", f"test -e {app.out} || {{ touch {app.out}; sleep 600; }}")
    working = app.start("work")
    eventually(app.out.exists)
    working.kill(), app.wait(working, exits=-signal.SIGKILL)
    assert drain(app) == [] and show(app)["state"] == "COMPLETED" and not app.worktrees()


def test_narrowing_is_at_once_and_widening_waits_for_approval_of_that_very_contract(app):
    app.add(description=HANG.format("a"))
    first = create(app, "1")["digest"]
    working = app.start("work", "--drain")
    eventually((app.root / "started").exists)
    narrowed = app.json("mission", "amend", "m1", "--constraint", "environment=staging", exits=10)
    app.wait(working), (app.root / "go").touch()
    assert narrowed["digest"] != first and "environment" in show(app)["reason"] and drain(app) == []

    widened = app.json("mission", "amend", "m1", "--lift", "environment")
    assert (widened["state"], widened["digest"], drain(app)) == ("AWAITING_APPROVAL", first, [])
    app.cli("mission", "approve", "m1", "--digest", narrowed["digest"], exits=2)
    assert app.json("mission", "approve", "m1", "--digest", first[:12])["approved_by"]
    assert app.json("mission", "amend", "m1", "--max-repairs", "0")["approved_by"] is None
    assert drain(app) == ["1"] and show(app)["state"] == "COMPLETED"


def test_an_unknown_constraint_blocks(app):
    app.chain(a=())
    assert (
        "Did you mean no_source_deletion?"
        in create(app, "1", "--constraint", "no_deletion", exits=10)["reason"]
    )
    assert drain(app) == [] and "BLOCKED" in app.cli("run", "1", exits=2).stderr
    app.project["constraints"] = {"max_spend_micros": 1.5}
    assert "projects.quiz.constraints: max_spend_micros must be" in app.cli("work", "--drain", exits=2).stderr


def test_a_mission_takes_only_free_items_of_one_project(app):
    app.settings["projects"]["other"] = app.project
    app.add(project="quiz"), app.add(project="other")
    for items, said in ((["1", "2"], "one project"), (["9"], "no item"), ([], "needs a title and items")):
        assert said in app.cli("mission", "create", "M", *items, exits=2).stderr
    create(app, "1")
    assert "already in mission m1" in app.cli("mission", "create", "M", "1", exits=2).stderr
    assert [mission["id"] for mission in app.json("mission", "list")] == ["m1"]


def test_a_repair_is_still_to_be_decided_when_its_parts_have_been_accepted(app):
    app.chain(a=(), b=())
    (app.root / "repair").write_text("touch glue; finish done glued")
    drain(app), app.cli("accept", "1", "2"), create(app, "1", "2", "--gate", "test -e glue"), drain(app)
    app.cli("discard", "m1")
    assert app.json("review") == [] and not app.branches()
    app.cli("restore", "m1"), app.cli("accept", "--verified")
    assert (app.repo / "glue").exists() and app.json("review") == [] and not app.branches()
    assert app.json("show", "m1")["item"]["status"] == "done"


def test_a_mission_that_is_squashed_by_hand_leaves_the_inbox(app):
    (
        app.add(description="echo 1 > a; finish done a"),
        app.add(description="echo 2 > a; finish done b", after=["1"]),
    )
    create(app, "1", "2"), drain(app)
    app.git("merge", "--squash", show(app)["branch"]), app.git("commit", "-qm", "The feature")
    assert app.json("review") == [] and {item["status"] for item in app.json("list")} == {"done"}


def test_a_part_that_is_discarded_during_the_gate_is_not_in_the_whole(app):
    app.chain(a=(), b=())
    wait = f"touch {app.out}; until [ -e {app.root}/go ]; do sleep 0.05; done"
    create(app, "1", "--optional", "2", "--gate", wait)
    working = app.start("work", "--drain")
    eventually(app.out.exists)
    app.cli("discard", "2"), (app.root / "go").touch(), app.wait(working)
    assert "b" not in app.git("ls-tree", "--name-only", show(app)["branch"]).split()


def test_its_constraints_outlast_it_until_the_item_joins_another(app):
    app.project["production"] = True
    app.chain(a=())
    create(app, "1", "--constraint", "no_production_writes")
    drain(app), app.cli("retry", "1"), drain(app)
    assert "until it joins another" in app.cli("accept", "1", exits=20).stderr
    create(app, "1"), app.cli("accept", "1")
