"""Several lanes try one item. The best evidence wins, and no tree is lost."""

import signal

import pytest

from tests.clarify import test_held_back as held_back
from tests.support.app import BRANCH, BREAK, FIX, WIP, commit, eventually
from tests.support.candidates import CLAIM, LONG, RIGHT, after, branch_of, candidates, chosen, endings
from tests.support.scripted_model import bash, error, finish, forever

FOREVER = "sleep 600"


def test_the_verified_one_with_the_smaller_diff_is_delivered_and_each_other_tree_gets_a_branch(app):
    candidates(app, wrong=f"{BREAK}; finish failed no", long=LONG, short=RIGHT, idle="finish blocked Which?")

    record = app.run()

    assert endings(record) == {"wrong": "GaveUp", "long": "done", "short": "done", "idle": "blocked"}
    assert (chosen(record), record["lane"], record["branch"]) == ("short", "best", BRANCH)
    assert record["why_chosen"] == "It changes 2 lines, and the next best, long, changes 7 lines."
    assert [each["branch"] for each in record["candidates"]] == [
        branch_of("wrong"),
        branch_of("long"),
        BRANCH,
        None,
    ]
    assert app.branches() == {BRANCH, branch_of("wrong"), branch_of("long")}
    assert (app.read(branch_of("wrong")), app.changed(record)) == ("43", {"answer.txt"})
    assert record["receipt"]["commit"] == app.git("rev-parse", BRANCH) and record["evidence"] == "proven"
    assert f"Dispatcher-Run: {record['run_id']}\n" in app.git("log", "-1", BRANCH) + "\n"
    shown = app.json("show", "1")
    assert (len(shown["runs"]), len(shown["item"]["comments"]), app.worktrees()) == (1, 1, [])
    assert f"- long: done, proven, on `{branch_of('long')}`" in app.comment
    assert "Candidate short is chosen" in (log := app.cli("logs", "1").stdout) and "green on the claim" in log
    assert "failed: no" in app.cli("logs", "1", "--run", record["candidates"][0]["run_id"]).stdout


def test_evidence_counts_before_the_size_of_the_diff(app, with_tests):
    tested = f"touch feature; echo 'test -e feature' > tests/new.sh; {CLAIM}"
    candidates(app, bare=f"touch feature; {CLAIM}", tested=tested)
    record = app.run()
    assert (chosen(record), record["evidence"]) == ("tested", "tested")
    assert record["cross_check"]["new_tests_fail_on_base"] and record["warnings"] == []


def doubling(body, *numbers):
    """A script that writes double.sh, and a test of it for these numbers."""
    test = " && ".join(f"test $(sh double.sh {number}) = {2 * number}" for number in numbers)
    return f"echo '{body}' > double.sh; echo '{test}' > tests/double.sh; {CLAIM}"


@pytest.fixture
def with_tests(app):
    commit(app.repo, {"tests/old.sh": "true"})
    app.project["gate"] = "for test in tests/*.sh; do sh $test || exit; done"


@pytest.mark.parametrize("is_sandboxed", [False, True])
def test_among_equals_one_that_fails_the_tests_of_another_loses_though_it_is_smaller(
    app, with_tests, is_sandboxed
):
    candidates(app, four=doubling("echo 4", 2), right=doubling("n=$1\necho $((n * 2))", 2, 5))
    if is_sandboxed:
        app.sandboxed()
        app.project["gate"] = f"test ! -e {app.state}/ledger.sqlite3 || exit; {app.project['gate']}"
    record = app.run()
    assert (chosen(record), record["evidence"], record["warnings"]) == ("right", "tested", [])
    assert record["why_chosen"].endswith("and four fails tests that right wrote.")


def test_the_tests_of_others_also_choose_among_those_that_are_proven(app, with_tests):
    app.project["gate"] += "; test $(sh double.sh 2) = 4"
    candidates(app, four=f"echo 'echo 4' > double.sh; {CLAIM}", right=doubling("echo $(($1 * 2))", 5))
    record = app.run()
    assert [each["evidence"] for each in record["candidates"]] == ["proven", "proven"]
    assert chosen(record) == "right"


def test_one_that_hangs_on_the_tests_of_another_fails_them(app, with_tests):
    app.project["gate_timeout_seconds"] = 5
    hanging = doubling("test $1 = 2 || sleep 60; echo 4", 2)
    candidates(app, hanging=hanging, right=doubling("n=$1\necho $((n * 2))", 5))
    assert chosen(app.run()) == "right"


def test_none_is_blamed_for_its_own_test_failing_without_its_own_helper(app, with_tests):
    def script(name):
        return f"echo {name}=1 > tests/names; echo '. tests/names; test ${name} -a -e new' > tests/{name}.sh"

    candidates(app, **{name: f"touch new; {script(name)}; {CLAIM}" for name in "ab"})
    record = app.run()
    assert (record["evidence"], record["warnings"]) == ("tested", [])


def test_none_is_blamed_because_its_code_names_its_own_tests(app, with_tests):
    commit(app.repo, {"src/lib.rs": "fn a() {}\n"})
    build = "for name in $(sed -n 's/^mod //p' src/*.rs); do test -e src/$name.rs || exit; done"
    app.project.update(gate=f"{build}; {app.project['gate']}", tests=["tests/", "*_test.*"])
    candidates(
        app,
        small=f"{with_feature('small', 1)}; touch src/a_test.rs; echo mod a_test >> src/lib.rs; {CLAIM}",
        big=f"{with_feature('big', 30)}; {CLAIM}",
    )
    assert chosen(app.run()) == "small"


def test_none_is_blamed_because_the_two_need_different_things_installed(app, with_tests):
    commit(app.repo, {"package.json": "a\n", "package-lock.json": "a\n"})
    app.project["setup"] = 'test "$(grep -v script package.json)" = "$(cat package-lock.json)"'
    candidates(
        app,
        small=f"{with_feature('small', 1)}; echo script >> package.json; {CLAIM}",
        big=f"{with_feature('big', 30)}; echo b | tee -a package.json >> package-lock.json; {CLAIM}",
    )
    assert chosen(app.run()) == "small"


def test_one_whose_whole_fix_is_in_a_manifest_keeps_that(app, with_tests):
    commit(app.repo, {"requirements.txt": "a\n"})
    test = "echo 'test -e feature || grep -q newer requirements.txt' > tests/new.sh"
    candidates(
        app,
        bump=f"echo newer > requirements.txt; {test}; {CLAIM}",
        big=f"seq 30 > feature; echo b >> requirements.txt; {test}; {CLAIM}",
    )
    assert chosen(app.run()) == "bump"


def with_feature(test, lines):
    return f"seq {lines} > feature; echo 'test -e feature' > tests/{test}.sh"


def test_the_maintainer_is_told_if_the_chosen_one_fails_the_tests_of_another(app, with_tests):
    candidates(app, six=doubling("true\necho 6", 3), four=doubling("echo 4", 2))
    record = app.run()
    assert record["why_chosen"] == "It changes 2 lines, and six changes 3 lines."
    assert record["warnings"][0].startswith("Tests that six wrote fail on this work.")


def test_held_back_tests_decide_and_no_candidate_reads_them_or_the_work_of_another(app):
    held_back.approved(app, held_back.RIGHT)
    right = "echo 'echo $(($1 * 3)) # only the first wrote this' > triple.sh; finish done Tripled."
    candidates(app, first=right, six=held_back.SIX)
    app.sandboxed()
    app.settings["lanes"]["six"]["command"][2] = (
        f"grep -r 'only the f[i]rst' {app.state} >> $ROOT/out/seen; {held_back.SIX}"
    )

    record = app.json("run", "1")

    assert [each["held_back_passed"] for each in record["candidates"]] == [True, False]
    assert "passes the held-back tests" in record["why_chosen"] and held_back.HELD in app.changed(record)
    assert not held_back.has_leaked(app)
    assert "only the first" not in (app.out / "seen").read_text(errors="replace")


def test_held_back_tests_that_every_candidate_fails_stay_hidden_from_the_next_run(app):
    held_back.approved(app, held_back.RIGHT)
    candidates(app, one=held_back.SIX, two=f"touch more; {held_back.SIX}")
    app.json("run", "1"), app.cli("retry", "1", "--lane", "best"), app.json("run", "1")
    assert not held_back.has_leaked(app)


@pytest.mark.parametrize(
    ("scripts", "winner", "exits"),
    [
        ({"red": f"{BREAK}; finish failed no", "mute": FIX, "asker": "finish blocked Which?"}, "mute", 20),
        ({"crash": "touch half; exit 3", "red": f"{BREAK}; finish failed no"}, "red", 20),
        ({"idle": "true", "asker": "finish blocked Which?"}, "asker", 10),
    ],
)
def test_with_no_done_the_item_gets_the_most_useful_failure(app, scripts, winner, exits):
    candidates(app, **scripts)
    record = app.run(exits=exits)
    assert (chosen(record), app.item().status) == (winner, "waiting")
    assert record["recovery_facts"]["gates_green_at_exit"] is (winner == "mute")
    assert record["branch"] == (None if winner == "asker" else WIP)


def test_they_run_at_once_as_far_as_concurrency_allows_and_take_its_places(app):
    app.settings["concurrency"] = 2
    meet = 'ls "$ROOT/out" >> "$ROOT/saw"; touch "$ROOT/out/{}"; ' + after("a", "b") + LONG
    candidates(app, a=meet.format("a"), b=meet.format("b"))
    app.settings["lanes"]["solo"] = {**app.settings["lanes"]["a"], "command": ["sh", "-c", RIGHT]}
    app.add(), app.add(lane="solo")
    first, _ = app.json("work", "--drain")
    assert endings(first) == {"a": "done", "b": "done"}
    with app.context() as context:
        runs = context.ledger.runs
        assert runs.latest("2").started_at >= runs.latest("1").ending.at


def test_a_lane_may_repeat_and_the_first_that_is_proven_stops_the_rest(app):
    app.settings["concurrency"] = 2
    settings = {"candidates": ["slow", "quick", "slow"], "stop_at_proven": True}
    slow = f'touch half "$ROOT/out/began"; {FOREVER}'
    candidates(app, settings, slow=slow, quick=after("began") + RIGHT)
    record = app.run()
    assert endings(record) == {"slow": "canceled", "quick": "done", "slow#2": "canceled"}
    assert record["candidates"][2]["summary"] == "It was stopped, since quick is proven."
    assert app.branches() == {BRANCH, branch_of("slow")} and app.read(branch_of("slow"), "half") == ""


def test_an_outage_holds_only_its_own_lane_which_is_then_passed_over(app):
    native = dict(app.lane)
    candidates(app, down="", up=RIGHT)
    app.settings["lanes"]["down"] = native
    app.model.script(forever(error(401, "Invalid API key")))
    app.add(), app.add()

    first, second = app.json("work", "--drain")

    assert endings(first) == endings(second) == {"down": "infra", "up": "done"}
    assert "on hold" in second["candidates"][0]["summary"] and len(app.model.requests) == 1
    assert len(app.json("status")["holds"]) == 1


def test_an_item_waits_with_no_attempt_spent_while_all_its_lanes_are_down(app):
    app.settings["lanes"]["best"] = {"candidates": ["local", "local"]}
    app.model.script(forever(error(401, "Invalid API key")))
    app.add(lane="best")
    (record,) = app.json("work", "--drain", exits=(0, 1))
    assert (record["disposition"], app.item().status) == ("infra", "ready")
    assert app.json("work", "--drain", exits=(0, 1)) == []


def test_a_lane_that_is_down_does_not_hide_the_crash_of_another_which_puts_the_item_on_hold(app):
    native = dict(app.lane)
    crash = 'echo >> "$ROOT/out/tries"; test "$(wc -l < "$ROOT/out/tries")" -gt 2 && finish failed no; exit 3'
    candidates(app, down="", crash=crash)
    app.settings["lanes"]["down"] = native
    app.model.script(forever(error(401, "Invalid API key")))
    app.add()
    (record,) = app.json("work", "--drain", exits=(0, 1))
    assert (chosen(record), len(app.json("status")["holds"])) == ("crash", 2)


@pytest.mark.parametrize("cap", ["max_requests", "max_tokens", "max_item_tokens"])
def test_one_budget_covers_all_and_one_that_loops_leaves_the_next_its_share(app, cap):
    limit = 8 if cap == "max_requests" else 24_000
    app.settings["lanes"]["best"] = {"candidates": ["local", "local"]}
    app.settings["default_lane"] = "best"
    (app.settings if cap == "max_item_tokens" else app.settings["lanes"]["best"])[cap] = limit
    app.model.window = 10**6  # so that it reports real counts
    steps = [bash(f"echo {number} > notes.txt") for number in range(40)]

    record = app.run(*steps, exits=20)

    assert set(endings(record).values()) == {"BudgetExhausted"}
    assert all("share" in each["summary"] and each["branch"] for each in record["candidates"])
    used = record["requests"] if cap == "max_requests" else sum(app.model.sizes)
    assert limit / 2 < used <= limit and record["requests"] == len(app.model.requests)


def test_what_one_leaves_of_the_budget_goes_to_the_next(app):
    app.settings["lanes"]["best"] = {"candidates": ["local", "local"], "max_requests": 6}
    app.settings["default_lane"] = "best"
    steps = finish("failed"), *(bash(f"echo {n} > notes.txt") for n in range(3)), bash(FIX), finish()
    assert endings(app.run(*steps)) == {"local": "GaveUp", "local#2": "done"}


@pytest.mark.parametrize("first", [RIGHT, f"{BREAK}; finish failed no"], ids=["verified", "failed"])
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "stopped"])
def test_a_worker_that_ends_midway_keeps_every_tree_and_delivers_one_that_is_verified(app, first, how):
    second = f'test -e half || {{ touch half "$ROOT/out/began"; {FOREVER}; }}; {RIGHT}'
    candidates(app, first=first, second=second, third=LONG)
    app.add()
    worker = app.start("work")
    eventually((app.out / "began").exists)
    worker.send_signal(how), app.wait(worker, exits=(0, -how))

    app.cli("work", "--drain")

    runs = app.json("show", "1")["runs"]
    assert [chosen(run) for run in runs] == (["first"] if first == RIGHT else ["second", "second"])
    assert (runs[-1]["disposition"], runs[-1]["attempt"], app.item().status) == ("done", 1, "review")
    assert app.read(runs[0]["candidates"][1]["branch"], "half") == "" and app.worktrees() == []
    assert runs[0]["candidates"][0]["branch"] in app.branches()


def test_recovery_removes_a_lock_that_a_crash_left_while_a_candidate_was_copied_to_the_mirror(app):
    candidates(app, first=RIGHT, second=f'touch "$ROOT/out/began"; {FOREVER}')
    app.add()
    worker = app.start("work")
    eventually((app.out / "began").exists)
    worker.kill(), app.wait(worker, exits=-signal.SIGKILL)
    first = app.json("show", "1")["runs"][0]["candidates"][0]["run_id"]
    claims = app.state / "mirrors/quiz.git/refs/dispatcher" / first / "claims"
    claims.mkdir(parents=True), (claims / "1.lock").touch()
    app.cli("work", "--drain")
    assert app.item().status == "review"


def test_a_revision_continues_only_the_chosen_one_unless_it_is_fresh_or_sent_to_the_lane(app):
    candidates(app, long=LONG, short=f"{FIX}; date +%N >> short.txt; {CLAIM}")
    app.run()
    for _ in range(2):
        app.cli("retry", "1", "--note", "More.")
        (revision,) = app.json("work", "--drain")
        assert (revision["lane"], revision["candidates"], revision["branch"]) == ("short", [], BRANCH)
    app.cli("retry", "1", "--lane", "best")
    again = app.json("run", "1")
    assert (chosen(again), again["branch"], len(app.read(BRANCH, "short.txt").split())) == (
        "short",
        BRANCH,
        4,
    )
    app.cli("retry", "1")
    assert endings(app.json("run", "1", "--fresh")) == {"long": "done", "short": "done"}


def test_one_that_has_added_to_the_earlier_work_beats_one_that_has_only_inherited_it(app):
    step = "date +%N >> steps; finish failed no"
    candidates(app, idle="finish failed no", busy=step)
    app.run(exits=20), app.cli("retry", "1", "--lane", "best")
    again = app.run(exits=20)
    assert (chosen(again), len(app.read(again["branch"], "steps").split())) == ("busy", 2)


def test_a_failure_escalates_to_candidates_that_all_begin_with_its_tree(app):
    needs_half = f"test -e half && {RIGHT}"
    candidates(
        app, {"candidates": ["a", "b"]}, cheap="touch half; finish failed no", a=needs_half, b=needs_half
    )
    app.settings["lanes"]["cheap"]["escalate_to"] = "best"
    app.add(lane="cheap")
    assert endings(app.json("work", "--drain")[1]) == {"a": "done", "b": "done"}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"candidates": ["local"]}, "must name from 2 to 10 lanes"),
        ({"candidates": "local"}, "must be a list"),
        ({"candidates": ["local", "locl"]}, "unknown lane 'locl'. Did you mean local?"),
        ({"candidates": ["local", "best"]}, "lane best has candidates itself"),
        (
            {"candidates": ["local", "LOCAL"], "engine": "native"},
            "best.engine: a lane with `candidates` runs no",
        ),
        ({"candidates": ["local", "LOCAL"], "stop_at_proved": True}, "Did you mean stop_at_proven?"),
    ],
)
def test_a_wrong_table_is_refused_by_name(app, table, message):
    app.settings["lanes"]["best"] = table
    assert message in app.cli("list", exits=2).stderr


def test_doctor_checks_the_lane_and_a_cap_that_cannot_bind_a_candidate_is_refused(app):
    candidates(app, a=RIGHT, b=LONG)
    app.add()
    assert "its candidates are a, b" in app.cli("doctor", exits=(0, 1)).stdout
    app.settings["lanes"]["best"]["max_tokens"] = 1000
    assert "cannot bind lane a" in app.cli("run", "1", exits=2).stderr
