"""Judging a claim of done: commit the tree, and have the verifier run the gate on that very commit."""

from collections.abc import Callable

from dispatcher.attempt.sink import Sink
from dispatcher.attempt.state import AttemptState
from dispatcher.domain.evidence import Candidate, Claim, Receipt, Verdict
from dispatcher.domain.finding import FindingKind
from dispatcher.domain.record import RunPlan
from dispatcher.messages.commit_messages import commit_message
from dispatcher.messages.transcript import GateStatus
from dispatcher.repository.mirror import Mirror

Verify = Callable[[Candidate], Receipt]


class ClaimJudge:
    """An attempt's one way to the verifier. It remembers the latest receipt for each tree."""

    def __init__(self, state: AttemptState, sink: Sink, verify: Verify) -> None:
        self._state = state
        self._sink = sink
        self._verify = verify
        self._receipts: dict[str, Receipt] = {}

    def judge(self, claim: Claim) -> Receipt:
        """Verify a claim afresh, on the commit that would be delivered. No earlier receipt will do."""
        state = self._state
        commit = self._commit(claim)
        with state.verifying(self._sink, claim, commit):
            receipt = self._ask_verifier(state.plan.candidate(commit), "the claim")
        state.record_verdict(self._sink, receipt)
        if state.tree != state.base_tree:
            earlier = self._receipts.get(state.tree)
            self._receipts[state.tree] = receipt
            if receipt.passed and earlier and earlier.verdict is Verdict.CHECK_FAILED:
                state.warn(
                    "The gate is flaky: it failed on this very tree before it passed.", FindingKind.FLAKY_GATE
                )
        return receipt

    def check_base(self) -> Receipt:
        """Run the gate on the base. If the run has a proposal or tests, that is the project's gate alone."""
        plan = self._state.plan
        if plan.is_clarifying or plan.tests:
            return self._check_one_gate(plan.base, plan.criterion.gates[0], "the base")
        receipt = self._ask_verifier(plan.candidate(plan.base), "the base")
        self._receipts[self._state.base_tree] = receipt
        return receipt

    def check_acceptance_tests(self, gate: str) -> Receipt:
        """Run the approved gate alone, on the base with the approved tests."""
        return self._check_one_gate(self._state.plan.untouched, gate, "the approved tests")

    def check_tree(self) -> Receipt:
        """Return a receipt for the present tree, which nobody has claimed. Each tree is verified once."""
        state = self._state
        if state.tree not in self._receipts:
            commit = state.progress.checkpoint or state.plan.untouched
            self._receipts[state.tree] = self._ask_verifier(
                state.plan.candidate(commit), f"checkpoint {commit[:10]}"
            )
        receipt = self._receipts[state.tree]
        if receipt.passed:
            state.mark_green()
        return receipt

    def _commit(self, claim: Claim) -> str:
        """Commit the present tree for a claim. A revision that has changed nothing adds no commit."""
        state, plan, mirror = self._state, self._state.plan, self._state.workspace.mirror
        ref = f"{plan.run_id}/claims/{state.progress.claims.proposed + 1}"
        if parent := unchanged_parent(mirror, plan, state.tree):
            mirror.keep(parent, ref)
            return parent
        # On a branch of its own, this one commit has the earlier work too.
        summaries = [claim.summary] if plan.revision else [*plan.summaries, claim.summary]
        message = state.sanitize(commit_message(mirror, "commit_done", plan=plan, summaries=summaries))
        return mirror.commit(state.tree, plan.parents, message, ref, plan.author)

    def _check_one_gate(self, commit: str, gate: str, what: str) -> Receipt:
        plan = self._state.plan
        return self._ask_verifier(
            Candidate(commit, commit, plan.criterion.of_gate(gate), plan.base_branch), what
        )

    def _ask_verifier(self, candidate: Candidate, what: str) -> Receipt:
        state = self._state
        state.gate_event("verifying", f"verifying {what}")
        receipt = self._verify(candidate)
        state.made_by_gate.update(receipt.by_products)
        status: GateStatus = "green" if receipt.passed else "red"
        state.gate_event(status, f"{status} on {what}: {receipt.reason}")
        return receipt


def unchanged_parent(mirror: Mirror, plan: RunPlan, tree: str) -> str | None:
    """Return the commit that a revision adds to, if the tree is still that commit's."""
    parent, *others = plan.parents
    adds_to_branch = plan.revision and not others and parent != plan.base
    return parent if adds_to_branch and mirror.tree(parent) == tree else None
