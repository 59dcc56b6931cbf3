"""All that a project declares about its tests and checks, as plans to try. Nothing of it is run here."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from dispatcher.scaffold.ci import jobs_of
from dispatcher.scaffold.ci.contract import Job
from dispatcher.scaffold.plan import Plan
from dispatcher.scaffold.project_files import ProjectFiles
from dispatcher.scaffold.steps import NO_CHECK, Purpose, Step, is_for_checking, steps_of
from dispatcher.scaffold.task_runners import declared_checks, declared_tests, has_tox, nox_session
from dispatcher.scaffold.toolchains import toolchains_of
from dispatcher.scaffold.toolchains.contract import Toolchain
from dispatcher.scaffold.toolchains.pip import Pip

_MOST_FROM_CI = 2
_UNKNOWN = "It is not known to be a test or a check."
_FROM_ACTIONS = "pre-commit", "ruff", "black"
_PRE_COMMIT = ".pre-commit-config.yaml"


@dataclass(frozen=True)
class LeftOut:
    what: str
    why: str


@dataclass(frozen=True)
class Candidates:
    files: ProjectFiles
    given_gate: str | None = None

    @cached_property
    def for_tests(self) -> list[Plan]:
        """Plans that may run the tests: those of CI, and then those that other files suggest."""
        from_ci = [plan for plan in self._from_ci if plan.steps[-1].purpose is Purpose.TEST]
        from_ci = from_ci or [_as_test(plan) for plan in self._from_ci if plan.gate.endswith(" check")]
        from_ci = _distinct(_distinct(from_ci, lambda plan: plan.source), lambda plan: plan.gate)
        unprepared = [replace(plan, steps=plan.steps[-1:]) for plan in from_ci[:1]]
        plans = [*from_ci[:_MOST_FROM_CI], *unprepared, *self.declared(), *self._from_tox_and_nox()]
        if self.given_gate:
            given = Step(self.given_gate, Purpose.TEST, self.files.workdir)
            installs = [plan.installs for plan in (*plans, *self._installs_alone())]
            plans = [Plan("--gate", self.files.workdir, each, (given,)) for each in (*installs, ())]
        return _distinct(plans, lambda plan: (plan.setup, plan.gate))

    def to_add(self, chosen: Plan) -> list[Plan]:
        """Return a plan of one step for each other thing that a change has to pass."""
        plans = [replace(plan, steps=plan.steps[-1:]) for plan in self._from_ci]
        if not any(plan.steps[0].purpose is Purpose.CHECK for plan in plans):
            main = next(iter(self._toolchains), None)
            checks = *declared_checks(self.files), *(main.checks() if main else ())
            plans += (self._plan("the project's tasks", main, None, each, Purpose.CHECK) for each in checks)
        if self.files.has(_PRE_COMMIT) and not any("pre-commit" in plan.gate for plan in plans):
            plans.append(self._plan(_PRE_COMMIT, None, None, "pre-commit run --all-files", Purpose.CHECK))
        plans = _distinct(plans, lambda plan: (plan.steps[0].folder, plan.steps[0].command))
        lacking = (plan for plan in plans if not (self.given_gate or chosen.has(plan.steps[0])))
        return list(map(self._with_its_linter, lacking))

    def left_out_of(self, plan: Plan) -> list[LeftOut]:
        """Return the jobs and steps of CI that are neither in the plan nor among those to add."""
        found = []
        for job, steps in self._jobs:
            if why := _why_left_out(job):
                found += [LeftOut(str(job), why)] if steps or not job.scripts else []
                continue
            for step in steps:
                is_unknown = step.purpose is Purpose.PREPARE and not (
                    _can_fail_a_change(step) or plan.has(step)
                )
                if why := step.why_left_out or (_UNKNOWN if is_unknown else None):
                    found.append(LeftOut(step.command, why))
        return list(dict.fromkeys(found))

    @cached_property
    def _jobs(self) -> list[tuple[Job, list[Step]]]:
        return [(job, steps_of(job, self.files)) for job in dict.fromkeys(jobs_of(self.files))]

    @cached_property
    def _toolchains(self) -> list[Toolchain]:
        return toolchains_of(self.files)

    @cached_property
    def _from_ci(self) -> list[Plan]:
        """A plan for each step that could fail a change, with what its job does to prepare for it."""
        plans = []
        for job, steps in self._jobs:
            usable = [step for step in steps if not (step.why_left_out or _why_left_out(job))]
            for place, step in enumerate(usable):
                if _can_fail_a_change(step):
                    installs = _only(Purpose.INSTALL, usable[:place]) or _usual_install(step)
                    prepared = (*_only(Purpose.PREPARE, usable[:place]), step)
                    plans.append(Plan(str(job), self.files.workdir, installs, prepared))
        return plans

    def _with_its_linter(self, plan: Plan) -> Plan:
        """Add the install of a linter that CI gets from an action."""
        (step,) = plan.steps
        program = step.command.split()[0]
        if program not in _FROM_ACTIONS or program in (plan.setup or ""):
            return plan
        pip = Pip(self.files.at(step.folder))
        install = Step(f"pip install {program}", Purpose.INSTALL, step.folder, pip)
        return replace(plan, installs=(install,), steps=(replace(step, toolchain=pip),))

    def declared(self) -> Iterator[Plan]:
        """Yield the plans that the manifests and the task runners suggest."""
        declared = list(declared_tests(self.files))
        for toolchain in self._main_toolchains():
            for setup in toolchain.setups():
                for command in (*declared, *toolchain.tests()):
                    yield self._plan("the project's files", toolchain, setup, command)
        yield from (self._plan("the project's files", None, None, command) for command in declared)

    def _installs_alone(self) -> Iterator[Plan]:
        for toolchain in self._main_toolchains():
            yield from (self._plan("", toolchain, setup, "") for setup in toolchain.setups())

    def _main_toolchains(self) -> list[Toolchain]:
        """Return those of the main language. A green test of another would say little about a change."""
        in_ci = (
            step.toolchain
            for plan in self._from_ci
            for step in plan.steps
            if step.folder == self.files.workdir
        )
        every = {type(each): each for each in (*filter(None, in_ci), *self._toolchains)}.values()
        return [each for each in every if self._toolchains and each.suffixes == self._toolchains[0].suffixes]

    def _from_tox_and_nox(self) -> Iterator[Plan]:
        pip = Pip(self.files)
        if has_tox(self.files):
            yield self._plan("the settings of tox", pip, "pip install tox", pip.adapted("tox"))
        if session := nox_session(self.files):
            command = f"nox --session {session} --force-python {pip.version}"
            yield self._plan("noxfile.py", pip, "pip install nox", command)

    def _plan(
        self,
        source: str,
        toolchain: Toolchain | None,
        setup: str | None,
        command: str,
        purpose: Purpose = Purpose.TEST,
    ) -> Plan:
        folder = self.files.workdir
        installs = (Step(setup, Purpose.INSTALL, folder, toolchain),) if setup else ()
        return Plan(source, folder, installs, (Step(command, purpose, folder, toolchain),))


def _why_left_out(job: Job) -> str | None:
    return job.why_left_out or (None if is_for_checking(job) else NO_CHECK)


def _can_fail_a_change(step: Step) -> bool:
    return step.purpose in (Purpose.CHECK, Purpose.TEST) or (
        step.purpose is Purpose.PREPARE and "build" in step.command
    )


def _as_test(plan: Plan) -> Plan:
    return replace(plan, steps=(*plan.steps[:-1], replace(plan.steps[-1], purpose=Purpose.TEST)))


def _only(purpose: Purpose, steps: Sequence[Step]) -> tuple[Step, ...]:
    return tuple(step for step in steps if step.purpose is purpose)


def _usual_install(step: Step) -> tuple[Step, ...]:
    """Return the install for a job that has none, since an action does it or the command itself."""
    setup = next(step.toolchain.setups()) if step.toolchain else None
    return (Step(setup, Purpose.INSTALL, step.folder, step.toolchain),) if setup else ()


def _distinct(plans: Iterable[Plan], key: Callable[[Plan], Hashable]) -> list[Plan]:
    """Return the first plan with each key."""
    distinct: dict[Hashable, Plan] = {}
    for plan in plans:
        distinct.setdefault(key(plan), plan)
    return list(distinct.values())
