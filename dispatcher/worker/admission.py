"""Why an item may not start. Each question is answered with a reason, or with None."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from dispatcher.domain.decision import Verb
from dispatcher.domain.graph import cycles
from dispatcher.domain.item import Item, Status
from dispatcher.domain.record import Plan
from dispatcher.domain.text import listed
from dispatcher.trackers.contract import UnknownItem
from dispatcher.verifier.scope import shared_files
from dispatcher.worker.bounds import Bounds
from dispatcher.worker.stack import clash, foundations
from dispatcher.worker.worker import Worker
from dispatcher.workspace.git import GitError
from dispatcher.workspace.git_version import checked_git_version


@dataclass(frozen=True)
class Neighbour:
    """An item that is running, or just about to."""

    item_id: str
    project: str
    files: tuple[str, ...]
    mission: str | None

    @classmethod
    def of_plan(cls, plan: Plan) -> "Neighbour":
        return cls(plan.item_id, plan.project, plan.files, plan.mission)

    @classmethod
    def of_item(cls, worker: Worker, item: Item) -> "Neighbour":
        mission = worker.ledger.missions.of_item(item.id)
        return cls(item.id, worker.config.project_for(item), item.files, mission.id if mission else None)


def obstacle(worker: Worker, item: Item) -> str | None:
    """What stands in its way whatever its lane."""
    mission = worker.ledger.missions.of_item(item.id)
    if mission and not (mission.starts_runs or mission.is_final or item.skip):
        return f"its mission {mission.id} is {mission.state}{f': {mission.reason}' * bool(mission.reason)}"
    return blocked(worker, item)


def blocked(worker: Worker, item: Item) -> str | None:
    """A verified blocker is out of the way. So is a cancelled one, unless its work was discarded."""
    ledger = worker.ledger
    for blocker in item.blockers:
        decided = blocker.status is Status.CANCELLED and ledger.decisions.standing(blocker.id)
        if decided and decided.verb is Verb.DISCARDED:
            return f"it builds on {blocker.id}, which was discarded. Retry that, or move it to done"
    parts = [] if item.skip else foundations(worker, item)
    others = (b for b in item.blockers if b.id not in {part.item_id for part in parts})
    reason = replace(item, blockers=tuple(others)).obstacle(ledger.worker)
    if reason or len(parts) < 2 or ledger.missions.find(item.id):
        return reason
    try:
        return clash(worker, item, parts)
    except GitError as error:
        raise GitError(f"the work of its blockers could not be merged: {_cause(error)}") from None


def _cause(error: GitError) -> GitError:
    """A git that is too old to merge prints only its usage text, so its version is the better message."""
    try:
        checked_git_version()
    except GitError as too_old:
        return too_old
    return error


def cycle(worker: Worker, item: Item) -> str | None:
    """It asks the tracker for each open blocker, and for theirs."""
    edges, pending = {}, [item]
    while pending:
        known = pending.pop()
        edges[known.id] = [blocker.id for blocker in known.open_blockers]
        for blocker_id in set(edges[known.id]) - edges.keys():
            edges[blocker_id] = []
            try:
                pending.append(worker.tracker.get(blocker_id))
            except UnknownItem:
                continue
    return next(iter(cycles(edges).values()), None)


def bounds_on(worker: Worker, item: Item) -> Bounds:
    config = worker.config
    return Bounds(
        worker, config.project_for(item), config.project(item), worker.ledger.missions.of_item(item.id)
    )


def crowded(worker: Worker, item: Item, bounds: Bounds, starting: Iterable[Neighbour] = ()) -> str | None:
    """Runs under one cap on spend take turns, so that each can be told exactly what is left."""
    if not (item.files or bounds.purses):
        return None
    project = worker.config.project_for(item)
    for other in (*starting, *(Neighbour.of_plan(record.plan) for record in worker.ledger.runs.running())):
        if other.item_id == item.id or other.project != project:
            continue
        if shared := shared_files(item.files, other.files):
            return f"item {other.item_id} is running, and names {listed(shared)} too"
        if bounds.purses & {f"project {project}", f"mission {other.mission}"}:
            return f"item {other.item_id} is running under the same max_spend_micros"
    return None
