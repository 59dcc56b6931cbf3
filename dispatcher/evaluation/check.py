"""Proving a fixture's grader: it passes the right patch, and fails the wrong ones and the untouched tree."""

from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from dispatcher.evaluation.fixture import Fixture
from dispatcher.evaluation.lab import Lab, Premises
from dispatcher.workspace.checkout import SetupError
from dispatcher.workspace.git import GitError
from dispatcher.workspace.process import Stop

UNTOUCHED = "(untouched)"


@dataclass(frozen=True)
class Proof:
    fixture: str
    solution: str
    gate: bool | None = None  # None when it was not run
    grade: bool | None = None
    problem: str | None = None
    output: str = ""


def check(fixture: Fixture, premises: Premises, stop: Stop) -> Generator[Proof, None, None]:
    patches = sorted(
        path for path in fixture.solutions.rglob("*") if path.suffix.lower() in (".patch", ".diff")
    )
    with TemporaryDirectory(prefix="dispatcher-check-") as folder, premises.lab(fixture, Path(folder)) as lab:
        base = lab.base(stop)
        try:
            gate, grade = lab.gate(base, base, stop), lab.grade(base, stop)
        except SetupError as error:
            yield Proof(fixture.name, UNTOUCHED, problem="setup failed", output=str(error))
            return
        problem = "the grader passes it, so doing nothing would be correct" if grade.correct else None
        if grade.did_not_start and not patches:
            problem = "the grader could not be started"
        yield Proof(fixture.name, UNTOUCHED, gate.passed, grade.correct, problem, grade.output)
        for patch in patches:
            yield _try(fixture, lab, base, patch, stop)
    if fixture.solutions.exists() and not any(map(_is_right, patches)):
        yield Proof(fixture.name, "right.patch", problem="it is missing. Any other name is a wrong solution")


def _is_right(patch: Path) -> bool:
    return patch.name.lower().startswith("right")


def _try(fixture: Fixture, lab: Lab, base: str, patch: Path, stop: Stop) -> Proof:
    name = str(patch.relative_to(fixture.solutions))
    try:
        commit = lab.patched(base, patch)
    except GitError as error:
        return Proof(fixture.name, name, problem="it does not apply to repo/", output=str(error))
    gate, grade = lab.gate(base, commit, stop), lab.grade(commit, stop)
    problem, output = None, grade.output
    if not _is_right(patch):
        problem = "the grader passes it" if grade.correct else None
    elif not grade.correct:
        problem = grade.reason
    elif not gate.passed:
        problem, output = f"a claim on it would be refused: {gate.reason}", gate.output
    return Proof(fixture.name, name, gate.passed, grade.correct, problem, output)
