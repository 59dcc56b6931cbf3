"""What of a run may go on beside the work of other runs. docs/reference/service.md has the rules."""

import contextlib
from pathlib import Path

from dispatcher.attempt.executor import Executor
from dispatcher.config import Project
from dispatcher.domain.evidence import Receipt
from dispatcher.domain.network import AllowList
from dispatcher.domain.plan import RunPlan
from dispatcher.ledger import Ledger
from dispatcher.repository.history import first_parents
from dispatcher.repository.mirror import Mirror

_COMMITS_SEARCHED = 200  # for an earlier receipt of the base
_SLOWDOWN_PER_ENGINE = 10  # each has up to two runs, and this leaves them five times the time that they need


def may_overlap(project: Project, executor: Executor) -> bool:
    """Return whether the project's tests may run in two checkouts at once, by hand or in a gate."""
    if executor.is_remote:
        return False
    if project.parallel_gates is not None:
        return project.parallel_gates
    return bool(executor.sandbox) and not (project.writable or _may_reach_a_service(project))


def last_base_check(ledger: Ledger, mirror: Mirror, plan: RunPlan) -> Receipt | None:
    """Return the gate's last receipt in the base's history, if it passed."""
    receipt = ledger.receipts.nearest(
        first_parents(mirror.path, plan.base, _COMMITS_SEARCHED), plan.criterion
    )
    return receipt if receipt and receipt.passed else None


def has_time_to_spare(receipt: Receipt, plan: RunPlan, concurrency: int) -> bool:
    """Return whether a gate this quick would not time out, even with that of every other run beside it."""
    return receipt.duration_seconds * _SLOWDOWN_PER_ENGINE * concurrency < plan.criterion.timeout_seconds


def _may_reach_a_service(project: Project) -> bool:
    allowed = AllowList.of(project.network)
    has_port = allowed.has_every_public_host or any(
        entry.port or entry.is_loopback or entry.is_private for entry in allowed.entries
    )
    return has_port or any(map(_may_have_socket, project.readable))


def _may_have_socket(path: Path) -> bool:
    with contextlib.suppress(OSError):
        is_for_sockets = path.resolve().is_relative_to("/run")
        return is_for_sockets or path.is_socket() or any(each.is_socket() for each in path.iterdir())
    return False
