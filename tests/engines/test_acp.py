"""The `acp` engine with agents other than OpenCode. Both sides are held to the published schema."""

import functools
import json
import sys
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from tests.support.app import BREAK, FIX
from tests.support.engine_setups import ROOT, installed

SCHEMA = "acp/node_modules/@agentclientprotocol/sdk/schema/v1/schema.json"


@functools.cache
def definitions():
    return json.loads(Path(installed(SCHEMA)).read_text())["$defs"]


def check(value, method, *kinds):
    (name,) = (
        name
        for name, each in definitions().items()
        if each.get("x-method") == method and name.endswith(kinds)
    )
    Draft202012Validator({"$defs": definitions(), "$ref": f"#/$defs/{name}"}).validate(value)


def wire(app):
    return [json.loads(line) for line in (app.root / "wire.jsonl").read_text().splitlines()]


def run(app, *turns, exits=0, version=1, bad_starts=(), checked=("agent", "client"), **lane):
    (app.root / "script.json").write_text(
        json.dumps({"turns": turns, "version": version, "bad_starts": bad_starts})
    )
    command = [sys.executable, ROOT / "tests/support/fakes/acp_agent.py", app.root]
    app.lane.clear()
    app.lane.update({"engine": "acp", "command": command, "wall_clock_seconds": 200, **lane})
    record = app.run(exits=exits)
    methods = {message.get("id"): message["method"] for _, message in wire(app) if "method" in message}
    for message in (message for side, message in wire(app) if side in checked):
        if "method" in message:
            check(message["params"], message["method"], "Request", "Notification")
        elif "result" in message:
            check(message["result"], methods[message["id"]], "Response")
    return record


def started(call, title, **fields):
    return ["update", {"sessionUpdate": "tool_call", "toolCallId": call, "title": title, **fields}]


def updated(call, **fields):
    return ["update", {"sessionUpdate": "tool_call_update", "toolCallId": call, **fields}]


def asks(call, title, kinds=("allow_always", "allow_once", "reject_once")):
    """As Gemini CLI does: with no `tool_call` before it, and no `rawInput`."""
    return ["ask", {"toolCallId": call, "title": title, "kind": "execute", "status": "pending"}, kinds]


def ends(reason="end_turn", **fields):
    return ["answer", {"result": {"stopReason": reason, **fields}}]


def fails(code, message, **fields):
    return ["answer", {"error": {"code": code, "message": message, **fields}}]


def text(words):
    return [{"type": "content", "content": {"type": "text", "text": words}}]


def events(app, kind):
    return [event["text"] for event in app.json("logs", "1") if event["kind"] == kind]


def outcomes(app):
    results = (message.get("result", {}) for side, message in wire(app) if side == "client")
    return [each["outcome"].get("optionId", "cancelled") for each in results if "outcome" in each]


CLAIM = ["tool", "finish", {"disposition": "done", "summary": "Fixed."}]
SOLVES = [["run", FIX], CLAIM, ends()]


def test_a_call_that_only_asks_for_permission_is_followed_and_is_not_silence(app):
    slow = asks("a", "make"), ["run", "sleep 3"], updated("a", status="completed", content=text("Built."))
    unwanted = asks("b", "ls", ["reject_always", "reject_once"]), updated("b", status="failed")
    record = run(app, [*slow, *unwanted, *SOLVES], silence_seconds=2)
    assert (record["iterations"], events(app, "call")) == (3, ["make", "ls"])
    assert outcomes(app) == ["allow_once", "reject_once"]


def test_a_command_that_is_given_only_as_a_title_is_guarded(app):
    run(app, [asks("a", "npm publish"), ends("cancelled")], SOLVES, deny=["npm publish"])
    prompts = [message["params"] for _, message in wire(app) if message.get("method") == "session/prompt"]
    assert outcomes(app) == ["cancelled"] and "was refused" in prompts[1]["prompt"][0]["text"]


def test_a_request_under_an_id_of_its_own_does_not_keep_the_iteration_open(app):
    call = (
        started("a", "bash", rawInput={"command": "ls"}),
        asks("other", "ls"),
        updated("a", status="completed"),
    )
    assert run(app, [*call, *SOLVES])["iterations"] == 2


def test_an_update_changes_only_the_fields_that_it_has(app):
    first = started("a", "Reading"), updated("a", title="Read a.py", content=text("x = 1"))
    second = started("b", "Read b.py", status="completed", rawOutput={"stdout": "y = 2"})
    run(app, [*first, updated("a", status="completed"), second, *SOLVES])
    assert events(app, "call") == ["Read a.py", "Read b.py"]
    assert events(app, "result") == ["x = 1", '{"stdout": "y = 2"}']


def test_a_cancelled_turn_may_wait_for_a_tool_and_end_in_an_error(app):
    refused = ["run", BREAK], CLAIM, started("a", "finish", status="completed"), ["await", "session/cancel"]
    too_late = ["tool", "finish", {"disposition": "failed", "summary": "Too late."}]
    record = run(app, [*refused, too_late, fails(-32603, "Aborted")], [["run", FIX], ends()], [CLAIM, ends()])
    assert (record["summary"], record["claims"]["check_failed"]) == ("Fixed.", 1)


def test_a_turn_that_ends_at_a_limit_is_continued_and_a_refusal_is_final(app):
    turns = [ends("max_tokens")], [["run", "touch new"], ends("max_turn_requests")], [ends("refusal")]
    assert run(app, *turns, exits=20)["failure_mode"] == "ModelRefusal"
    assert len([note for note in events(app, "note") if "a limit of its own" in note]) == 2


CODEX_LIMIT = {"message": "Try again at 2:33 PM.", "codex_error_info": "usage_limit_exceeded"}
API_ERROR = {"service": "session", "errorName": "APIError"}


@pytest.mark.parametrize(
    ("answer", "cause", "said"),
    [
        (fails(-32000, "Authentication required"), "account", "Log in"),
        (fails(429, "Rate limit exceeded. Try again later."), "account", "429"),
        (fails(-32603, "Internal error", data=CODEX_LIMIT), "account", "2:33 PM"),
        (fails(-32603, "Internal error", data="No such folder"), "unexplained", "No such folder"),
        (fails(-32603, "Incorrect API key provided", data=API_ERROR), "account", "API key"),
        (fails(-32603, "That is more than we can read", data=API_ERROR), "unexplained", "can read"),
    ],
)
def test_an_error_is_blamed_on_its_cause(app, answer, cause, said):
    record = run(app, [answer], exits=1)
    assert record["cause"] == cause and said in record["summary"]


BAD_STARTS = {"error": fails(-32603, "No session"), "exit": ["exit", 3], "silence": ["await", "nothing"]}


@pytest.mark.parametrize("bad_start", BAD_STARTS.values(), ids=BAD_STARTS)
def test_an_agent_that_fails_before_it_has_the_task_is_started_once_more(app, bad_start):
    record = run(app, SOLVES, bad_starts=[bad_start], silence_seconds=4)
    assert (record["attempt"], app.read(record["branch"])) == (1, "42")
    assert sum("started once more" in note for note in events(app, "note")) == 1


def test_an_agent_that_fails_to_start_twice_holds_the_lane_and_uses_none_of_the_items_time(app):
    record = run(app, SOLVES, bad_starts=[BAD_STARTS["silence"]] * 2, exits=1, silence_seconds=2)
    assert (record["cause"], record["seconds"], app.item().status) == ("lane", 0, "ready")


def test_an_agent_is_not_started_again_for_the_last_of_the_items_time(app):
    record = run(app, SOLVES, bad_starts=[BAD_STARTS["error"]], exits=1, wall_clock_seconds=60)
    assert record["cause"] == "lane" and "did not start" in record["summary"]


def test_an_agent_that_is_not_logged_in_is_started_only_once(app):
    record = run(app, SOLVES, bad_starts=[fails(-32000, "Authentication required")], exits=1)
    assert record["cause"] == "account"


def test_an_agent_of_another_version_holds_the_lane(app):
    record = run(app, exits=1, version=2)
    assert record["cause"] == "lane" and "speaks version 2" in record["summary"]


def test_an_unknown_update_is_passed_over_and_an_unknown_answer_is_named(app):
    record = run(app, [["update", {"sessionUpdate": "newer"}], ends("tired")], exits=1, checked=["client"])
    assert "does not follow the protocol: stopReason" in record["summary"]


COST = [
    "update",
    {"sessionUpdate": "usage_update", "used": 1, "size": 9, "cost": {"amount": 2, "currency": "USD"}},
]


@pytest.mark.parametrize(
    ("before", "total", "expected"),
    [([], 1_170, (1_050, 120, 1_170)), ([], 1_100, (1_000, 100, 1_100)), ([COST], 1_170, (1_050, 120, 2))],
    ids=["counted apart", "included", "with a cost"],
)
def test_nothing_is_charged_twice(app, before, total, expected):
    counts = {"inputTokens": 1_000, "outputTokens": 100, "cachedReadTokens": 50, "thoughtTokens": 20}
    turn = [*before, ["run", FIX], CLAIM, ends(usage={**counts, "totalTokens": total})]
    usage = run(app, turn, input_usd_per_million=1e6, output_usd_per_million=1e6)["usage"]
    assert (usage["input_tokens"], usage["output_tokens"], usage["cost_usd"]) == pytest.approx(expected)
