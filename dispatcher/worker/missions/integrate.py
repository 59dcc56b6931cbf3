"""VERIFYING: the members are merged, the gates are run on the whole, and the database is asked."""

import contextlib
import shlex
from collections.abc import Sequence
from dataclasses import replace

from loguru import logger

from dispatcher.config import Project
from dispatcher.domain.effect import Stage
from dispatcher.domain.evidence import Candidate
from dispatcher.domain.item import Priority, Task
from dispatcher.domain.machine import Stale, Terminal
from dispatcher.domain.mission import Evidence, Mission, Phase, Repair
from dispatcher.domain.record import Foundation
from dispatcher.domain.text import clip, listed, one_line, slug
from dispatcher.errors import DispatcherError
from dispatcher.verifier import fix_criterion
from dispatcher.worker.aside import verify_aside
from dispatcher.worker.bounds import Bounds, Denied
from dispatcher.worker.deliver import mirror_of
from dispatcher.worker.messages import render
from dispatcher.worker.missions.as_items import repairs_made
from dispatcher.worker.missions.survey import Footing, Survey, survey
from dispatcher.worker.stack import Stack, assemble, on_dropped_commits, verified
from dispatcher.worker.worker import Worker
from dispatcher.workspace.mirror import Mirror, free_name
from dispatcher.workspace.process import Stop
from dispatcher.workspace.shell import combined


def integrate(worker: Worker, mission: Mission, asked_to_stop: Stop) -> None:
    """Any other write to the mission, such as a pause or an amendment, calls this off."""
    missions, read = worker.ledger.missions, [mission]

    def stop() -> bool:
        now = missions.find(mission.id)
        return asked_to_stop() or bool(worker.ledger.halts.paused()) or now != read[0]

    with worker.owning(mission.id), contextlib.suppress(Stale, Terminal):
        try:
            read[0] = _verify(worker, mission, stop)
            if read[0].state is Phase.VERIFYING:
                _push(worker, read[0], stop)
                read[0] = missions.finalize(read[0])
        except DispatcherError as error:
            missions.store(read[0].because(Phase.VERIFYING, one_line(str(error), 1000)))
            raise
        if (ended := read[0]).state is not Phase.VERIFYING:
            said = ": ".join(filter(None, (ended.state, ended.reason.partition("\n")[0])))
            logger.info("mission {} is {}", ended.id, said)


def whole_task(worker: Worker, mission: Mission, parts: Sequence[Foundation]) -> Task:
    """Each part's own gate has to hold on the whole as well."""
    plans = [worker.ledger.runs.record(part.run_id).plan for part in parts if part.item_id != mission.id]
    gates = [mission.contract.gate, *(gate for plan in plans for gate in plan.criterion.gates[1:])]
    return Task(title=mission.title, project=mission.contract.project, gate=combined(gates))


def project_of(worker: Worker, mission: Mission, members: Survey) -> Project:
    """A tracker may supply its repository and gate, and does so with each item."""
    items = (m.item for m in members.members if m.item and m.footing is not Footing.LOST)
    return next(
        map(worker.config.project, items), worker.config.projects.get(mission.contract.project, Project())
    )


def look_for_branch(worker: Worker, mission: Mission, evidence: Evidence, stop: Stop) -> Mirror:
    """Settles the push if the repository has the commit under the name, and else marks it as not sent."""
    mirror = mirror_of(worker, worker.ledger.runs.record(evidence.parts[0].run_id))
    if evidence.branch:
        mirror.clear_dead_push(evidence.branch)
    mirror.fetch(stop)
    earlier = {other.branch for other in worker.ledger.missions.evidence(mission)}
    found = (
        name for name, tip in mirror.branches().items() if name in earlier and tip == evidence.receipt.commit
    )
    name = next(found, None)
    worker.ledger.missions.mark_push(evidence, Stage.SETTLED if name else Stage.INTENDED, name)
    return mirror


def _verify(worker: Worker, mission: Mission, stop: Stop) -> Mission:
    ledger, members, name = worker.ledger, survey(worker, mission), mission.contract.project
    parts = [member.part for member in members.members if member.part]
    if members.awaited:
        raise Stale(f"the parts of mission {mission.id} have changed")
    if not parts:
        return ledger.missions.store(mission.because(Phase.FAILED, "none of its items succeeded"))
    mirror = Mirror(worker.layout, name, project_of(worker, mission, members))
    mirror.fetch(stop)
    branch, tip = mirror.base(ledger.runs.record(parts[0].run_id).plan.base_branch)
    place = f"{mission.id}-{ledger.worker}"
    unmerged = [member.part for member in members.having(Footing.VERIFIED) if member.part]
    repairs = _repair_of(worker, mission, parts)
    if reason := on_dropped_commits(ledger, mirror, [*unmerged, *repairs]):
        raise DispatcherError(reason)
    stack = assemble(mirror, tip, [*unmerged, *repairs], place)
    task = whole_task(worker, mission, parts)
    if stack.conflicts:
        trouble = f"its parts conflict in {listed(stack.conflicts)}"
        return _recover(worker, mission, members, task, stack, trouble, "")

    keeps_files = Bounds(worker, name, mirror.project, mission).keeps_files
    criterion = fix_criterion(mirror, tip, task, keeps_files=keeps_files)
    last = next(reversed(ledger.missions.evidence(mission)), None)
    is_void = {"receipt", "hash", "fresh", "item"} & {
        s.condition for s in ledger.missions.shortfalls(mission)
    }
    if (
        last
        and not is_void
        and (last.receipt.commit, last.receipt.criterion) == (stack.commit, criterion.digest)
    ):
        return mission
    receipt = verify_aside(
        worker, mirror, place, Candidate(tip, stack.commit, criterion, branch), stop, unattended=True
    )
    if [member.part for member in survey(worker, mission).members if member.part] != parts:
        return ledger.missions.store(mission.because(Phase.BLOCKED, "its parts have changed"))
    if receipt.passed:
        return ledger.missions.prove(mission, [*parts, *repairs], criterion, receipt)
    return _recover(
        worker, mission, members, task, stack, f"on its parts together, {receipt.reason}", receipt.output
    )


def _repair_of(worker: Worker, mission: Mission, parts: Sequence[Foundation]) -> list[Foundation]:
    """The last repair, if it succeeded and holds nothing that has left the mission."""
    repair = verified(worker.ledger, mission.id, mission.contract.project)
    beneath = worker.ledger.runs.record(repair.run_id).plan.foundations if repair else ()
    return [repair] if repair and {part.run_id for part in beneath} <= {part.run_id for part in parts} else []


def _recover(
    worker: Worker, mission: Mission, members: Survey, task: Task, stack: Stack, trouble: str, output: str
) -> Mission:
    ledger, made = worker.ledger, repairs_made(worker.ledger, mission)
    if made >= mission.contract.max_repairs:
        reason = f"{trouble}, and no repair is left (max_repairs is {mission.contract.max_repairs})"
        return ledger.missions.store(mission.because(Phase.FAILED, f"{reason}\n{clip(output, 1500)}".strip()))
    done = [member for member in members.members if member.part]
    plans = [ledger.runs.record(member.part.run_id).plan for member in done if member.part]
    markers = shlex.join(["grep", "-qsE", "^(<{7}|>{7}) ", "--", *stack.conflicts])
    task = replace(
        task,
        title=f"Repair: {mission.title}",
        description=render("repair", members=done, trouble=trouble, output=output, conflicts=stack.conflicts),
        gate=combined([f"! {markers}" if stack.conflicts else None, task.gate]),
        pins=tuple(dict.fromkeys(pin for plan in plans for pin in plan.criterion.pins)),
        lane=next((plan.lane for plan in reversed(plans) if plan.lane in worker.config.lanes), None),
        priority=Priority.HIGH,
    )
    parts = tuple(part for part in stack.foundations if part.item_id != mission.id)
    repair = Repair(made + 1, task, parts, done[0].item.defaults if done[0].item else None)
    return ledger.missions.store(replace(mission.because(Phase.RECOVERING, trouble), repair=repair))


def _push(worker: Worker, mission: Mission, stop: Stop) -> None:
    """As for a run's branch: it is marked unknown before it goes, and looked for before it goes again."""
    missions = worker.ledger.missions
    if (evidence := missions.evidence(mission)[-1]).stage is Stage.SETTLED:
        return
    record = worker.ledger.runs.record(evidence.parts[0].run_id)
    if denial := Bounds(worker, record.plan.project, worker.project_of(record), mission).on_git():
        raise Denied(denial)
    mirror = look_for_branch(worker, mission, evidence, stop)
    if missions.evidence(mission)[-1].stage is not Stage.SETTLED:
        name = free_name(f"mission/{mission.id}-{slug(mission.title) or 'mission'}", mirror.branches())
        missions.mark_push(evidence, Stage.UNKNOWN, name)
        mirror.push_new_branch(evidence.receipt.commit, name, stop)
        missions.mark_push(evidence, Stage.SETTLED, name)
