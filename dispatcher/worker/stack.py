"""Starting an item from the verified commits of its blockers, before those are in the base."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from loguru import logger

from dispatcher.domain.decision import Verb
from dispatcher.domain.graph import in_order
from dispatcher.domain.item import Item, Status
from dispatcher.domain.outcome import Disposition
from dispatcher.domain.record import Foundation, Plan
from dispatcher.domain.text import listed
from dispatcher.errors import UsageError
from dispatcher.ledger import Ledger
from dispatcher.worker.worker import Worker
from dispatcher.workspace import merges
from dispatcher.workspace.base_history import dropped_commits
from dispatcher.workspace.mirror import Mirror


@dataclass(frozen=True)
class Stack:
    commit: str
    foundations: tuple[Foundation, ...] = ()
    conflicts: tuple[str, ...] = ()  # files, which the commit has with git's markers in them


def verified(ledger: Ledger, item_id: str, project: str) -> Foundation | None:
    """Only a Done will do: no claim that was refused, and no green tree that nobody claimed."""
    record, decided = ledger.runs.latest(item_id), ledger.decisions.standing(item_id)
    if not (record and record.ending and record.ending.commit and record.branch):
        return None
    if record.ending.disposition is not Disposition.DONE or record.plan.project != project:
        return None
    if (decided and decided.verb in (Verb.RETRIED, Verb.DISCARDED)) or undermined(ledger, record.plan):
        return None
    return Foundation(item_id, record.plan.run_id, record.ending.commit)


def beneath(ledger: Ledger, plan: Plan) -> list[Foundation]:
    """All that a run was built on, however far down, but for what lies under a result that has landed."""
    found = list(plan.foundations)
    for part in found:
        if not is_merged_by_decision(ledger, part):
            found += [f for f in ledger.runs.record(part.run_id).plan.foundations if f not in found]
    return found


def is_merged_by_decision(ledger: Ledger, part: Foundation) -> bool:
    return bool({Verb.ACCEPTED, Verb.MERGED_BY_HAND}.intersection(_verbs(ledger, part)))


def undermined(ledger: Ledger, plan: Plan) -> str | None:
    """What has become of work that this run was built on."""
    for part in beneath(ledger, plan):
        verbs, latest = _verbs(ledger, part), ledger.runs.latest(part.item_id)
        if is_merged_by_decision(ledger, part):
            continue
        if verbs[-1:] == [Verb.DISCARDED]:
            return f"it builds on item {part.item_id}, which has been discarded"
        if verbs[-1:] == [Verb.RETRIED] or not latest or latest.plan.run_id != part.run_id:
            return f"it builds on an earlier result of item {part.item_id}, which has been sent back since"
    return None


def _verbs(ledger: Ledger, part: Foundation) -> list[Verb]:
    return [made.verb for made in ledger.decisions.of_item(part.item_id) if made.run_id == part.run_id]


def in_order_of_stack(worker: Worker, item_ids: Iterable[str]) -> list[str]:
    latest = {item_id: worker.ledger.runs.latest(item_id) for item_id in item_ids}
    return in_order(
        {key: [f.item_id for f in run.plan.foundations] if run else [] for key, run in latest.items()}
    )


def foundations(worker: Worker, item: Item, status: Status = Status.REVIEW) -> list[Foundation]:
    ids = [blocker.id for blocker in item.blockers if blocker.status is status]
    return [part for i in ids if (part := verified(worker.ledger, i, worker.config.project_for(item)))]


def clash(worker: Worker, item: Item, parts: Sequence[Foundation]) -> str | None:
    mirror = Mirror(worker.layout, worker.config.project_for(item), worker.config.project(item))
    for one, other in itertools.combinations(parts, 2):
        merge = merges.merge(mirror, one.commit, other.commit)
        if not merge.is_clean:
            pair = f"{one.item_id} and {other.item_id}"
            return (
                f"its blockers {pair} conflict in {listed(merge.conflicts)}. Accept one, and retry the other"
            )
    return None


def stack_for(worker: Worker, mirror: Mirror, item: Item, tip: str, ref: str) -> Stack:
    """Conflicts are left in only for a mission's repair, whose task they are."""
    closed = [
        part for part in foundations(worker, item, Status.DONE) if is_left_out(worker, mirror, tip, part)
    ]
    parts = (*closed, *foundations(worker, item))
    if reason := on_dropped_commits(worker.ledger, mirror, parts):
        raise UsageError(f"item {item.id} was not started: {reason}")
    stack = assemble(mirror, tip, parts, ref)
    if not stack.conflicts or worker.ledger.missions.find(item.id):
        return stack
    # The base has moved against them, which is for `accept` to report. Unless a blocker's code is there.
    if (
        len(parts) == len(item.blockers)
        and not (stack := assemble(mirror, parts[0].commit, parts, ref)).conflicts
    ):
        return stack
    names = listed([part.item_id for part in parts])
    raise UsageError(
        f"item {item.id} was not started: {names} and the base conflict in {listed(stack.conflicts)}. "
        f"Retry {names}"
    )


def on_dropped_commits(ledger: Ledger, mirror: Mirror, parts: Sequence[Foundation]) -> str | None:
    """Say which of the parts would bring back commits that have been taken off the base."""
    for part in parts:
        plan = ledger.runs.record(part.run_id).plan
        if dropped_commits(mirror, part.commit, [plan]):
            return (
                f"the work of item {part.item_id} is built on commits that have been taken off "
                f"{plan.base_branch}. Retry item {part.item_id}"
            )
    return None


def assemble(mirror: Mirror, tip: str, parts: Sequence[Foundation], ref: str) -> Stack:
    """With no more merges than it takes, and the same commit whenever it is asked again."""
    commit, conflicts = tip, list[str]()
    for part in parts:
        others = (commit, *(other.commit for other in parts if other.commit != part.commit))
        if any(mirror.contains(other, part.commit) for other in others):
            continue
        if mirror.contains(part.commit, commit):
            commit = part.commit
            continue
        merge = merges.merge(mirror, commit, part.commit)
        conflicts += merge.conflicts
        commit = merges.join(mirror, merge.tree, commit, part.commit, f"Merge item {part.item_id}")
        mirror.keep(commit, f"{ref}/merges/{commit}")
    return Stack(commit, tuple(parts), tuple(dict.fromkeys(conflicts)))


def is_left_out(worker: Worker, mirror: Mirror, tip: str, part: Foundation) -> bool:
    """A person has closed the item, and its work is still only on its branch."""
    decided = worker.ledger.decisions.standing(part.item_id)
    if (decided and decided.commit) or worker.ledger.runs.record(part.run_id).branch not in mirror.branches():
        return False
    merge = merges.merge(mirror, tip, part.commit)
    if not merge.is_clean:  # as it also is when it was squashed, and then edited
        logger.warning(
            "item {} is closed, and its branch conflicts with the base, which is taken to have it",
            part.item_id,
        )
    return merge.is_clean and merge.tree != mirror.tree(tip)
