"""Accepting several results at once. The gate writes a line for each of its runs."""

import signal
import sys

import pytest

from dispatcher.config.search import FoundConfig
from dispatcher.decisions.seen import Seen
from dispatcher.merge_queue.queue_entry import Request
from dispatcher.operations.decision_queue import DecisionQueue
from dispatcher.operations.session import open_session
from tests.support.app import commit, eventually, git, hook, repository
from tests.support.clarifying import agents, capture, task_file, write
from tests.support.tracker_drivers import with_trackers

CLAIM = "finish done ok"
UNITTEST = f"{sys.executable} -m unittest 2> /dev/null"


@pytest.fixture(autouse=True)
def green_base(app):
    app.project["gate"] = "true"


@pytest.fixture
def remote(app):
    """The project's repository is a bare one."""
    git(app.root, "clone", "--quiet", "--bare", "repo", "remote.git")
    app.checkout, app.repo, app.project["repo"] = app.repo, app.root / "remote.git", "remote.git"


def night(app, *names):
    return app.night(*(f"echo {name} > {name}; {CLAIM}" for name in names))


def gate(app, script="true"):
    """From now on this is the gate. Return a function that lists the trees on which it has run."""
    log = app.root / "gates"
    log.write_text("")
    app.project["gate"] = f"git rev-parse 'HEAD^{{tree}}' >> {log}; {script}"
    return lambda: log.read_text().split()


def accepted(replies):
    return [reply["id"] for reply in replies if reply["ok"]]


def files(app):
    return set(app.git("ls-tree", "--name-only", "main").split()) - {"answer.txt", "tests"}


@pytest.mark.usefixtures("remote")
def test_sixteen_clean_results_take_one_setup_one_gate_and_two_pushes(app):
    base = app.git("rev-parse", "main")
    night(app, *"abcdefghijklmnop")
    runs = gate(app)
    app.project["setup"] = f"echo setup >> {app.root}/setups"
    hook(app.repo, "pre-receive", f"echo push >> {app.root}/pushes")
    app.env["GIT_TRACE"] = str(app.root / "trace")

    done = app.cli("accept", "--verified")

    assert runs() == [app.git("rev-parse", "main^{tree}")]
    assert [len((app.root / name).read_text().split()) for name in ("setups", "pushes")] == [1, 2]
    trace = (app.root / "trace").read_text()
    assert trace.count("ls-remote --symref") == 3  # for the inbox, the batch, and removing its branches
    assert trace.count("built-in: git ") < 16 * 40
    assert "Checking main with items 1, 2, 3," in done.stderr
    item_of_commit = "--format=%(trailers:key=Dispatcher-Item,valueonly)"
    landed = app.git("log", "--first-parent", "--reverse", item_of_commit, f"{base}..main")
    assert landed.split() == [str(number) for number in range(1, 17)]
    assert (len(files(app)), app.branches(), app.json("review")) == (16, set(), [])


def test_one_result_of_sixteen_that_fails_with_another_takes_at_most_fourteen_gates(app):
    night(app, *"abcdefghijklmnop")
    runs = gate(app, "! test -e c -a -e l")

    replies = app.json("accept", "--verified", exits=20)

    assert len(runs()) <= 14
    assert [(reply["id"], reply["fails_with"]) for reply in replies if not reply["ok"]] == [("12", ["3"])]
    assert "fails together with item 3" in replies[11]["message"]
    assert "fails together with item 3" in app.json("review", "12")["refused"]["reason"]
    assert files(app) == set("abcdefghijkmnop")
    assert {r["decision"]["receipt"]["commit"] for r in replies if r["ok"]} == {app.git("rev-parse", "main")}


def test_a_bad_result_keeps_out_its_dependent_and_not_the_result_that_it_conflicts_with(app):
    app.project["merge"] = "squash"
    app.obey_descriptions()
    app.chain(a="", b="a", c="", d="c")
    app.night(f"ln -s answer.txt a; {CLAIM}")
    gate(app, "test -L a -o ! -e a")

    replies = {reply["id"]: reply for reply in app.json("accept", *"12345", exits=20)}

    assert (sorted(accepted(replies.values())), files(app)) == (["3", "4", "5"], set("acd"))
    assert replies["1"]["fails_with"] == [] and "stacked on item 1" in replies["2"]["message"]


def test_a_squashed_stack_takes_one_gate_and_a_conflict_takes_none(app):
    app.project["merge"] = "squash"
    app.obey_descriptions()
    app.chain(a="", b="a", c="b")
    app.night(f"ln -s answer.txt a; {CLAIM}")
    runs = gate(app)
    assert "conflicts with main in a" in app.cli("accept", *"1234", exits=20).stderr
    assert (len(runs()), files(app), app.git("rev-list", "--count", "main")) == (1, set("abc"), "4")


def test_each_items_own_gate_has_to_pass_on_the_joint_tree(app):
    app.obey_descriptions()
    app.add(description=f"touch a; {CLAIM}", gate="test -e a -a ! -e c")
    night(app, "b", "c")
    replies = app.json("accept", *"123", exits=20)
    assert (accepted(replies), replies[2]["fails_with"]) == (["1", "2"], ["1"])


def test_a_later_result_cannot_hide_a_failure_by_changing_what_an_earlier_one_pins(app):
    app.obey_descriptions()
    app.add(description=f"touch a; {CLAIM}", pins=("tests/check.txt",))
    app.night(f"echo lax > tests/check.txt; {CLAIM}")
    gate(app, "test ! -e a || grep -q lax tests/check.txt")
    assert accepted(app.json("accept", "1", "2", exits=20)) == ["2"]


def test_results_with_approved_tests_share_a_gate_although_the_project_pins_all_tests(app):
    app.project["pins"] = ["tests/**"]
    for name in "ab":
        test = f"tests/{name}.sh"
        proposal = write(test, f"test -e {name}") + write('"$DISPATCHER_PROPOSAL"', task_file(f"sh {test}"))
        agents(app, proposal + CLAIM, f"touch {name}; {CLAIM}")
        item_id = capture(app)
        app.cli("clarify", item_id), app.cli("approve", item_id), app.cli("run", item_id)
    runs = gate(app)
    app.cli("accept", "1", "2")
    assert (len(runs()), files(app)) == (1, set("ab"))


def test_a_result_does_not_bring_back_what_an_earlier_one_of_its_batch_reverts(app):
    app.project["merge"] = "squash"
    app.obey_descriptions()
    app.add(description=f"echo a > a; touch b; {CLAIM}")
    app.add(description=f"rm a; {CLAIM}", after=["1"])
    app.night(f"echo a > a; {CLAIM}")
    app.cli("accept", "1")
    assert "reverted there" in app.cli("accept", "2", "3", exits=20).stderr and files(app) == {"b"}


def test_pins_and_deletions_are_refused_for_each_result_at_no_cost_in_gates(app):
    app.night(f"echo 0 > answer.txt; {CLAIM}", f"touch a; {CLAIM}", f"rm -r tests; {CLAIM}")
    app.project.update(pins=["answer.txt"], constraints={"no_source_deletion": True})
    runs = gate(app)
    first, second, third = app.json("accept", *"123", exits=20)
    assert "answer.txt was edited" in first["message"] and "no_source_deletion" in third["message"]
    assert second["ok"] and len(runs()) == 1


def test_a_red_base_blames_nobody_and_a_result_that_repairs_it_lands(app):
    night(app, *"abcd")
    runs = gate(app, "test -e repair -a ! -e a")

    replies = app.json("accept", "--verified", "--resolve", exits=20)

    assert all("on main by itself, the gate exited 1" in reply["message"] for reply in replies)
    assert len(runs()) == 5 and [row["refused"] for row in app.json("review")] == [None] * 4
    night(app, "repair")
    assert accepted(app.json("accept", *"12345", exits=20)) == list("2345")


def test_a_repair_that_the_red_base_has_outgrown_is_not_marked_and_can_be_retried(app):
    gate(app, "test -e a")
    night(app, "a")
    gate(app, "test -e a -a -e b")
    refusal = app.cli("accept", "1", exits=20).stderr
    assert "on main by itself" in refusal and "`dispatcher retry 1`" in refusal
    assert app.json("review", "1")["refused"] is None


def failing_runs(app, *numbers):
    """From now on the gate fails in these runs, counted from 1, whatever the tree."""
    return gate(app, f"! {in_runs(app, *numbers)}")


@pytest.mark.parametrize(("names", "flakes", "total"), [("a", [1], 3), ("ab", [1], 3), ("ab", [1, 2, 3], 5)])
def test_a_gate_that_fails_for_a_moment_refuses_nobody(app, names, flakes, total):
    night(app, *names)
    runs = failing_runs(app, *flakes)
    replies = app.json("accept", "--verified")
    assert all("may be flaky" in reply["details"][-1] for reply in replies)
    assert (files(app), len(runs())) == (set(names), total)
    assert {r["decision"]["receipt"]["commit"] for r in replies} == {app.git("rev-parse", "main")}


@pytest.mark.parametrize(
    ("names", "flakes", "words"),
    [("a", [1, 2, 3], "on main by itself"), ("abcd", [1, 3, 4, 5, 6], "no result is at fault")],
)
def test_an_outage_that_outlasts_accept_leaves_no_mark(app, names, flakes, words):
    night(app, *names)
    failing_runs(app, *flakes)
    replies = app.json("accept", "--verified", "--resolve", exits=20)
    assert all(words in str(reply) and not (reply["fails_with"] or reply["revision"]) for reply in replies)
    assert [(row["refused"], row["warnings"]) for row in app.json("review")] == [(None, [])] * len(names)
    app.cli("accept", "--verified")
    assert files(app) == set(names)


def unittest_file(name, fails_if):
    body = f"self.assertFalse(os.system({fails_if!r}) == 0, 'no luck')"
    return f"import os, unittest\nclass Test(unittest.TestCase):\n    def test_{name}(self): {body}\n"


def in_runs(app, *numbers):
    """Return a command that succeeds in these runs of the gate, counted from 1."""
    return f"echo {' '.join(map(str, numbers))} | grep -qw $(cat {app.root}/gates | wc -l)"


def remembered(app):
    checks = app.json("doctor", "--quick", exits=(0, 1))["checks"]
    return "".join(check["detail"] for check in checks if check["check"] == "flaky quiz")


def test_a_flaky_test_is_named_and_remembered_and_then_gets_a_third_try(app):
    commit(app.repo, {"test_old.py": unittest_file("old", in_runs(app, 1, 4, 6))})
    night(app, "a", "b")
    runs = gate(app, UNITTEST)

    assert "test_old both failed and passed on one commit. That had not" in app.cli("accept", "1").stdout
    assert "test_old (1 time)" in remembered(app)
    assert "had been flaky before" in app.cli("accept", "2").stdout
    assert len(runs()) == 7 and "test_old (2 times)" in remembered(app)


def test_a_results_own_intermittent_test_is_named_and_not_remembered(app):
    commit(app.repo, {"test_old.py": unittest_file("old", "false")})
    (app.root / "test_new.py").write_text(unittest_file("new", in_runs(app, 1)))
    gate(app)
    app.project["gate"] = UNITTEST
    app.night(f"cp $ROOT/test_new.py .; {CLAIM}")
    gate(app, UNITTEST)
    remark = app.json("accept", "1")[0]["details"][-1]
    assert "It adds or fixes a test" in remark and "test_new" in remark and remembered(app) == ""


def test_a_refusal_leads_with_the_failing_test(app):
    commit(app.repo, {"test_old.py": unittest_file("old", "test -e a -a -e b")})
    night(app, "a", "b")
    gate(app, UNITTEST)
    _, reply = app.json("accept", "1", "2", exits=20)
    assert "test_old failed. It fails together with item 1" in reply["message"]
    assert reply["details"][0].startswith("FAILED test_old.py") and remembered(app) == ""


def test_the_editor_opens_once_for_each_item_and_only_what_may_land_is_signed(app):
    night(app, *"abcd")
    gate(app, "! test -e b -a -e c")
    signs = "cat > /dev/null; printf '\\n[GNUPG:] SIG_CREATED ' >&2; echo signature"
    signer = hook(app.root, "sign", f"echo signed >> {app.root}/signatures; {signs}")
    app.git("config", "commit.gpgSign", "true"), app.git("config", "gpg.program", signer)
    app.git("config", "core.editor", f"echo edited >> {app.root}/edits; sed -i '1s/.*/Edited/'")

    assert accepted(app.json("accept", *"1234", "--edit", exits=20)) == list("124")

    # One fast-forward, three branches with their merges, and the last merge again without item 3.
    assert [len((app.root / name).read_text().split()) for name in ("edits", "signatures")] == [4, 8]
    assert app.git("log", "--first-parent", "-3", "--format=%s", "main").split() == ["Edited"] * 3


@pytest.mark.parametrize("when", ["before", "during the gate"])
def test_uncommitted_work_stops_only_the_result_that_would_disturb_it(app, when):
    night(app, *"abc")
    gate(app, f"echo mine > {app.repo}/b")
    if when == "before":
        (app.repo / "b").write_text("mine\n")
    replies = app.json("accept", *"123", exits=20)
    assert accepted(replies) == ["1", "3"] and "disturb your checkout" in replies[1]["message"]
    assert (app.repo / "b").read_text() == "mine\n"


@pytest.mark.usefixtures("remote")
def test_a_result_that_the_repository_rejects_keeps_no_other_out(app):
    night(app, *"abc")
    hook(app.repo, "update", "test $1 != refs/heads/main || ! git cat-file -e $3:b")
    replies = app.json("accept", *"123", exits=20)
    assert accepted(replies) == ["1", "3"] and "would not let main be moved" in replies[1]["message"]


@with_trackers("github")
@pytest.mark.usefixtures("remote")
def test_a_protected_base_takes_one_gate_and_names_each_pull_request(app, driver):
    hook(app.repo, "update", "test $1 != refs/heads/main")
    app.project["pull_requests"] = {"url": driver.server.url, "token_env": "LOGIN", "repo": "acme/quiz"}
    app.agent(f"touch $DISPATCHER_RUN_ID; {CLAIM}")
    ids = driver.add(), driver.add()
    app.cli("work", "--drain")
    runs = gate(app)
    replies = app.json("accept", *ids, exits=10)
    assert len({reply["pull_request"] for reply in replies} - {None}) == 2 and len(runs()) == 1


@pytest.mark.usefixtures("remote")
def test_a_base_that_moves_is_merged_again_and_a_branch_that_moves_is_kept(app):
    _, second = night(app, "a", "b")
    theirs = commit(app.checkout, {"theirs": ""})
    runs = gate(app, f"git -C {app.checkout} push -q {app.repo} main")
    moving = f"test $3 = {theirs} -o $1 != refs/heads/main || git update-ref refs/heads/{second['branch']} $2"
    hook(app.repo, "update", moving)

    replies = app.json("accept", "1", "2")

    assert (len(runs()), files(app), app.branches()) == (2, {"a", "b", "theirs"}, {second["branch"]})
    assert [len(reply["details"]) for reply in replies] == [0, 1]


@pytest.mark.usefixtures("remote")
@pytest.mark.parametrize(("when", "status", "branches"), [("pre", "review", 2), ("post", "done", 0)])
def test_a_batch_that_is_killed_is_finished_or_forgotten_as_a_whole(app, when, status, branches):
    night(app, "a", "b")
    stall = hook(app.repo, f"{when}-receive", f"touch {app.root}/pushing; sleep 600")
    process = app.start("accept", "1", "2")
    eventually((app.root / "pushing").exists)
    process.kill()
    app.wait(process, exits=-signal.SIGKILL)
    stall.unlink()

    app.cli("review")

    assert (app.item("1").status, app.item("2").status, len(app.branches())) == (status, status, branches)


def test_each_project_gets_one_batch_and_the_replies_keep_their_order(app):
    other = repository(app.root / "other", {"readme": ""})
    app.settings["projects"]["other"] = {"repo": "other", "gate": "true"}
    app.obey_descriptions()
    for name, project in zip("abcd", ["quiz", "other"] * 2, strict=True):
        app.add(description=f"touch {name}; {CLAIM}", project=project)
    app.add(description="finish answered 'It is so already.'", project="quiz")
    app.cli("work", "--drain")
    runs = gate(app)
    app.settings["projects"]["other"]["gate"] = app.project["gate"]

    replies = app.json("accept", "1", "2", "9", "5", "3", "4", exits=2)

    assert [reply["id"] for reply in replies] == list("129534") and accepted(replies) == list("12534")
    assert (len(runs()), files(app)) == (2, {"a", "c"}) and (other / "d").exists()


def test_a_mission_shares_a_batch_with_an_item_and_follows_an_item_of_its_own(app):
    app.obey_descriptions()
    app.chain(a="", b="", c="")
    app.cli("mission", "create", "Both", "1", "2")
    app.cli("work", "--drain")
    runs = gate(app)
    assert accepted(app.json("accept", "1", "m1", "3")) == ["1", "m1", "3"]
    assert (len(runs()), files(app), app.branches()) == (2, set("abc"), set())


def test_the_page_takes_together_what_was_queued_during_a_batch(app):
    first, *others = (Request(record["item_id"], record["commit"]) for record in night(app, *"abc"))
    runs = gate(app, f"until test -e {app.root}/go; do sleep 0.05; done")
    app.save()
    with open_session(FoundConfig(app.config)) as session, DecisionQueue(session) as queue:
        queue.add("accept", first.item_id, Seen(commit=first.commit))
        eventually(runs)
        for request in others:
            queue.add("accept", request.item_id, Seen(commit=request.commit))
        (app.root / "go").touch()
        assert queue.wait_for(others[-1].item_id, 60).verb == "accepted"
    assert (len(runs()), files(app)) == (2, set("abc"))
