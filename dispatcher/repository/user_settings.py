"""The maintainer's own git settings: those of their clone, their home and the system."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import platformdirs

from dispatcher.config import Project
from dispatcher.config.checkouts import CheckoutPaths, checkout_at
from dispatcher.config.repository_urls import repository_key
from dispatcher.repository.git import OWN_VARIABLES, Git
from dispatcher.repository.local_repository import repository_around

_MERGE_KEYS = re.compile(
    r"merge\.(.+\.(driver|recursive|name)|default|renormalize|renames|renamelimit|directoryrenames)"
    r"|diff\.(renames|renamelimit)"
)
# A word of a command that may be a relative path, with any quotes round it.
_PATH = re.compile(r"""(?<![^\s=])(['"]?)([\w-]*[./][\w./-]+)\1(?![^\s;&|)])""")
# Goes from the clone to a folder of links to all its files, but for %f: that holds what git has to filter.
# A filter that opened %f in the clone would read the maintainer's file in place of the engine's.
_IN_VIEW_OF_CLONE = """\
from=$PWD rest=%f; view=$(mktemp -d) || exit; trap 'rm -rf "$view"' EXIT; cd "$view" || exit
while name=${rest%%%%/*}; do
    if [ -d "$from" ]; then find "$from/" -mindepth 1 -maxdepth 1 -exec ln -st . {} + || exit; fi
    rm -f "./$name" || exit
    [ "$name" = "$rest" ] && break
    mkdir "./$name" && cd "./$name" || exit
    from=$from/$name rest=${rest#*/}
done
cat > "./$name" && exec < "./$name" && cd "$view" || exit
"""


@dataclass(frozen=True)
class Setting:
    value: str
    file: Path | None  # None if it came from the environment
    is_in_clone: bool


@dataclass(frozen=True)
class UserSettings:
    git: Git  # `as_user` on this has these settings
    clone: CheckoutPaths | None  # None unless a clone with files in it is known
    config: Mapping[str, Setting]

    @classmethod
    def read(cls, project: Project, mirror: Path) -> Self:
        """Read the settings. With no repository on this machine, only the home's and system's apply."""
        paths = _clone_of(project) or project.local_paths
        clone = paths if paths and paths.root != paths.git_dir else None
        git = Git(paths.git_dir if paths else mirror, clone.root if clone else None)
        fields = git.as_user("config", "--list", "-z", "--show-scope", "--show-origin").split("\0")
        config = {}
        for scope, origin, entry in zip(fields[::3], fields[1::3], fields[2::3], strict=False):
            key, has_value, value = entry.partition("\n")
            file = Path(origin.removeprefix("file:")) if origin.startswith("file:") else None
            config[key] = Setting(value if has_value else "true", file, scope in ("local", "worktree"))
        return cls(git, clone, config)

    def get(self, key: str) -> str | None:
        """Return a setting's value. Give the section and the name in lower case, as git lists them."""
        return self.config[key].value if key in self.config else None

    def is_on(self, key: str) -> bool:
        return (self.get(key) or "false").lower() not in ("false", "no", "off", "0")

    @property
    def remotes(self) -> list[str]:
        return [match[1] for key in self.config if (match := re.fullmatch(r"remote\.(.+)\.url", key))]

    @property
    def filters(self) -> dict[str, dict[str, Setting]]:
        """Each filter's settings, by its name."""
        filters: dict[str, dict[str, Setting]] = {}
        for key, setting in self.config.items():
            if match := re.fullmatch(r"filter\.(.+)\.(clean|smudge|process|required)", key):
                filters.setdefault(match[1], {})[match[2]] = setting
        return filters

    @property
    def merging(self) -> Iterator[tuple[str, str]]:
        """The settings that affect the result of a merge."""
        for key, setting in self.config.items():
            if key.endswith(".driver") and _MERGE_KEYS.fullmatch(key):
                yield key, self._merge_driver(setting.value)
            elif _MERGE_KEYS.fullmatch(key):
                yield key, setting.value

    def in_clone(self, command: str, *, has_placeholders: bool = True) -> str:
        """Wrap a filter, so that it runs where the maintainer's own git would run it.

        It finds its keys there, and a script that it names is the maintainer's copy and never an engine's.
        """
        folder = shlex.quote(str(self.clone.root if self.clone else os.sep))
        if has_placeholders:
            folder = folder.replace("%", "%%")
        if has_placeholders and "%f" in command:
            command = f"{_IN_VIEW_OF_CLONE}({command}\n)"
        return f"unset {' '.join(OWN_VARIABLES)}; cd {folder} || exit; {command}"

    def _merge_driver(self, command: str) -> str:
        """Wrap a merge driver. It may write files, so it runs in a scratch folder.

        The scripts and keys that it names are taken from the clone.
        """

        def in_clone(word: re.Match[str]) -> str:
            file = self.clone.root / word[2] if self.clone else None
            return shlex.quote(str(file)).replace("%", "%%") if file and file.is_file() else word[0]

        git_dir = shlex.quote(str(self.git.git_dir)).replace("%", "%%")
        start = f"exec >&2; unset {' '.join(OWN_VARIABLES)}; export GIT_DIR={git_dir} GIT_WORK_TREE=."
        return f'{start} GIT_INDEX_FILE="$PWD/../index"; {_PATH.sub(in_clone, command)}'

    def home_rules(self, name: str) -> str:
        """Return the text of the user's `attributes` or `ignore` file."""
        configured = self.get("core.attributesfile" if name == "attributes" else "core.excludesfile")
        default = platformdirs.user_config_path("git") / name
        file = default if configured is None else Path(os.path.expanduser(configured))  # noqa: PTH111
        return _rules((self.git.work_tree or self.git.git_dir) / file)

    def clone_rules(self, name: str) -> str:
        """Return the text of the clone's `info/attributes` or `info/exclude`."""
        return _rules(self.clone.common_dir / "info" / name) if self.clone else ""


def _clone_of(project: Project) -> CheckoutPaths | None:
    """Return the maintainer's clone of the project, if one is known.

    That is the configured `checkout`, else `repo` itself, else the checkout around the config if it is a
    clone of `repo`.
    """
    if project.checkout:
        return checkout_at(project.checkout)
    if (own := project.local_paths) and own.root != own.git_dir:
        return own
    around = repository_around(project.copy_from) if project.copy_from.is_dir() else None
    if not around or around.root.stat().st_uid != os.geteuid():  # another user's settings are not to be run
        return None
    keys = {repository_key(remote.url) for remote in around.remotes()}
    return around.paths if repository_key(project.repo) in keys else None


def _rules(file: Path) -> str:
    """Return a file's text without its comments, so that a file with no rule in it is empty."""
    is_readable = os.access(file, os.R_OK) and file.is_file()
    text = file.read_text("utf-8-sig", "surrogateescape") if is_readable else ""
    return "".join(f"{line}\n" for line in text.split("\n") if line.strip() and not line.startswith("#"))
