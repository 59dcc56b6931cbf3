"""The report of an evaluation: as data, as the cells of a table, and as a page."""

import platform
from collections.abc import Iterator
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from dispatcher.config import Lane, Project
from dispatcher.config.settings import CandidatesTable
from dispatcher.domain.finding import sentences
from dispatcher.domain.text import escape_controls, money
from dispatcher.evaluation.matrix import Matrix
from dispatcher.evaluation.score import score, score_proposals
from dispatcher.evaluation.trial import Trial
from dispatcher.repository.git import Git
from dispatcher.system.redact import Redactor
from dispatcher.system.state_dir import StateDir
from engines.contract import Usage

Json = dict[str, Any]


def report(matrix: Matrix) -> Json:
    """Return the report as JSON data: each lane's scores, each trial's result, and the settings used."""
    trials = matrix.trials
    eval_settings = matrix.eval_settings
    lanes = {trial.lane: eval_settings.config.lanes[trial.lane] for trial in trials}
    scores = [score(lane, [trial for trial in trials if trial.lane == lane]) for lane in lanes]
    for name in list(lanes):
        lanes |= {each: eval_settings.config.lanes[each] for each in eval_settings.config.members(name)}
    if clarifier := eval_settings.clarify_lane:
        lanes[clarifier] = eval_settings.config.lanes[clarifier]
    return {
        "lanes": scores,
        "clarify": score_proposals(clarifier, trials) if clarifier else None,
        "results": [_result(trial) for trial in trials],
        "infra": [
            {
                **_trial_key(trial),
                "run_id": run.plan.run_id,
                "cause": run.ending.cause,
                "summary": run.ending.summary,
            }
            for trial in trials
            for run in trial.infra_runs
            if run.ending
        ],
        "stopped": matrix.stopped,
        "spent": asdict(sum((trial.spend.usage for trial in trials), Usage())),
        "made_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": {
            "dispatcher": version("gtd-dispatcher"),
            "python": platform.python_version(),
            "git": Git(Path("/"))("version").removeprefix("git version "),
            "platform": platform.platform(),
            "engines": {name: eval_settings.engine_version(name) for name in lanes},
        },
        "settings": {
            "trials": max(trial.number for trial in trials),
            "max_cost_usd": matrix.cap.usd,
            "max_tokens": matrix.cap.tokens,
            "concurrency": eval_settings.config.service.concurrency,
            "sandbox": "bubblewrap" if eval_settings.sandboxed else "off",
            "fixtures": {trial.fixture.name: trial.fixture.digest for trial in trials},
            "lanes": {name: _lane_settings(name, lane) for name, lane in lanes.items()},
        },
    }


def figures(lane: Json) -> Iterator[tuple[str, str]]:
    """Yield the label and the formatted value of each figure in a lane's column."""
    if not (count := lane["trials"]):
        yield "passed", "nothing scored"
    else:
        yield "passed", f"{lane['passed']} of {count} ({lane['pass_rate']:.0%})"
        yield "95% interval", "{:.0%} to {:.0%}".format(*lane["interval"])
        yield "pass@k", f"{lane['pass_at_k']:.0%} at k={lane['k']}"
        yield "pass^k", f"{lane['pass_hat_k']:.0%} at k={lane['k']}"
        yield "false done", str(lane["false_done"])
        yield "unclaimed but correct", str(lane["unclaimed_correct"])
        yield "rescued by a nudge", str(lane["rescued_by_nudge"])
        share = lane["unfinished_green_share"]
        green = "-" if share is None else f"{lane['unfinished_green']} of {lane['unfinished']} ({share:.0%})"
        yield "green when unfinished", green
        yield "failure modes", ", ".join(f"{mode} {n}" for mode, n in lane["failure_modes"].items()) or "-"
        yield "iterations a trial", f"{lane['iterations'] / count:,.1f}"
        tokens = lane["input_tokens"] + lane["output_tokens"]  # 0 if the engine reports no usage
        yield "tokens a trial", f"{tokens / count:,.0f}" if tokens else "-"
        yield "seconds a trial", f"{lane['seconds'] / count:,.1f}"
        yield "cost", money(lane["cost_usd"])
        yield "cost a pass", money(lane["cost_per_pass_usd"])
    yield "infra runs", str(lane["infra"])
    yield "not scored", str(lane["not_scored"])


def proposal_summary(data: Json) -> str | None:
    """Return how good the proposals were, in words, if the trials were clarified."""
    if not (figures := data["clarify"]):
        return None
    return (
        "Lane {lane} clarified {trials} titles, and made {proposals} proposals, {with_gate} with a gate. "
        "{sound} of them are sound. "
        "Their tests pass {right_patches_passed} of {right_patches} right patches, "
        "and fail {wrong_patches_failed} of {wrong_patches} wrong ones."
    ).format(**figures)


def rows(data: Json) -> list[list[str]]:
    """Return the cells of the table: a heading row, and then a row for each figure with a column per lane."""
    columns = [dict(figures(lane)) for lane in data["lanes"]]
    return [
        ["", *(lane["lane"] for lane in data["lanes"])],
        *([name, *(column.get(name, "-") for column in columns)] for name in max(columns, key=len)),
    ]


def page(data: Json) -> str:
    """Render the report as an HTML page."""
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: escape_controls(value) if type(value) is str else value,
    )
    templates.filters["money"] = money
    return templates.get_template("report.html").render(
        data, rows=rows(data), proposals=proposal_summary(data)
    )


def _trial_key(trial: Trial) -> Json:
    return {"fixture": trial.fixture.name, "lane": trial.lane, "trial": trial.number}


def _result(trial: Trial) -> Json:
    ending, spend = trial.ending, trial.spend
    last_run = trial.runs[-1] if trial.runs else None
    return {
        **_trial_key(trial),
        "verdict": trial.verdict,
        "disposition": ending and ending.disposition,
        "failure_mode": ending and ending.failure_mode,
        "summary": ending and ending.summary,
        "green": trial.is_green,
        "grade": trial.grade and asdict(trial.grade),
        "evidence": last_run and last_run.evidence,
        "proposal": trial.proposal and {**asdict(trial.proposal), "sound": trial.proposal.is_sound},
        "nudges": trial.nudges,
        "iterations": spend.iterations,
        "seconds": spend.seconds,
        "usage": asdict(spend.usage),
        "warnings": sentences(last_run.warnings if last_run else ()),
        "diffstat": ending and ending.diffstat,
        "repo": str(trial.folder / "repo.git") if last_run else None,
        "branch": last_run.branch if last_run else None,
        "logs": str(StateDir(trial.folder / "state").logs(last_run.plan.run_id)) if last_run else None,
    }


def _lane_settings(name: str, lane: Lane) -> Json:
    """Return a lane's settings, with its engine's defaults.

    A report gets passed around, so secrets are masked and `env` lists only the names.
    """
    if lane.candidates:
        return lane.model_dump(mode="json", include=set(CandidatesTable.model_fields))
    engine_settings = lane.build_engine(name).settings.model_dump(mode="json")
    settings = {
        **lane.model_dump(mode="json", exclude={"options", "candidates", "stop_at_proven"}),
        **engine_settings,
        "env": sorted(lane.env),
    }
    redact = Redactor.of(Project(), lane)

    def masked(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: masked(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [masked(inner) for inner in value]
        return redact(value) if isinstance(value, str) else value

    return {key: masked(value) for key, value in settings.items()}
