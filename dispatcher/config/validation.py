"""Turning a validation error into a sentence that names the setting and the fix."""

import difflib
import functools
from collections.abc import Iterable, Mapping
from importlib.metadata import EntryPoints, entry_points
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from dispatcher.errors import UsageError

M = TypeVar("M", bound=BaseModel)


def validated(
    model: type[M],
    table: Mapping[str, Any],
    where: str,
    also_known: Iterable[str] = (),
    *,
    folder: Path | None = None,
) -> M:
    """Build `model` from one TOML table. `where` is the table's dotted name, empty for the top level.

    Each `ConfigPath` is made absolute from `folder`, if that is given.
    """
    keys = [field.alias or name for name, field in model.model_fields.items()]
    known = [*keys, *also_known]
    prefix = f"{where}." if where else ""
    if unknown := [key for key in table if key not in keys]:
        raise UsageError(f"{prefix}{unknown[0]} is not a setting. {suggestion(unknown[0], known)}")
    try:
        return model.model_validate(dict(table), context=folder)
    except ValidationError as error:
        raise UsageError("; ".join(_sentence(prefix, detail) for detail in error.errors())) from None


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the choice closest to a mistyped word, or else lists them all."""
    names = sorted(choices)
    if close := difflib.get_close_matches(word.lower(), names, n=1, cutoff=0.7):
        return f"Did you mean {close[0]}?"
    return f"Choose from: {', '.join(names)}." if names else "There are none to choose from."


@functools.cache
def _installed(group: str) -> EntryPoints:
    """Return a group's entry points. They are cached, since a look-up reads every package's metadata."""
    return entry_points(group=group)


def load_plugin(group: str, name: str, setting: str) -> Any:
    """Return the class that is installed as `name` in an entry point group. Errors name `setting`."""
    installed = _installed(group)
    if name not in installed.names:
        raise UsageError(f"{setting}: {name!r} is not installed. {suggestion(name, installed.names)}")
    try:
        return installed[name].load()
    except ImportError as error:
        raise UsageError(f"{setting}: {name!r} is installed but cannot be loaded: {error}") from None


def _sentence(prefix: str, detail: ErrorDetails) -> str:
    """Describe one error. The value is left out, since it may be a secret pasted in the wrong place."""
    setting = (prefix + ".".join(str(part) for part in detail["loc"])).rstrip(".")
    match detail["type"]:
        case "missing":
            return f"{setting} is required: add it"
        case "extra_forbidden":
            return f"{setting} is not a setting"
        case "string_pattern_mismatch" if setting.endswith("repo"):
            return f'{setting} must be of the form "owner/name"'
        case "tuple_type":
            return f'{setting} must be a list, such as ["one", "two"]'
        case "too_short":
            return f"{setting} must not be empty"
        case _:
            return (
                f"{setting}: {detail['msg'].removeprefix('Value error, ').replace('Input should', 'should')}"
            )
