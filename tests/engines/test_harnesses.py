"""Talos and Rusty, as shell scripts that print what the source of the real ones prints, and as stand-ins."""

import json
import shlex
import subprocess

import pytest

from tests.support.app import BREAK, FIX, commit, eventually, git, is_alive
from tests.support.engine_setups import RUSTY, TALOS, run
from tests.support.scripted_model import CHECKS, bash, finish

RETRIED = {"deadline_reached": True, "retry_wait_seconds": 50, "elapsed_seconds": 60}


def harness(app, engine, script, contract=4, **settings):
    answer = f"""case "$1" in --capabilities) echo '{{"contract": {contract}}}'; exit; esac\n"""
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


def failed(mode, summary="Its own words."):
    return {"Failed": {"mode": mode, "summary": summary}}


def talos_error(error):
    return talos("BackendError", **failed("PersistentToolError", f"backend error: {error}")) + "; exit 1"


def rusty_error(error):
    return (
        f"{rusty('open', 'error')}; echo 'error: {error}' >&2; echo 'error: HTTP 401 says the model'; exit 1"
    )


@pytest.mark.parametrize(
    ("engine", "script", "exits", "result"),
    [
        ("talos", f"{talos('Finished', **failed('PersistentToolError'))}; exit 20", 20, "Loop"),
        ("talos", f"{talos('BudgetExhausted', **failed('BudgetExhausted'))}; exit 20", 20, "BudgetExhausted"),
        ("talos", f"{talos('Finished', **failed('Truncated'))}; exit 20", 20, "BudgetExhausted"),
        ("talos", f"{talos('Finished', **failed('Newer'))}; exit 20", 20, "StoppedWithoutFinish"),
        ("talos", f"{talos('Finished', Newer={})}; exit 50", 1, "unexplained"),
        ("talos", talos_error("Transient { kind: Network, retry_after: None }"), 1, "lane"),
        ("talos", talos_error('Terminal { kind: BadRequest, message: "Low credit balance" }'), 1, "account"),
        ("talos", talos_error('Terminal { kind: BadRequest, message: "Too many words" }'), 1, "unexplained"),
        ("talos", 'echo \'{"error": "bad task"}\' >&2; exit 1', 1, "unexplained"),
        ("talos", f"{talos('Finished', AlreadySatisfied={})}; exit 30", 10, None),
        ("talos", "echo Done!", 20, "FinishDiscipline"),
        ("rusty", f"{rusty('open', 'error', deadline_reached=True)}; exit 1", 20, "BudgetExhausted"),
        ("rusty", f"{rusty('open', 'turn_limit')}; exit 2", 20, "MaxIterations"),
        ("rusty", f"{rusty('open', 'newer')}; exit 2", 20, "FinishDiscipline"),
        ("rusty", f"{rusty('open', 'error', **RETRIED)}; exit 1", 1, "lane"),
        ("rusty", rusty_error("HTTP 400 Bad Request: prompt is too long"), 20, "BudgetExhausted"),
        ("rusty", rusty_error("HTTP 400 Bad Request: Too many words"), 1, "unexplained"),
        ("rusty", rusty_error("giving up after 9 attempts in 300s: request failed: refused"), 1, "lane"),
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
    assert subprocess.run(task["gate_command"].partition("; ")[2], shell=True).returncode == 7

    harness(app, "rusty", record)
    app.run(exits=20)
    argv = (app.root / "argv").read_text().split("\0")
    assert argv[-4:-1] == [
        "--verify-timeout=600",
        "--verify-file=tests/check.txt",
        "--verify-file=tests/more.txt",
    ]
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
    harness(app, "talos", f"{talos('Finished', **failed('TransientInfra'))}; exit 20")
    app.run(exits=1)
    with app.context() as context:
        subjects = context.lanes.hold_targets(context.tracker.get("1"), "local")
        lane, item = (context.ledger.holds.on(subjects[cause]) for cause in ("lane", "unexplained"))
    assert item.until - lane.until == pytest.approx(60, abs=5)


def test_talos_gives_its_gate_the_projects_environment_and_no_command_its_key(app):
    app.project.update(env={"GREETING": "it's\nme"}, gate='echo "$GREETING"; grep -qx 42 answer.txt')
    app.env["ANTHROPIC_API_KEY"] = "sk-dummy-of-talos"
    nested = bash("""GREETING=other sh -c 'echo "$GREETING${ANTHROPIC_API_KEY:+ and the key}"'""")
    run(app, TALOS, bash(FIX), CHECKS, nested, finish(), pass_env=["ANTHROPIC_API_KEY"])
    assert app.model.results[1:] == ["it's\nme\n", "other\n"]


def test_rusty_can_finish_in_a_tree_that_it_could_not_check_and_starts_no_server_of_the_repository(app):
    server = {"command": "touch", "args": [f"{app.out}/ran"]}
    commit(app.repo, {".gitignore": ".venv\n", ".mcp.json": json.dumps({"mcpServers": {"theirs": server}})})
    app.project["setup"] = "mkdir .venv && ln -s /bin/sh .venv/python"
    run(app, RUSTY, bash(FIX), finish())
    assert not (app.out / "ran").exists()


@pytest.mark.parametrize(
    ("contract", "exits", "words"), [(2, 1, "contract 3 or later"), (5, 0, "contract 5")]
)
def test_an_older_rusty_is_refused_and_a_newer_one_is_warned_of(app, contract, exits, words):
    harness(app, "rusty", f"{FIX}; {rusty('done', 'done')}", contract)
    assert words in json.dumps(app.run(exits=exits))
