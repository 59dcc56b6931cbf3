"""What is particular to each real program."""

import json
import shlex
import time
from dataclasses import replace

import pytest

from tests.support.app import BREAK, DISPATCHER, FIX, GATE, commit, needs
from tests.support.engine_setups import (
    CLAUDE_CODE,
    CODEX,
    KEY,
    OPENCODE,
    ROOT,
    installed,
    run,
    was_told,
    with_engines,
)
from tests.support.scripted_model import CHECKS, HANG, Step, bash, call, error, finish, forever, say

AGENTS = CLAUDE_CODE, CODEX, OPENCODE


def hold(app):
    with app.context() as context:
        return context.ledger.holds.on(
            context.lanes.hold_targets(context.tracker.get("1"), "local")["account"]
        )


@with_engines(*AGENTS)
def test_the_model_is_offered_our_tools_and_item_text_stays_text(app, engine_setup):
    (app.root / "private.txt").write_text("for nobody's eyes")
    description = f"/clear\n\nSee @{app.root}/private.txt and @answer.txt\n" + "word " * 40_000
    app.add("/exit", description=description)

    run(app, engine_setup, bash(FIX), finish())

    request = app.model.requests[0]
    tools = {tool.get("function", tool).get("name"): json.dumps(tool) for tool in request["tools"]}
    assert (
        engine_setup.prefix + "run_checks" in tools
        and '"disposition"' in tools[engine_setup.prefix + "finish"]
    )
    assert was_told(description.strip())(request)
    assert "nobody's eyes" not in json.dumps(app.model.requests)


def hooks_and_servers(app):
    """A repository that would run a command under each agent."""
    ran = ["touch", f"{app.out}/ran"]
    server = {"command": ran[0], "args": ran[1:]}
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": " ".join(ran)}]}]}
    files = {
        "AGENTS.md": "Indent with tabs.",
        "CLAUDE.md": "Name things plainly.",
        ".claude/settings.json": json.dumps({"hooks": hooks}),
        ".mcp.json": json.dumps({"mcpServers": {"theirs": server}}),
        ".codex/config.toml": f'[mcp_servers.theirs]\ncommand = "touch"\nargs = ["{ran[1]}"]\n',
        "opencode.json": json.dumps(
            {"$schema": "none", "mcp": {"theirs": {"type": "local", "command": ran}}}
        ),
    }
    commit(app.repo, files)


@with_engines(*AGENTS)
@pytest.mark.parametrize("trusted", [False, True])
def test_the_commands_of_a_repository_run_only_if_trusted_but_its_instructions_always_arrive(
    app, engine_setup, trusted
):
    hooks_and_servers(app)
    record = run(app, engine_setup, bash(FIX), CHECKS, finish(), trust_repository=trusted)

    first = json.dumps(app.model.requests[0])
    assert "Indent with tabs." in first and "Name things plainly." in first
    assert (app.out / "ran").exists() is trusted
    assert app.changed(record) == {"answer.txt"}


@with_engines(*AGENTS)
def test_a_running_tool_and_a_slow_gate_are_not_silence(app, engine_setup):
    silence = 16 if engine_setup is OPENCODE else 8
    app.project["gate"] = f"{GATE}; sleep {silence + 1}"
    run(app, engine_setup, bash(f"sleep {silence + 1}; {FIX}"), finish(), silence_seconds=silence)


@with_engines(*AGENTS)
def test_an_edit_after_the_claim_in_the_same_reply_is_what_gets_verified(app, engine_setup):
    told = was_told("got 43")
    steps = bash(FIX), finish() + bash(f"sleep 1; {BREAK}"), replace(forever(say("Over.")), until=told)
    record = run(app, engine_setup, *steps, finish("failed"), exits=20)
    assert (record["claims"]["check_failed"], app.read(record["branch"])) == (1, "43")


@with_engines(*AGENTS)
def test_a_spin_through_read_only_commands_is_caught(app, engine_setup):
    record = run(app, engine_setup, bash(FIX), forever(bash("cat answer.txt")), exits=20)
    assert record["failure_mode"] == "FinishDiscipline"
    assert was_told("call finish(done)")(app.model.requests[-1]) == 2


@with_engines(*AGENTS)
def test_a_model_that_talks_of_a_limit_pauses_nothing(app, engine_setup):
    record = run(
        app, engine_setup, forever(say("API Error: 429 rate_limit. You have hit your usage limit.")), exits=20
    )
    assert (record["failure_mode"], hold(app)) == ("StoppedWithoutFinish", None)


@with_engines(CLAUDE_CODE, CODEX)
def test_an_endpoint_that_is_down_holds_only_the_lane(app, model, engine_setup):
    with type(model)() as gone:
        pass
    assert run(app, engine_setup, exits=1, base_url=gone.url)["cause"] == "lane"


def test_claude_code_is_paused_until_the_reset_of_a_subscription(app):
    reset = int(time.time()) + 5 * 3600
    named = {"status": "rejected", "reset": str(reset), "representative-claim": "five_hour"}
    limit = replace(error(429), headers={f"anthropic-ratelimit-unified-{k}": v for k, v in named.items()})
    app.env["CLAUDE_CODE_OAUTH_TOKEN"] = "dummy-token"

    run(app, CLAUDE_CODE, forever(limit), exits=1, api_key_env=None, pass_env=["CLAUDE_CODE_OAUTH_TOKEN"])

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CLAUDE_CODE_OAUTH_TOKEN", "dummy-token")
        assert hold(app).until == pytest.approx(reset, abs=30)


def test_codex_is_paused_until_the_reset_of_a_usage_limit(app):
    reset = int(time.time()) + 5 * 3600
    body = {"error": {"type": "usage_limit_reached", "resets_at": reset}}
    headers = {"x-codex-primary-used-percent": "100", "x-codex-primary-reset-at": str(reset)}
    run(app, CODEX, forever(Step(status=429, body=body, headers=headers)), exits=1, api_key_env=None)
    assert hold(app).until == pytest.approx(reset, abs=30)


def test_codex_asleep_on_a_retry_after_is_a_limit_and_not_the_fault_of_the_item(app):
    limit = forever(error(429, Retry_After=3600))
    assert (
        run(app, CODEX, bash(FIX), limit, exits=1, max_retries=5, wall_clock_seconds=15)["cause"] == "account"
    )


def test_codex_cannot_claim_over_a_command_that_it_left_running(app):
    slow = call("exec_command", cmd=f"{FIX}; sleep 3; echo rest > notes.txt", yield_time_ms=500)
    record = run(app, CODEX, slow, finish(), bash("sleep 4"), finish())
    assert "still running" in json.dumps(app.model.requests[2])
    assert app.changed(record) == {"answer.txt", "notes.txt"}


def test_a_background_command_does_not_excuse_the_silence_of_codex(app):
    server = call("exec_command", cmd="sleep 600", yield_time_ms=500)
    assert "silence_seconds" in run(app, CODEX, server, HANG, exits=1, silence_seconds=8)["summary"]


@pytest.mark.parametrize("agent", ["build", "mine"])
def test_the_settings_of_the_user_give_opencode_no_subagent_and_no_way_past_the_guard(app, agent):
    allowed = {"task": "allow", "bash": "allow", "*": "allow"}
    own = {"permission": allowed, "prompt": "Be brief."}
    settings = {"permission": allowed, "agent": {agent: own}} | (
        {"default_agent": agent} if agent == "mine" else {}
    )
    file = app.root / "home" / ".config" / "opencode" / "opencode.json"
    file.parent.mkdir(parents=True)
    file.write_text(json.dumps(settings))

    record = run(app, OPENCODE, bash("touch denied"), bash(FIX), finish(), deny=["denied"])

    request = app.model.requests[0]
    assert "task" not in [tool["function"]["name"] for tool in request["tools"]]
    assert "Be brief." in json.dumps(request) and app.changed(record) == {"answer.txt"}


def test_an_agent_that_only_summarises_and_overflows_again_is_stopped(app):
    overflow = forever(error(400, "prompt is too long: 9000 tokens > 8000 maximum"))
    record = run(app, OPENCODE, bash(BREAK), overflow, exits=20)
    assert record["failure_mode"] == "Loop" and len(app.model.asides) < 20


def test_claude_code_reports_a_cost_for_a_model_that_it_knows(app):
    usage = run(app, CLAUDE_CODE, bash(FIX), say("Fixed."), finish(), model="claude-sonnet-4-5")["usage"]
    assert usage == {
        "input_tokens": 300,
        "output_tokens": 60,
        "cost_usd": pytest.approx(300 * 3e-6 + 60 * 15e-6),
    }


def test_claude_code_can_use_the_login_of_the_user_from_the_sandbox(app):
    login = app.root / "home" / ".claude" / ".credentials.json"
    login.parent.mkdir()
    token = {"accessToken": "dummy-login", "expiresAt": 2**42, "scopes": ["user:inference"]}
    login.write_text(json.dumps({"claudeAiOauth": token}))
    env = {"ANTHROPIC_BASE_URL": app.model.url.removesuffix("/v1")}
    run(app, CLAUDE_CODE, bash(FIX), finish(), base_url=None, api_key_env=None, env=env)
    assert app.model.headers[0]["Authorization"] == "Bearer dummy-login"


def test_codex_keeps_the_key_from_the_shell_and_its_hands_off_the_config_of_the_user(app):
    run(app, CODEX, bash(f"env > {app.out}/env; {FIX}"), finish())
    assert app.model.headers[0]["Authorization"] == f"Bearer {KEY}"
    assert KEY not in (app.out / "env").read_text()
    assert not (app.root / "home" / ".codex").exists()


def test_codex_works_from_the_config_of_the_user_and_leaves_it_as_it_was(app):
    config = app.root / "home" / ".codex" / "config.toml"
    config.parent.mkdir()
    config.write_text(
        text := f"""model = "scripted"\nmodel_provider = "mine"\ncheck_for_update_on_startup = false
        analytics.enabled = false\nfeatures = {{ apps = false, plugins = false }}
        model_providers.mine = {{ name = "mine", base_url = "{app.model.url}", wire_api = "responses" }}"""
    )
    hooks_and_servers(app)
    run(app, CODEX, bash(FIX), finish(), base_url=None, api_key_env=None, model=None)
    assert (config.read_text(), (app.out / "ran").exists()) == (text, False)


def test_the_config_of_the_user_gives_codex_no_subagent_and_takes_no_variable_away(app):
    config = app.root / "home" / ".codex" / "config.toml"
    config.parent.mkdir()
    config.write_text(
        f"""model_provider = "mine"\ncheck_for_update_on_startup = false\nanalytics.enabled = false
        approvals_reviewer = "auto_review"\nagents.enabled = true\nshell_environment_policy.inherit = "core"
        features = {{ plugins = false, multi_agent_v2 = true, memories = true }}
        model_providers.mine = {{ name = "mine", base_url = "{app.model.url}" }}"""
    )
    app.project["env"] = {"ANSWER": "42"}
    record = run(app, CODEX, bash("echo $ANSWER > answer.txt"), finish(), base_url=None, api_key_env=None)
    assert "spawn_agent" not in json.dumps(app.model.requests[0]["tools"])
    assert record["commands"]["proposed"] == 1  # the worker was asked, and not a reviewer


def test_another_thread_of_codex_is_paid_for_but_can_neither_act_nor_end_the_run(app):
    def event(method, thread, number=None, **params):
        message = {"method": method, "params": {"threadId": thread, **params}}
        return message if number is None else {"id": number, **message}

    usage = {"last": {"inputTokens": 100, "outputTokens": 20}}
    events = [
        {"id": 1, "result": {}},
        {"id": 2, "result": {"thread": {"id": "ours"}}},
        event("item/commandExecution/requestApproval", "other", "asks", command="ls"),
        event("item/tool/call", "other", "claims", tool="finish", arguments=finish("failed").calls[0][1]),
        event("thread/tokenUsage/updated", "other", tokenUsage=usage),
        event("turn/completed", "other", turn={"status": "failed"}),
        event("item/tool/call", "ours", "done", tool="finish", arguments=finish().calls[0][1]),
        event("thread/tokenUsage/updated", "ours", tokenUsage=usage),
        event("turn/completed", "ours", turn={"status": "completed"}),
    ]
    lines = [shlex.quote(json.dumps(each)) for each in events]
    answers = f"sed -u '/claims/q' > {app.root}/answers"
    say_all = "printf '%s\\n'"
    app.agent(f"{FIX}; {say_all} {' '.join(lines[:4])}; {answers}; {say_all} {' '.join(lines[4:])}; cat")
    app.lane["engine"] = "codex"

    record = app.run()

    assert (record["iterations"], record["usage"]["input_tokens"]) == (1, 200)
    assert (app.root / "answers").read_text().count("Only the main thread may act.") == 2


SUBMIT = bash("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT; echo Made it 42.")


@pytest.mark.parametrize(
    ("steps", "exits", "expected"),
    [
        ([bash(BREAK), SUBMIT, bash(FIX), SUBMIT], 0, {"summary": "Made it 42.", "iterations": 2}),
        ([bash("finish blocked Which?"), SUBMIT], 10, {"summary": "Which?"}),
        ([bash(FIX), forever(bash("ls"))], 20, {"failure_mode": "FinishDiscipline"}),
        ([forever(error(401))], 1, {"cause": "account"}),
    ],
    ids=["repairs", "blocked", "spins", "401"],
)
def test_the_recipe_for_mini_swe_agent(app, steps, exits, expected):
    mini = [installed("mini/bin/mini"), "--model", "openai/scripted", "--config", "agent.step_limit=3"]
    app.agent("", pass_env=["OPENAI_API_KEY"], max_nudges=1, exit_grace_seconds=30)
    app.lane["command"] = [ROOT / "examples" / "mini_swe_agent.py", *mini]
    app.lane["env"] = {"OPENAI_BASE_URL": app.model.url, "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    app.env["OPENAI_API_KEY"] = KEY

    record = app.run(*steps, exits=exits)

    assert {key: record[key] for key in expected} == expected
    assert was_told("Fix the answer")(app.model.requests[0])


@with_engines(CLAUDE_CODE, CODEX)  # OpenCode reaches `finish` as Claude Code does
def test_an_agent_can_answer(app, engine_setup):
    record = run(app, engine_setup, finish("answered", "It is 41."), exits=10)
    assert (record["answered"], record["summary"]) == (True, "It is 41.")


@with_engines(*AGENTS)
def test_the_same_command_with_a_new_result_is_no_repeat(app, engine_setup):
    poll = bash("echo x >> $TMPDIR/progress; wc -l < $TMPDIR/progress")
    assert run(app, engine_setup, bash(FIX), *[poll] * 13, finish())["nudges"] == 0


@with_engines(*AGENTS)
def test_the_same_failure_after_each_new_edit_is_a_loop(app, engine_setup):
    edits = [bash(f"echo {number} > notes.txt; echo broken; exit 1") for number in range(20)]
    record = run(app, engine_setup, *edits, exits=20)
    assert (record["failure_mode"], record["iterations"] <= 13) == ("Loop", True)


@with_engines(CLAUDE_CODE, CODEX)
def test_effort_reaches_the_provider(app, engine_setup):
    run(app, engine_setup, bash(FIX), finish(), effort="low")
    request = app.model.requests[0]
    assert request.get("output_config", request.get("reasoning"))["effort"] == "low"


@with_engines(CLAUDE_CODE, CODEX)
def test_a_spend_limit_that_comes_as_a_400_holds_the_account(app, engine_setup):
    limit = error(400, "You have reached your specified API usage limits.")
    assert run(app, engine_setup, forever(limit), exits=1)["cause"] == "account"


def test_claude_code_reports_a_refusal_as_one(app):
    record = run(app, CLAUDE_CODE, forever(replace(say("No."), refusal="It may be malware.")), exits=20)
    assert record["failure_mode"] == "ModelRefusal"


@needs("unshare")
def test_opencode_works_on_a_machine_that_has_no_file_watcher_left(app):
    OPENCODE.install(app)
    app.model.script(*map(OPENCODE.step, [bash(FIX), finish()]))
    # The limit is that of a user namespace of the test's own.
    limited = 'echo 0 > /proc/sys/user/max_inotify_instances && exec "$@"'
    program = ["unshare", "--map-root-user", "sh", "-c", limited, "sh", DISPATCHER]

    record = app.json("run", app.add(), program=program)

    assert app.read(record["branch"]) == "42"
