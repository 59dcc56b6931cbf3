"""Writing the branches of a project's repository: pushing a result, moving the base, deleting a branch."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from dispatcher.repository import merges
from dispatcher.repository.base_checkout import BaseCheckout
from dispatcher.repository.git import Rejected
from dispatcher.repository.mirror import Mirror, free_name
from dispatcher.system.process import ShouldStop


@dataclass(frozen=True)
class BranchPush:
    """A commit that is to be on one new branch, however often the push is tried."""

    commit: str
    wanted: str  # the name; one that is taken gets a suffix
    tried: str | None = None  # the name under which an earlier try may have arrived
    reusable: Collection[str] | None = None  # the branches that will do if they have the commit; None is all


def push_once(mirror: Mirror, push: BranchPush, record_name: Callable[[str], None], stop: ShouldStop) -> str:
    """Push the commit unless an earlier try has arrived, and return its branch.

    `record_name` is called before anything is sent, so that the next try knows where to look.
    """
    if found := find_pushed(mirror, push, stop):
        record_name(found)
        return found
    name = free_name(push.wanted, mirror.branches())
    record_name(name)
    mirror.push_new_branch(push.commit, name, stop)
    return name


def extend_branch(mirror: Mirror, branch: str, tip: str, commit: str, stop: ShouldStop) -> bool:
    """Add a commit to the branch that was at `tip`, with no force. Return whether the branch now has it.

    Commits that a person has pushed meanwhile are merged with it. It returns False if they conflict, if the
    branch is gone or rewritten, or if it is checked out, since a person's files are not changed unasked.
    """
    mirror.clear_dead_push(branch)
    mirror.fetch(stop)
    current = mirror.branches().get(branch)
    if current and mirror.contains(current, commit):
        return True
    if not (current and mirror.contains(current, tip)) or BaseCheckout.find(mirror, branch):
        return False
    if not mirror.contains(commit, current):
        merge = merges.merge(mirror, current, commit)
        if not merge.is_clean:
            return False
        commit = merges.merge_commit(mirror, merge.tree, current, commit, f"Merge a revision into {branch}")
    fast_forward(mirror, branch, current, commit, stop)
    return True


def find_pushed(mirror: Mirror, push: BranchPush, stop: ShouldStop) -> str | None:
    """Return the branch that has the commit already. A push can arrive though its answer does not."""
    if push.tried:
        mirror.clear_dead_push(push.tried)
        mirror.fetch(stop)
    branches = mirror.branches()
    if push.tried in branches and mirror.contains(branches[push.tried], push.commit):
        return push.tried  # a person may have added commits to it since
    names = (name for name, tip in branches.items() if tip == push.commit)
    return next((name for name in names if push.reusable is None or name in push.reusable), None)


def fast_forward(mirror: Mirror, branch: str, tip: str, commit: str, stop: ShouldStop) -> None:
    """Move the branch from `tip` to `commit`, which descends from it.

    Raises `Rejected` if the repository says no, and `CheckoutRefused` if a checkout of the branch does.
    """
    mirror.large_files.send(commit, stop)
    if checkout := BaseCheckout.find(mirror, branch):
        checkout.fast_forward(tip, commit, stop)
    else:
        ref = f"refs/heads/{branch}"
        mirror.push(f"{commit}:{ref}", f"--force-with-lease={ref}:{tip}", stop=stop)


def delete_branches(mirror: Mirror, tips: Mapping[str, str], stop: ShouldStop) -> dict[str, str]:
    """Delete those of the branches that still exist, in one push. Return why any was left in place.

    A branch that is no longer at its tip is left, so that no new commit is lost.
    """
    mirror.fetch(stop)
    if not (existing := {name: tip for name, tip in tips.items() if name in mirror.branches()}):
        return {}
    refspecs = (f":refs/heads/{name}" for name in existing)
    leases = (f"--force-with-lease=refs/heads/{name}:{tip}" for name, tip in existing.items())
    try:
        mirror.push(*refspecs, *leases, stop=stop)
    except Rejected as error:
        if len(existing) == 1:
            reason = "it has new commits" if error.reason == "stale info" else error.reason
            return dict.fromkeys(existing, reason)
        # The error has only one reason, and a hook may have refused them all for the sake of one.
        left: dict[str, str] = {}
        for name, tip in existing.items():
            left |= delete_branches(mirror, {name: tip}, stop)
        return left
    return {}
