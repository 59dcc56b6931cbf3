"""Rendering the systemd units. Those in the repository's systemd/ are made from the same templates."""

import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from dispatcher.config import Config
from dispatcher.config.repository_urls import local_folder
from dispatcher.errors import UsageError
from dispatcher.forges.access import forge_login
from dispatcher.system.environment import child_environment
from dispatcher.system.state_dir import StateDir

_TEMP_FOLDERS = "/tmp", "/var/tmp"


@dataclass(frozen=True)
class UnitSettings:
    """All that the units say about one machine."""

    program: Path
    config: Path
    env_file: Path
    path: str  # the value of PATH
    user: str | None = None  # for a system unit
    writable: tuple[Path, ...] = ()
    at: str = "22:00"  # when the nightly timer fires
    has_window: bool = False

    @classmethod
    def of(cls, config: Config, user: str | None) -> "UnitSettings":
        window = config.service.window
        env_folder = Path("/etc/dispatcher") if user else platformdirs.user_config_path("dispatcher")
        return cls(
            program=Path(sys.executable).with_name("dispatcher"),
            config=config.path,
            env_file=env_folder / "env",
            path=os.environ.get("PATH", os.defpath),
            user=user,
            writable=tuple(sorted(set(_writable(config)))) if user else (),
            at=f"{window.opens:%H:%M}" if window else cls.at,
            has_window=window is not None,
        )

    @property
    def hidden_by_private_tmp(self) -> list[Path]:
        """The paths that a system unit needs but cannot see, because it has a /tmp of its own."""
        paths = (self.program, self.config, *self.writable) if self.user else ()
        return [path for path in paths if any(map(path.is_relative_to, _TEMP_FOLDERS))]


def units(unit: UnitSettings, *, fleet_flags: Sequence[str] | None = None) -> dict[str, str]:
    """Return the text of each unit by its file name.

    With `fleet_flags`, return only the unit of a runner, which runs `dispatcher host` with those flags.
    """
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        undefined=StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
    )
    templates.filters |= {"words": _words, "literal": _literal}
    service = templates.get_template("service.j2")
    if fleet_flags is not None:
        return {"dispatcher-host.service": service.render(unit=unit, command="host", flags=fleet_flags)}
    return {
        "dispatcher.service": service.render(unit=unit, command="work", flags=[]),
        "dispatcher-nightly.service": service.render(unit=unit, command="work", flags=["--drain"]),
        "dispatcher-nightly.timer": templates.get_template("timer.j2").render(unit=unit),
    }


def secret_names(config: Config) -> list[str]:
    """Return the names of the environment variables that the config expects to find."""
    tables = config.tracker_options, *(lane.options for lane in config.lanes.values())
    names = {str(name) for table in tables for key, name in table.items() if key.endswith("_env")}
    if config.notify and config.notify.urls_env:
        names.add(config.notify.urls_env)
    if config.fleet and config.fleet.api_key_env:
        names.add(config.fleet.api_key_env)
    for name, project in config.projects.items():
        names |= {*project.pass_env, *project.inherit_env}
        if project.pull_requests:
            _, _, token_env = forge_login(config, name, project, project.pull_requests)
            names.add(token_env)
    for lane in config.lanes.values():
        names |= {*lane.pass_env, *lane.inherit_env}
    return sorted(names)


def _writable(config: Config) -> Iterator[Path]:
    """Yield the paths that a system unit must be allowed to write to."""
    yield from dict.fromkeys([config.service.state_dir, StateDir(config.service.state_dir).checkouts])
    if config.tracker_kind == "taskwarrior":
        data_dir = Path(config.tracker_options.get("data_dir", "~/.task")).expanduser()
        yield (config.path.parent / data_dir).resolve()
    for project in config.projects.values():
        yield from project.writable
        if folder := local_folder(project.repo):
            yield folder
            if project.git_dir and (folder / ".git").is_file():  # a linked worktree's refs are elsewhere
                yield project.git_dir
    for name, lane in config.engine_lanes.items():
        paths = lane.build_engine(name).paths(child_environment(lane))
        yield from (*lane.writable, *paths.writable, *paths.per_run)
        for login in paths.logins:  # it is locked where it is named, and replaced where it really is
            yield from (login.parent, login.resolve().parent)


def _literal(value: object) -> str:
    """Escape a value so that systemd expands no `%` in it."""
    if not str(value).isprintable():
        raise UsageError(f"{value!r} cannot be written in a unit file. Rename it")
    return str(value).replace("%", "%%")


def _words(values: Iterable[object], dollars: bool = False) -> str:
    """Join values as the words of a unit's setting, quoted where needed. `dollars` escapes `$` too."""
    words = (_literal(value).replace("$", "$$" if dollars else "$") for value in values)
    return " ".join(json.dumps(w, ensure_ascii=False) if set(w) & set(" \"'\\;") else w for w in words)
