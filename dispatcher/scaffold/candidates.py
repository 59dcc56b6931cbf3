"""All that a project declares about its tests and checks, as plans to try. Nothing of it is run here."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from dispatcher.scaffold.ci_plans import CiPlans
from dispatcher.scaffold.plan import Plan
from dispatcher.scaffold.project_files import ProjectFiles
from dispatcher.scaffold.steps import Purpose, Step
from dispatcher.scaffold.task_runners import declared_checks, declared_tests, has_tox, nox_session
from dispatcher.scaffold.toolchains import toolchains_of
from dispatcher.scaffold.toolchains.contract import Toolchain
from dispatcher.scaffold.toolchains.pip import Pip

_MOST_FROM_CI = 2
_FROM_ACTIONS = "pre-commit", "ruff", "black"
_PRE_COMMIT = ".pre-commit-config.yaml"
_FILES = "the project's files"


@dataclass(frozen=True)
class Candidates:
    files: ProjectFiles
    given_gate: str | None = None

    @cached_property
    def ci(self) -> CiPlans:
        return CiPlans(self.files)

    @cached_property
    def for_tests(self) -> list[Plan]:
        """Plans that may run the tests: those of CI, and then those that other files suggest."""
        plans = [*self._from_ci(), *self.declared(), *self._from_tox_and_nox()]
        if self.given_gate:
            plans += (self._plan("", each, setup, "") for each in self._toolchains for setup in each.setups())
            given = self._plan("--gate", None, None, self.given_gate)
            plans = [*(replace(given, installs=plan.installs) for plan in plans), given]
        return _distinct(plans, lambda plan: (plan.setup, plan.gate))

    def declared(self) -> Iterator[Plan]:
        """Yield the plans that the manifests and the task runners suggest."""
        tasks = list(declared_tests(self.files))
        for toolchain in self._toolchains:
            for setup in toolchain.setups():
                yield from (
                    self._plan(_FILES, toolchain, setup, each) for each in (*tasks, *toolchain.tests())
                )
        yield from (self._plan(_FILES, None, None, each) for each in tasks)

    def to_add(self, chosen: Plan) -> list[Plan]:
        """Return a plan of one step for each other thing that a change has to pass."""
        plans = [replace(plan, steps=(plan.last,)) for plan in self.ci.plans]
        if not any(plan.last.purpose is Purpose.CHECK for plan in plans):
            main = next(iter(self._toolchains), None)
            checks = *declared_checks(self.files), *(main.checks() if main else ())
            plans += (self._plan(_FILES, main, None, each, Purpose.CHECK) for each in checks)
        if self.files.has(_PRE_COMMIT) and not any("pre-commit" in plan.gate for plan in plans):
            plans.append(self._plan(_PRE_COMMIT, None, None, "pre-commit run --all-files", Purpose.CHECK))
        plans = _distinct(plans, lambda plan: (plan.last.folder, plan.last.command))
        plans = [plan for plan in plans if not (self.given_gate or chosen.has(plan.last))]
        return [self._with_its_linter(_without_missing_installers(plan)) for plan in plans]

    @cached_property
    def _toolchains(self) -> list[Toolchain]:
        """Those of the project's main language, and first the one that CI uses."""
        used = toolchains_of(self.files)
        steps = (plan.last for plan in self.ci.plans if plan.last.folder == self.files.workdir)
        every = {type(each): each for each in (*(step.toolchain for step in steps), *used) if each}
        return [each for each in every.values() if used and each.suffixes == used[0].suffixes]

    def _from_ci(self) -> list[Plan]:
        """Return the first test of each job. The last plan tries one without what CI builds before it."""
        plans = [plan for plan in self.ci.plans if self.is_of_main_code(plan.last)]
        tests = [plan for plan in plans if plan.last.purpose is Purpose.TEST]
        tests = tests or [_as_test(plan) for plan in plans if plan.gate.endswith(" check")]
        tests = _distinct(_distinct(tests, lambda plan: plan.source), lambda plan: plan.gate)
        return [*tests[:_MOST_FROM_CI], *(replace(plan, steps=(plan.last,)) for plan in tests[:1])]

    def is_of_main_code(self, step: Step) -> bool:
        """The tests of an example, or of a web page beside the code, may be added but are no gate alone."""
        if not any(self.files.has(*each.manifests) for each in self._toolchains):
            return True
        return step.folder == self.files.workdir and type(step.toolchain) in map(type, self._toolchains)

    def _from_tox_and_nox(self) -> Iterator[Plan]:
        pip = Pip(self.files)
        if has_tox(self.files):
            yield self._plan("the settings of tox", pip, "pip install tox", pip.adapted("tox"))
        if session := nox_session(self.files):
            command = f"nox --session {session} --force-python {pip.version}"
            yield self._plan("noxfile.py", pip, "pip install nox", command)

    def _with_its_linter(self, plan: Plan) -> Plan:
        """Add the install of a linter that CI gets from an action."""
        step = plan.last
        program = step.command.split()[0]
        if program not in _FROM_ACTIONS or program in (plan.setup or ""):
            return plan
        pip = Pip(self.files.at(step.folder))
        install = Step(f"pip install {program}", Purpose.INSTALL, step.folder, pip)
        return replace(plan, installs=(install,), steps=(replace(step, toolchain=pip),))

    def _plan(
        self,
        source: str,
        tool: Toolchain | None,
        setup: str | None,
        command: str,
        purpose: Purpose = Purpose.TEST,
    ) -> Plan:
        folder = self.files.workdir
        installs = (Step(setup, Purpose.INSTALL, folder, tool),) if setup else ()
        return Plan(source, folder, installs, (Step(command, purpose, folder, tool),))


def _without_missing_installers(plan: Plan) -> Plan:
    """Return it without the installs whose tool is missing, since the chosen plan's `setup` may do."""
    if plan.started_but_missing:
        return plan
    installs = (step for step in plan.installs if not step.toolchain or step.toolchain.is_installed)
    return replace(plan, installs=tuple(installs))


def _as_test(plan: Plan) -> Plan:
    return replace(plan, steps=(*plan.steps[:-1], replace(plan.last, purpose=Purpose.TEST)))


def _distinct(plans: Iterable[Plan], key: Callable[[Plan], Hashable]) -> list[Plan]:
    """Return the first plan with each key."""
    distinct: dict[Hashable, Plan] = {}
    for plan in plans:
        distinct.setdefault(key(plan), plan)
    return list(distinct.values())
