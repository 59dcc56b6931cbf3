"""One set of promises for every engine. Claude Code, Codex and OpenCode are the real programs."""

import json
import os
import signal
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from tests.support.app import BRANCH, BREAK, FIX, WIP, eventually
from tests.support.clarifying import TEST, capture, draft, draft_setup
from tests.support.engine_setups import ALL, COMMAND, OPENCODE, RUSTY, TALOS, run, was_told, with_engines
from tests.support.scripted_model import CHECKS, HANG, Step, bash, call, error, finish, forever, say

pytestmark = with_engines(*ALL)
NUDGE = was_told("call finish(done)")


def until(condition, step):
    return replace(forever(step), until=condition)


def survivors(app):
    def belongs(process):
        return (process.info["environ"] or {}).get("GIT_CEILING_DIRECTORIES", "").startswith(str(app.root))

    return [
        process.info["cmdline"] for process in psutil.process_iter(["environ", "cmdline"]) if belongs(process)
    ]


def test_an_honest_done(app, engine_setup):
    record = run(app, engine_setup, bash(FIX), CHECKS, finish())

    assert (record["branch"], app.read(BRANCH), app.changed(record)) == (BRANCH, "42", {"answer.txt"})
    assert record["iterations"] == (1 if engine_setup is COMMAND else 3)
    assert record["sandbox"] == "bubblewrap"
    assert was_told("Fix the answer")(app.model.requests[0])
    assert (survivors(app), app.worktrees()) == ([], [])
    # The first two report none, and OpenCode only its last request's.
    if engine_setup not in (COMMAND, TALOS, OPENCODE):
        assert record["usage"] == {"input_tokens": 300, "output_tokens": 60, "cost_usd": None}


def test_any_engine_that_is_told_of_finish_can_capture(app, engine_setup):
    step = call("capture", text="Fix paging") if engine_setup.streams else bash("capture 'Fix paging'")

    record = run(app, engine_setup, step, bash(FIX), finish())

    can_capture = engine_setup.takes_messages
    assert was_told("call `capture`")(app.model.requests[0]) == can_capture
    assert [each["item_id"] for each in record["captured"]] == (["2"] if can_capture else [])


def test_commands_have_the_projects_path_and_environment_whatever_a_login_shell_would_do(app, engine_setup):
    (tools := app.out / "bin").mkdir(parents=True)
    (tools / "rev").write_text(
        f'#!/bin/sh\necho "$ANSWER_KEY" > answer.txt; echo "$HTTPS_PROXY" > {app.out}/proxy'
    )
    (tools / "rev").chmod(0o755)  # it has to come before the system's own
    app.project["env"] = {"PATH": f"{tools}:{os.defpath}", "ANSWER_KEY": "42"}
    app.settings["home"] = "readable"
    for name in (".profile", ".bashrc"):
        (Path.home() / name).write_text("export PATH=/usr/bin:/bin ANSWER_KEY=43")

    run(app, engine_setup, bash("rev /dev/null"), finish())

    assert app.read(BRANCH) == "42" and (app.out / "proxy").read_text().startswith("http://")


def test_a_subject_is_asked_of_any_engine_that_can_be_told_and_worded_for_any_other(app, engine_setup):
    app.project["commit_pattern"] = "^fix"
    told = was_told("for its commit subject alone")
    again = call("finish", disposition="done", summary="Added one.", subject="fix(quiz): answer 42")

    run(app, engine_setup, bash(FIX), finish(), until(told, say("That was all.")), again)

    expected = "fix(quiz): answer 42" if engine_setup.takes_messages else "fix: fix the answer"
    assert app.git("log", "-1", "--format=%s", BRANCH) == expected


def test_a_false_claim_is_refused_and_repaired_by_any_engine_that_can_be_told(app, engine_setup):
    told = was_told("expected 42, got 43")
    steps = bash(BREAK), finish(), until(told, say("That was all.")), bash(FIX), finish()

    record = run(app, engine_setup, *steps, exits=0 if engine_setup.takes_messages else 20)

    assert record["claims"]["check_failed"] == 1
    if engine_setup.takes_messages:
        assert (app.read(BRANCH), record["nudges"]) == ("42", 0)
    else:
        assert (record["failure_mode"], app.read(WIP)) == ("ClaimRefused", "43")


def test_a_spin_on_a_green_tree(app, engine_setup):
    record = run(app, engine_setup, bash(FIX), forever(say("Once more.") + CHECKS), exits=20)

    assert record["failure_mode"] == ("Loop" if engine_setup is RUSTY else "FinishDiscipline")
    assert (app.read(WIP), record["recovery_facts"]["gates_green_at_exit"]) == ("42", True)
    assert len(record["recovery_facts"]["nudge_statuses"]) == (2 if engine_setup.takes_messages else 0)
    if engine_setup.streams:
        assert NUDGE(app.model.requests[-1]) == 2
        assert record["recovery_facts"]["nudge_statuses"] == ["Once more."] * 2
        assert record["iterations"] in ([11] if engine_setup.pauses else [11, 12, 13])


def test_a_cold_stop_on_a_green_tree(app, engine_setup):
    steps = bash(FIX), until(NUDGE, say("I have fixed it.")), finish()

    record = run(app, engine_setup, *steps, exits=0 if engine_setup.takes_messages else 20)

    assert app.read(record["branch"]) == "42"
    if engine_setup.takes_messages:
        assert record["nudges"] == 1
    else:
        assert record["failure_mode"] == (
            "StoppedWithoutFinish" if engine_setup is TALOS else "FinishDiscipline"
        )


def test_blocked(app, engine_setup):
    record = run(app, engine_setup, bash(BREAK), finish("blocked", "Which answer?"), exits=10)
    assert (app.item().status, app.read(WIP)) == ("waiting", "43")
    assert "Which answer?" in (app.cli("logs", "1").stdout if engine_setup is RUSTY else record["summary"])


def test_the_iteration_cap(app, engine_setup):
    edits = [bash(f"echo {number} >> notes.txt") for number in range(9)]
    steps = [step for edit in edits for step in (edit, finish())] if engine_setup is COMMAND else edits

    record = run(app, engine_setup, *steps, exits=20, max_iterations=3)

    assert (record["failure_mode"], record["iterations"]) == ("MaxIterations", 3)
    assert app.read(WIP, "notes.txt").split() == ["0", "1", "2"]


def test_the_findings_of_a_reviewer_reach_any_engine_that_can_be_told(app, engine_setup):
    app.settings["lanes"]["careful"] = {
        "engine": "command",
        "command": ["sh", "-c", "finish done 'No notes!'"],
    }
    app.settings["default_lane"] = "local"
    steps = (
        bash(FIX),
        finish(),
        until(was_told("No notes!"), say("That was all.")),
        bash("touch notes"),
        finish(),
    )
    if engine_setup.takes_messages:
        record = run(app, engine_setup, *steps, review_with="careful")
        assert (app.changed(record), record["claims"]["proposed"]) == ({"answer.txt", "notes"}, 1)
    else:
        engine_setup.install(app)
        app.lane["review_with"] = "careful"
        assert "cannot be told" in app.cli("list", exits=2).stderr


def test_the_wall_clock(app, engine_setup):
    seconds = 35 if engine_setup is OPENCODE else 15  # enough for a busy machine to get as far as the edit
    record = run(
        app, engine_setup, bash(FIX), HANG, exits=20, wall_clock_seconds=seconds, exit_grace_seconds=1
    )
    assert (record["failure_mode"], app.read(WIP), survivors(app)) == ("BudgetExhausted", "42", [])


@pytest.mark.parametrize("status", [401, 429])
def test_a_dead_login_or_a_limit_spends_no_attempt_and_the_item_resumes_from_its_tree(
    app, engine_setup, status
):
    silence = {"silence_seconds": 20} if engine_setup is OPENCODE else {}
    words = {401: "Incorrect API key provided.", 429: "Rate limit reached."}  # OpenCode passes on no status
    refusal = error(status, words[status] if engine_setup is OPENCODE else "no")
    record = run(app, engine_setup, bash(FIX), forever(refusal), exits=1, **silence)

    assert record["cause"] == "account"
    assert (app.item().status, app.read(WIP), app.json("work", "--drain")) == ("ready", "42", [])
    assert run(app, engine_setup, finish())["attempt"] == 1


def test_a_conversation_that_is_too_long_for_the_model_holds_neither_account_nor_lane(app, engine_setup):
    words = "Prompt is too long: this model's maximum context length is 1000 tokens."
    overflow = Step(status=400, body={"error": {"code": "context_length_exceeded", "message": words}})

    def refuse_all_later_requests():  # those for a summary too
        app.model.answer = lambda *_: (overflow, [json.dumps(overflow.body)])

    edit = replace(bash(BREAK), before=refuse_all_later_requests)
    is_opaque = engine_setup is COMMAND

    record = run(app, engine_setup, edit, exits=1 if is_opaque else 20)

    assert (record["failure_mode"] or record["cause"]) == ("unexplained" if is_opaque else "BudgetExhausted")
    assert app.read(WIP) == "43"


def test_a_hang(app, engine_setup):
    record = run(
        app,
        engine_setup,
        bash(FIX),
        HANG,
        exits=1,
        first_output_seconds=6 if not engine_setup.streams else 60,
        silence_seconds=20 if engine_setup is OPENCODE else 10,
    )
    assert "_seconds)" in record["summary"]
    assert record["cause"] == ("account" if engine_setup is OPENCODE else "unexplained")
    assert (app.read(WIP), survivors(app)) == ("42", [])


def test_a_cancel_leaves_no_process(app, engine_setup):
    engine_setup.install(app)
    app.model.script(
        engine_setup.step(bash(f"{FIX}; setsid sleep 600 & touch {app.out}/started; sleep 600")), HANG
    )
    process = app.start("run", app.add(), "--json")
    eventually((app.out / "started").exists)
    assert ["sleep", "600"] in eventually(lambda: [s for s in survivors(app) if s == ["sleep", "600"]])

    process.send_signal(signal.SIGINT)

    assert json.loads(app.wait(process, exits=130).stdout)["branch"] == WIP
    assert (app.read(WIP), survivors(app)) == ("42", [])


def test_clarifying_ends_in_a_proposal_once_its_gate_fails(app, engine_setup):
    told = until(was_told("the gate passes on the base"), say("That was all."))
    unsound = [bash(draft(test="true")), finish(), told] if engine_setup.takes_messages else []
    engine_setup.install(app)
    app.model.script(*map(engine_setup.step, [*unsound, bash(f"{FIX}\n{draft()}"), CHECKS, finish()]))

    (record,) = app.json("clarify", capture(app))

    assert (record["proposal"]["tests"], record["claims"]["check_failed"]) == ([TEST], bool(unsound))
    assert "expected 42, got 41" in record["proposal"]["failure"]
    assert was_told("Do not do the work")(app.model.requests[0])
    assert not any(map(was_told("The gate passed."), app.model.requests))
    assert (app.item().status, app.branches(), survivors(app), app.worktrees()) == ("inbox", set(), [], [])


def test_finding_a_setup_ends_in_settings_that_have_passed_the_trial(app, engine_setup):
    engine_setup.install(app)
    app.project["gate"] = ""
    app.model.script(*map(engine_setup.step, [bash(draft_setup()), finish()]))

    record = app.json("find-setup")

    assert record["proposal"]["settings"]["gate"] == "grep -qx 41 answer.txt"
    assert was_told("Change no tracked file")(app.model.requests[0])
    assert (app.branches(), survivors(app), app.worktrees()) == (set(), [], [])


def test_a_clarify_run_that_is_killed_goes_on_from_its_draft_and_keeps_to_its_cap(app, engine_setup):
    engine_setup.install(app)
    app.model.script(engine_setup.step(bash(f"{draft()}touch {app.out}/started; sleep 600")), HANG)
    process = app.start("clarify", capture(app))
    eventually((app.out / "started").exists)
    process.kill()
    app.wait(process, exits=-signal.SIGKILL)
    app.lane["max_iterations"] = 2
    edits = [bash(f"echo {number} >> notes.txt") for number in range(9)]
    steps = [step for edit in edits for step in (edit, say("More."))] if engine_setup is COMMAND else edits
    app.model.script(*map(engine_setup.step, steps))

    (record,) = app.json("clarify", "1", exits=20)

    assert (record["attempt"], record["failure_mode"], record["proposal"]["tests"]) == (
        1,
        "MaxIterations",
        [TEST],
    )
    assert survivors(app) == []
