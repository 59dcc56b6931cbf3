"""Proving a fixture's grader: it passes the right patch, and fails the wrong ones and the untouched tree."""

from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from dispatcher.evaluation.fixture import Fixture, is_right
from dispatcher.evaluation.trial_env import EvalSettings, TrialEnv
from dispatcher.repository.git import GitError
from dispatcher.system.process import ShouldStop
from dispatcher.workspace.checkout import SetupError

UNTOUCHED = "(untouched)"


@dataclass(frozen=True)
class GraderCheck:
    """The gate's and the grader's verdicts on one sample solution. `problem` says what is wrong, if any."""

    fixture: str
    solution: str
    gate: bool | None = None  # None when it was not run
    grade: bool | None = None
    problem: str | None = None
    output: str = ""


def check(
    fixture: Fixture, eval_settings: EvalSettings, stop: ShouldStop
) -> Generator[GraderCheck, None, None]:
    """Yield a check of the untouched tree, and then one of each patch in solutions/."""
    patches = fixture.patches
    with (
        TemporaryDirectory(prefix="dispatcher-check-", ignore_cleanup_errors=True) as folder,
        eval_settings.trial_env(fixture, Path(folder)) as trial_env,
    ):
        base = trial_env.base(stop)
        try:
            gate = trial_env.gate(base, base, stop)
            grade = trial_env.grade(base, stop)
        except SetupError as error:
            yield GraderCheck(fixture.name, UNTOUCHED, problem="setup failed", output=str(error))
            return
        problem = "the grader passes it, so doing nothing would be correct" if grade.correct else None
        if grade.did_not_start and not patches:
            problem = "the grader could not be started"
        yield GraderCheck(fixture.name, UNTOUCHED, gate.passed, grade.correct, problem, grade.output)
        for patch in patches:
            yield _check_patch(trial_env, base, patch, stop)
    if fixture.solutions.exists() and not any(map(is_right, patches)):
        yield GraderCheck(
            fixture.name, "right.patch", problem="it is missing. Any other name is a wrong solution"
        )


def _check_patch(trial_env: TrialEnv, base: str, patch: Path, stop: ShouldStop) -> GraderCheck:
    fixture = trial_env.fixture
    name = str(patch.relative_to(fixture.solutions))
    try:
        commit = trial_env.patched(base, patch)
    except GitError as error:
        return GraderCheck(fixture.name, name, problem="it does not apply to repo/", output=str(error))
    gate = trial_env.gate(base, commit, stop)
    grade = trial_env.grade(commit, stop)
    problem = None
    output = grade.output
    if not is_right(patch):
        problem = "the grader passes it" if grade.correct else None
    elif not grade.correct:
        problem = grade.reason
    elif not gate.passed:
        problem = f"a claim on it would be refused: {gate.reason}"
        output = gate.output
    return GraderCheck(fixture.name, name, gate.passed, grade.correct, problem, output)
