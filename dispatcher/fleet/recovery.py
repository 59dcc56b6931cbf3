"""Cleaning up after an activity on a runner. A tree that was never pushed stays in the runner's mirror."""

import contextlib
import time
from dataclasses import replace

from loguru import logger

from dispatcher.attempt.cleanup import save_and_remove_worktree
from dispatcher.attempt.state import AttemptState
from dispatcher.domain.progress import RunProgress
from dispatcher.errors import DispatcherError
from dispatcher.fleet.payloads import JOB
from dispatcher.fleet.transport import GitTransport
from dispatcher.messages.transcript import Event
from dispatcher.system.disk import remove_tree
from dispatcher.workspace.checkout import Checkout
from dispatcher.workspace.orphans import clean_up_run
from dispatcher.workspace.workspace import Workspace


def recover_worktree(workspace: Workspace) -> None:
    """Save and remove a worktree left by a runner that died or was replaced. The caller has its lock."""
    if not workspace.logs.exists():
        return
    clean_up_run(workspace)
    worktree = Checkout(workspace.state_dir.worktree(workspace.run_id), workspace.mirror, workspace.redact)
    name = _unsent_name(workspace)
    try:
        if worktree.is_intact:
            # Under a run id of its own, so that its refs outlast those that the next try removes.
            job = JOB.load(GitTransport(workspace), f"refs/dispatcher/{workspace.run_id}/fleet/order")
            plan = replace(job.plan, run_id=name)
            state = AttemptState(plan, workspace, _WarningLog(), RunProgress())
            save_and_remove_worktree(worktree, state, orphaned=True)
            keep_unsent(workspace, state.progress.checkpoint)
        else:
            worktree.remove()
    except (DispatcherError, OSError) as error:
        logger.warning("the last tree of run {} on this host was not saved: {}", workspace.run_id, error)
    if worktree.home.exists():  # the next try needs its place
        kept = worktree.home.rename(worktree.home.with_name(name))
        logger.warning("the last tree of run {} on this host is kept at {}", workspace.run_id, kept)
    remove_tree(workspace.logs)


class _WarningLog:
    """The `ProgressSink` for a tree whose run has gone on elsewhere. Only this runner's log is told of it."""

    def event(self, event: Event) -> None:
        if event.kind == "warning":
            logger.warning("{}", event.text)

    def save_progress(self, progress: RunProgress) -> None:
        """Store nothing: the run's progress is now another runner's."""


def keep_unsent(workspace: Workspace, checkpoint: str | None) -> str:
    """Keep an unpushed checkpoint under a ref that no later try removes. Return where it is, in words."""
    if not checkpoint:
        return ""
    workspace.mirror.keep(checkpoint, f"{_unsent_name(workspace)}/tree")
    message = f"The last tree was not pushed. It is {checkpoint}, in {workspace.mirror.path}. "
    logger.warning("{}", message)
    return message


def _unsent_name(workspace: Workspace) -> str:
    return f"{workspace.run_id}-unsent-{time.time_ns()}"


def remove_run_files(workspace: Workspace) -> None:
    """Remove a run's logs and refs from this runner, once the repository has them.

    The refs for the engine's own commits and for files that were left out stay, as this may be the only copy.
    """
    with contextlib.suppress(DispatcherError, OSError):
        if not workspace.state_dir.worktree(workspace.run_id).exists():  # else it could not be saved in full
            remove_tree(workspace.logs)
        workspace.mirror.delete_run_refs(
            workspace.run_id, lambda: False, but=("engine", "ignored", "set-aside")
        )
