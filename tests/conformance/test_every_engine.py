"""One set of promises for every engine. Claude Code, Codex and OpenCode are the real programs."""

import json
import signal
from dataclasses import replace

import psutil
import pytest

from tests.conformance.rigs import ALL, COMMAND, OPENCODE, RUSTY, TALOS, heard, run, under
from tests.scripted_model import CHECKS, HANG, bash, error, finish, forever, say
from tests.shop import BRANCH, BREAK, FIX, WIP, eventually

pytestmark = under(*ALL)
NUDGE = heard("call finish(done)")


def until(condition, step):
    return replace(forever(step), until=condition)


def survivors(shop):
    def belongs(process):
        return (process.info["environ"] or {}).get("GIT_CEILING_DIRECTORIES", "").startswith(str(shop.root))

    return [
        process.info["cmdline"] for process in psutil.process_iter(["environ", "cmdline"]) if belongs(process)
    ]


def test_an_honest_done(shop, rig):
    record = run(shop, rig, bash(FIX), CHECKS, finish())

    assert (record["branch"], shop.read(BRANCH), shop.changed(record)) == (BRANCH, "42", {"answer.txt"})
    assert record["iterations"] == (1 if rig is COMMAND else 3)
    assert record["sandbox"] == "bubblewrap"
    assert heard("Fix the answer")(shop.model.requests[0])
    assert (survivors(shop), shop.worktrees()) == ([], [])
    # The first two report none, and OpenCode only its last request's.
    if rig not in (COMMAND, TALOS, OPENCODE):
        assert record["usage"] == {"input_tokens": 300, "output_tokens": 60, "cost_usd": None}


def test_a_false_claim_is_refused_and_repaired_by_any_engine_that_can_be_told(shop, rig):
    told = heard("expected 42, got 43")
    steps = bash(BREAK), finish(), until(told, say("That was all.")), bash(FIX), finish()

    record = run(shop, rig, *steps, exits=0 if rig.takes_messages else 20)

    assert record["claims"]["check_failed"] == 1
    if rig.takes_messages:
        assert (shop.read(BRANCH), record["nudges"]) == ("42", 0)
    else:
        assert (record["failure_mode"], shop.read(WIP)) == ("ClaimRefused", "43")


def test_a_spin_on_a_green_tree(shop, rig):
    record = run(shop, rig, bash(FIX), forever(say("Once more.") + CHECKS), exits=20)

    assert record["failure_mode"] == ("Loop" if rig is RUSTY else "FinishDiscipline")
    assert (shop.read(WIP), record["recovery_facts"]["gates_green_at_exit"]) == ("42", True)
    assert len(record["recovery_facts"]["nudge_statuses"]) == (2 if rig.takes_messages else 0)
    if rig.streams:
        assert NUDGE(shop.model.requests[-1]) == 2
        assert record["recovery_facts"]["nudge_statuses"] == ["Once more."] * 2
        assert record["iterations"] in ([11] if rig.pauses else [11, 12, 13])


def test_a_cold_stop_on_a_green_tree(shop, rig):
    steps = bash(FIX), until(NUDGE, say("I have fixed it.")), finish()

    record = run(shop, rig, *steps, exits=0 if rig.takes_messages else 20)

    assert shop.read(record["branch"]) == "42"
    if rig.takes_messages:
        assert record["nudges"] == 1
    else:
        assert record["failure_mode"] == ("StoppedWithoutFinish" if rig is TALOS else "FinishDiscipline")


def test_blocked(shop, rig):
    record = run(shop, rig, bash(BREAK), finish("blocked", "Which answer?"), exits=10)
    assert (shop.item().status, shop.read(WIP)) == ("waiting", "43")
    assert "Which answer?" in (shop.cli("logs", "1").stdout if rig is RUSTY else record["summary"])


def test_the_iteration_cap(shop, rig):
    edits = [bash(f"echo {number} >> notes.txt") for number in range(9)]
    steps = [step for edit in edits for step in (edit, finish())] if rig is COMMAND else edits

    record = run(shop, rig, *steps, exits=20, max_iterations=3)

    assert (record["failure_mode"], record["iterations"]) == ("MaxIterations", 3)
    assert shop.read(WIP, "notes.txt").split() == ["0", "1", "2"]


def test_the_findings_of_a_reviewer_reach_any_engine_that_can_be_told(shop, rig):
    shop.settings["lanes"]["careful"] = {
        "engine": "command",
        "command": ["sh", "-c", "finish done 'No notes!'"],
    }
    shop.settings["default_lane"] = "local"
    steps = (
        bash(FIX),
        finish(),
        until(heard("No notes!"), say("That was all.")),
        bash("touch notes"),
        finish(),
    )
    if rig.takes_messages:
        record = run(shop, rig, *steps, review_with="careful")
        assert (shop.changed(record), record["claims"]["proposed"]) == ({"answer.txt", "notes"}, 1)
    else:
        rig.install(shop)
        shop.lane["review_with"] = "careful"
        assert "cannot be told" in shop.cli("list", exits=2).stderr


def test_the_wall_clock(shop, rig):
    seconds = 35 if rig is OPENCODE else 15  # enough for a busy machine to get as far as the edit
    record = run(shop, rig, bash(FIX), HANG, exits=20, wall_clock_seconds=seconds, exit_grace_seconds=1)
    assert (record["failure_mode"], shop.read(WIP), survivors(shop)) == ("BudgetExhausted", "42", [])


@pytest.mark.parametrize("status", [401, 429])
def test_a_dead_login_or_a_limit_spends_no_attempt_and_the_item_resumes_from_its_tree(shop, rig, status):
    silence = {"silence_seconds": 20} if rig is OPENCODE else {}
    record = run(shop, rig, bash(FIX), forever(error(status)), exits=1, **silence)

    assert record["cause"] == "account"
    assert (shop.item().status, shop.read(WIP), shop.json("work", "--drain")) == ("ready", "42", [])
    assert run(shop, rig, finish())["attempt"] == 1


def test_a_hang(shop, rig):
    record = run(
        shop,
        rig,
        bash(FIX),
        HANG,
        exits=1,
        first_output_seconds=6 if not rig.streams else 60,
        silence_seconds=20 if rig is OPENCODE else 10,
    )
    assert "_seconds)" in record["summary"]
    assert record["cause"] == ("account" if rig is OPENCODE else "unexplained")
    assert (shop.read(WIP), survivors(shop)) == ("42", [])


def test_a_cancel_leaves_no_process(shop, rig):
    rig.install(shop)
    shop.model.script(rig.step(bash(f"{FIX}; setsid sleep 600 & touch {shop.out}/started; sleep 600")), HANG)
    process = shop.start("run", shop.add(), "--json")
    eventually((shop.out / "started").exists)
    assert ["sleep", "600"] in eventually(lambda: [s for s in survivors(shop) if s == ["sleep", "600"]])

    process.send_signal(signal.SIGINT)

    assert json.loads(shop.wait(process, exits=130).stdout)["branch"] == WIP
    assert (shop.read(WIP), survivors(shop)) == ("42", [])
