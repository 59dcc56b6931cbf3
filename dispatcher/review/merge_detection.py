"""Noticing that a maintainer has merged a result by hand."""

from dispatcher.ledger import Ledger
from dispatcher.repository import history, merges
from dispatcher.repository.base_history import Presence
from dispatcher.repository.mirror import Mirror
from dispatcher.review.result import Group, Result


def is_merged(ledger: Ledger, mirror: Mirror, result: Result) -> bool:
    """Return whether the base has the work as it is, squashed, rebased or cherry-picked, and still has it."""
    plan = result.record.plan
    work = result.work
    run_commit = result.ending.commit
    tip = mirror.branches().get(plan.base_branch, plan.base)
    if not (work and run_commit) or result.presence is not Presence.PRESENT:
        return False
    is_ancestor = history.fork_point(mirror.path, tip, work) == work
    if is_ancestor or result.is_branch_gone:
        # A branch that was reset to the base is an ancestor too. An amended commit keeps its trailers.
        trailer = f"--grep=Dispatcher-Run: {plan.run_id}"
        if mirror.contains(tip, run_commit) or mirror.git(
            "rev-list", "-1", "-F", trailer, tip, f"^{plan.base}"
        ):
            return True

    is_blocked = result.group in (Group.QUESTION, Group.ANSWERED)
    is_finished = bool(result.record.gates_green_at_exit) and not is_blocked

    def contains_work(commit: str) -> bool:
        work_commit = run_commit if is_ancestor else work
        if history.has_patches_of(mirror.path, commit, work_commit):
            return True
        # Unfinished work may well be a part of some other change, so finding it there proves nothing.
        merged = merges.merge(mirror, commit, work_commit)
        return is_finished and merged.is_clean and merged.tree == mirror.tree(commit)

    # Another item may have made the same change. That is no decision on this one.
    own_parts = {part.commit for part in result.merged_parts}
    others = set(ledger.decisions.merged_since(result.record.started_at)) - own_parts
    return contains_work(tip) and not any(mirror.has(commit) and contains_work(commit) for commit in others)
