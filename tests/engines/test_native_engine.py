"""The native engine, on each of its wire formats."""

import json
import time
from dataclasses import replace
from email.utils import formatdate

import pytest

from tests.support.app import FIX, WIP, commit, is_alive
from tests.support.scripted_model import CHECKS, Step, bash, call, error, finish, forever, say

each_api = pytest.mark.parametrize("api", ["openai", "responses", "anthropic"])
KEY = "sk-dummy-0123456789"


@each_api
def test_the_model_gets_its_tools_its_key_and_the_instructions_of_the_project(app, api):
    commit(app.repo, {"AGENTS.md" if api == "openai" else "CLAUDE.md": "Indent with tabs."})
    app.lane.update(api=api, api_key_env="MODEL_LOGIN")
    app.env["MODEL_LOGIN"] = KEY

    record = app.run(bash(f"{FIX}; echo key=$MODEL_LOGIN."), finish())

    request, headers = app.model.requests[0], app.model.headers[0]
    assert "Indent with tabs." in str(
        request.get("system") or request.get("instructions") or request["messages"][0]
    )
    assert headers["x-api-key"] == KEY if api == "anthropic" else headers["Authorization"] == f"Bearer {KEY}"
    tools = {tool["name"]: tool for tool in (tool.get("function", tool) for tool in request["tools"])}
    assert {"read_file", "write_file", "edit_file", "bash", "run_checks", "finish"} <= tools.keys()
    assert tools["finish"].get("parameters", tools["finish"].get("input_schema"))["required"] == [
        "disposition",
        "summary",
    ]
    assert app.model.results[0].startswith("key=.")
    assert record["usage"] == {"input_tokens": 200, "output_tokens": 40, "cost_usd": None}


def test_the_file_tools_read_list_search_write_and_edit(app):
    commit(app.repo, {"dos.txt": "one\r\ntwo\r\ntwo\r\n", "long.txt": "line\n" * 5})
    steps = {
        "2\ttwo": call("read_file", path="dos.txt"),
        "2\tline\n3\tline\n[5 lines in all; read on with offset=4]": call(
            "read_file", path="long.txt", offset=2, limit=2
        ),
        "Wrote": call("write_file", path="new/café.txt", content="-needle\n"),
        "new/café.txt\n": call("list_files"),
        "new/café.txt:1:-needle": call("search", pattern="-ne+dle"),
        "[no matches]": call("search", pattern="needle", path="tests"),
        "not a valid regular expression": call("search", pattern="(unclosed"),
        "not in dos.txt": call("edit_file", path="dos.txt", old="three", new=""),
        "occurs 2 times, at lines 2, 3": call("edit_file", path="dos.txt", old="two", new=""),
        "Edited dos.txt": call("edit_file", path="dos.txt", old="one\ntwo", new="1\n2"),
        "expected 42, got 41": CHECKS,
        "Edited answer.txt": call("edit_file", path="answer.txt", old="41", new="42"),
        "out\nerr\n\n[exit code 3]": bash("echo out; echo err >&2; exit 3"),
        "timed out after 0.2 s": call("bash", command="sleep 600", timeout_seconds=0.2),
        "200000\n": bash(f"printf %s {'x' * 200_000} | wc -c"),
    }

    record = app.run(*steps.values(), finish())

    for expected, result in zip(steps, app.model.results, strict=True):
        assert expected in result
    assert app.git("cat-file", "-s", f"{record['branch']}:dos.txt") == str(len("1\r\n2\r\ntwo\r\n"))


def test_the_tools_forgive(app):
    code = "def total(rows):\n\tif not rows:\n\t\treturn 0\n\treturn sum(row.price for row in rows)\n"
    commit(app.repo, {"sums.py": f"import os\n\n{code}"})
    read = call("read_file", path="sums.py")
    steps = [
        (
            "line 4. Copy it exactly:\n\tif not rows:\n\t\treturn 0",
            call("edit_file", path="sums.py", old="    if not row:\n        return 0", new=""),
        ),
        ("Did you mean edit_file?", call("edit_fiel")),
        ("def total", call("functions.readFile", path="sums.py")),
        ("The same as", read),
        ("exit code 0", bash(FIX)),
        ("def total", read),
    ]
    app.run(*(step for _, step in steps), finish())
    assert [words in result for (words, _), result in zip(steps, app.model.results, strict=True)] == [
        True
    ] * 6


def test_reasoning_goes_back_to_the_provider_that_sent_it(app):
    thoughts = {
        "reasoning_content": "Hm.",
        "reasoning_details": [{"type": "reasoning.encrypted", "data": "eA"}],
    }
    app.model.extensions = {*thoughts, "extra_content"}
    signature = {"extra_content": {"google": {"thought_signature": "c2ln"}}}
    use = {
        "id": "1",
        "type": "function",
        "function": {"name": "bash", "arguments": json.dumps({"command": FIX})},
    }
    message = {"role": "assistant", "content": "", "tool_calls": [{**use, **signature}], **thoughts}
    app.run(Step(body={"choices": [{"message": {**message, "refusal": None}}]}), finish())
    assert app.model.requests[1]["messages"][2] == message


def test_waiting_for_a_long_command_is_not_idle_and_no_claim_counts_while_it_runs(app):
    app.sandboxed()
    start = call(
        "start_command", command="echo begun; until [ -e go ]; do sleep 0.05; done; touch built; exit 3"
    )
    glance = call("wait_command", handle=1, seconds=0.2)
    steps = (
        bash(FIX),
        start,
        *[glance] * 12,
        finish(),
        say("Over."),
        bash("touch go"),
        call("wait_command", handle=1),
    )

    record = app.run(*steps, finish())

    results = app.model.results
    assert "".join(results).count("begun") == 1 and results[13] == "[still running]"
    assert "refused while command 1 is still running" in results[14] and results[-1] == "[exit code 3]"
    assert (record["nudges"], record["claims"]["proposed"], "built" in app.changed(record)) == (0, 1, True)


def test_a_long_command_ends_when_it_is_cancelled_at_its_lifetime_or_with_the_run(app):
    def start(name):
        return call("start_command", command=f"echo $$ > {app.root}/{name}; echo up; exec sleep 600")

    def once_up(name):
        return bash(f"until [ -s {app.root}/{name} ]; do sleep 0.02; done")

    app.lane.update(command_lifetime_seconds=4, max_iterations=5)
    steps = (
        start("a") + once_up("a"),
        call("cancel_command", handle=1),
        start("b"),
        call("wait_command", handle=2),
    )
    app.run(*steps, start("c") + once_up("c"), exits=20)
    assert app.model.results[2].endswith("[cancelled]") and "lifetime of 4 s" in app.model.results[4]
    assert not any(is_alive(app.root / name) for name in "abc")


def test_the_guard_refuses_and_counts_unless_the_lane_allows(app):
    """Each program here is an empty function of the shell, so nothing could come of a miss."""
    app.lane.update(allow=["Cluster"], deny=[r"\bforbidden\b"])
    harmless = "terraform() { :; }; kubectl() { :; }; "
    record = app.run(
        bash(f"{harmless} touch ran; terraform destroy"),
        call("start_command", command="touch ran # forbidden"),
        bash(f"{harmless} kubectl delete pod one && {FIX}"),
        finish(),
    )
    assert ["refused" in result for result in app.model.results] == [True, True, False]
    assert (record["commands"], app.changed(record)) == (
        {"proposed": 3, "refused": 2, "executed": 1},
        {"answer.txt"},
    )


def test_the_file_tools_stay_inside_the_worktree(app):
    outside = app.root / "outside.txt"
    outside.write_text("private")
    attempts = [
        call("read_file", path=str(outside)),
        call("read_file", path="../../../../outside.txt"),
        call("write_file", path="link", content="changed"),
        call("edit_file", path="link", old="private", new="changed"),
        call("search", pattern="private", path="link"),
        call("list_files", path=".."),
        call("write_file", path=".git", content="gitdir: /"),
    ]
    app.run(bash(f"ln -s {outside} link"), sum(attempts, Step()), finish("failed"), exits=20)
    assert ["outside the files of the checkout" in result for result in app.model.results[1:]] == [True] * 7
    assert outside.read_text() == "private"


@each_api
def test_a_malformed_call_gets_an_error_reply_and_the_run_goes_on(app, api):
    app.lane["api"] = api
    steps = {
        "not a valid JSON object": Step(calls=[("bash", '{"command": "ls')]),
        "arguments are not": Step(calls=[("bash", "[1, 2]")]),
        "no tool 'shell'. Did you mean bash?": call("shell", command="ls"),
        "command: Field required": call("bash", cmd="ls"),
        "disposition: Input should be": finish("finished"),
        "null": call("read_file", path="a\0b"),
    }
    record = app.run(*steps.values(), bash(FIX), finish())
    for expected, result in zip(steps, app.model.results, strict=False):
        assert result.startswith("Error: ") and expected in result
    assert record["claims"]["proposed"] == 1


@each_api
def test_a_truncated_reply_runs_no_tools_and_an_empty_one_breaks_nothing(app, api):
    app.lane["api"] = api
    cut_calls = replace(bash("touch half") + finish(), truncated=True)

    record = app.run(cut_calls, replace(say("I think"), truncated=True), say(""), bash(FIX), finish())

    assert ["cut off" in result for result in app.model.results[:2]] == [True, True]
    assert "cut off" in app.model.told[2] and "was empty" in app.model.told[3]
    assert (app.changed(record), record["claims"]["proposed"]) == ({"answer.txt"}, 1)


def test_the_habits_of_local_servers_and_a_reported_cost_are_understood(app):
    function = {"name": "bash", "arguments": {"command": FIX}}  # already parsed, and with no id
    message = {"content": None, "tool_calls": [{"function": function}]}
    usage = {"prompt_tokens": 100, "completion_tokens": 20, "cost": 0.25}
    body = {"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage}
    assert app.run(Step(body=body), finish())["usage"]["cost_usd"] == 0.25


def test_a_thinking_block_goes_back_as_it_came(app):
    app.lane["api"] = "anthropic"
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
    use = {"type": "tool_use", "id": "toolu_1", "name": "bash", "input": {"command": FIX}}
    app.run(Step(body={"content": [thinking, {"type": "text", "text": ""}, use]}), finish())
    assert app.model.requests[1]["messages"][1]["content"] == [thinking, use]


def test_a_retry_waits_as_long_as_it_is_asked_to_and_is_no_iteration(app):
    times = []
    limited, after = error(429, Retry_After=2), bash(FIX)
    steps = [replace(step, before=lambda: times.append(time.monotonic())) for step in (limited, after)]

    record = app.run(*steps, Step(body="<html>proxy trouble"), Step(body={"error": {"code": 502}}), finish())

    assert times[1] - times[0] >= 2
    assert (record["iterations"], len(app.model.requests)) == (2, 5)


@pytest.mark.parametrize("form", ["seconds", "date"])
def test_a_wait_too_long_for_the_run_ends_it_as_infra_and_pauses_the_lane_until_then(app, form):
    app.lane["wall_clock_seconds"] = 100
    wait = 300 if form == "seconds" else formatdate(time.time() + 300, usegmt=True)

    record = app.run(bash(FIX), error(429, "Slow down.", Retry_After=wait), exits=1)

    assert (record["cause"], record["branch"], len(app.model.requests)) == ("account", WIP, 2)
    with app.context() as context:
        hold = context.ledger.holds.on(
            context.lanes.hold_targets(context.tracker.get("1"), "local")["account"]
        )
    assert hold.until - time.time() == pytest.approx(300, abs=60)


@pytest.mark.parametrize(
    ("failure", "cause", "requests"),
    [
        (error(401), "account", 1),
        (error(404, "model not found"), "lane", 1),
        (Step(status=429, body={"error": {"code": "insufficient_quota"}}), "account", 1),
        (error(529), "lane", 2),
        (error(500), "unexplained", 2),
        (error(400), "unexplained", 1),
    ],
)
def test_only_passing_failures_are_retried_and_each_is_laid_at_the_right_door(app, failure, cause, requests):
    app.lane["max_retries"] = 1
    record = app.run(forever(failure), exits=1)
    assert (record["cause"], len(app.model.requests)) == (cause, requests)


def test_an_endpoint_that_is_down_is_named(app, model):
    with type(model)() as gone:
        app.lane.update(base_url=gone.url, max_retries=0)
    summary = app.run(exits=1)["summary"]
    assert gone.url in summary and "Connection refused" in summary


def test_the_transcript_tells_the_run_in_order_and_the_gate_logs_are_beside_it(app):
    app.run(say("On it.") + bash(FIX), CHECKS, finish())

    kinds = [event["kind"] for event in app.json("logs", "1") if event["kind"] not in ("gate", "iteration")]
    assert " ".join(kinds) == "brief say call result checkpoint call result call claim result end"
    assert f"bash {json.dumps({'command': FIX})}" in app.cli("logs", "1").stdout
    gates = app.cli("logs", "1", "--gates").stdout
    assert (gates.count("==>"), gates.count("got 41\n[exited 1]"), gates.count("[exited 0]")) == (3, 2, 1)
