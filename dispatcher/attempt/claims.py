"""Judging a claim of done: commit the tree, and get the verifier's receipt for that commit."""

import contextvars
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial

from dispatcher.attempt.job import task_digest
from dispatcher.attempt.sink import Sink
from dispatcher.attempt.state import AttemptState
from dispatcher.domain.commit_subject import fitted
from dispatcher.domain.evidence import Candidate, Claim, Receipt, Verdict
from dispatcher.domain.finding import FindingKind
from dispatcher.domain.item import Task
from dispatcher.domain.outcome import Cause, Infra
from dispatcher.domain.plan import RunPlan
from dispatcher.domain.test_changes import TestChanges, compare
from dispatcher.domain.test_report import TestOutcome, TestReport, is_named_in, short_name
from dispatcher.domain.text import join_names
from dispatcher.errors import DispatcherError
from dispatcher.messages.commit_messages import commit_message
from dispatcher.messages.transcript import GateStatus
from dispatcher.repository import history
from dispatcher.repository.mirror import Mirror
from dispatcher.verifier.scope import approved_for_change
from dispatcher.verifier.second_try import Verify, second_try
from engines.contract import Interrupted


class ClaimJudge:
    """An attempt's one way to the verifier. It remembers the latest receipt for each tree."""

    def __init__(self, state: AttemptState, sink: Sink, verify: Verify) -> None:
        self._state = state
        self._sink = sink
        self._verify = verify
        self._receipts: dict[str, Receipt] = {}
        self._on_base: TestReport | None = None  # with the approved tests
        self._tests_of_base: frozenset[str] = frozenset()  # without them
        self._running_base_check: Future[Receipt] | None = None
        self.late_base_check: Receipt | None = None  # one that has ended after the brief was written

    @property
    def subject(self) -> str:
        """The subject of a claim's commit: the engine's, or else the earlier work's, or else the title."""
        plan = self._state.plan
        if given := self._state.progress.wording.over(plan.wording).subject:
            return given
        is_free = not (plan.commit_type or plan.commit_pattern)
        return f"Revise: {plan.title_as_subject}" if plan.revision and is_free else plan.title_as_subject

    def judge(self, claim: Claim) -> Receipt:
        """Return a receipt for the commit that the claim would deliver."""
        state = self._state
        commit = self._commit(claim.summary, str(state.progress.claims.proposed + 1))
        with state.verifying(self._sink, claim, commit):
            self.finish_base_check()
            ask = partial(self._ask_verifier, what="the claim")
            receipt = self._earlier_pass(commit) or self._check_work(commit, ask)
        state.record_verdict(self._sink, receipt)
        return receipt if state.tree == state.base_tree else self._remember(receipt)

    def run_checks(self) -> Receipt:
        """Verify the present tree for the engine, on a commit like a claim's. A failure is run again."""
        state = self._state
        state.gate_event("running", "running run_checks", by_engine=True)
        receipt = self._receipts.get(state.tree)
        if not receipt or (state.progress.checkpoint and not receipt.passed):
            commit = state.progress.checkpoint and self._commit("", f"check-{state.tree}")
            receipt = self._remember(self._check_work(commit or state.plan.untouched, self._verify))
        self._log(receipt, "run_checks", by_engine=True)
        if receipt.passed:
            state.mark_green()
        return receipt

    def check_base(self) -> Receipt:
        receipt = self._ask_verifier(self._state.plan.base_candidate, "the base")
        self._remember_base(receipt)
        return receipt

    def start_base_check(self) -> None:
        """Have the base judged while the engine works. No other tree is judged before that has ended."""
        thread = ThreadPoolExecutor(1, thread_name_prefix="base")
        candidate = self._state.plan.base_candidate
        self._running_base_check = thread.submit(contextvars.copy_context().run, self._verify, candidate)
        thread.shutdown(wait=False)

    def finish_base_check(self, *, wait: bool = True) -> None:
        """Record the check that was started, if there is one. If it raised, so does each call."""
        running = self._running_base_check
        if running and (wait or running.done()):
            receipt = self.late_base_check = running.result()
            self._running_base_check = None
            self._log(receipt, "the base")
            self._remember_base(receipt)
            self._state.record_base_check(receipt)

    def check_acceptance_tests(self) -> Receipt:
        candidate = self._state.plan.acceptance_candidate
        assert candidate
        receipt = self._ask_verifier(candidate, "the approved tests")
        self._on_base = TestReport.merged([self._on_base, receipt.tests])
        return receipt

    def compare(self, receipt: Receipt) -> TestChanges | None:
        """Return what the receipt's tree does to each of the base's tests."""
        plan, mirror = self._state.plan, self._state.workspace.mirror
        if plan.is_clarifying or not (receipt.tests or receipt.passed):
            return None
        changed = {change.path for change in mirror.changes(plan.base, receipt.commit)}
        on_base = self._on_base
        if on_base and any(each.file in changed for each in on_base.outcomes):
            stats = history.stats(mirror.path, plan.base, receipt.commit)
            on_base = on_base.moved({each.renamed_from: each.path for each in stats if each.renamed_from})
        return compare(
            on_base,
            receipt.tests,
            changed,
            is_green=receipt.passed,
            flaky=receipt.flaky,
            may_go=self._may_remove,
        )

    def fails_only_as_the_base(self, receipt: Receipt, item: Task) -> bool:
        """Return whether the tests that fail all fail on the base, and are not the item's to mend.

        They are if its text names one, or if its own gate fails.
        """
        plan, on_base = self._state.plan, self._state.progress.base_failure
        changes = self.compare(receipt)
        if not (receipt.exit_code and on_base and changes and changes.has_only_old_failures):
            return False
        if plan.gate_is_task or not receipt.failed_tests.issubset(on_base.tests):
            return False
        text = "\n".join([item.title, item.description, *item.criteria])
        if any(is_named_in(text, name) for name in receipt.failed_tests):
            return False
        own_gates = (plan.criterion.of_gate(gate) for gate in plan.criterion.gates[1:])
        candidates = (replace(plan.candidate(receipt.commit), criterion=gate) for gate in own_gates)
        return all(self._ask_verifier(candidate, "the item's own gate").passed for candidate in candidates)

    def is_in_doubt(self, receipt: Receipt) -> bool:
        """Return whether the only tests that fail pass on the base, or are known to be flaky."""
        passing = (self._on_base.passed if self._on_base else frozenset()).union(self._state.plan.known_flaky)
        return bool(receipt.exit_code and receipt.failed_tests) and receipt.failed_tests <= passing

    def wait_for_base(self, claim: Claim, task: Task) -> Infra:
        """Keep the claim, to be verified once the base is green."""
        self._state.keep_claim_for(task_digest(task), claim)
        return Infra(Cause.BASE, claim.summary)

    def check_tree(self) -> Receipt:
        """Return a receipt for the present tree, which nobody has claimed. Each tree is verified once."""
        state = self._state
        self.finish_base_check()
        if state.tree not in self._receipts:
            commit = state.progress.checkpoint or state.plan.untouched
            ask = partial(self._ask_verifier, what=f"checkpoint {commit[:10]}")
            self._remember(self._check_work(commit, ask))
        receipt = self._receipts[state.tree]
        if receipt.passed:
            state.mark_green()
        return receipt

    def _remember_base(self, receipt: Receipt) -> None:
        plan = self._state.plan
        self._on_base = receipt.tests
        self._tests_of_base = receipt.passed_tests | receipt.failed_tests
        if plan.base_candidate == plan.candidate(plan.base):
            self._receipts[self._state.base_tree] = receipt

    def _remember(self, receipt: Receipt) -> Receipt:
        """Keep the present tree's latest receipt, and return it with any test that it shows to be flaky."""
        earlier = self._receipts.get(self._state.tree)
        if receipt.passed and earlier and earlier.verdict is Verdict.CHECK_FAILED:
            receipt = self._passed_after(earlier, receipt)
        self._receipts[self._state.tree] = receipt
        return receipt

    def _earlier_pass(self, commit: str) -> Receipt | None:
        """Return a receipt for a claim's commit, if the verifier has just passed its files on another."""
        state = self._state
        earlier = self._receipts.get(state.tree)
        if not (earlier and state.progress.checkpoint) or state.plan.is_clarifying:
            return None
        if receipt := earlier.for_commit(commit, time.time()):
            state.gate_event("green", "green on the claim: the gate has just passed on the same files")
        return receipt

    def _commit(self, summary: str, name: str) -> str:
        """Commit the present tree for a claim. A revision that has changed nothing adds no commit."""
        state, plan, mirror = self._state, self._state.plan, self._state.workspace.mirror
        ref = f"{plan.run_id}/claims/{name}"
        if parent := unchanged_parent(mirror, plan, state.tree):
            mirror.keep(parent, ref)
            return parent
        # On a branch of its own, this one commit has the earlier work too.
        summaries = [summary] if plan.revision else [*plan.summaries, summary]
        subject = fitted(plan.commit_pattern, self.subject) or self.subject
        message = commit_message(mirror, "commit_done", summaries, plan.notes, plan=plan, subject=subject)
        return mirror.commit(state.tree, plan.parents, state.sanitize(message), ref, plan.author)

    def _may_remove(self, test: TestOutcome) -> bool:
        """Return whether the approved tests no longer have this one, or the proposal lists its file."""
        plan, mirror = self._state.plan, self._state.workspace.mirror
        if plan.tests and test.file and test.file in plan.tests.paths:
            return short_name(test.name) not in mirror.text_of(plan.untouched, test.file)
        return bool(test.file and approved_for_change(plan)(test.file))

    def _passed_after(self, failure: Receipt, receipt: Receipt) -> Receipt:
        """Account for a pass on a tree that failed before. Only a test that the base has can be a flake."""
        failed = failure.failed_tests
        if failed and failed <= self._tests_of_base:
            return replace(receipt, flaky=tuple(sorted(failed.union(receipt.flaky))))
        if self._was_for_its_subject(failure, receipt):
            return receipt
        what = join_names(failed) if failed else "it"
        sentence = f"The gate is flaky: {what} failed on this very tree before it passed."
        self._state.warn(sentence, FindingKind.FLAKY_GATE)
        return receipt

    def _was_for_its_subject(self, failure: Receipt, success: Receipt) -> bool:
        """Return whether the gate has looked at a commit with another subject, and fails on it once more."""
        mirror = self._state.workspace.mirror
        subjects = {history.subject(mirror.path, each.commit) for each in (failure, success)}
        if failure.failed_tests or failure.holds_for_tree or len(subjects) == 1:
            return False
        with suppress(Interrupted, DispatcherError, OSError):  # the pass stands, whatever ends this run
            return not self._verify(self._state.plan.candidate(failure.commit)).passed
        return False

    def _check_work(self, commit: str, ask: Verify) -> Receipt:
        """Verify a tree of the engine's. A failure that is in doubt gets a second try."""
        plan = self._state.plan
        candidate = plan.candidate(commit)
        receipt = ask(candidate)
        return second_try(candidate, receipt, ask, plan.known_flaky) if self.is_in_doubt(receipt) else receipt

    def _ask_verifier(self, candidate: Candidate, what: str) -> Receipt:
        self._state.gate_event("verifying", f"verifying {what}")
        receipt = self._verify(candidate)
        self._log(receipt, what)
        return receipt

    def _log(self, receipt: Receipt, what: str, *, by_engine: bool = False) -> None:
        self._state.made_by_gate.update(receipt.by_products)
        status: GateStatus = "green" if receipt.passed else "red"
        self._state.gate_event(status, f"{status} on {what}: {receipt.reason}", by_engine=by_engine)


def unchanged_parent(mirror: Mirror, plan: RunPlan, tree: str) -> str | None:
    """Return the commit that a revision adds to, if the tree is still that commit's."""
    parent, *others = plan.parents
    adds_to_branch = plan.revision and not others and parent != plan.base
    return parent if adds_to_branch and mirror.tree(parent) == tree else None
