"""The trail that an attempt leaves: its checkpoints, the verifier's word on each, and its tally."""

from dataclasses import replace
from typing import Any

from dispatcher.domain.evidence import Claim, Receipt, Verdict
from dispatcher.domain.record import Plan, Tally
from dispatcher.domain.text import plain
from dispatcher.worker.job import Sink, Verify
from dispatcher.worker.messages import render
from dispatcher.worker.transcript import Kind
from dispatcher.workspace.commands import Site


class Trail:
    def __init__(self, plan: Plan, site: Site, sink: Sink, verify: Verify, tally: Tally) -> None:
        self.tally = tally
        self.base_tree = site.mirror.tree(plan.base)
        self.tree = site.mirror.tree(tally.checkpoint) if tally.checkpoint else self.base_tree
        self.plan = plan
        self.redact = site.redact
        self.site = site
        self.sink = sink
        self._verify = verify
        self._checkpoints = {self.tree: tally.checkpoint} if tally.checkpoint else {}  # tree -> commit
        self._receipts: dict[str, Receipt] = {}  # tree -> the latest receipt
        self._accepted = False

    def update(self, **changes: Any) -> None:
        self.tally = replace(self.tally, **changes)
        if not self._accepted:  # from then on the run stays VERIFYING, and its report carries the tally
            self.sink.tally(self.tally)

    def warn(self, warning: str) -> None:
        self.event("warning", warning)
        self.update(warnings=(*self.tally.warnings, self.clean(warning)))

    def event(self, kind: Kind, text: str) -> None:
        self.sink.event(kind, self.clean(text))

    def clean(self, text: str) -> str:
        """Fit to be stored and shown. Escapes go first, or one could split a secret in two."""
        return self.redact(plain(text))

    def checkpoint(self, tree: str) -> None:
        if tree == self.tree:
            return
        if tree != self.base_tree and tree not in self._checkpoints:
            commit = self._checkpoints[tree] = self.keep(tree)
            self.event("checkpoint", commit)
        self.tree = tree
        self.update(checkpoint=self._checkpoints.get(tree), open_claim=None)

    def keep(self, tree: str, name: str | None = None) -> str:
        return self.site.mirror.checkpoint(tree, self.plan.base, self.plan.run_id, name)

    @property
    def made_by_gate(self) -> set[str]:
        """The files that the gate has made, on any tree that the verifier has had."""
        return {path for receipt in self._receipts.values() for path in receipt.by_products}

    def note_pass(self) -> None:
        """The verifier or `run_checks` has passed on the present tree."""
        if self.tally.checkpoint:
            self.update(last_green=self.tally.checkpoint)

    def check_base(self) -> Receipt:
        receipt = self._ask(self.plan.base, "the base")
        self._receipts[self.base_tree] = receipt
        self.update(base_green=receipt.passed)
        return receipt

    def check(self) -> Receipt:
        """The verifier on the present tree. It is asked once for each."""
        if self.tree not in self._receipts:
            commit = self.tally.checkpoint or self.plan.base
            self._receipts[self.tree] = self._ask(commit, f"checkpoint {commit[:10]}")
        if self._receipts[self.tree].passed:
            self.note_pass()
        return self._receipts[self.tree]

    def judge(self, claim: Claim) -> Receipt:
        """Verify a claim afresh, on the very commit that would be delivered."""
        plan, claims = self.plan, self.tally.claims
        message = self.clean(render("commit_done", plan=plan, summary=claim.summary)) + "\n"
        claims = replace(claims, proposed=claims.proposed + 1)
        commit = self.site.mirror.commit(
            self.tree, plan.base, message, f"{plan.run_id}/claims/{claims.proposed}", plan.author
        )
        self.tally = replace(self.tally, claims=claims, open_claim=claim.summary)
        self.sink.claim(self.tally, claim, commit)
        receipt = self._ask(commit, "the claim")

        self._accepted = receipt.passed
        count = "accepted" if receipt.passed else receipt.verdict.value
        self.update(claims=replace(claims, **{count: getattr(claims, count) + 1}), open_claim=None)
        if self.tree != self.base_tree:
            earlier, self._receipts[self.tree] = self._receipts.get(self.tree), receipt
            if receipt.passed and earlier and earlier.verdict is Verdict.CHECK_FAILED:
                self.warn("The gate is flaky: it failed on this very tree before it passed.")
        return receipt

    def _ask(self, commit: str, what: str) -> Receipt:
        self.event("gate", f"verifying {what}")
        receipt = self._verify(self.plan.candidate(commit))
        self.event("gate", f"{'green' if receipt.passed else 'red'} on {what}: {receipt.reason}")
        return receipt
