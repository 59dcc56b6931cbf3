"""Talos and Rusty, as shell scripts that print what their documentation says the real ones print."""

import json
import shlex
import subprocess

import pytest

from tests.support.app import BREAK, FIX, commit, eventually, git, is_alive


def harness(app, engine, script, **settings):
    answer = 'case "$1" in --capabilities) echo \'{"contract": 4}\'; exit; esac\n'
    app.agent("", **settings, **({"model": "scripted"} if engine == "rusty" else {}))
    app.lane.update(engine=engine, command=["sh", "-c", answer + script, engine])


def talos(outcome, **disposition):
    return "echo " + shlex.quote(
        json.dumps({"outcome": outcome, "disposition": disposition, "iterations": 7})
    )


def rusty(goal, end, **budget):
    stats = {
        "requests": 7,
        "prompt": 70,
        "completion": 14,
        "goal": goal,
        "goal_end": end,
        "model_budget": budget,
    }
    return f"echo {shlex.quote(json.dumps(stats))} >&2"


def failed(mode):
    return {"Failed": {"mode": mode, "summary": "Its own words."}}


@pytest.mark.parametrize(
    ("engine", "script", "exits", "result"),
    [
        ("talos", f"{talos('Finished', **failed('PersistentToolError'))}; exit 20", 20, "Loop"),
        ("talos", f"{talos('BudgetExhausted', **failed('BudgetExhausted'))}; exit 20", 20, "BudgetExhausted"),
        ("talos", f"{talos('BackendError', **failed('Loop'))}; exit 1", 1, "account"),
        ("talos", 'echo \'{"error": "bad task"}\' >&2; exit 1', 1, "unexplained"),
        ("talos", f"{talos('Finished', AlreadySatisfied={})}; exit 30", 10, None),
        ("talos", "echo Done!", 20, "FinishDiscipline"),
        ("rusty", f"{rusty('open', 'error', deadline_reached=True)}; exit 1", 20, "BudgetExhausted"),
        ("rusty", f"{rusty('open', 'turn_limit')}; exit 2", 20, "MaxIterations"),
        ("rusty", "exit 1", 1, "unexplained"),
    ],
    ids=lambda value: value if len(str(value)) < 20 else "",
)
def test_the_verdict_of_a_harness_keeps_its_meaning_and_its_work(app, engine, script, exits, result):
    harness(app, engine, f"echo once >> $ROOT/calls; {FIX}; {script}")
    record = app.run(exits=exits)
    assert (record["failure_mode"] or record["cause"], app.read(record["branch"])) == (result, "42")
    assert (app.root / "calls").read_text() == "once\n" and record["answered"] == (exits == 10)


def test_a_harness_that_reports_and_does_not_exit_is_ended_and_its_spend_recorded(app):
    report = rusty("done", "done", reported_cost_usd=0.5)
    harness(app, "rusty", f"{FIX}; echo $$ > $ROOT/pid; {report}; sleep 600", exit_grace_seconds=0.5)
    record = app.run()
    assert (record["iterations"], record["usage"]) == (
        7,
        {"input_tokens": 70, "output_tokens": 14, "cost_usd": 0.5},
    )
    assert not is_alive(app.root / "pid")


def test_a_harness_is_given_the_caps_the_task_and_both_gates(app):
    commit(app.repo, {"tests/more.txt": ""})
    app.project.update(pins=["tests/**"], gate="true # a comment", gate_timeout_seconds=700)
    app.add(criteria=("It is 42",), files=("answer.txt: make it 42",), gate="exit 7")
    record = "printf '%s\\0' \"$@\" > $ROOT/argv; cat > $ROOT/stdin"

    harness(app, "talos", record, max_iterations=9, wall_clock_seconds=600)
    app.run(exits=20)
    argv, task = (app.root / "argv").read_text().split("\0"), json.loads((app.root / "stdin").read_text())
    assert argv[argv.index("--max-iterations") + 1] == "9"
    assert 590 < int(argv[argv.index("--wall-clock-secs") + 1]) <= 600
    assert task["acceptance_criteria"] == ["It is 42"]
    assert task["files_to_modify"] == [{"path": "answer.txt", "change": "make it 42"}]
    assert subprocess.run(task["gate_command"], shell=True).returncode == 7

    harness(app, "rusty", record)
    app.run(exits=20)
    argv = (app.root / "argv").read_text().split("\0")
    assert argv[argv.index("--verify-timeout") + 1] == "600"
    assert argv[-5:-1] == ["--verify-file", "tests/check.txt", "--verify-file", "tests/more.txt"]
    assert not any("Fix the answer" in argument for argument in argv)


def test_work_is_checkpointed_on_a_timer_while_a_harness_runs(app):
    wait = "until [ -e $ROOT/go ]; do sleep 0.05; done"
    harness(app, "talos", f"{FIX}; {wait}; {BREAK}", checkpoint_seconds=0.2)
    process = app.start("run", app.add())

    def checkpoint():
        with app.context() as context:
            return next((record.progress.checkpoint for record in context.ledger.runs.history("1")), None)

    assert git(app.state / "mirrors" / "quiz.git", "show", f"{eventually(checkpoint)}:answer.txt") == "42"
    (app.root / "go").touch()
    app.wait(process, exits=20)


def test_an_item_that_may_itself_be_the_trouble_is_held_longer_than_its_lane_so_that_others_go_first(app):
    harness(app, "talos", f"{talos('BackendError', **failed('TransientInfra'))}; exit 1")
    app.run(exits=1)
    with app.context() as context:
        subjects = context.lanes.hold_targets(context.tracker.get("1"), "local")
        lane, item = (context.ledger.holds.on(subjects[cause]) for cause in ("account", "unexplained"))
    assert item.until - lane.until == pytest.approx(60, abs=5)
