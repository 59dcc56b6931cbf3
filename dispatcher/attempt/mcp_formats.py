"""An MCP server's tools and results, in the form that a model's provider takes.

MCP allows more than providers do, and a provider refuses the whole request for one tool that it dislikes.
"""

import contextlib
import hashlib
import json
import re
from collections.abc import Container
from typing import Any

from mcp import types

from dispatcher.domain.text import clip
from dispatcher.system.redact import Redactor
from engines.contract import ToolSpec

_LONGEST_NAME = 51  # providers take 64 characters, and Claude Code puts 13 in front
_LONGEST_DESCRIPTION = 2_000
_COMBINATIONS = "allOf", "anyOf", "oneOf"
_REFUSED_AT_THE_TOP = *_COMBINATIONS, "enum", "not"

Schema = dict[str, Any]


def tool_spec(server: str, tool: types.Tool, taken: Container[str], redact: Redactor) -> ToolSpec:
    """Return what a model is told of a tool, under a name that is not among `taken`."""
    schema = _cleaned(tool.input_schema, redact)
    description = clip(redact(tool.description or tool.name), _LONGEST_DESCRIPTION)
    if rules := {key: schema[key] for key in _REFUSED_AT_THE_TOP if key in schema}:
        description += f"\n\nThe arguments must also match: {clip(json.dumps(rules), _LONGEST_DESCRIPTION)}"
    plain = {key: value for key, value in schema.items() if key not in rules}
    name = _name(f"{server}__{tool.name}", taken)
    return ToolSpec(name, description, plain | {"properties": _properties(schema)})


def _name(full_name: str, taken: Container[str]) -> str:
    """Keep the start of a long name, which is the server's: Gemini refuses one that starts with a digit."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", full_name)
    if len(name) <= _LONGEST_NAME and name not in taken:
        return name
    suffix = f"_{hashlib.sha256(full_name.encode()).hexdigest()[:6]}"
    return name[: _LONGEST_NAME - len(suffix)] + suffix


def _cleaned(part: Any, redact: Redactor) -> Any:
    """Return a schema without secrets, and with the `items` that OpenAI requires of each array."""
    match part:
        case str():
            return redact(part)
        case list():
            return [_cleaned(each, redact) for each in part]
        case dict():
            kind = part.get("type")
            is_array = "array" in (kind if isinstance(kind, list) else [kind])
            cleaned = {key: _cleaned(each, redact) for key, each in part.items()}
            return {"items": {}} | cleaned if is_array else cleaned
    return part


def _properties(schema: Schema) -> Schema:
    """Return a schema's own properties, and those of the schemas that it combines."""
    forms: dict[str, list[Schema]] = {}
    for part in (each for key in _COMBINATIONS for each in schema.get(key) or ()):
        for name, form in _properties_of(part, schema).items():
            if form not in forms.setdefault(name, []):
                forms[name].append(form)
    merged = {name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in forms.items()}
    return merged | _properties_of(schema, schema)


def _properties_of(part: object, whole: Schema) -> Schema:
    """Return the properties of one part of a schema, or of the definition that it refers to."""
    match part:
        case {"$ref": str(reference)} if found := re.fullmatch(r"#/(\$defs|definitions)/(.+)", reference):
            part = whole.get(found[1], {}).get(found[2])
    match part:
        case {"properties": dict(properties)}:
            return properties
    return {}


def result_text(result: types.CallToolResult) -> str:
    """Return a result's text, and its structured content unless the text already has all of its values.

    A server should repeat that content as text, but some give only a summary, such as "Found 3 issues".
    """
    text = "\n".join(map(_text_of, result.content))
    data = result.structured_content
    if data is None or (text and _words(data) <= _words(_parsed(text))):
        return text
    return f"{text}\n{json.dumps(data, ensure_ascii=False)}".lstrip("\n")


def _text_of(block: types.ContentBlock) -> str:
    match block:
        case (
            types.TextContent(text=text)
            | types.EmbeddedResource(resource=types.TextResourceContents(text=text))
        ):
            return text
        case types.ResourceLink(uri=uri):
            return str(uri)
    return f"[The result has a part of type {block.type}, which is not passed on.]"


def _parsed(text: str) -> list[object]:
    """Return the text, along with its value if it is JSON, whose escapes would hide some words."""
    with contextlib.suppress(ValueError):
        return [text, json.loads(text)]
    return [text]


def _words(value: object) -> set[str]:
    match value:
        case None:
            return set()
        case dict():
            return _words(list(value.values()))
        case list():
            return {word for each in value for word in _words(each)}
    return set(re.findall(r"\w+", str(value).lower()))
