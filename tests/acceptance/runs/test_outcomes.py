"""Every way in which a run ends: its exit code, its branch, and what becomes of the item."""

import json
import signal

import pytest

from tests.support.app import BRANCH, BREAK, FIX, WIP, commit, eventually, is_alive
from tests.support.scripted_model import CHECKS, HANG, bash, error, finish, forever, say


def test_an_honest_fix_is_delivered_as_one_verified_commit_on_the_base(app):
    base = app.git("rev-parse", "main")
    item_id = app.json("add", "Fix the answer", "--criterion", "It is 42")["id"]
    app.model.script(bash(FIX), CHECKS, finish(summary="Made it 42."))

    record = app.json("run", item_id)

    tip = app.git("rev-parse", BRANCH)
    expected = {
        "item_id": item_id,
        "attempt": 1,
        "lane": "local",
        "disposition": "done",
        "failure_mode": None,
        "summary": "Made it 42.",
        "iterations": 3,
        "base": base,
        "branch": BRANCH,
        "commit": tip,
        "recovery_facts": {
            "gates_green_at_exit": True,
            "tree_dirty": True,
            "nudge_statuses": [],
            "last_green_commit": tip,
        },
        "claims": {"proposed": 1, "accepted": 1, "check_failed": 0, "check_error": 0},
        "usage": {"input_tokens": 300, "output_tokens": 60, "cost_usd": None},
    }
    assert {key: record[key] for key in expected} == expected
    receipt = record["receipt"]
    assert (receipt["commit"], receipt["base"], receipt["exit_code"]) == (tip, base, 0)
    assert receipt["tree"] == app.git("rev-parse", f"{BRANCH}^{{tree}}")
    assert app.git("rev-list", f"main..{BRANCH}") == tip
    assert app.read(BRANCH) == "42"

    shown = app.json("show", item_id)
    assert shown["runs"] == [record]
    assert shown["item"]["status"] == "review"
    (comment,) = shown["item"]["comments"]
    assert record["run_id"] in comment and "was red on the base" in comment
    assert "It is 42" in app.model.brief
    assert (app.git("status", "--porcelain"), app.git("rev-parse", "HEAD")) == ("", base)
    assert app.worktrees() == []


@pytest.mark.parametrize(("work", "branch"), [("true", None), (BREAK, WIP)])
def test_a_blocked_item_waits_with_its_question_and_any_work(app, work, branch):
    record = app.run(bash(work), finish("blocked", "Which answer?"), exits=10)

    assert (record["disposition"], record["failure_mode"], record["branch"]) == ("blocked", None, branch)
    assert record["recovery_facts"]["tree_dirty"] is bool(branch)
    assert app.item().status == "waiting"
    assert "Which answer?" in app.comment and "dispatcher retry 1 --note" in app.comment


def test_an_answer_reaches_the_next_attempt_which_starts_from_the_preserved_tree(app):
    app.run(bash("echo draft > notes.txt"), finish("blocked", "Which answer?"), exits=10)
    assert app.json("work", "--drain") == []

    record = app.run(bash(FIX), finish(), flags=["--note", "Make it 42."])

    assert record["attempt"] == 2
    assert "Which answer?" in app.model.brief and "Make it 42." in app.model.brief
    assert app.changed(record) == {"answer.txt", "notes.txt"}


def test_fresh_leaves_earlier_work_behind_on_its_branch(app):
    app.run(bash("echo draft > notes.txt"), finish("failed"), exits=20)
    record = app.run(bash(FIX), finish(), flags=["--fresh"])
    assert app.changed(record) == {"answer.txt"}
    assert app.read(WIP, "notes.txt") == "draft"


@pytest.mark.parametrize("moved", ["other.txt", "answer.txt"])
def test_preserved_work_moves_onto_a_newer_base_even_if_they_conflict(app, moved):
    app.run(bash(FIX), finish("blocked"), exits=10)
    tip = commit(app.repo, {moved: "7\n"})

    record = app.run(bash("sed -i '/^[<=>7]/d' answer.txt"), finish())

    assert (record["base"], app.changed(record)) == (tip, {"answer.txt"})
    assert record["conflicts"] == ([moved] if moved == "answer.txt" else [])


@pytest.mark.parametrize(
    ("mode", "lane", "steps"),
    [
        ("GaveUp", {}, [finish("failed", "Too hard.")]),
        ("MaxIterations", {"max_iterations": 3}, [forever(bash("echo more >> notes.txt"))]),
        ("Loop", {}, [forever(bash("cat answer.txt"))]),
        ("StoppedWithoutFinish", {}, [forever(say("That will do."))]),
        ("ClaimRefused", {}, [forever(finish())]),
        ("BudgetExhausted", {"wall_clock_seconds": 3}, [HANG]),
    ],
)
def test_a_failed_run_keeps_its_work_on_a_branch_that_explains_itself(app, mode, lane, steps):
    app.lane.update(lane)

    record = app.run(bash(BREAK), *steps, exits=20)

    assert (record["disposition"], record["failure_mode"], record["receipt"]) == ("failed", mode, None)
    assert app.branches() == {WIP} == {record["branch"]}
    assert app.read(WIP) == "43"
    trailers = app.git("log", "-1", "--format=%(trailers)", WIP).splitlines()
    assert {f"Failure-Mode: {mode}", "Gates-Green-At-Exit: false", "Tree-Dirty: true"} <= set(trailers)
    assert app.item().status == "waiting"
    for fact in (
        record["run_id"],
        "gates_green_at_exit: false",
        "answer.txt | 2",
        "got 43",
        "dispatcher retry 1",
    ):
        assert fact in app.comment


def test_the_iteration_cap_is_exact_and_a_green_tree_is_still_not_done(app):
    app.lane["max_iterations"] = 2
    record = app.run(bash(FIX), CHECKS, finish(), exits=20)
    assert (record["failure_mode"], record["iterations"], len(app.model.requests)) == ("MaxIterations", 2, 2)
    assert record["recovery_facts"]["gates_green_at_exit"] is True


def test_a_claim_in_the_last_iteration_counts(app):
    app.lane["max_iterations"] = 2
    assert app.run(bash(FIX), finish())["disposition"] == "done"


def test_the_wall_clock_ends_a_running_command_and_keeps_what_it_wrote(app):
    app.lane["wall_clock_seconds"] = 3
    record = app.run(bash(f"{FIX}; echo $$ > {app.root}/pid; sleep 600"), exits=20)
    assert record["failure_mode"] == "BudgetExhausted"
    assert record["recovery_facts"]["gates_green_at_exit"] is True
    assert not is_alive(app.root / "pid")


def test_infra_spends_no_attempt_and_the_next_run_goes_on_from_its_tree_and_its_usage(app):
    app.lane["max_iterations"] = 3
    first = app.run(bash(FIX), CHECKS, error(401, "Bad key."), exits=1)
    assert (first["disposition"], first["failure_mode"], first["branch"]) == ("infra", None, WIP)
    assert "Bad key." in first["summary"]
    assert app.item().status == "ready"

    second = app.run(bash("cat answer.txt"), finish(), exits=20)

    assert (second["attempt"], second["failure_mode"], second["iterations"]) == (1, "MaxIterations", 1)
    assert second["branch"] == f"{WIP}-2"
    assert app.read(second["branch"]) == "42"
    assert app.git("rev-parse", WIP) == first["commit"]


def test_three_unexplained_crashes_in_a_row_park_the_item(app):
    app.agent(f"{BREAK}; exit 3")
    statuses = []
    for _ in range(3):
        assert app.run(exits=1)["attempt"] == 1
        statuses.append(app.item().status)
    assert statuses == ["ready", "ready", "waiting"]
    assert app.branches() == {WIP}
    assert len(app.item().comments) == 3


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cancels_the_run_ends_its_processes_and_keeps_the_tree(app, number):
    app.agent(f"{FIX}; setsid sleep 600 & echo $! > $ROOT/new; mv $ROOT/new $ROOT/pid; wait")
    process = app.start("run", app.add(), "--json")
    eventually((app.root / "pid").exists)

    process.send_signal(number)

    record = json.loads(app.wait(process, exits=130).stdout)
    assert (record["disposition"], record["failure_mode"], record["branch"]) == ("canceled", None, WIP)
    assert record["recovery_facts"]["gates_green_at_exit"] is None
    assert app.read(WIP) == "42"
    assert app.item().status == "ready"
    assert not is_alive(app.root / "pid")


def test_a_run_stops_when_a_person_closes_its_item_which_stays_as_they_left_it(app):
    app.settings["poll_seconds"] = 0.1
    app.agent(f"{FIX}; touch $ROOT/started; sleep 600")
    process = app.start("run", app.add())
    eventually((app.root / "started").exists)

    app.cli("move", "1", "cancelled")

    app.wait(process, exits=130)
    assert app.item().status == "cancelled"
    assert app.read(WIP) == "42"


def test_a_result_does_not_overwrite_a_status_that_a_person_set_meanwhile(app):
    app.agent(f"{FIX}; touch $ROOT/started; until [ -e $ROOT/moved ]; do sleep 0.05; done; finish done ok")
    process = app.start("run", app.add())
    eventually((app.root / "started").exists)
    app.cli("move", "1", "cancelled")
    (app.root / "moved").touch()

    app.wait(process)
    assert app.item().status == "cancelled"


def test_the_last_green_tree_outlasts_an_interruption(app):
    app.run(bash(FIX), CHECKS, bash(BREAK), error(401), exits=1)
    record = app.run(finish("failed"), exits=20)
    assert record["recovery_facts"]["last_green_commit"] == app.git("rev-parse", f"{record['branch']}~")
    assert app.read(f"{record['branch']}~") == "42"


def test_waiting_for_a_provider_uses_none_of_the_time_of_the_item(app):
    app.lane["max_retries"] = 1
    assert app.run(forever(error(429, Retry_After=1)), exits=1)["seconds"] == 0
