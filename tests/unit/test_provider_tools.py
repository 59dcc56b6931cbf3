"""What the gateway keeps from the provider, checked against the types of the official SDKs."""

from typing import Literal, get_args, get_origin

import pytest
from anthropic.types.beta import BetaToolUnionParam, message_create_params
from openai.types.chat import ChatCompletionToolUnionParam, completion_create_params
from openai.types.responses import ToolParam, response_create_params
from typing_extensions import get_type_hints

from dispatcher.gateway.provider_tools import asked_for, unknown_fields

ADDRESS = "https://pages.test/a"
SEARCH = {"type": "web_search"}


def kinds_in(union):
    for tool in get_args(union):
        kind = get_type_hints(tool)["type"]
        yield from get_args(kind if get_origin(kind) is Literal else get_args(kind)[0])


@pytest.mark.parametrize(
    ("path", "union", "passed"),
    [
        ("messages", BetaToolUnionParam, "custom bash text_editor computer memory wait"),
        ("chat/completions", ChatCompletionToolUnionParam, "function custom"),
        (
            "responses",
            ToolParam,
            "function custom namespace local_shell apply_patch computer computer_use_preview",
        ),
    ],
)
def test_of_all_the_tools_in_an_sdk_only_those_that_the_program_runs_pass(path, union, passed):
    kinds = [kind for kind in kinds_in(union) if not asked_for(path, {"tools": [{"type": kind}]}, None)]
    assert {kind.rstrip("_0123456789") for kind in kinds} == set(passed.split())


def test_of_all_the_fields_in_the_sdks_only_the_plain_ones_pass():
    bases = (
        message_create_params.MessageCreateParamsBase,
        completion_create_params.CompletionCreateParamsBase,
        response_create_params.ResponseCreateParamsBase,
    )
    withheld = unknown_fields({field: "x" for base in bases for field in base.__annotations__})
    assert withheld >= {"mcp_servers", "container", "web_search_options", "prompt", "conversation", "thread"}
    assert withheld >= {"n", "fallbacks", "speed", "service_tier", "background", "billing_policy"}
    assert not withheld & {"messages", "input", "tools", "thinking", "reasoning", "max_tokens", "store"}
    assert not unknown_fields({"n": 1, "service_tier": "flex", "unheard_of": None})


def saying(*parts):
    return {"messages": [{"role": "user", "content": list(parts)}]}


IMAGE = {"type": "image", "source": {"type": "url", "url": ADDRESS}}
ADDED = {"type": "tool_definition", "definition": {"type": "web_fetch_20250910"}}


@pytest.mark.parametrize(
    ("path", "body", "name"),
    [
        ("messages", {"tools": [{"type": "web_search_20250305"}]}, "web_search"),
        ("messages", {"mcp_servers": [{"name": "a"}]}, "mcp_servers"),
        ("messages", saying({"type": "tool_result", "content": [IMAGE]}), "url"),
        ("messages", saying({"type": "tool_addition", "tool": ADDED}), "web_fetch"),
        ("chat/completions", {"web_search_options": {}}, "web_search_options"),
        ("chat/completions", {"plugins": [{"id": "web"}]}, "plugins"),
        ("chat/completions", {"model": "openai/gpt-4o:online"}, "web_search"),
        ("chat/completions", {"model": "gpt-4o-search-preview"}, "web_search"),
        ("chat/completions", {"tools": [{"type": "openrouter:web_fetch"}]}, "openrouter:web_fetch"),
        ("chat/completions", {"tools": [{"google_search": {}}]}, "untyped_tool"),
        ("chat/completions", saying({"type": "image_url", "image_url": {"url": ADDRESS}}), "url"),
        ("chat/completions", saying({"type": "file", "file": {"file_data": ADDRESS}}), "url"),
        ("responses", {"tools": [{"type": "web_search_preview_2025_03_11"}]}, "web_search"),
        ("responses", {"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]}, "shell"),
        ("responses", {"tools": [{"type": "namespace", "tools": [SEARCH]}]}, "web_search"),
        ("responses", {"input": [{"type": "additional_tools", "tools": [SEARCH]}]}, "web_search"),
        (
            "responses",
            {"input": [{"type": "configuration_update", "tools": {"add": [SEARCH]}}]},
            "web_search",
        ),
        ("responses", {"type": "tool_use", "input": [{"content": [{"file_url": ADDRESS}]}]}, "url"),
        ("responses/compact", {"input": [{"output": [{"image_url": ADDRESS}]}]}, "url"),
    ],
)
def test_each_way_to_make_the_provider_fetch_or_run_something_has_a_name(path, body, name):
    assert asked_for(path, body, "mine") == {name}


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("messages", saying({"type": "text", "text": ADDRESS})),
        ("messages", saying({"type": "tool_use", "input": {"url": ADDRESS, "tools": [SEARCH]}})),
        ("messages", {"tools": [{"name": "get", "input_schema": {"default": {"url": ADDRESS}}}]}),
        ("chat/completions", saying({"image_url": {"url": "data:image/png;base64,AAAA"}})),
        ("chat/completions", {"model": "nousresearch/hermes-4", "plugins": []}),
        ("chat/completions", {"model": "mine:online"}),
        ("responses", {"tools": [{"type": "shell", "environment": {"type": "local"}}]}),
        ("responses", {"tools": [{"type": "tool_search", "execution": "client"}]}),
    ],
)
def test_what_only_looks_like_one_passes(path, body):
    assert asked_for(path, body, "mine:online") == set()
