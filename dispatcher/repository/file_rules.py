"""The maintainer's rules for turning files into blobs and back: filters, line endings and ignore patterns.

They are read before an engine starts and stored in the mirror, so nothing that it writes can change them.
"""

import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Self
from uuid import uuid4

from dispatcher.errors import DispatcherError
from dispatcher.repository.git import Git, config_text
from dispatcher.repository.user_settings import Setting, UserSettings

ATTRIBUTE_FILES = ":(glob)**/.gitattributes"
# In the order of FileRules' fields. Git reads the last two by itself.
_FILES = "info/user-config", "info/user-attributes", "info/attributes", "info/exclude"
_LINE_ENDINGS = "core.autocrlf", "core.eol"
_ENCRYPTS = re.compile(r"crypt|secret|sops|vault|strongbox|gpg|openssl|(?<![a-z])age(?![a-z])", re.IGNORECASE)


class UnusableFilter(DispatcherError):
    """The project names a filter that cannot be applied, and leaving it out could publish a secret."""


@dataclass(frozen=True)
class FileRules:
    """The text of the four files that hold the rules: a git config, two of attributes, and ignores."""

    config: str
    home_attributes: str
    clone_attributes: str
    ignore: str

    @classmethod
    def of(cls, user: UserSettings, attributes: Iterable[str], is_exposed: Callable[[Setting], bool]) -> Self:
        """Collect the rules from the user's settings and the project's attributes. Raises `UnusableFilter`.

        `is_exposed` says whether an engine could have written a setting.
        """
        home, clone = user.home_rules("attributes"), user.clone_rules("attributes")
        named = filters_named_in([*attributes, home, clone]) - {"lfs"}
        for name in sorted(named):
            _check_filter(user, name, is_exposed)
        settings = [(key, user.config[key].value) for key in _LINE_ENDINGS if key in user.config]
        for name, keys in user.filters.items():
            if name != "lfs" and not _exposed(keys, is_exposed):
                settings += _filter_settings(user, name, keys)
        ignore = user.home_rules("ignore") + user.clone_rules("exclude")
        return cls(config_text(settings), home, clone, ignore)

    @classmethod
    def stored_in(cls, mirror: Path) -> Self:
        files = (mirror / name for name in _FILES)
        return cls(*(os.fsdecode(file.read_bytes()) if file.exists() else "" for file in files))

    def store_in(self, mirror: Path) -> None:
        if self == self.stored_in(mirror):
            return
        (mirror / "info").mkdir(exist_ok=True)
        for name, text in zip(_FILES, astuple(self), strict=True):
            draft = mirror / f"{name}.{uuid4().hex}"
            draft.write_bytes(os.fsencode(text))
            draft.replace(mirror / name)

    @property
    def has_filters(self) -> bool:
        return "[filter " in self.config

    @property
    def converts_files(self) -> bool:
        return bool(self.config or self.home_attributes or self.clone_attributes)


def settings_for_rules(mirror: Path) -> dict[str, str]:
    """Return the settings with which git follows the rules that are stored in a mirror."""
    return {"include.path": str(mirror / _FILES[0]), "core.attributesFile": str(mirror / _FILES[1])}


def required_filters(git: Git) -> set[str]:
    listing = git.answer("config", "--type=bool", "--get-regexp", r"^filter\..*\.required$")[1]
    return set(re.findall(r"^filter\.(.+)\.required true$", listing, re.MULTILINE))


@functools.lru_cache(maxsize=16)
def attribute_files(mirror: Path, commit: str) -> Mapping[str, str]:
    """Return the text of each .gitattributes file of the commit, by its path."""
    lines = Git(mirror).answer("grep", "--null", "--text", "-e", "", commit, "--", ATTRIBUTE_FILES)[1]
    files: dict[str, str] = {}
    for path, line in re.findall(r"[^:]*:([^\0]*)\0([^\n]*)\n?", lines):
        files[path] = f"{files.get(path, '')}{line}\n"
    return files


def filters_named_in(texts: Iterable[str]) -> set[str]:
    lines = (line for text in texts for line in text.split("\n") if not line.lstrip().startswith("#"))
    return {name for line in lines for name in re.findall(r"\sfilter=(\S+)", line)}


def _check_filter(user: UserSettings, name: str, is_exposed: Callable[[Setting], bool]) -> None:
    """Raise `UnusableFilter` if an engine could have written the filter, or a needed one is undefined."""
    keys = user.filters.get(name, {})
    uses = f"the project's attributes name the filter {name}"
    if exposed := _exposed(keys, is_exposed):
        raise UnusableFilter(
            f"{uses}, which is defined in {exposed[0].file}. An engine could write that file, so the "
            "filter is not run from there. Define it in your clone's own git config, or keep engines out "
            "with the sandbox"
        )
    if keys:
        return
    opt_out = f"If you do not use it, say so with `git config --global filter.{name}.required false`"
    if not user.clone:
        raise UnusableFilter(
            f"{uses}, and no clone of yours is known that defines it, so files could be pushed unfiltered. "
            f"Set the project's `checkout` to your clone. {opt_out}"
        )
    if _ENCRYPTS.search(name):
        raise UnusableFilter(
            f"{uses}, which is not defined in {user.clone.root}, so files could be pushed in the clear. "
            f"Unlock that clone. {opt_out}"
        )


def _exposed(keys: dict[str, Setting], is_exposed: Callable[[Setting], bool]) -> list[Setting]:
    """Return those of a filter's commands that an engine could have written."""
    return [setting for key, setting in keys.items() if key != "required" and is_exposed(setting)]


def _filter_settings(user: UserSettings, name: str, keys: dict[str, Setting]) -> Iterator[tuple[str, str]]:
    for key, setting in keys.items():
        value = setting.value
        if key != "required" and value:
            value = user.in_clone(value, has_placeholders=key != "process")
        yield f"filter.{name}.{key}", value
