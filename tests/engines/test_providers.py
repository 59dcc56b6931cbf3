"""The native engine against scripted servers that behave as each provider's documents and users say."""

import json
import signal
import time
from dataclasses import replace

import pytest

from tests.support.app import BREAK, FIX, WIP, commit, eventually
from tests.support.providers import (
    AZURE,
    BEDROCK,
    BEDROCK_CLAUDE,
    CLOUD_KEY,
    MISTRAL,
    OPENAI_REASONING,
    VERTEX,
)
from tests.support.scripted_model import CHECKS, Step, bash, call, error, finish, forever, history, say

each_api = pytest.mark.parametrize("api", ["openai", "responses", "anthropic"])
PROSE = "".join(f"line {number} of a long file, with some ordinary words in it\n" for number in range(2000))
CLAUDE = "anthropic/claude-scripted"


def thinking(step):
    return replace(step, thinking="Let me think.")


def reads(count):
    return [call("read_file", path="long.txt", offset=1 + 40 * number) for number in range(count)]


def test_responses_are_not_stored_and_their_reasoning_goes_back_before_its_call(app):
    app.lane["api"] = "responses"
    app.run(thinking(say("On it.") + bash(FIX)), thinking(Step()), finish())

    request = app.model.requests[-1]
    assert (request["store"], request["include"]) == (False, ["reasoning.encrypted_content"])
    kinds = [item.get("type", item.get("role")) for item in request["input"]]
    # Reasoning that nothing followed is left out, since the API would refuse it.
    assert kinds == [
        "user",
        "reasoning",
        "message",
        "function_call",
        "function_call_output",
        "assistant",
        "user",
    ]
    assert request["input"][1]["encrypted_content"] == "Let me think."
    assert all(tool["strict"] is False for tool in request["tools"])


@pytest.mark.parametrize(
    ("api", "fields"),
    [
        ("openai", {"reasoning_effort": "high"}),
        ("responses", {"reasoning": {"effort": "high", "summary": "auto"}}),
        ("anthropic", {"output_config": {"effort": "high"}}),
    ],
)
def test_effort_and_the_extra_fields_and_headers_reach_the_provider(app, api, fields):
    extra = {"service_tier": "auto", **({"reasoning": {"summary": "auto"}} if api == "responses" else {})}
    headers = {"X-Title": "Night", "Helicone-Auth": "Bearer sk-header-0123456789"}
    app.lane.update(api=api, effort="High", extra_body=extra, extra_headers=headers)

    app.run(bash(f"{FIX}; echo sk-header-0123456789"), finish())

    assert (extra | fields).items() <= app.model.requests[0].items()
    assert {name: app.model.headers[0][name] for name in headers} == headers
    assert "sk-header" not in app.cli("logs", "1").stdout


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ({"extra_body": {"messages": []}}, "must not set messages"),
        ({"base_url": "http://127.0.0.1:9/openai/deployments/x?api-version=2024-10-21"}, "/openai/v1"),
        ({"model": ""}, "model is empty"),
    ],
)
def test_a_setting_that_no_request_could_carry_is_refused_by_name(app, setting, words):
    app.add()
    app.lane.update(setting)
    assert words in app.cli("run", "1", exits=2).stderr


def test_a_lane_can_turn_streaming_off(app):
    app.lane["extra_body"] = {"stream": False}
    assert app.run(bash(FIX), finish())["usage"]["input_tokens"] == 200
    assert "stream_options" not in app.model.requests[0]


@pytest.mark.parametrize(("api", "name"), [("anthropic", "scripted"), ("openai", CLAUDE)])
def test_claude_gets_its_thinking_back_until_a_compaction_unbinds_it(app, api, name):
    commit(app.repo, {"long.txt": PROSE})
    app.lane.update(api=api, model=name, context_tokens=12_000)
    app.model.window, app.model.extensions = 12_000, {"reasoning_details", "cache_control"}

    app.run(*map(thinking, [bash(BREAK), finish(), *reads(20), bash(FIX), finish()]))

    counts = [json.dumps(request).count("Let me think.") for request in app.model.requests]
    assert counts[:4] == [0, 1, 2, 3] and 0 in counts[4:] and any(counts[counts.index(0, 4) :])
    assert "M answer.txt" in json.dumps(app.model.requests[-1])


@pytest.mark.parametrize(
    ("api", "message"),
    [
        ("anthropic", "messages.1.content.0: Invalid `signature` in `thinking` block"),
        ("responses", "invalid_encrypted_content"),
    ],
)
def test_reasoning_that_the_provider_refuses_is_left_out_and_the_run_goes_on(app, api, message):
    app.lane["api"] = api
    app.run(thinking(bash(FIX)), error(400, message), finish())
    assert ["Let me think." in json.dumps(request) for request in app.model.requests] == [False, True, False]


@pytest.mark.parametrize(("name", "marks"), [(CLAUDE, 2), ("scripted", 0)])
def test_claude_behind_chat_completions_is_asked_to_cache(app, name, marks):
    app.lane["model"], app.model.extensions = name, {"cache_control"}
    app.run(bash(FIX), finish())
    marked = ["cache_control" in str(message) for message in app.model.requests[1]["messages"]]
    assert (sum(marked), marked[0], marked[-1]) == (marks, bool(marks), bool(marks))


OLLAMA = {"/api/ps": {"models": [{"name": "scripted:latest", "context_length": 8192}]}}


def test_the_window_is_read_from_the_server_and_never_passed(app):
    commit(app.repo, {"long.txt": PROSE})
    app.model.pages |= OLLAMA
    app.model.window, app.model.truncates = 8192, True

    (warning,) = app.run(*reads(10), bash(FIX), finish())["warnings"]

    assert max(app.model.sizes) <= 8192 and "8,192 tokens" in warning
    assert app.json("review")[0]["warnings"] == []  # it is about the lane, and does not hold up the work


@pytest.mark.parametrize("window", [8_000, 16_384, 32_768])
def test_silent_truncation_is_noticed_from_the_counts_and_never_takes_the_task(app, window):
    commit(app.repo, {"long.txt": PROSE})
    app.add(description="Mind the heron.")
    app.model.window, app.model.truncates = window, True
    steps = [call("read_file", path="long.txt", offset=1 + 50 * n, limit=150) for n in range(25)]

    (warning,) = app.run(*steps, bash(FIX), finish())["warnings"]

    assert "truncated" in warning and 0 < sum(size > window for size in app.model.sizes) <= 2
    assert all("Mind the heron." in json.dumps(request) for request in app.model.requests)


def test_a_served_window_that_nothing_fits_is_the_fault_of_the_lane(app):
    app.model.pages["/props"] = {"default_generation_settings": {"n_ctx": 1024}}
    record = app.run(exits=1)
    assert (record["cause"], "OLLAMA_CONTEXT_LENGTH" in record["summary"]) == ("lane", True)


@each_api
def test_a_slow_reply_is_not_silence(app, api):
    app.lane.update(api=api, silence_seconds=1.5)
    assert app.run(replace(say("Slowly.") + bash(FIX), pause=0.6), finish())["iterations"] == 2


def test_a_stop_hangs_up_on_a_reply_that_is_still_coming(app):
    app.model.script(
        bash(FIX), replace(say("On and on."), pause=0.05, events=lambda events: events[:2] * 9999)
    )
    app.add()
    service = app.start("work")
    eventually(lambda: len(app.model.requests) == 2)
    app.cli("cancel", "1")
    eventually(lambda: app.model.hang_ups)
    assert service.poll() is None
    service.send_signal(signal.SIGTERM)
    app.wait(service)


@each_api
@pytest.mark.parametrize(
    "ending", [[], [{"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}]]
)
def test_a_stream_that_breaks_off_runs_nothing_and_is_asked_again(app, api, ending):
    app.lane["api"] = api
    kept = {"openai": -3, "responses": -1, "anthropic": -2}[
        api
    ]  # the whole call, but not the end of the reply
    broken = replace(bash("touch half"), events=lambda events: events[:kept] + ending)
    record = app.run(broken, bash(FIX), finish())
    assert (app.changed(record), record["iterations"]) == ({"answer.txt"}, 2)


def test_a_spend_limit_holds_the_account_until_the_day_that_it_names(app):
    app.lane["api"] = "anthropic"
    day = time.strftime("%Y-%m-%d at %H:%M UTC", time.gmtime(time.time() + 2 * 86_400))
    limit = error(400, f"You have reached your specified API usage limits. You will regain access on {day}.")

    record = app.run(bash(FIX), forever(limit), exits=1)

    assert (record["cause"], record["branch"], len(app.model.requests)) == ("account", WIP, 2)
    with app.context() as context:
        (hold,) = context.ledger.holds.current()
    assert hold.until - time.time() == pytest.approx(2 * 86_400, abs=300)


def test_a_sample_that_the_server_cannot_parse_is_asked_again_and_in_the_end_holds_the_lane(app):
    bad = Step(status=400, body={"error": {"code": "tool_use_failed", "failed_generation": "credit balance"}})
    app.lane["max_retries"] = 1
    record = app.run(bad, bash(FIX), forever(bad), exits=1)
    assert (record["cause"], record["branch"], len(app.model.requests)) == ("lane", WIP, 4)


def test_a_request_that_the_lane_can_never_send_holds_the_lane_and_names_the_cure(app):
    message = (
        "Function tools with reasoning_effort are not supported. To use function tools, use /v1/responses"
    )
    record = app.run(forever(error(400, message)), exits=1)
    assert (record["cause"], len(app.model.requests)) == ("lane", 1) and 'api = "responses"' in record[
        "summary"
    ]


@pytest.mark.parametrize(
    ("provider", "limit"), [(MISTRAL, "max_tokens"), (OPENAI_REASONING, "max_completion_tokens")]
)
def test_a_field_that_the_server_refuses_is_sent_once_and_the_reply_is_still_limited(app, provider, limit):
    app.lane["max_output_tokens"], app.model.provider = 500, provider
    assert app.run(bash(FIX), finish())["usage"]["input_tokens"] == 200
    assert ([request[limit] for request in app.model.requests], len(app.model.turned_away)) == ([500, 500], 1)


def on_cloud(app, provider, **lane):
    app.model.provider, app.env["CLOUD_KEY"] = provider, CLOUD_KEY
    app.lane.update(base_url=f"http://{app.model.address}{provider.root}", api_key_env="CLOUD_KEY", **lane)
    app.model.pages = {"/v1/models": {"data": provider.models}} if provider.models else {}


@pytest.mark.parametrize(
    ("provider", "api"), [(AZURE, "responses"), (BEDROCK, "openai"), (BEDROCK_CLAUDE, "anthropic")]
)
def test_a_cloud_is_reached_with_its_address_and_its_key(app, provider, api):
    on_cloud(app, provider, api=api)
    assert app.run(bash(FIX) + finish())["disposition"] == "done"


def test_doctor_takes_the_name_of_a_deployment_that_azure_does_not_list(app):
    on_cloud(app, AZURE, model="our-deployment")
    assert "does not list deployments" in app.cli("doctor", "--quick").stdout


def test_a_token_of_vertex_that_expires_holds_the_account_and_keeps_the_work(app):
    def expire():
        app.model.provider = replace(VERTEX, login=("Authorization", "Bearer another"))

    on_cloud(app, VERTEX)
    record = app.run(replace(bash(FIX), before=expire), exits=1)
    assert (record["cause"], record["branch"], record["usage"]["output_tokens"]) == ("account", WIP, 5_020)


@each_api
def test_a_refusal_is_reported_as_one_and_runs_nothing(app, api):
    app.lane["api"] = api
    record = app.run(bash(BREAK), replace(bash("touch half"), refusal="It may be malware."), exits=20)
    assert (record["failure_mode"], app.changed(record)) == ("ModelRefusal", {"answer.txt"})
    assert "refused" in record["summary"] and "It may be malware." in record["summary"]


@pytest.mark.parametrize(("name", "objections"), [("Devstral-Small", 0), ("an-alias", 1)])
def test_a_refusal_and_a_nudge_are_still_user_messages_to_a_server_of_mistral_models(app, name, objections):
    app.lane["model"] = name
    app.model.alternates_roles = True
    app.run(bash(BREAK), finish(), bash(FIX), *[CHECKS] * 4, finish())
    assert len(app.model.role_objections) == objections
    refusal, nudge = app.model.told.values()
    assert "was refused" in refusal and "type checker" in nudge


@each_api
def test_a_call_that_is_left_in_the_text_is_run_and_goes_back_as_a_call(app, api):
    app.lane["api"] = api
    text = json.dumps({"name": "bash", "arguments": {"command": FIX}})
    record = app.run(say(f"I will fix it.\n<tool_call>{text}</tool_call>"), finish())
    assert app.changed(record) == {"answer.txt"} and "<tool_call>" not in str(history(app.model.requests[1]))


def test_calls_that_stay_unreadable_are_blamed_on_the_lane(app):
    record = app.run(bash(FIX), forever(say('<tool_call>{"name": "finish", "argu')), exits=1)
    assert (record["cause"], record["branch"], record["nudges"]) == ("lane", WIP, 0)
    assert "Nothing was run" in app.model.told[2] and len(app.model.requests) == 6


def test_empty_replies_are_no_decision_to_stop(app):
    writes = [call("write_file", path=f"file-{number}", content="x") for number in range(8)]
    assert app.run(say(""), *writes, say(""), say(" \n"), bash(FIX), finish())["disposition"] == "done"


@pytest.mark.parametrize(("work", "exits", "ending"), [(BREAK, 1, "lane"), (FIX, 20, "FinishDiscipline")])
def test_nothing_but_empty_replies_ends_the_run(app, work, exits, ending):
    record = app.run(bash(work), forever(say("")), exits=exits)
    assert (record["cause"] or record["failure_mode"], record["branch"]) == (ending, WIP)
