"""Trying a project's candidates until one passes the trial, and adding the checks that pass beside it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

from dispatcher.config import Project
from dispatcher.domain.text import one_line
from dispatcher.scaffold.candidates import Candidates
from dispatcher.scaffold.ci_plans import LeftOut
from dispatcher.scaffold.plan import Plan
from dispatcher.scaffold.plan_runner import PlanRunner, TriedPlan
from dispatcher.scaffold.project_table import project_table
from dispatcher.scaffold.remedies import FOR_THE_SANDBOX, Remedy, as_it_is
from dispatcher.scaffold.steps import Purpose
from dispatcher.workspace.missing_settings import MissingSetting

_MOST_CANDIDATES = 10
_MOST_ADDITIONS = 12
_TIME_ALLOWANCE = 3  # times what the gate took
_NOT_TRIED = "It was not tried."


@dataclass(frozen=True)
class Found:
    """What to write. If no plan has passed, that is the one which came nearest."""

    plan: Plan
    settings: dict[str, Any]
    left_out: tuple[LeftOut, ...]
    tried: TriedPlan | None = None
    failures: tuple[TriedPlan, ...] = ()  # of every plan, if none has passed
    missing: tuple[MissingSetting, ...] = ()  # what this one may then lack


def untried(candidates: Candidates, allowed: list[str]) -> Found | None:
    """Return the likeliest plan, with the checks that need no install of their own."""
    plans = candidates.for_tests
    if not (plan := next((each for each in plans if not each.missing_programs), next(iter(plans), None))):
        return None
    for addition in candidates.to_add(plan):
        if addition.last.purpose is Purpose.CHECK and plan.adding(addition).setup == plan.setup:
            plan = plan.adding(addition)
    left_out = *candidates.ci.left_out_of(plan), *_left_out(candidates.to_add(plan), _NOT_TRIED)
    return Found(plan, project_table(plan, candidates.files, allowed), left_out)


@dataclass(frozen=True)
class Search:
    candidates: Candidates
    runner: PlanRunner
    report: Callable[[str], None]

    def find(self) -> Found | None:
        """Return None if there is nothing to try."""
        plans = self.candidates.for_tests
        for program in sorted({program for plan in plans for program in plan.missing_programs}):
            self.report(f"The project uses {program}, which is not installed.")
        failures: list[TriedPlan] = []
        for plan in plans:
            if plan.missing_programs or not _is_worth_a_try(plan, failures):
                continue
            self.report(f"Trying {_described(plan)}")
            is_repeat = any(each.tests.failed for each in failures)
            remedies = FOR_THE_SANDBOX if is_repeat else (*FOR_THE_SANDBOX, as_it_is)
            tried = self._reported(self.runner.conclude(self._run(plan, remedies)))
            if tried.has_passed:
                return self._with_additions(tried)
            failures.append(tried)
        return self._nearest(failures) if failures else None

    def _run(self, plan: Plan, remedies: Iterable[Remedy]) -> TriedPlan:
        """Run it in a clean checkout, and keep each remedy with which fewer tests fail."""
        tried = self.runner.run(plan)
        for remedy in remedies:
            if not tried.has_passed and (change := remedy(tried)):
                self._reported(tried)
                self.report(f"  again, {change[0]}")
                again = self.runner.run(change[1])
                has_lost_tests = tried.tests.passed - again.tests.passed - again.tests.failed
                if not has_lost_tests and (
                    again.has_passed or 0 < len(again.tests.failed) < len(tried.tests.failed)
                ):
                    tried = again
        return tried

    def _with_additions(self, tests: TriedPlan) -> Found:
        """Each addition is tried by itself in the checkout of the tests, and then all in a clean one."""
        additions = self.candidates.to_add(tests.plan)
        left_out = _left_out(additions[_MOST_ADDITIONS:], _NOT_TRIED)
        plan, known_tests = tests.plan, tests.tests.passed
        added = []
        for addition in additions[:_MOST_ADDITIONS]:
            step = addition.last
            if step.purpose is Purpose.TEST and plan.has_tests_like(step):
                left_out += _left_out([addition], "It runs the tests again, in another way.")
                continue
            self.report(f"Trying also, from {addition.source}:\n  {step.command}")
            tried = self._reported(self._run_beside(plan, addition))
            if not tried.has_passed:
                left_out += _left_out([addition], f"On the base, {tried.reason}.")
            elif step.purpose is Purpose.TEST and tried.tests.passed and tried.tests.passed <= known_tests:
                left_out += _left_out([addition], "It runs the same tests again.")
            else:
                known_tests |= tried.tests.passed
                plan = replace(plan.adding(tried.plan), hosts=tried.plan.hosts)
                added.append(addition)
        if not added:
            return self._found(tests, left_out)
        self.report("Trying all of those together, in a clean checkout.")
        together = self._reported(self._run(plan, [as_it_is]))
        if together.has_passed:
            return self._found(replace(together, examination=tests.examination), left_out)
        why = f"It passes alone, but with the other steps {together.reason}."
        return self._found(tests, left_out + _left_out(added, why))

    def _run_beside(self, plan: Plan, addition: Plan) -> TriedPlan:
        """Run one more step after the plan's `setup`, and if it fails, with its job's installs too."""
        alone = replace(plan, steps=addition.steps)
        with_installs = replace(plan.adding(addition), steps=addition.steps)
        tried = self.runner.run(alone, may_share=True)
        if tried.has_passed or tried.refused or with_installs.setup == alone.setup:
            return tried
        return self.runner.run(with_installs, may_share=True)

    def _nearest(self, failures: Sequence[TriedPlan]) -> Found:
        nearest = max(failures, key=lambda each: each.nearness)
        found = self._found(nearest, _left_out(self.candidates.to_add(nearest.plan), _NOT_TRIED))
        missing = self.runner.runs.missing_from(found.settings, nearest.examination, nearest.refused)
        return replace(found, failures=tuple(failures), missing=tuple(missing))

    def _found(self, tried: TriedPlan, left_out: list[LeftOut]) -> Found:
        plan = tried.plan
        settings = self.runner.settings(plan)
        if (limit := int(round(_TIME_ALLOWANCE * tried.seconds, -2))) > Project().gate_timeout_seconds:
            settings["gate_timeout_seconds"] = limit
        skipped = (LeftOut(test, "It needs the internet.") for test in plan.skipped_tests)
        return Found(plan, settings, (*self.candidates.ci.left_out_of(plan), *left_out, *skipped), tried)

    def _reported(self, tried: TriedPlan) -> TriedPlan:
        ending = "passed" if tried.has_passed else "failed"
        self.report(f"  {ending} after {tried.seconds:.0f} s: {one_line(tried.reason, 400)}")
        return tried


def _is_worth_a_try(plan: Plan, failures: Sequence[TriedPlan]) -> bool:
    """Return False if its `setup` has failed or hung, or if two plans have shown the same tests to be red."""
    broken = [each.plan.setup for each in failures if each.examination.gate.code is None]
    red = [each for each in failures if each.tests.failed and each.tests.passed]
    if len(failures) == _MOST_CANDIDATES or plan.setup in broken:
        return False
    if any((each.plan.source, each.plan.setup) == (plan.source, plan.setup) for each in red):
        return False  # only a package that another `setup` installs could mend them
    return not any(one.tests.failed <= other.tests.failed for one, other in combinations(red, 2))


def _left_out(additions: Iterable[Plan], why: str) -> list[LeftOut]:
    return [LeftOut(addition.last.command, why) for addition in additions]


def _described(plan: Plan) -> str:
    commands = {"setup": plan.setup, "gate": plan.gate.replace("\n", " && ")}
    lines = (f"\n  {name + ':':6} {one_line(text, 400)}" for name, text in commands.items() if text)
    return f"a candidate from {plan.source}:{''.join(lines)}"
