"""A lane's `mcp_servers`, under each engine that can be given tools."""

import json
import sys

import psutil
import pytest

from tests.support.app import FIX
from tests.support.engine_setups import CLAUDE_CODE, CODEX, NATIVE, OPENCODE, ROOT, run, with_engines
from tests.support.scripted_model import bash, call, finish
from tests.support.servers import noting_server


def servers(app, **settings):
    app.env["TOOL_PASS"] = "hunter2-hunter2"
    command = [sys.executable, ROOT / "tests/support/fakes/tool_server.py", app.out]
    return {"docs": {"command": command, "pass_env": ["TOOL_PASS"], **settings}}


@with_engines(NATIVE, CLAUDE_CODE, CODEX, OPENCODE)
def test_the_tools_reach_the_model_bounded_and_redacted_and_the_server_ends_with_the_run(app, engine_setup):
    name = f"{engine_setup.prefix}docs__look_up"
    run(app, engine_setup, call(name, word="answer"), bash(f"env; {FIX}"), finish(), mcp_servers=servers(app))

    assert name in json.dumps(app.model.requests[0]["tools"])
    shown = json.dumps(app.model.requests[-1])
    assert "answer means 42. The key is [redacted]." in shown and shown.count("more ") < 7000
    assert "TOOL_PASS" not in shown and "hunter2" not in app.cli("logs", "1").stdout
    assert not [
        each for each in psutil.process_iter(["cmdline"]) if str(app.out) in (each.info["cmdline"] or ())
    ]


def test_a_server_is_in_the_sandbox_and_a_call_without_an_answer_is_not_repeated(app):
    with noting_server("listed") as listed, noting_server("unlisted") as unlisted:
        app.project["network"] = [listed.address]
        probes = (call("docs__reach", port=each.server_port) for each in (listed, unlisted))
        steps = *probes, call("docs__deploy"), call("docs__reach"), call("docs__crash"), bash(FIX), finish()
        record = run(app, NATIVE, *steps, mcp_servers=servers(app, timeout_seconds=15))

    first, second, late, wrong, crashed = app.model.results[:5]
    assert (first, second) == ("reached: True, ledger: False", "reached: False, ledger: False")
    assert "the outcome is unknown" in late and "port" in wrong and "ended without an answer" in crashed
    assert (app.out / "deployed").read_text() == "once\n"
    assert ["unknown outcome" in warning for warning in record["warnings"]] == [True, True]


@pytest.mark.parametrize(
    ("script", "reason"), [("echo No licence >&2; exit 1", "No licence"), ("sleep 99", "in 2 s")]
)
def test_a_server_that_cannot_start_holds_the_lane(app, script, reason):
    broken = {"docs": {"command": ["sh", "-c", script], "timeout_seconds": 2}}
    record = run(app, NATIVE, exits=1, mcp_servers=broken)
    assert (record["cause"], reason in record["summary"], app.model.requests) == ("lane", True, [])
    assert len(app.json("status")["holds"]) == 1
    assert reason in app.cli("doctor", "--quick", exits=(1, 2)).stdout


def test_doctor_lists_the_tools_and_an_engine_that_takes_none_is_refused(app):
    app.sandboxed()
    app.lane["mcp_servers"] = servers(app)
    assert "docs__look_up, docs__deploy" in app.cli("doctor", "--quick").stdout
    app.agent("true", mcp_servers=servers(app))
    assert "cannot be given tools" in app.cli("run", "1", exits=2).stderr
