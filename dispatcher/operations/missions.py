"""`mission` and its subcommands. One that changes a mission also acts on it at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from loguru import logger

from dispatcher.context import Context
from dispatcher.domain.budget import Cap, Scope
from dispatcher.domain.mission import Mission, MissionEvidence, UnmetCondition
from dispatcher.domain.record import RunRecord
from dispatcher.ledger.missions import StateChange
from dispatcher.missions import commands
from dispatcher.missions.commands import ContractEdit
from dispatcher.missions.members import Member, MemberState, MemberStatuses, member_statuses
from dispatcher.missions.tracker import repairs_made
from dispatcher.operations.session import Session
from dispatcher.trackers.contract import TrackerError
from engines.contract import Usage


@dataclass(frozen=True)
class MissionReport:
    mission: Mission
    members: MemberStatuses
    approved_by: str | None
    evidence: MissionEvidence | None  # under its present contract
    repairs: Sequence[RunRecord]
    repairs_made: int
    spent: Usage
    unmet: Sequence[UnmetCondition]  # what it still needs, if it has not ended
    history: Sequence[StateChange]


def list_missions(session: Session) -> list[Mission]:
    with session.open() as context:
        return [commands.refreshed(context, each, session.stop) for each in context.ledger.missions.all()]


def find(session: Session, mission_id: str) -> Mission | None:
    with session.open() as context:
        return context.ledger.missions.find(mission_id)


def members(session: Session, mission: Mission) -> MemberStatuses:
    with session.open() as context:
        return _member_statuses(context, context.ledger.missions.find(mission.id) or mission)


def show(session: Session, mission_id: str) -> MissionReport:
    with session.open() as context:
        mission = commands.require(context.ledger, mission_id)
        return _report(context, commands.refreshed(context, mission, session.stop))


def create(session: Session, title: str, terms: ContractEdit) -> MissionReport:
    return _change(session, lambda context: commands.create(context, title, terms))


def amend(session: Session, mission_id: str, edit: ContractEdit) -> MissionReport:
    return _change(session, lambda context: commands.amend(context, mission_id, edit))


def approve(session: Session, mission_id: str, digest: str | None) -> MissionReport:
    return _change(session, lambda context: commands.approve(context.ledger, mission_id, digest))


def pause(session: Session, mission_id: str) -> MissionReport:
    return _change(session, lambda context: commands.pause(context.ledger, mission_id))


def resume(session: Session, mission_id: str) -> MissionReport:
    return _change(session, lambda context: commands.resume(context.ledger, mission_id))


def cancel(session: Session, mission_id: str) -> MissionReport:
    return _change(session, lambda context: commands.cancel(context.ledger, mission_id))


def _change(session: Session, command: Callable[[Context], Mission]) -> MissionReport:
    with session.open() as context:
        return _report(context, commands.reconcile_now(context, command(context), session.stop))


def _report(context: Context, mission: Mission) -> MissionReport:
    ledger = context.ledger
    evidence = ledger.missions.evidence(mission)
    balance = ledger.runs.balance(Scope.MISSION, Cap(), mission.id)
    return MissionReport(
        mission=mission,
        members=_member_statuses(context, mission),
        approved_by=ledger.missions.approver(mission),
        evidence=evidence[-1] if mission.commit and evidence[-1].is_current else None,
        repairs=ledger.runs.history(mission.id),
        repairs_made=repairs_made(ledger, mission),
        spent=balance.spent + balance.pending,
        unmet=[] if mission.is_final or mission.is_cancelled else ledger.missions.unmet_conditions(mission),
        history=ledger.missions.history(mission),
    )


def _member_statuses(context: Context, mission: Mission) -> MemberStatuses:
    """Return the members' statuses. If the tracker does not answer, show each as waiting."""
    try:
        return member_statuses(context, mission)
    except TrackerError as error:
        logger.warning("showing the ledger alone: {}", error)
        why = "the tracker does not answer"
        listed = mission.contract.members
        members = [
            Member(key, mandatory, None, MemberState.WAITING, why) for key, mandatory in listed.items()
        ]
        return MemberStatuses(members, dict.fromkeys(listed, 0), None)
