"""The server that gives outside agents the worker's tools."""

import json
import subprocess
import tempfile
from contextlib import closing
from types import SimpleNamespace

import psutil
from mcp_types import methods

from engines.contract import ToolResult, ToolSpec
from engines.mcp_bridge import Bridge
from tests.support.app import eventually

VERSION = "2024-11-05"


def test_a_call_that_the_agent_has_cancelled_is_not_made_and_any_text_can_be_returned():
    made = []
    host = SimpleNamespace(
        environment={"TMPDIR": tempfile.gettempdir()},
        tools=[ToolSpec("deploy", "Deploy.", {"type": "object"})],
        call_tool=lambda _, arguments: made.append(arguments) or ToolResult("caf\udce9", is_error=False),
        redact=str,
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with closing(Bridge(host)) as bridge, subprocess.Popen(bridge.command, **pipes) as server:

        def send(method, params, **fields):
            message = {"jsonrpc": "2.0", "method": method, "params": params, **fields}
            print(json.dumps(message), file=server.stdin, flush=True)

        def sockets():
            return len(psutil.Process(server.pid).net_connections("unix"))

        client = {"capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
        send("initialize", {"protocolVersion": VERSION, **client}, id=0)
        assert json.loads(server.stdout.readline())["result"]["protocolVersion"] == VERSION
        send("notifications/initialized", {})
        idle = sockets()

        send("tools/call", {"name": "deploy", "arguments": {"try": 1}}, id=1)
        eventually(lambda: sockets() > idle)
        send("notifications/cancelled", {"requestId": 1})
        eventually(lambda: sockets() == idle)
        send("tools/call", {"name": "deploy", "arguments": {"try": 2}}, id=2)
        eventually(lambda: bridge.serve() or made)

        answer = next(each for each in map(json.loads, server.stdout) if each["id"] == 2)["result"]
    methods.validate_server_result("tools/call", VERSION, answer)
    assert (made, answer["content"][0]["text"]) == ([{"try": 2}], "caf?")
