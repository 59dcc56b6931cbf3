"""A mission: items of one project that are finished together, under a contract.

One that is interrupted or reopened resumes at CONTRACTING, so that every check is made again. Only the
ledger can complete it: a trigger refuses COMPLETED while the view `shortfalls` has a row for it.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from typing import Any, ClassVar

from dispatcher.domain.constraints import Constraints, Malformed
from dispatcher.domain.effect import EffectStatus
from dispatcher.domain.evidence import Criterion, Receipt, digest
from dispatcher.domain.item import ProjectDefaults, Task
from dispatcher.domain.plan import Dependency
from dispatcher.domain.state_machine import StateMachine


class MissionState(StrEnum):
    CREATED = "CREATED"
    CONTRACTING = "CONTRACTING"
    PLANNING = "PLANNING"
    READY = "READY"
    RUNNING = "RUNNING"
    WAITING = "WAITING"
    VERIFYING = "VERIFYING"
    RECOVERING = "RECOVERING"
    AWAITING_APPROVAL = "AWAITING_APPROVAL"
    BLOCKED = "BLOCKED"
    PAUSED = "PAUSED"
    CANCELING = "CANCELING"
    RECONCILING = "RECONCILING"
    COMPLETED = "COMPLETED"
    FAILED = "FAILED"
    ABORTED = "ABORTED"

    @property
    def words(self) -> str:
        return self.lower().replace("_", " ")


_INTERRUPTS = {
    MissionState.AWAITING_APPROVAL,
    MissionState.BLOCKED,
    MissionState.PAUSED,
    MissionState.CANCELING,
    MissionState.FAILED,
}
_NEXT_STATES = {
    MissionState.CREATED: {MissionState.CONTRACTING},
    MissionState.CONTRACTING: {MissionState.PLANNING},
    MissionState.PLANNING: {MissionState.READY},
    MissionState.READY: {MissionState.RUNNING},
    MissionState.RUNNING: {MissionState.WAITING, MissionState.VERIFYING},
    MissionState.WAITING: {MissionState.RUNNING, MissionState.VERIFYING},
    MissionState.VERIFYING: {MissionState.COMPLETED, MissionState.RECOVERING},
    MissionState.RECOVERING: {MissionState.VERIFYING},
    # Anything may have changed during an interruption, so the way back is through every check.
    MissionState.AWAITING_APPROVAL: {MissionState.CONTRACTING},
    MissionState.BLOCKED: {MissionState.CONTRACTING},
    MissionState.PAUSED: {MissionState.CONTRACTING},
    MissionState.RECONCILING: {MissionState.ABORTED},
}


@dataclass(frozen=True)
class Contract:
    """What a mission must deliver, and the limits that it works under."""

    project: str
    members: Mapping[str, bool]  # each item, and whether it is mandatory
    gate: str | None = None  # runs on the merged members, in addition to the project's
    constraints: Mapping[str, Any] = field(default_factory=dict)  # as written
    max_repairs: int = 2

    @property
    def digest(self) -> str:
        return digest(asdict(self))

    @property
    def constraint_error(self) -> str | None:
        try:
            Constraints.from_mapping(self.constraints)
        except Malformed as error:
            return str(error)
        return None

    def widens(self, old: "Contract") -> bool:
        """Return whether this contract allows or excuses something that `old` did not.

        Malformed constraints allow nothing.
        """
        if self.constraint_error:
            is_looser = False
        elif old.constraint_error:
            is_looser = True
        else:
            ours = Constraints.from_mapping(self.constraints)
            is_looser = not ours.is_within(Constraints.from_mapping(old.constraints))
        return (
            is_looser
            or any(
                item not in self.members or self.members[item] < was_mandatory
                for item, was_mandatory in old.members.items()
            )
            or old.gate not in (None, self.gate)
            or self.max_repairs > old.max_repairs
        )


@dataclass(frozen=True)
class Repair:
    """A run whose task is to make the members' results work together."""

    round: int
    task: Task
    parts: tuple[Dependency, ...]
    defaults: ProjectDefaults | None


@dataclass(frozen=True)
class MissionEvidence:
    """The members, merged and verified, and how far the push of that commit has got."""

    id: int
    is_current: bool  # it was made under the present contract
    parts: tuple[Dependency, ...]
    criterion: Criterion
    receipt: Receipt
    branch: str | None
    stage: EffectStatus


@dataclass(frozen=True)
class UnmetCondition:
    """Something that a mission needs before it is complete. The ledger's `shortfalls` view names each."""

    condition: str
    item_id: str | None


@dataclass(frozen=True, kw_only=True)
class Mission(StateMachine[MissionState]):
    noun: ClassVar = "mission"
    moves: ClassVar = {
        **{state: next_states | (_INTERRUPTS - {state}) for state, next_states in _NEXT_STATES.items()},
        MissionState.CANCELING: {MissionState.RECONCILING, MissionState.ABORTED, MissionState.BLOCKED},
    }

    title: str
    contract: Contract
    approved: Contract | None = None  # while `contract` awaits approval, the one that is in force
    reason: str = ""  # why it is in this state. The output of a gate that has failed follows the first line
    is_cancelled: bool = False  # stays set while a cancellation is BLOCKED
    repair: Repair | None = None
    commit: str | None = None  # the members, merged

    @property
    def brief_reason(self) -> str:
        return self.reason.partition("\n")[0]

    @property
    def summary(self) -> str:
        return ": ".join(filter(None, (self.state, self.brief_reason)))

    @property
    def reason_details(self) -> str:
        return self.reason.partition("\n")[2]

    @property
    def contracts(self) -> tuple[Contract, ...]:
        """The contracts that bind now.

        Until a wider contract is approved both bind, so that anything it narrows takes effect at once.
        """
        return (self.contract, self.approved) if self.approved else (self.contract,)

    @property
    def terms(self) -> tuple[str, ...]:
        """Digests of the constraints that bind now. A run is stopped if they differ from its plan's."""
        return tuple(
            sorted({digest(contract.constraints) for contract in self.contracts if contract.constraints})
        )

    @property
    def stops_runs(self) -> bool:
        return self.state is MissionState.PAUSED or self.is_cancelled

    @property
    def starts_runs(self) -> bool:
        active_states = (
            MissionState.READY,
            MissionState.RUNNING,
            MissionState.WAITING,
            MissionState.RECOVERING,
        )
        return self.state in active_states and not self.approved

    def moved_to(self, state: MissionState, reason: str = "") -> "Mission":
        """Return the mission in `state`, with `reason`. If it is in that state, only the reason changes."""
        return replace(self.revised() if state is self.state else self.to(state), reason=reason)
