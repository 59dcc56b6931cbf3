"""Running a gate in a clean checkout of a commit, and judging how it ended."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from dispatcher.domain.evidence import Candidate, Verdict
from dispatcher.domain.text import join_names
from dispatcher.system.process import ShouldStop, how_it_ended
from dispatcher.workspace.checkout import Checkout, SetupError
from dispatcher.workspace.commands import ProjectCommands
from dispatcher.workspace.workspace import Workspace
from engines.contract import Exit


@dataclass(frozen=True)
class Finding:
    """What the verifier found, before it is made a receipt."""

    verdict: Verdict
    reason: str
    gate: Exit = Exit(None, "")  # noqa: RUF009 - it is frozen
    by_products: tuple[str, ...] = ()
    rewritten: tuple[str, ...] = ()  # the tracked files that the gate changed


def run_gate(
    candidate: Candidate, workspace: Workspace, stop: ShouldStop, *, tries: int = 1
) -> list[Finding]:
    """Run the gate until it passes or times out, `tries` times at most, in one clean checkout.

    Raises `SetupError` when even the base cannot be set up, which is no fault of the item.
    """
    findings: list[Finding] = []
    try:
        with _clean_checkout(candidate.commit, candidate, workspace, stop) as commands:
            while len(findings) < tries and all(finding.gate.code for finding in findings):
                findings.append(_run_once(candidate, workspace, commands, stop))
    except SetupError as error:
        if candidate.commit == candidate.base:
            raise
        with _clean_checkout(candidate.base, candidate, workspace, stop):
            return [Finding(Verdict.CHECK_FAILED, f"on this tree {error}", Exit(None, error.output))]
    return findings


def _run_once(
    candidate: Candidate, workspace: Workspace, commands: ProjectCommands, stop: ShouldStop
) -> Finding:
    gate = commands.gate(_label(candidate.commit, candidate), stop)
    by_products, after = commands.checkout.after_gate()
    tree = workspace.mirror.tree(candidate.commit)
    rewritten = [change.path for change in workspace.mirror.changes(tree, after)] if after != tree else []
    verdict, reason = Verdict.PASSED, "the gate passed"
    if gate.code != 0:
        verdict = Verdict.CHECK_FAILED
        reason = f"the gate {how_it_ended(gate, candidate.criterion.timeout_seconds)}"
    elif rewritten:
        verdict = Verdict.CHECK_ERROR
        reason = f"the gate changed tracked files, so it did not test this commit: {join_names(rewritten)}"
    return Finding(verdict, reason, gate, tuple(by_products), tuple(rewritten))


@contextmanager
def _clean_checkout(
    commit: str, candidate: Candidate, workspace: Workspace, stop: ShouldStop
) -> Iterator[ProjectCommands]:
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
            yield commands
        finally:
            checkout.remove()


def _label(commit: str, candidate: Candidate) -> str:
    return "base" if commit == candidate.base else commit[:10]
