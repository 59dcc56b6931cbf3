"""Trying a project's candidates until one passes the trial, and adding the checks that pass beside it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

from dispatcher.config import Project
from dispatcher.domain.text import join_names, one_line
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
    failures: tuple[TriedPlan, ...] = ()  # of every plan, unless this one has passed
    missing: tuple[MissingSetting, ...] = ()  # what this one may then lack


def untried(candidates: Candidates, allowed: list[str]) -> Found | None:
    """Return the likeliest plan, with the checks that need no install of their own."""
    plans = candidates.for_tests
    if not (plan := next((each for each in plans if not each.missing_programs), next(iter(plans), None))):
        return None
    for addition in candidates.to_add(plan):
        can_run = set(addition.started_but_missing) <= set(plan.missing_programs)
        if addition.last.purpose is Purpose.CHECK and can_run and plan.adding(addition).setup == plan.setup:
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
            tried = self._run(plan, remedies, conclude=True)
            if tried.has_passed:
                return self._completed(tried, [])
            failures.append(tried)
        return self._completed(max(failures, key=lambda each: each.nearness), failures) if failures else None

    def _run(self, plan: Plan, remedies: Iterable[Remedy], *, conclude: bool = False) -> TriedPlan:
        """Run it in a clean checkout, and keep each remedy with which fewer tests fail."""

        def run(plan: Plan) -> TriedPlan:
            tried = self.runner.run(plan)
            return self._reported(self.runner.conclude(tried) if conclude else tried)

        tried = run(plan)
        for remedy in remedies:
            if tried.examination.gate.code and (change := remedy(tried)):
                self.report(f"  again, {change[0]}")
                again = run(change[1])
                if again.has_passed or (
                    again.tests.passed and len(again.tests.failed) < len(tried.tests.failed)
                ):
                    tried = again
        return tried

    def _completed(self, tests: TriedPlan, failures: list[TriedPlan]) -> Found:
        """Add the other steps that pass. A red base gets its linters too, since its tests may be mended."""
        additions = self.candidates.to_add(tests.plan)
        most = 0 if tests.examination.gate.code is None else _MOST_ADDITIONS
        left_out = _left_out(additions[most:], _NOT_TRIED)
        plan, known_tests = tests.plan, tests.tests.passed
        added = []
        for addition in additions[:most]:
            step = addition.last
            is_test = step.purpose is Purpose.TEST
            # Without it, the gate would pass any change to that folder.
            is_needed = (
                is_test and self.candidates.is_of_main_code(step) and not plan.has_tests_in(step.folder)
            )
            if is_test and not is_needed and (failures or plan.has_tests_like(step)):
                left_out += _left_out(
                    [addition], _NOT_TRIED if failures else "It runs the tests in another way."
                )
                continue
            if not is_needed and (missing := addition.started_but_missing):
                left_out += _left_out([addition], f"It needs {join_names(missing)}, which is not installed.")
                continue
            self.report(f"Trying also, from {addition.source}:\n  {addition.label}")
            tried = self._reported(self._run_beside(plan, addition))
            if not (tried.has_passed or is_needed):
                left_out += _left_out([addition], f"On the base, {tried.reason}.")
            elif is_test and not is_needed and tried.tests.passed and tried.tests.passed <= known_tests:
                left_out += _left_out([addition], "It runs the same tests again.")
            else:
                known_tests |= tried.tests.passed
                plan = replace(plan.adding(tried.plan), hosts=tried.plan.hosts, copies=tried.plan.copies)
                added.append(addition)
                if not tried.has_passed:
                    tests, failures = tried, [*failures, tried]
        if failures or not added:
            return self._found(replace(tests, plan=plan), left_out, failures)
        self.report("Trying all of those together, in a clean checkout.")
        together = self._run(plan, [as_it_is])
        if together.has_passed:
            reason = tests.reason.replace(tests.tests.headline, together.tests.headline)
            return self._found(
                replace(together, examination=replace(together.examination, reason=reason)), left_out
            )
        if any(
            not tests.plan.has_tests_in(each.last.folder)
            for each in added
            if each.last.purpose is Purpose.TEST
        ):
            return self._found(together, left_out, [together])
        why = f"It passes alone, but with the other steps {together.reason}."
        return self._found(tests, left_out + _left_out(added, why))

    def _run_beside(self, plan: Plan, addition: Plan) -> TriedPlan:
        """Run one more step after the plan's `setup`, and if that will not do, with its job's installs."""
        alone = replace(plan, steps=addition.steps)
        with_installs = replace(plan.adding(addition), steps=addition.steps)
        if with_installs.setup != alone.setup and addition.last.folder == plan.last.folder:
            tried = self.runner.run(alone, may_share=True)
            if tried.has_passed or tried.refused:
                return tried
        return self.runner.run(with_installs, may_share=True)

    def _found(self, tried: TriedPlan, left_out: list[LeftOut], failures: Sequence[TriedPlan] = ()) -> Found:
        plan = tried.plan
        settings = self.runner.settings(plan)
        if (limit := int(round(_TIME_ALLOWANCE * tried.seconds, -2))) > Project().gate_timeout_seconds:
            settings["gate_timeout_seconds"] = limit
        skipped = (LeftOut(test, "It needs the internet.") for test in plan.skipped_tests)
        left_out = [*self.candidates.ci.left_out_of(plan), *left_out, *skipped]
        missing = self.runner.missing(tried) if failures else []
        return Found(plan, settings, tuple(left_out), tried, tuple(failures), tuple(missing))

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
    return [LeftOut(addition.label, why) for addition in additions]


def _described(plan: Plan) -> str:
    commands = {"setup": plan.setup, "gate": plan.gate.replace("\n", " && ")}
    lines = (f"\n  {name + ':':6} {one_line(text, 400)}" for name, text in commands.items() if text)
    return f"a candidate from {plan.source}:{''.join(lines)}"
