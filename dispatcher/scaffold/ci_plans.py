"""A project's CI as plans: one for each step that could fail a change."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dispatcher.scaffold.ci import jobs_of
from dispatcher.scaffold.plan import Plan
from dispatcher.scaffold.project_files import ProjectFiles
from dispatcher.scaffold.steps import NO_CHECK, Purpose, Step, is_for_checking, steps_of

_UNKNOWN = "It is not known to be a test or a check."


@dataclass(frozen=True)
class LeftOut:
    what: str
    why: str


class CiPlans:
    def __init__(self, files: ProjectFiles) -> None:
        self.plans: list[Plan] = []  # each ends in its step, after what its job does to prepare for that
        self._steps: list[Step] = []
        self._left_out_jobs: list[LeftOut] = []
        for job in dict.fromkeys(jobs_of(files)):
            steps = steps_of(job, files)
            if why := job.why_left_out or (None if is_for_checking(job) else NO_CHECK):
                self._left_out_jobs += [LeftOut(str(job), why)] if steps or not job.scripts else []
            else:
                self._steps += steps
                self.plans += _plans(str(job), files.workdir, [s for s in steps if not s.why_left_out])

    def left_out_of(self, plan: Plan) -> list[LeftOut]:
        """Return the jobs and steps that have no plan of their own, and are not part of this one."""
        found = list(self._left_out_jobs)
        for step in self._steps:
            if step.why_left_out:
                found.append(LeftOut(step.command, step.why_left_out))
            elif step.purpose is Purpose.PREPARE and not (_can_fail_a_change(step) or plan.has(step)):
                found.append(LeftOut(step.command, _UNKNOWN))
        return list(dict.fromkeys(found))


def _plans(source: str, workdir: str, steps: Sequence[Step]) -> Iterator[Plan]:
    for place, step in enumerate(steps):
        if _can_fail_a_change(step):
            installs = tuple(each for each in steps[:place] if each.purpose is Purpose.INSTALL)
            preparations = (each for each in steps[:place] if each.purpose is Purpose.PREPARE)
            yield Plan(source, workdir, installs or _usual_install(step), (*preparations, step))


def _can_fail_a_change(step: Step) -> bool:
    is_build = step.purpose is Purpose.PREPARE and "build" in step.command
    return is_build or step.purpose in (Purpose.CHECK, Purpose.TEST)


def _usual_install(step: Step) -> tuple[Step, ...]:
    """Return the install for a job that has none, since an action does it or the command itself."""
    setup = next(step.toolchain.setups()) if step.toolchain else None
    return (Step(setup, Purpose.INSTALL, step.folder, step.toolchain),) if setup else ()
