"""Finding the config file, by searching upwards from the current folder as git does."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from loguru import logger

from dispatcher.config.checkouts import checkout_around, folders_upwards
from dispatcher.domain.text import join_names
from dispatcher.errors import UsageError

FILE_NAME = "dispatcher.toml"
_DEEPEST_PROJECT = 3  # folders below the top


class NoConfig(UsageError):
    """No config file was named, and none was found."""


@dataclass(frozen=True)
class FoundConfig:
    path: Path
    is_fallback: bool = False  # the user-level file, which was neither named nor found near this folder


def find_config(given: Path | None) -> Path:
    return search_config(given).path


def search_config(given: Path | None) -> FoundConfig:
    """Return the file that was named, else the nearest one, else the user-level one."""
    if named := given or os.environ.get("DISPATCHER_CONFIG"):
        return FoundConfig(Path(os.path.expanduser(named)).absolute())  # noqa: PTH111 - for an unknown ~user
    here = Path.cwd()
    if (here / FILE_NAME).exists():
        return FoundConfig(here / FILE_NAME)
    for path in dict.fromkeys(folder / FILE_NAME for folder in _folders_near(here)):
        if not os.path.isfile(path):  # noqa: PTH113 - a folder that cannot be entered is no error
            continue
        if _is_users_own(path):
            return FoundConfig(path)
        logger.warning("{} is ignored because another user owns it. To use it, pass it with --config", path)
    user_folder = platformdirs.user_config_path("dispatcher")
    if (user_folder / FILE_NAME).exists():
        return FoundConfig(user_folder / FILE_NAME, is_fallback=True)
    advice = "Run `dispatcher init` in your repository, or pass --config FILE"
    if others := [os.path.relpath(path) for path in _configs_in_checkout(here)]:
        advice = (
            f"This repository has {join_names(others)}. Run the command in the folder of the one that you "
            "mean, or pass it with --config"
        )
    raise NoConfig(f"no {FILE_NAME} in {here}, in the folders above it or in {user_folder}. {advice}")


def _configs_in_checkout(here: Path) -> Iterator[Path]:
    """Yield the configs of projects in subfolders. None is used unasked, since there may be several."""
    if not (checkout := checkout_around(here)):
        return
    for folder, inner, files in os.walk(checkout.root):
        if FILE_NAME in files:
            yield Path(folder, FILE_NAME)
        is_deepest = len(Path(folder).relative_to(checkout.root).parts) == _DEEPEST_PROJECT
        inner[:] = [name for name in inner if not (is_deepest or name[0] == "." or name == "node_modules")]


def _folders_near(here: Path) -> Iterator[Path]:
    """Yield the folders to search, nearest first.

    A config is seldom tracked, so a linked worktree lacks the one that its main checkout has.
    """
    checkout = checkout_around(here)
    main = checkout.main_root if checkout else None
    for folder in _upwards_within_home(here):
        yield folder
        if checkout and main and folder == checkout.root:
            below = here.relative_to(checkout.root)
            yield from (main / each for each in (below, *below.parents))
    if main:
        yield from _upwards_within_home(main)


def _upwards_within_home(start: Path) -> Iterator[Path]:
    """Yield `start` and its parents, but stop at the home folder: what lies above is shared by users."""
    home = Path(os.path.realpath(os.path.expanduser("~")))  # noqa: PTH111 - there may be no home
    for folder in folders_upwards(start):
        yield folder
        if folder == home:
            return


def _is_users_own(path: Path) -> bool:
    """Return whether the user owns the file, and the link too if it is one.

    A config names commands to run, and anyone can put a file or a link in a folder such as /tmp.
    """
    users = {str(os.geteuid())}
    if os.geteuid() == 0:
        users.add(os.environ.get("SUDO_UID", "0"))
    return {str(path.lstat().st_uid), str(path.stat().st_uid)} <= users
