"""Cleaning up what a run leaves on the machine when its worker is killed."""

import contextlib
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from dispatcher.errors import DispatcherError
from dispatcher.system.disk import remove_tree
from dispatcher.workspace.workspace import Workspace

_KILL_TIMEOUT_SECONDS = 30


def clean_up_run(workspace: Workspace) -> None:
    """Kill the run's remaining processes, and remove its ref locks, extra checkouts and temporary files.

    Reapers end a run's processes by themselves, but they take a moment, and can be killed too.
    """
    deadline = time.monotonic() + _KILL_TIMEOUT_SECONDS
    while alive := list(_orphaned_processes(workspace)):
        if time.monotonic() >= deadline:
            raise DispatcherError(f"process {alive[0].pid}, of run {workspace.run_id}, will not end")
        for process in alive:
            with contextlib.suppress(psutil.Error):
                process.kill()
        time.sleep(0.02)
    for git_dir in {workspace.mirror.path, workspace.mirror.public.path}:  # a hidden store publishes refs
        for lock in (git_dir / "refs" / "dispatcher" / workspace.run_id).rglob("*.lock"):
            lock.unlink()
    temporary = Path(tempfile.gettempdir()).glob(f"{workspace.temporary_prefix}*")
    for folder in (*workspace.state_dir.checkouts_beside(workspace.run_id), *temporary):
        remove_tree(folder)


def _orphaned_processes(workspace: Workspace) -> Iterator[psutil.Process]:
    """Yield the run's processes, found by their environment. A stored pid could have been reused."""
    trees = str(workspace.state_dir.worktree(workspace.run_id))
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            variables = process.environ()
            is_from_this_state_dir = variables.get("GIT_CEILING_DIRECTORIES", trees).startswith(trees)
            is_command = is_from_this_state_dir and variables.get("DISPATCHER_RUN_ID") == workspace.run_id
            is_snapshot = variables.get("GIT_INDEX_FILE", "").startswith(trees)
            if (is_command or is_snapshot) and process.pid != os.getpid():
                yield from (*process.children(recursive=True), process)
