"""Nothing lands that the maintainer did not choose, and nothing that they removed comes back."""

import signal
import subprocess

import psutil
import pytest

from tests.support.app import BRANCH, BREAK, FIX, WIP, commit, eventually, git
from tests.support.scripted_model import CHECKS, bash, finish

CLAIM = "finish done ok"
LINES = "".join(f"{number}\n" for number in range(20))


def files(app, revision):
    return set(app.git("ls-tree", "-r", "--name-only", revision).split())


def again(app, *flags):
    app.cli("retry", "1", *flags)
    return app.json("work", "--drain")[0]


@pytest.mark.parametrize("edit", ["true", "test -e secret && echo more >> secret", "mv secret renamed"])
@pytest.mark.parametrize("then_moves", [False, True])
def test_a_retry_does_not_bring_back_a_commit_that_was_dropped(app, edit, then_moves):
    commit(app.repo, {"secret": LINES})
    app.night(f"{edit}; test -e first && {FIX}; touch first; {CLAIM}")
    app.git("reset", "--hard", "HEAD~")
    if then_moves:
        commit(app.repo, {"later": "1"})

    record = again(app)

    assert (record["base"], app.changed(record)) == (app.git("rev-parse", "main"), {"answer.txt", "first"})
    assert bool(record["warnings"]) == (edit != "true")
    app.cli("accept", "1")
    assert "secret" not in app.git("log", "--name-only", "main")


def test_a_dropped_commit_that_was_merged_into_the_branch_stays_out_too(app):
    app.night(f"{FIX}; {CLAIM}")
    commit(app.repo, {"secret": "1"})
    app.git("switch", "--quiet", BRANCH), app.git("merge", "main"), app.git("switch", "main")
    app.git("reset", "--hard", "HEAD~")
    assert "taken off main" in app.cli("accept", "1", exits=20).stderr
    assert app.changed(again(app)) == {"answer.txt"}


def test_so_does_one_that_was_on_a_remote_base_only_between_two_fetches(app):
    git(app.root, "clone", "--quiet", "--bare", app.repo, origin := app.root / "origin.git")
    app.git("remote", "add", "origin", origin)
    app.project.update(repo=origin.as_uri(), checkout=str(app.repo))
    app.night(f"{FIX}; {CLAIM}")
    app.git("fetch", "--quiet", "origin")
    commit(app.repo, {"secret": "1"})
    app.git("switch", "--quiet", BRANCH), app.git("merge", "main"), app.git("push", "origin", "main", BRANCH)
    app.git("push", "--force", "origin", "main~:main")
    assert "taken off main" in app.cli("accept", "1", exits=20).stderr
    assert "secret" not in git(origin, "ls-tree", "--name-only", again(app)["branch"])


def test_no_dependent_is_built_on_a_dropped_commit(app):
    commit(app.repo, {"secret": "1"})
    app.night(f"{FIX}; {CLAIM}")
    app.git("reset", "--hard", "HEAD~")
    assert "Retry item 1" in app.cli("run", app.add(after=["1"]), exits=2).stderr


def test_a_result_that_was_merged_to_try_it_and_reset_can_still_be_accepted(app):
    app.night(f"{FIX}; {CLAIM}")
    app.git("merge", BRANCH), app.git("reset", "--hard", "HEAD~")
    app.cli("accept", "--verified")
    assert app.read("main") == "42"


@pytest.mark.parametrize(
    "decisions",
    [
        ["discard 1", "retry 1 --lane other", "retry 1 --note x"],
        ["retry 1 --fresh --lane other", "retry 1"],
        ["retry 1 --fresh --lane other", "discard 1", "restore 1"],
    ],
)
def test_a_later_decision_does_not_forget_an_earlier_one(app, decisions):
    app.night("touch unwanted; finish failed no")
    app.settings["lanes"]["other"] = {"engine": "command", "command": ["sh", "-c", f"{FIX}; {CLAIM}"]}
    app.settings["default_lane"] = "local"
    for decision in decisions:
        app.cli(*decision.split())
    (record,) = app.json("work", "--drain")
    assert (record["lane"], app.changed(record)) == ("other", {"answer.txt"})


def test_restore_is_advised_only_where_it_works(app):
    app.night(f"{BREAK}; finish failed no")
    app.cli("retry", "1", "--fresh"), app.cli("move", "1", "done")
    assert "restore" not in app.cli("restore", "1", exits=2).stderr


@pytest.mark.parametrize("branch", [[WIP], ["--create", "mine", WIP], ["--detach", WIP]])
def test_a_branch_that_the_maintainer_has_switched_to_does_not_become_the_items_base(app, branch):
    app.night(f"test -e first && {FIX}; touch first; finish failed no")
    app.git("switch", "--quiet", WIP), commit(app.repo, {"fix-up": "1"}), app.git("switch", *branch)
    assert again(app)["base_branch"] == "main"
    app.cli("accept", "1")
    assert app.read("main") == "42" and "fix-up" in files(app, "main")


def test_a_new_item_does_not_start_from_a_result_that_is_checked_out(app):
    app.night(f"{BREAK}; finish failed no")
    app.git("switch", "--quiet", WIP)
    assert app.night(f"{FIX}; {CLAIM}")[0]["base"] == app.git("rev-parse", "main")


def edit_line(app, old, new):
    commit(app.repo, {"lines": (app.repo / "lines").read_text().replace(f"\n{old}\n", f"\n{new}\n")})


@pytest.fixture
def line_five(app):
    commit(app.repo, {"lines": LINES})
    app.project["gate"] = "true"
    app.night(f"test -e second || {{ sed -i s/^5$/five/ lines; touch extra; }}; {CLAIM}")
    commit(app.repo, {"second": ""})


def merge_by_hand(app, how):
    if how == "conflict":
        edit_line(app, "5", "cinq")
        how = "merge -X theirs"
    app.git(*how.split(), BRANCH)
    if "squash" in how:
        app.git("commit", "--message", "Squashed")


@pytest.mark.usefixtures("line_five")
@pytest.mark.parametrize("how", ["merge", "merge --squash", "cherry-pick", "conflict"])
@pytest.mark.parametrize("line", ["15", "4"])
def test_work_that_was_reverted_is_not_closed_whatever_is_edited_later(app, how, line):
    merge_by_hand(app, how)
    app.git("revert", "--no-edit", "-m1", "HEAD")
    edit_line(app, line, "edited")

    (row,) = app.json("review")

    assert "reverted" in row["warnings"][0] and "reverted" in app.cli("accept", "1", exits=20).stderr
    assert again(app)["branch"] is None


@pytest.mark.usefixtures("line_five")
@pytest.mark.parametrize("how", ["merge", "cherry-pick", "conflict"])
def test_work_that_was_merged_and_then_improved_is_closed(app, how):
    merge_by_hand(app, how)
    edit_line(app, "five", "FIVE")
    assert (app.json("review"), app.item().status) == ([], "done")


@pytest.mark.usefixtures("line_five")
def test_a_merge_that_took_nothing_closes_nothing(app):
    merge_by_hand(app, "merge --strategy ours")
    edit_line(app, "15", "edited")
    assert len(app.json("review")) == 1
    app.cli("accept", "1", exits=20)


@pytest.mark.usefixtures("line_five")
def test_a_fix_up_that_removes_a_file_is_no_revert(app):
    app.git("switch", "--quiet", BRANCH), app.git("rm", "extra"), app.git("commit", "-m", "Not that")
    app.git("switch", "--quiet", "main"), app.git("merge", BRANCH)
    assert app.json("review") == []


@pytest.mark.parametrize("is_edited_again", [False, True])
def test_a_retry_does_not_bring_back_a_fixed_up_branch_that_was_squashed_and_reverted(app, is_edited_again):
    app.night(f"test -e {app.root}/again || {{ touch unwanted; echo a > notes; }}; {FIX}; {CLAIM}")
    app.git("switch", "--quiet", BRANCH), commit(app.repo, {"notes": "b\n"}), app.git("switch", "main")
    app.git("merge", "--squash", BRANCH), app.git("commit", "-m", "Squash"), app.git("revert", "-n", "HEAD")
    app.git("commit", "-m", "Revert")
    if is_edited_again:
        app.git("switch", "--quiet", BRANCH), commit(app.repo, {"notes": "c\n"}), app.git("switch", "main")
    (app.root / "again").touch()

    assert "from the base" in app.cli("retry", "1").stdout
    assert app.changed(app.json("run", "1")) == {"answer.txt"}


def test_an_item_that_is_opened_again_after_its_work_was_dropped_starts_afresh(app):
    app.night(f"test -e {app.root}/again || touch unwanted; {FIX}; {CLAIM}")
    app.cli("accept", "1"), app.git("reset", "--hard", "HEAD~"), (app.root / "again").touch()
    app.cli("move", "1", "ready")
    assert app.changed(app.json("run", "1")) == {"answer.txt"}


@pytest.mark.parametrize("scheme", ["", "file://"])
@pytest.mark.parametrize(
    "operation", ["rebase --exec false HEAD~", "merge --no-commit --no-ff side", "bisect start HEAD HEAD~2"]
)
def test_nothing_is_accepted_while_git_is_in_the_middle_of_something_on_the_base(app, operation, scheme):
    app.git("switch", "-qc", "side"), commit(app.repo, {"side": "1"}), app.git("switch", "main")
    commit(app.repo, {"one": "1"}), commit(app.repo, {"two": "2"})
    app.git("config", "receive.denyCurrentBranch", "updateInstead")
    app.project["repo"] = f"{scheme}{app.repo}"
    app.night(f"{FIX}; {CLAIM}")
    subprocess.run(["git", *operation.split()], cwd=app.repo, capture_output=True)
    assert "is under way" in app.cli("accept", "1", exits=20).stderr
    assert (app.read("main"), app.item().status) == ("41", "review")


@pytest.fixture
def halfway(app):
    """An `accept` whose git has written some of the files, and waits until the file `go` exists."""
    commit(app.repo, {"a-gone": "1", "z-last": "1"})
    app.night(f"{FIX}; rm a-gone; mkdir b; echo 1 | tee b/new m-slow z-last; {CLAIM}")
    (app.repo / ".git/info/attributes").write_text("m-slow filter=slow\n")
    wait = f"touch {app.root}/writing; until test -e {app.root}/go; do sleep 0.05; done"
    app.git("config", "filter.slow.smudge", f"if test -e b/new; then {wait}; fi; cat")
    (app.repo / "tests/check.txt").write_text("half an edit")
    process = app.start("accept", "1")
    eventually((app.root / "writing").exists)
    yield process
    (app.root / "go").touch()


def test_the_checkout_is_updated_in_full_though_accept_is_killed(app, halfway):
    halfway.kill()
    app.wait(halfway, exits=-signal.SIGKILL)
    (app.root / "go").touch()
    assert "it is accepted" in app.cli("review").stderr
    assert (app.git("status", "--short"), app.item().status) == ("M tests/check.txt", "done")


def test_a_checkout_that_is_left_half_updated_is_put_back_and_the_maintainer_is_told(app, halfway):
    processes = [psutil.Process(halfway.pid), *psutil.Process(halfway.pid).children(recursive=True)]
    for process in processes:
        subprocess.run(["kill", "-9", str(process.pid)], capture_output=True)
    app.wait(halfway, exits=-signal.SIGKILL)
    (app.root / "go").touch()

    assert "had been updated in part" in app.cli("review").stderr

    assert (app.git("status", "--short"), app.item().status) == ("M tests/check.txt", "review")
    app.cli("accept", "1")


def test_a_second_accept_is_told_of_the_first(app, halfway):
    message = app.cli("accept", "1", exits=2).stderr
    assert "`accept`" in message and "active" not in message


def test_a_commit_made_on_the_branch_during_accept_is_kept_and_said_to_be(app):
    app.night(f"{FIX}; {CLAIM}")
    git(app.repo, "worktree", "add", "--quiet", "--detach", app.root / "other", BRANCH)
    mine = commit(app.root / "other", {"mine": "1"})
    app.git("config", "filter.move.smudge", f"test -e answer.txt || git branch -f {BRANCH} {mine}; cat")
    (app.repo / ".git/info/attributes").write_text("answer.txt filter=move\n")
    assert f"{BRANCH} was left in place: it has new commits." in app.cli("accept", "1").stdout


def test_the_last_green_tree_is_shown_with_its_own_warnings(app):
    green, red = f"{FIX}; rm tests/check.txt", f"{BREAK}; git checkout tests"
    app.run(bash(green), CHECKS, bash(red), finish("failed"), exits=20)
    (row,), page = app.json("review"), app.cli("review", "1").stdout
    assert (row["warnings"], row["last_green"]["warnings"][0]) == ([], "Deleted tests: tests/check.txt.")
    assert "-strict" in page and "Deleted tests" in page and "Deleted tests" in app.cli("review").stdout
    assert "Deleted tests" in app.cli("accept", "1", "--last-green").stdout


def test_a_branch_that_was_changed_after_its_receipt_has_the_warnings_of_its_tip_and_no_green(app):
    app.night(f"{FIX}; touch conftest.py; {CLAIM}")
    app.git("switch", "--quiet", BRANCH), app.git("rm", "conftest.py", "tests/check.txt")
    app.git("commit", "--message", "Later"), app.git("switch", "--quiet", "main")

    (row,) = app.json("review")

    assert (row["group"], row["gate"]["green"], row["cross_check"]) == ("changed", None, None)
    assert "Deleted tests: tests/check.txt." in row["warnings"] and "conftest" not in str(row["warnings"])
    assert app.json("accept", "--verified") == []
    assert app.json("accept", "1")[0]["decision"]["claimant"] == "maintainer"


def test_last_green_does_not_bring_back_a_dropped_commit(app):
    commit(app.repo, {"secret": "1"})
    app.run(bash(FIX), CHECKS, bash("echo 41 > answer.txt"), finish("failed"), exits=20)
    app.git("reset", "--hard", "HEAD~")
    app.cli("accept", "1", "--last-green", exits=20)
    assert "secret" not in files(app, "main")


def test_a_dropped_merge_resolution_does_not_come_back(app):
    """The secret was added in a merge commit, and the maintainer amends that commit to take it out."""
    app.git("switch", "-qc", "side"), commit(app.repo, {"side": "1"}), app.git("switch", "-q", "main")
    app.git("merge", "--no-ff", "--no-commit", "side"), commit(app.repo, {"secret": "1"})
    app.night(f"{FIX}; {CLAIM}")
    app.git("rm", "secret"), app.git("commit", "--amend", "--no-edit")
    app.cli("review"), app.cli("accept", "--verified")
    assert "secret" not in files(app, "main")


def test_a_stacked_item_does_not_bring_back_a_dropped_foundation(app):
    app.project["gate"] = "true"
    app.obey_descriptions()
    app.chain(a="", b="a")
    app.cli("work", "--drain")
    app.cli("accept", "1")
    app.git("reset", "--hard", "HEAD~")
    app.cli("review", "2"), app.cli("accept", "--verified")
    assert "a" not in app.git("log", "--format=", "--name-only", "main").split()


def mission(app, *scripts):
    app.project["gate"] = "true"
    app.obey_descriptions()
    ids = [app.add(description=f"{script}; {CLAIM}") for script in scripts]
    app.json("mission", "create", "The feature", *ids)
    app.json("work", "--drain")


@pytest.mark.parametrize("how", ["cherry-pick", "merge --no-ff"])
def test_a_mission_respects_the_revert_of_a_part_that_was_merged_by_hand(app, how):
    mission(app, "echo a > a", "echo b > b")
    commit(app.repo, {"other": "1"})
    app.git(*how.split(), BRANCH), app.git("revert", "--no-edit", "-m1", "HEAD")
    app.cli("accept", "--verified")
    assert ("a" in files(app, "main"), app.item("1").status) == (False, "review")


@pytest.mark.parametrize("merge", ["merge", "squash"])
def test_a_mission_does_not_bring_back_a_file_that_a_fix_up_took_out_of_a_part(app, merge):
    app.project["merge"] = merge
    mission(app, "echo a > a; echo no > unwanted", "echo b > b")
    app.git("switch", "-q", BRANCH), app.git("rm", "unwanted"), app.git("commit", "-m", "Not that")
    app.git("switch", "-q", "main")
    app.cli("accept", "1")
    app.cli("accept", "m1")
    assert files(app, "main") & {"a", "b", "unwanted"} == {"a", "b"}


@pytest.mark.usefixtures("line_five")
def test_a_revert_after_a_rename_closes_nothing(app):
    app.git("merge", "--no-ff", BRANCH)
    app.git("mv", "lines", "moved"), app.git("commit", "-m", "Move")
    app.git("revert", "--no-edit", "-m1", "HEAD~")
    assert "five" not in app.read("main", "moved")
    app.cli("review")
    assert app.item().status == "review"


@pytest.mark.usefixtures("line_five")
def test_a_revert_after_an_edit_to_the_next_line_closes_nothing(app):
    app.git("merge", "--no-ff", BRANCH)
    edit_line(app, "4", "four"), edit_line(app, "five", "5")
    app.cli("review")
    assert app.item().status == "review"


@pytest.mark.usefixtures("line_five")
def test_a_merge_and_revert_that_arrive_through_another_merge_close_nothing(app):
    app.git("switch", "-qc", "staging")
    app.git("merge", "--no-ff", BRANCH), app.git("revert", "--no-edit", "-m1", "HEAD")
    commit(app.repo, {"other": "1"})
    app.git("switch", "main"), app.git("merge", "--no-ff", "staging")
    app.cli("review")
    assert app.item().status == "review"


@pytest.mark.usefixtures("line_five")
def test_retry_of_reverted_work_says_where_it_starts(app):
    app.git("merge", "--no-ff", BRANCH), app.git("revert", "--no-edit", "-m1", "HEAD")
    assert BRANCH not in app.cli("retry", "1").stdout


def test_retry_fresh_follows_the_branch_that_is_checked_out(app):
    app.git("switch", "-qc", "feature"), commit(app.repo, {"feature": "1"})
    app.agent(f"{FIX}; {CLAIM}")
    app.cli("add", "Fix the answer"), app.cli("work", "--drain")
    app.git("switch", "-q", "main")
    app.cli("retry", "1", "--fresh"), app.cli("work", "--drain")
    app.cli("accept", "1")
    assert app.read("main") == "42"


def test_a_maintainers_own_branch_whose_name_looks_like_a_results_is_a_base(app):
    app.git("switch", "-qc", "wip/ticket-123")
    app.agent(f"{FIX}; {CLAIM}")
    app.add()
    assert app.json("run", "1")["base_branch"] == "wip/ticket-123"
