"""Checks that this machine has what an attempt will need, made before any item is taken."""

from dispatcher.config import Config
from dispatcher.errors import UsageError
from dispatcher.repository.mirror import Mirror
from dispatcher.system.environment import child_environment
from engines.contract import Unavailable


def check_lane(config: Config, name: str, *, escalate: bool) -> None:
    """Raise `UsageError` if the lane, its critic or a lane that it escalates to lacks a program or key."""
    lane = config.lanes[name]
    for needed in filter(None, (name, lane.review_with)):
        settings = config.lanes[needed]
        try:
            settings.build_engine(needed).preflight(child_environment(settings))
        except Unavailable as error:
            raise UsageError(f"lanes.{needed}: {error}") from None
    if escalate and lane.escalate_to:
        check_lane(config, lane.escalate_to, escalate=True)


def check_copies(mirror: Mirror, base: str) -> None:
    """Raise `UsageError` unless each `copy` path exists and is untracked."""
    setting = f"projects.{mirror.name}.copy"
    for path in mirror.project.copy_paths:
        if not (source := mirror.project.copy_from / path).exists():
            raise UsageError(f"{setting}: {source} does not exist. Create it, or set copy_from")
        if mirror.tracks(base, path):  # the gate would test the copy, and not the commit
            raise UsageError(
                f"{setting}: {path} is tracked, or holds tracked files. List only untracked ones"
            )
