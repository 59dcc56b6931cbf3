"""Verifying a candidate commit, and issuing its receipt."""

import hashlib
import time

from dispatcher.domain.evidence import Candidate, Receipt, Verdict
from dispatcher.domain.text import clip, strip_controls
from dispatcher.system.process import ShouldStop
from dispatcher.verifier.criterion import precheck
from dispatcher.verifier.gate_run import Finding, run_gate
from dispatcher.workspace.workspace import Workspace

_OUTPUT_CHARACTERS = 8_000


def verify(candidate: Candidate, workspace: Workspace, stop: ShouldStop) -> Receipt:
    """Run the gate on a clean checkout of the candidate, or prove its proposal, and return the receipt.

    Raises `SetupError` when even the base cannot be set up, which is no fault of the item.
    """
    started = time.monotonic()
    finding = _examine(candidate, workspace, stop)
    output = clip(strip_controls(finding.gate.output), _OUTPUT_CHARACTERS)
    return Receipt(
        criterion=candidate.criterion.digest,
        base=candidate.base,
        commit=candidate.commit,
        tree=workspace.mirror.tree(candidate.commit),
        verdict=finding.verdict,
        reason=strip_controls(workspace.redact(finding.reason)),
        exit_code=finding.gate.code,
        duration_seconds=round(time.monotonic() - started, 3),
        output=output,
        output_digest=hashlib.sha256(output.encode()).hexdigest(),
        issued_at=time.time(),
        by_products=finding.by_products,
        environment=finding.environment,
    )


def _examine(candidate: Candidate, workspace: Workspace, stop: ShouldStop) -> Finding:
    if candidate.criterion.proposal_tests is not None:
        from dispatcher.verifier.proof import prove_proposal  # the Markdown parser is slow to import

        return prove_proposal(candidate, workspace, stop)
    if candidate.commit != candidate.base and (reason := precheck(workspace.mirror, candidate)):
        return Finding(Verdict.CHECK_ERROR, reason)
    (finding,) = run_gate(candidate, workspace, stop)
    return finding
