"""Taking this machine's paths out of text that leaves it: comments, pull requests and commit messages.

A path tells a stranger the maintainer's login name and how their machine is laid out. Only known folders are
replaced, since `/api/users` in a summary is no path at all.
"""

import re
import sys
from collections.abc import Iterable
from pathlib import Path

from dispatcher.config import Config, Project
from dispatcher.system.state_dir import StateDir

# Not within a longer path, nor within a URL that has a host. It may follow a flag such as -I, or a quoted \n.
_START = r"(?:(?<![\w.~…-])(?<!:/)(?<!<state_dir>)|(?<=(?<![\w/.-])-[A-Za-z])|(?<=\\[nt]))"
_END = r"(?![\w-]|\.\w)"
_FOLDERS = r"""(?:/[^\s/'"`:]+)*?"""
# It goes by the layout of a state directory, so it also finds the folders of a fleet's hosts.
_RUN_FOLDER = re.compile(
    rf"{_START}{_FOLDERS}/(?=\d{{8}}-\d{{6}}-[\da-f]{{6}}|mirrors/(?:proposals/)?[^/]+\.git\b)"
)
_ANY_HOME = re.compile(rf"{_START}/home/[\w.-]+(?=/)")
_SAME_EVERYWHERE = Path("/usr"), Path("/etc")


def public_text(config: Config, text: str) -> str:
    """Return text that is fit for a tracker or a forge."""
    lanes = [path for lane in config.lanes.values() for path in (*lane.readable, *lane.writable)]
    folders = config.path.parent, *lanes
    text = without_paths(text, StateDir(config.service.state_dir), config.projects.values(), folders)
    return _ANY_HOME.sub("~", text) if config.fleet else text


def without_paths(
    text: str, state_dir: StateDir, projects: Iterable[Project], folders: Iterable[Path] = ()
) -> str:
    """Make each path in a checkout relative to it, and shorten each in another known folder."""
    known = [*folders, Path(sys.prefix), Path(sys.base_prefix)]
    for project in projects:
        known += *project.local_folders, project.copy_from, *project.readable, *project.writable
    home = Path.home()
    names = {
        str(path): f"…/{path.name}"
        for path in known
        if path.parts[2:] and not any(map(path.is_relative_to, (home, *_SAME_EVERYWHERE)))
    }
    names |= dict.fromkeys(map(str, (home, home.resolve()) if home.parts[1:] else ()), "~")
    names |= dict.fromkeys(map(str, (state_dir.root, state_dir.checkouts)), "<state_dir>")
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    text = relative_to_checkouts(text, state_dir)
    text = re.sub(f"{_START}(?:{longest_first}){_END}", lambda match: names[match[0]], text)
    return _RUN_FOLDER.sub("…/", text)


def relative_to_checkouts(text: str, state_dir: StateDir) -> str:
    """Make each path in a checkout, here or on a fleet's host, relative to it. It means the same there."""
    folder = f"(?:{re.escape(str(state_dir.checkouts))}|{_FOLDERS})"
    return re.sub(rf"{_START}{folder}/trees/[\w-]+/tree/(?=[\w.])", "", text)
