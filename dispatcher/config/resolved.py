"""A whole config, and which project and lane it gives an item."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dispatcher.config.settings import ClarifyMode, Fleet, GlobalSettings, Lane, Notify, Project
from dispatcher.config.validation import suggestion, validated
from dispatcher.domain.item import Item, Task
from dispatcher.errors import UsageError


class Ambiguous(UsageError):
    """There are several projects or lanes, and nothing says which."""


@dataclass(frozen=True)
class Config:
    """A checked config, with every path absolute."""

    path: Path
    edited_at: float = field(compare=False)
    service: GlobalSettings
    tracker_kind: str
    tracker_options: Mapping[str, Any]
    projects: Mapping[str, Project]
    lanes: Mapping[str, Lane]
    tracker_supplies_projects: bool
    notify: Notify | None = None
    fleet: Fleet | None = None

    @property
    def writable_by_engines(self) -> list[Path]:
        """The paths that any lane may write in the sandbox."""
        return [path for lane in self.lanes.values() for path in lane.writable]

    @property
    def engine_lanes(self) -> dict[str, Lane]:
        """The lanes that have an engine, and not candidates."""
        return {name: lane for name, lane in self.lanes.items() if not lane.candidates}

    def members(self, name: str) -> list[str]:
        """Return the lanes whose engines work for a lane: each of its candidates once, or else itself."""
        return list(dict.fromkeys(self.lanes[name].candidates or [name]))

    def lanes_used_by(self, name: str) -> dict[str, Lane]:
        """Return a lane's members, and their critics."""
        names = (each for member in self.members(name) for each in (member, self.lanes[member].review_with))
        return {each: self.lanes[each] for each in names if each}

    def project_for(self, task: Task) -> str:
        """Return the name of the task's project. Raises `UsageError` if it is unknown or ambiguous."""
        if self.tracker_supplies_projects:  # it has already decided which projects may run
            return task.project or ""
        return self._choose("project", task.project, self.projects, "name one with --project")

    def lane_for(self, task: Task, override: str | None = None) -> str:
        """Return the name of the lane: `override`, else the task's, the project's or the default one."""
        project = self.projects.get(self.project_for(task), Project())
        return self.lane_named(override or task.wanted_lane or project.lane)

    def clarify_mode(self, project: str) -> ClarifyMode:
        """Return what `work` does with the project's inbox items."""
        return self.projects.get(project, Project()).clarify or self.service.clarify

    @property
    def clarify_modes(self) -> set[ClarifyMode]:
        """The modes that apply to any project."""
        unlisted = [""] if self.tracker_supplies_projects else []
        return set(map(self.clarify_mode, [*self.projects, *unlisted]))

    def clarify_lane_for(self, task: Task, override: str | None = None) -> str:
        """Return the lane that clarifies the task: `override`, else `clarify_lane`, else the task's own.

        Of a lane with candidates it is the first, since nothing could choose among proposals.
        """
        project = self.projects.get(self.project_for(task), Project())
        name = self.lane_for(task, override or project.clarify_lane or self.service.clarify_lane)
        return self.members(name)[0]

    def lane_named(self, name: str | None) -> str:
        """Return a lane's name as the config spells it. None stands for the default or only lane."""
        name = name or self.service.default_lane
        return self._choose("lane", name, self.lanes, "name one with --lane, or set default_lane")

    def project(self, item: Item) -> Project:
        """Return the item's project. The tracker supplies `repo` and `gate` if the config has none."""
        name = self.project_for(item)
        project = self.projects.get(name, Project(copy_from=self.path.parent))
        supplied = {
            key: getattr(item.defaults, key, None) for key in ("repo", "gate") if not getattr(project, key)
        }
        if item.asks_for_setup and "gate" in supplied:
            supplied["gate"] = "false"  # its run has no use for one, and no work can pass this
        for key, value in supplied.items():
            if not (value and value.strip()):
                raise UsageError(self.advice_on_missing(name, key))
        checked = validated(Project, supplied, f"the tracker's project {name}")
        return project.model_copy(update={key: getattr(checked, key) for key in supplied})

    def advice_on_missing(self, project: str, key: str) -> str:
        """Say what to do about a project that has no `repo`, or no `gate`."""
        tracker = "the tracker, or in " if self.tracker_supplies_projects else ""
        command = f"dispatcher find-setup --project {shlex.quote(project)}"
        find = f". Or have an engine work it out, with `{command}`" if key == "gate" else ""
        return f"project {project} has no {key}. Set it in {tracker}[projects.{project}]{find}"

    def lane(self, name: str, item: Item) -> Lane:
        """Return the lane. The tracker supplies the iteration and time caps that the config leaves out."""
        lane = self.lanes[name]
        caps = {key: getattr(item.defaults, key, None) for key in ("max_iterations", "wall_clock_seconds")}
        return lane.model_copy(update={k: v for k, v in caps.items() if v and k not in lane.model_fields_set})

    def _choose(self, noun: str, name: str | None, tables: Mapping[str, object], fix: str) -> str:
        if not tables:
            raise UsageError(f"{self.path} has no {noun}: add a [{noun}s.NAME] table")
        if name is None:
            if len(tables) > 1:
                raise Ambiguous(f"there are several {noun}s ({', '.join(tables)}): {fix}")
            return next(iter(tables))
        for known in (name, *tables):
            if known in tables and known.lower() == name.lower():
                return known
        raise UsageError(
            f"unknown {noun} {name!r}: {self.path} has no such table. {suggestion(name, tables)}"
        )
