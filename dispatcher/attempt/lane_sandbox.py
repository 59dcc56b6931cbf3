"""What a lane's programs may reach in a checkout: all that the project lists, and all that the lane does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dispatcher.config import Lane, Project
from dispatcher.config.settings import SandboxAccess
from dispatcher.system.process import SandboxArgs
from dispatcher.workspace.commands import ProjectCommands
from engines.contract import Engine, Paths


def lane_hosts(lane: Lane, engine: Engine[Any], environment: Mapping[str, str]) -> Sequence[str]:
    """Return the lane's `network`. By default that is what its engine needs for a login of its own."""
    if "network" in lane.model_fields_set:
        return lane.network
    return () if engine.upstream(environment) else engine.login_hosts


@dataclass(frozen=True)
class LaneSandbox:
    commands: ProjectCommands
    project: Project
    lane: Lane
    environment: Mapping[str, str]
    engine_paths: Paths
    hosts: Sequence[str]  # from `lane_hosts`

    def arguments(self, environment: Mapping[str, str], programs: Sequence[Path] = ()) -> SandboxArgs:
        project, lane = self.project, self.lane
        programs = [*self.engine_paths.readable, *programs]
        access = SandboxAccess(
            writable=(*project.writable, *lane.writable, *self.engine_paths.writable),
            readable=(*project.readable, *lane.readable, *programs),
            hidden=(*project.hidden, *lane.hidden),
            memory_mb=lane.memory_mb,
        )
        return self.commands.sandbox_args(
            access,
            environment,
            self.hosts,
            is_engine=True,
            programs=programs,
            per_run=self.engine_paths.per_run,
        )
