"""Reading the config file."""

import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from dispatcher.config.checkouts import checkout_around
from dispatcher.config.repository_urls import is_path, repository_key
from dispatcher.config.resolved import Config
from dispatcher.config.settings import (
    CandidatesTable,
    Fleet,
    GlobalSettings,
    Lane,
    LaneLimits,
    Notify,
    Project,
    SandboxAccess,
)
from dispatcher.config.toml_limits import parse_toml
from dispatcher.config.validation import M, load_plugin, suggestion, validated
from dispatcher.config.values import absolute
from dispatcher.domain.text import clip
from dispatcher.errors import UsageError

_TABLES = ("tracker", "projects", "lanes", "notify", "fleet")
_MOST_CANDIDATES = 10


def load_config(path: Path) -> Config:
    """Read and check the config file. Raises `UsageError`, which names the setting that is wrong."""
    with reading_toml(path) as document:
        return _build(path, document)


@contextmanager
def reading_toml(path: Path) -> Iterator[dict[str, Any]]:
    """Yield the parsed file. A `UsageError` that is raised in the block gets the file's name added."""
    try:
        yield _lower_keys(parse_toml(path))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {clip(str(error), 2000)}") from None
    except UsageError as error:
        raise UsageError(f"{path}: {clip(str(error), 2000)}") from None


def _build(path: Path, document: dict[str, Any]) -> Config:
    config_dir = path.parent
    service = validated(GlobalSettings, {k: v for k, v in document.items() if k not in _TABLES}, "", _TABLES)
    if not isinstance(tracker := document.get("tracker", {}), dict):
        raise UsageError('tracker must be a table: write a line [tracker], and under it kind = "..."')
    tracker = _lower_keys(tracker)
    kind = str(tracker.pop("kind", "builtin")).lower()
    tracker_supplies_projects = load_plugin("dispatcher.trackers", kind, "tracker.kind").supplies_projects
    config = Config(
        path=path,
        edited_at=path.stat().st_mtime,
        service=service.model_copy(update={"state_dir": absolute(config_dir, service.state_dir)}),
        tracker_kind=kind,
        tracker_supplies_projects=tracker_supplies_projects,
        tracker_options=tracker,
        projects={
            name: _project(name, table, config_dir, tracker_supplies_projects)
            for name, table in _named_tables(document, "projects")
        },
        lanes={name: _lane(name, table, config_dir) for name, table in _named_tables(document, "lanes")},
        notify=_optional_table(Notify, document, "notify", config_dir),
        fleet=_optional_table(Fleet, document, "fleet", config_dir),
    )
    config = _with_lanes_resolved(config)
    _check_escalation_cycles(config.lanes)
    _check_engines_are_named(config.lanes)
    _check_access(config)
    if service.window and service.window.minutes <= service.last_start_minutes:
        raise UsageError(
            f"window: nothing could start, as last_start_minutes is {service.last_start_minutes:g}. Lower it"
        )
    return config


def _lower_keys(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key.lower(): value for key, value in table.items()}


def _named_tables(document: Mapping[str, Any], kind: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the name and the settings of each `[kind.NAME]` table."""
    tables = document.get(kind, {})
    if not isinstance(tables, dict) or not all(isinstance(table, dict) for table in tables.values()):
        raise UsageError(f"each of the {kind} needs a name: put its settings under a line [{kind}.NAME]")
    for name, table in tables.items():
        if not re.fullmatch(r"\w[\w. -]*", name):
            raise UsageError(f"{kind}.{name}: rename it using letters, digits, spaces, '.', '_' and '-'")
        table = _lower_keys(table)
        own_keys = {*LaneLimits.model_fields, *(("clarify", "clarify_lane") if kind == "projects" else ())}
        for key in GlobalSettings.model_fields.keys() - own_keys:
            if key in table:  # appended to the file, it fell into the last table
                raise UsageError(
                    f"{kind}.{name}.{key}: {key} belongs at the top of the file, above any [table]"
                )
        yield name, table


def _project(name: str, table: dict[str, Any], config_dir: Path, tracker_supplies_projects: bool) -> Project:
    project = validated(Project, table, f"projects.{name}", folder=config_dir)
    if missing := [key for key in ("repo", "gate") if key not in table and not tracker_supplies_projects]:
        raise UsageError(f"projects.{name}.{missing[0]} is required: add it")
    repo = project.repo and _located(project.repo, config_dir, f"projects.{name}.repo")
    upstream = project.upstream and _located(project.upstream, config_dir, f"projects.{name}.upstream")
    if upstream and repo and repository_key(upstream) == repository_key(repo):
        raise UsageError(f"projects.{name}.upstream is the same repository as repo. Set repo to your fork")
    copy_from = _top_around(config_dir, project.workdir)
    if repo and is_path(repo) and Path(repo, ".git").exists():
        copy_from = Path(repo)
    if "copy_from" in table:
        copy_from = project.copy_from
    if project.checkout and not (project.checkout / ".git").exists():
        raise UsageError(
            f"projects.{name}.checkout: {project.checkout} is not the top of a git checkout. Give your clone"
        )
    located = {"repo": repo, "copy_from": copy_from}
    return project.model_copy(update=located | ({"upstream": upstream} if upstream else {}))


def _located(repo: str, config_dir: Path, setting: str) -> str:
    """Return a URL as it is, and a repository's path as an absolute one."""
    if not is_path(repo):
        return repo
    folder = absolute(config_dir, Path(repo))
    if not ((folder / ".git").exists() or (folder / "HEAD").is_file()):
        problem = "is not the top of a git repository" if folder.exists() else "does not exist"
        raise UsageError(f"{setting}: {folder} {problem}. Give a repository's path or URL")
    return str(folder)


def _top_around(config_dir: Path, workdir: str | None) -> Path:
    """Return the top of the checkout in whose `workdir` the config is, or else the config's folder."""
    checkout = checkout_around(config_dir) if workdir else None
    return checkout.root if workdir and checkout and checkout.root / workdir == config_dir else config_dir


def _lane(name: str, table: dict[str, Any], config_dir: Path) -> Lane:
    if "candidates" in table:
        return _lane_with_candidates(name, table)
    shared = {key: table.pop(key) for key in LaneLimits.model_fields if key in table}
    servers = shared.get("mcp_servers")
    for runner in (table, *(servers.values() if isinstance(servers, dict) else ())):
        match runner:
            # It runs in a worktree, where "./agent" would mean a file that the engine can edit.
            case {"command": [str(program), *arguments]} if "/" in program:
                runner["command"] = [os.path.normpath(config_dir / os.path.expanduser(program)), *arguments]  # noqa: PTH111
    limits = validated(LaneLimits, shared, f"lanes.{name}", folder=config_dir)
    lane = Lane(**limits.model_dump(exclude_unset=True), options=table)
    if not lane.build_engine(name).takes_messages and lane.review_with:
        raise UsageError(f"lanes.{name}.review_with: {lane.engine} cannot be told the findings. Remove it")
    return lane


def _lane_with_candidates(name: str, table: dict[str, Any]) -> Lane:
    own_keys = CandidatesTable.model_fields
    if key := next((key for key in table if key in LaneLimits.model_fields and key not in own_keys), None):
        raise UsageError(
            f"lanes.{name}.{key}: a lane with `candidates` runs no engine itself. "
            "Set that in the lanes which it names"
        )
    settings = validated(CandidatesTable, table, f"lanes.{name}")
    if not 2 <= len(settings.candidates) <= _MOST_CANDIDATES:
        raise UsageError(
            f"lanes.{name}.candidates must name from 2 to {_MOST_CANDIDATES} lanes. A name may repeat"
        )
    return Lane(engine="", **settings.model_dump(exclude_unset=True))


def _optional_table(model: type[M], document: Mapping[str, Any], name: str, config_dir: Path) -> M | None:
    if not isinstance(table := document.get(name), dict | None):
        raise UsageError(f"{name} must be a table: write a line [{name}], and its settings under it")
    return None if table is None else validated(model, _lower_keys(table), name, folder=config_dir)


def _check_access(config: Config) -> None:
    tables: dict[str, SandboxAccess] = {
        **{f"projects.{name}": project for name, project in config.projects.items()},
        **{f"lanes.{name}": lane for name, lane in config.lanes.items()},
    }
    for name, table in tables.items():
        for path in (*table.writable, *table.readable):
            if path.is_relative_to(config.service.state_dir):
                raise UsageError(f"{name}: {path} is in state_dir, which no command may see. List another")


def _with_lanes_resolved(config: Config) -> Config:
    """Replace each reference to a lane, in whatever letter case, with that lane's own name."""
    names = {name.lower(): name for name in config.lanes} | {name: name for name in config.lanes}

    def own_name(lane: str, setting: str) -> str:
        if not (name := names.get(lane) or names.get(lane.lower())):
            raise UsageError(f"{setting}: unknown lane {lane!r}. {suggestion(lane, config.lanes)}")
        return name

    def resolved(table: M, where: str, *keys: str) -> M:
        for key in keys:
            match getattr(table, key):
                case str(lane):
                    table = table.model_copy(update={key: own_name(lane, where + key)})
                case [_, *_] as lanes:
                    table = table.model_copy(update={key: tuple(own_name(n, where + key) for n in lanes)})
        return table

    return replace(
        config,
        service=resolved(config.service, "", "default_lane", "clarify_lane"),
        projects={
            name: resolved(p, f"projects.{name}.", "lane", "clarify_lane")
            for name, p in config.projects.items()
        },
        lanes={
            name: resolved(lane, f"lanes.{name}.", "escalate_to", "review_with", "candidates")
            for name, lane in config.lanes.items()
        },
    )


def _check_engines_are_named(lanes: Mapping[str, Lane]) -> None:
    for name, lane in lanes.items():
        for key, others in (("candidates", lane.candidates), ("review_with", [lane.review_with])):
            if other := next((each for each in others if each and lanes[each].candidates), None):
                raise UsageError(
                    f"lanes.{name}.{key}: lane {other} has candidates itself. Name a lane that has an engine"
                )


def _check_escalation_cycles(lanes: Mapping[str, Lane]) -> None:
    for name in lanes:
        chain = [name]
        while next_lane := lanes[chain[-1]].escalate_to:
            if next_lane in chain:
                cycle = " -> ".join([*chain[chain.index(next_lane) :], next_lane])
                raise UsageError(f"lanes.{chain[-1]}.escalate_to makes a cycle ({cycle}). Remove it")
            chain.append(next_lane)
