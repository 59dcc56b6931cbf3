"""What a maintainer can tell a mission. Each order is stored, and `steward.tend` takes it from there."""

import getpass
from collections.abc import Callable, Mapping
from dataclasses import replace

from tenacity import retry, retry_if_exception_type, stop_after_attempt

from dispatcher.domain.machine import Stale, Terminal
from dispatcher.domain.mission import Contract, Mission, Phase
from dispatcher.errors import UsageError
from dispatcher.worker.admission import cycle
from dispatcher.worker.worker import Worker


def require(worker: Worker, mission_id: str) -> Mission:
    missions = worker.ledger.missions
    if mission := missions.find(mission_id) or missions.find(f"m{mission_id}"):
        return mission
    raise UsageError(f"there is no mission {mission_id!r}. `dispatcher mission list` shows the ids")


def create(worker: Worker, title: str, members: Mapping[str, bool], terms: Contract) -> Mission:
    with worker.layout.lock("missions", ""):  # so that no item joins two at once
        project, admitted = _admit(worker, members, None)
        return worker.ledger.missions.create(title, replace(terms, project=project, members=admitted))


def amend(
    worker: Worker, mission_id: str, joining: Mapping[str, bool], edit: Callable[[Contract], Contract]
) -> Mission:
    def amended(mission: Mission) -> Mission:
        members = {**mission.contract.members, **_admit(worker, joining, mission)[1]}
        contract = edit(replace(mission.contract, members=members))
        if not contract.members:
            raise UsageError(f"that would leave mission {mission.id} with no item. Cancel it instead")
        return mission if contract == mission.contract else worker.ledger.missions.amend(mission, contract)

    with worker.layout.lock("missions", ""):
        return _order(worker, mission_id, amended)


def approve(worker: Worker, mission_id: str, digest: str | None) -> Mission:
    seen = digest or require(worker, mission_id).contract.digest

    def approved(mission: Mission) -> Mission:
        if not mission.contract.digest.startswith(seen.lower()):
            raise UsageError(
                f"the contract of mission {mission.id} is now {mission.contract.digest[:12]}. Read it again"
            )
        return worker.ledger.missions.approve(mission, getpass.getuser()) if mission.approved else mission

    return _order(worker, mission_id, approved)


def pause(worker: Worker, mission_id: str) -> Mission:
    return _order(
        worker, mission_id, lambda mission: worker.ledger.missions.store(mission.because(Phase.PAUSED))
    )


def resume(worker: Worker, mission_id: str) -> Mission:
    def resumed(mission: Mission) -> Mission:
        if mission.state not in (Phase.PAUSED, Phase.BLOCKED):
            return mission
        return worker.ledger.missions.store(replace(mission.because(Phase.CONTRACTING), repair=None))

    return _order(worker, mission_id, resumed)


def cancel(worker: Worker, mission_id: str) -> Mission:
    if (mission := require(worker, mission_id)).is_cancelled:
        return mission
    store = worker.ledger.missions.store
    return _order(worker, mission_id, lambda m: store(replace(m.because(Phase.CANCELING), is_cancelled=True)))


@retry(retry=retry_if_exception_type((Stale, Terminal)), stop=stop_after_attempt(20), reraise=True)
def _order(worker: Worker, mission_id: str, carry_out: Callable[[Mission], Mission]) -> Mission:
    """A worker may move the mission at the same moment. Then it is read again."""
    mission = require(worker, mission_id)
    if mission.is_final or mission.is_cancelled:
        state = mission.state if mission.is_final else "being cancelled"
        raise UsageError(f"mission {mission.id} is {state}, so nothing was changed")
    return carry_out(mission)


def _admit(
    worker: Worker, wanted: Mapping[str, bool], mission: Mission | None
) -> tuple[str, dict[str, bool]]:
    """Their project, and the items under their whole ids."""
    project, members = mission.contract.project if mission else None, dict[str, bool]()
    for item_id, mandatory in wanted.items():
        item = worker.tracker.get(item_id)
        other = worker.ledger.missions.of_item(item.id)
        if worker.ledger.missions.find(item.id):
            raise UsageError(f"{item.id} is a mission, and cannot be part of one")
        if other and not other.is_final and other.id != (mission and mission.id):
            raise UsageError(f"item {item.id} is already in mission {other.id}")
        if (own := worker.config.project_for(item)) != (project := project or own):
            raise UsageError(f"item {item.id} is of project {own}, not {project}. A mission has one project")
        if ring := cycle(worker, item):
            raise UsageError(f"item {item.id} can never start, since {ring}. Remove one of them")
        members[item.id] = mandatory
    return project or "", members
