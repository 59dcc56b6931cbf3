"""A result that is sent back is revised on its own branch."""

import pytest

from tests.support.app import BRANCH, BREAK, FIX, commit, hook


def agent(app, script):
    app.agent(f"cat > $ROOT/brief; {script}", max_nudges=0)


def revise(app, script, *flags, exits=0):
    agent(app, script)
    app.cli("retry", "1", *flags)
    return app.run(exits=exits)


def commit_on_branch(app, files):
    app.git("switch", "--quiet", BRANCH)
    made = commit(app.repo, files)
    app.git("switch", "--quiet", "main")
    return made


@pytest.fixture
def first(app):
    agent(app, f"{FIX}; seq 101 130 > 'a: list.txt'; finish done 'Add the list.'")
    return app.run()


def test_a_comment_is_briefed_with_its_lines_and_the_review_shows_what_came_of_it(app, first):
    flags = "--comment", "a: list.txt:20:Drop this: it is wrong", "--note", "Otherwise good."
    second = revise(app, "sed -i /120/d *list.txt; finish done 'Drop 120.'", *flags)

    brief = (app.root / "brief").read_text()
    assert (
        "Drop this: it is wrong" in brief and ">   20  120" in brief and "115" in brief and "126" not in brief
    )
    assert app.branches() == {BRANCH} and app.git("rev-parse", f"{second['commit']}^") == first["commit"]
    shown = app.json("review", "1")
    assert "\n-120\n" in shown["diff_since_decision"] and "answer.txt" not in shown["diff_since_decision"]
    assert ["+120" in run["diff"] for run in shown["runs"]] == [True, False] and "120" not in shown["diff"]
    page = app.cli("review", "1").stdout
    assert all(
        text in page for text in ("Otherwise good.", "Drop this: it is wrong", "SINCE YOU LAST DECIDED")
    )


def test_a_comment_on_no_line_of_the_result_is_refused(app, first):
    places = "answer.txt:2", "missing.txt:1", "answer.txt:0", "missing.txt:00", "answer.txt:-1"
    for comment in (*(f"{place}:Why?" for place in places), "answer.txt:1: ", "Why?"):
        assert "comment" in app.cli("retry", "1", "--comment", comment, exits=2).stderr
    assert app.item().status == "review"


@pytest.mark.parametrize("merge", ["merge", "squash"])
def test_the_message_that_lands_describes_the_whole_change(app, first, merge):
    app.project["merge"] = merge
    revise(app, "touch tweak; finish done 'A tweak.'")
    app.cli("accept", "1")
    message = app.git("log", "-1", "--format=%B", "main")
    assert message.index("Add the list.") < message.index("A tweak.")


def test_the_base_and_a_persons_commits_are_in_the_revision_and_not_in_its_diff(app, first):
    theirs = commit_on_branch(app, {"mine.txt": "mine\n"})
    commit(app.repo, {"new.txt": "new\n"})
    revise(app, "cat mine.txt new.txt > both.txt; finish done Both.")
    assert app.read(BRANCH, "both.txt") == "mine\nnew" and theirs in app.git("rev-list", BRANCH)
    assert app.json("review", "1")["diff_since_decision"].count("diff --git") == 1


@pytest.mark.parametrize(("path", "branch"), [("mine.txt", BRANCH), ("tweak", f"{BRANCH}-2")])
def test_a_commit_that_a_person_pushes_during_the_revision_is_never_overwritten(app, first, path, branch):
    push = f"cd $ROOT/repo; git switch -q {BRANCH}; echo mine > {path}; git add -A; git commit -qm Mine"
    outside = (
        f"(unset $(env | grep -o '^GIT_[A-Z_0-9]*'); export HOME=$ROOT/home; {push}; git switch -q main)"
    )
    record = revise(app, f"echo ours > tweak; {outside}; finish done Tweak.")
    assert (record["branch"], app.read(branch, "tweak"), app.read(BRANCH, path)) == (branch, "ours", "mine")


def test_a_branch_that_is_checked_out_is_left_alone(app, first):
    app.git("switch", "--quiet", BRANCH)
    record = revise(app, "touch tweak; finish done Tweak.")
    assert (record["branch"], app.git("rev-parse", "HEAD")) == (f"{BRANCH}-2", first["commit"])
    assert app.git("status", "--porcelain") == ""


def test_a_revision_that_fails_leaves_the_branch_verified_and_the_next_goes_on_from_its_work(app, first):
    failed = revise(app, f"touch draft; {BREAK}", "--comment", "answer.txt:1:Explain.", exits=20)
    assert app.git("rev-parse", BRANCH) == first["commit"] and failed["branch"].startswith("wip/")

    record = revise(app, f"test -e draft && {FIX}; finish done Explained.")

    assert record["branch"] == BRANCH and "Explain." in (app.root / "brief").read_text()
    app.cli("accept", "1")
    assert app.branches() == set()


def test_a_revision_that_changes_nothing_is_flagged(app, first):
    record = revise(app, "finish done 'As you asked.'", "--note", "Change it.")
    assert record["commit"] == first["commit"] and "has changed nothing" in record["warnings"][0]


def test_a_push_whose_answer_is_lost_is_not_made_again_on_a_new_branch(app, first):
    app.git("clone", "--quiet", "--bare", ".", remote := app.root / "remote.git")
    app.project["repo"] = "remote.git"
    hook(remote, "post-receive", "rm $0; kill -9 $PPID")
    record = revise(app, "touch tweak; finish done Tweak.")
    assert not (remote / "hooks" / "post-receive").exists() and record["branch"] == BRANCH


def test_a_persons_commit_beneath_a_revision_keeps_the_branch_from_being_removed(app, first):
    commit_on_branch(app, {"mine.txt": "mine\n"})
    revise(app, "touch tweak; finish done Tweak.")
    assert "commits of yours" in app.cli("discard", "1").stdout and app.read(BRANCH, "mine.txt") == "mine"


def test_a_revision_that_undoes_everything_and_fails_does_not_forget_the_branch(app, first):
    revise(app, "echo 41 > answer.txt; rm -f *list.txt", exits=20)
    record = revise(app, "touch tweak; finish done Tweak.")
    assert (record["branch"], app.changed(record)) == (BRANCH, {"answer.txt", "a: list.txt", "tweak"})
