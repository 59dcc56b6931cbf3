"""Saving and removing a run's worktree. No other code removes one, and this does so only after saving."""

import shlex

from dispatcher.attempt.state import AttemptState
from dispatcher.domain.text import join_names
from dispatcher.errors import DispatcherError
from dispatcher.system.disk import Disk
from dispatcher.workspace.checkout import Checkout
from dispatcher.workspace.ignored import MOST_BYTES, MOST_FILES, within_size_limits


def save_and_remove_worktree(worktree: Checkout, state: AttemptState, *, orphaned: bool = False) -> None:
    """Save the worktree's content under refs in the mirror, and then remove it.

    If it cannot be saved in full, it stays on disk and the run gets a warning. `orphaned` means that the
    process which created it has died.
    """
    try:
        if worktree.is_intact:
            if orphaned:
                worktree.reopen(state.tree)
            _save(worktree, state)
    except Exception as error:
        Disk(state.workspace.state_dir).spend_reserve_if_full()
        state.warn(f"The tree could not be saved in full, so it is kept at {worktree.root} ({error}).")
        return
    try:
        worktree.remove()
    except OSError as error:
        state.warn(f"The tree is saved, but {worktree.home} could not be removed ({error}).")


def _save(worktree: Checkout, state: AttemptState) -> None:
    state.checkpoint(worktree.snapshot())
    files = worktree.state
    if files.masked:
        state.warn(f"A secret was written into {join_names(files.masked)}. The commit has it masked.")
    # Usually the agent has only run the gate by hand. It may have meant these files as work, so keep them.
    if files.rewritten and (tree := worktree.snapshot_with(sorted(files.rewritten))) != state.tree:
        commit = state.commit_tree(tree, "set-aside")
        state.warn(
            f"Left out because setup or the gate makes them too: {join_names(files.rewritten)}. "
            f"The engine's versions are in the mirror, in {commit}."
        )
    if not state.plan.finds_setup:  # there they are what the engine has installed, and no work
        _save_ignored_files(worktree, state)
    _save_rewritten_ignored_files(worktree, state)
    ref = f"{state.plan.run_id}/engine"
    if worktree.keep_history(ref):
        message = f"The engine's own commits and stashes are in the mirror, under refs/dispatcher/{ref}."
        if worktree.has_stash or not state.progress.checkpoint:  # then the branch does not show them
            state.warn(message)
        else:
            state.event("note", message)
    if files.skipped:
        raise DispatcherError(f"git would not take {join_names(files.skipped)}")


def _save_ignored_files(worktree: Checkout, state: AttemptState) -> None:
    """Commit the engine's files that git ignores.

    They go in the mirror and on no branch, since a project may ignore a file to keep it private.
    """
    paths = worktree.ignored_files(state.made_by_gate)
    if kept := within_size_limits(worktree.root, paths):
        commit = state.commit_tree(worktree.snapshot_with(kept), "ignored")
        state.record_ignored_files(commit)
        state.warn(
            f"Git ignores these files that the engine wrote, so they are on no branch: {join_names(kept)}. "
            f"To get them, run `{_fetch_command(state, commit)}`."
        )
    if dropped := set(paths).difference(kept):
        state.warn(
            f"Git ignores these files that the engine wrote, and they were not kept: {join_names(dropped)}. "
            f"The limit is {MOST_FILES:,} files and {MOST_BYTES // 10**6} MB."
        )


def _save_rewritten_ignored_files(worktree: Checkout, state: AttemptState) -> None:
    """Commit the ignored files of `setup` that have changed. Most are only rebuilt, so this is no warning."""
    if kept := within_size_limits(worktree.root, worktree.rewritten_ignored_files()):
        commit = state.commit_tree(worktree.snapshot_with(kept), "rewritten")
        state.note(
            f"Setup made these ignored files, and they changed during the run: {join_names(kept)}. "
            f"They are on no branch. To get them, run `{_fetch_command(state, commit)}`."
        )


def _fetch_command(state: AttemptState, commit: str) -> str:
    return shlex.join(["git", "fetch", str(state.workspace.mirror.path), commit])
