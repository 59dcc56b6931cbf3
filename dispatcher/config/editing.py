"""Changing a project's settings in the config file, whose comments and layout stay as they are."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Comment, Item, Table, Whitespace

from dispatcher.errors import UsageError

_BOM = "\ufeff"


def as_toml(settings: Mapping[str, Any]) -> str:
    """Return the lines that `update_project` writes for these settings."""
    return "".join(f"{key} = {toml_item(value).as_string()}\n" for key, value in settings.items())


def update_project(path: Path, name: str, settings: Mapping[str, Any]) -> None:
    """Write the settings into a project's table, all or none. `env` keeps its other entries."""
    path = path.resolve()  # a link to the file stays a link
    try:
        text = path.read_bytes().decode()
        document = tomlkit.parse(re.sub(r"\r\n?", "\n", text.removeprefix(_BOM)))
        projects = document.setdefault(_as_spelt(document, "projects"), tomlkit.table(is_super_table=True))
        _update(projects.setdefault(name, {}), settings)
        edited = tomlkit.dumps(document).replace("\n", "\r\n" if "\r\n" in text else "\n")
        _replace(path, _BOM + edited if text.startswith(_BOM) else edited)
    except (OSError, UnicodeDecodeError, TOMLKitError) as error:
        raise UsageError(f"{path} could not be changed, and is as it was: {error}") from None


def _update(table: Any, settings: Mapping[str, Any]) -> None:
    """A new key goes before the comments that end the table, since those may introduce the next one."""
    body = table.value.body if isinstance(table, Table) else []
    ending = []
    while body and isinstance(body[-1][1], Comment | Whitespace):
        ending.append(body.pop())
    for name, value in settings.items():
        key = _as_spelt(table, name)
        if isinstance(value, dict) and key in table:
            table[key].update(value)
        else:
            table[key] = toml_item(value)
    body.extend(reversed(ending))


def _as_spelt(table: Mapping[str, Any], key: str) -> str:
    return next((each for each in table if each.lower() == key), key)


def toml_item(value: Any) -> Item:
    """A command is quoted so that it needs no escapes, and so reads as it runs, wherever TOML allows that."""
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update(value)
        return table
    if (
        isinstance(value, str)
        and re.search(r'["\\\n]', value)
        and not re.search(r"'''|\A\n|[\0-\x08\x0b-\x1f\x7f]", value)
    ):
        return tomlkit.string(value, literal=True, multiline=bool(re.search(r"['\n]", value)))
    item: Item = tomlkit.item(value)
    return item


def _replace(path: Path, text: str) -> None:
    draft = path.with_name(f".{path.name}.new")
    try:
        with draft.open("wb") as file:
            shutil.copymode(path, draft)
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
