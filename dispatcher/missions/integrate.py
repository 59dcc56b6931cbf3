"""A mission's VERIFYING state: merge its members, run the gates on the result, and push it or repair it."""

import contextlib
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

from loguru import logger

from dispatcher.config import Config, Project
from dispatcher.context import Context
from dispatcher.domain.effect import EffectStatus
from dispatcher.domain.evidence import Candidate, Receipt, Verdict
from dispatcher.domain.flakes import own_tests_of
from dispatcher.domain.item import Priority, Task
from dispatcher.domain.mission import Mission, MissionEvidence, MissionState, Repair
from dispatcher.domain.outcome import branch_label
from dispatcher.domain.plan import Dependency
from dispatcher.domain.state_machine import AlreadyFinal, StaleRevision
from dispatcher.domain.text import join_names, one_line
from dispatcher.errors import DispatcherError
from dispatcher.ledger import Ledger
from dispatcher.messages.render import render
from dispatcher.missions.members import MemberState, MemberStatuses, member_statuses
from dispatcher.missions.tracker import has_repair_left, repairs_made
from dispatcher.policy.constraints import ConstraintChecker, Denied
from dispatcher.policy.dependencies import (
    Stack,
    merge_dependencies,
    tests_of,
    verified_result,
    why_on_dropped_commits,
)
from dispatcher.repository.branches import BranchPush, find_pushed, push_once
from dispatcher.repository.mirror import Mirror
from dispatcher.system.process import ShouldStop
from dispatcher.system.shell import combine_gates
from dispatcher.verifier import freeze_criterion
from dispatcher.verifier.second_try import Verify, second_try
from dispatcher.worker.verification import verify_outside_run


class GateOutage(DispatcherError):
    """The gate also fails where the items are not merged, so a repair would be spent in vain."""


def integrate(context: Context, mission: Mission, asked_to_stop: ShouldStop) -> None:
    """Verify the merged members, push the result, and ask the ledger to complete the mission.

    Any other write to the mission, such as a pause or an amendment, stops this.
    """
    missions = context.ledger.missions

    def stop() -> bool:
        # `mission` is rebound below after each of our own writes, so only someone else's makes it differ.
        stored = missions.find(mission.id)
        return asked_to_stop() or bool(context.ledger.kill_switch.paused()) or stored != mission

    with context.lock_item(mission.id), contextlib.suppress(StaleRevision, AlreadyFinal):
        try:
            mission = _verify(context, mission, stop)
            if mission.state is MissionState.VERIFYING:
                _push(context, mission, stop)
                mission = missions.finalize(mission)
        except DispatcherError as error:
            missions.move(mission, MissionState.VERIFYING, one_line(str(error), 1000))
            raise
        if mission.state is not MissionState.VERIFYING:
            logger.info("mission {} is {}", mission.id, mission.summary)


def integration_task(ledger: Ledger, mission: Mission, parts: Sequence[Dependency]) -> Task:
    """Return the task for the merged result. Its gate combines the mission's and each part's own."""
    plans = [ledger.runs.record(part.run_id).plan for part in parts if part.item_id != mission.id]
    gates = [mission.contract.gate, *(gate for plan in plans for gate in plan.criterion.gates[1:])]
    return Task(title=mission.title, project=mission.contract.project, gate=combine_gates(gates))


def project_of(config: Config, mission: Mission, members: MemberStatuses) -> Project:
    """Return the mission's project. It is taken from a member, as a tracker may supply it with items."""
    items = (m.item for m in members.members if m.item and m.state is not MemberState.LOST)
    return next(map(config.project, items), config.projects.get(mission.contract.project, Project()))


def look_for_branch(context: Context, mission: Mission, evidence: MissionEvidence, stop: ShouldStop) -> None:
    """Record whether a push whose answer was lost has arrived. Nothing is sent."""
    mirror = context.mirror_for(context.ledger.runs.record(evidence.parts[0].run_id))
    name = find_pushed(mirror, _branch_push(context.ledger, mission, evidence), stop)
    context.ledger.missions.mark_push(evidence, EffectStatus.SETTLED if name else EffectStatus.INTENDED, name)


def _branch_push(ledger: Ledger, mission: Mission, evidence: MissionEvidence) -> BranchPush:
    """Describe the push of the mission's result.

    A member's branch may have the same commit, so only the mission's own branches can be reused.
    """
    workdir = ledger.runs.record(evidence.parts[0].run_id).plan.criterion.workdir
    wanted = f"mission/{branch_label(mission.id, mission.title, workdir, 'mission')}"
    own_branches = [other.branch for other in ledger.missions.evidence(mission) if other.branch]
    return BranchPush(evidence.receipt.commit, wanted, tried=evidence.branch, reusable=own_branches)


def _verify(context: Context, mission: Mission, stop: ShouldStop) -> Mission:
    """Merge the members and run the gates. Return the mission with new evidence, or in its next state."""
    ledger = context.ledger
    members = member_statuses(context, mission)
    project_name = mission.contract.project
    parts = members.parts
    if members.awaited:
        raise StaleRevision(f"the parts of mission {mission.id} have changed")
    if not parts:
        return ledger.missions.move(mission, MissionState.FAILED, "none of its items succeeded")
    mirror = Mirror(context.state_dir, project_name, project_of(context.config, mission, members))
    mirror.fetch(stop)
    branch, tip = mirror.base(ledger.runs.record(parts[0].run_id).plan.base_branch)
    work_name = f"{mission.id}-{ledger.worker}"
    unmerged = [member.part for member in members.having(MemberState.VERIFIED) if member.part]
    repairs = _repair_of(context.ledger, mission, parts)
    if reason := why_on_dropped_commits(ledger, mirror, [*unmerged, *repairs]):
        raise DispatcherError(reason)
    stack = merge_dependencies(mirror, tip, [*unmerged, *repairs], work_name)
    if stack.conflicts:
        trouble = f"its parts conflict in {join_names(stack.conflicts)}"
        return _schedule_repair(context, mission, members, stack, trouble, "")

    constraints = ConstraintChecker(context, project_name, mirror.project, mission)
    criterion = freeze_criterion(
        mirror,
        tip,
        integration_task(ledger, mission, parts),
        keeps_files=constraints.keeps_files,
        mission_domains=constraints.mission_domains,
        tests=tests_of(ledger, unmerged),
    )
    last_evidence = next(reversed(ledger.missions.evidence(mission)), None)
    unmet = {entry.condition for entry in ledger.missions.unmet_conditions(mission)}
    is_void = bool(unmet & {"receipt", "hash", "fresh", "item"})
    last = last_evidence and last_evidence.receipt
    is_same = last and (last.commit, last.criterion) == (stack.commit, criterion.digest)
    if is_same and not is_void:  # the last evidence still proves this commit
        return mission
    candidate = Candidate(tip, stack.commit, criterion, branch)
    verify = partial(verify_outside_run, context.executor, mirror, work_name, stop=stop)
    receipt = verify(candidate)
    if receipt.verdict is Verdict.CHECK_FAILED:
        control = _control(ledger, mirror, unmerged, candidate)
        receipt = _confirm_failure(candidate, receipt, control, verify, ledger.flaky_tests.of(project_name))
        own_tests = own_tests_of(ledger.runs.record(part.run_id) for part in (*unmerged, *repairs))
        ledger.flaky_tests.add(project_name, set(receipt.flaky) - own_tests)
    if member_statuses(context, mission).parts != parts:
        return ledger.missions.move(mission, MissionState.BLOCKED, "its parts have changed")
    if receipt.passed:
        return ledger.missions.add_evidence(mission, [*parts, *repairs], criterion, receipt)
    trouble = f"on its parts together, {receipt.reason}"
    return _schedule_repair(context, mission, members, stack, trouble, receipt.output)


def _control(ledger: Ledger, mirror: Mirror, parts: Sequence[Dependency], merged: Candidate) -> Candidate:
    """Return what should pass whatever the merge does: the base, or else the part that has repaired it."""
    for part in parts:
        record = ledger.runs.record(part.run_id)
        if record.progress.base_failure and len(record.plan.base_candidate.criterion.gates) == 1:
            return record.plan.candidate(part.commit)
    criterion = freeze_criterion(mirror, merged.base, Task(title="The base"))
    return replace(merged, commit=merged.base, criterion=criterion)


def _confirm_failure(
    merged: Candidate, failure: Receipt, control: Candidate, verify: Verify, known_flaky: Collection[str]
) -> Receipt:
    """Return the receipt that stands after a second try. A failure stands only if the control has passed.

    The control is run between the two tries, so that one outage cannot explain both.
    """
    if not (on_control := verify(control)).passed:
        on_control = verify(control)
    receipt = second_try(merged, failure, verify, known_flaky)
    if receipt.passed:
        logger.warning(
            "{} failed on the merged items, and then passed", join_names(receipt.flaky) or "the gate"
        )
    elif not on_control.passed:
        where = f"{merged.base_branch} by itself" if control.commit == control.base else "a verified item"
        raise GateOutage(f"on {where}, {on_control.reason}. No repair starts until it passes there")
    return receipt


def _repair_of(ledger: Ledger, mission: Mission, parts: Sequence[Dependency]) -> list[Dependency]:
    """Return the last repair, in a list, if it succeeded and holds no work that has left the mission."""
    repair = verified_result(ledger, mission.id, mission.contract.project)
    built_on = ledger.runs.record(repair.run_id).plan.foundations if repair else ()
    return (
        [repair] if repair and {part.run_id for part in built_on} <= {part.run_id for part in parts} else []
    )


def _schedule_repair(
    context: Context, mission: Mission, members: MemberStatuses, stack: Stack, trouble: str, output: str
) -> Mission:
    """Move the mission to RECOVERING with a repair task, or to FAILED if it has no repair left."""
    config, ledger = context.config, context.ledger
    if not has_repair_left(ledger, mission):
        reason = f"{trouble}, and no repair is left (max_repairs is {mission.contract.max_repairs})"
        return ledger.missions.move(mission, MissionState.FAILED, f"{reason}\n{output}".strip())
    done = [member for member in members.members if member.part]
    plans = [ledger.runs.record(part.run_id).plan for part in members.parts]
    task = replace(
        integration_task(ledger, mission, members.parts),
        title=f"Repair: {mission.title}",
        description=render("repair", members=done, trouble=trouble, output=output),
        pins=tuple(dict.fromkeys(pin for plan in plans for pin in plan.criterion.pins)),
        lane=next((plan.lane for plan in reversed(plans) if plan.lane in config.lanes), None),
        priority=Priority.HIGH,
    )
    parts = tuple(part for part in stack.dependencies if part.item_id != mission.id)
    defaults = done[0].item.defaults if done[0].item else None
    repair = Repair(repairs_made(ledger, mission) + 1, task, parts, defaults)
    reason = f"{trouble}\n{output}".strip()
    return ledger.missions.move(replace(mission, repair=repair), MissionState.RECOVERING, reason)


def _push(context: Context, mission: Mission, stop: ShouldStop) -> None:
    ledger = context.ledger
    evidence = ledger.missions.evidence(mission)[-1]
    if evidence.stage is EffectStatus.SETTLED:
        return
    mirror = context.mirror_for(ledger.runs.record(evidence.parts[0].run_id))
    constraints = ConstraintChecker(context, mirror.name, mirror.project, mission)
    if denial := constraints.why_push_denied():
        raise Denied(denial)
    mirror.fetch(stop)  # the gate may have taken an hour
    record_branch_name = partial(ledger.missions.mark_push, evidence, EffectStatus.UNKNOWN)
    name = push_once(mirror, _branch_push(ledger, mission, evidence), record_branch_name, stop)
    ledger.missions.mark_push(evidence, EffectStatus.SETTLED, name)
