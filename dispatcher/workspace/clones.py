"""Finding what would lead a command to the maintainer's clone of the project, in place of its checkout.

A maintainer's shell often has their clone installed: in editable mode, with `npm link`, or on a search
path. A gate that inherits that would test the clone, whatever the engine has changed.
"""

import contextlib
import functools
import glob
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, takewhile
from pathlib import Path
from string import Template
from typing import Self
from urllib.parse import unquote, urlsplit

from dispatcher.config.checkouts import CheckoutPaths, checkout_around
from dispatcher.config.repository_urls import repository_key
from dispatcher.repository.local_repository import LocalRepository
from dispatcher.repository.mirror import Mirror

_SEARCH_PATH = re.compile(r"\w*PATH|PERL5LIB|RUBYLIB")
_NAMED_FOLDER = re.compile(r"""(?<![\w.:/})-])(~?/[^\s'";&|:)]*bin)\b""")
# From the parent of a folder of programs. The last two are for the shims of pyenv, asdf and mise.
_PYTHON_PREFIXES = "", "local/", "versions/*/", "installs/python/*/"

_Install = tuple[Path, Path, bool]  # a link or a file, the folder that it names, and whether that was copied


@dataclass(frozen=True)
class Lead:
    """One way in which a command could reach the code in a clone."""

    clone: Path
    folder: Path  # on a search path, or named by the command
    install: Path | None  # the link or the file through which the folder leads there. None if it lies there
    is_named: bool  # by the command, so no change to a variable takes it away
    is_copy: bool  # the install has a copy of the clone's code, as after `pip install .`


@dataclass(frozen=True)
class Clones:
    known: tuple[Path, ...]
    leads: tuple[Lead, ...]

    @classmethod
    def find(cls, mirror: Mirror, environment: Mapping[str, str], scripts: Iterable[str]) -> Self:
        """Look at the search paths and at the folders that the scripts name. No program there is run."""
        home = Path(environment.get("HOME") or Path.home())
        searched = [Path(entry) for _, entries in _search_paths(environment) for entry in entries]
        script = Template("\n".join(scripts).replace('"', "")).safe_substitute(environment)
        named = [home / text.removeprefix("~/") for text in _NAMED_FOLDER.findall(script)]
        user_base = Path(environment.get("PYTHONUSERBASE") or home / ".local")

        @functools.cache
        def clone_around(folder: Path) -> Path | None:
            clone = None if virtual_environment_around(folder) else _clone_around(folder, mirror)
            return clone if clone and not home.is_relative_to(clone) else None

        python_installs = functools.cache(_python_installs)  # several folders have the same prefix
        leads = []
        for folder in dict.fromkeys(filter(Path.is_absolute, [*searched, *named, user_base / "bin"])):
            targets = [(None, folder, False)] if folder in searched else []
            for install, target, is_copy in (*targets, *_installs(folder, python_installs)):
                if clone := clone_around(Path(os.path.realpath(target))):
                    leads.append(Lead(clone, folder, install, folder in named, is_copy))
        known = mirror.user.clone and clone_around(mirror.user.clone.root)
        return cls((known,) if known else (), tuple(leads))

    def reachable(self, *, are_hidden: bool) -> list[Path]:
        """Return the clones that a command may end up in. One that is in view needs no lead to count."""
        return sorted({lead.clone for lead in self.leads}.union(() if are_hidden else self.known))

    def redirected(self, environment: Mapping[str, str], tree: Path) -> dict[str, str]:
        """Return the variables, with each folder of a clone on a search path replaced by the checkout's."""
        moved = {
            name: os.pathsep.join(str(self._counterpart(Path(entry), tree) or entry) for entry in entries)
            for name, entries in _search_paths(environment)
        }
        return {**environment, **moved}

    def remaining(self, tree: Path) -> Lead | None:
        """Return an install that still leads to a clone once the variables are `redirected`."""
        installs = (lead for lead in self.leads if lead.install and not lead.is_copy)
        return next(
            (lead for lead in installs if lead.is_named or not self._counterpart(lead.folder, tree)), None
        )

    @property
    def copy(self) -> Lead | None:
        """An installed copy, which is the same in any sandbox."""
        return next((lead for lead in self.leads if lead.is_copy), None)

    def _counterpart(self, folder: Path, tree: Path) -> Path | None:
        """Return what replaces a folder. A virtual environment stays until the checkout has its own."""
        real = Path(os.path.realpath(folder))
        for lead in self.leads:
            if lead.folder == folder and real.is_relative_to(lead.clone):
                counterpart = tree / real.relative_to(lead.clone)
                return counterpart if counterpart.exists() or not virtual_environment_around(real) else None
        return None


def virtual_environment_around(path: Path) -> Path | None:
    """Return the virtual or conda environment that a path is in, unless a repository is nearer."""
    for folder in takewhile(lambda folder: not _has(folder, ".git"), (path, *path.parents)):
        if _has(folder, "pyvenv.cfg") or _has(folder, "conda-meta"):
            return folder
    return None


def _has(folder: Path, name: str) -> bool:
    return os.access(folder / name, os.F_OK)


def _search_paths(environment: Mapping[str, str]) -> Iterator[tuple[str, list[str]]]:
    return (
        (name, text.split(os.pathsep)) for name, text in environment.items() if _SEARCH_PATH.fullmatch(name)
    )


def _installs(folder: Path, python_installs: Callable[[str], list[_Install]]) -> Iterator[_Install]:
    """Yield the links in a folder and what has been installed from a folder for its programs."""
    links: dict[Path, Path] = {}
    with contextlib.suppress(OSError):
        scopes = folder.glob("@*/") if folder.name == "node_modules" else ()
        for each in (folder, *scopes):
            links |= _linked_folders(os.path.realpath(each), each.stat().st_ctime_ns)
    yield from ((link, target, False) for target, link in links.items())
    for prefix in {folder.parent, *(target.parent for target in links if target.name == "bin")}:
        for install, target, is_copy in python_installs(str(prefix)):
            # A copy behind a link is a program of its own, as from pipx, which no test imports.
            if prefix == folder.parent or not is_copy:
                yield install, target, is_copy


@functools.lru_cache(maxsize=256)
def _linked_folders(folder: str, _changed_at: int) -> dict[Path, Path]:
    """Return each folder that a link in this one leads to or into, with the link. /usr/bin has hundreds."""
    with os.scandir(folder) as entries:
        links = {Path(os.path.realpath(entry)): Path(entry) for entry in entries if entry.is_symlink()}
    return {target if os.path.isdir(target) else target.parent: link for target, link in links.items()}  # noqa: PTH112


def _python_installs(prefix: str) -> list[_Install]:
    folders = (_matching(prefix, f"{start}lib/python*/*-packages") for start in _PYTHON_PREFIXES)
    return [install for packages in chain(*folders) for install in _installs_in(packages)]


def _matching(folder: Path | str, pattern: str) -> list[Path]:
    """`Path.glob` takes several times as long, and this is done for every checkout."""
    return [Path(folder, name) for name in glob.glob(pattern, root_dir=folder, include_hidden=True)]  # noqa: PTH207


def _installs_in(packages: Path) -> Iterator[_Install]:
    for file in _matching(packages, "*.pth"):
        with contextlib.suppress(OSError):
            lines = os.fsdecode(file.read_bytes()).splitlines()
            yield from ((file, packages / line, False) for line in lines if line.startswith(("/", "..")))
    # An import hook leaves no path in a .pth file.
    for file in _matching(packages, "*.dist-info/direct_url.json"):
        with contextlib.suppress(OSError, ValueError, KeyError):
            origin = json.loads(file.read_bytes())
            is_copy = not origin["dir_info"].get("editable")
            yield file.parent, Path(unquote(urlsplit(origin["url"]).path)), is_copy


def _clone_around(folder: Path, mirror: Mirror) -> Path | None:
    """Return the top of the clone that a folder is in: the known one, or another of the same repository."""
    known = mirror.user.clone
    if known and folder.is_relative_to(known.root):
        return known.root
    found = checkout_around(folder) if os.access(folder, os.F_OK) else None
    if not found:
        return None
    wanted = {repository_key(mirror.project.repo), *(_repositories(known) if known else ())}
    return found.root if wanted & _repositories(found) else None


@functools.cache
def _repositories(checkout: CheckoutPaths) -> frozenset[str]:
    """Return the keys of a checkout's own repository and of its remotes."""
    remotes = LocalRepository(checkout).remotes()
    return frozenset([str(checkout.common_dir), *(repository_key(remote.url) for remote in remotes)])
