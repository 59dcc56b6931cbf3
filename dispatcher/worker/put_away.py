"""The only code that removes a worktree, and it does so only once its content is under a ref."""

import shlex

from dispatcher.domain.text import listed
from dispatcher.errors import DispatcherError
from dispatcher.worker.trail import Trail
from dispatcher.workspace.checkout import Checkout
from dispatcher.workspace.disk import Disk
from dispatcher.workspace.ignored import MOST_BYTES, MOST_FILES, small_enough


def put_away(worktree: Checkout, trail: Trail, *, orphaned: bool = False) -> None:
    try:
        if worktree.is_whole:
            if orphaned:
                worktree.reopen(trail.tree)
            _save(worktree, trail)
    except Exception as error:
        Disk(trail.site.layout).spend_reserve_if_full()
        trail.warn(f"The tree could not be saved in full, so it is kept at {worktree.root} ({error}).")
        return
    try:
        worktree.remove()
    except OSError as error:
        trail.warn(f"The tree is saved, but {worktree.home} could not be removed ({error}).")


def _save(worktree: Checkout, trail: Trail) -> None:
    trail.checkpoint(worktree.snapshot())
    state = worktree.state
    if state.masked:
        trail.warn(f"A secret was written into {listed(state.masked)}. The commit has it masked.")
    # Usually the agent has just run the gate by hand. But it may have meant them as work.
    if state.rewritten and (tree := worktree.snapshot_with(sorted(state.rewritten))) != trail.tree:
        commit = trail.keep(tree, "set-aside")
        trail.warn(
            f"Left out because setup or the gate makes them too: {listed(state.rewritten)}. "
            f"The engine's versions are in the mirror, in {commit}."
        )
    _save_ignored_files(worktree, trail)
    if worktree.keep_history(ref := f"{trail.plan.run_id}/engine"):
        kept = f"The engine's own commits and stashes are in the mirror, under refs/dispatcher/{ref}."
        if worktree.has_stash or not trail.tally.checkpoint:  # then the branch does not show them
            trail.warn(kept)
        else:
            trail.event("note", kept)
    if state.skipped:
        raise DispatcherError(f"git would not take {listed(state.skipped)}")


def _save_ignored_files(worktree: Checkout, trail: Trail) -> None:
    """They go in the mirror and on no branch, since a project may ignore a file to keep it private."""
    paths = worktree.ignored_files(trail.made_by_gate)
    if kept := small_enough(worktree.root, paths):
        commit = trail.keep(worktree.snapshot_with(kept), "ignored")
        trail.update(ignored_files=commit)
        fetch = shlex.join(["git", "fetch", str(trail.site.mirror.path), commit])
        trail.warn(
            f"Git ignores these files that the engine wrote, so they are on no branch: {listed(kept)}. "
            f"To get them, run `{fetch}`."
        )
    if dropped := set(paths).difference(kept):
        trail.warn(
            f"Git ignores these files that the engine wrote, and they were not kept: {listed(dropped)}. "
            f"The limit is {MOST_FILES:,} files and {MOST_BYTES // 10**6} MB."
        )
