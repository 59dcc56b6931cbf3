"""The systemd units. Those in the repository's systemd/ are made from the same templates."""

import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from dispatcher.config import Config
from dispatcher.errors import UsageError
from dispatcher.system.environment import child_environment
from dispatcher.system.state_dir import StateDir

_TEMPORARY = "/tmp", "/var/tmp"


@dataclass(frozen=True)
class UnitSettings:
    """All that the units say about one machine."""

    program: Path
    config: Path
    env_file: Path
    path: str
    user: str | None = None  # for a system unit
    writable: tuple[Path, ...] = ()
    at: str = "22:00"
    has_window: bool = False

    @classmethod
    def of(cls, config: Config, user: str | None) -> "UnitSettings":
        window = config.service.window
        return cls(
            program=Path(sys.executable).with_name("dispatcher"),
            config=config.path,
            env_file=(Path("/etc/dispatcher") if user else platformdirs.user_config_path("dispatcher"))
            / "env",
            path=os.environ.get("PATH", os.defpath),
            user=user,
            writable=tuple(sorted(set(_writable(config)))) if user else (),
            at=f"{window.opens:%H:%M}" if window else cls.at,
            has_window=window is not None,
        )

    @property
    def out_of_sight(self) -> list[Path]:
        """A system unit has a /tmp of its own."""
        paths = (self.program, self.config, *self.writable) if self.user else ()
        return [path for path in paths if any(map(path.is_relative_to, _TEMPORARY))]


def units(unit: UnitSettings, *, fleet_flags: Sequence[str] | None = None) -> dict[str, str]:
    """With `fleet_flags`, the one unit of a machine that runs `dispatcher host` with those."""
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
    """The variables that the config expects to find."""
    tables = config.tracker_options, *(lane.options for lane in config.lanes.values())
    names = {str(name) for table in tables for key, name in table.items() if key.endswith("_env")}
    if config.notify and config.notify.urls_env:
        names.add(config.notify.urls_env)
    if config.fleet and config.fleet.api_key_env:
        names.add(config.fleet.api_key_env)
    for project in config.projects.values():
        names |= {*project.pass_env, *project.inherit_env}
        if project.pull_requests:
            names.add(project.pull_requests.token_env)
    for lane in config.lanes.values():
        names |= {*lane.pass_env, *lane.inherit_env}
    return sorted(names)


def _writable(config: Config) -> Iterator[Path]:
    yield from dict.fromkeys([config.service.state_dir, StateDir(config.service.state_dir).checkouts])
    if config.tracker_kind == "taskwarrior":
        yield (
            config.path.parent / Path(config.tracker_options.get("data_dir", "~/.task")).expanduser()
        ).resolve()
    for project in config.projects.values():
        yield from project.writable
        if project.repo and (project.is_local or project.repo.startswith("file://")):
            yield (folder := Path(project.repo.removeprefix("file://")))
            if project.git_dir and (folder / ".git").is_file():  # a linked worktree's refs are elsewhere
                yield project.git_dir
    for name, lane in config.lanes.items():
        yield from (*lane.writable, *lane.build_engine(name).paths(child_environment(lane)).writable)


def _literal(value: object) -> str:
    if not str(value).isprintable():
        raise UsageError(f"{value!r} cannot be written in a unit file. Rename it")
    return str(value).replace("%", "%%")


def _words(values: Iterable[object], dollars: bool = False) -> str:
    words = (_literal(value).replace("$", "$$" if dollars else "$") for value in values)
    return " ".join(json.dumps(w, ensure_ascii=False) if set(w) & set(" \"'\\;") else w for w in words)
