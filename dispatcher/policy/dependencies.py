"""Starting an item from the verified commits of its blockers, before those are in the base."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from loguru import logger

from dispatcher.config import Config
from dispatcher.domain.decision import DecisionKind
from dispatcher.domain.evidence import AcceptanceTests, Conflict, Side
from dispatcher.domain.graph import in_order
from dispatcher.domain.item import Item, Status
from dispatcher.domain.outcome import Disposition
from dispatcher.domain.plan import Dependency, RunPlan
from dispatcher.errors import UsageError
from dispatcher.ledger import Ledger
from dispatcher.repository import history, merges
from dispatcher.repository.base_history import dropped_commits
from dispatcher.repository.conflicts import MarkedTree, combine, mark_conflicts
from dispatcher.repository.mirror import Mirror


@dataclass(frozen=True)
class Stack:
    """The base's tip with an item's dependencies merged in."""

    commit: str  # it has no markers: where the dependencies conflict, it has the earlier side
    marked: MarkedTree  # the same tree, but with the conflicts in it
    dependencies: tuple[Dependency, ...] = ()

    @property
    def conflicts(self) -> tuple[str, ...]:
        return tuple(conflict.path for conflict in self.marked.conflicts)


def verified_result(ledger: Ledger, item_id: str, project: str) -> Dependency | None:
    """Return the item's latest result, if other items may build on it.

    Only a run that ended as Done counts: not a refused claim, nor a green tree that nobody claimed.
    """
    record = ledger.runs.latest(item_id)
    decided = ledger.decisions.current(item_id)
    if not (record and record.ending and record.ending.commit and record.branch) or record.plan.is_clarifying:
        return None
    if record.ending.disposition is not Disposition.DONE or record.plan.project != project:
        return None
    if decided and decided.verb in (DecisionKind.RETRIED, DecisionKind.DISCARDED):
        return None
    if why_stale(ledger, record.plan):
        return None
    return Dependency(item_id, record.plan.run_id, record.ending.commit)


def transitive_dependencies(ledger: Ledger, plan: RunPlan) -> list[Dependency]:
    """Return all that a run was built on, directly or not. A merged result's dependencies are skipped."""
    found = list(plan.foundations)
    for part in found:  # the list grows as it is read
        if not is_merged_by_decision(ledger, part):
            found += [f for f in ledger.runs.record(part.run_id).plan.foundations if f not in found]
    return found


def tests_of(ledger: Ledger, parts: Sequence[Dependency]) -> list[AcceptanceTests]:
    """Return the approved tests of these results and of all that they are built on, the earliest first."""
    plans = [ledger.runs.record(part.run_id).plan for part in parts]
    beneath = [part for plan in plans for part in transitive_dependencies(ledger, plan)]
    records = [ledger.runs.record(part.run_id) for part in dict.fromkeys((*beneath, *parts))]
    return [run.plan.tests for run in sorted(records, key=lambda run: run.started_at) if run.plan.tests]


def is_merged_by_decision(ledger: Ledger, part: Dependency) -> bool:
    """Return whether the ledger has this result as accepted or merged by hand. Git is not asked."""
    return bool(
        {DecisionKind.ACCEPTED, DecisionKind.MERGED_BY_HAND}.intersection(_decision_kinds(ledger, part))
    )


def why_stale(ledger: Ledger, plan: RunPlan) -> str | None:
    """Return why the run is out of date, if work that it was built on has been discarded or sent back."""
    for part in transitive_dependencies(ledger, plan):
        decisions = _decision_kinds(ledger, part)
        latest = ledger.runs.latest(part.item_id)
        if is_merged_by_decision(ledger, part):
            continue
        if decisions[-1:] == [DecisionKind.DISCARDED]:
            return f"it builds on item {part.item_id}, which has been discarded"
        if decisions[-1:] == [DecisionKind.RETRIED] or not latest or latest.plan.run_id != part.run_id:
            return f"it builds on an earlier result of item {part.item_id}, which has been sent back since"
    return None


def _decision_kinds(ledger: Ledger, part: Dependency) -> list[DecisionKind]:
    return [
        decision.verb for decision in ledger.decisions.of_item(part.item_id) if decision.run_id == part.run_id
    ]


def sort_by_dependencies(ledger: Ledger, item_ids: Iterable[str]) -> list[str]:
    """Sort the items so that each comes after those that its latest run was built on."""
    latest = {item_id: ledger.runs.latest(item_id) for item_id in item_ids}
    return in_order(
        {key: [f.item_id for f in run.plan.foundations] if run else [] for key, run in latest.items()}
    )


def joining_items(ledger: Ledger, item_ids: Iterable[str]) -> dict[str, str]:
    """Map each of the items that can land only with another of them to that other item."""
    chosen = sort_by_dependencies(ledger, item_ids)
    joined_by: dict[str, str] = {}
    for item_id in chosen:
        if (
            (run := ledger.runs.latest(item_id))
            and run.plan.joins_blockers
            and not ledger.missions.find(item_id)
        ):
            beneath = {part.item_id for part in transitive_dependencies(ledger, run.plan)}
            joined_by |= dict.fromkeys(filter(beneath.__contains__, chosen), item_id)
    return joined_by


def verified_dependencies(
    config: Config, ledger: Ledger, item: Item, status: Status = Status.REVIEW
) -> list[Dependency]:
    """Return the verified results of the item's blockers that have this status."""
    ids = [blocker.id for blocker in item.blockers if blocker.status is status]
    return list(filter(None, (verified_result(ledger, i, config.project_for(item)) for i in ids)))


def stack_for(config: Config, ledger: Ledger, mirror: Mirror, item: Item, tip: str, ref: str) -> Stack:
    """Merge the item's dependencies with the base's tip. Raise `UsageError` if they cannot be used.

    Conflicts among them are the item's to resolve.
    """
    closed = [
        part
        for part in verified_dependencies(config, ledger, item, Status.DONE)
        if is_closed_unmerged(ledger, mirror, tip, part)
    ]
    parts = (*closed, *verified_dependencies(config, ledger, item))
    if reason := why_on_dropped_commits(ledger, mirror, parts):
        raise UsageError(f"item {item.id} was not started: {reason}")
    stack = merge_dependencies(mirror, tip, parts, ref)
    if not stack.conflicts or ledger.missions.find(item.id) or len(parts) < len(item.blockers):
        return stack
    # If it is the base that has moved against them, that is theirs to resolve. So its tip is left out.
    without_tip = merge_dependencies(mirror, parts[0].commit, parts, ref)
    return without_tip if len(without_tip.conflicts) < len(stack.conflicts) else stack


def why_on_dropped_commits(ledger: Ledger, mirror: Mirror, parts: Sequence[Dependency]) -> str | None:
    """Say which of the parts would bring back commits that have been taken off the base."""
    for part in parts:
        plan = ledger.runs.record(part.run_id).plan
        if dropped_commits(mirror, part.commit, [plan]):
            return (
                f"the work of item {part.item_id} is built on commits that have been taken off "
                f"{plan.base_branch}. Retry item {part.item_id}"
            )
    return None


def merge_dependencies(mirror: Mirror, tip: str, parts: Sequence[Dependency], ref: str) -> Stack:
    """Merge the parts into `tip`, with as few merges as possible. The same input gives the same commit."""
    commit = marked_commit = tip
    conflicts: tuple[Conflict, ...] = ()
    for part in parts:
        others = (commit, *(other.commit for other in parts if other.commit != part.commit))
        if any(mirror.contains(other, part.commit) for other in others):
            continue
        if mirror.contains(part.commit, commit):
            commit = marked_commit = part.commit
            continue
        merge = merges.merge(mirror, marked_commit, part.commit)
        marked = mark_conflicts(
            mirror, merge, Side(commit, "the work so far"), Side(part.commit, f"item {part.item_id}")
        )
        conflicts = combine(conflicts, marked.conflicts)
        paths = [*merge.conflicts, *(conflict.path for conflict in conflicts)]
        tree = history.with_files_of(mirror.path, marked.tree, commit, paths) if paths else marked.tree
        subject = f"Merge item {part.item_id} into the work so far"  # commitlint passes over this form
        marked_commit = merges.merge_commit(mirror, marked.tree, marked_commit, part.commit, subject)
        commit = merges.merge_commit(mirror, tree, commit, part.commit, subject)
        mirror.keep(commit, f"{ref}/merges/{commit}")
    return Stack(commit, MarkedTree(mirror.tree(marked_commit), conflicts), tuple(parts))


def is_closed_unmerged(ledger: Ledger, mirror: Mirror, tip: str, part: Dependency) -> bool:
    """Return whether a person has closed the item while its work is still only on its branch."""
    decided = ledger.decisions.current(part.item_id)
    if (decided and decided.commit) or ledger.runs.record(part.run_id).branch not in mirror.branches():
        return False
    merge = merges.merge(mirror, tip, part.commit)
    if not merge.is_clean:  # as it also is when it was squashed, and then edited
        logger.warning(
            "item {} is closed, and its branch conflicts with the base, which is taken to have it",
            part.item_id,
        )
    return merge.is_clean and merge.tree != mirror.tree(tip)
