"""The commands that `review ITEM` shows are pasted into a shell, in a maintainer's clone."""

import os
import re
import subprocess

import pytest

from tests.clarify.test_held_back import SECRET, SIX, approved, holding_back
from tests.support.app import BREAK, DISPATCHER, FIX, WIP, commit, git, hook
from tests.support.clarifying import clarified, draft
from tests.support.scripted_model import CHECKS, bash, finish

GIVE_UP = "echo 40 > answer.txt; finish failed 'Too hard.'"


def paste(folder, command):
    env = {**os.environ, "PATH": f"{DISPATCHER.parent}:{os.environ['PATH']}"}
    return subprocess.run(["sh", "-c", command], cwd=folder, env=env, capture_output=True, text=True)


def steps_of(app):
    """Return the commands by name, once the text is seen to have the same."""
    steps = {step["name"]: step["command"] for step in app.json("review", "1")["pick_up"]}
    text = app.cli("review", "1").stdout
    assert all(f"\n{command}\n" in text for command in steps.values())
    return steps


def finish_by_hand(app, clone, path="answer.txt"):
    steps = steps_of(app)
    checked_out = paste(clone, steps["check_out"])
    assert checked_out.returncode == 0, checked_out.stderr
    assert "expected 42, got 40" in paste(clone, steps["gate"]).stdout

    (clone / path).write_text("42\n")
    assert paste(clone, steps["gate"]).returncode == 0
    uncommitted = paste(clone, steps["hand_back"])
    assert uncommitted.returncode == 1 and path in uncommitted.stdout
    git(clone, "commit", "--quiet", "--all", "--message", "Finish it")
    handed_back = paste(clone, steps["hand_back"])
    assert handed_back.returncode == 0, handed_back.stderr
    return steps


def accept(app, clone, steps):
    accepted = paste(clone, steps["accept"])
    assert accepted.returncode == 0, accepted.stdout + accepted.stderr
    review = app.json("review", "1")
    assert review["pick_up"] == [] and "maintainer's own" in review["conversation"][-1]["remarks"][0]


def with_origin(app, *options):
    git(app.root, "clone", "--quiet", "--bare", "repo", origin := app.root / "it's origin.git")
    git(app.root, "clone", "--quiet", *options, origin, clone := app.root / "my clone")
    app.project["repo"] = origin.as_uri()
    return origin, clone


def test_a_branch_in_a_local_repository_is_finished_in_its_workdir_with_the_projects_setup(app):
    commit(app.repo, {"the api/answer.txt": "41\n", ".gitignore": "built\n"})
    app.project.update(workdir="the api", setup="echo $FLAVOUR > built; cd /")
    app.project["env"] = {"FLAVOUR": "it's plain", "API_TOKEN": "hush-hush-hush"}
    odd = (
        "cat <<END | grep -qx \"it's plain\"\n$(cat built)\nEND\ntest '$(touch ran)\u200b' != '$(touch ran)'"
    )
    app.agent(GIVE_UP)
    app.cli("run", app.add(gate=odd), exits=20)

    steps = finish_by_hand(app, app.repo, "the api/answer.txt")

    assert "hush" not in str(steps) and steps["gate"].isascii() and not list(app.repo.rglob("ran"))
    accept(app, app.repo, steps)
    assert (app.read("main", "the api/answer.txt"), app.branches()) == ("42", set())


@pytest.mark.parametrize("is_known", [True, False], ids=["a known clone", "any clone"])
def test_a_branch_on_a_remote_is_fetched_and_pushed(app, is_known):
    origin, clone = with_origin(app, "--single-branch", "--origin", "hub")
    app.project["checkout"] = clone if is_known else None
    app.night(GIVE_UP)
    steps = finish_by_hand(app, clone)
    assert ("git push hub " in steps["hand_back"]) == is_known
    accept(app, clone, steps)
    assert git(origin, "show", "main:answer.txt") == "42"


def test_a_forks_branch_goes_back_to_the_fork_from_a_clone_of_the_upstream(app):
    upstream, clone = with_origin(app)
    git(app.root, "clone", "--quiet", "--bare", "repo", fork := app.root / "fork.git")
    app.project.update(repo=fork, upstream=upstream, checkout=clone)
    app.night(GIVE_UP)
    finish_by_hand(app, clone)
    assert git(fork, "show", f"{WIP}:answer.txt") == "42" and git(upstream, "branch") == "* main"
    assert app.json("review", "1")["commit"] == git(clone, "rev-parse", "HEAD")


@pytest.mark.parametrize("fate", ["refused", "deleted"])
def test_a_branch_that_the_repository_lacks_comes_from_the_mirror(app, fate):
    origin, clone = with_origin(app)
    refusing = hook(origin, "pre-receive", f"test {fate} != refused")
    app.agent(GIVE_UP)
    app.cli("run", app.add(), exits=(20, 30, 1))
    refusing.unlink()
    if fate == "deleted":
        git(origin, "branch", "--delete", "--force", WIP)
    accept(app, clone, finish_by_hand(app, clone))
    assert git(origin, "show", "main:answer.txt") == "42"


def test_every_commit_that_is_shown_can_be_fetched_even_after_a_discard(app):
    _, clone = with_origin(app)
    app.run(bash("echo 40 > answer.txt"), finish("failed"), exits=20)
    app.cli("retry", "1", "--fresh")
    last = app.run(bash(FIX), CHECKS, CHECKS, bash(BREAK), finish("failed"), exits=20)
    app.cli("discard", "1")

    review, text = app.json("review", "1"), app.cli("review", "1").stdout
    assert review["fetch_commits"] in text and paste(clone, review["fetch_commits"]).returncode == 0
    shown = set(re.findall(r"\b(?:[0-9a-f]{40}|[0-9a-f]{10})\b", text))
    assert shown >= {last["recovery_facts"]["last_green_commit"], *(run["commit"] for run in review["runs"])}
    assert {git(clone, "cat-file", "-t", each) for each in shown} == {"commit"}


@pytest.mark.parametrize("stage", ["draft", "proposal", "failed on the work"])
def test_no_command_brings_held_back_tests_into_the_clone(app, stage):
    if stage == "failed on the work":
        approved(app, SIX)
        app.cli("run", "1")
    else:
        commit(app.repo, {"triple.sh": "echo 0\n"})
        script = holding_back(step=draft) + "finish failed No." if stage == "draft" else holding_back()
        clarified(app, script, exits=(0, 20))
    review = app.json("review", "1")
    assert paste(app.repo, review["fetch_commits"]).returncode == 0
    assert bool(review["pick_up"]) == (stage == "failed on the work")
    assert SECRET not in app.git("cat-file", "--batch-all-objects", "--batch")
