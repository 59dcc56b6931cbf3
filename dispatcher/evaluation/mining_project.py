"""The project whose history `eval mine` reads."""

from pathlib import Path

from dispatcher.config import Config, Project
from dispatcher.config.validation import validated
from dispatcher.errors import UsageError
from dispatcher.repository.local_repository import repository_around
from dispatcher.scaffold.candidates import Candidates
from dispatcher.scaffold.project_files import ProjectFiles
from dispatcher.scaffold.project_table import project_table


def project_to_mine(config: Config, repo: str, gate: str | None, setup: str | None) -> Project:
    """Return the project that `repo` names. Its gate and setup are those given, configured or detected."""
    folder = Path(repo).expanduser().resolve()
    project = _configured(config, repo, folder) or validated(
        Project, {"repo": str(folder) if folder.exists() else repo}, ""
    )
    if project.is_local and not project.git_dir:
        raise UsageError(f"{repo} is neither the top of a git repository nor a project. Give one, or a URL")
    found_setup, found_gate = project.setup, project.gate or None
    if not found_gate and project.is_checkout and (clone := repository_around(Path(project.repo))):
        files = ProjectFiles(clone.root, clone.files())
        if plan := next(Candidates(files).declared(), None):
            table = project_table(plan, files, ())
            project = project.model_copy(update={"network": tuple(table.get("network", ()))})
            if not gate:
                found_setup, found_gate = plan.setup, plan.gate
    gate = (gate or found_gate or "").strip()
    if not gate:
        raise UsageError(f"there is no telling how the tests of {repo} are run. Give --gate COMMAND")
    return project.model_copy(update={"gate": gate, "setup": found_setup if setup is None else setup})


def _configured(config: Config, repo: str, folder: Path) -> Project | None:
    """Return the config's project that has this name, this folder or this repository."""
    projects = {name: project for name, project in config.projects.items() if project.repo}
    named = [name for name in projects if name == repo]
    in_folder = [name for name, each in projects.items() if Path(each.repo, each.workdir) == folder]
    sharing = [name for name, each in projects.items() if each.repo in (repo, str(folder))]
    names = named or in_folder or sharing
    if len({projects[name].workdir for name in names}) > 1:
        raise UsageError(f"{repo} has several projects ({', '.join(names)}). Give the name of one")
    return projects[names[0]] if names else None
