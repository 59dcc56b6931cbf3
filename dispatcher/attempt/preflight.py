"""Checks that this machine has what an attempt will need, made before any item is taken."""

import contextlib
from collections.abc import Sequence

from dispatcher.attempt.prices import Unpriced, lane_prices
from dispatcher.config import Config, Lane
from dispatcher.domain.budget import Cap, Scope
from dispatcher.errors import UsageError
from dispatcher.repository.mirror import Mirror
from dispatcher.system.copied_files import plain_paths
from dispatcher.system.environment import child_environment
from engines.contract import Unavailable

Caps = Sequence[tuple[Scope, Cap]]


def check_lane(config: Config, name: str, *, escalate: bool) -> None:
    """Raise `UsageError` if the lane, its critic or a lane that it escalates to cannot be used.

    It may lack its program or key, or be out of the reach of a cap.
    """
    check_programs(config, name)
    check_caps(config, name, config.service.caps)
    if escalate and (next_lane := config.lanes[name].escalate_to):
        check_lane(config, next_lane, escalate=True)


def check_programs(config: Config, name: str) -> None:
    """Raise `UsageError` if the lane or its critic lacks a program or key."""
    for needed, lane in config.lanes_used_by(name).items():
        try:
            lane.build_engine(needed).preflight(child_environment(lane))
        except Unavailable as error:
            raise UsageError(f"lanes.{needed}: {error}") from None


def check_caps(config: Config, name: str, caps: Caps) -> None:
    """Raise `UsageError` unless these caps, and the lane's budget, bind the lane and its critic."""
    for member in config.members(name):
        for needed, lane in config.lanes_used_by(member).items():
            budgets = ((Scope.ATTEMPT, config.lanes[each].budget) for each in (name, member, needed))
            if reason := why_caps_cannot_bind(needed, lane, [*budgets, *caps]):
                raise UsageError(reason)


def why_caps_cannot_bind(name: str, lane: Lane, caps: Caps) -> str | None:
    """Return why the worker could not hold the lane to one of the caps, and what to add, or None.

    A model that only the lane's program knows is checked at its first request.
    """
    engine = lane.build_engine(name)
    has_gateway = True
    with contextlib.suppress(Unavailable):  # it names a key, which another machine may have
        has_gateway = engine.upstream(child_environment(lane)) is not None
    is_silent = engine.reports == "nothing" and not has_gateway
    is_free = bool(lane.prices and lane.prices.is_free)
    for scope, cap in caps:
        limits = Cap(None, cap.tokens, cap.requests) if is_free else cap
        if not limits.is_set or (is_silent and is_free and scope is not Scope.ATTEMPT):
            continue
        problem = f"{scope.cap_name} cannot bind lane {name}, because {lane.engine}"
        if is_silent:
            fixes = ["Remove the cap"]
            if "base_url" in engine.Settings.model_fields:
                fixes.append(
                    f"add `base_url` and `api_key_env` to [lanes.{name}], for the worker to count it"
                )
            if scope is not Scope.ATTEMPT:
                fixes.append(
                    "if it costs nothing, add `input_usd_per_million = 0` and `output_usd_per_million = 0`"
                )
            return f"{problem} does not report what it uses. {'; or '.join(fixes)}"
        if scope.is_shared and not (engine.takes_messages or has_gateway):
            return f"{problem} reports what it used only at its end. Cap the lane or the item instead"
        needs_prices = limits.usd is not None and engine.reports != "cost"
        if needs_prices and engine.model and not lane_prices(lane, engine, None):
            return str(Unpriced(name, engine.model))
    return None


def check_copies(mirror: Mirror, base: str) -> None:
    """Raise `UsageError` unless each plain path in `copy` exists and is untracked."""
    setting = f"projects.{mirror.name}.copy"
    for path in plain_paths(mirror.project):
        if not (source := mirror.project.copy_from / path).exists():
            raise UsageError(f"{setting}: {source} does not exist. Create it, or set copy_from")
        if mirror.tracks(base, path):  # the gate would test the copy, and not the commit
            raise UsageError(
                f"{setting}: {path} is tracked, or holds tracked files. List only untracked ones"
            )
