"""VERIFYING: the members are merged, the gates are run on the whole, and the database is asked."""

import contextlib
import shlex
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from loguru import logger

from dispatcher.config import Config, Project
from dispatcher.context import Context
from dispatcher.domain.effect import EffectStatus
from dispatcher.domain.evidence import Candidate
from dispatcher.domain.item import Priority, Task
from dispatcher.domain.mission import Mission, MissionEvidence, MissionState, Repair
from dispatcher.domain.record import Dependency
from dispatcher.domain.state_machine import AlreadyFinal, StaleRevision
from dispatcher.domain.text import clip, join_names, one_line, slug
from dispatcher.errors import DispatcherError
from dispatcher.ledger import Ledger
from dispatcher.messages.render import render
from dispatcher.missions.members import MemberState, MemberStatuses, member_statuses
from dispatcher.missions.tracker import repairs_made
from dispatcher.policy.constraints import ConstraintChecker, Denied
from dispatcher.policy.dependencies import Stack, merge_dependencies, verified_result, why_on_dropped_commits
from dispatcher.repository.branches import BranchPush, find_pushed, push_once
from dispatcher.repository.mirror import Mirror
from dispatcher.system.process import ShouldStop
from dispatcher.system.shell import combined
from dispatcher.verifier import freeze_criterion
from dispatcher.worker.verification import verify_outside_run


def integrate(context: Context, mission: Mission, asked_to_stop: ShouldStop) -> None:
    """Any other write to the mission, such as a pause or an amendment, calls this off."""
    missions, read = context.ledger.missions, [mission]

    def stop() -> bool:
        now = missions.find(mission.id)
        return asked_to_stop() or bool(context.ledger.kill_switch.paused()) or now != read[0]

    with context.lock_item(mission.id), contextlib.suppress(StaleRevision, AlreadyFinal):
        try:
            read[0] = _verify(context, mission, stop)
            if read[0].state is MissionState.VERIFYING:
                _push(context, read[0], stop)
                read[0] = missions.finalize(read[0])
        except DispatcherError as error:
            missions.store(read[0].moved_to(MissionState.VERIFYING, one_line(str(error), 1000)))
            raise
        if (ended := read[0]).state is not MissionState.VERIFYING:
            said = ": ".join(filter(None, (ended.state, ended.reason.partition("\n")[0])))
            logger.info("mission {} is {}", ended.id, said)


def integration_task(ledger: Ledger, mission: Mission, parts: Sequence[Dependency]) -> Task:
    """Each part's own gate has to hold on the whole as well."""
    plans = [ledger.runs.record(part.run_id).plan for part in parts if part.item_id != mission.id]
    gates = [mission.contract.gate, *(gate for plan in plans for gate in plan.criterion.gates[1:])]
    return Task(title=mission.title, project=mission.contract.project, gate=combined(gates))


def project_of(config: Config, mission: Mission, members: MemberStatuses) -> Project:
    """A tracker may supply its repository and gate, and does so with each item."""
    items = (m.item for m in members.members if m.item and m.state is not MemberState.LOST)
    return next(map(config.project, items), config.projects.get(mission.contract.project, Project()))


def look_for_branch(context: Context, mission: Mission, evidence: MissionEvidence, stop: ShouldStop) -> None:
    """Record whether a push whose answer was lost has arrived. Nothing is sent."""
    mirror = context.mirror_for(context.ledger.runs.record(evidence.parts[0].run_id))
    name = find_pushed(mirror, _branch_push(context.ledger, mission, evidence), stop)
    context.ledger.missions.mark_push(evidence, EffectStatus.SETTLED if name else EffectStatus.INTENDED, name)


def _branch_push(ledger: Ledger, mission: Mission, evidence: MissionEvidence) -> BranchPush:
    """A member's branch may have the same commit, so only the mission's own branches can be reused."""
    wanted = f"mission/{mission.id}-{slug(mission.title) or 'mission'}"
    own = [other.branch for other in ledger.missions.evidence(mission) if other.branch]
    return BranchPush(evidence.receipt.commit, wanted, tried=evidence.branch, reusable=own)


def _verify(context: Context, mission: Mission, stop: ShouldStop) -> Mission:
    ledger, members, name = context.ledger, member_statuses(context, mission), mission.contract.project
    parts = [member.part for member in members.members if member.part]
    if members.awaited:
        raise StaleRevision(f"the parts of mission {mission.id} have changed")
    if not parts:
        return ledger.missions.store(mission.moved_to(MissionState.FAILED, "none of its items succeeded"))
    mirror = Mirror(context.state_dir, name, project_of(context.config, mission, members))
    mirror.fetch(stop)
    branch, tip = mirror.base(ledger.runs.record(parts[0].run_id).plan.base_branch)
    place = f"{mission.id}-{ledger.worker}"
    unmerged = [member.part for member in members.having(MemberState.VERIFIED) if member.part]
    repairs = _repair_of(context.ledger, mission, parts)
    if reason := why_on_dropped_commits(ledger, mirror, [*unmerged, *repairs]):
        raise DispatcherError(reason)
    stack = merge_dependencies(mirror, tip, [*unmerged, *repairs], place)
    task = integration_task(context.ledger, mission, parts)
    if stack.conflicts:
        trouble = f"its parts conflict in {join_names(stack.conflicts)}"
        return _schedule_repair(context.config, context.ledger, mission, members, task, stack, trouble, "")

    keeps_files = ConstraintChecker(context.config, context.ledger, name, mirror.project, mission).keeps_files
    criterion = freeze_criterion(mirror, tip, task, keeps_files=keeps_files)
    last = next(reversed(ledger.missions.evidence(mission)), None)
    is_void = {"receipt", "hash", "fresh", "item"} & {
        s.condition for s in ledger.missions.unmet_conditions(mission)
    }
    if (
        last
        and not is_void
        and (last.receipt.commit, last.receipt.criterion) == (stack.commit, criterion.digest)
    ):
        return mission
    candidate = Candidate(tip, stack.commit, criterion, branch)
    receipt = verify_outside_run(context.executor, mirror, place, candidate, stop)
    if [member.part for member in member_statuses(context, mission).members if member.part] != parts:
        return ledger.missions.store(mission.moved_to(MissionState.BLOCKED, "its parts have changed"))
    if receipt.passed:
        return ledger.missions.add_evidence(mission, [*parts, *repairs], criterion, receipt)
    return _schedule_repair(
        context.config,
        context.ledger,
        mission,
        members,
        task,
        stack,
        f"on its parts together, {receipt.reason}",
        receipt.output,
    )


def _repair_of(ledger: Ledger, mission: Mission, parts: Sequence[Dependency]) -> list[Dependency]:
    """The last repair, if it succeeded and holds nothing that has left the mission."""
    repair = verified_result(ledger, mission.id, mission.contract.project)
    beneath = ledger.runs.record(repair.run_id).plan.foundations if repair else ()
    return [repair] if repair and {part.run_id for part in beneath} <= {part.run_id for part in parts} else []


def _schedule_repair(
    config: Config,
    ledger: Ledger,
    mission: Mission,
    members: MemberStatuses,
    task: Task,
    stack: Stack,
    trouble: str,
    output: str,
) -> Mission:
    made = repairs_made(ledger, mission)
    if made >= mission.contract.max_repairs:
        reason = f"{trouble}, and no repair is left (max_repairs is {mission.contract.max_repairs})"
        return ledger.missions.store(
            mission.moved_to(MissionState.FAILED, f"{reason}\n{clip(output, 1500)}".strip())
        )
    done = [member for member in members.members if member.part]
    plans = [ledger.runs.record(member.part.run_id).plan for member in done if member.part]
    markers = shlex.join(["grep", "-qsE", "^(<{7}|>{7}) ", "--", *stack.conflicts])
    task = replace(
        task,
        title=f"Repair: {mission.title}",
        description=render("repair", members=done, trouble=trouble, output=output, conflicts=stack.conflicts),
        gate=combined([f"! {markers}" if stack.conflicts else None, task.gate]),
        pins=tuple(dict.fromkeys(pin for plan in plans for pin in plan.criterion.pins)),
        lane=next((plan.lane for plan in reversed(plans) if plan.lane in config.lanes), None),
        priority=Priority.HIGH,
    )
    parts = tuple(part for part in stack.foundations if part.item_id != mission.id)
    repair = Repair(made + 1, task, parts, done[0].item.defaults if done[0].item else None)
    return ledger.missions.store(replace(mission.moved_to(MissionState.RECOVERING, trouble), repair=repair))


def _push(context: Context, mission: Mission, stop: ShouldStop) -> None:
    ledger = context.ledger
    evidence = ledger.missions.evidence(mission)[-1]
    if evidence.stage is EffectStatus.SETTLED:
        return
    mirror = context.mirror_for(ledger.runs.record(evidence.parts[0].run_id))
    if denial := ConstraintChecker(
        context.config, context.ledger, mirror.name, mirror.project, mission
    ).check_push():
        raise Denied(denial)
    mirror.fetch(stop)  # the gate may have taken an hour
    record_name = partial(ledger.missions.mark_push, evidence, EffectStatus.UNKNOWN)
    name = push_once(mirror, _branch_push(ledger, mission, evidence), record_name, stop)
    ledger.missions.mark_push(evidence, EffectStatus.SETTLED, name)
