"""Checks a request body against the types of the official `openai` and `anthropic` SDKs.

Those are TypedDicts, which pydantic would check only in part: it reads an `Iterable` lazily, and passes over
keys that it does not know. A real API refuses such keys.
"""

import collections.abc
import functools
import types
from typing import Annotated, Any, Literal, NotRequired, Required, Union, get_args, get_origin

from anthropic.types import message_create_params as messages
from openai.types.chat import completion_create_params as chat
from openai.types.responses import response_create_params as responses
from typing_extensions import get_type_hints, is_typeddict

REQUEST_TYPES = {
    "/v1/chat/completions": chat.CompletionCreateParamsStreaming | chat.CompletionCreateParamsNonStreaming,
    "/v1/messages": messages.MessageCreateParamsStreaming | messages.MessageCreateParamsNonStreaming,
    "/v1/responses": responses.ResponseCreateParamsStreaming | responses.ResponseCreateParamsNonStreaming,
}


def mismatch(value, kind, extensions=(), path="body"):
    """Return where the value first departs from the type, or None. Keys in `extensions` may be anywhere."""
    origin, arguments = get_origin(kind), get_args(kind)
    if kind in (Any, object):
        return None
    if origin in (Annotated, Required, NotRequired):
        return mismatch(value, arguments[0], extensions, path)
    if origin in (Union, types.UnionType):
        found = []
        for option in arguments:
            found.append(mismatch(value, option, extensions, path))
            if found[-1] is None:
                return None
        return max(found, key=lambda text: text.partition(" ")[0].count("."))  # the option that got furthest
    if is_typeddict(kind):
        return _table_mismatch(value, kind, extensions, path)
    if origin is dict:
        is_right = isinstance(value, dict)
        parts = (
            {key: mismatch(value[key], arguments[1], extensions, f"{path}.{key}") for key in value}
            if is_right
            else {}
        )
    elif origin in (list, collections.abc.Iterable, collections.abc.Sequence) or "SequenceNotStr" in str(
        origin
    ):
        is_right = isinstance(value, list)
        parts = (
            {n: mismatch(v, arguments[0], extensions, f"{path}.{n}") for n, v in enumerate(value)}
            if is_right
            else {}
        )
    else:
        parts = {}
        is_right = (
            value in arguments
            if origin is Literal
            else type(value) is kind or (kind, type(value)) == (float, int)
        )
    return next(filter(None, parts.values()), None) if is_right else f"{path} has the wrong type or value"


def _table_mismatch(value, kind, extensions, path):
    if not isinstance(value, dict):
        return f"{path} is not an object"
    fields, required = _fields(kind)
    if missing := required - value.keys():
        return f"{path} lacks {sorted(missing)}"
    if unknown := value.keys() - fields.keys() - set(extensions):
        return f"{path} has the unknown keys {sorted(unknown)}"
    found = (mismatch(value[key], fields[key], extensions, f"{path}.{key}") for key in value if key in fields)
    return next(filter(None, found), None)


@functools.cache
def _fields(kind):
    fields = get_type_hints(kind, include_extras=True)
    return fields, {name for name, field in fields.items() if get_origin(field) is Required}
