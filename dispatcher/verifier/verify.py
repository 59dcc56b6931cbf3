"""Verifying a candidate commit, and issuing its receipt."""

import hashlib
import time

from dispatcher.domain.evidence import Candidate, Receipt
from dispatcher.domain.text import clip, strip_controls
from dispatcher.system.process import ShouldStop
from dispatcher.verifier.checks import CHECKS
from dispatcher.workspace.workspace import Workspace

_OUTPUT_CHARACTERS = 8_000


def verify(candidate: Candidate, workspace: Workspace, stop: ShouldStop) -> Receipt:
    """Put the candidate to the check that its criterion asks for, and return the receipt.

    Raises `SetupError` when even the base cannot be set up, which is no fault of the item.
    """
    started = time.monotonic()
    examination = CHECKS[candidate.criterion.kind](candidate, workspace, stop)
    failures = examination.tests.failure_text if examination.tests else ""
    output = failures + clip(strip_controls(examination.gate.output), _OUTPUT_CHARACTERS)
    return Receipt(
        criterion=candidate.criterion.digest,
        base=candidate.base,
        commit=candidate.commit,
        tree=workspace.mirror.tree(candidate.commit),
        verdict=examination.verdict,
        reason=strip_controls(workspace.redact(examination.reason)),
        exit_code=examination.gate.code,
        duration_seconds=round(time.monotonic() - started, 3),
        output=output,
        output_digest=hashlib.sha256(output.encode()).hexdigest(),
        issued_at=time.time(),
        by_products=examination.by_products,
        environment=examination.environment,
        tests=examination.tests,
        has_objection=examination.has_objection,
        holds_for_tree=examination.holds_for_tree,
    )
