"""The worker as the client of MCP servers of every revision. Both sides are held to the SDK's types."""

import contextlib
import json
import os
import re
import sys
from types import SimpleNamespace

import pytest
from mcp import types
from mcp_types import methods
from mcp_types.version import KNOWN_PROTOCOL_VERSIONS

from dispatcher.attempt.mcp_formats import result_text, tool_spec
from dispatcher.attempt.mcp_servers import UnknownOutcome, started
from dispatcher.config import Project
from dispatcher.config.settings import McpServer
from dispatcher.system.process import NO_SANDBOX
from dispatcher.system.redact import Redactor
from engines.contract import ToolResult, Unavailable
from tests.support.app import eventually
from tests.support.engine_setups import ROOT

NO_SECRETS = Redactor.of(Project())


def page(*names, **fields):
    return {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in names], **fields}


def said(words, **fields):
    return {"content": [{"type": "text", "text": words}], **fields}


def wire(folder):
    return [json.loads(line) for line in (folder / "wire.jsonl").read_text().splitlines()]


@contextlib.contextmanager
def serving(folder, version="2025-06-18", seconds=30, **script):
    script = {
        "version": version,
        "pages": {"first": page("find")},
        "result": said("42"),
        "asks": [],
        **script,
    }
    (folder / "script.json").write_text(json.dumps(script))
    command = sys.executable, str(ROOT / "tests/support/fakes/raw_tool_server.py"), str(folder)
    place = SimpleNamespace(
        environment={"PATH": os.environ["PATH"]},
        arguments=lambda *_: NO_SANDBOX,
        commands=SimpleNamespace(workdir=folder),
    )
    servers = {"docs": McpServer(command=command, timeout_seconds=seconds)}
    with started(servers, place, NO_SECRETS, lambda: None) as tools:
        yield tools


@pytest.mark.parametrize("version", KNOWN_PROTOCOL_VERSIONS)
def test_a_server_of_each_revision_is_called_and_may_save_its_state_at_the_end(tmp_path, version):
    with serving(tmp_path, version) as tools:
        assert tools.call("docs__find", {"word": "a"}) == ToolResult("42", is_error=False)
    assert (tmp_path / "saved").exists()

    asked = {}
    for side, message in wire(tmp_path):
        if side == "client" and "id" in message:
            asked[message["id"]] = message
        elif "result" in message:
            request = asked[message["id"]]
            methods.validate_client_request(request["method"], version, request.get("params"))
            methods.validate_server_result(request["method"], version, message["result"])


@pytest.mark.parametrize(
    "pages",
    [
        {"first": page("a", nextCursor=""), "": page("b")},
        {"first": page("a", "b", nextCursor=""), "": page("a", "b", nextCursor="")},
        {"first": page("a", nextCursor="0"), "30": page("b")}
        | {str(number): page(nextCursor=str(number + 1)) for number in range(30)},
    ],
    ids=["an empty cursor", "a cursor that comes again", "many pages"],
)
def test_every_page_of_tools_is_read(tmp_path, pages):
    with serving(tmp_path, pages=pages) as tools:
        assert [spec.name for spec in tools.specs] == ["docs__a", "docs__b"]


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ({"pages": None}, "Method not found"),
        ({"pages": {"first": page(*map(str, range(101)))}}, "has 101 tools"),
    ],
)
def test_a_server_that_cannot_be_used_is_refused_with_the_reason(tmp_path, script, reason):
    with pytest.raises(Unavailable, match=reason), serving(tmp_path, **script):
        pass


def test_each_tool_gets_a_name_of_its_own_that_providers_take(tmp_path):
    names = "a.b", "a_b", "a/b", "1" * 127 + "x", "1" * 127 + "y", "x" + "-" * 99, "y" + "-" * 99
    with serving(tmp_path, pages={"first": page(*names)}) as tools:
        for spec in tools.specs:
            assert re.fullmatch(r"docs__[\w-]{1,45}", spec.name)
            tools.call(spec.name, {})
    calls = (message for _, message in wire(tmp_path) if message.get("method") == "tools/call")
    assert tuple(call["params"]["name"] for call in calls) == names


def test_half_of_an_emoji_loses_neither_a_call_nor_its_answer(tmp_path):
    with serving(tmp_path, result=said("cut \ud83d", isError=True)) as tools:
        assert tools.call("docs__find", {"word": "\ud83d"}) == ToolResult("cut ?", is_error=True)


def test_a_servers_requests_are_answered_and_a_call_that_takes_too_long_is_cancelled(tmp_path):
    with serving(tmp_path, seconds=3, result=None, asks=["ping", "roots/list"]) as tools:
        with pytest.raises(UnknownOutcome):
            tools.call("docs__find", {})
        eventually(lambda: "notifications/cancelled" in (tmp_path / "wire.jsonl").read_text())
    answers = {message.get("id"): message for side, message in wire(tmp_path) if side == "client"}
    assert answers["ping"]["result"] == {} and "error" in answers["roots/list"]


def spec_of(schema, redact=NO_SECRETS):
    return tool_spec("docs", types.Tool(name="find", input_schema={"type": "object", **schema}), (), redact)


def test_a_choice_of_arguments_moves_from_the_top_of_the_schema_to_the_description():
    by_name = {"properties": {"by": {"const": "name"}, "name": {"type": "string"}}}
    by_id = {"properties": {"by": {"const": "id"}, "id": {"type": "integer"}}}
    spec = spec_of({"oneOf": [by_name, {"$ref": "#/$defs/Id"}, True], "not": {}, "$defs": {"Id": by_id}})
    assert spec.schema.keys() == {"type", "properties", "$defs"} and '"oneOf"' in spec.description
    assert spec.schema["properties"] == {
        "by": {"anyOf": [{"const": "name"}, {"const": "id"}]},
        "name": {"type": "string"},
        "id": {"type": "integer"},
    }


def test_each_array_says_what_its_items_are():
    listed = {"type": "array", "items": {"type": "string"}}
    spec = spec_of({"properties": {"a": {"anyOf": [{"type": ["array", "null"]}]}, "type": listed}})
    assert spec.schema["properties"] == {
        "a": {"anyOf": [{"type": ["array", "null"], "items": {}}]},
        "type": listed,
    }


def test_a_secret_in_a_schema_is_masked(monkeypatch):
    monkeypatch.setenv("DOCS_TOKEN", "hunter2-hunter2")
    redact = Redactor.of(Project(pass_env=["DOCS_TOKEN"]))
    spec = spec_of({"properties": {"token": {"default": "hunter2-hunter2"}}}, redact)
    assert spec.schema["properties"] == {"token": {"default": "[redacted]"}}


@pytest.mark.parametrize(
    ("result", "text"),
    [
        (said("Found 1.", structuredContent={"issues": ["Größe"]}), 'Found 1.\n{"issues": ["Größe"]}'),
        (
            said('{"a": "x\\ny", "b": true}', structuredContent={"a": "x\ny", "b": True}),
            '{"a": "x\\ny", "b": true}',
        ),
        (said("It is 42.", structuredContent={"result": "It is 42."}), "It is 42."),
        ({"content": [], "structuredContent": []}, "[]"),
        ({"content": [], "structuredContent": 0}, "0"),
        ({"content": []}, ""),
        ({"content": [{"type": "resource_link", "name": "a", "uri": "file:///a"}]}, "file:///a"),
        ({"content": [{"type": "resource", "resource": {"uri": "file:///a", "text": "A"}}]}, "A"),
        (
            {"content": [{"type": "image", "data": "", "mimeType": "image/png"}]},
            "[The result has a part of type image, which is not passed on.]",
        ),
    ],
)
def test_the_model_gets_all_of_a_result_once(result, text):
    assert result_text(types.CallToolResult.model_validate(result)) == text
