"""Tool calls that a server has left in the reply's text, because it could not parse the model's format."""

import json
import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from engines.native.apis.contract import Api, Call, Reply

_LONGEST_TEXT = 1_000_000
_THINKING = re.compile(r"\A.*</think>", re.DOTALL)
_OPENING = re.compile(
    r"<tool_calls?>|<function_calls>|<function=|<invoke name=|\[TOOL_CALLS\]|<\|python_tag\|>|<\|tool_call\|>"
)
_JSON_AFTER_A_SENTENCE = re.compile(r'(?<=\.\n\n)\{\s*"name"')  # after a colon, it may be an example
_WRAPPERS = re.compile(
    r"(?:\s|[;,]|</?tool_calls?>|</?function_calls>|\[TOOL_CALLS\]|<\|(?:python_tag|tool_call|eom_id|eot_id)\|>"
    r"|</function>|```(?:json)?)*"
)
_NAMED_JSON = re.compile(r"(?:<function=([\w.-]+)>|([\w.-]+)(?:\[CALL_ID\]\w+)?(?:\[ARGS\])?)\s*(?=\{)")
# For each XML form: how a call starts, one argument, and how the call ends.
_XML_FORMS = (
    (r"<function=([\w.-]+)>", r"\s*<parameter=(\w+)>\n?(.*?)\n?</parameter>", r"\s*</function>"),
    (r'<invoke name="([\w.-]+)">', r'\s*<parameter name="(\w+)">(.*?)</parameter>', r"\s*</invoke>"),
    (
        r"([\w.-]+)(?=\s*<arg_key>)",
        r"\s*<arg_key>(\w+)</arg_key>\s*<arg_value>(.*?)</arg_value>",
        r"\s*</tool_call>",
    ),
)
_FENCED = re.compile(r"```(?:json|xml|tool_call)?\s*\n(.*)\n\s*```", re.DOTALL)
_OTHER_MARKS = re.compile(r"</tool_call>|<\|tool_calls?_|<.tool.calls?.begin|to=functions\.|```tool_code")
_DECODER = json.JSONDecoder(strict=False)


def with_calls_from_text(reply: Reply, tools: Collection[str], api: Api) -> Reply:
    """Return the reply with proper calls, if its text is plainly a call. Otherwise return it unchanged.

    It is plainly a call if it ends in tagged calls that start a sentence, or in a paragraph that is a call in
    JSON. A call that is quoted, explained or broken is not run.
    """
    if reply.calls or reply.truncated or len(reply.text) > _LONGEST_TEXT:
        return reply
    text = _THINKING.sub("", reply.text).strip()
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1].strip()
    prose = ""
    opening = _OPENING.search(text) or _JSON_AFTER_A_SENTENCE.search(text)
    if opening and not text.startswith(("{", "[{")):
        prose, text = text[: opening.start()], text[opening.start() :]
        is_quoted = prose.count("`") % 2 == 1
        if is_quoted or not re.search(r"(\A|[.:!\n])\s*\Z", prose[-200:]):
            return reply
    calls = _calls_in(text)
    is_tagged = _OPENING.match(text) is not None
    if not calls or not (is_tagged or all(call.name in tools for call in calls)):
        return reply
    return replace(reply, text=prose.strip(), calls=calls, messages=api.assistant(prose.strip(), calls))


def looks_like_a_call(text: str, tools: Collection[str]) -> bool:
    """Return whether the model seems to believe that it has called a tool with this text."""
    text = _THINKING.sub("", text)
    names = "|".join(map(re.escape, tools))
    in_json = rf"""["'](name|tool|function)["']\s*:\s*["']({names})["']"""
    in_python = rf"\A\s*\[?({names})\(\w+="
    return any(re.search(pattern, text) for pattern in (_OPENING, _OTHER_MARKS, in_json, in_python))


def _calls_in(text: str) -> tuple[Call, ...]:
    """Return the calls if the text holds nothing else, and none if any part of it cannot be read."""
    calls: list[Call] = []
    position = 0
    while True:
        wrappers = _WRAPPERS.match(text, position)
        position = wrappers.end() if wrappers else position
        if position == len(text):
            return tuple(calls)
        try:
            found, position = _xml_call(text, position) or _json_calls(text, position)
        except (ValueError, RecursionError):
            return ()
        calls += found


def _xml_call(text: str, position: int) -> tuple[list[Call], int] | None:
    for start_pattern, argument_pattern, end_pattern in _XML_FORMS:
        if not (start := re.compile(start_pattern).match(text, position)):
            continue
        arguments = {}
        end = start.end()
        while argument := re.compile(argument_pattern, re.DOTALL).match(text, end):
            arguments[argument[1]] = argument[2]
            end = argument.end()
        if closing := re.compile(end_pattern).match(text, end):
            return [Call.read(None, start[1], arguments)], closing.end()
    return None


def _json_calls(text: str, position: int) -> tuple[list[Call], int]:
    if named := _NAMED_JSON.match(text, position):
        arguments, end = _DECODER.raw_decode(text, named.end())
        return [Call.read(None, named[1] or named[2], arguments)], end
    value, end = _DECODER.raw_decode(text, position)
    return [_json_call(entry) for entry in (value if isinstance(value, list) else [value])], end


def _json_call(value: Any) -> Call:
    match value:
        case {"function": dict(inner)}:
            return _json_call(inner)
        case {"name": str(name), "arguments": arguments} | {"name": str(name), "parameters": arguments} if (
            "description" not in value  # with one, it is a tool's definition
        ):
            return Call.read(None, name, arguments)
        case {"name": str(name)} if len(value) == 1:
            return Call.read(None, name, {})
    raise ValueError("it is not a call")
