"""`eval mine`: make fixtures from a project's history."""

import contextlib
from pathlib import Path
from typing import Annotated

import typer

from dispatcher.cli.options import ConfigFile, Json, config_if_any, option
from dispatcher.cli.terminal import say, say_json, tell
from dispatcher.domain.text import one_line, slug
from dispatcher.errors import UsageError
from dispatcher.system.signals import Signals


def mine(
    repo: Annotated[
        str, typer.Argument(metavar="REPO", help="The repository, as a path, a git URL or a project's name.")
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER", help="Add the fixtures to this folder. By default it is NAME-fixtures."
        ),
    ] = None,
    gate: Annotated[
        str | None,
        option("COMMAND", "Run the tests with this command, and not with the project's or a detected one."),
    ] = None,
    setup: Annotated[
        str | None,
        option(
            "COMMAND", "Set a checkout up with this command, and not with the project's or a detected one."
        ),
    ] = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="Stop at this many fixtures.")] = 10,
    commits: Annotated[
        int, typer.Option(min=1, metavar="N", help="Look at no more than this many of the latest commits.")
    ] = 200,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Make fixtures of the commits whose tests fail before them and pass after."""
    from dispatcher.evaluation.mining import mine as mine_commits
    from dispatcher.evaluation.mining_project import project_to_mine
    from dispatcher.evaluation.trial_env import EvalSettings

    settings = config_if_any(config)
    project = project_to_mine(settings, repo, gate, setup)
    name = slug(f"{Path(project.repo).name.removesuffix('.git')} {project.workdir}") or "mined"
    suite = (out or Path(f"{name}-fixtures")).resolve()
    if suite.exists() and not suite.is_dir():
        raise UsageError(f"{suite} is not a folder. Give another --out")
    tell(f"Trying commits with the gate: {project.gate}")
    made = []
    skipped = []
    eval_settings = EvalSettings.of(settings, suite)
    with contextlib.closing(mine_commits(project, eval_settings, suite, commits, Signals().stop)) as found:
        for mined in found:
            tell(f"{mined.commit[:8]} {one_line(mined.title, 60)}: {mined.skipped or 'a fixture'}")
            about = {"commit": mined.commit, "title": mined.title}
            if mined.folder:
                made.append({**about, "folder": str(mined.folder)})
            else:
                skipped.append({**about, "reason": mined.skipped or ""})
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
