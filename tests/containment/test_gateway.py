"""The gateway, behind a `command` lane that calls it with curl."""

import json
import socket
import ssl
import subprocess
from dataclasses import replace

import pytest

from tests.support.app import needs
from tests.support.providers import CLAUDE, DEEPSEEK, GEMINI, MISTRAL, NEWER_NAME_ONLY, OPENAI_REASONING
from tests.support.scripted_model import Step, error, forever, say
from tests.support.servers import noting_server

pytestmark = needs("curl")
KEY = "sk-dummy-0123456789"
TOOL = {"type": "function", "name": "x"}
APIS = {
    "openai": ("$OPENAI_BASE_URL/chat/completions", {"messages": [{"role": "user", "content": "Hi"}]}),
    "responses": ("$OPENAI_BASE_URL/responses", {"input": [{"role": "user", "content": "Hi"}]}),
    "anthropic": (
        "$ANTHROPIC_BASE_URL/v1/messages",
        {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 9000},
    ),
}
TOKEN = '-H "Authorization: Bearer $OPENAI_API_KEY$ANTHROPIC_API_KEY"'


def ask(api="openai", **fields):
    url, body = APIS[api]
    return (
        f"curl -sS {TOKEN} {url} -d '{json.dumps({'model': 'scripted', 'tools': [TOOL], **body, **fields})}'"
    )


def run(app, script, *steps, exits=0, **lane):
    app.env["MODEL_KEY"] = KEY
    endpoint = {"base_url": app.model.url, "api_key_env": "MODEL_KEY", "pass_env": ["MODEL_KEY"]}
    app.agent(f"({script}) > $ROOT/out/seen; touch work; finish done ok", **endpoint | lane)
    return app.run(*steps, exits=exits), (app.out / "seen").read_text()


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("api", APIS)
def test_the_key_is_added_and_the_usage_is_counted(app, api, stream):
    app.project["network"] = []
    script = f"{ask(api, stream=stream)}; env; cat /proc/*/environ"
    record, seen = run(app, script, say("Hi."), api=api, input_usd_per_million=1e4, output_usd_per_million=0)
    assert "scripted" in seen and KEY not in seen
    assert KEY in str(app.model.headers[0]) and "run-" not in str(app.model.headers[0])
    assert (record["usage"]["input_tokens"], record["usage"]["cost_usd"]) == (100, 1)


def test_the_token_opens_nothing_but_replies_and_an_error_does_not_show_the_key(app):
    app.model.pages["/v1/files"] = {"data": "private"}
    paths = "files", "models/../files", "models?/../files"
    others = "; ".join(f"curl -s --path-as-is {TOKEN} $OPENAI_BASE_URL/{path}" for path in paths)
    script = f"{others}; (OPENAI_API_KEY=wrong; {ask()}); {ask()}"
    _, seen = run(app, script, error(401, f"The key {KEY} is wrong"))
    assert "private" not in seen and "only the token of its own run" in seen
    assert "The key [redacted] is wrong" in seen and len(app.model.requests) == 1


@pytest.mark.parametrize(
    "script", [f"while :; do {ask()}; done", f"for n in $(seq 20); do {ask()} & done; wait"]
)
@pytest.mark.parametrize("cap", [{"max_requests": 3}, {"max_tokens": 600}])
def test_no_request_is_sent_that_the_budget_cannot_pay_for(app, cap, script):
    record, _ = run(app, script, forever(say("More.")), exits=20, **cap)
    assert record["failure_mode"] == "BudgetExhausted" and 3 <= len(app.model.requests) <= 4
    assert record["usage"]["input_tokens"] + record["usage"]["output_tokens"] <= 600
    assert "max_requests" in cap or all(request["max_tokens"] <= 600 for request in app.model.requests)


@pytest.mark.parametrize("api", APIS)
def test_a_reply_that_the_program_hangs_up_on_costs_what_it_used_and_not_the_whole_budget(app, api):
    script = f"{ask(api, stream=True)} --no-buffer | head -c 1; {ask(api)}"
    slow = replace(say("One word after another."), pause=0.1)
    record, seen = run(app, script, slow, say("Again."), api=api, max_tokens=5_000)
    assert "Again." in seen and record["usage"]["input_tokens"] == 200


@pytest.mark.parametrize(
    ("provider", "asked", "sent", "refusals"),
    [
        (OPENAI_REASONING, {}, {"max_completion_tokens": 16_000}, 1),
        (MISTRAL, {}, {"max_tokens": 16_000}, 1),
        (DEEPSEEK, {"max_completion_tokens": 500}, {"max_tokens": 500}, 0),
        (DEEPSEEK, {}, {"max_tokens": 8_000}, 2),
        (DEEPSEEK, {"max_completion_tokens": 10_000}, {"max_tokens": 5_000}, 2),
        (NEWER_NAME_ONLY, {"max_completion_tokens": 4_000}, {"max_completion_tokens": 4_000}, 2),
    ],
)
def test_what_the_gateway_adds_takes_the_form_that_the_server_obeys(app, provider, asked, sent, refusals):
    app.model.provider = provider
    script = f"{ask(stream=True, **asked)}; {ask(stream=True, **asked)}"
    record, seen = run(app, script, forever(say("Hi.")), max_tokens=50_000)
    limits = [{name: n for name, n in request.items() if "max_" in name} for request in app.model.requests]
    assert (limits, len(app.model.turned_away)) == ([sent, sent], refusals)
    assert (record["requests"], record["usage"]["input_tokens"]) == (2, 200)
    assert "error" not in seen and '"choices": []' not in seen


def test_thinking_that_only_the_total_shows_is_charged_once_though_each_chunk_repeats_it(app):
    app.model.provider = GEMINI
    record, _ = run(app, f"{ask(stream=True)}; {ask()}", forever(say("Hi.")))
    assert (record["usage"]["input_tokens"], record["usage"]["output_tokens"]) == (200, 10_040)


def test_a_cap_binds_requests_that_write_to_the_cache_for_an_hour(app):
    app.model.provider, app.model.window, app.model.count = CLAUDE, 10**6, lambda _: 1_000
    script = f"while :; do {ask('anthropic', cache_control={'type': 'ephemeral', 'ttl': '1h'})}; done"
    prices = {"input_usd_per_million": 1_000, "output_usd_per_million": 0}
    record, _ = run(app, script, forever(say("Hi.")), exits=20, api="anthropic", max_cost_usd=5.5, **prices)
    assert record["usage"]["cost_usd"] == 4


def work(app, script, items=1, **lane):
    """Run a night against a provider that counts 1,000 tokens for each request. Return the records."""
    app.agent(script, base_url=app.model.url, **lane)
    app.model.window, app.model.count = 10**6, lambda _: 980
    for _ in range(items):
        app.add()
    return app.json("work", "--drain")


@pytest.mark.parametrize("limit", [{}, {"max_tokens": 20}], ids=["long replies", "short replies"])
@pytest.mark.parametrize(("cap", "ending"), [("max_night_tokens", "canceled"), ("max_item_tokens", "failed")])
def test_twenty_requests_at_once_stay_within_a_cap(app, cap, ending, limit):
    app.settings[cap] = 5_000
    app.model.script(forever(replace(say("More."), pause=0.1)))
    (record,) = work(app, f"for n in $(seq 20); do {ask(**limit)} & done; wait")
    assert (record["disposition"], "cap of 5,000 tokens" in record["summary"]) == (ending, True)
    assert len(app.model.requests) in (4, 5)


@pytest.mark.parametrize("usage", [None, {"prompt_tokens": 0, "completion_tokens": 0}])
def test_a_provider_that_reports_no_usage_is_charged_what_was_reserved(app, usage):
    app.settings["max_night_tokens"] = 5_000
    app.model.script(forever(Step(body={"choices": [], "usage": usage})))
    (record,) = work(app, f"while :; do {ask(max_tokens=1_000)}; done")
    assert sum(request["max_tokens"] for request in app.model.requests) < 5_000
    assert (record["disposition"], record["requests"]) == ("canceled", 5)


def test_runs_in_separate_processes_share_a_cap_and_none_is_stopped_by_what_another_only_holds(app):
    app.project["constraints"] = {"max_spend_micros": 1_000_000}
    prices = {"input_usd_per_million": 0, "output_usd_per_million": 1000}  # a reply of 20 tokens is 2 cents
    app.agent(f"while :; do {ask()}; done", base_url=app.model.url, **prices)
    app.model.script(forever(replace(say("More."), pause=0.02)))
    items = [app.add() for _ in range(3)]
    processes = [app.start("run", item, "--json") for item in items]
    endings = [app.wait(process, exits=(2, 130)) for process in processes]  # a late one may not start
    records = [json.loads(ending.stdout) for ending in endings if ending.returncode == 130]
    assert len(app.model.requests) in (40, 41)  # then a reply of 200 tokens would not fit
    assert all("the project's cap of $1.00" in record["summary"] for record in records)
    assert sum(record["requests"] for record in records) == len(app.model.requests)


def test_each_request_is_priced_by_the_model_that_it_asks_for(app):
    script = f"{ask(model='unheard-of')}; {ask(model='gpt-4o-mini')}; {ask(model='gpt-4o')}"
    record, seen = run(app, script, forever(say("Hi.")), max_cost_usd=1)
    assert "no prices are known for 'unheard-of'" in seen and len(app.model.requests) == 2
    assert record["usage"]["cost_usd"] == pytest.approx((100 * (0.15 + 2.5) + 20 * (0.6 + 10)) / 1e6)


def test_under_a_cap_in_dollars_a_model_of_unknown_price_is_not_asked(app):
    app.agent(ask(), base_url=app.model.url, max_cost_usd=1)
    record = app.run(exits=1)
    assert (record["cause"], app.model.requests) == ("lane", [])
    assert "input_usd_per_million" in record["summary"]


def test_the_providers_own_tools_are_passed_on_only_if_the_lane_lists_them(app):
    search = ask("responses", tools=[TOOL, {"type": "web_search"}])
    image = {"role": "user", "content": [{"type": "image", "source": {"type": "url", "url": app.model.url}}]}
    count = ask(messages=[image]).replace("chat/completions", "messages/count_tokens")
    script = f"{search}; {count}; {ask('responses', unheard_of=1)}"
    _, seen = run(app, script, forever(say("Hi.")))
    assert seen.count("does not allow") == 2 and "unheard_of, url, web_search" in app.comment
    assert [(each["tools"], "unheard_of" in each) for each in app.model.requests] == [([TOOL], False)]
    app.cli("retry", "1")
    run(app, f"{script}; touch more", forever(say("Hi.")), provider_tools=["web_search", "unheard_of"])
    assert len(app.model.requests[0]["tools"]) == 2 and app.model.requests[1]["unheard_of"] == 1


def test_under_a_budget_a_request_with_no_limit_is_given_one(app):
    run(app, ask("responses"), say("Hi."), api="responses", max_tokens=1_000_000)
    assert app.model.requests[0]["max_output_tokens"] == 32_000


def test_the_provider_is_hung_up_on_when_the_run_ends(app):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(60)
        app.agent(f"{ask()} & until [ -e $ROOT/out/go ]; do sleep 0.1; done")
        app.lane["base_url"] = f"http://127.0.0.1:{silent.getsockname()[1]}/v1"
        app.lane["max_nudges"] = 0
        app.add(), app.start("work")
        with silent.accept()[0] as connection, connection.makefile("rb") as request:
            connection.settimeout(60)
            (app.out / "go").touch()
            assert b"POST /v1/chat/completions" in request.read()


@needs("openssl")
def test_the_lanes_certificates_and_proxy_apply_and_a_model_on_loopback_needs_no_proxy(app, listed):
    pem = app.root / "own.pem"
    names = "-subj /CN=model.test -addext subjectAltName=DNS:model.test"
    subprocess.run(
        f"openssl req -x509 -newkey ed25519 -nodes {names} -keyout {pem} -out {pem}", shell=True, check=True
    )
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(pem)
    with noting_server("provider", tls) as provider:
        listed.tunnels_to = provider.server_address
        env = {"ROOT": app.root, "NODE_EXTRA_CA_CERTS": pem, "HTTPS_PROXY": listed.address}
        app.agent(
            f"{ask()} | grep provider && touch work && finish done ok", base_url="https://model.test/v1"
        )
        app.lane["env"] = env
        app.run()
    app.env["HTTP_PROXY"] = listed.address
    app.cli("retry", "1"), run(app, ask(), say("Hi."))
    assert ([target for _, target, _, _ in listed.requests], len(app.model.requests)) == (
        ["model.test:443"],
        1,
    )
