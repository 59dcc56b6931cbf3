"""Whatever an engine does to its tree or its git, and however the run ends, the work is under a ref."""

import signal
from contextlib import closing

import pytest

from dispatcher.trackers import open_tracker
from tests.support.app import BRANCH, FIX, WIP, commit, eventually, git, hook, is_alive, repository

CLAIM = "finish done ok"


def mirror(app):
    return app.state / "mirrors" / "quiz.git"


@pytest.mark.parametrize(
    "afterwards",
    [
        "git add -A; git commit -qm work; git checkout -q --detach",
        "git checkout -q --orphan other; git rm -rq --cached .",
        "git update-index --assume-unchanged answer.txt; echo new.txt >> ../git/info/exclude",
        "cd $(git rev-parse --git-dir); touch index.lock; echo junk > index",
        "rm -rf $(git rev-parse --git-dir) .git",
        "rm ../*.json",
    ],
)
def test_the_tree_is_delivered_whatever_the_engine_did_to_git(app, afterwards):
    app.agent(f"{FIX}; echo new > new.txt; {afterwards}; {CLAIM}")
    record = app.run()
    assert app.changed(record) == {"answer.txt", "new.txt"}
    assert app.git("rev-parse", f"{BRANCH}~") == record["base"]
    assert app.worktrees() == []


def test_no_hook_signature_or_setting_that_an_engine_can_write_has_a_say_in_a_snapshot(app):
    trap = app.root / "hooks" / "trap"
    trap.parent.mkdir()
    trap.write_text(f'#!/bin/sh\ncase "$PWD" in {app.repo}*) exit 0; esac; touch {app.root}/ran; exit 1\n')
    trap.chmod(0o755)
    for name in ("pre-commit", "pre-push", "reference-transaction", "post-index-change"):
        trap.with_name(name).symlink_to(trap)
    app.agent(f"""{FIX}; echo new > new.txt; echo '* filter=trap' > .gitattributes
        echo new.txt > ~/ignore
        for scope in --global --local; do
            git config $scope core.hooksPath {trap.parent}; git config $scope core.excludesFile ~/ignore
            git config $scope filter.trap.clean {trap}; git config $scope core.fsmonitor {trap}
            git config $scope commit.gpgSign true; git config $scope gpg.program {trap}
        done; finish failed no""")

    record = app.run(exits=20)

    assert not (app.root / "ran").exists()
    assert app.changed(record) == {"answer.txt", "new.txt", ".gitattributes"}


def test_commits_and_stashes_that_the_tree_no_longer_shows_are_kept_and_shared_with_nobody(app):
    app.agent("""git checkout -q --detach; echo committed > answer.txt; git commit -qam one
        git checkout -q work; echo older > answer.txt; git stash -q; echo newer > answer.txt; git stash -q
        git repack -adlq; finish failed lost""")

    record = app.run(exits=20)

    refs = git(
        mirror(app), "for-each-ref", "--format=%(refname)", f"refs/dispatcher/{record['run_id']}/engine"
    )
    assert {git(mirror(app), "show", f"{ref}:answer.txt") for ref in refs.split()} == {
        "committed",
        "older",
        "newer",
    }
    assert "commits and stashes" in app.comment
    assert app.git("stash", "list") == ""


def test_every_change_of_the_tree_is_a_checkpoint(app):
    app.agent("echo step >> notes.txt; finish done")
    record = app.run(exits=20)
    refs = git(
        mirror(app), "for-each-ref", "--format=%(refname)", f"refs/dispatcher/{record['run_id']}/checkpoints"
    )
    sizes = sorted(git(mirror(app), "show", f"{ref}:notes.txt").count("step") for ref in refs.split())
    assert sizes == [1, 2, 3, 4, 5]


def test_a_worktree_that_vanishes_leaves_its_last_checkpoint_and_no_mass_deletion(app):
    app.agent(f'if grep -q 42 answer.txt; then rm -rf "$PWD"; else {FIX}; fi')
    record = app.run(exits=1)
    assert app.changed(record) == {"answer.txt"}
    assert app.read(record["branch"]) == "42"


def test_a_tree_that_cannot_be_saved_in_full_is_kept_and_its_path_reported(app):
    app.agent(f"{FIX}; mkdir git~1; echo precious > git~1/file; {CLAIM}")  # a name that git refuses
    assert app.changed(app.run()) == {"answer.txt"}
    (home,) = app.worktrees()
    assert (home / "tree" / "git~1" / "file").read_text() == "precious\n"
    assert str(home / "tree") in app.comment


def test_mass_deletion_is_flagged(app):
    commit(app.repo, {f"src/{number}.txt": "code" for number in range(12)})
    app.agent(f"{FIX}; rm -r src; {CLAIM}")
    assert app.run()["warnings"] == ["Mass deletion: 12 of the base's 14 files are gone."]


def test_git_never_finds_the_repository_around_the_state_directory(app):
    app.settings["state_dir"] = "repo/state"
    app.state = app.repo / "state"
    base = app.git("rev-parse", "main")
    app.agent(f"{FIX}; rm .git; git commit --allow-empty -m stray; {CLAIM}")
    app.run()
    assert (app.git("rev-parse", "main"), app.git("status", "--porcelain")) == (base, "")


def test_git_variables_that_the_worker_inherits_point_nothing_at_another_repository(app):
    other = repository(app.root / "other", {"file": "text"})
    app.env = {"GIT_DIR": str(other / ".git"), "GIT_OBJECT_DIRECTORY": str(other / ".git" / "objects")}
    before = git(other, "count-objects")
    app.agent(f"{FIX}; {CLAIM}")
    app.run()
    assert git(other, "count-objects") == before


@pytest.mark.parametrize(
    ("taken", "name"), [(BRANCH, f"{BRANCH}-2"), ("dispatch", "dispatch-1-fix-the-answer")]
)
def test_a_branch_name_that_is_taken_is_left_alone(app, taken, name):
    app.git("branch", taken)
    app.agent(f"{FIX}; {CLAIM}")
    assert app.run()["branch"] == name
    assert app.git("rev-parse", taken) == app.git("rev-parse", "main")


def test_a_refused_push_stays_in_the_outbox_and_the_one_comment_is_brought_up_to_date(app):
    refusal = hook(app.repo / ".git", "pre-receive", "echo closed for stocktaking; exit 1")
    app.agent(f"{FIX}; {CLAIM}")

    record = app.run(exits=1)

    assert (record["disposition"], record["branch"]) == ("done", None)
    assert "closed for stocktaking" in app.comment and record["commit"] in app.comment
    assert app.item().status == "active"

    refusal.unlink()
    assert app.json("work", "--drain") == []
    item = app.item()
    assert (item.status, len(item.comments), app.branches()) == ("review", 1, {BRANCH})
    assert BRANCH in app.comment and "stocktaking" not in app.comment


def test_a_push_that_arrived_without_an_answer_is_looked_up_and_not_repeated(app):
    hook(app.repo / ".git", "post-receive", f"echo push >> {app.root}/pushes; kill -9 $PPID")
    app.agent(f"{FIX}; {CLAIM}")
    assert app.run()["branch"] == BRANCH
    assert (app.branches(), (app.root / "pushes").read_text()) == ({BRANCH}, "push\n")


def test_a_worker_killed_during_the_push_leaves_intents_that_the_next_one_sends(app):
    stall = hook(app.repo / ".git", "pre-receive", f"touch {app.root}/pushing; sleep 600")
    app.agent(f"{FIX}; {CLAIM}")
    process = app.start("run", app.add())
    eventually((app.root / "pushing").exists)
    process.kill()
    app.wait(process, exits=-signal.SIGKILL)
    stall.unlink()
    effects = app.json("show", "1")["runs"][0]["effects"]
    assert [(e["kind"], e["stage"]) for e in effects] == [
        ("push", "unknown"),
        ("comment", "intended"),
        ("release", "intended"),
    ]

    app.cli("work", "--drain")

    assert (app.item().status, len(app.item().comments), app.branches()) == ("review", 1, {BRANCH})


def test_after_a_crash_of_the_worker_the_tree_is_salvaged_and_the_item_resumes_at_once(app):
    (app.repo / ".env").write_text("PRIVATE=1\n")
    app.project.update(setup="touch generated", copy=[".env"])
    app.agent(f"""grep -q 42 answer.txt && exec {CLAIM}
        {FIX}; echo $$ > $ROOT/new; mv $ROOT/new $ROOT/pid; sleep 600""")
    process = app.start("run", app.add())
    eventually((app.root / "pid").exists)
    process.kill()
    app.wait(process, exits=-signal.SIGKILL)
    eventually(lambda: not is_alive(app.root / "pid"))

    app.cli("work", "--drain")

    crashed, resumed = app.json("show", "1")["runs"]
    assert (crashed["disposition"], crashed["cause"], crashed["branch"]) == ("infra", "worker", WIP)
    assert (resumed["disposition"], resumed["attempt"]) == ("done", 1)
    assert app.changed(crashed) == app.changed(resumed) == {"answer.txt"}
    assert app.worktrees() == []


def test_an_item_taken_by_a_worker_that_died_before_recording_a_run_is_not_stuck(app):
    app.agent(f"{FIX}; {CLAIM}")
    app.add(), app.add()
    with app.context() as context:
        context.tracker.take(context.tracker.get("1"))
        with closing(open_tracker(context.config, "someone else")) as theirs:
            theirs.take(theirs.get("2"))
    app.cli("work", "--drain")
    assert [app.item(item_id).status for item_id in "12"] == ["review", "active"]


def test_a_damaged_record_of_a_crashed_run_costs_neither_its_directory_nor_the_queue(app):
    app.agent(f"mkdir $ROOT/first && sleep 600; {FIX}; {CLAIM}")
    process = app.start("run", app.add())
    eventually((app.root / "first").exists)
    process.kill()
    app.wait(process, exits=-signal.SIGKILL)
    (home,) = app.worktrees()
    (home / "snapshots.json").write_text("")
    (mirror(app) / "refs" / "heads" / "main.lock").touch()
    commit(app.repo, {"moved.txt": "on"})

    app.cli("work", "--drain")

    assert (app.item().status, app.worktrees()) == ("review", [home])
    assert str(home) in app.item().comments[0].text


def test_the_late_delivery_of_an_earlier_run_does_not_undo_a_later_one(app):
    refusal = hook(app.repo / ".git", "pre-receive", "exit 1")
    app.agent(f"{FIX}; {CLAIM}")
    app.run(exits=1)
    app.cli("move", "1", "ready")
    app.agent("finish blocked 'Which?'")
    app.run(exits=10)
    assert app.item().status == "waiting"

    refusal.unlink()
    app.cli("work", "--drain")
    assert (app.item().status, app.branches()) == ("waiting", {BRANCH, "wip/1-fix-the-answer-2"})
