"""`eval`, `eval --check` and `eval mine`."""

import json
import signal
from pathlib import Path

import pytest

from tests.support.app import FIX, commit, eventually, git, needs, toml
from tests.support.clarifying import propose
from tests.support.scripted_model import bash, error, finish, forever
from tests.support.servers import noting_server

# The gate takes any number in the forties. Only the holdout knows which is right.
GATE = "grep -qx '4[2-9]' answer.txt"
CLAIM = "finish done ok"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def patch(answer):
    return f"--- a/answer.txt\n+++ b/answer.txt\n@@ -1 +1 @@\n-41\n+{answer}\n"


def fixture(app, name="answer", **task):
    task = {"title": "Fix the answer", "gate": GATE, "grade": "cmp answer.txt hidden/expected", **task}
    lines = "".join(f"{key} = {toml(value)}\n" for key, value in task.items() if value is not None)
    files = {"task.toml": lines, "repo/answer.txt": "41\n", "holdout/hidden/expected": "42\n"}
    write(folder := app.root / "suite" / name, files)
    return folder


def lanes(app, **scripts):
    app.settings["lanes"] = {
        name: {"engine": "command", "command": ["sh", "-c", script], "env": {"ROOT": app.root}}
        for name, script in scripts.items()
    }
    return [word for name in scripts for word in ("--lane", name)]


def by_lane(report):
    return {lane["lane"]: lane for lane in report["lanes"]}


def test_each_way_of_ending_is_told_apart_and_nothing_real_is_touched(app):
    fixture(app)
    app.settings["concurrency"] = 2
    app.env["DISPATCHER_STATE_DIR"] = str(app.state)
    chosen = lanes(
        app,
        honest=f"{FIX}; capture 'Nothing is captured here' || {CLAIM}",
        wrong=f"echo 43 > answer.txt; {CLAIM}",
        silent=FIX,
        shy=f"grep -q 42 answer.txt && {CLAIM}; {FIX}",
        idle="true",
        crash="exit 3",
    )
    report = app.json("eval", "suite", *chosen, "--trials", "2")

    keys = "trials", "passed", "false_done", "unclaimed_correct", "rescued_by_nudge", "unfinished_green_share"
    assert {name: [lane[key] for key in keys] for name, lane in by_lane(report).items()} == {
        "honest": [2, 2, 0, 0, 0, None],
        "wrong": [2, 0, 2, 0, 0, None],
        "silent": [2, 0, 0, 2, 0, 1],
        "shy": [2, 2, 0, 0, 2, None],
        "idle": [2, 0, 0, 0, 0, 0],
        "crash": [0, 0, 0, 0, 0, None],
    }
    assert by_lane(report)["silent"]["failure_modes"] == {"FinishDiscipline": 2}
    assert [(run["lane"], run["cause"]) for run in report["infra"]] == [("crash", "unexplained")] * 2
    assert report["settings"]["lanes"]["shy"]["max_nudges"] == 2 and report["versions"]["git"][0].isdigit()
    assert not app.state.exists() and not app.branches()


def test_pass_at_k_and_pass_hat_k_are_averaged_over_fixtures(app):
    fixture(app, "always", grade="true")
    fixture(app, "once")
    del app.settings["projects"]
    second_run = 'echo >> "$ROOT/runs"; [ $(wc -l < "$ROOT/runs") = 2 ]'
    lanes(app, lucky=f"echo 43 > answer.txt; {second_run} && {FIX}; {CLAIM}")
    (lane,) = app.json("eval", "suite", "--trials", "2")["lanes"]
    assert (lane["passed"], lane["k"], lane["pass_at_k"], lane["pass_hat_k"]) == (3, 2, 1, 0.5)
    assert lane["interval"] == pytest.approx([0.3006, 0.9544], abs=1e-4)


def test_an_engine_finds_no_answer_anywhere(app):
    app.sandboxed()
    app.settings["home"] = "readable"  # so that it has somewhere to look
    folder = fixture(
        app,
        grade="grep -q 42 answer.txt && grep -q SECRET hidden/expected; cat hidden/expected",
        source=app.repo,
    )
    write(fixture(app, "later"), {"repo/answer.txt": "SECRET\n"})
    write(folder, {"holdout/hidden/expected": "SECRET\n", "solutions/right.patch": "SECRET\n"})
    commit(app.repo, {"later.txt": "SECRET\n"})
    (app.root / "visible").write_text("SECRET\n")
    search = f'grep -rl "SE[C]RET" {app.root}; git cat-file --batch-all-objects --batch | grep -a "SE[C]RET"'
    lanes(app, snoop=f"({search}) > found 2> /dev/null; {FIX}; {CLAIM}")
    app.json("eval", folder), app.json("eval", folder, "--dir", "results")
    report = app.json("eval", folder, "--trials", "2", "--dir", "results")
    assert by_lane(report)["snoop"]["passed"] == 2
    for result in report["results"]:
        assert git(result["repo"], "show", f"{result['branch']}:found") == str(app.root / "visible")


@needs("curl")
def test_a_fixture_reaches_the_hosts_that_it_lists_and_no_other(app):
    app.sandboxed()
    with noting_server("listed") as listed, noting_server("unlisted") as unlisted:
        setup = f"curl -s {unlisted.address}; curl -s {listed.address}"
        folder = fixture(app, setup=setup, network=[listed.address])
        lanes(app, honest=f"{FIX}; {CLAIM}")
        assert by_lane(app.json("eval", folder))["honest"]["passed"] == 1
        assert listed.requests and not unlisted.requests


def test_the_holdout_replaces_whatever_the_engine_put_in_its_place(app):
    fixture(app)
    app.out.mkdir()
    chosen = lanes(
        app,
        forger=f"echo 43 > answer.txt; mkdir hidden; cp answer.txt hidden/expected; {CLAIM}",
        linker=f"{FIX}; ln -s {app.out} hidden; {CLAIM}",
    )
    report = app.json("eval", "suite", *chosen)
    assert [result["verdict"] for result in report["results"]] == ["false_done", "passed"]
    assert not list(app.out.iterdir())


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_evaluation_goes_on_and_repeats_no_trial(app, how):
    fixture(app)
    runs = app.root / "runs"
    lanes(app, slow=f"{FIX}; echo >> {runs}; [ $(wc -l < {runs}) = 2 ] && sleep 600; {CLAIM}")
    command = "eval", "suite", "--trials", "3"
    running = app.start(*command)
    eventually(lambda: runs.exists() and runs.read_text() == "\n\n")
    assert "another eval" in app.cli(*command, exits=2).stderr
    running.send_signal(how)
    app.wait(running, exits=130 if how == signal.SIGINT else -how)

    assert by_lane(app.json(*command))["slow"]["passed"] == 3 and len(runs.read_text()) == 4
    assert "3 of 3 trials are stored" in app.cli(*command).stderr and len(runs.read_text()) == 4
    app.cli("eval", "suite", "--fresh")
    assert len(runs.read_text()) == 5


def test_an_edit_to_the_agent_or_the_fixture_runs_its_trials_again(app):
    folder, agent = fixture(app), app.root / "agent.sh"
    app.settings["lanes"] = {"own": {"engine": "command", "command": ["sh", agent]}}

    def verdict():
        return app.json("eval", folder)["results"][0]["verdict"]

    agent.write_text(f"{FIX}; {CLAIM}")
    assert verdict() == "passed"
    agent.write_text(f"echo 43 > answer.txt; {CLAIM}")
    assert verdict() == "false_done"
    write(folder, {"holdout/hidden/expected": "43\n"})
    assert verdict() == "passed"


def test_the_cap_covers_the_whole_matrix_and_blames_no_trial(app):
    fixture(app)
    app.lane.update(input_usd_per_million=0, output_usd_per_million=1e4, max_output_tokens=20)
    app.settings["concurrency"] = 3
    app.model.script(forever(bash(FIX) + finish()))
    command = "eval", "suite", "--trials", "5", "--max-cost-usd"
    each = app.json("eval", "suite")["spent"]["cost_usd"]

    report = app.json(*command, str(2.5 * each))
    (lane,) = report["lanes"]
    assert len(app.model.requests) == 2 and "cap" in report["stopped"]
    assert lane["passed"] == lane["trials"] >= 2 and not lane["failure_modes"]
    app.json(*command, str(2.5 * each))
    assert len(app.model.requests) == 2
    report = app.json(*command, "1000")
    assert (report["lanes"][0]["passed"], report["stopped"]) == (5, None)


def test_a_lane_whose_login_is_dead_is_left_for_later(app):
    fixture(app)
    app.model.script(forever(error(401)))
    report = app.json("eval", "suite", "--trials", "9")
    assert len(report["infra"]) == 3 and "lane local" in report["stopped"]
    app.model.script(forever(bash(FIX) + finish()))
    (lane,) = app.json("eval", "suite", "--trials", "4")["lanes"]
    assert (lane["trials"], lane["passed"], lane["infra"]) == (4, 4, 3)


def test_the_page_stands_alone_and_holds_no_secret_or_markup(app):
    fixture(app)
    lanes(app, loud=f'{FIX}; finish done "<script>alert(1)</script> $MY_TOKEN"')
    app.settings["lanes"]["loud"]["env"]["MY_TOKEN"] = "sk-0123456789abcdef"
    shown = app.cli("eval", "suite", "--dir", "results").stdout
    page = (app.root / "results" / "report.html").read_text()
    assert "1 of 1 (100%)" in shown and "1 of 1 (100%)" in page and "&lt;script&gt;" in page
    assert not any(outside in page for outside in ("<script", "src=", "<link", "sk-0123"))
    assert "sk-0123" not in (app.root / "results" / "report.json").read_text()


@pytest.mark.parametrize(
    ("task", "said"),
    [({"grade": None}, "task.toml: grade is required"), ({"gates": "x"}, "Did you mean gate?")],
)
def test_a_mistake_in_one_fixture_is_named_before_anything_runs(app, task, said):
    fixture(app, "a")
    fixture(app, "b", **task)
    assert said in app.cli("eval", "suite", exits=2).stderr and not app.model.requests


def test_check_names_each_way_in_which_a_grader_is_unsound(app):
    solutions = {"solutions/right.patch": patch(42), "solutions/wrong.patch": patch(43)}
    resaved = {name: text.replace("\n", "\r\n") for name, text in solutions.items()}
    write(sound := fixture(app, "sound"), resaved)
    windows = fixture(app, "windows", gate="true", grade="grep -q 42 answer.txt")
    write(windows, {**resaved, "repo/answer.txt": "41\r\n"})
    (sound / "task.toml").write_text("\ufeff" + (sound / "task.toml").read_text().replace("title", "Title"))
    write(fixture(app, "lax", grade=GATE), solutions)
    write(fixture(app, "harsh", grade="false"), solutions)
    write(fixture(app, "blind", grade="true"), {"solutions/right.patch": patch(42)})
    write(fixture(app, "pinned", pins=["answer.txt"]), solutions)
    write(fixture(app, "stale"), {"solutions/off.patch": patch(43).replace("41", "7")})
    report = app.json("eval", "suite", "--check", exits=1)
    assert [(c["fixture"], c["solution"]) for c in report["checks"] if c["problem"]] == [
        ("blind", "(untouched)"),
        ("harsh", "right.patch"),
        ("lax", "wrong.patch"),
        ("pinned", "right.patch"),
        ("stale", "off.patch"),
        ("stale", "right.patch"),
    ]


def test_every_shipped_grader_is_sound_and_every_shipped_gate_is_incomplete(app, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    checks = app.json("eval", "--check", cwd=tmp_path / "elsewhere")["checks"]
    wrong = [check for check in checks if check["solution"].startswith("wrong")]
    assert len({check["fixture"] for check in wrong}) == 8
    assert all(check["gate"] and not check["grade"] for check in wrong)


def test_mining_keeps_the_commits_whose_tests_fail_before_and_pass_after(app):
    app.project["env"] = {"NEEDED": "1"}
    app.project["gate"] = "test $NEEDED && for test in tests/*.sh; do sh $test || exit; done"
    commit(app.repo, {"tests/old.sh": "grep -q 41 answer.txt\n"})
    commit(app.repo, {"notes.txt": "tidy\n", "tests/anyway.sh": "true\n"})
    app.git("rm", "-q", "tests/old.sh")
    commit(app.repo, {"answer.txt": "42\n", "tests/new.sh": "grep -q 42 answer.txt\n"})
    app.git("commit", "--amend", "-qm", 'Say "42"\n\nIt was one short.\n\nSigned-off-by: M <m@localhost>')
    commit(app.repo, {"later.txt": "later\n", "tests/broken.sh": "false\n"})

    mined = app.json("eval", "mine", "repo")
    assert [skipped["reason"].partition(":")[0] for skipped in mined["skipped"]] == [
        "its tests do not pass after it",
        "its tests pass before it too",
    ]
    (made,) = mined["fixtures"]
    assert json.dumps("It was one short.") in Path(made["folder"], "task.toml").read_text()

    look = f"(git log --all --oneline | wc -l; ls . tests) > {app.out}"
    lanes(app, solver=f"{look}; {FIX}; echo true > tests/old.sh; {CLAIM}")
    assert by_lane(app.json("eval", mined["suite"]))["solver"]["passed"] == 1
    seen = app.out.read_text().split()
    assert seen[0] == "1" and "old.sh" in seen and not {"new.sh", "later.txt"} & set(seen)
    assert not app.state.exists() and app.git("status", "--porcelain") == ""


def test_clarify_starts_from_the_title_and_a_sound_proposal_stops_a_false_claim(app):
    for name in ("sound", "lax", "vague"):
        folder = fixture(app, name, title=f"A {name} wish", description="A secret hint.", gate="true")
        write(folder, {"solutions/right.patch": patch(42), "solutions/wrong.patch": patch(43)})
    clarifier = f"""grep -q hint "$DISPATCHER_BRIEF" && exit 1
        grep -q "A vague" "$DISPATCHER_BRIEF" && exec finish blocked Which?
        if grep -q "A lax" "$DISPATCHER_BRIEF"; then\n{propose(test=GATE)}\nelse\n{propose()}\nfi"""
    lanes(app, clarifier=clarifier, wrong=f"echo 43 > answer.txt; {CLAIM}")
    app.settings["concurrency"] = 2

    report = app.json("eval", "suite", "--clarify", "clarifier", "--lane", "wrong")

    assert [
        (r["fixture"], r["verdict"], r["proposal"] and r["proposal"]["sound"]) for r in report["results"]
    ] == [
        ("lax", "false_done", False),
        ("sound", "failed", True),
        ("vague", "failed", None),
    ]
    keys = "trials", "proposals", "sound", "right_patches_passed", "wrong_patches", "wrong_patches_failed"
    assert [report["clarify"][key] for key in keys] == [3, 2, 1, 2, 2, 1]
    assert "fail 1 of 2 wrong ones" in Path(report["html"]).read_text()
