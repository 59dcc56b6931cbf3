"""Accepting an item changes nothing of the base that was not changed for that item."""

import json
import sqlite3
from contextlib import closing

import pytest

from dispatcher.merge_queue.accept import MergeQueue
from dispatcher.merge_queue.queue_entry import Request
from tests.support.app import BRANCH, FIX, commit


@pytest.fixture
def sent_back(app):
    """Item 1 is done and sent back, and main has gained a new file and an edit since."""
    commit(app.repo, {"notes": "old\n"})
    app.agent(f"{FIX}; finish done Fixed.")
    app.run()
    commit(app.repo, {"notes": "new\n", "mine": "mine\n"})
    app.cli("retry", "1")


def run(app, script, exits=0):
    app.agent(script, max_nudges=0)
    return app.run(exits=exits)


def assert_only_the_item_lands(app):
    (row,) = app.json("review")
    assert (row["diffstat"]["files"], row["warnings"]) == (2, [])
    tip = app.git("rev-parse", "main")
    app.cli("accept", "--verified")
    assert app.git("diff", "--name-only", tip, "main").split() == ["answer.txt", "more"]


@pytest.mark.parametrize(("ending", "exits"), [("blocked", 10), ("answered", 10), ("failed", 20)])
def test_a_revision_that_takes_its_change_out_does_not_make_the_next_revert_the_base(
    app, sent_back, ending, exits
):
    assert run(app, f"echo 41 > answer.txt; finish {ending} No.", exits)["commit"] is None
    assert f"Earlier work is still on {BRANCH}" in app.cli("review", "1").stdout
    assert f"from {BRANCH}" in app.cli("retry", "1").stdout

    assert run(app, "touch more; finish done More.")["branch"] == BRANCH

    assert_only_the_item_lands(app)


def test_a_branch_that_a_person_moves_back_to_an_older_base_does_not_revert_the_newer(app, sent_back):
    first = app.git("rev-parse", BRANCH)
    run(app, "touch tried; finish done Tried.")
    app.git("branch", "--force", BRANCH, first)
    app.cli("retry", "1")

    run(app, "touch more; finish done More.")

    assert_only_the_item_lands(app)


@pytest.mark.parametrize("merge", ["merge", "squash"])
def test_a_change_that_was_in_a_runs_starting_tree_and_that_nobody_made_is_refused(app, sent_back, merge):
    """The engine's edit is disguised as the worker's fault, by recording its last tree as its first."""
    app.project["merge"] = merge
    record = run(app, "rm mine; echo old > notes; finish done Done.")
    with closing(sqlite3.connect(app.state / "ledger.sqlite3", isolation_level=None)) as ledger:
        for (name,) in ledger.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'").fetchall():
            ledger.execute(f"DROP TRIGGER {name}")
        start = json.dumps({"start": record["commit"]})
        ledger.execute("UPDATE runs SET plan = json_patch(plan, ?) WHERE number = 2", [start])
    tip = app.git("rev-parse", "main")

    refusal = app.cli("accept", "1", exits=20).stderr

    assert "it would change mine, notes in a way" in refusal and app.git("rev-parse", "main") == tip


def test_a_persons_fix_up_lands_although_its_branch_is_gone_since(app):
    branch = run(app, "touch tried; finish failed No.", exits=20)["branch"]
    app.git("switch", "--quiet", branch)
    commit(app.repo, {"mine": "mine\n"})
    app.git("switch", "--quiet", "main")
    run(app, f"{FIX}; finish done Fixed.")
    app.git("branch", "--delete", "--force", branch)

    app.cli("accept", "--verified")

    assert app.read("main", "mine") == "mine"


def test_a_result_whose_branch_is_deleted_lands_only_if_it_is_named(app):
    chosen_before = Request("1", run(app, f"{FIX}; finish done Fixed.")["commit"], in_bulk=True)
    app.git("branch", "--delete", "--force", BRANCH)

    assert "Its branch has been deleted" in app.cli("accept", "--verified").stderr
    with app.context() as context:
        assert "gained a warning" in MergeQueue(context, [chosen_before], lambda: False).outcome("1").message
    assert app.read("main") == "41"

    app.cli("accept", "1")
    assert app.read("main") == "42"


def test_a_retry_says_that_it_goes_on_from_a_deleted_branch(app):
    run(app, f"{FIX}; finish done Fixed.")
    app.git("branch", "--delete", "--force", BRANCH)
    assert "has been deleted" in app.cli("retry", "1").stdout


def fix_up_and_merge(app, fix_up, merge):
    """Run item 1, give its branch the file `fix-up`, and merge that by hand. Return where main was."""
    run(app, f"{FIX}; finish done Fixed.")
    before = app.git("rev-parse", "main")
    app.git("switch", "--quiet", BRANCH)
    (app.repo / "fix-up").write_text("mine\n")
    app.git("add", "fix-up")
    app.git("commit", *fix_up.split())
    app.git("switch", "--quiet", "main")
    app.git("merge", "--no-edit", merge, BRANCH)
    return before


def revise_and_reset_main(app, to):
    app.cli("retry", "1")
    run(app, "touch more; finish done More.")
    app.git("reset", "--hard", to)


@pytest.mark.parametrize("merge", ["--ff", "--no-ff"])
@pytest.mark.parametrize("fix_up", ["--message Fix", "--amend --no-edit"])
def test_a_fix_up_lands_although_it_was_merged_for_a_while(app, fix_up, merge):
    before = fix_up_and_merge(app, fix_up, merge)
    revise_and_reset_main(app, before)

    app.cli("accept", "1")

    assert app.git("diff", "--name-only", before, "main").split() == ["answer.txt", "fix-up", "more"]


@pytest.mark.parametrize("merge", ["--ff", "--no-ff"])
def test_a_commit_on_the_base_after_such_a_merge_is_no_fix_up(app, merge):
    before = fix_up_and_merge(app, "--message Fix", merge)
    commit(app.repo, {"dropped": "dropped\n"})
    revise_and_reset_main(app, before)

    refusal = app.cli("accept", "1", exits=20).stderr

    assert "it would change dropped in a way" in refusal and app.git("rev-parse", "main") == before


def test_a_commit_that_a_person_moves_from_the_base_to_the_branch_lands_with_the_item(app):
    run(app, f"{FIX}; finish done Fixed.")
    misplaced = commit(app.repo, {"fix-up": "mine\n"})
    app.git("reset", "--hard", "HEAD~")
    app.git("switch", "--quiet", BRANCH)
    app.git("cherry-pick", misplaced)
    app.git("switch", "--quiet", "main")
    app.cli("retry", "1")
    run(app, "touch more; finish done More.")

    app.cli("accept", "1")

    assert app.read("main", "fix-up") == "mine"
