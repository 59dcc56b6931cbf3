"""`accept` when the repository, the tracker or the result changes under it."""

import pytest

from dispatcher.merge_queue.accept import MergeQueue
from dispatcher.merge_queue.queue_entry import Request
from tests.support.app import BRANCH, FIX, GATE, commit, git, hook
from tests.support.tracker_drivers import with_trackers

DONE = f"{FIX}; finish done ok"


@pytest.fixture
def remote(app):
    git(app.root, "clone", "--quiet", "--bare", "repo", "remote.git")
    app.project["repo"] = "remote.git"
    return app.root / "remote.git"


def test_a_base_that_has_been_deleted_is_not_made_again(app):
    app.night(DONE)
    app.git("branch", "--move", "main", "trunk")
    assert "no longer has the branch main" in app.cli("accept", "1", exits=2).stderr
    assert app.branches() == {"trunk", BRANCH}


def test_a_base_that_keeps_moving_ends_in_a_refusal_and_keeps_every_commit(app):
    app.night(DONE)
    app.project["gate"] = f"git -C {app.repo} commit --quiet --allow-empty --message Meanwhile; {GATE}"
    assert "moved during each of 3 checks" in app.cli("accept", "1", exits=20).stderr
    assert app.git("log", "--format=%s", "main").split() == ["Meanwhile"] * 3 + ["Edit"]
    assert (app.item().status, app.json("show", "1")["decisions"]) == ("review", [])


def test_a_commit_that_was_not_the_one_shown_is_refused(app):
    (record,) = app.night(DONE)
    app.git("switch", BRANCH)
    commit(app.repo, {"unseen.txt": ""})
    app.git("switch", "main")
    with app.context() as context:
        outcome = MergeQueue(context, [Request("1", commit=record["commit"])], lambda: False).outcome("1")
    assert (outcome.decision, app.read("main")) == (None, "41")
    assert "changed since you looked" in outcome.message


def test_a_push_whose_answer_is_lost_with_the_repository_is_looked_up_later(app, remote):
    app.night(DONE)
    away = app.root / "away.git"
    hook(remote, "post-receive", f"rm $0; mv {remote} {away}; kill -9 $PPID")
    assert "not known whether the base moved" in app.cli("accept", "1", exits=1).stderr
    away.rename(remote)
    assert (app.json("review"), app.item().status) == ([], "done")
    assert git(remote, "show", "main:answer.txt") == "42"


@with_trackers("agent-gtd")
def test_a_tracker_that_fails_after_the_base_has_moved_is_caught_up_later(app, driver):
    item_id = driver.add()
    app.cli("work", "--drain")
    driver.server.fail(lambda request: request.method != "GET", 503)
    assert "will tidy up" in app.cli("accept", item_id).stdout
    driver.server.faults.clear()
    assert (app.json("review"), app.item(item_id).status, app.read("main")) == ([], "done", "42")


def test_a_result_of_a_project_that_the_item_has_left_is_refused(app):
    app.night(DONE)
    app.settings["projects"] = {"renamed": app.project}
    assert "was run on project quiz" in app.cli("accept", "1", exits=2).stderr
    assert app.read("main") == "41"
