"""Whatever an engine does to its tree or its git, and however the run ends, the work is under a ref."""

import signal
from contextlib import closing

import pytest

from dispatcher.trackers import open_tracker
from tests.shop import BRANCH, FIX, WIP, commit, eventually, git, hook, is_alive, repository

CLAIM = "finish done ok"


def mirror(shop):
    return shop.state / "mirrors" / "quiz.git"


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
def test_the_tree_is_delivered_whatever_the_engine_did_to_git(shop, afterwards):
    shop.agent(f"{FIX}; echo new > new.txt; {afterwards}; {CLAIM}")
    record = shop.run()
    assert shop.changed(record) == {"answer.txt", "new.txt"}
    assert shop.git("rev-parse", f"{BRANCH}~") == record["base"]
    assert shop.worktrees() == []


def test_no_hook_signature_or_setting_that_an_engine_can_write_has_a_say_in_a_snapshot(shop):
    trap = shop.root / "hooks" / "trap"
    trap.parent.mkdir()
    trap.write_text(f'#!/bin/sh\ncase "$PWD" in {shop.repo}*) exit 0; esac; touch {shop.root}/ran; exit 1\n')
    trap.chmod(0o755)
    for name in ("pre-commit", "pre-push", "reference-transaction", "post-index-change"):
        trap.with_name(name).symlink_to(trap)
    shop.agent(f"""{FIX}; echo new > new.txt; echo '* filter=trap' > .gitattributes
        echo new.txt > ~/ignore
        for scope in --global --local; do
            git config $scope core.hooksPath {trap.parent}; git config $scope core.excludesFile ~/ignore
            git config $scope filter.trap.clean {trap}; git config $scope core.fsmonitor {trap}
            git config $scope commit.gpgSign true; git config $scope gpg.program {trap}
        done; finish failed no""")

    record = shop.run(exits=20)

    assert not (shop.root / "ran").exists()
    assert shop.changed(record) == {"answer.txt", "new.txt", ".gitattributes"}


def test_commits_and_stashes_that_the_tree_no_longer_shows_are_kept_and_shared_with_nobody(shop):
    shop.agent("""git checkout -q --detach; echo committed > answer.txt; git commit -qam one
        git checkout -q work; echo older > answer.txt; git stash -q; echo newer > answer.txt; git stash -q
        git repack -adlq; finish failed lost""")

    record = shop.run(exits=20)

    refs = git(
        mirror(shop), "for-each-ref", "--format=%(refname)", f"refs/dispatcher/{record['run_id']}/engine"
    )
    assert {git(mirror(shop), "show", f"{ref}:answer.txt") for ref in refs.split()} == {
        "committed",
        "older",
        "newer",
    }
    assert "commits and stashes" in shop.comment
    assert shop.git("stash", "list") == ""


def test_every_change_of_the_tree_is_a_checkpoint(shop):
    shop.agent("echo step >> notes.txt; finish done")
    record = shop.run(exits=20)
    refs = git(
        mirror(shop), "for-each-ref", "--format=%(refname)", f"refs/dispatcher/{record['run_id']}/checkpoints"
    )
    sizes = sorted(git(mirror(shop), "show", f"{ref}:notes.txt").count("step") for ref in refs.split())
    assert sizes == [1, 2, 3, 4, 5]


def test_a_worktree_that_vanishes_leaves_its_last_checkpoint_and_no_mass_deletion(shop):
    shop.agent(f'if grep -q 42 answer.txt; then rm -rf "$PWD"; else {FIX}; fi')
    record = shop.run(exits=1)
    assert shop.changed(record) == {"answer.txt"}
    assert shop.read(record["branch"]) == "42"


def test_a_tree_that_cannot_be_saved_in_full_is_kept_and_its_path_reported(shop):
    shop.agent(f"{FIX}; mkdir git~1; echo precious > git~1/file; {CLAIM}")  # a name that git refuses
    assert shop.changed(shop.run()) == {"answer.txt"}
    (home,) = shop.worktrees()
    assert (home / "tree" / "git~1" / "file").read_text() == "precious\n"
    assert str(home / "tree") in shop.comment


def test_mass_deletion_is_flagged(shop):
    commit(shop.repo, {f"src/{number}.txt": "code" for number in range(12)})
    shop.agent(f"{FIX}; rm -r src; {CLAIM}")
    assert shop.run()["warnings"] == ["Mass deletion: 12 of the base's 14 files are gone."]


def test_git_never_finds_the_repository_around_the_state_directory(shop):
    shop.settings["state_dir"] = "repo/state"
    shop.state = shop.repo / "state"
    base = shop.git("rev-parse", "main")
    shop.agent(f"{FIX}; rm .git; git commit --allow-empty -m stray; {CLAIM}")
    shop.run()
    assert (shop.git("rev-parse", "main"), shop.git("status", "--porcelain")) == (base, "")


def test_git_variables_that_the_worker_inherits_point_nothing_at_another_repository(shop):
    other = repository(shop.root / "other", {"file": "text"})
    shop.env = {"GIT_DIR": str(other / ".git"), "GIT_OBJECT_DIRECTORY": str(other / ".git" / "objects")}
    before = git(other, "count-objects")
    shop.agent(f"{FIX}; {CLAIM}")
    shop.run()
    assert git(other, "count-objects") == before


@pytest.mark.parametrize(
    ("taken", "name"), [(BRANCH, f"{BRANCH}-2"), ("dispatch", "dispatch-1-fix-the-answer")]
)
def test_a_branch_name_that_is_taken_is_left_alone(shop, taken, name):
    shop.git("branch", taken)
    shop.agent(f"{FIX}; {CLAIM}")
    assert shop.run()["branch"] == name
    assert shop.git("rev-parse", taken) == shop.git("rev-parse", "main")


def test_a_refused_push_stays_in_the_outbox_and_the_one_comment_is_brought_up_to_date(shop):
    refusal = hook(shop.repo / ".git", "pre-receive", "echo closed for stocktaking; exit 1")
    shop.agent(f"{FIX}; {CLAIM}")

    record = shop.run(exits=1)

    assert (record["disposition"], record["branch"]) == ("done", None)
    assert "closed for stocktaking" in shop.comment and record["commit"] in shop.comment
    assert shop.item().status == "active"

    refusal.unlink()
    assert shop.json("work", "--drain") == []
    item = shop.item()
    assert (item.status, len(item.comments), shop.branches()) == ("review", 1, {BRANCH})
    assert BRANCH in shop.comment and "stocktaking" not in shop.comment


def test_a_push_that_arrived_without_an_answer_is_looked_up_and_not_repeated(shop):
    hook(shop.repo / ".git", "post-receive", f"echo push >> {shop.root}/pushes; kill -9 $PPID")
    shop.agent(f"{FIX}; {CLAIM}")
    assert shop.run()["branch"] == BRANCH
    assert (shop.branches(), (shop.root / "pushes").read_text()) == ({BRANCH}, "push\n")


def test_a_worker_killed_during_the_push_leaves_intents_that_the_next_one_sends(shop):
    stall = hook(shop.repo / ".git", "pre-receive", f"touch {shop.root}/pushing; sleep 600")
    shop.agent(f"{FIX}; {CLAIM}")
    process = shop.start("run", shop.add())
    eventually((shop.root / "pushing").exists)
    process.kill()
    shop.wait(process, exits=-signal.SIGKILL)
    stall.unlink()
    effects = shop.json("show", "1")["runs"][0]["effects"]
    assert [(e["kind"], e["stage"]) for e in effects] == [
        ("push", "unknown"),
        ("comment", "intended"),
        ("release", "intended"),
    ]

    shop.cli("work", "--drain")

    assert (shop.item().status, len(shop.item().comments), shop.branches()) == ("review", 1, {BRANCH})


def test_after_a_crash_of_the_worker_the_tree_is_salvaged_and_the_item_resumes_at_once(shop):
    (shop.repo / ".env").write_text("PRIVATE=1\n")
    shop.project.update(setup="touch generated", copy=[".env"])
    shop.agent(f"""grep -q 42 answer.txt && exec {CLAIM}
        {FIX}; echo $$ > $SHOP/new; mv $SHOP/new $SHOP/pid; sleep 600""")
    process = shop.start("run", shop.add())
    eventually((shop.root / "pid").exists)
    process.kill()
    shop.wait(process, exits=-signal.SIGKILL)
    eventually(lambda: not is_alive(shop.root / "pid"))

    shop.cli("work", "--drain")

    crashed, resumed = shop.json("show", "1")["runs"]
    assert (crashed["disposition"], crashed["cause"], crashed["branch"]) == ("infra", "worker", WIP)
    assert (resumed["disposition"], resumed["attempt"]) == ("done", 1)
    assert shop.changed(crashed) == shop.changed(resumed) == {"answer.txt"}
    assert shop.worktrees() == []


def test_an_item_taken_by_a_worker_that_died_before_recording_a_run_is_not_stuck(shop):
    shop.agent(f"{FIX}; {CLAIM}")
    shop.add(), shop.add()
    with shop.worker() as worker:
        worker.tracker.take(worker.tracker.get("1"))
        with closing(open_tracker(worker.config, "someone else")) as theirs:
            theirs.take(theirs.get("2"))
    shop.cli("work", "--drain")
    assert [shop.item(item_id).status for item_id in "12"] == ["review", "active"]


def test_a_damaged_record_of_a_crashed_run_costs_neither_its_directory_nor_the_queue(shop):
    shop.agent(f"mkdir $SHOP/first && sleep 600; {FIX}; {CLAIM}")
    process = shop.start("run", shop.add())
    eventually((shop.root / "first").exists)
    process.kill()
    shop.wait(process, exits=-signal.SIGKILL)
    (home,) = shop.worktrees()
    (home / "snapshots.json").write_text("")
    (mirror(shop) / "refs" / "heads" / "main.lock").touch()
    commit(shop.repo, {"moved.txt": "on"})

    shop.cli("work", "--drain")

    assert (shop.item().status, shop.worktrees()) == ("review", [home])
    assert str(home) in shop.item().comments[0].text


def test_the_late_delivery_of_an_earlier_run_does_not_undo_a_later_one(shop):
    refusal = hook(shop.repo / ".git", "pre-receive", "exit 1")
    shop.agent(f"{FIX}; {CLAIM}")
    shop.run(exits=1)
    shop.cli("move", "1", "ready")
    shop.agent("finish blocked 'Which?'")
    shop.run(exits=10)
    assert shop.item().status == "waiting"

    refusal.unlink()
    shop.cli("work", "--drain")
    assert (shop.item().status, shop.branches()) == ("waiting", {BRANCH, "wip/1-fix-the-answer-2"})
