"""Accepting, retrying, discarding and restoring."""

import getpass
import signal
import sqlite3
import time
from contextlib import closing
from dataclasses import replace

import pytest

from tests.support.app import BRANCH, BREAK, FIX, WIP, commit, eventually, git, hook
from tests.support.scripted_model import CHECKS, bash, finish

CLAIM = "finish done ok"


def everything(app):
    items = [(item["id"], item["status"]) for item in app.json("list")]
    return app.git("for-each-ref"), app.git("status", "--porcelain"), items


@pytest.fixture
def remote(app):
    """The project's repository is a bare one."""
    git(app.root, "clone", "--quiet", "--bare", "repo", "remote.git")
    app.checkout, app.repo, app.project["repo"] = app.repo, app.root / "remote.git", "remote.git"


def test_a_verified_result_fast_forwards_a_checkout_around_uncommitted_work(app):
    (record,) = app.night(f"{FIX}; {CLAIM}")
    (app.repo / "tests" / "check.txt").write_text("half an edit")

    (reply,) = app.json("accept", "1")

    assert (app.git("rev-parse", "main"), (app.repo / "answer.txt").read_text()) == (
        record["commit"],
        "42\n",
    )
    assert (app.git("status", "--porcelain"), app.branches()) == ("M tests/check.txt", set())
    assert (app.item().status, reply["decision"]["claimant"], app.json("review")) == ("done", "engine", [])
    assert "is done" in app.cli("accept", "1", exits=2).stderr


@pytest.mark.parametrize("mine", ["answer.txt", "new.txt", "ignored.txt"])
def test_uncommitted_work_that_is_in_the_way_stops_it(app, mine):
    app.night(f"{FIX}; touch new.txt ignored.txt; {CLAIM}")
    (app.repo / ".git/info/exclude").write_text("ignored.txt\n")
    (app.repo / mine).write_text("mine")
    app.git("config", "merge.autoStash", "true")
    before = everything(app)
    assert mine in app.cli("accept", "1", exits=20).stderr
    assert (everything(app), (app.repo / mine).read_text()) == (before, "mine")
    assert app.json("show", "1")["decisions"] == []


def test_it_is_the_merged_tree_that_is_verified(app):
    app.project["gate"] = "! test -e left -a -e right"
    app.night(f"touch left; {CLAIM}", f"touch right; {CLAIM}", f"touch middle; {CLAIM}")

    first, second, third = app.json("accept", "1", "2", "3", exits=20)

    assert [reply["ok"] for reply in (first, second, third)] == [True, False, True]
    assert "merged with main, the gate exited 1" in second["message"]
    assert third["decision"]["receipt"]["commit"] == app.git("rev-parse", "main")
    assert (app.branches(), app.item("2").status) == ({"dispatch/2-fix-the-answer"}, "review")
    assert {path.name for path in app.repo.iterdir()} >= {"left", "middle"}


def test_a_conflict_changes_nothing_and_names_the_file(app):
    app.night(f"{FIX}; {CLAIM}")
    commit(app.repo, {"answer.txt": "40\n"})
    before = everything(app)
    assert "conflicts with main in answer.txt" in app.cli("accept", "1", exits=20).stderr
    assert everything(app) == before


def test_a_preserved_branch_is_accepted_at_its_present_tip_on_the_claim_of_the_maintainer(app):
    app.night(f"{BREAK}; finish failed no")
    app.cli("retry", "1"), app.cli("work", "--drain")
    runs = app.json("show", "1")["runs"]
    app.cli("accept", "1", exits=20)
    app.git("switch", "--quiet", runs[-1]["branch"])
    fixed = commit(app.repo, {"answer.txt": "42\n"})
    app.git("switch", "--quiet", "--detach")

    app.cli("accept", "1")

    shown = app.json("show", "1")
    decision = shown["decisions"][-1]
    assert (decision["claimant"], decision["by"], decision["commit"]) == (
        "maintainer",
        getpass.getuser(),
        fixed,
    )
    assert (shown["runs"], app.read("main"), app.branches()) == (runs, "42", set())
    assert "Dispatcher-Claimant: maintainer" in app.git("log", "-1", "main")


def test_the_last_green_commit_can_be_taken_instead(app):
    app.run(bash(FIX), CHECKS, bash(f"{BREAK}; touch junk"), finish("failed"), exits=20)
    app.cli("accept", "1", "--last-green")
    assert (app.read("main"), (app.repo / "junk").exists(), app.branches()) == ("42", False, set())


def test_an_edit_to_a_pinned_file_cannot_be_accepted(app):
    app.project["pins"] = ["tests/**"]
    app.night(f"{FIX}; echo lax > tests/check.txt")
    assert "tests/check.txt was edited" in app.cli("accept", "1", exits=20).stderr


def test_the_same_change_from_two_items_needs_two_decisions(app):
    app.night(f"{FIX}; {CLAIM}", f"{FIX}; {CLAIM}")
    app.cli("accept", "1")
    tip = app.git("rev-parse", "main")
    assert [row["id"] for row in app.json("review")] == ["2"]
    app.cli("accept", "2")
    assert (app.git("rev-parse", "main"), app.branches()) == (tip, set())


def test_verified_takes_those_without_warnings_and_as_many_as_can_go_in_together(app):
    app.project["gate"] = "true"
    both, weak = f"echo 1 > a; echo 1 > b; {CLAIM}", f"rm tests/check.txt; {CLAIM}"
    app.night(both, f"echo 2 > a; {CLAIM}", f"echo 3 > b; {CLAIM}", weak, "touch unclaimed")

    replies = app.json("accept", "--verified", exits=20)

    assert [(reply["id"], reply["ok"]) for reply in replies] == [("2", True), ("3", True), ("1", False)]
    assert [item["status"] for item in app.json("list")] == ["review", "done", "done", "review", "waiting"]


@pytest.mark.usefixtures("remote")
def test_a_protected_base_gets_a_clear_message(app):
    app.night(f"{FIX}; {CLAIM}")
    hook(app.repo, "update", 'test $1 != refs/heads/main || { echo "main needs two approvals"; exit 1; }')
    message = app.cli("accept", "1", exits=20).stderr
    assert "two approvals" in message and f"Merge {BRANCH}" in message
    assert (app.item().status, app.branches(), app.read("main")) == ("review", {BRANCH}, "41")


@pytest.mark.usefixtures("remote")
def test_a_base_that_moves_during_the_gate_is_merged_and_verified_again(app):
    app.night(f"{FIX}; {CLAIM}")
    commit(app.checkout, {"theirs.txt": "meanwhile"})
    app.project["gate"] = f"git -C {app.checkout} push -q {app.repo} main; true"
    (reply,) = app.json("accept", "1")
    assert reply["decision"]["receipt"]["commit"] == app.git("rev-parse", "main")
    assert (app.read("main"), app.read("main", "theirs.txt")) == ("42", "meanwhile")


@pytest.mark.usefixtures("remote")
@pytest.mark.parametrize(
    ("when", "status", "branches"), [("pre", "review", {BRANCH}), ("post", "done", set())]
)
def test_an_acceptance_that_is_killed_is_looked_up_and_then_finished_or_forgotten(
    app, when, status, branches
):
    app.night(f"{FIX}; {CLAIM}")
    stall = hook(app.repo, f"{when}-receive", f"touch {app.root}/pushing; sleep 600")
    process = app.start("accept", "1")
    eventually((app.root / "pushing").exists)
    process.kill()
    app.wait(process, exits=-signal.SIGKILL)
    stall.unlink()

    app.cli("review")

    verbs = [decision["verb"] for decision in app.json("show", "1")["decisions"]]
    assert (app.item().status, app.branches(), verbs) == (status, branches, ["accepted"] * (when == "post"))


def test_the_ledger_takes_no_acceptance_without_a_passing_receipt_and_rewrites_none(app):
    app.night(f"{FIX}; {CLAIM}")
    app.cli("accept", "1")
    with closing(sqlite3.connect(app.state / "ledger.sqlite3")) as ledger:
        for statement in [
            """INSERT INTO decisions (item_id, verb, receipt_id, details)
               SELECT '2', 'accepted', id, '{}' FROM receipts WHERE verdict <> 'passed'""",
            "UPDATE decisions SET stage = 'void'",
            "DELETE FROM decisions",
        ]:
            with pytest.raises(sqlite3.IntegrityError):
                ledger.execute(statement)


def test_retry_queues_the_item_with_a_note_on_another_lane_from_its_branch_or_afresh(app):
    app.night("touch kept; finish blocked Which?")
    script = f"grep -q 'The second' && {FIX}; finish failed no"
    app.settings["lanes"]["big"] = {"engine": "command", "command": ["sh", "-c", script]}
    app.settings["default_lane"] = "local"
    assert "unknown lane" in app.cli("retry", "1", "--lane", "bog", "--note", "Lost?", exits=2).stderr

    app.cli("retry", "1", "--lane", "BIG", "--note", "The second.")
    (second,) = app.json("work", "--drain")
    app.cli("retry", "1", "--lane", "big", "--fresh")
    (third,) = app.json("work", "--drain")

    assert (second["lane"], app.changed(second), app.changed(third)) == (
        "big",
        {"kept", "answer.txt"},
        {"answer.txt"},
    )


def test_a_discarded_result_goes_with_its_branches_and_comes_back_whole(app):
    app.night(f"{FIX}; test -e again && {CLAIM}; touch again")
    app.cli("retry", "1"), app.cli("work", "--drain")
    app.add(after=["1"])
    before = everything(app)

    app.cli("discard", "1")
    assert (app.branches(), app.item().status, app.json("review")) == (set(), "cancelled", [])
    app.settings["keep_days"] = 0
    (app.state / "pruned").unlink()
    assert "builds on 1, which was discarded" in app.cli("work", "--drain").stderr
    git(app.state / "mirrors" / "quiz.git", "gc", "--quiet", "--prune=now")
    app.git("gc", "--quiet", "--prune=now")

    app.cli("restore", "1")
    assert (everything(app), app.branches()) == (before, {WIP, BRANCH})
    assert "has not been discarded" in app.cli("restore", "1", exits=2).stderr


def test_after_thirty_days_it_cannot_be_restored_and_a_retry_starts_from_the_base(app):
    app.night("echo $DISPATCHER_RUN_ID >> log; finish failed no")
    app.cli("discard", "1")
    with app.context() as context:
        decisions = context.ledger.decisions
        discard = decisions.current("1")
        decisions.mark_applied(decisions.intend(replace(discard, at=time.time() - 31 * 86400)))
    assert "30 days" in app.cli("restore", "1", exits=2).stderr
    app.cli("retry", "1")
    (record,) = app.json("work", "--drain")
    assert app.read(record["branch"], "log") == record["run_id"]


def test_a_branch_that_is_checked_out_is_left_and_said_to_be(app):
    app.night(f"{FIX}; {CLAIM}")
    app.git("switch", "--quiet", BRANCH)
    assert f"{BRANCH} was left in place" in app.cli("accept", "1").stdout
    assert (app.read("main"), app.item().status) == ("42", "done")


@pytest.mark.parametrize("how", ["merge --no-ff -m Merge", "merge --squash", "cherry-pick"])
def test_a_branch_merged_by_hand_leaves_the_inbox(app, how):
    app.night(f"{FIX}; {CLAIM}", f"{FIX}; touch more; {CLAIM}")
    commit(app.repo, {"other.txt": "1"})
    app.git(*how.split(), BRANCH)
    commit(app.repo, {"other.txt": "2"})

    assert [row["id"] for row in app.json("review")] == ["2"]

    assert (app.item().status, app.json("show", "1")["decisions"][0]["verb"]) == ("done", "merged_by_hand")
    app.cli("move", "1", "review")
    assert len(app.json("review")) == 2


def test_a_branch_that_was_reset_to_the_base_is_not_taken_for_merged(app):
    app.night(f"{FIX}; {CLAIM}")
    commit(app.repo, {"other.txt": "1"})
    app.git("branch", "--force", BRANCH, "main")
    assert len(app.json("review")) == 1
    assert "no work to accept" in app.cli("accept", "1", exits=2).stderr


def test_work_that_was_picked_and_then_reverted_stays_in_the_inbox(app):
    app.night(f"{FIX}; {CLAIM}")
    app.git("merge", BRANCH), app.git("revert", "--no-edit", "HEAD")
    assert len(app.json("review")) == 1
    assert "reverted" in app.cli("accept", "1", exits=20).stderr


def test_a_question_is_not_closed_because_its_work_was_a_part_of_another_item(app):
    app.night(f"{FIX}; touch more; {CLAIM}", f"{FIX}; finish blocked Which?")
    app.git("merge", BRANCH)
    assert [row["id"] for row in app.json("review")] == ["2"]


def test_a_commit_that_was_taken_off_the_base_is_not_brought_back(app):
    commit(app.repo, {"secret.txt": "oops"})
    app.night(f"{FIX}; {CLAIM}")
    app.git("reset", "--hard", "HEAD~")
    assert app.json("accept", "--verified") == []
    assert "taken off main" in app.cli("accept", "1", exits=20).stderr


def test_a_branch_with_unmerged_commits_of_the_maintainer_is_not_removed(app):
    app.night(f"{FIX}; test -e again && {CLAIM}; touch again")
    app.cli("retry", "1"), app.cli("work", "--drain")
    app.git("switch", "--quiet", WIP), commit(app.repo, {"mine.txt": "1"}), app.git("switch", "main")
    assert "commits of yours" in app.cli("accept", "1").stdout
    assert app.branches() == {WIP}
