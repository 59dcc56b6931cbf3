"""Noticing that a database has lost results, from the traces that runs leave in the state directory.

A missing or empty file is also what a first start finds, so alone it proves nothing.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from dispatcher.database import StateError
from dispatcher.ledger import Ledger
from dispatcher.system.state_dir import StateDir
from dispatcher.trackers.builtin import comment_keys

_RUN_ID = r"\d{8}-\d{6}-[0-9a-f]{6}"  # it starts with the time, so the greatest is the newest
# A run's blockers are merged before the run is recorded, so those refs are no trace of a recorded run.
_RUN_REF = re.compile(rf"refs/dispatcher/({_RUN_ID})/(?!merges\b)")
_ACCEPT_ADVICE = (
    "To keep the task list and go on without the lost runs, run `dispatcher doctor --accept-lost-runs`. "
)


def open_ledger(state_dir: StateDir) -> Ledger:
    """Open the ledger, or raise `StateError` if it lacks the newest run that has left a trace.

    A lost ledger is not created anew, so that nothing is in the way of restoring it.
    """
    run_id = _newest_run(state_dir)
    if run_id and _is_accepted_as_lost(state_dir, run_id):
        run_id = None
    if run_id and (loss := _missing_or_empty(state_dir.ledger)):
        raise StateError(
            state_dir.ledger, f"is {loss}, though there have been runs, such as {run_id}", _ACCEPT_ADVICE
        )
    ledger = Ledger(state_dir.ledger)
    try:
        if run_id and not ledger.has_run(run_id):
            ledger.database.check_caught_up()
            problem = (
                f"has no record of run {run_id}, so it was emptied, or replaced by another or an older one"
            )
            raise StateError(state_dir.ledger, problem, _ACCEPT_ADVICE)
    except BaseException:
        ledger.close()
        raise
    return ledger


def accept_lost_runs(state_dir: StateDir) -> None:
    """Record that the ledger need not know any run that there has been so far."""
    state_dir.create()
    if run_ids := {*_runs_with_logs(state_dir), *_runs_in_mirrors(state_dir), *_runs_in_tracker(state_dir)}:
        state_dir.lost_runs.write_text("".join(f"{run_id}\n" for run_id in sorted(run_ids)))


def run_named_in(name: str) -> str | None:
    """Return the id of the run that a folder of logs or a private ref belongs to, if it belongs to one."""
    match = re.match(rf"(?:refs/dispatcher/)?({_RUN_ID})", name)
    return match[1] if match else None


def check_builtin_tracker(state_dir: StateDir, ledger: Ledger) -> None:
    """Raise `StateError` if the task list is lost. A new one would give old runs' item ids to new items.

    After a change from another tracker there are runs and rightly no file, which the marker tells apart.
    """
    loss = _missing_or_empty(state_dir.tracker)
    if loss and (state_dir.tracker.exists() or state_dir.tracker_marker.exists()) and ledger.has_runs():
        raise StateError(state_dir.tracker, f"is {loss}, though the ledger has runs of its items")
    if not state_dir.tracker_marker.exists() and not (loss and ledger.has_runs()):
        state_dir.tracker_marker.touch()


def _is_accepted_as_lost(state_dir: StateDir, run_id: str) -> bool:
    path = state_dir.lost_runs
    return path.exists() and run_id in path.read_text(errors="replace").split()


def _missing_or_empty(path: Path) -> str | None:
    if not path.exists():
        return "missing"
    return None if path.stat().st_size else "empty"


def _newest_run(state_dir: StateDir) -> str | None:
    """Return the id of the newest run that has left a trace.

    Every command asks this, so a slower source is read only if the faster ones show no run.
    """
    sources = _runs_with_logs, _runs_in_mirrors, _runs_in_tracker
    return next(filter(None, (max(source(state_dir), default=None) for source in sources)), None)


def _runs_with_logs(state_dir: StateDir) -> Iterator[str]:
    names = os.listdir(state_dir.root / "runs")  # noqa: PTH208 - there may be many thousands
    return filter(re.compile(_RUN_ID).fullmatch, names)


def _runs_in_mirrors(state_dir: StateDir) -> Iterator[str]:
    for mirror in state_dir.root.glob("mirrors/*.git"):
        yield from _RUN_REF.findall("\n".join(map(str, mirror.glob("refs/dispatcher/*/*"))))
        if (packed := mirror / "packed-refs").exists():
            yield from _RUN_REF.findall(packed.read_text(errors="replace"))


def _runs_in_tracker(state_dir: StateDir) -> Iterator[str]:
    keys = [] if _missing_or_empty(state_dir.tracker) else comment_keys(state_dir.tracker)
    return filter(re.compile(_RUN_ID).fullmatch, keys)
