"""Keeping a request from making the provider fetch or run anything, which no sandbox here would limit.

What is not known to be harmless is not passed on. Each such thing has a name, by which a lane's
`provider_tools` can allow it.
"""

import re
from collections.abc import Collection, Iterator

from dispatcher.gateway.model_apis import Json, tables_in

# The kinds of tool that the agent's own program runs, without any date in their names.
_CLIENT_TOOLS = {
    "messages": {"function", "custom", "bash", "text_editor", "computer", "memory", "wait"},
    "chat": {"function", "custom"},
    "responses": {
        "function",
        "custom",
        "namespace",
        "local_shell",
        "apply_patch",
        "computer",
        "computer_use",
    },
}
# Fields that only give the conversation or shape the reply. The last are OpenRouter's and local servers'.
_PLAIN_FIELDS = frozenset(
    """model messages input system instructions tools tool_choice parallel_tool_calls functions function_call
    max_tokens max_completion_tokens max_output_tokens stream stream_options stop stop_sequences truncation
    temperature top_p top_k seed frequency_penalty presence_penalty logit_bias logprobs top_logprobs
    thinking reasoning reasoning_effort verbosity text response_format output_config output_format include
    cache_control prompt_cache_key prompt_cache_options prompt_cache_retention context_management compaction
    store previous_response_id metadata client_metadata user safety_identifier inference_geo storage_routing
    provider usage transforms include_reasoning session_id
    min_p repetition_penalty repeat_penalty chat_template_kwargs enable_thinking keep_alive""".split()  # noqa: SIM905
)
# Other fields are harmless with these values. Any other multiplies the cost that was reserved.
_PLAIN_VALUES: dict[str, tuple[object, ...]] = {
    "n": (1,),
    "speed": ("standard",),
    "service_tier": ("auto", "default", "flex", "standard_only"),
}
# A reply without these would not be what was asked for. A stored prompt or conversation may bring tools.
_TOOL_FIELDS = (
    *("mcp_servers", "container", "web_search_options", "plugins", "search_parameters"),
    *("prompt", "conversation", "thread", "preset"),
)
_SEARCHING_MODEL = re.compile(r"\b(online|search|deep-research|sonar|compound)\b|@preset/", re.IGNORECASE)
_ADDRESS = re.compile(r"\s*[\w+.-]+:[/\\]")


def asked_for(path: str, request: Json, lane_model: str | None) -> set[str]:
    """Return the names of what the request asks the provider to fetch or run."""
    names = {field for field in _TOOL_FIELDS if request.get(field) not in (None, [])}
    if (model := request.get("model")) != lane_model and _SEARCHING_MODEL.search(str(model)):
        names.add("web_search")
    client_tools = _CLIENT_TOOLS[path.partition("/")[0]]
    for table in tables_in(request):
        names |= {name for tool in _tools_of(table) if (name := _provider_tool(tool, client_tools))}
        if any(_is_address(key.lower(), value) for key, value in table.items()):
            names.add("url")
    return names


def unknown_fields(request: Json) -> set[str]:
    """Return the fields that are not known to be harmless.

    They are left out and not refused, since programs gain new ones with each release, and work without them.
    """
    others = request.keys() - _PLAIN_FIELDS
    return {field for field in others if request[field] not in (None, *_PLAIN_VALUES.get(field, ()))}


def _tools_of(table: Json) -> Iterator[object]:
    match table.get("tools"):
        case [*tools]:
            yield from tools
        case {**changes}:  # the Responses API's `configuration_update`
            for verb, added in changes.items():
                if added and verb != "remove":
                    yield from added if isinstance(added, list) else [added]
    if table.get("type") == "tool_definition":  # in Anthropic's `tool_addition`
        yield table.get("definition")


def _provider_tool(tool: object, client_tools: Collection[str]) -> str | None:
    """Return the tool's kind, unless the agent's own program is what runs it."""
    match tool:
        case {"type": "shell", "environment": {"type": "local"}} | {
            "type": "tool_search",
            "execution": "client",
        }:
            return None
        case {"type": str(dated)}:
            kind = re.sub(r"(_preview)?(_[\d_]{8,})?$", "", dated)
        case {"input_schema": _}:  # Anthropic lets a program's own tool leave out its type
            kind = "custom"
        case _:
            kind = "untyped_tool"
    return None if kind in client_tools else kind


def _is_address(key: str, value: object) -> bool:
    """Return whether a field names an image or a file for the provider to fetch, and does not contain it."""
    if not isinstance(value, str) or not value or value.startswith("data:"):
        return False
    return key.endswith(("url", "uri")) or (key in ("file_data", "filedata") and bool(_ADDRESS.match(value)))
