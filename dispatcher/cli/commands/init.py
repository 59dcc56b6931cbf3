"""`init`: write a first config for a repository."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from loguru import logger

from dispatcher.cli.commands.find_setup import find_setup
from dispatcher.cli.options import ConfigFile, flag, option
from dispatcher.cli.terminal import say, tell
from dispatcher.config.search import FILE_NAME
from dispatcher.config.settings import SandboxAccess
from dispatcher.config.validation import validated
from dispatcher.domain.text import one_line
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.system.signals import Signals, interruptible
from dispatcher.system.state_dir import StateDir

if TYPE_CHECKING:
    from dispatcher.scaffold.candidates import Candidates
    from dispatcher.scaffold.detect import DetectedConfig
    from dispatcher.scaffold.lanes import ProposedLane
    from dispatcher.scaffold.plan_runner import PlanRunner
    from dispatcher.scaffold.search import Found


def init(
    gate: Annotated[str | None, option("COMMAND", "Use this gate, and not the one that is detected.")] = None,
    model: Annotated[
        str | None, option("NAME", "Use this model. By default one is taken from the endpoint's list.")
    ] = None,
    base_url: Annotated[
        str | None, option("URL", "Use the OpenAI-compatible endpoint at this address.")
    ] = None,
    repo: Annotated[
        str | None,
        option(
            "WHERE",
            "Say where runs start from and results go: . for this checkout, a remote's name, or a URL. "
            "Without it you are asked at a terminal, and elsewhere this checkout is used.",
        ),
    ] = None,
    skips_trial: Annotated[
        bool,
        flag("--no-trial", "Run nothing of the project, and write the likeliest setup and gate untried."),
    ] = False,
    hosts: Annotated[
        list[str] | None,
        option("HOST", "Let setup and the gate reach this host without asking. Repeatable.", "--allow-host"),
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Write a config for the project that you are in.

    It reads what the project declares, its CI first, and tries each setup and gate in the sandbox.
    """
    from dispatcher.scaffold.candidates import Candidates
    from dispatcher.scaffold.detect import detect_config
    from dispatcher.scaffold.search import untried
    from dispatcher.views import first_config

    allowed = list(validated(SandboxAccess, {"network": hosts or []}, "--allow-host").network)
    if gate is not None and not gate.strip():
        raise UsageError("--gate is empty. Give a command that exits 0 on success, or leave the option out")
    detected = detect_config(Path.cwd(), model, base_url)
    path = (config or Path(os.environ.get("DISPATCHER_CONFIG") or detected.folder / FILE_NAME)).absolute()
    if path.exists():
        raise UsageError(f"{path} already exists. Edit it, or remove it and run init again")
    if not os.access(path.parent, os.W_OK):
        raise UsageError(f"cannot write {path}: its folder is missing, or is not writable")
    detected = detected.with_repo(repo or _ask_for_repo(detected) or ".")
    if not model:
        detected = replace(detected, lane=_ask_for_model(detected.lane))

    candidates = Candidates(detected.files, gate)
    found, why_untried = (_without_trial if skips_trial else _try)(detected, candidates, path, allowed)
    found = found or untried(candidates, allowed)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(detected.toml(path.parent, found))
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    say(first_config.summary(detected, found, path, why_untried))

    has_failed = not (skips_trial or why_untried) and (not found or bool(found.failures))
    can_run = detected.lane.model or detected.lane.engine != "native"
    if (
        has_failed
        and can_run
        and _agrees("\nHave an engine work out `setup` and the gate now, with `find-setup`?")
    ):
        find_setup(config=path, note=first_config.failures(found.failures) if found else None)


def _try(
    detected: "DetectedConfig", candidates: "Candidates", path: Path, allowed: list[str]
) -> tuple["Found | None", str | None]:
    """Return what the trial has found, or else why there could be none."""
    from dispatcher.scaffold.search import Search
    from dispatcher.workspace.bubblewrap import NoSandbox

    try:
        with _plan_runner(detected, path, allowed) as runner:
            return Search(candidates, runner, tell).find(), None
    except NoSandbox as error:
        return None, f"Agents run in a sandbox, so nothing was tried, and nothing will run yet: {error}."
    except DispatcherError as error:
        return None, f"Nothing could be tried: {error}"


def _without_trial(
    detected: "DetectedConfig", candidates: "Candidates", path: Path, allowed: list[str]
) -> tuple["Found | None", str | None]:
    """Return the likeliest plan with the hosts of its tools' registries, and why those may be missing.

    Only a tool itself knows them, so each fetches a package. That runs nothing of the project.
    """
    from dispatcher.scaffold.search import untried

    found = untried(candidates, allowed)
    if not (found and found.plan.downloaders):
        return found, None
    try:
        with _plan_runner(detected, path, allowed) as runner:
            return replace(found, settings=runner.settings(found.plan)), None
    except DispatcherError as error:
        advice = "`network` may lack some, and `dispatcher doctor` names them."
        return found, f"The hosts that packages come from could not be found: {error}\n{advice}"


@contextmanager
def _plan_runner(detected: "DetectedConfig", path: Path, allowed: list[str]) -> Iterator["PlanRunner"]:
    from dispatcher.scaffold.plan_runner import PlanRunner
    from dispatcher.scaffold.sandbox_runs import sandbox_runs

    logger.disable("dispatcher")  # the trial reports its own progress
    try:
        state_dir = StateDir(detected.state_dir)
        with sandbox_runs(state_dir, path, detected.name, detected.location, Signals().stop) as runs:
            yield PlanRunner(runs, detected.files, allowed, _agrees, tell)
    finally:
        logger.enable("dispatcher")


def _agrees(question: str) -> bool:
    """Without a terminal nothing is asked, and the answer is no."""
    with interruptible():
        return _is_at_terminal() and typer.confirm(question, default=False)


def _is_at_terminal() -> bool:
    return os.isatty(0) and os.isatty(1)


def _ask_for_model(lane: "ProposedLane") -> "ProposedLane":
    """Ask which model to use, and return the lane with it. Without a terminal, nothing is asked."""
    from dispatcher.views.first_config import MODELS_SHOWN

    if len(lane.listed) < 2 or not _is_at_terminal():
        return lane
    say(f"{lane.base_url} offers {one_line(', '.join(lane.listed[:MODELS_SHOWN]), 600)}.")
    name = typer.prompt("Which model?", default=one_line(lane.model))
    return replace(lane, model=name.strip(), listed=())


def _ask_for_repo(detected: "DetectedConfig") -> str | None:
    """Ask whether to work on the remote, and return its name if so. Without a terminal, nothing is asked."""
    origin = detected.origin
    if not (origin and _is_at_terminal()):
        return None
    source = detected.upstream or origin
    say(
        f"This checkout has the remote {origin.name}, at {origin.url}\n"
        f"  yes: runs start from the base on {source.name}, and their branches are pushed to {origin.name}.\n"
        "  no:  runs start from your local base, and their branches stay on this machine."
    )
    return origin.name if typer.confirm(f"Work on {origin.name}?", default=False) else None
