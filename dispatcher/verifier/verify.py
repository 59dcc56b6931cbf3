"""Verifying a candidate commit: running the gate on a clean checkout of it, and issuing a receipt."""

import hashlib
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from dispatcher.domain.evidence import Candidate, Receipt, Verdict
from dispatcher.domain.text import clip, join_names, strip_controls
from dispatcher.system.process import ShouldStop, how_it_ended
from dispatcher.verifier.criterion import precheck
from dispatcher.workspace.checkout import Checkout, SetupError
from dispatcher.workspace.commands import ProjectCommands
from dispatcher.workspace.workspace import Workspace
from engines.contract import Exit

_OUTPUT_CHARACTERS = 8_000


def verify(candidate: Candidate, workspace: Workspace, stop: ShouldStop) -> Receipt:
    """Run the gate on a clean checkout of the candidate, and return the receipt.

    Raises `SetupError` when even the base cannot be set up, which is no fault of the item.
    """
    mirror = workspace.mirror
    criterion = candidate.criterion
    started = time.monotonic()
    tree = mirror.tree(candidate.commit)
    is_base = candidate.commit == candidate.base

    def receipt(verdict: Verdict, reason: str, gate: Exit, by_products: Sequence[str] = ()) -> Receipt:
        output = clip(strip_controls(gate.output), _OUTPUT_CHARACTERS)
        return Receipt(
            criterion=criterion.digest,
            base=candidate.base,
            commit=candidate.commit,
            tree=tree,
            verdict=verdict,
            reason=strip_controls(workspace.redact(reason)),
            exit_code=gate.code,
            duration_seconds=round(time.monotonic() - started, 3),
            output=output,
            output_digest=hashlib.sha256(output.encode()).hexdigest(),
            issued_at=time.time(),
            by_products=tuple(by_products),
        )

    if not is_base and (reason := precheck(mirror, candidate)):
        return receipt(Verdict.CHECK_ERROR, reason, Exit(None, ""))
    try:
        with _clean_checkout(candidate.commit, candidate, workspace, stop) as (checkout, commands):
            gate = commands.gate(_label(candidate.commit, candidate), stop)
            by_products, after = checkout.after_gate()
            rewritten = [change.path for change in mirror.changes(tree, after)] if after != tree else []
    except SetupError as error:
        if is_base:
            raise
        with _clean_checkout(candidate.base, candidate, workspace, stop):
            return receipt(Verdict.CHECK_FAILED, f"on this tree {error}", Exit(None, error.output))

    if gate.code != 0:
        reason = f"the gate {how_it_ended(gate, criterion.timeout_seconds)}"
        return receipt(Verdict.CHECK_FAILED, reason, gate, by_products)
    if rewritten:
        reason = f"the gate changed tracked files, so it did not test this commit: {join_names(rewritten)}"
        return receipt(Verdict.CHECK_ERROR, reason, gate, by_products)
    return receipt(Verdict.PASSED, "the gate passed", gate, by_products)


@contextmanager
def _clean_checkout(
    commit: str, candidate: Candidate, workspace: Workspace, stop: ShouldStop
) -> Iterator[tuple[Checkout, ProjectCommands]]:
    checkout = Checkout(
        workspace.state_dir.clean_checkout(workspace.run_id), workspace.mirror, workspace.redact, "verifier"
    )
    # A cache from an earlier tree can make a gate pass on code that is no longer there.
    caches = {
        "PYTHONPYCACHEPREFIX": str(checkout.scratch / "pycache"),
        "CARGO_TARGET_DIR": str(checkout.scratch / "cargo"),
    }
    with workspace.temporary_folder() as temp:
        commands = ProjectCommands(workspace, candidate.criterion, checkout, temp, caches)
        try:
            checkout.create(
                commit,
                workspace.mirror.tree(commit),
                stop,
                base=candidate.base,
                base_branch=candidate.base_branch,
            )
            commands.setup(_label(commit, candidate), stop)
            checkout.mark_ready(after_setup=bool(candidate.criterion.setup))
            yield checkout, commands
        finally:
            checkout.remove()


def _label(commit: str, candidate: Candidate) -> str:
    return "base" if commit == candidate.base else commit[:10]
