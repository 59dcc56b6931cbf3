"""Comparing candidates, and taking another than the chosen one."""

import pytest

from tests.evaluation.test_eval import by_lane, fixture
from tests.support.app import BRANCH, BREAK, FIX, commit
from tests.support.candidates import CLAIM, LONG, RIGHT, branch_of, candidates


@pytest.fixture
def ran(app):
    candidates(app, short=RIGHT, long=LONG, mute=f"{FIX}; touch mute", red=f"{BREAK}; finish failed no")
    return app.run()


def files_of_main(app):
    return set(app.git("ls-tree", "--name-only", "main").split()) - {"tests", "answer.txt"}


def wins(app):
    with app.context() as context:
        return {each.lane: (each.wins, each.tries) for each in context.ledger.candidates.by_lane(0)}


def test_review_compares_them_in_one_row_and_shows_the_diff_of_any(app, ran):
    (row,) = app.json("review")
    assert (row["candidates"], row["why_chosen"]) == (ran["candidates"], ran["why_chosen"])
    assert f"short was chosen of 4. {ran['why_chosen']}" in app.cli("review").stdout
    page = app.cli("review", "1").stdout
    assert "+6 -1" in page and branch_of("red") in page and "extra.txt" not in page

    other = app.json("review", "1", "--candidate", "LONG")
    assert ([each["path"] for each in other["files"]], other["branch"]) == (
        ["answer.txt", "extra.txt"],
        branch_of("long"),
    )
    assert "dispatcher accept 1 --candidate long" in app.cli("review", "1", "--candidate", "long").stdout
    assert app.json(*other["repeat"].split()[1:])["commit"] == other["commit"]
    assert "Did you mean long?" in app.cli("review", "1", "--candidate", "lang", exits=2).stderr


@pytest.mark.parametrize(
    ("name", "files", "claimant"),
    [("short", set(), "engine"), ("long", {"extra.txt"}, "engine"), ("mute", {"mute"}, "maintainer")],
)
def test_accept_takes_the_candidate_that_is_named_and_removes_the_branches_of_all(
    app, ran, name, files, claimant
):
    app.cli("accept", "1", "--candidate", name)
    (decision,) = app.json("show", "1")["decisions"]
    assert (decision["claimant"], decision["candidate"]) == (claimant, None if name == "short" else name)
    assert (files_of_main(app), app.read("main"), app.branches()) == (files, "42", set())
    assert wins(app) == {lane: (lane == name, 1) for lane in ("short", "long", "mute", "red")}


def test_one_that_fails_the_gate_is_refused_and_the_chosen_one_can_still_be_accepted_unread(app, ran):
    assert "expected 42" in app.cli("accept", "1", "--candidate", "red", exits=20).stderr
    assert app.read("main") == "41" and len(app.branches()) == 4
    app.cli("accept", "--verified")
    assert app.item().status == "done"


def test_discard_removes_all_their_branches_and_restore_brings_all_back(app, ran):
    before = app.branches()
    app.cli("discard", "1")
    assert app.branches() == set()
    app.cli("restore", "1")
    assert app.branches() == before


def test_a_branch_on_which_a_person_has_worked_lands_with_that_or_else_is_left(app, ran):
    for name in ("long", "mute"):
        app.git("switch", "-q", branch_of(name)), commit(app.repo, {f"mine-{name}": "x"})
    app.git("switch", "-q", "main")
    app.cli("accept", "1", "--candidate", "long")
    assert (files_of_main(app), app.branches()) == ({"extra.txt", "mine-long"}, {branch_of("mute")})


@pytest.mark.parametrize("how", ["--no-ff", "--squash"])
def test_merging_another_by_hand_closes_the_item(app, how):
    candidates(app, short=f"{FIX}; echo a > a; {CLAIM}", long=LONG)
    app.run()
    app.git("merge", "-q", "--no-commit", how, branch_of("long")), app.git("commit", "-qm", "Mine")
    assert app.json("review") == [] and app.item().status == "done"
    assert wins(app) == {"short": (0, 1), "long": (1, 1)}


def test_work_that_was_stacked_on_the_chosen_one_does_not_bring_it_along(app):
    candidates(app, short=f"{FIX}; touch chosen; {CLAIM}", long=LONG)
    app.settings["lanes"]["next"] = {"engine": "command", "command": ["sh", "-c", f"touch next; {CLAIM}"]}
    app.add(), app.add("Go on", ["1"], lane="next")
    app.cli("work", "--drain")
    assert "chosen" in app.git("ls-tree", "--name-only", BRANCH)
    app.cli("accept", "1", "--candidate", "long"), app.cli("accept", "2")
    assert files_of_main(app) == {"extra.txt", "next"}


def test_the_first_merge_of_a_candidates_work_uses_the_clones_filters(app):
    commit(app.repo, {".gitattributes": "list filter=upper\n", "list": "a\nb\nc\nd\ne\n"})
    app.git("config", "filter.upper.clean", "tr a-z A-Z"), app.git("config", "merge.renormalize", "true")
    candidates(app, short=f"sed -i s/a/x/ list; {RIGHT}", red=f"{BREAK}; finish failed no")
    app.run()
    commit(app.repo, {"list": "a\nb\nc\nd\ny\n"})
    app.cli("accept", "1")
    assert app.read("main", "list").split() == list("XBCDY")


def test_a_result_that_had_no_candidates_says_so(app):
    app.agent(RIGHT), app.run()
    assert "had no candidates" in app.cli("accept", "1", "--candidate", "local", exits=2).stderr


def test_eval_compares_the_lane_with_its_members(app):
    fixture(app)
    candidates(app, wrong=f"echo 43 > answer.txt; seq 3 > notes; {CLAIM}", right=RIGHT, idle="true")
    report = app.json("eval", "suite", "--dir", "results", "--lane", "best", "--lane", "wrong")
    assert {name: lane["passed"] for name, lane in by_lane(report).items()} == {"best": 1, "wrong": 0}
    assert report["settings"]["lanes"]["best"]["candidates"] == ["wrong", "right", "idle"]


def test_eval_keeps_to_the_concurrency_of_a_lane_that_is_also_a_candidate(app):
    fixture(app)
    alone = f'mkdir "$ROOT/out/busy" || touch "$ROOT/out/met"; sleep 0.5; rmdir "$ROOT/out/busy"; {RIGHT}'
    candidates(app, {"candidates": ["one", "one"]}, one=alone)
    app.settings["concurrency"] = 2
    app.settings["lanes"]["one"]["concurrency"] = 1
    app.cli("eval", "suite", "--dir", "results", "--lane", "best", "--lane", "one")
    assert not (app.out / "met").exists()
