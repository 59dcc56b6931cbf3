"""Agents that do not say when they are done. Each test looks at what the model was really sent."""

import pytest

from tests.support.app import BREAK, FIX, WIP
from tests.support.scripted_model import CHECKS, bash, call, finish, forever, say

NUDGE = "call finish(done)"


def nudges(app):
    """The replies that a nudge followed."""
    assert not any(NUDGE in result for result in app.model.results)
    return [number for number, message in app.model.told.items() if NUDGE in message]


def reading(count):
    return [call("search", pattern=f"clue {number}") for number in range(count)]


@pytest.mark.parametrize("api", ["openai", "anthropic"])
def test_an_agent_that_spins_on_run_checks_is_nudged_twice_and_never_claimed_for(app, api):
    app.lane["api"] = api
    record = app.run(bash(FIX), forever(say("Checking again.") + CHECKS), exits=20)

    assert nudges(app) == [5, 8]
    assert (record["failure_mode"], record["iterations"]) == ("FinishDiscipline", 11)
    assert (record["branch"], record["receipt"], record["claims"]["proposed"]) == (WIP, None, 0)
    assert record["recovery_facts"] == {
        "gates_green_at_exit": True,
        "tree_dirty": True,
        "nudge_statuses": ["Checking again.", "Checking again."],
        "last_green_commit": app.git("rev-parse", WIP),
    }
    assert app.read(WIP) == "42"
    assert "Nudge-Status: Checking again." in app.git("log", "-1", "--format=%(trailers)", WIP)


def test_an_agent_that_spins_through_read_only_commands_is_caught_without_ever_running_checks(app):
    looks = [bash("git status"), bash("git diff"), bash("cat answer.txt")]
    record = app.run(bash(FIX), *looks * 10, exits=20)

    assert nudges(app) == [7, 10]
    assert (record["failure_mode"], record["iterations"]) == ("FinishDiscipline", 13)
    assert all("no answer" in status for status in record["recovery_facts"]["nudge_statuses"])


def test_a_nudge_rescues_an_agent_that_only_forgot(app):
    record = app.run(bash(FIX), *[CHECKS] * 4, say("Nothing remains.") + finish())
    assert nudges(app) == [5]
    assert record["recovery_facts"]["nudge_statuses"] == ["Nothing remains."]


def test_an_agent_that_stops_cold_on_green_is_nudged_at_once(app):
    record = app.run(bash(FIX), say("Fixed."), say("It is done."), say("Really."), exits=20)
    assert nudges(app) == [2, 3]
    assert record["failure_mode"] == "FinishDiscipline"
    assert record["recovery_facts"]["nudge_statuses"] == ["It is done.", "Really."]


def test_an_agent_that_stops_on_red_gets_one_reminder_with_the_output_of_the_gate(app):
    record = app.run(bash(BREAK), forever(say("Fixed.")), exits=20)
    assert list(app.model.told) == [2]
    assert "expected 42, got 43" in app.model.told[2]
    assert nudges(app) == []
    assert record["failure_mode"] == "StoppedWithoutFinish"


def test_an_agent_that_stops_on_a_green_untouched_tree_is_not_told_to_finish(app):
    app.project["gate"] = "true"
    record = app.run(forever(say("Looks fine.")), exits=20)
    assert (list(app.model.told), nudges(app)) == ([1], [])
    assert (record["failure_mode"], record["branch"]) == ("StoppedWithoutFinish", None)
    assert record["recovery_facts"]["tree_dirty"] is False


def test_research_on_a_green_untouched_tree_is_never_nudged(app):
    app.project["gate"] = "true"
    app.run(CHECKS, *reading(36), bash(FIX), finish())
    assert app.model.told == {}
    assert "already green on the base" in app.comment


def test_endless_research_is_warned_at_half_and_ends_as_a_loop(app):
    app.project["gate"] = "true"
    app.lane["max_research_iterations"] = 8
    record = app.run(*reading(20), exits=20)
    assert (list(app.model.told), nudges(app)) == ([4], [])
    assert (record["failure_mode"], record["iterations"]) == ("Loop", 8)


def test_an_agent_that_goes_green_and_then_breaks_it_leaves_the_green_commit_beneath_the_tip(app):
    record = app.run(bash(FIX), CHECKS, bash(BREAK), forever(CHECKS), exits=20)

    facts = record["recovery_facts"]
    assert (record["failure_mode"], facts["gates_green_at_exit"], record["nudges"]) == ("Loop", False, 0)
    assert facts["last_green_commit"] == app.git("rev-parse", f"{WIP}~")
    assert (app.read(WIP), app.read(f"{WIP}~"), app.read(f"{WIP}~2")) == ("43", "42", "41")


def test_committing_is_progress_like_any_other_change(app):
    work = bash("echo more >> notes.txt && git add -A && git commit -qm more")
    record = app.run(bash(FIX), *[work] * 6, finish())
    assert app.model.told == {}
    assert app.git("rev-list", "--count", f"main..{record['branch']}") == "1"


def test_files_that_the_gate_makes_are_neither_progress_nor_work(app):
    app.project["gate"] = "touch report-$$.xml; " + app.project["gate"]
    record = app.run(bash(FIX), forever(CHECKS), exits=20)
    assert (record["failure_mode"], record["iterations"]) == ("FinishDiscipline", 11)
    assert app.changed(record) == {"answer.txt"}


def test_run_checks_does_not_pass_on_files_that_a_claim_would_leave_out(app):
    app.project["gate"] = "test -e node_modules/hack"
    record = app.run(bash(f"{FIX}; mkdir node_modules; touch node_modules/hack"), forever(CHECKS), exits=20)
    assert "In a clean checkout of your files, the gate exited 1" in app.model.results[-1]
    assert (record["failure_mode"], record["nudges"]) == ("Loop", 0)
    assert record["recovery_facts"]["gates_green_at_exit"] is False
