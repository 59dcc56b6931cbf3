"""Nothing lands that the maintainer did not choose, and nothing that they removed comes back."""

import signal
import subprocess

import psutil
import pytest

from tests.scripted_model import CHECKS, bash, finish
from tests.shop import BRANCH, BREAK, FIX, WIP, commit, eventually, git

CLAIM = "finish done ok"
LINES = "".join(f"{number}\n" for number in range(20))


def files(shop, revision):
    return set(shop.git("ls-tree", "-r", "--name-only", revision).split())


def again(shop, *flags):
    shop.cli("retry", "1", *flags)
    return shop.json("work", "--drain")[0]


@pytest.mark.parametrize("edit", ["true", "test -e secret && echo more >> secret", "mv secret renamed"])
@pytest.mark.parametrize("then_moves", [False, True])
def test_a_retry_does_not_bring_back_a_commit_that_was_dropped(shop, edit, then_moves):
    commit(shop.repo, {"secret": LINES})
    shop.night(f"{edit}; test -e first && {FIX}; touch first; {CLAIM}")
    shop.git("reset", "--hard", "HEAD~")
    if then_moves:
        commit(shop.repo, {"later": "1"})

    record = again(shop)

    assert (record["base"], shop.changed(record)) == (shop.git("rev-parse", "main"), {"answer.txt", "first"})
    assert bool(record["warnings"]) == (edit != "true")
    shop.cli("accept", "1")
    assert "secret" not in shop.git("log", "--name-only", "main")


def test_a_dropped_commit_that_was_merged_into_the_branch_stays_out_too(shop):
    shop.night(f"{FIX}; {CLAIM}")
    commit(shop.repo, {"secret": "1"})
    shop.git("switch", "--quiet", BRANCH), shop.git("merge", "main"), shop.git("switch", "main")
    shop.git("reset", "--hard", "HEAD~")
    assert "taken off main" in shop.cli("accept", "1", exits=20).stderr
    assert shop.changed(again(shop)) == {"answer.txt"}


def test_no_dependent_is_built_on_a_dropped_commit(shop):
    commit(shop.repo, {"secret": "1"})
    shop.night(f"{FIX}; {CLAIM}")
    shop.git("reset", "--hard", "HEAD~")
    assert "Retry item 1" in shop.cli("run", shop.add(after=["1"]), exits=2).stderr


def test_a_result_that_was_merged_to_try_it_and_reset_can_still_be_accepted(shop):
    shop.night(f"{FIX}; {CLAIM}")
    shop.git("merge", BRANCH), shop.git("reset", "--hard", "HEAD~")
    shop.cli("accept", "--verified")
    assert shop.read("main") == "42"


@pytest.mark.parametrize(
    "decisions",
    [
        ["discard 1", "retry 1 --lane other", "retry 1 --note x"],
        ["retry 1 --fresh --lane other", "retry 1"],
        ["retry 1 --fresh --lane other", "discard 1", "restore 1"],
    ],
)
def test_a_later_decision_does_not_forget_an_earlier_one(shop, decisions):
    shop.night("touch unwanted; finish failed no")
    shop.settings["lanes"]["other"] = {"engine": "command", "command": ["sh", "-c", f"{FIX}; {CLAIM}"]}
    shop.settings["default_lane"] = "local"
    for decision in decisions:
        shop.cli(*decision.split())
    (record,) = shop.json("work", "--drain")
    assert (record["lane"], shop.changed(record)) == ("other", {"answer.txt"})


def test_restore_is_advised_only_where_it_works(shop):
    shop.night(f"{BREAK}; finish failed no")
    shop.cli("retry", "1", "--fresh"), shop.cli("move", "1", "done")
    assert "restore" not in shop.cli("restore", "1", exits=2).stderr


@pytest.mark.parametrize("branch", [[WIP], ["--create", "mine", WIP], ["--detach", WIP]])
def test_a_branch_that_the_maintainer_has_switched_to_does_not_become_the_items_base(shop, branch):
    shop.night(f"test -e first && {FIX}; touch first; finish failed no")
    shop.git("switch", "--quiet", WIP), commit(shop.repo, {"fix-up": "1"}), shop.git("switch", *branch)
    assert again(shop)["base_branch"] == "main"
    shop.cli("accept", "1")
    assert shop.read("main") == "42" and "fix-up" in files(shop, "main")


def test_a_new_item_does_not_start_from_a_result_that_is_checked_out(shop):
    shop.night(f"{BREAK}; finish failed no")
    shop.git("switch", "--quiet", WIP)
    assert shop.night(f"{FIX}; {CLAIM}")[0]["base"] == shop.git("rev-parse", "main")


def edit_line(shop, old, new):
    commit(shop.repo, {"lines": (shop.repo / "lines").read_text().replace(f"\n{old}\n", f"\n{new}\n")})


@pytest.fixture
def line_five(shop):
    commit(shop.repo, {"lines": LINES})
    shop.project["gate"] = "true"
    shop.night(f"test -e second || {{ sed -i s/^5$/five/ lines; touch extra; }}; {CLAIM}")
    commit(shop.repo, {"second": ""})


def merge_by_hand(shop, how):
    if how == "conflict":
        edit_line(shop, "5", "cinq")
        how = "merge -X theirs"
    shop.git(*how.split(), BRANCH)
    if "squash" in how:
        shop.git("commit", "--message", "Squashed")


@pytest.mark.usefixtures("line_five")
@pytest.mark.parametrize("how", ["merge", "merge --squash", "cherry-pick", "conflict"])
@pytest.mark.parametrize("line", ["15", "4"])
def test_work_that_was_reverted_is_not_closed_whatever_is_edited_later(shop, how, line):
    merge_by_hand(shop, how)
    shop.git("revert", "--no-edit", "-m1", "HEAD")
    edit_line(shop, line, "edited")

    (row,) = shop.json("review")

    assert "reverted" in row["warnings"][0] and "reverted" in shop.cli("accept", "1", exits=20).stderr
    assert again(shop)["branch"] is None


@pytest.mark.usefixtures("line_five")
@pytest.mark.parametrize("how", ["merge", "cherry-pick", "conflict"])
def test_work_that_was_merged_and_then_improved_is_closed(shop, how):
    merge_by_hand(shop, how)
    edit_line(shop, "five", "FIVE")
    assert (shop.json("review"), shop.item().status) == ([], "done")


@pytest.mark.usefixtures("line_five")
def test_a_merge_that_took_nothing_closes_nothing(shop):
    merge_by_hand(shop, "merge --strategy ours")
    edit_line(shop, "15", "edited")
    assert len(shop.json("review")) == 1
    shop.cli("accept", "1", exits=20)


@pytest.mark.usefixtures("line_five")
def test_a_fix_up_that_removes_a_file_is_no_revert(shop):
    shop.git("switch", "--quiet", BRANCH), shop.git("rm", "extra"), shop.git("commit", "-m", "Not that")
    shop.git("switch", "--quiet", "main"), shop.git("merge", BRANCH)
    assert shop.json("review") == []


def test_an_item_that_is_opened_again_after_its_work_was_dropped_starts_afresh(shop):
    shop.night(f"test -e {shop.root}/again || touch unwanted; {FIX}; {CLAIM}")
    shop.cli("accept", "1"), shop.git("reset", "--hard", "HEAD~"), (shop.root / "again").touch()
    shop.cli("move", "1", "ready")
    assert shop.changed(shop.json("run", "1")) == {"answer.txt"}


@pytest.mark.parametrize("scheme", ["", "file://"])
@pytest.mark.parametrize(
    "operation", ["rebase --exec false HEAD~", "merge --no-commit --no-ff side", "bisect start HEAD HEAD~2"]
)
def test_nothing_is_accepted_while_git_is_in_the_middle_of_something_on_the_base(shop, operation, scheme):
    shop.git("switch", "-qc", "side"), commit(shop.repo, {"side": "1"}), shop.git("switch", "main")
    commit(shop.repo, {"one": "1"}), commit(shop.repo, {"two": "2"})
    shop.git("config", "receive.denyCurrentBranch", "updateInstead")
    shop.project["repo"] = f"{scheme}{shop.repo}"
    shop.night(f"{FIX}; {CLAIM}")
    subprocess.run(["git", *operation.split()], cwd=shop.repo, capture_output=True)
    assert "is under way" in shop.cli("accept", "1", exits=20).stderr
    assert (shop.read("main"), shop.item().status) == ("41", "review")


@pytest.fixture
def halfway(shop):
    """An `accept` whose git has written some of the files, and waits until the file `go` exists."""
    commit(shop.repo, {"a-gone": "1", "z-last": "1"})
    shop.night(f"{FIX}; rm a-gone; mkdir b; echo 1 | tee b/new m-slow z-last; {CLAIM}")
    (shop.repo / ".git/info/attributes").write_text("m-slow filter=slow\n")
    wait = f"touch {shop.root}/writing; until test -e {shop.root}/go; do sleep 0.05; done"
    shop.git("config", "filter.slow.smudge", f"if test -e b/new; then {wait}; fi; cat")
    (shop.repo / "tests/check.txt").write_text("half an edit")
    process = shop.start("accept", "1")
    eventually((shop.root / "writing").exists)
    yield process
    (shop.root / "go").touch()


def test_the_checkout_is_updated_in_full_though_accept_is_killed(shop, halfway):
    halfway.kill()
    shop.wait(halfway, exits=-signal.SIGKILL)
    (shop.root / "go").touch()
    assert "it is accepted" in shop.cli("review").stderr
    assert (shop.git("status", "--short"), shop.item().status) == ("M tests/check.txt", "done")


def test_a_checkout_that_is_left_half_updated_is_put_back_and_the_maintainer_is_told(shop, halfway):
    processes = [psutil.Process(halfway.pid), *psutil.Process(halfway.pid).children(recursive=True)]
    for process in processes:
        subprocess.run(["kill", "-9", str(process.pid)], capture_output=True)
    shop.wait(halfway, exits=-signal.SIGKILL)
    (shop.root / "go").touch()

    assert "had been updated in part" in shop.cli("review").stderr

    assert (shop.git("status", "--short"), shop.item().status) == ("M tests/check.txt", "review")
    shop.cli("accept", "1")


def test_a_second_accept_is_told_of_the_first(shop, halfway):
    message = shop.cli("accept", "1", exits=2).stderr
    assert "`accept`" in message and "active" not in message


def test_a_commit_made_on_the_branch_during_accept_is_kept_and_said_to_be(shop):
    shop.night(f"{FIX}; {CLAIM}")
    git(shop.repo, "worktree", "add", "--quiet", "--detach", shop.root / "other", BRANCH)
    mine = commit(shop.root / "other", {"mine": "1"})
    shop.git("config", "filter.move.smudge", f"test -e answer.txt || git branch -f {BRANCH} {mine}; cat")
    (shop.repo / ".git/info/attributes").write_text("answer.txt filter=move\n")
    assert f"{BRANCH} was left in place: it has new commits." in shop.cli("accept", "1").stdout


def test_the_last_green_tree_is_shown_with_its_own_warnings(shop):
    green, red = f"{FIX}; rm tests/check.txt", f"{BREAK}; git checkout tests"
    shop.run(bash(green), CHECKS, bash(red), finish("failed"), exits=20)
    (row,), page = shop.json("review"), shop.cli("review", "1").stdout
    assert (row["warnings"], row["last_green"]["warnings"][0]) == ([], "Deleted tests: tests/check.txt.")
    assert "-strict" in page and "Deleted tests" in page and "Deleted tests" in shop.cli("review").stdout
    assert "Deleted tests" in shop.cli("accept", "1", "--last-green").stdout


def test_a_branch_that_was_changed_after_its_receipt_has_the_warnings_of_its_tip_and_no_green(shop):
    shop.night(f"{FIX}; touch conftest.py; {CLAIM}")
    shop.git("switch", "--quiet", BRANCH), shop.git("rm", "conftest.py", "tests/check.txt")
    shop.git("commit", "--message", "Later"), shop.git("switch", "--quiet", "main")

    (row,) = shop.json("review")

    assert (row["group"], row["gate"]["green"], row["cross_check"]) == ("changed", None, None)
    assert "Deleted tests: tests/check.txt." in row["warnings"] and "conftest" not in str(row["warnings"])
    assert shop.json("accept", "--verified") == []
    assert shop.json("accept", "1")[0]["decision"]["claimant"] == "maintainer"


def test_last_green_does_not_bring_back_a_dropped_commit(shop):
    commit(shop.repo, {"secret": "1"})
    shop.run(bash(FIX), CHECKS, bash("echo 41 > answer.txt"), finish("failed"), exits=20)
    shop.git("reset", "--hard", "HEAD~")
    shop.cli("accept", "1", "--last-green", exits=20)
    assert "secret" not in files(shop, "main")


def test_a_dropped_merge_resolution_does_not_come_back(shop):
    """The secret was added in a merge commit, and the maintainer amends that commit to take it out."""
    shop.git("switch", "-qc", "side"), commit(shop.repo, {"side": "1"}), shop.git("switch", "-q", "main")
    shop.git("merge", "--no-ff", "--no-commit", "side"), commit(shop.repo, {"secret": "1"})
    shop.night(f"{FIX}; {CLAIM}")
    shop.git("rm", "secret"), shop.git("commit", "--amend", "--no-edit")
    shop.cli("review"), shop.cli("accept", "--verified")
    assert "secret" not in files(shop, "main")


def test_a_stacked_item_does_not_bring_back_a_dropped_foundation(shop):
    shop.project["gate"] = "true"
    shop.obey_descriptions()
    shop.chain(a="", b="a")
    shop.cli("work", "--drain")
    shop.cli("accept", "1")
    shop.git("reset", "--hard", "HEAD~")
    shop.cli("review", "2"), shop.cli("accept", "--verified")
    assert "a" not in shop.git("log", "--format=", "--name-only", "main").split()


def mission(shop, *scripts):
    shop.project["gate"] = "true"
    shop.obey_descriptions()
    ids = [shop.add(description=f"{script}; {CLAIM}") for script in scripts]
    shop.json("mission", "create", "The feature", *ids)
    shop.json("work", "--drain")


@pytest.mark.parametrize("how", ["cherry-pick", "merge --no-ff"])
def test_a_mission_respects_the_revert_of_a_part_that_was_merged_by_hand(shop, how):
    mission(shop, "echo a > a", "echo b > b")
    commit(shop.repo, {"other": "1"})
    shop.git(*how.split(), BRANCH), shop.git("revert", "--no-edit", "-m1", "HEAD")
    shop.cli("accept", "--verified")
    assert ("a" in files(shop, "main"), shop.item("1").status) == (False, "review")


@pytest.mark.parametrize("merge", ["merge", "squash"])
def test_a_mission_does_not_bring_back_a_file_that_a_fix_up_took_out_of_a_part(shop, merge):
    shop.project["merge"] = merge
    mission(shop, "echo a > a; echo no > unwanted", "echo b > b")
    shop.git("switch", "-q", BRANCH), shop.git("rm", "unwanted"), shop.git("commit", "-m", "Not that")
    shop.git("switch", "-q", "main")
    shop.cli("accept", "1")
    shop.cli("accept", "m1")
    assert files(shop, "main") & {"a", "b", "unwanted"} == {"a", "b"}


@pytest.mark.usefixtures("line_five")
def test_a_revert_after_a_rename_closes_nothing(shop):
    shop.git("merge", "--no-ff", BRANCH)
    shop.git("mv", "lines", "moved"), shop.git("commit", "-m", "Move")
    shop.git("revert", "--no-edit", "-m1", "HEAD~")
    assert "five" not in shop.read("main", "moved")
    shop.cli("review")
    assert shop.item().status == "review"


@pytest.mark.usefixtures("line_five")
def test_a_revert_after_an_edit_to_the_next_line_closes_nothing(shop):
    shop.git("merge", "--no-ff", BRANCH)
    edit_line(shop, "4", "four"), edit_line(shop, "five", "5")
    shop.cli("review")
    assert shop.item().status == "review"


@pytest.mark.usefixtures("line_five")
def test_a_merge_and_revert_that_arrive_through_another_merge_close_nothing(shop):
    shop.git("switch", "-qc", "staging")
    shop.git("merge", "--no-ff", BRANCH), shop.git("revert", "--no-edit", "-m1", "HEAD")
    commit(shop.repo, {"other": "1"})
    shop.git("switch", "main"), shop.git("merge", "--no-ff", "staging")
    shop.cli("review")
    assert shop.item().status == "review"


@pytest.mark.usefixtures("line_five")
def test_retry_of_reverted_work_says_where_it_starts(shop):
    shop.git("merge", "--no-ff", BRANCH), shop.git("revert", "--no-edit", "-m1", "HEAD")
    assert BRANCH not in shop.cli("retry", "1").stdout


def test_retry_fresh_follows_the_branch_that_is_checked_out(shop):
    shop.git("switch", "-qc", "feature"), commit(shop.repo, {"feature": "1"})
    shop.agent(f"{FIX}; {CLAIM}")
    shop.cli("add", "Fix the answer"), shop.cli("work", "--drain")
    shop.git("switch", "-q", "main")
    shop.cli("retry", "1", "--fresh"), shop.cli("work", "--drain")
    shop.cli("accept", "1")
    assert shop.read("main") == "42"


def test_a_maintainers_own_branch_whose_name_looks_like_a_results_is_a_base(shop):
    shop.git("switch", "-qc", "wip/ticket-123")
    shop.agent(f"{FIX}; {CLAIM}")
    shop.add()
    assert shop.json("run", "1")["base_branch"] == "wip/ticket-123"
