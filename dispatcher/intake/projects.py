"""Which project a command is about: the one that `--project` names, or the one whose checkout this is."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dispatcher.config import Config
from dispatcher.config.repository_urls import repository_key
from dispatcher.config.resolved import Ambiguous
from dispatcher.config.validation import suggestion
from dispatcher.domain.item import Status, Task
from dispatcher.errors import UsageError
from dispatcher.repository.local_repository import LocalRepository, repository_around
from dispatcher.trackers.contract import Tracker


def project_named(config: Config, tracker: Tracker[Any], name: str) -> str:
    """Return the project's own name for a `--project` value in any letter case, or raise `UsageError`."""
    if not config.tracker_supplies_projects:
        return config.project_for(Task(title="", project=name))
    names = {*config.projects, *(item.project for item in tracker.items(*Status) if item.project)}
    for known in (name, *sorted(names)):
        if known in names and known.lower() == name.lower():
            return known
    raise UsageError(
        f"unknown project {name!r}: neither the config nor an item has it. {suggestion(name, names)}"
    )


def project_of(config: Config, task: Task) -> str | None:
    """Return the project that an item runs in. If the config has none for it, return what the item says."""
    try:
        return config.project_for(task) or None
    except UsageError:
        return task.project


def project_here(config: Config, *, is_fallback_config: bool) -> str | None:
    """Return the project whose checkout the current folder is in, or None.

    The user-level config is found from anywhere, so it says nothing of which project is meant. With that
    one, a checkout of no project is refused.
    """
    repository = repository_around(Path.cwd())
    if repository is None:
        return None
    repos = {name: project.repo for name, project in config.projects.items() if project.repo}
    match _nearest(config, repository, next(filter(None, _matches(repository, repos)), [])):
        case [name]:
            return name
        case [_, *_] as names:
            raise Ambiguous(
                f"{repository.root} is a checkout of several projects ({', '.join(names)}): "
                "name one with --project"
            )
    # Where a tracker supplies a project's repository, this checkout may still be that project's.
    if is_fallback_config and repos and len(repos) == len(config.projects):
        raise UsageError(
            f"{repository.root} is not a checkout of any project in {config.path}, so nothing was added. "
            f"Name one ({', '.join(repos)}) with --project, or run `dispatcher init` to set this one up"
        )
    return None


def _nearest(config: Config, repository: LocalRepository, names: list[str]) -> list[str]:
    """Return those of the projects whose `workdir` is closest above the current folder, or else all."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        if here := [name for name in names if repository.root / config.projects[name].workdir == folder]:
            return here
    return names


def _matches(repository: LocalRepository, repos: dict[str, str]) -> Iterator[list[str]]:
    """Yield a list of the matching projects for each way of comparing, the surest and cheapest first."""
    yield [name for name, repo in repos.items() if repo == str(repository.root)]
    keys = {name: repository_key(repo) for name, repo in repos.items()}
    yield [name for name, key in keys.items() if key == str(repository.paths.common_dir)]
    remotes = repository.remotes()
    for remote in remotes:
        yield [name for name, repo in repos.items() if repo == remote.url]
        yield [name for name, key in keys.items() if key == repository_key(remote.url)]
    if remotes:
        keys = {name: repository_key(repository.rewritten(repo)) for name, repo in repos.items()}
    for remote in remotes:
        rewritten = repository_key(repository.rewritten(remote.url))
        yield [name for name, key in keys.items() if key == rewritten]
