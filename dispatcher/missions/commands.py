"""A maintainer's commands on a mission. Each stores a change, which `reconcile` then acts on."""

import getpass
import re
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from loguru import logger
from tenacity import retry, retry_if_exception_type, stop_after_attempt

from dispatcher.config import Project
from dispatcher.context import Context
from dispatcher.domain import constraints
from dispatcher.domain.mission import Contract, Mission, MissionState
from dispatcher.domain.state_machine import AlreadyFinal, StaleRevision
from dispatcher.errors import UsageError
from dispatcher.ledger import Ledger
from dispatcher.missions.reconcile import reconcile
from dispatcher.missions.reopen import reopen_if_changed
from dispatcher.policy.admission import find_cycle
from dispatcher.repository.mirror import Mirror
from dispatcher.system.process import ShouldStop
from dispatcher.trackers.contract import TrackerError

_BRANCH = re.compile(r"(?:mission|dispatch|wip)/m(\d{1,9})-")  # its result's, or a repair's
_LONGEST_TITLE = 500
_CANCEL_WAIT_SECONDS = 60


@dataclass(frozen=True)
class ContractEdit:
    """What is to change in a contract. A field that is None or empty changes nothing."""

    members: Mapping[str, bool] = field(default_factory=dict)  # to add, and whether each is mandatory
    removed_members: Collection[str] = ()
    gate: str | None = None  # an empty one removes it
    constraints: Collection[str] = ()  # each as KIND or KIND=VALUE
    lifted_constraints: Collection[str] = ()
    max_repairs: int | None = None


def require(ledger: Ledger, mission_id: str) -> Mission:
    """Return the mission, whose id may lack its leading "m". Raise `UsageError` if there is none."""
    missions = ledger.missions
    if mission := missions.find(mission_id) or missions.find(f"m{mission_id}"):
        return mission
    raise UsageError(f"there is no mission {mission_id!r}. `dispatcher mission list` shows the ids")


def refreshed(context: Context, mission: Mission, stop: ShouldStop) -> Mission:
    """Return the mission for showing, so that it is not called complete after a part of it has changed."""
    try:
        return reopen_if_changed(context, mission, stop)
    except TrackerError as error:
        logger.warning("showing mission {} as the ledger has it: {}", mission.id, error)
        return mission


def create(context: Context, title: str, terms: ContractEdit) -> Mission:
    if not (terms.members and 0 < len(title) <= _LONGEST_TITLE):
        raise UsageError('a mission needs a title and items: dispatcher mission create "Paging" 4 5 6')
    with context.state_dir.lock("missions", ""):  # so that no item joins two at once
        project, members = _admit(context, terms.members, None)
        contract = _edited(context, Contract(project, members), terms)
        return context.ledger.missions.create(title, contract, after=_last_number_in_branches(context))


def _last_number_in_branches(context: Context) -> int:
    """A restored ledger lacks the missions since its backup, but their branches still have their ids."""
    folders = context.state_dir.root.glob("mirrors/*.git")
    names = (name for each in folders for name in Mirror(context.state_dir, each.stem, Project()).branches())
    return max((int(match[1]) for match in map(_BRANCH.match, names) if match), default=0)


def amend(context: Context, mission_id: str, edit: ContractEdit) -> Mission:
    if edit == ContractEdit():
        raise UsageError("say what is to change. `dispatcher mission amend --help` lists the flags")

    def amended(mission: Mission) -> Mission:
        _, joining = _admit(context, edit.members, mission)
        members = {**mission.contract.members, **joining}
        contract = _edited(context, replace(mission.contract, members=members), edit)
        if not contract.members:
            raise UsageError(f"that would leave mission {mission.id} with no item. Cancel it instead")
        return mission if contract == mission.contract else context.ledger.missions.amend(mission, contract)

    with context.state_dir.lock("missions", ""):
        return _update_with_retry(context.ledger, mission_id, amended)


def reconcile_now(context: Context, mission: Mission, stop: ShouldStop) -> Mission:
    """Act on a command at once, and wait for a cancellation. The next poll of `work` does the rest."""
    missions = context.ledger.missions
    deadline = time.monotonic() + _CANCEL_WAIT_SECONDS
    try:
        mission = reconcile(context, mission, stop, working=False)
        while mission.state is MissionState.CANCELING and time.monotonic() < deadline and not stop():
            time.sleep(0.1)
            mission = reconcile(context, missions.find(mission.id) or mission, stop, working=False)
    except TrackerError as error:
        logger.warning("it is stored, and `work` will take it from here: {}", error)
    return missions.find(mission.id) or mission


def _edited(context: Context, contract: Contract, edit: ContractEdit) -> Contract:
    """Apply all of the edit but its new members, which have to be admitted first."""
    # An item that the tracker has lost goes by the id given, so that it can still be taken out.
    removed = {item.id if (item := context.find_item(given)) else given for given in edit.removed_members}
    lifted = {constraints.parse(kind)[0] for kind in edit.lifted_constraints}
    if unknown := (removed - contract.members.keys()) | (lifted - contract.constraints.keys()):
        raise UsageError(f"the contract has no {', '.join(sorted(unknown))}, so nothing was changed")
    kept = {kind: value for kind, value in contract.constraints.items() if kind not in lifted}
    return replace(
        contract,
        members={key: is_mandatory for key, is_mandatory in contract.members.items() if key not in removed},
        gate=contract.gate if edit.gate is None else edit.gate.strip() or None,
        constraints=kept | dict(map(constraints.parse, edit.constraints)),
        max_repairs=contract.max_repairs if edit.max_repairs is None else edit.max_repairs,
    )


def approve(ledger: Ledger, mission_id: str, digest: str | None) -> Mission:
    """Approve a widened contract. With `digest`, do so only if the contract's digest starts with it."""
    expected_digest = digest or require(ledger, mission_id).contract.digest

    def approved(mission: Mission) -> Mission:
        if not mission.contract.digest.startswith(expected_digest.lower()):
            raise UsageError(
                f"the contract of mission {mission.id} is now {mission.contract.digest[:12]}. Read it again"
            )
        return ledger.missions.approve(mission, getpass.getuser()) if mission.approved else mission

    return _update_with_retry(ledger, mission_id, approved)


def pause(ledger: Ledger, mission_id: str) -> Mission:
    return _update_with_retry(ledger, mission_id, partial(ledger.missions.move, state=MissionState.PAUSED))


def resume(ledger: Ledger, mission_id: str) -> Mission:
    def resumed(mission: Mission) -> Mission:
        if mission.state not in (MissionState.PAUSED, MissionState.BLOCKED):
            return mission
        return ledger.missions.move(replace(mission, repair=None), MissionState.CONTRACTING)

    return _update_with_retry(ledger, mission_id, resumed)


def cancel(ledger: Ledger, mission_id: str) -> Mission:
    mission = require(ledger, mission_id)
    if mission.is_cancelled:
        return mission
    move = partial(ledger.missions.move, state=MissionState.CANCELING)
    return _update_with_retry(ledger, mission_id, lambda current: move(replace(current, is_cancelled=True)))


@retry(
    retry=retry_if_exception_type((StaleRevision, AlreadyFinal)), stop=stop_after_attempt(20), reraise=True
)
def _update_with_retry(ledger: Ledger, mission_id: str, update: Callable[[Mission], Mission]) -> Mission:
    """Read the mission and apply `update`. Start again if a worker changes it at the same moment."""
    mission = require(ledger, mission_id)
    if mission.is_final or mission.is_cancelled:
        state = mission.state if mission.is_final else "being cancelled"
        raise UsageError(f"mission {mission.id} is {state}, so nothing was changed")
    return update(mission)


def _admit(
    context: Context, wanted: Mapping[str, bool], mission: Mission | None
) -> tuple[str, dict[str, bool]]:
    """Check that the items may join the mission. Return their project, and the items by their full ids."""
    config, ledger, tracker = context.config, context.ledger, context.tracker
    project = mission.contract.project if mission else None
    members: dict[str, bool] = {}
    for item_id, mandatory in wanted.items():
        item = tracker.get(item_id)
        other = ledger.missions.of_item(item.id)
        if ledger.missions.find(item.id):
            raise UsageError(f"{item.id} is a mission, and cannot be part of one")
        if other and not other.is_final and other.id != (mission and mission.id):
            raise UsageError(f"item {item.id} is already in mission {other.id}")
        own = config.project_for(item)
        project = project or own
        if own != project:
            raise UsageError(f"item {item.id} is of project {own}, not {project}. A mission has one project")
        if cycle := find_cycle(tracker, item):
            raise UsageError(f"item {item.id} can never start, since {cycle}. Remove one of them")
        members[item.id] = mandatory
    return project or "", members
