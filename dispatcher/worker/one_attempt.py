"""A run without candidates, from its attempt to its stored ending."""

from collections.abc import Callable

from dispatcher.attempt.sink import LedgerSink
from dispatcher.context import Context
from dispatcher.domain.progress import AttemptReport
from dispatcher.environments.store import run_store
from dispatcher.system.process import ShouldStop
from dispatcher.worker.cancellation import CancellationWatcher
from dispatcher.worker.finalize import finalize_run
from dispatcher.worker.held_back import with_held_back_tests
from dispatcher.worker.recorder import RunRecorder
from dispatcher.worker.verification import cross_check_run
from dispatcher.workspace.workspace import Workspace


def run_one_attempt(
    context: Context,
    workspace: Workspace,
    recorder: RunRecorder,
    watcher: CancellationWatcher,
    attempt: Callable[[LedgerSink, ShouldStop], AttemptReport],
) -> None:
    """Make the attempt, or wait for one that goes on elsewhere. Then store the ending, and cross-check it."""
    with run_store(workspace):
        with watcher:
            report = attempt(recorder, watcher.should_cancel)
            report = with_held_back_tests(context, workspace, recorder, report, watcher.should_cancel)
        finalize_run(context, workspace, recorder, watcher.explain(report), watcher.item)
        cross_check_run(context.executor, context.ledger, workspace, watcher.should_cancel)
