"""Noticing that a maintainer has merged a result by hand."""

from dispatcher.ledger import Ledger
from dispatcher.repository import history, merges
from dispatcher.repository.base_history import Presence
from dispatcher.repository.mirror import Mirror
from dispatcher.review.result import Group, Result


def is_merged(ledger: Ledger, mirror: Mirror, result: Result) -> bool:
    """Return whether the base has the work as it is, squashed, rebased or cherry-picked, and still has it."""
    plan, work, own = result.record.plan, result.work, result.ending.commit
    tip = mirror.branches().get(plan.base_branch, plan.base)
    if not (work and own) or result.presence is not Presence.PRESENT:
        return False
    is_ancestor = history.fork_point(mirror.path, tip, work) == work
    if is_ancestor or result.is_branch_gone:
        # A branch that was reset to the base is an ancestor too. An amended commit keeps its trailers.
        trailer = f"--grep=Dispatcher-Run: {plan.run_id}"
        if mirror.contains(tip, own) or mirror.git("rev-list", "-1", "-F", trailer, tip, f"^{plan.base}"):
            return True

    is_blocked = result.group in (Group.QUESTION, Group.ANSWERED)
    is_finished = bool(result.record.gates_green_at_exit) and not is_blocked

    def has_it(commit: str) -> bool:
        theirs = own if is_ancestor else work
        if history.has_patches_of(mirror.path, commit, theirs):
            return True
        # Unfinished work may well be a part of some other change, so its being there says nothing.
        merged = merges.merge(mirror, commit, theirs)
        return is_finished and merged.is_clean and merged.tree == mirror.tree(commit)

    # Another item may have made the same change. That is no decision on this one.
    own_parts = {part.commit for part in result.merged_parts}
    others = set(ledger.decisions.merged_since(result.record.started_at)) - own_parts
    return has_it(tip) and not any(mirror.has(commit) and has_it(commit) for commit in others)
