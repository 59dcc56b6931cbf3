"""The state of each member of a mission, worked out from the tracker and the ledger."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from dispatcher.context import Context
from dispatcher.domain.graph import cycles, depths
from dispatcher.domain.item import Item, Status
from dispatcher.domain.mission import Mission
from dispatcher.domain.plan import Dependency
from dispatcher.errors import UsageError
from dispatcher.policy.admission import why_not_startable
from dispatcher.policy.dependencies import verified_result, why_stale
from dispatcher.policy.obstacle import ObstacleKind


class MemberState(StrEnum):
    ACCEPTED = "accepted"  # it is in the base
    VERIFIED = "verified"
    RUNNING = "running"
    READY = "ready"
    HELD = "held"  # it will run once a hold is lifted or the schedule allows
    WAITING = "waiting"  # for a blocker, or for a person
    DENIED = "denied"
    LOST = "lost"  # missing, moved to another project, or closed with no verified result


# The mission's own state is what is being decided, and an item that only waits its turn is ready.
_STATE_FOR_OBSTACLES = {
    ObstacleKind.DENIED: MemberState.DENIED,
    ObstacleKind.DEFERRED | ObstacleKind.BLOCKED: MemberState.WAITING,
    ObstacleKind.HOLD | ObstacleKind.OF_THE_SCHEDULE | ObstacleKind.NO_RUNNER: MemberState.HELD,
}


@dataclass(frozen=True)
class Member:
    id: str
    mandatory: bool
    item: Item | None
    state: MemberState
    why: str = ""  # the reason for its state
    part: Dependency | None = None  # its result, once it has succeeded

    @property
    def title(self) -> str:
        return self.item.title if self.item else ""

    @property
    def blockers(self) -> list[str]:
        return [blocker.id for blocker in self.item.blockers] if self.item else []


@dataclass(frozen=True)
class MemberStatuses:
    members: Sequence[Member]  # each after its blockers
    depths: dict[str, int]  # how many levels of blockers each member has within the mission
    cycle: str | None  # describes a cycle of blockers, if there is one

    def having(self, *states: MemberState) -> list[Member]:
        return [member for member in self.members if member.state in states]

    @property
    def parts(self) -> list[Dependency]:
        return [member.part for member in self.members if member.part]

    @property
    def blocking_reason(self) -> str | None:
        """Why the mission cannot finish however long it waits, or None.

        A denial does not count while a member is running, since budget that it has reserved may yet be
        refunded.
        """
        blocking_states = (
            [MemberState.LOST] if self.having(MemberState.RUNNING) else [MemberState.LOST, MemberState.DENIED]
        )
        return self.cycle or next(
            (f"item {m.id}: {m.why}" for m in self.having(*blocking_states) if m.mandatory), None
        )

    @property
    def awaited(self) -> list[Member]:
        """The members that have yet to succeed. An optional one counts only while it can go on by itself."""
        advancing = MemberState.RUNNING, MemberState.READY, MemberState.HELD
        return [m for m in self.members if not m.part and (m.mandatory or m.state in advancing)]


def member_statuses(context: Context, mission: Mission) -> MemberStatuses:
    members = {
        i: _member(context, mission, i, mandatory) for i, mandatory in mission.contract.members.items()
    }
    edges = {member.id: member.blockers for member in members.values()}
    cycle = next(iter(cycles(edges).values()), None)
    levels = dict.fromkeys(members, 0) if cycle else depths(edges)
    return MemberStatuses([members[item_id] for item_id in levels], levels, cycle)


def _member(context: Context, mission: Mission, item_id: str, mandatory: bool) -> Member:
    item = None
    project = mission.contract.project
    try:
        item = context.tracker.get(item_id)
        if context.config.project_for(item) != project:
            raise UsageError(f"it is no longer of project {project}")
        return Member(item_id, mandatory, item, *_state_of(context, item, project))
    except UsageError as error:
        return Member(item_id, mandatory, item, MemberState.LOST, str(error))


def _state_of(context: Context, item: Item, project: str) -> tuple[MemberState, str, Dependency | None]:
    """Return the member's state, the reason for it, and its result if it has succeeded."""
    ledger = context.ledger
    retry = f"`dispatcher retry {item.id}`"
    decided = ledger.decisions.current(item.id)
    record = ledger.runs.latest(item.id)
    if item.status is Status.DONE and decided and decided.commit and decided.run_id:
        return MemberState.ACCEPTED, "", Dependency(item.id, decided.run_id, decided.commit)
    if item.status in (Status.REVIEW, Status.DONE) and (part := verified_result(ledger, item.id, project)):
        return MemberState.VERIFIED, "", part
    if item.held_by(ledger.worker):
        return MemberState.RUNNING, "", None
    if item.status in (Status.DONE, Status.CANCELLED):
        reason = f"it is {item.status} with no verified result. Queue it again, or amend it out"
        return MemberState.LOST, reason, None
    if item.status is Status.READY:
        return *_state_when_ready(context, item), None
    if record and item.status is Status.REVIEW and (stale := why_stale(ledger, record.plan)):
        return MemberState.WAITING, f"{stale}. {retry} builds it again", None
    if record and record.ending and item.status is Status.WAITING:
        ending = record.ending.failure_mode or record.ending.disposition
        reason = f"it ended as {ending}. `dispatcher review {item.id}`, then retry or accept it"
        return MemberState.WAITING, reason, None
    return MemberState.WAITING, f"it is {item.status}. {retry} queues it", None


def _state_when_ready(context: Context, item: Item) -> tuple[MemberState, str]:
    """Return a ready item's state and reason. A denial comes first, as it blocks the mission regardless."""
    for kinds, state in _STATE_FOR_OBSTACLES.items():
        if obstacle := next(why_not_startable(context, item, kinds), None):
            return state, obstacle.reason
    return MemberState.READY, ""
