"""Trying a project's candidates until one passes the trial, and adding the checks that pass beside it."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from dispatcher.config import Project
from dispatcher.domain.evidence import Verdict
from dispatcher.domain.network import Destination
from dispatcher.domain.text import join_names, one_line
from dispatcher.scaffold.access import entries_for, named_hosts
from dispatcher.scaffold.candidates import Candidates, LeftOut
from dispatcher.scaffold.plan import Plan
from dispatcher.scaffold.project_table import project_table
from dispatcher.scaffold.sandbox_runs import SandboxRuns
from dispatcher.scaffold.steps import Purpose
from dispatcher.scaffold.toolchains.contract import Toolchain
from dispatcher.verifier.gate_run import Examination
from dispatcher.workspace.missing_settings import MissingSetting, missing_settings

_ERROR = re.compile(r"(?i)^(?!.*\bwarn).*(\b(fatal|\w*error)\b[:\]]|^\W*ERR|not found|No module)")
_MOST_CANDIDATES = 10
_MOST_ADDITIONS = 12
_TIME_ALLOWANCE = 3  # times what the gate took
_MOST_ROUNDS = 5  # of allowing hosts and running again, since one host may lead to the next


@dataclass(frozen=True)
class Attempt:
    plan: Plan
    examination: Examination
    seconds: float = 0
    refused: tuple[str, ...] = ()  # the hosts that it failed to reach

    @property
    def has_passed(self) -> bool:
        return self.examination.verdict is Verdict.PASSED

    @property
    def is_setup_broken(self) -> bool:
        return self.examination.gate.code is None  # or the gate has timed out, as it would again

    @property
    def passed_tests(self) -> frozenset[str]:
        return self.examination.tests.passed if self.examination.tests else frozenset()

    @property
    def failed_tests(self) -> frozenset[str]:
        return self.examination.tests.failed if self.examination.tests else frozenset()

    @property
    def reason(self) -> str:
        """How it ended, with the likeliest cause."""
        examination = self.examination
        if self.refused:
            return f"{examination.reason}, and the sandbox refused it {join_names(self.refused, 3)}"
        if examination.gate.code == 0 or self.failed_tests:
            return examination.reason
        lines = [line for line in examination.gate.output.splitlines()[1:] if re.search(r"\w", line)]
        cause = next(filter(_ERROR.search, lines), "".join(lines[-1:]))
        return examination.reason + (f" ({one_line(cause, 160)})" if cause else "")


@dataclass(frozen=True)
class Found:
    """What to write. If no plan has passed, that is the one which came nearest."""

    plan: Plan
    settings: dict[str, Any]
    attempt: Attempt | None = None  # None if nothing could be tried
    failures: tuple[Attempt, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
    missing: tuple[MissingSetting, ...] = ()  # what a plan that has failed may lack


def untried(candidates: Candidates, allowed: list[str]) -> Found | None:
    """Return the likeliest plan, with the checks of CI that need no install of their own."""
    plans = candidates.for_tests
    if not (plan := next(filter(_is_runnable, plans), next(iter(plans), None))):
        return None
    left_out = candidates.left_out_of(plan)
    for addition in (each for each in candidates.to_add if not plan.has(each.steps[0])):
        if addition.steps[0].purpose is Purpose.CHECK and plan.adding(addition).setup == plan.setup:
            plan = plan.adding(addition)
        else:
            left_out.append(LeftOut(addition.steps[0].command, "It was not tried."))
    return Found(plan, project_table(plan, candidates.files, allowed), left_out=tuple(left_out))


@dataclass
class Search:
    candidates: Candidates
    runs: SandboxRuns
    allowed: list[str]  # hosts that the user has given
    may_add_host: Callable[[str], bool]
    report: Callable[[str], None]
    _registries: dict[type[Toolchain], list[str]] = field(default_factory=dict)
    _answers: dict[str, bool] = field(default_factory=dict)

    def find(self) -> Found | None:
        """Return None if there is nothing to try."""
        failures: list[Attempt] = []
        plans = self.candidates.for_tests
        for program in dict.fromkeys(
            each.program for plan in plans for each in plan.toolchains if not each.is_installed
        ):
            self.report(f"The project uses {program}, which is not installed.")
        for plan in filter(_is_runnable, plans):
            if failures[_MOST_CANDIDATES:] or any(
                each.is_setup_broken and each.plan.setup == plan.setup for each in failures
            ):
                continue
            self.report(f"Trying {_described(plan)}")
            attempt = self._run(plan)
            attempt = replace(
                attempt, examination=self.runs.conclude(self._settings(attempt.plan), attempt.examination)
            )
            self._report_end(attempt)
            if attempt.has_passed:
                return self._with_additions(attempt)
            is_base_red = attempt.failed_tests and any(
                each.failed_tests == attempt.failed_tests for each in failures
            )
            failures.append(attempt)
            if is_base_red:
                break
        if not failures:
            return None
        nearest = max(failures, key=_nearness)
        settings = self._settings(nearest.plan, nearest.seconds)
        missing = missing_settings(self.runs.workspace_for(settings), nearest.examination.gate.output)
        return Found(nearest.plan, settings, nearest, tuple(failures), missing=tuple(missing))

    def _with_additions(self, tests: Attempt) -> Found:
        """Each addition is tried by itself in the checkout of the tests, and then all in a clean one."""
        plan, left_out = tests.plan, self.candidates.left_out_of(tests.plan)
        known = set(tests.passed_tests)
        added: list[Plan] = []
        pending = [each for each in self.candidates.to_add if not plan.has(each.steps[0])]
        for number, addition in enumerate(pending):
            step = addition.steps[0]
            if number >= _MOST_ADDITIONS:
                why: str | None = f"Only {_MOST_ADDITIONS} steps beside the tests are tried."
            elif step.purpose is Purpose.TEST and plan.has_tests_like(step):
                why = "It runs the tests again, in another way."
            else:
                self.report(f"Trying also, from {addition.source}:\n  {step.command}")
                attempt = self._run_beside(plan, addition)
                self._report_end(attempt)
                why = _why_not_added(attempt, known)
                if not why:
                    known |= attempt.passed_tests
                    plan = replace(plan.adding(attempt.plan), hosts=attempt.plan.hosts)
                    added.append(addition)
            left_out += [LeftOut(step.command, why)] if why else []
        whole = tests
        if added:
            self.report("Trying all of those together, in a clean checkout.")
            self.runs.close_checkout()
            together = self._run(plan)
            self._report_end(together)
            if together.has_passed:
                whole = replace(together, examination=replace(together.examination, reason=tests.reason))
            else:
                why = f"It passes alone, but with the other steps {together.reason}."
                left_out += (LeftOut(each.steps[0].command, why) for each in added)
        return Found(whole.plan, self._settings(whole.plan, whole.seconds), whole, left_out=tuple(left_out))

    def _run_beside(self, plan: Plan, addition: Plan) -> Attempt:
        """Run one more step after the plan's `setup`, and if it fails, with its job's installs too."""
        alone = replace(plan, steps=addition.steps)
        attempt = self._run(alone)
        with_installs = replace(plan.adding(addition), steps=addition.steps, hosts=attempt.plan.hosts)
        if attempt.has_passed or attempt.refused or with_installs.setup == alone.setup:
            return attempt
        return self._run(with_installs)

    def _run(self, plan: Plan) -> Attempt:
        """Run it, and again for as long as it fails for want of a host that may be added."""
        for _ in range(_MOST_ROUNDS):
            settings = self._settings(plan)
            started = time.monotonic()
            examination, refused = self.runs.gate(settings)
            attempt = Attempt(plan, examination, time.monotonic() - started)
            if attempt.has_passed:
                break
            attempt = replace(attempt, refused=tuple(refused))
            if not (
                hosts := [host for host in refused if host not in plan.hosts and self._may_add(host, plan)]
            ):
                break
            self.report(f"  again, with access to {join_names(hosts)}")
            plan = replace(plan, hosts=(*plan.hosts, *hosts))
        return attempt

    def _may_add(self, host: str, plan: Plan) -> bool:
        if host not in self._answers:
            is_named = host in named_hosts(self.candidates.files, plan.toolchains)
            self._answers[host] = is_named or self.may_add_host(host)
        return self._answers[host]

    def _settings(self, plan: Plan, seconds: float = 0) -> dict[str, Any]:
        """`seconds` is how long it has taken. A slow gate gets a longer time limit."""
        downloading = (each for each in plan.toolchains if plan.installs or each.files.has(*each.manifests))
        registries = (host for toolchain in downloading for host in self._registry_of(toolchain, plan))
        table = project_table(plan, self.candidates.files, [*self.allowed, *registries])
        limit = round(_TIME_ALLOWANCE * seconds, -2)
        return table | (
            {"gate_timeout_seconds": int(limit)} if limit > Project().gate_timeout_seconds else {}
        )

    def _registry_of(self, toolchain: Toolchain, plan: Plan) -> list[str]:
        """Return the hosts that the user's own tool goes to for a package."""
        if type(toolchain) not in self._registries:
            hosts = self._registries[type(toolchain)] = []
            for _ in range(_MOST_ROUNDS):
                table = project_table(plan, self.candidates.files, hosts)
                settings = {key: value for key, value in table.items() if not key.startswith("setup")}
                refused = [
                    host
                    for host in self.runs.hosts_reached_for(toolchain.probe, settings)
                    if host not in hosts
                ]
                if not refused:
                    break
                hosts += (entry for host in refused for entry in entries_for(Destination.parse(host)))
        return self._registries[type(toolchain)]

    def _report_end(self, attempt: Attempt) -> None:
        self.report(
            f"  {'yes' if attempt.has_passed else 'no'}, after {attempt.seconds:.0f} s: {attempt.reason}"
        )


def _is_runnable(plan: Plan) -> bool:
    return all(toolchain.is_installed for toolchain in plan.toolchains)


def _why_not_added(attempt: Attempt, known_tests: set[str]) -> str | None:
    if not attempt.has_passed:
        return f"On the base, {attempt.reason}."
    is_test = attempt.plan.steps[0].purpose is Purpose.TEST
    if is_test and attempt.passed_tests and attempt.passed_tests <= known_tests:
        return "It runs the same tests again."
    return None


def _nearness(attempt: Attempt) -> tuple[int, bool]:
    """A red test is nearer than a gate that tests nothing, and that is nearer than a `setup` that fails."""
    examination = attempt.examination
    return len(attempt.passed_tests) if examination.gate.code else 0, examination.gate.code is not None


def _described(plan: Plan) -> str:
    commands = {"setup": plan.setup, "gate": plan.gate.replace("\n", " && ")}
    lines = (f"\n  {name + ':':6} {one_line(text, 400)}" for name, text in commands.items() if text)
    return f"a candidate from {plan.source}:{''.join(lines)}"
