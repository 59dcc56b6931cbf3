"""How a mission's members stand, by the tracker and the ledger."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from dispatcher.domain.graph import cycles, depths
from dispatcher.domain.item import Item, Status
from dispatcher.domain.mission import Mission
from dispatcher.domain.record import Foundation
from dispatcher.errors import UsageError
from dispatcher.worker.admission import blocked, bounds_on
from dispatcher.worker.night import Night
from dispatcher.worker.queue import held, unmanned
from dispatcher.worker.stack import undermined, verified
from dispatcher.worker.worker import Worker


class Footing(StrEnum):
    ACCEPTED = "accepted"  # it is in the base
    VERIFIED = "verified"
    RUNNING = "running"
    READY = "ready"
    HELD = "held"  # it will run, once a hold or the day is over
    WAITING = "waiting"  # for a blocker, or for a person
    DENIED = "denied"
    LOST = "lost"


@dataclass(frozen=True)
class Member:
    id: str
    mandatory: bool
    item: Item | None
    footing: Footing
    why: str = ""
    part: Foundation | None = None  # once it has succeeded

    @property
    def title(self) -> str:
        return self.item.title if self.item else ""

    @property
    def blockers(self) -> list[str]:
        return [blocker.id for blocker in self.item.blockers] if self.item else []


@dataclass(frozen=True)
class Survey:
    members: Sequence[Member]  # each after its blockers
    depths: dict[str, int]
    cycle: str | None

    def having(self, *footings: Footing) -> list[Member]:
        return [member for member in self.members if member.footing in footings]

    @property
    def impediment(self) -> str | None:
        """What no amount of waiting would mend. A running item's reservation may yet come back."""
        hopeless = [Footing.LOST] if self.having(Footing.RUNNING) else [Footing.LOST, Footing.DENIED]
        return self.cycle or next(
            (f"item {m.id}: {m.why}" for m in self.having(*hopeless) if m.mandatory), None
        )

    @property
    def awaited(self) -> list[Member]:
        """An optional item is waited for only while it can go on by itself."""
        going = Footing.RUNNING, Footing.READY, Footing.HELD
        return [m for m in self.members if not m.part and (m.mandatory or m.footing in going)]


def survey(worker: Worker, mission: Mission) -> Survey:
    members = {i: _member(worker, mission, i, mandatory) for i, mandatory in mission.contract.members.items()}
    edges = {member.id: member.blockers for member in members.values()}
    cycle = next(iter(cycles(edges).values()), None)
    levels = dict.fromkeys(members, 0) if cycle else depths(edges)
    return Survey([members[item_id] for item_id in levels], levels, cycle)


def _member(worker: Worker, mission: Mission, item_id: str, mandatory: bool) -> Member:
    item, project = None, mission.contract.project
    try:
        item = worker.tracker.get(item_id)
        if worker.config.project_for(item) != project:
            raise UsageError(f"it is no longer of project {project}")
        return Member(item_id, mandatory, item, *_footing(worker, item, project))
    except UsageError as error:
        return Member(item_id, mandatory, item, Footing.LOST, str(error))


def _footing(worker: Worker, item: Item, project: str) -> tuple[Footing, str, Foundation | None]:
    ledger, retry = worker.ledger, f"`dispatcher retry {item.id}`"
    decided, record = ledger.decisions.standing(item.id), ledger.runs.latest(item.id)
    if item.status is Status.DONE and decided and decided.commit and decided.run_id:
        return Footing.ACCEPTED, "", Foundation(item.id, decided.run_id, decided.commit)
    if item.status in (Status.REVIEW, Status.DONE) and (part := verified(ledger, item.id, project)):
        return Footing.VERIFIED, "", part
    if item.held_by(ledger.worker):
        return Footing.RUNNING, "", None
    if item.status in (Status.DONE, Status.CANCELLED):
        return (
            Footing.LOST,
            f"it is {item.status} with no verified result. Queue it again, or amend it out",
            None,
        )
    if item.status is Status.READY:
        lane = worker.lanes.choose(item)
        if reason := bounds_on(worker, item).on_dispatch(lane):
            return Footing.DENIED, reason, None
        if reason := blocked(worker, item):
            return Footing.WAITING, reason, None
        reason = held(worker, item, lane) or Night(worker).bar() or unmanned(worker, lane)
        return Footing.HELD if reason else Footing.READY, reason or "", None
    if record and item.status is Status.REVIEW and (reason := undermined(ledger, record.plan)):
        return Footing.WAITING, f"{reason}. {retry} builds it again", None
    if record and record.ending and item.status is Status.WAITING:
        ending = record.ending.failure_mode or record.ending.disposition
        return (
            Footing.WAITING,
            f"it ended as {ending}. `dispatcher review {item.id}`, then retry or accept it",
            None,
        )
    return Footing.WAITING, f"it is {item.status}. {retry} queues it", None
