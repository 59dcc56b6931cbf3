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
    base: str
    tree: str
    warnings: tuple[str, ...] = ()


def starting_point(mirror: Mirror, stack: Stack, earlier: RunRecord | None) -> Start:
    """Move earlier work onto the present base. Nothing that has been taken off the base comes with it."""
    tip = stack.commit
    if not (earlier and earlier.ending and earlier.ending.commit and earlier.plan.project == mirror.name):
        return Start(tip, mirror.tree(tip))
    plan, own = earlier.plan, earlier.ending.commit
    if presence(mirror, plan.base, own, tip, plan.run_id) is Presence.REVERTED:
        return Start(tip, mirror.tree(tip))
    work = mirror.branches().get(earlier.branch or "", own)  # as it is now, so that fix-ups count
    dropped = dropped_commits(mirror, work, [plan])
    if not dropped and mirror.contains(tip, plan.base) and mirror.contains(work, tip):
        return Start(tip, mirror.tree(work))
    # What it was built on may be gone for good, and then the old base is nothing to fall back on.
    can_stay = not (dropped or stack.foundations or plan.foundations) and mirror.contains(tip, plan.base)
    try:
        moved = merges.rebase_tree(mirror, work, tip, [plan.base, *dropped])
    except GitError:  # an older git cannot merge without a directory
        if not can_stay:
            raise
        moved = None
    if moved and moved.is_clean:
        return Start(tip, moved.tree)
    if can_stay or not moved:
        return Start(history.fork_point(mirror.path, tip, work) or plan.base, mirror.tree(work))
    warning = (
        f"The earlier work in {join_names(moved.conflicts)} conflicts with the base as it is now, "
        f"so this run started without it. It is still on {earlier.branch or own}."
    )
    return Start(tip, history.with_files_of(mirror.path, moved.tree, tip, moved.conflicts), (warning,))
