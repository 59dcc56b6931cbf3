"""Where a run starts: on the base, or on the work of the item's last run."""

from dataclasses import dataclass

from dispatcher.domain.record import RunRecord
from dispatcher.domain.text import join_names
from dispatcher.policy.dependencies import Stack
from dispatcher.repository import history, merges
from dispatcher.repository.base_history import Presence, dropped_commits, presence
from dispatcher.repository.git import GitError
from dispatcher.repository.mirror import Mirror


@dataclass(frozen=True)
class Start:
    """The commit that a run is based on, and the tree that its worktree begins with."""

    base: str
    tree: str
    warnings: tuple[str, ...] = ()


def starting_point(mirror: Mirror, stack: Stack, earlier: RunRecord | None) -> Start:
    """Return where a run starts, with any earlier work moved onto the present base.

    Commits that have been taken off the base do not come back with that work.
    """
    tip = stack.commit
    if not (earlier and earlier.ending and earlier.ending.commit and earlier.plan.project == mirror.name):
        return Start(tip, mirror.tree(tip))
    plan, delivered = earlier.plan, earlier.ending.commit
    if presence(mirror, plan.base, delivered, tip, plan.run_id) is Presence.REVERTED:
        return Start(tip, mirror.tree(tip))
    work = mirror.branches().get(earlier.branch or "", delivered)  # as it is now, so that fix-ups count
    dropped = dropped_commits(mirror, work, [plan])
    if not dropped and mirror.contains(tip, plan.base) and mirror.contains(work, tip):
        return Start(tip, mirror.tree(work))
    # What it was built on may be gone for good, and then the old base is nothing to fall back on.
    can_keep_old_base = not (dropped or stack.foundations or plan.foundations) and mirror.contains(
        tip, plan.base
    )
    try:
        rebased = merges.rebase_tree(mirror, work, tip, [plan.base, *dropped])
    except GitError:  # an older git cannot merge without a directory
        if not can_keep_old_base:
            raise
        rebased = None
    if rebased and rebased.is_clean:
        return Start(tip, rebased.tree)
    if can_keep_old_base or not rebased:
        return Start(history.fork_point(mirror.path, tip, work) or plan.base, mirror.tree(work))
    warning = (
        f"The earlier work in {join_names(rebased.conflicts)} conflicts with the base as it is now, "
        f"so this run started without it. It is still on {earlier.branch or delivered}."
    )
    return Start(tip, history.with_files_of(mirror.path, rebased.tree, tip, rebased.conflicts), (warning,))
