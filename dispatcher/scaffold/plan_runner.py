"""Running a plan on the base, and giving it the hosts and files that it turns out to need."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from dispatcher.domain.evidence import Verdict
from dispatcher.domain.network import Destination
from dispatcher.domain.test_report import TestReport
from dispatcher.domain.text import join_names, one_line
from dispatcher.scaffold.access import entries_for, named_hosts
from dispatcher.scaffold.plan import Plan
from dispatcher.scaffold.project_files import ProjectFiles
from dispatcher.scaffold.project_table import project_table
from dispatcher.scaffold.sandbox_runs import SandboxRuns
from dispatcher.scaffold.toolchains.contract import Toolchain
from dispatcher.system.failure_output import likeliest_cause
from dispatcher.verifier.gate_run import Examination
from dispatcher.workspace.missing_settings import MissingSetting

_MOST_ROUNDS = 5  # of allowing hosts and running again, since one host may lead to the next


@dataclass(frozen=True)
class TriedPlan:
    plan: Plan
    examination: Examination
    seconds: float
    refused: tuple[str, ...]  # the hosts that it could not reach

    @property
    def has_passed(self) -> bool:
        return self.examination.verdict is Verdict.PASSED

    @property
    def tests(self) -> TestReport:
        return self.examination.tests or TestReport(())

    @property
    def nearness(self) -> tuple[bool, float, bool]:
        """Failing tests come nearer than a gate that tests nothing, and that nearer than a broken `setup`."""
        code = self.examination.gate.code
        passed, failed = len(self.tests.passed), len(self.tests.failed)
        return self.has_passed, passed / (passed + failed) if code and passed else 0, code is not None

    @property
    def reason(self) -> str:
        """How it ended, with the likeliest cause."""
        examination = self.examination
        if examination.gate.code == 0:
            return examination.reason
        if self.refused:
            return f"{examination.reason}, and the sandbox refused it {join_names(self.refused, 3)}"
        cause = "" if self.tests.failed else likeliest_cause(examination.gate.output)
        return examination.reason + (f" ({one_line(cause, 160)})" if cause else "")


@dataclass
class PlanRunner:
    runs: SandboxRuns
    files: ProjectFiles
    allowed: list[str]  # hosts that the user has given
    ask: Callable[[str], bool]
    report: Callable[[str], None]
    _registries: dict[type[Toolchain], list[str]] = field(default_factory=dict)
    _answers: dict[str, bool] = field(default_factory=dict)

    def run(self, plan: Plan, *, may_share: bool = False) -> TriedPlan:
        """Run it, and again with each host or file that it lacks and may have. Only what helps is kept.

        With `may_share`, the checkout of the last plan will do, and with it whatever that has built.
        """
        if not may_share:
            self.runs.close_checkout()
        tried = [self._run_once(plan)]
        while not tried[-1].has_passed and not tried[_MOST_ROUNDS:]:
            hosts = [host for host in tried[-1].refused if self._may_reach(host, plan)]
            wanted = (each for each in self.missing(tried[-1]) if each.key == "copy" and not each.is_guess)
            copies = [path for each in wanted for path in each.value if self._may_copy(path, plan)]
            if not (hosts or copies):
                break
            self.report(f"  again, with {join_names([*hosts, *copies])}")
            plan = replace(plan, hosts=(*plan.hosts, *hosts), copies=(*plan.copies, *copies))
            tried.append(self._run_once(plan))
        return replace(tried[-1], plan=max(tried, key=lambda each: each.nearness).plan)

    def missing(self, failed: TriedPlan) -> list[MissingSetting]:
        return self.runs.missing_from(self.settings(failed.plan), failed.examination, failed.refused)

    def conclude(self, tried: TriedPlan) -> TriedPlan:
        """Put a plan that has been run to the rest of the trial."""
        examination, toolchain = tried.examination, tried.plan.last.toolchain
        if toolchain and toolchain.is_compiled:
            examination = replace(examination, tests=tried.tests)
        return replace(tried, examination=self.runs.conclude(self.settings(tried.plan), examination))

    def settings(self, plan: Plan) -> dict[str, Any]:
        registries = (host for toolchain in plan.downloaders for host in self._registry_of(toolchain, plan))
        return project_table(plan, self.files, [*self.allowed, *registries])

    def _run_once(self, plan: Plan) -> TriedPlan:
        settings = self.settings(plan)
        started = time.monotonic()
        examination, refused = self.runs.gate(settings)
        return TriedPlan(plan, examination, time.monotonic() - started, tuple(refused))

    def _may_reach(self, host: str, plan: Plan) -> bool:
        question = f"It failed without {host}, which the project's files do not name. Allow that host?"
        return host not in plan.hosts and (
            host in named_hosts(self.files, plan.toolchains) or self._agrees(question)
        )

    def _may_copy(self, path: str, plan: Plan) -> bool:
        question = f"It seems to need your {path}. Copy that into each checkout, where an agent can read it?"
        return path not in plan.copies and self._agrees(question)

    def _agrees(self, question: str) -> bool:
        if question not in self._answers:
            self._answers[question] = self.ask(question)
        return self._answers[question]

    def _registry_of(self, toolchain: Toolchain, plan: Plan) -> list[str]:
        """Return the hosts that the user's own tool goes to for a package."""
        if type(toolchain) in self._registries:
            return self._registries[type(toolchain)]
        hosts = self._registries[type(toolchain)] = []
        for _ in range(_MOST_ROUNDS):
            table = project_table(replace(plan, is_offline=False), self.files, hosts)
            settings = {key: value for key, value in table.items() if not key.startswith("setup")}
            refused = set(self.runs.hosts_reached_for(toolchain.probe, settings)).difference(hosts)
            if not refused:
                break
            hosts += (entry for host in refused for entry in entries_for(Destination.parse(host)))
        return hosts
