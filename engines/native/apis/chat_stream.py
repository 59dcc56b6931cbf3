"""Putting a streamed Chat Completion back together. Servers differ in how they cut it up."""

from collections.abc import Iterator
from typing import Any

from engines.native.apis.contract import StreamCutShort
from engines.transport import END_OF_STREAM, Json

_TEXTS = "content", "refusal", "reasoning", "reasoning_content"
_REASONING_LISTS = "reasoning_details", "thinking_blocks"
_REASONING_TEXTS = "text", "summary", "thinking"


def assemble(chunks: Iterator[Json]) -> Json:
    """Return the completion that the chunks add up to, or the first chunk that holds an error."""
    message: Json = {}
    finish_reason = None
    has_ended = False
    for chunk in chunks:
        if chunk.get("type") == END_OF_STREAM:
            has_ended = True
            break
        match chunk:
            case {"error": error} | {"choices": [{"error": error}, *_]} if error:
                return {"error": error}
            case {"choices": [dict(choice), *_]}:
                finish_reason = choice.get("finish_reason") or finish_reason
                _extend(message, choice.get("delta") or {})
    if not (has_ended or finish_reason):
        raise StreamCutShort
    return {"choices": [{"message": message, "finish_reason": finish_reason}]}


def text_of(content: Any) -> str:
    """Return the text of a message's content, which some servers give as a list of parts."""
    if isinstance(content, list):
        return "".join(str(part.get("text") or "") for part in content if isinstance(part, dict))
    return str(content or "")


def _extend(message: Json, delta: Json) -> None:
    for field, piece in delta.items():
        if piece is None:
            continue
        if field in _TEXTS:
            message[field] = message.get(field, "") + text_of(piece)
        elif field in _REASONING_LISTS:
            for fragment in piece:
                _extend_reasoning(message.setdefault(field, []), fragment)
        elif field == "tool_calls":
            for fragment in piece:
                _extend_calls(message.setdefault(field, []), fragment)
        else:
            message[field] = piece


def _extend_reasoning(blocks: list[Json], fragment: Json) -> None:
    """Add a fragment to its block. A block arrives as text pieces and then a signature, and needs all."""
    last = blocks[-1] if blocks else {}
    is_same_block = all(last.get(key) == fragment.get(key) for key in ("type", "index"))
    if not blocks or not is_same_block or last.get("signature") or "data" in fragment:
        blocks.append(dict(fragment))
        return
    for key, piece in fragment.items():
        if piece:
            last[key] = (last.get(key) or "") + piece if key in _REASONING_TEXTS else piece


def _extend_calls(calls: list[Json], fragment: Json) -> None:
    """Add a fragment to its tool call.

    Some servers give every call the index 0, or none. Then a new id or a new name starts a new call.
    """
    function = fragment.get("function") or {}
    call = next((call for call in reversed(calls) if call.get("index") == fragment.get("index")), None)
    if call is None or _starts_another(call, fragment, function):
        calls.append({**fragment, "function": dict(function)})
        return
    so_far = call["function"].get("arguments")
    piece = function.get("arguments")
    if piece:
        call["function"]["arguments"] = (so_far or "") + piece if isinstance(piece, str) else piece
    call["function"]["name"] = call["function"].get("name") or function.get("name")
    call |= {key: value for key, value in fragment.items() if value and not call.get(key)}


def _starts_another(call: Json, fragment: Json, function: Json) -> bool:
    if not (function.get("name") and call["function"].get("name")):
        return False
    if fragment.get("id") and call.get("id"):
        return bool(fragment["id"] != call["id"])
    arguments = call["function"].get("arguments")
    return isinstance(arguments, dict) or str(arguments).rstrip().endswith("}")
