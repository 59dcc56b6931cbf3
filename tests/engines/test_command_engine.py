"""Any program as an engine, and an engine from another package."""

import pytest

from tests.support.app import BREAK, FIX, is_alive

# Keeps each brief as $ROOT/brief-N, and leaves N in $n.
COUNTING = "echo >> $ROOT/count; n=$(wc -l < $ROOT/count); cat > $ROOT/brief-$n; "


def brief(app, number):
    return (app.root / f"brief-{number}").read_text()


def test_the_brief_comes_on_stdin_and_in_a_file_and_finish_is_on_the_path(app):
    app.agent(COUNTING + f'cmp $DISPATCHER_BRIEF $ROOT/brief-1 && {FIX}; finish done "Made it" 42')
    app.add(description="word " * 50_000)
    record = app.run()
    assert (record["summary"], record["iterations"]) == ("Made it 42", 1)
    assert brief(app, 1).count("word") == 50_000


def test_a_nudge_is_a_new_invocation_whose_last_line_is_the_answer(app):
    app.agent(COUNTING + f'{FIX}; echo thinking; echo "answer $n"; echo; echo noise >&2')
    record = app.run(exits=20)
    assert (record["failure_mode"], record["iterations"]) == ("FinishDiscipline", 3)
    assert record["recovery_facts"]["nudge_statuses"] == ["answer 2", "answer 3"]
    assert "what remains" not in brief(app, 1)
    assert brief(app, 2).startswith(brief(app, 1)) and "what remains" in brief(app, 2)


@pytest.mark.parametrize(("said", "answer"), [("true", "done: Fixed it"), ("echo All done", "All done")])
def test_what_finish_prints_is_not_the_answer_to_a_nudge(app, said, answer):
    app.agent(COUNTING + f"{FIX}; [ $n = 1 ] || {{ {said}; finish done Fixed it; }}")
    assert app.run()["recovery_facts"]["nudge_statuses"] == [answer]


def test_progress_does_not_give_back_the_nudges_of_a_program_that_keeps_stopping(app):
    app.agent(f"{FIX}; echo more >> notes.txt")
    record = app.run(exits=20)
    assert (record["failure_mode"], record["iterations"]) == ("FinishDiscipline", 3)


def test_a_claim_is_judged_when_the_command_exits_and_a_refusal_is_a_new_invocation(app):
    app.agent(COUNTING + f"{FIX}; finish done; [ $n = 2 ] || {BREAK}; exit 1")
    record = app.run()
    assert "expected 42, got 43" in brief(app, 2).partition("Since you last ran")[2]
    assert (record["iterations"], record["claims"]["check_failed"]) == (2, 1)


def test_a_mistyped_finish_claims_nothing_and_a_failing_exit_is_infra(app):
    app.agent(f"{FIX}; finish complete")
    record = app.run(exits=1)
    assert "exited 2 without a claim" in record["summary"] and "usage: finish" in record["summary"]
    assert record["recovery_facts"]["gates_green_at_exit"] is True


@pytest.mark.parametrize("limit", [{"wall_clock_seconds": 2}, {"exit_grace_seconds": 0.5}])
def test_a_program_that_claims_and_then_hangs_is_ended_and_has_its_claim_judged(app, limit):
    app.agent(f"{FIX}; finish done ok; sleep 600", **limit)
    assert app.run()["disposition"] == "done"


@pytest.mark.parametrize(
    ("pattern", "line", "exits", "summary"),
    [
        ("^ALL DONE$", "ALL DONE", 0, "ALL DONE"),
        (r"^RESULT (?P<disposition>\w+): (?P<summary>.*)", "RESULT BLOCKED: Which one?", 10, "Which one?"),
    ],
)
def test_a_pattern_claims_for_a_program_that_announces_itself(app, pattern, line, exits, summary):
    app.agent(f"{FIX}; seq 100000; echo '{line}'; seq 100000", claim_pattern=pattern)
    assert app.run(exits=exits)["summary"] == summary


@pytest.mark.parametrize(
    ("script", "setting"), [("", "first_output_seconds"), ("echo hello", "silence_seconds")]
)
def test_a_lane_can_give_a_quiet_program_deadlines(app, script, setting):
    app.agent(f"{FIX}\n{script}\nsleep 600", **{setting: 1})
    record = app.run(exits=1)
    assert (setting in record["summary"], app.read(record["branch"])) == (True, "42")


def test_echoing_the_brief_is_no_announcement(app):
    app.agent(f"{FIX}; cat", claim_pattern="^ALL DONE$")
    app.add(description="When you have finished, print\nALL DONE")
    assert app.run(exits=20)["claims"]["proposed"] == 0


def test_a_program_named_by_a_relative_path_is_found_beside_the_config(app):
    program = app.root / "agent.sh"
    program.write_text(f"#!/bin/sh\n{FIX}; setsid sleep 600 & echo $! > $ROOT/pid; finish done ok\n")
    program.chmod(0o755)
    app.agent("")
    app.lane["command"] = ["./agent.sh"]
    app.run()
    assert not is_alive(app.root / "pid")


ONE_SHOT = """
from engines.contract import Engine, EngineSettings, Iteration

class Settings(EngineSettings):
    script: str
    claims: bool

class OneShot(Engine):
    Settings = Settings
    takes_messages = False

    def run(self, brief, host):
        if host.spawn(["sh", "-c", self.settings.script]).code:
            raise KeyError("a bug in the engine")
        if self.settings.claims:
            host.finish("done", "Trust me.")
        host.report(Iteration(ended_turn=True))
"""


@pytest.mark.parametrize(
    ("script", "claims", "exits", "mode"),
    [
        (FIX, True, 0, None),
        (BREAK, True, 20, "ClaimRefused"),
        (FIX, False, 20, "FinishDiscipline"),
        (BREAK, False, 20, "StoppedWithoutFinish"),
        (f"{FIX}; false", True, 1, None),
    ],
)
def test_an_installed_engine_that_cannot_take_a_message_is_judged_at_once(app, script, claims, exits, mode):
    metadata = app.root / "site" / "one_shot-1.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: one-shot\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[dispatcher.engines]\none-shot = one_shot:OneShot\n")
    metadata.with_name("one_shot.py").write_text(ONE_SHOT)
    app.add()
    app.env["PYTHONPATH"] = str(metadata.parent)
    app.settings["lanes"] = {"local": {"engine": "one-shot", "script": script, "claims": claims}}

    record = app.run(exits=exits)

    assert (record["failure_mode"], record["nudges"]) == (mode, 0)
    assert app.changed(record) == {"answer.txt"}
