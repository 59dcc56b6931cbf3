"""A second lane that reads the work at its first claim: `review_with`."""

import pytest

from tests.support.app import BRANCH, BREAK, FIX
from tests.support.scripted_model import CHECKS, HANG, ScriptedModel, bash, call, error, finish, forever, say

EDITS = [bash(f"echo {number} >> notes.txt") for number in range(30)]


@pytest.fixture
def reviewer(app):
    with ScriptedModel() as reviewer:
        lane = {"engine": "native", "base_url": reviewer.url, "model": "careful", "max_retries": 0}
        app.settings["lanes"]["careful"], app.settings["default_lane"] = lane, "local"
        app.lane["review_with"] = "careful"
        app.add(criteria=("There are notes",))
        yield reviewer


def test_a_reviewer_reads_once_changes_nothing_and_its_findings_go_back_and_on_record(app, reviewer):
    scribble = call("write_file", path="answer.txt", content="0")
    reviewer.script(scribble, call("read_file", path="answer.txt"), say("The notes are missing."))

    record = app.run(bash(FIX), finish(), EDITS[0], finish())

    assert "There are notes" in reviewer.brief and "+42" in reviewer.brief
    assert ["no tool" in reviewer.results[0], reviewer.results[1]] == [True, "1\t42"]
    assert ["'capture'" in str(each.requests[0]["tools"]) for each in (app.model, reviewer)] == [True, False]
    assert "The notes are missing." in app.model.told[2] and "The notes are missing." in app.comment
    assert record["review"] == {"lane": "careful", "findings": "The notes are missing."}
    assert (record["requests"], record["iterations"], app.worktrees()) == (7, 4, [])


@pytest.mark.parametrize(
    ("verdict", "afterwards", "lane"),
    [
        (finish(summary="No findings."), HANG, {}),
        (error(401), HANG, {}),
        (finish("failed", "Reject this."), finish(), {}),
        (say("Reject this."), forever(CHECKS), {}),
        (say("Reject this."), HANG, {"max_requests": 3}),
        (forever(call("list_files")), HANG, {"max_requests": 5}),
    ],
    ids=[
        "content",
        "down",
        "overruled",
        "ignored",
        "nothing left to answer with",
        "nothing left to review with",
    ],
)
def test_a_reviewer_never_keeps_a_true_claim_from_being_accepted(app, reviewer, verdict, afterwards, lane):
    reviewer.script(verdict)
    app.lane.update(lane)
    assert app.run(bash(FIX), finish(), afterwards)["branch"] == BRANCH


def test_nor_does_it_get_a_false_one_accepted_or_write_in_its_copy(app, reviewer):
    app.sandboxed()
    script = f"{FIX} && echo 'It let me write.' || echo 'No findings.'"
    app.settings["lanes"]["careful"] = {"engine": "command", "command": ["sh", "-c", script]}
    record = app.run(bash(BREAK), finish(), finish("failed"), exits=20)
    assert (record["review"]["findings"], record["claims"]["check_failed"]) == ("No findings.", 1)


def test_the_items_cap_binds_the_reviewer_too(app, reviewer):
    app.settings["max_item_cost_usd"] = 3.5
    dollar_a_reply = {"input_usd_per_million": 0, "output_usd_per_million": 50_000, "max_output_tokens": 20}
    app.lane.update(dollar_a_reply)
    assert "[lanes.careful]" in app.cli("run", "1", exits=2).stderr
    app.settings["lanes"]["careful"].update(dollar_a_reply)
    reviewer.script(forever(call("list_files")))
    record = app.run(bash(FIX) + finish())
    assert (record["branch"], record["usage"]["cost_usd"], len(reviewer.requests)) == (BRANCH, 3, 2)
