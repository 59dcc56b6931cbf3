"""Running the gate outside an attempt: on a merge, on a mission's result, or as a cross-check."""

import contextlib
from dataclasses import replace
from functools import partial

from dispatcher.attempt.executor import Executor
from dispatcher.domain.evidence import Candidate, Receipt
from dispatcher.domain.text import clip
from dispatcher.errors import DispatcherError
from dispatcher.ledger import Ledger
from dispatcher.repository.mirror import Mirror
from dispatcher.system.process import ShouldStop
from dispatcher.system.redact import Redactor
from dispatcher.verifier.cross_check import CrossChecker
from dispatcher.workspace.checkout import SetupError
from dispatcher.workspace.orphans import clean_up_run
from dispatcher.workspace.workspace import Workspace
from engines.contract import Interrupted


def verify_outside_run(
    executor: Executor,
    mirror: Mirror,
    log_name: str,
    candidate: Candidate,
    stop: ShouldStop,
    *,
    cold: bool = False,
) -> Receipt:
    """Verify a commit. `log_name` names the log folder, which nobody else may be using.

    `cold` starts from empty download caches, and reuses no prepared environment.
    """
    workspace = Workspace(
        mirror.state_dir, mirror, log_name, Redactor.of(mirror.project), executor.sandbox, is_cold=cold
    )
    clean_up_run(workspace)  # in case an earlier verification was killed
    mirror.state_dir.logs(log_name).mkdir(exist_ok=True)
    mirror.large_files.fetch(candidate.commit, stop)
    executor.adopt_file_rules(workspace, candidate.base)
    try:
        return executor.verify(candidate, workspace, stop)
    except SetupError as error:
        raise SetupError(f"on the base, {error}\n{clip(error.output, 2000)}".strip()) from None


def recall(ledger: Ledger, mirror: Mirror, candidate: Candidate) -> Receipt | None:
    """Return a recent receipt for any commit that has the candidate's tree."""
    return ledger.receipts.of_tree(mirror.tree(candidate.commit), candidate)


def cross_check_run(executor: Executor, ledger: Ledger, workspace: Workspace, stop: ShouldStop) -> None:
    """Cross-check green work that goes to the maintainer. Its ending is stored, so nothing can be lost."""
    record = ledger.runs.record(workspace.run_id)
    commit = record.ending.commit if record.ending and record.gates_green_at_exit else None
    if not commit or record.is_requeued or record.plan.is_clarifying:
        return
    mirror = workspace.mirror

    def verify(candidate: Candidate) -> Receipt:
        receipt = executor.verify(candidate, workspace, stop)
        ledger.receipts.add(receipt)  # so a base that has passed this time is green for the next item
        return receipt

    checker = CrossChecker(mirror, record, commit, workspace.redact, verify, partial(recall, ledger, mirror))
    with contextlib.suppress(Interrupted, DispatcherError, OSError):
        if check := checker.run():
            ledger.store_of(record.plan).add_cross_check(workspace.run_id, check)
        if tests := replace(record, cross_check=check).tests:
            ledger.flaky_tests.add(record.plan.project, tests.flaky)
