"""`eval`: compare lanes on fixtures, or check the fixtures' graders."""

import contextlib
import itertools
import json
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from filelock import FileLock, Timeout
from typer.core import TyperCommand

from dispatcher.attempt.preflight import check_caps, check_programs
from dispatcher.cli.commands.mine import mine
from dispatcher.cli.log_setup import log_to_stderr
from dispatcher.cli.options import ConfigFile, Json, config_if_any, flag, option
from dispatcher.cli.terminal import say, say_json, tell
from dispatcher.config import Config, find_config, load_config
from dispatcher.domain.budget import Cap, Scope
from dispatcher.domain.evidence import digest
from dispatcher.domain.text import clip, one_line
from dispatcher.errors import UsageError
from dispatcher.system.signals import Signals
from dispatcher.views import runs as run_views
from dispatcher.views.table import table
from engines.contract import Interrupted, Usage

if TYPE_CHECKING:
    from dispatcher.evaluation.fixture import Fixture
    from dispatcher.evaluation.trial import Trial


class EvalCommand(TyperCommand):
    """Hands `eval mine` to its own command. `eval` cannot be a group, because it takes a suite's path."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if args[:1] == ["--config"] and args[2:3] == ["mine"]:
            args = [*args[2:], *args[:2]]
        if args[:1] == ["mine"]:
            app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
            app.command(context_settings={"help_option_names": ctx.help_option_names})(mine)
            app(args[1:], prog_name=f"{ctx.command_path} mine")
        return super().parse_args(ctx, args)


def evaluate(
    suite: Annotated[
        Path | None,
        typer.Argument(
            metavar="SUITE",
            help="A fixture, or a folder of them. By default the eight built-in ones are used.",
        ),
    ] = None,
    lane: Annotated[list[str] | None, option("NAME", "Evaluate this lane. Can be repeated.")] = None,
    clarify: Annotated[
        str | None, option("LANE", "Start from each fixture's title alone, which this lane clarifies.")
    ] = None,
    trials: Annotated[
        int, typer.Option(min=1, max=1000, metavar="K", help="Run each fixture this many times on each lane.")
    ] = 1,
    max_cost_usd: Annotated[
        float | None,
        typer.Option(min=0, metavar="USD", help="Stop once all trials together have cost this much."),
    ] = None,
    max_tokens: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="Stop once all trials together have used this many tokens."),
    ] = None,
    folder: Annotated[
        Path | None, typer.Option("--dir", metavar="FOLDER", help="Keep the trials and the report there.")
    ] = None,
    fresh: Annotated[bool, flag("--fresh", "Run again the trials that are stored.")] = False,
    check: Annotated[
        bool, flag("--check", "Run no lane, and test the fixtures' graders on their sample solutions.")
    ] = False,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Compare lanes on tasks that hidden tests grade.

    The same command goes on where it stopped.
    `dispatcher eval mine REPO` makes fixtures from a project's history.
    """
    from dispatcher.evaluation.fixture import load_suite
    from dispatcher.evaluation.trial_env import default_results

    log_to_stderr(level="WARNING")
    fixtures = load_suite(suite)
    if check:
        raise typer.Exit(_check_graders(fixtures, config_if_any(config), as_json))
    settings = load_config(find_config(config))
    has_default = settings.service.default_lane or len(settings.lanes) == 1
    lanes = list(dict.fromkeys(map(settings.lane_named, lane or ["" if has_default else clarify or ""])))
    clarify = clarify and settings.lane_named(clarify)
    cap = Cap(max_cost_usd, max_tokens)
    for name in filter(None, (*lanes, clarify)):
        check_programs(settings, name)
        check_caps(settings, name, [(Scope.EVALUATION, cap)])
    default_folder = default_results() / digest(str(settings.path))[:10]
    with _lock_results((folder or default_folder).resolve()) as results:
        _compare(settings, fixtures, lanes, clarify, trials, cap, results, fresh, as_json)


@contextlib.contextmanager
def _lock_results(folder: Path) -> Iterator[Path]:
    """Create the results folder, and keep any other evaluation out of it during the block."""
    try:
        (folder / "trials").mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = FileLock(folder / "trials" / "lock").acquire(timeout=0)
    except Timeout:
        raise UsageError(f"another eval is using {folder}. Wait for it, or give another --dir") from None
    except OSError as error:
        raise UsageError(f"cannot write in {folder}: {error.strerror}. Give another --dir") from None
    with lock:
        yield folder


def _compare(
    config: Config,
    fixtures: Sequence["Fixture"],
    lanes: Sequence[str],
    clarify_lane: str | None,
    count: int,
    cap: Cap,
    results: Path,
    fresh: bool,
    as_json: bool,
) -> None:
    """Run the trials, write the report, and print it."""
    from dispatcher.cli.live import watching
    from dispatcher.evaluation import report
    from dispatcher.evaluation.matrix import Matrix, plan_trials
    from dispatcher.evaluation.trial_env import EvalSettings
    from dispatcher.system.disk import remove_tree

    outputs = (results / name for name in ("trials", "report.json", "report.html"))
    signals = Signals()
    eval_settings = replace(
        EvalSettings.of(config, fixtures[0].folder.parent, outputs), clarify_lane=clarify_lane
    )
    if not eval_settings.sandboxed:
        tell("warning: with no sandbox, an engine that searches this machine can find the holdout")
    planned = plan_trials(eval_settings, fixtures, lanes, count, results)
    if fresh:
        for trial in planned:
            remove_tree(trial.folder.parent)
    matrix = Matrix(eval_settings, planned, cap, signals.stop)
    if stored := sum(trial.grade is not None for trial in matrix.trials):
        tell(f"{stored} of {len(planned)} trials are stored from before. --fresh runs them again.")

    counter = itertools.count(stored + 1)
    warned = set[str]()

    def on_trial_end(trial: "Trial") -> None:
        if trial.grade and trial.grade.did_not_start and trial.fixture.name not in warned:
            warned.add(trial.fixture.name)
            tell(
                f"warning: the grader of {trial.fixture.name} could not be started. "
                "Try `dispatcher eval --check`"
            )
        how = f" ({trial.runs[-1].result})" if trial.runs and trial.verdict == "failed" else ""
        where = f"{trial.fixture.name} on {trial.lane}, trial {trial.number}"
        tell(f"[{next(counter)}/{len(planned)}] {where}: {trial.verdict.replace('_', ' ')}{how}")

    with watching() as on_status:
        matrix.run(on_status, on_trial_end)
    data: run_views.Json = report.report(matrix) | {"html": str(results / "report.html")}
    (results / "report.json").write_text(json.dumps(data, indent=2))
    (results / "report.html").write_text(report.page(data), encoding="utf-8")
    if as_json:
        say_json(data)
    else:
        say(f"\n{table(report.rows(data))}\n")
        if proposals := report.proposal_summary(data):
            say(proposals)
        for run in data["infra"]:
            say(f"Infra, not scored: {run['fixture']} on {run['lane']}: {one_line(run['summary'])}")
        say(f"Spent, unscored runs included: {run_views.spend(Usage(**data['spent']))}")
        say(f"Every trial, with its grader's output: {data['html']}")
    if data["stopped"]:
        tell(f"Some trials were not run, because {data['stopped']}. The same command goes on from here.")
    if signals.received:
        raise Interrupted


def _check_graders(fixtures: Sequence["Fixture"], config: Config, as_json: bool) -> int:
    """Check each fixture's grader, print what was found, and return the exit code."""
    from dispatcher.evaluation.check import check
    from dispatcher.evaluation.trial_env import EvalSettings

    stop = Signals().stop
    checks = []
    words = {True: "passes", False: "fails", None: "not run"}
    eval_settings = EvalSettings.of(config, fixtures[0].folder.parent)
    for fixture in fixtures:
        found = list(check(fixture, eval_settings, stop))
        checks += found
        if as_json:
            continue
        say(f"{'FAIL' if any(each.problem for each in found) else 'ok':<5} {one_line(fixture.name)}")
        rows = [(p.solution, f"gate {words[p.gate]}", f"grader {words[p.grade]}") for p in found]
        say(textwrap.indent(table(rows), " " * 8))
        for each in (each for each in found if each.problem):
            output = textwrap.indent(clip(each.output.strip(), 1500), " " * 12)
            say(f"        {each.solution}: {each.problem}\n{output}".rstrip())
        if not fixture.solutions.exists():
            say("        It has no solutions/, so nothing shows that its grader can pass.")
    all_ok = not any(each.problem for each in checks)
    if as_json:
        say_json({"ok": all_ok, "checks": [asdict(each) for each in checks]})
    return 0 if all_ok else 1
