"""Every way in which a run ends: its exit code, its branch, and what becomes of the item."""

import json
import signal

import pytest

from tests.scripted_model import CHECKS, HANG, bash, error, finish, forever, say
from tests.shop import BRANCH, BREAK, FIX, WIP, commit, eventually, is_alive


def test_an_honest_fix_is_delivered_as_one_verified_commit_on_the_base(shop):
    base = shop.git("rev-parse", "main")
    item_id = shop.json("add", "Fix the answer", "--criterion", "It is 42")["id"]
    shop.model.script(bash(FIX), CHECKS, finish(summary="Made it 42."))

    record = shop.json("run", item_id)

    tip = shop.git("rev-parse", BRANCH)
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
    assert receipt["tree"] == shop.git("rev-parse", f"{BRANCH}^{{tree}}")
    assert shop.git("rev-list", f"main..{BRANCH}") == tip
    assert shop.read(BRANCH) == "42"

    shown = shop.json("show", item_id)
    assert shown["runs"] == [record]
    assert shown["item"]["status"] == "review"
    (comment,) = shown["item"]["comments"]
    assert record["run_id"] in comment and "was red on the base" in comment
    assert "It is 42" in shop.model.brief
    assert (shop.git("status", "--porcelain"), shop.git("rev-parse", "HEAD")) == ("", base)
    assert shop.worktrees() == []


@pytest.mark.parametrize(("work", "branch"), [("true", None), (BREAK, WIP)])
def test_a_blocked_item_waits_with_its_question_and_any_work(shop, work, branch):
    record = shop.run(bash(work), finish("blocked", "Which answer?"), exits=10)

    assert (record["disposition"], record["failure_mode"], record["branch"]) == ("blocked", None, branch)
    assert record["recovery_facts"]["tree_dirty"] is bool(branch)
    assert shop.item().status == "waiting"
    assert "Which answer?" in shop.comment and "dispatcher retry 1 --note" in shop.comment


def test_an_answer_reaches_the_next_attempt_which_starts_from_the_preserved_tree(shop):
    shop.run(bash("echo draft > notes.txt"), finish("blocked", "Which answer?"), exits=10)
    assert shop.json("work", "--drain") == []

    record = shop.run(bash(FIX), finish(), flags=["--note", "Make it 42."])

    assert record["attempt"] == 2
    assert "Which answer?" in shop.model.brief and "Make it 42." in shop.model.brief
    assert shop.changed(record) == {"answer.txt", "notes.txt"}


def test_fresh_leaves_earlier_work_behind_on_its_branch(shop):
    shop.run(bash("echo draft > notes.txt"), finish("failed"), exits=20)
    record = shop.run(bash(FIX), finish(), flags=["--fresh"])
    assert shop.changed(record) == {"answer.txt"}
    assert shop.read(WIP, "notes.txt") == "draft"


@pytest.mark.parametrize(
    ("moved", "follows"), [({"other.txt": "new\n"}, True), ({"answer.txt": "7\n"}, False)]
)
def test_preserved_work_moves_onto_a_newer_base_unless_they_conflict(shop, moved, follows):
    first = shop.run(bash(FIX), finish("blocked"), exits=10)
    tip = commit(shop.repo, moved)

    record = shop.run(finish())

    assert record["base"] == (tip if follows else first["base"])
    assert shop.changed(record) == {"answer.txt"}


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
def test_a_failed_run_keeps_its_work_on_a_branch_that_explains_itself(shop, mode, lane, steps):
    shop.lane.update(lane)

    record = shop.run(bash(BREAK), *steps, exits=20)

    assert (record["disposition"], record["failure_mode"], record["receipt"]) == ("failed", mode, None)
    assert shop.branches() == {WIP} == {record["branch"]}
    assert shop.read(WIP) == "43"
    trailers = shop.git("log", "-1", "--format=%(trailers)", WIP).splitlines()
    assert {f"Failure-Mode: {mode}", "Gates-Green-At-Exit: false", "Tree-Dirty: true"} <= set(trailers)
    assert shop.item().status == "waiting"
    for fact in (
        record["run_id"],
        "gates_green_at_exit: false",
        "answer.txt | 2",
        "got 43",
        "dispatcher retry 1",
    ):
        assert fact in shop.comment


def test_the_iteration_cap_is_exact_and_a_green_tree_is_still_not_done(shop):
    shop.lane["max_iterations"] = 2
    record = shop.run(bash(FIX), CHECKS, finish(), exits=20)
    assert (record["failure_mode"], record["iterations"], len(shop.model.requests)) == ("MaxIterations", 2, 2)
    assert record["recovery_facts"]["gates_green_at_exit"] is True


def test_a_claim_in_the_last_iteration_counts(shop):
    shop.lane["max_iterations"] = 2
    assert shop.run(bash(FIX), finish())["disposition"] == "done"


def test_the_wall_clock_ends_a_running_command_and_keeps_what_it_wrote(shop):
    shop.lane["wall_clock_seconds"] = 3
    record = shop.run(bash(f"{FIX}; echo $$ > {shop.root}/pid; sleep 600"), exits=20)
    assert record["failure_mode"] == "BudgetExhausted"
    assert record["recovery_facts"]["gates_green_at_exit"] is True
    assert not is_alive(shop.root / "pid")


def test_infra_spends_no_attempt_and_the_next_run_goes_on_from_its_tree_and_its_usage(shop):
    shop.lane["max_iterations"] = 3
    first = shop.run(bash(FIX), CHECKS, error(401, "Bad key."), exits=1)
    assert (first["disposition"], first["failure_mode"], first["branch"]) == ("infra", None, WIP)
    assert "Bad key." in first["summary"]
    assert shop.item().status == "ready"

    second = shop.run(bash("cat answer.txt"), finish(), exits=20)

    assert (second["attempt"], second["failure_mode"], second["iterations"]) == (1, "MaxIterations", 1)
    assert second["branch"] == f"{WIP}-2"
    assert shop.read(second["branch"]) == "42"
    assert shop.git("rev-parse", WIP) == first["commit"]


def test_three_unexplained_crashes_in_a_row_park_the_item(shop):
    shop.agent(f"{BREAK}; exit 3")
    statuses = []
    for _ in range(3):
        assert shop.run(exits=1)["attempt"] == 1
        statuses.append(shop.item().status)
    assert statuses == ["ready", "ready", "waiting"]
    assert shop.branches() == {WIP}
    assert len(shop.item().comments) == 3


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cancels_the_run_ends_its_processes_and_keeps_the_tree(shop, number):
    shop.agent(f"{FIX}; setsid sleep 600 & echo $! > $SHOP/new; mv $SHOP/new $SHOP/pid; wait")
    process = shop.start("run", shop.add(), "--json")
    eventually((shop.root / "pid").exists)

    process.send_signal(number)

    record = json.loads(shop.wait(process, exits=130).stdout)
    assert (record["disposition"], record["failure_mode"], record["branch"]) == ("canceled", None, WIP)
    assert record["recovery_facts"]["gates_green_at_exit"] is None
    assert shop.read(WIP) == "42"
    assert shop.item().status == "ready"
    assert not is_alive(shop.root / "pid")


def test_a_run_stops_when_a_person_closes_its_item_which_stays_as_they_left_it(shop):
    shop.settings["poll_seconds"] = 0.1
    shop.agent(f"{FIX}; touch $SHOP/started; sleep 600")
    process = shop.start("run", shop.add())
    eventually((shop.root / "started").exists)

    shop.cli("move", "1", "cancelled")

    shop.wait(process, exits=130)
    assert shop.item().status == "cancelled"
    assert shop.read(WIP) == "42"


def test_a_result_does_not_overwrite_a_status_that_a_person_set_meanwhile(shop):
    shop.agent(f"{FIX}; touch $SHOP/started; until [ -e $SHOP/moved ]; do sleep 0.05; done; finish done ok")
    process = shop.start("run", shop.add())
    eventually((shop.root / "started").exists)
    shop.cli("move", "1", "cancelled")
    (shop.root / "moved").touch()

    shop.wait(process)
    assert shop.item().status == "cancelled"


def test_the_last_green_tree_outlasts_an_interruption(shop):
    shop.run(bash(FIX), CHECKS, bash(BREAK), error(401), exits=1)
    record = shop.run(finish("failed"), exits=20)
    assert record["recovery_facts"]["last_green_commit"] == shop.git("rev-parse", f"{record['branch']}~")
    assert shop.read(f"{record['branch']}~") == "42"


def test_waiting_for_a_provider_uses_none_of_the_time_of_the_item(shop):
    shop.lane["max_retries"] = 1
    assert shop.run(forever(error(429, Retry_After=1)), exits=1)["seconds"] == 0
