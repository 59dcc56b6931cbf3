"""A failed command's output, and one thing that the command may have lacked."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from dispatcher.config import Project
from dispatcher.system.environment import child_environment
from dispatcher.workspace.workspace import Workspace

Key = Literal["copy", "readable", "writable", "network", "inherit_env", "pass_env", "env"]
_QUOTED = re.compile(r"""(?<!\w)['"`]([^'"`\n]{1,300})['"`]""")
_BARE_PATH = re.compile(r"(?<![\w.@+~/-])(?!//)[\w.@+~/-]+")


@dataclass(frozen=True)
class Cause:
    key: Key
    entry: str  # what the setting has to gain. For `env` it is NAME=value
    reason: str  # a sentence
    clue: str = ""  # the text of the output that points to it. With none, it is a guess
    may_try: bool = True  # False if a command that had it could reach or change something outside the sandbox
    folder: Path | None = None  # for `copy`, where the entry is


@dataclass(frozen=True)
class Failure:
    workspace: Workspace
    output: str

    @property
    def project(self) -> Project:
        return self.workspace.mirror.project

    @cached_property
    def environment(self) -> dict[str, str]:
        return child_environment(self.project)

    @cached_property
    def words(self) -> list[str]:
        return list(dict.fromkeys(re.findall(r"\w+", self.output)))

    def missing_variables(self) -> dict[str, str]:
        """Return each word that may name a variable which the command lacked, by that variable's name.

        A library of settings may say "database_url" for DATABASE_URL.
        """
        names = {word.upper() if "_" in word else word: word for word in self.words}
        return {name: word for name, word in names.items() if name.isupper() and name not in self.environment}


def path_names(text: str) -> list[str]:
    """Return whatever may be a path: each quoted text, and each word with a dot or a slash in it."""
    bare = (word.rstrip(".") for word in _BARE_PATH.findall(text))
    names = (*_QUOTED.findall(text), *(word for word in bare if "." in word or "/" in word))
    return [name for name in dict.fromkeys(names) if "\0" not in name and len(name) <= 300]
