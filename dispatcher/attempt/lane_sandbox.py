"""What a lane's programs may reach in a checkout: all that the project lists, and all that the lane does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from dispatcher.config import Lane, Project
from dispatcher.config.settings import SandboxAccess
from dispatcher.domain.network import AllowList
from dispatcher.system.process import SandboxArgs
from dispatcher.workspace.commands import ProjectCommands
from engines.contract import Paths


@dataclass(frozen=True)
class LaneSandbox:
    commands: ProjectCommands
    project: Project
    lane: Lane
    environment: Mapping[str, str]
    engine_paths: Paths

    @property
    def root(self) -> Path:
        return self.commands.checkout.root

    @property
    def allowed(self) -> AllowList | None:
        return AllowList.of(self.project.network, self.lane.network, domains=self.commands.domains)

    def arguments(self, environment: Mapping[str, str], programs: Sequence[Path] = ()) -> SandboxArgs:
        project, lane = self.project, self.lane
        programs = [*self.engine_paths.readable, *programs]
        access = SandboxAccess(
            writable=(*project.writable, *lane.writable, *self.engine_paths.writable),
            readable=(*project.readable, *lane.readable, *programs),
            hidden=(*project.hidden, *lane.hidden),
            memory_mb=lane.memory_mb,
        )
        return self.commands.sandbox_args(access, environment, self.allowed, programs=programs)
