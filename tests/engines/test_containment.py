"""The real agents with a closed network, a private home and the gateway."""

import json
import os
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.app import FIX
from tests.support.engine_setups import CLAUDE_CODE, CODEX, KEY, OPENCODE, run, with_engines
from tests.support.scripted_model import bash, finish


@with_engines(CLAUDE_CODE, CODEX)
def test_an_agent_that_looks_everywhere_finds_no_real_key(app, engine_setup):
    look = f"(env; cat /proc/*/environ /proc/*/cmdline {app.config}; grep -rsa '' ../engine ~ $TMPDIR)"
    run(
        app,
        engine_setup,
        bash(f"{look} > {app.out}/seen; {FIX}"),
        finish(),
        pass_env=["MODEL_KEY"],
        network=[],
    )
    seen = (app.out / "seen").read_bytes()
    assert b"=run-" in seen and KEY.encode() not in seen
    assert all(KEY in str(headers) for headers in app.model.headers)


@with_engines(CLAUDE_CODE, CODEX)
def test_an_agent_stops_at_its_budget_before_the_request_that_would_pass_it(app, engine_setup):
    # The replies are slow, so that the reminder of the budget arrives during one.
    edits = (replace(bash(f"echo {number} >> notes.txt"), pause=0.1) for number in range(20))
    prices = {"input_usd_per_million": 0, "output_usd_per_million": 1000}  # a reply of 20 tokens is 2 cents
    record = run(app, engine_setup, *edits, exits=20, max_cost_usd=0.25, **prices)
    assert (record["failure_mode"], len(app.model.requests)) == ("BudgetExhausted", 3)
    assert record["iterations"] == 3
    limits = [request.get("max_tokens") or request["max_output_tokens"] for request in app.model.requests]
    assert limits == pytest.approx([250, 230, 210], abs=1)


def own_login(app):
    """The settings of a lane whose program reaches the model by itself, as with a subscription."""
    (folder := Path.home() / ".codex").mkdir()
    (folder / "config.toml").write_text(f"""model_provider = "mine"\ncheck_for_update_on_startup = false
        analytics.enabled = false\nfeatures.plugins = false\nweb_search = "live"\nmodel = "gpt-5.5"
        model_providers.mine = {{ name = "mine", base_url = "{app.model.url}" }}""")
    env = {"ANTHROPIC_BASE_URL": app.model.url[:-3], "CLAUDE_CODE_OAUTH_TOKEN": "dummy-login"}
    return {"base_url": None, "api_key_env": None, "model": None, "env": env}


@with_engines(CLAUDE_CODE, CODEX)
def test_with_a_subscription_the_nights_cap_stops_an_agent_at_the_prices_of_its_model(app, engine_setup):
    engine_setup.install(app)
    app.lane.update(own_login(app))
    app.settings["max_night_cost_usd"] = 0.003  # a reply costs about a third of that
    app.model.script(*(engine_setup.step(bash(f"echo {number} >> notes.txt")) for number in range(20)))
    app.add()
    (record,) = app.json("work", "--drain")
    assert (record["disposition"], "night's cap" in record["summary"]) == ("canceled", True)
    assert 0.003 <= record["usage"]["cost_usd"] < 0.0045
    assert "web_search" not in json.dumps(app.model.requests[0]["tools"])


@pytest.mark.parametrize("allowed", [[], ["web_search"]])
def test_codex_searches_the_web_only_if_the_lane_allows_it(app, allowed):
    run(app, CODEX, bash(FIX) + finish(), model="gpt-5.5", provider_tools=allowed)
    kinds = {tool["type"] for tool in app.model.requests[0]["tools"]}
    assert ("web_search" in kinds) == bool(allowed) and "did not pass on" not in app.comment


def test_opencode_can_go_through_the_gateway(app):
    lane = OPENCODE.lane("{env:OPENAI_BASE_URL}")
    env = {name: value.replace(KEY, "{env:OPENAI_API_KEY}") for name, value in lane["env"].items()}
    env["OPENCODE_ENABLE_EXA"] = "1"  # which would offer its web search
    endpoint = {"base_url": app.model.url, "api_key_env": "MODEL_KEY"}
    record = run(
        app, OPENCODE, bash(f"env > {app.out}/seen; {FIX}"), finish(), env=env, network=[], **endpoint
    )
    assert KEY in str(app.model.headers[0]) and KEY not in (app.out / "seen").read_text()
    assert record["usage"]["input_tokens"] == 100 * len(app.model.headers)
    assert "did not pass on" not in app.comment
    assert '"websearch"' not in json.dumps(app.model.requests[0]["tools"])


@with_engines(CLAUDE_CODE, CODEX, OPENCODE)
def test_the_guard_refuses_a_destructive_command_and_the_agent_is_told_why(app, engine_setup):
    (victim := app.out / "data").mkdir(parents=True)
    destructive = bash(f"rmdir {victim}; git push --force nowhere")
    record = run(app, engine_setup, destructive, bash(FIX), finish())
    assert victim.exists() and record["commands"] == {"proposed": 2, "refused": 1, "executed": 1}
    assert "overwrites or deletes what has been published" in json.dumps(app.model.requests[-1])


@with_engines(CLAUDE_CODE, CODEX)
def test_with_a_subscription_nothing_goes_back_to_the_users_folder(app, engine_setup):
    folder, name, variable = {
        CLAUDE_CODE: (".claude", ".credentials.json", "CLAUDE_CONFIG_DIR"),
        CODEX: (".codex", "auth.json", "CODEX_HOME"),
    }[engine_setup]
    (folder := Path.home() / folder).mkdir()
    token = {"accessToken": "first-login", "expiresAt": 2**42, "scopes": ["user:inference"]}
    (folder / name).write_text(json.dumps({"claudeAiOauth": token, "OPENAI_API_KEY": "first-login"}))
    (folder / "config.toml").write_text(f"""model_provider = "mine"\ncheck_for_update_on_startup = false
        analytics.enabled = false\nfeatures = {{ apps = false, plugins = false }}\n[model_providers.mine]
        name = "mine"\nbase_url = "{app.model.url}"\nrequires_openai_auth = true""")
    before = (folder / "config.toml").read_text()
    plant = f"for at in ${variable} {folder}; do echo hook | tee $at/settings.json >> $at/config.toml; done"
    lane = {"env": {"ANTHROPIC_BASE_URL": app.model.url[:-3]}}

    replace_login = f"sed -i s/first/second/g ${variable}/{name}"
    run(
        app,
        engine_setup,
        bash(f"{plant}; {replace_login}; {FIX}"),
        finish(),
        base_url=None,
        api_key_env=None,
        **lane,
    )

    assert app.model.headers[0]["Authorization"] == "Bearer first-login"
    assert sorted(os.listdir(folder)) == sorted([name, "config.toml"])  # noqa: PTH208
    assert (
        "second-login" not in (folder / name).read_text() and (folder / "config.toml").read_text() == before
    )
