"""Accepting, retrying, discarding and restoring."""

import getpass
import signal
import sqlite3
import time
from contextlib import closing
from dataclasses import replace

import pytest

from tests.scripted_model import CHECKS, bash, finish
from tests.shop import BRANCH, BREAK, FIX, WIP, commit, eventually, git, hook

CLAIM = "finish done ok"


def everything(shop):
    items = [(item["id"], item["status"]) for item in shop.json("list")]
    return shop.git("for-each-ref"), shop.git("status", "--porcelain"), items


@pytest.fixture
def remote(shop):
    """The project's repository is a bare one."""
    git(shop.root, "clone", "--quiet", "--bare", "repo", "remote.git")
    shop.checkout, shop.repo, shop.project["repo"] = shop.repo, shop.root / "remote.git", "remote.git"


def test_a_verified_result_fast_forwards_a_checkout_around_uncommitted_work(shop):
    (record,) = shop.night(f"{FIX}; {CLAIM}")
    (shop.repo / "tests" / "check.txt").write_text("half an edit")

    (reply,) = shop.json("accept", "1")

    assert (shop.git("rev-parse", "main"), (shop.repo / "answer.txt").read_text()) == (
        record["commit"],
        "42\n",
    )
    assert (shop.git("status", "--porcelain"), shop.branches()) == ("M tests/check.txt", set())
    assert (shop.item().status, reply["decision"]["claimant"], shop.json("review")) == ("done", "engine", [])
    assert "is done" in shop.cli("accept", "1", exits=2).stderr


@pytest.mark.parametrize("mine", ["answer.txt", "new.txt", "ignored.txt"])
def test_uncommitted_work_that_is_in_the_way_stops_it(shop, mine):
    shop.night(f"{FIX}; touch new.txt ignored.txt; {CLAIM}")
    (shop.repo / ".git/info/exclude").write_text("ignored.txt\n")
    (shop.repo / mine).write_text("mine")
    shop.git("config", "merge.autoStash", "true")
    before = everything(shop)
    assert mine in shop.cli("accept", "1", exits=20).stderr
    assert (everything(shop), (shop.repo / mine).read_text()) == (before, "mine")
    assert shop.json("show", "1")["decisions"] == []


def test_it_is_the_merged_tree_that_is_verified(shop):
    shop.project["gate"] = "! test -e left -a -e right"
    shop.night(f"touch left; {CLAIM}", f"touch right; {CLAIM}", f"touch middle; {CLAIM}")

    first, second, third = shop.json("accept", "1", "2", "3", exits=20)

    assert [reply["ok"] for reply in (first, second, third)] == [True, False, True]
    assert "merged with main, the gate exited 1" in second["message"]
    assert third["decision"]["receipt"]["commit"] == shop.git("rev-parse", "main")
    assert (shop.branches(), shop.item("2").status) == ({"dispatch/2-fix-the-answer"}, "review")
    assert {path.name for path in shop.repo.iterdir()} >= {"left", "middle"}


def test_a_conflict_changes_nothing_and_names_the_file(shop):
    shop.night(f"{FIX}; {CLAIM}")
    commit(shop.repo, {"answer.txt": "40\n"})
    before = everything(shop)
    assert "conflicts with main in answer.txt" in shop.cli("accept", "1", exits=20).stderr
    assert everything(shop) == before


def test_a_preserved_branch_is_accepted_at_its_present_tip_on_the_claim_of_the_maintainer(shop):
    shop.night(f"{BREAK}; finish failed no")
    shop.cli("retry", "1"), shop.cli("work", "--drain")
    runs = shop.json("show", "1")["runs"]
    shop.cli("accept", "1", exits=20)
    shop.git("switch", "--quiet", runs[-1]["branch"])
    fixed = commit(shop.repo, {"answer.txt": "42\n"})
    shop.git("switch", "--quiet", "--detach")

    shop.cli("accept", "1")

    shown = shop.json("show", "1")
    decision = shown["decisions"][-1]
    assert (decision["claimant"], decision["by"], decision["commit"]) == (
        "maintainer",
        getpass.getuser(),
        fixed,
    )
    assert (shown["runs"], shop.read("main"), shop.branches()) == (runs, "42", set())
    assert "Dispatcher-Claimant: maintainer" in shop.git("log", "-1", "main")


def test_the_last_green_commit_can_be_taken_instead(shop):
    shop.run(bash(FIX), CHECKS, bash(f"{BREAK}; touch junk"), finish("failed"), exits=20)
    shop.cli("accept", "1", "--last-green")
    assert (shop.read("main"), (shop.repo / "junk").exists(), shop.branches()) == ("42", False, set())


def test_an_edit_to_a_pinned_file_cannot_be_accepted(shop):
    shop.project["pins"] = ["tests/**"]
    shop.night(f"{FIX}; echo lax > tests/check.txt")
    assert "tests/check.txt was edited" in shop.cli("accept", "1", exits=20).stderr


def test_the_same_change_from_two_items_needs_two_decisions(shop):
    shop.night(f"{FIX}; {CLAIM}", f"{FIX}; {CLAIM}")
    shop.cli("accept", "1")
    tip = shop.git("rev-parse", "main")
    assert [row["id"] for row in shop.json("review")] == ["2"]
    shop.cli("accept", "2")
    assert (shop.git("rev-parse", "main"), shop.branches()) == (tip, set())


def test_verified_takes_those_without_warnings_and_as_many_as_can_go_in_together(shop):
    shop.project["gate"] = "true"
    both, weak = f"echo 1 > a; echo 1 > b; {CLAIM}", f"rm tests/check.txt; {CLAIM}"
    shop.night(both, f"echo 2 > a; {CLAIM}", f"echo 3 > b; {CLAIM}", weak, "touch unclaimed")

    replies = shop.json("accept", "--verified", exits=20)

    assert [(reply["id"], reply["ok"]) for reply in replies] == [("2", True), ("3", True), ("1", False)]
    assert [item["status"] for item in shop.json("list")] == ["review", "done", "done", "review", "waiting"]


@pytest.mark.usefixtures("remote")
def test_a_protected_base_gets_a_clear_message(shop):
    shop.night(f"{FIX}; {CLAIM}")
    hook(shop.repo, "update", 'test $1 != refs/heads/main || { echo "main needs two approvals"; exit 1; }')
    message = shop.cli("accept", "1", exits=20).stderr
    assert "two approvals" in message and f"Merge {BRANCH}" in message
    assert (shop.item().status, shop.branches(), shop.read("main")) == ("review", {BRANCH}, "41")


@pytest.mark.usefixtures("remote")
def test_a_base_that_moves_during_the_gate_is_merged_and_verified_again(shop):
    shop.night(f"{FIX}; {CLAIM}")
    commit(shop.checkout, {"theirs.txt": "meanwhile"})
    shop.project["gate"] = f"git -C {shop.checkout} push -q {shop.repo} main; true"
    (reply,) = shop.json("accept", "1")
    assert reply["decision"]["receipt"]["commit"] == shop.git("rev-parse", "main")
    assert (shop.read("main"), shop.read("main", "theirs.txt")) == ("42", "meanwhile")


@pytest.mark.usefixtures("remote")
@pytest.mark.parametrize(
    ("when", "status", "branches"), [("pre", "review", {BRANCH}), ("post", "done", set())]
)
def test_an_acceptance_that_is_killed_is_looked_up_and_then_finished_or_forgotten(
    shop, when, status, branches
):
    shop.night(f"{FIX}; {CLAIM}")
    stall = hook(shop.repo, f"{when}-receive", f"touch {shop.root}/pushing; sleep 600")
    process = shop.start("accept", "1")
    eventually((shop.root / "pushing").exists)
    process.kill()
    shop.wait(process, exits=-signal.SIGKILL)
    stall.unlink()

    shop.cli("review")

    verbs = [decision["verb"] for decision in shop.json("show", "1")["decisions"]]
    assert (shop.item().status, shop.branches(), verbs) == (status, branches, ["accepted"] * (when == "post"))


def test_the_ledger_takes_no_acceptance_without_a_passing_receipt_and_rewrites_none(shop):
    shop.night(f"{FIX}; {CLAIM}")
    shop.cli("accept", "1")
    with closing(sqlite3.connect(shop.state / "ledger.sqlite3")) as ledger:
        for statement in [
            """INSERT INTO decisions (item_id, verb, receipt_id, details)
               SELECT '2', 'accepted', id, '{}' FROM receipts WHERE verdict <> 'passed'""",
            "UPDATE decisions SET stage = 'void'",
            "DELETE FROM decisions",
        ]:
            with pytest.raises(sqlite3.IntegrityError):
                ledger.execute(statement)


def test_retry_queues_the_item_with_a_note_on_another_lane_from_its_branch_or_afresh(shop):
    shop.night("touch kept; finish blocked Which?")
    script = f"grep -q 'The second' && {FIX}; finish failed no"
    shop.settings["lanes"]["big"] = {"engine": "command", "command": ["sh", "-c", script]}
    shop.settings["default_lane"] = "local"
    assert "unknown lane" in shop.cli("retry", "1", "--lane", "bog", "--note", "Lost?", exits=2).stderr

    shop.cli("retry", "1", "--lane", "BIG", "--note", "The second.")
    (second,) = shop.json("work", "--drain")
    shop.cli("retry", "1", "--lane", "big", "--fresh")
    (third,) = shop.json("work", "--drain")

    assert (second["lane"], shop.changed(second), shop.changed(third)) == (
        "big",
        {"kept", "answer.txt"},
        {"answer.txt"},
    )


def test_a_discarded_result_goes_with_its_branches_and_comes_back_whole(shop):
    shop.night(f"{FIX}; test -e again && {CLAIM}; touch again")
    shop.cli("retry", "1"), shop.cli("work", "--drain")
    shop.add(after=["1"])
    before = everything(shop)

    shop.cli("discard", "1")
    assert (shop.branches(), shop.item().status, shop.json("review")) == (set(), "cancelled", [])
    shop.settings["keep_days"] = 0
    (shop.state / "pruned").unlink()
    assert "builds on 1, which was discarded" in shop.cli("work", "--drain").stderr
    git(shop.state / "mirrors" / "quiz.git", "gc", "--quiet", "--prune=now")
    shop.git("gc", "--quiet", "--prune=now")

    shop.cli("restore", "1")
    assert (everything(shop), shop.branches()) == (before, {WIP, BRANCH})
    assert "has not been discarded" in shop.cli("restore", "1", exits=2).stderr


def test_after_thirty_days_it_cannot_be_restored_and_a_retry_starts_from_the_base(shop):
    shop.night("echo $DISPATCHER_RUN_ID >> log; finish failed no")
    shop.cli("discard", "1")
    with shop.worker() as worker:
        decisions = worker.ledger.decisions
        discard = decisions.standing("1")
        decisions.settle(decisions.intend(replace(discard, at=time.time() - 31 * 86400)))
    assert "30 days" in shop.cli("restore", "1", exits=2).stderr
    shop.cli("retry", "1")
    (record,) = shop.json("work", "--drain")
    assert shop.read(record["branch"], "log") == record["run_id"]


def test_a_branch_that_is_checked_out_is_left_and_said_to_be(shop):
    shop.night(f"{FIX}; {CLAIM}")
    shop.git("switch", "--quiet", BRANCH)
    assert f"{BRANCH} was left in place" in shop.cli("accept", "1").stdout
    assert (shop.read("main"), shop.item().status) == ("42", "done")


@pytest.mark.parametrize("how", ["merge --no-ff -m Merge", "merge --squash", "cherry-pick"])
def test_a_branch_merged_by_hand_leaves_the_inbox(shop, how):
    shop.night(f"{FIX}; {CLAIM}", f"{FIX}; touch more; {CLAIM}")
    commit(shop.repo, {"other.txt": "1"})
    shop.git(*how.split(), BRANCH)
    commit(shop.repo, {"other.txt": "2"})

    assert [row["id"] for row in shop.json("review")] == ["2"]

    assert (shop.item().status, shop.json("show", "1")["decisions"][0]["verb"]) == ("done", "merged_by_hand")
    shop.cli("move", "1", "review")
    assert len(shop.json("review")) == 2


def test_a_branch_that_was_reset_to_the_base_is_not_taken_for_merged(shop):
    shop.night(f"{FIX}; {CLAIM}")
    commit(shop.repo, {"other.txt": "1"})
    shop.git("branch", "--force", BRANCH, "main")
    assert len(shop.json("review")) == 1
    assert "no work to accept" in shop.cli("accept", "1", exits=2).stderr


def test_work_that_was_picked_and_then_reverted_stays_in_the_inbox(shop):
    shop.night(f"{FIX}; {CLAIM}")
    shop.git("merge", BRANCH), shop.git("revert", "--no-edit", "HEAD")
    assert len(shop.json("review")) == 1
    assert "reverted" in shop.cli("accept", "1", exits=20).stderr


def test_a_question_is_not_closed_because_its_work_was_a_part_of_another_item(shop):
    shop.night(f"{FIX}; touch more; {CLAIM}", f"{FIX}; finish blocked Which?")
    shop.git("merge", BRANCH)
    assert [row["id"] for row in shop.json("review")] == ["2"]


def test_a_commit_that_was_taken_off_the_base_is_not_brought_back(shop):
    commit(shop.repo, {"secret.txt": "oops"})
    shop.night(f"{FIX}; {CLAIM}")
    shop.git("reset", "--hard", "HEAD~")
    assert shop.json("accept", "--verified") == []
    assert "taken off main" in shop.cli("accept", "1", exits=20).stderr


def test_a_branch_with_unmerged_commits_of_the_maintainer_is_not_removed(shop):
    shop.night(f"{FIX}; test -e again && {CLAIM}; touch again")
    shop.cli("retry", "1"), shop.cli("work", "--drain")
    shop.git("switch", "--quiet", WIP), commit(shop.repo, {"mine.txt": "1"}), shop.git("switch", "main")
    assert "commits of yours" in shop.cli("accept", "1").stdout
    assert shop.branches() == {WIP}
