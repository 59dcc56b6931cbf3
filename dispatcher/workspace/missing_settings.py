"""The lines of a project's config that would give a failed `setup` or gate what it lacked."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from dispatcher.config import Project
from dispatcher.system.environment import child_environment
from dispatcher.workspace.access_advice import Value, setting_line, with_tilde
from dispatcher.workspace.causes import Cause, find_causes
from dispatcher.workspace.workspace import Workspace


@dataclass(frozen=True)
class MissingSetting:
    key: str
    value: Value  # as it is written in the config, and with all that the setting already has
    reason: str
    is_guess: bool  # nothing in the output points to it

    @property
    def line(self) -> str:
        return setting_line(self.key, self.value)


def missing_settings(workspace: Workspace, output: str) -> list[MissingSetting]:
    """Return what the workspace's project may lack, going by a failed command's output. No command is run.

    It guesses only if the output points to nothing. It looks at the maintainer's disk and shell, so what it
    returns must never reach an engine.
    """
    causes = find_causes(workspace, output)
    return settings_for(workspace.mirror.project, [cause for cause in causes if cause.clue] or causes)


def settings_for(project: Project, causes: Sequence[Cause]) -> list[MissingSetting]:
    """Return one setting for each key that has to change."""
    mended = mended_project(project, causes)
    settings = []
    for key in dict.fromkeys(cause.key for cause in causes):
        own = [cause for cause in causes if cause.key == key]
        reason = " ".join(cause.reason for cause in own)
        is_guess = not any(cause.clue for cause in own)
        settings.append(MissingSetting(key, _written(mended, key), reason, is_guess))
        if key == "copy" and mended.copy_from != project.copy_from:
            reason = "`copy` has to take its files from your clone."
            settings.append(MissingSetting("copy_from", with_tilde(mended.copy_from), reason, is_guess))
    return settings


def mended_project(project: Project, causes: Iterable[Cause]) -> Project:
    """Return the project with each cause's entry added to its setting."""
    for cause in causes:
        field = _field(cause.key)
        value: object
        if cause.key == "env":
            name, _, text = cause.entry.partition("=")
            earlier = child_environment(project).get(name)  # each such variable is a list of paths
            value = {**project.env, name: os.pathsep.join(filter(None, (earlier, text)))}
        else:
            entry = Path(cause.entry) if cause.key in ("readable", "writable") else cause.entry
            value = *getattr(project, field), entry
        project = project.model_copy(update={field: value, "copy_from": cause.folder or project.copy_from})
    return project


def _field(key: str) -> str:
    return "copy_paths" if key == "copy" else key


def _written(project: Project, key: str) -> Value:
    value = getattr(project, _field(key))
    return value if key == "env" else [with_tilde(each) if isinstance(each, Path) else each for each in value]
