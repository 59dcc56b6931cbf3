"""`eval mine`."""

import contextlib
from pathlib import Path
from typing import Annotated

import typer

from dispatcher.cli.options import ConfigFile, Json, config_if_any, utf8
from dispatcher.cli.terminal import say, say_json, tell
from dispatcher.config import Config, Project
from dispatcher.config.mistakes import validated
from dispatcher.domain.text import one_line, slug
from dispatcher.errors import UsageError
from dispatcher.worker.signals import Signals


def mine(
    repo: Annotated[str, typer.Argument(metavar="REPO", help="A path, a git URL, or a project's name.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="The suite to add to. Default: NAME-fixtures.")
    ] = None,
    gate: Annotated[
        str | None,
        typer.Option(metavar="COMMAND", help="Default: the project's, or what init would propose."),
    ] = None,
    setup: Annotated[str | None, typer.Option(metavar="COMMAND", help="Likewise.")] = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="Stop at this many fixtures.")] = 10,
    commits: Annotated[int, typer.Option(min=1, metavar="N", help="Look back no further.")] = 200,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Make fixtures of the commits whose tests fail before them and pass after."""
    from dispatcher.evaluation.lab import Premises
    from dispatcher.evaluation.mine import mine as finds

    settings = config_if_any(config)
    project = _project(settings, repo, gate and utf8(gate), setup and utf8(setup))
    name = slug(Path(project.repo).name.removesuffix(".git")) or "mined"
    suite = (out or Path(f"{name}-fixtures")).resolve()
    if suite.exists() and not suite.is_dir():
        raise UsageError(f"{suite} is not a folder. Give another --out")
    tell(f"Trying commits with the gate: {project.gate}")
    made, skipped = [], []
    with contextlib.closing(
        finds(project, Premises.of(settings, suite), suite, commits, Signals().stop)
    ) as found:
        for find in found:
            tell(f"{find.commit[:8]} {one_line(find.title, 60)}: {find.skipped or 'a fixture'}")
            about = {"commit": find.commit, "title": find.title}
            if find.folder:
                made.append({**about, "folder": str(find.folder)})
            else:
                skipped.append({**about, "reason": find.skipped or ""})
            if len(made) == limit:
                break
    if as_json:
        say_json({"suite": str(suite), "fixtures": made, "skipped": skipped})
    elif made:
        say(
            f"\n{len(made)} in {suite}. Each task is a commit message: add what its hidden tests expect.\n"
            f"Then: dispatcher eval {suite}"
        )
    else:
        why = "passes that test" if skipped else "changes both code and tests"
        say(f"No fixture was made: none of the last {commits} commits {why}.")


def _project(config: Config, repo: str, gate: str | None, setup: str | None) -> Project:
    from dispatcher.cli.proposal import propose

    folder = Path(repo).expanduser().resolve()
    known = (
        p for name, p in config.projects.items() if p.repo and (repo == name or p.repo in (repo, str(folder)))
    )
    project = next(known, None) or validated(Project, {"repo": str(folder) if folder.exists() else repo}, "")
    if project.is_local and not project.git_dir:
        raise UsageError(f"{repo} is neither the top of a git repository nor a project. Give one, or a URL")
    found_setup, found_gate = project.setup, project.gate or None
    if not (gate or found_gate) and project.is_checkout:
        proposal = propose(Path(project.repo), None, None, None)
        found_setup, found_gate = proposal.setup, proposal.gate
    if not (gate := (gate or found_gate or "").strip()):
        raise UsageError(f"there is no telling how the tests of {repo} are run. Give --gate COMMAND")
    return project.model_copy(update={"gate": gate, "setup": found_setup if setup is None else setup})
