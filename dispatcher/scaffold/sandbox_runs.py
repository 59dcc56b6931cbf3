"""Running `init`'s commands in the sandbox, in checkouts of the base, before there is a config."""

import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from dispatcher.config import Project
from dispatcher.config.validation import validated
from dispatcher.domain.evidence import Verdict
from dispatcher.network.refused_hosts import RefusedHosts
from dispatcher.repository.mirror import Mirror
from dispatcher.system.disk import remove_tree
from dispatcher.system.process import ShouldStop
from dispatcher.system.redact import Redactor
from dispatcher.system.state_dir import StateDir
from dispatcher.verifier.gate_run import Examination, gate_runner
from dispatcher.verifier.trial import candidate_for, conclude
from dispatcher.workspace.bubblewrap import working_bwrap
from dispatcher.workspace.checkout import SetupError
from dispatcher.workspace.missing_settings import MissingSetting, missing_settings
from dispatcher.workspace.sandbox import Sandbox
from dispatcher.workspace.workspace import Workspace
from engines.contract import Exit, Interrupted

Settings = Mapping[str, Any]  # keys of a project's table


@contextmanager
def sandbox_runs(
    state_dir: StateDir, config: Path, name: str, repository: Settings, stop: ShouldStop
) -> Iterator["SandboxRuns"]:
    """`repository` says where the project is. Its mirror and its caches are kept for the first night."""
    project = validated(Project, dict(repository), f"projects.{name}", folder=config.parent)
    sandbox = Sandbox(working_bwrap(), state_dir.root, config, True, project.local_folders)
    state_dir.create()
    mirror = Mirror(state_dir, name, project)
    mirror.fetch(stop)
    base = mirror.base()[1]
    mirror.large_files.fetch(base, stop)
    workspace = Workspace(state_dir, mirror, f"init-{secrets.token_hex(3)}", Redactor.of(project), sandbox)
    workspace.logs.mkdir()
    runs = SandboxRuns(workspace, repository, base, stop)
    try:
        workspace.adopt_file_rules(base)
        yield runs
    finally:
        runs.close_checkout()
        mirror.delete_run_refs(workspace.run_id, lambda: False)
        remove_tree(runs.logs)
        runs.logs.parent.mkdir(exist_ok=True)
        workspace.logs.rename(runs.logs)


class SandboxRuns:
    """Gates with the same other settings share a checkout until it is closed, so that `setup` runs once."""

    def __init__(self, workspace: Workspace, repository: Settings, base: str, stop: ShouldStop) -> None:
        self.logs = workspace.state_dir.doctor_logs(workspace.mirror.name)  # where they are afterwards
        self._workspace = workspace
        self._repository = repository
        self._base = base
        self._stop = stop
        self._checkout = ExitStack()
        self._open: tuple[Settings, Callable[[str], Examination]] | None = None

    def gate(self, settings: Settings) -> tuple[Examination, list[str]]:
        """Run the gate on the base. Return how it ended, and the hosts that were refused meanwhile."""
        refused = self._workspace.refused_hosts
        before = refused.count
        examination = self._runner(settings)(settings["gate"])
        if examination.rewritten:
            self.close_checkout()
        return examination, refused.since(before)

    def conclude(self, settings: Settings, on_base: Examination) -> Examination:
        return conclude(on_base, self._workspace_for(settings), self._base, self._stop)

    def hosts_reached_for(self, probe: str, settings: Settings) -> list[str]:
        """Return the first hosts that a probe is refused. It is then stopped, or it would retry for long."""
        refused = self._workspace.refused_hosts
        before = refused.count
        self.close_checkout()
        workspace = self._workspace_for({**settings, "gate": f'cd "$(mktemp -d)" && {probe}'})
        project = workspace.mirror.project
        try:
            with gate_runner(
                candidate_for(project, self._base), workspace, lambda: self._stop() or refused.count > before
            ) as run:
                run(f"{project.gate}\n")  # not the project's own gate, whose downloads would be kept
        except Interrupted:
            if self._stop():
                raise
        return refused.since(before)

    def missing_from(
        self, settings: Settings, failure: Examination, refused: Iterable[str]
    ) -> list[MissingSetting]:
        """Return what may have made one gate fail. What other commands were refused is no part of that."""
        workspace = replace(self._workspace_for(settings), refused_hosts=RefusedHosts())
        for host in refused:
            workspace.refused_hosts.add(host)
        return missing_settings(workspace, failure.gate.output)

    def _workspace_for(self, settings: Settings) -> Workspace:
        workspace = self._workspace
        name, folder = workspace.mirror.name, workspace.mirror.project.copy_from
        project = validated(Project, {**self._repository, **settings}, f"projects.{name}", folder=folder)
        return replace(
            workspace, mirror=Mirror(workspace.state_dir, name, project), redact=Redactor.of(project)
        )

    def close_checkout(self) -> None:
        self._open = None
        self._checkout.close()

    def _runner(self, settings: Settings) -> Callable[[str], Examination]:
        shared = {key: value for key, value in settings.items() if key != "gate"}
        if not (self._open and self._open[0] == shared):
            self.close_checkout()
            workspace = self._workspace_for(settings)
            candidate = candidate_for(workspace.mirror.project, self._base)
            try:
                self._open = (
                    shared,
                    self._checkout.enter_context(gate_runner(candidate, workspace, self._stop)),
                )
            except SetupError as error:
                failure = Examination(Verdict.CHECK_FAILED, str(error), Exit(None, error.output))
                self._open = shared, lambda _: failure
        return self._open[1]
