"""The tracked files of the folder that `init` was run in."""

import json
import os
import posixpath
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

_LARGEST_BYTES = 20 * 2**20


@dataclass(frozen=True)
class ProjectFiles:
    """A name is relative to `workdir`, and one that starts with a slash to the repository's top.

    A file that is missing or malformed reads as an empty one. The trial shows what its own tool makes of it.
    """

    root: Path
    tracked: frozenset[str]  # from the repository's top
    workdir: str = ""

    @cached_property
    def names(self) -> list[str]:
        """Those in `workdir`, in order."""
        prefix = f"{self.workdir}/" if self.workdir else ""
        return sorted(path.removeprefix(prefix) for path in self.tracked if path.startswith(prefix))

    def at(self, folder: str) -> "ProjectFiles":
        """Return those of another folder, which is named from the repository's top."""
        return self if folder == self.workdir else replace(self, workdir=folder)

    def path(self, name: str) -> str:
        """Return the name as a path from the repository's top."""
        return posixpath.normpath(posixpath.join("/", self.workdir, name)).lstrip("/")

    def has(self, *names: str) -> bool:
        return any(self.path(name) in self.tracked for name in names)

    def is_executable(self, name: str) -> bool:
        return os.access(self.root / self.path(name), os.X_OK)

    def matching(self, *patterns: str) -> list[str]:
        """Return the names that match any pattern. A `*` does not match a slash."""
        return [
            name
            for pattern in patterns
            for name in (sorted(f"/{path}" for path in self.tracked) if pattern[0] == "/" else self.names)
            if name.count("/") == pattern.count("/") and fnmatchcase(name, pattern)
        ]

    def nearest(self, *names: str) -> str | None:
        """Return one of the names in `workdir` or above it, where a workspace has its lock file."""
        folder = PurePosixPath("/", self.workdir)
        places = (str(each / name) for each in (folder, *folder.parents) for name in names)
        return next(filter(self.has, places), None)

    def text(self, name: str | None) -> str:
        path = self.root / self.path(name) if name and self.has(name) else None
        if not (path and path.is_file() and path.resolve().is_relative_to(self.root.resolve())):
            return ""
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(_LARGEST_BYTES)

    def toml(self, name: str | None) -> "Table":
        return self._parsed(name, tomllib.loads)

    def json(self, name: str | None) -> "Table":
        return self._parsed(name, json.loads)

    def yaml(self, name: str | None) -> "Table":
        """Every value is text, so that the version 3.10 is not the number 3.1, nor the key `on` true."""
        return self._parsed(name, lambda text: yaml.load(text, yaml.BaseLoader))

    def _parsed(self, name: str | None, parse: Callable[[str], object]) -> "Table":
        try:
            return Table.of(parse(self.text(name)))
        except (ValueError, RecursionError, yaml.YAMLError):
            return Table()


class Table(dict[str, Any]):
    """A parsed table, whose accessors give an empty value for a key that is missing or of another type."""

    @classmethod
    def of(cls, value: object) -> "Table":
        return cls(value) if isinstance(value, dict) else cls()

    def table(self, *keys: str) -> "Table":
        return Table.of(self.get(keys[0])).table(*keys[1:]) if keys else self

    def tables(self, key: str) -> list["Table"]:
        value = self.get(key)
        return [Table(each) for each in value if isinstance(each, dict)] if isinstance(value, list) else []

    def text(self, key: str) -> str:
        value = self.get(key)
        return value if isinstance(value, str) else ""

    def texts(self, key: str) -> list[str]:
        """Return the texts of a list. One text by itself counts as a list."""
        value = self.get(key)
        return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)]
