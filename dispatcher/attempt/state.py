"""The one owner of a run's progress. Each change has a method here, and is stored before it returns."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from dispatcher.attempt.sink import ProgressSink, Sink
from dispatcher.domain.budget import Spend
from dispatcher.domain.evidence import Claim, GateFailure, Receipt
from dispatcher.domain.finding import Finding, FindingKind
from dispatcher.domain.plan import RunPlan, Wording
from dispatcher.domain.progress import Critique, RunProgress
from dispatcher.domain.test_changes import TestChanges
from dispatcher.domain.text import strip_controls
from dispatcher.messages.transcript import Event, EventKind, GateStatus
from dispatcher.workspace.workspace import Workspace
from engines.contract import Usage


class AttemptState:
    def __init__(
        self, plan: RunPlan, workspace: Workspace, sink: ProgressSink, progress: RunProgress
    ) -> None:
        self.plan = plan
        self.workspace = workspace
        self.redact = workspace.redact
        self._sink = sink
        self.base_tree = workspace.mirror.tree(plan.untouched)  # approved tests are not the engine's work
        self.tree = workspace.mirror.tree(progress.checkpoint) if progress.checkpoint else self.base_tree
        self.made_by_gate: set[str] = set()  # files, on any tree that the verifier has had
        self.progress = progress
        self._checkpoints = {self.tree: progress.checkpoint} if progress.checkpoint else {}  # tree -> commit
        self._has_claim = False  # one is being verified, or has been accepted

    def sanitize(self, text: str) -> str:
        """Return text that is fit to store and show. Escapes go first, or one could split a secret in two."""
        return self.redact(strip_controls(text))

    def event(self, kind: EventKind, text: str) -> None:
        self._sink.event(Event(kind, self.sanitize(text)))

    def gate_event(self, status: GateStatus, text: str, *, by_engine: bool = False) -> None:
        self._sink.event(Event("gate", self.sanitize(text), status, by_engine))

    def warn(self, sentence: str, kind: FindingKind = FindingKind.RUN) -> None:
        """Add a warning, which is a reason to read the work before accepting it."""
        self.event("warning", sentence)
        self._update(warnings=(*self.progress.warnings, Finding(kind, self.sanitize(sentence))))

    def note(self, sentence: str) -> None:
        """Add a remark, once. Unlike a warning, it casts no doubt on the work."""
        if (note := Finding(FindingKind.RUN, sentence)) not in self.progress.notes:
            self.event("warning", sentence)
            self._update(notes=(*self.progress.notes, note))

    def checkpoint(self, tree: str) -> None:
        """Make this the present tree, and commit it. A claim on another tree no longer stands."""
        if tree == self.tree:
            return
        if tree != self.base_tree and tree not in self._checkpoints:
            self._checkpoints[tree] = self.commit_tree(tree)
            self.event("checkpoint", self._checkpoints[tree])
        self.tree = tree
        self._update(checkpoint=self._checkpoints.get(tree), open_claim=None)

    def commit_tree(self, tree: str, name: str | None = None) -> str:
        """Commit a tree on the base, under one of the run's private refs."""
        return self.workspace.mirror.checkpoint(tree, self.plan.base, self.plan.run_id, name)

    def mark_green(self) -> None:
        """Record that the verifier has passed on the present tree."""
        if self.progress.checkpoint:
            self._update(last_green=self.progress.checkpoint)

    def record_base_check(self, receipt: Receipt) -> None:
        self._update(base_green=receipt.passed, base_failure=GateFailure.of(receipt), acceptance_red=False)

    def record_acceptance_check(self, receipt: Receipt) -> None:
        passed = receipt.exit_code == 0
        self._update(
            base_green=self.progress.base_green and passed,
            acceptance_red=not passed,
            acceptance_green=passed,
            acceptance_failure=GateFailure.of(receipt),
        )

    def record_tests(self, tests: TestChanges | None) -> None:
        self._update(tests=tests)

    def record_spend(self, spend: Spend) -> None:
        self._update(spend=spend)

    def record_unpaid(self, request: Usage) -> None:
        self._update(unpaid=request)

    def record_critique(self, critique: Critique) -> None:
        self._update(review=critique)

    def record_ignored_files(self, commit: str) -> None:
        self._update(ignored_files=commit)

    def record_refused_hosts(self) -> None:
        refused = (*self.progress.refused_hosts, *map(self.sanitize, self.workspace.refused_hosts.since()))
        if (hosts := tuple(dict.fromkeys(refused))) != self.progress.refused_hosts:
            self._update(refused_hosts=hosts)

    def record_noticed(self, text: str) -> None:
        self._update(noticed=(*self.progress.noticed, text))
        self.event("note", f"Captured: {text}")

    def count_command(self, *, refused: bool) -> None:
        self._update(commands=self.progress.commands.with_command(refused=refused))

    def count_nudge(self) -> None:
        self._update(nudges=self.progress.nudges + 1)

    def record_nudge_answer(self, answer: str) -> None:
        self._update(nudge_statuses=(*self.progress.nudge_statuses, answer))

    def record_wording(self, wording: Wording) -> None:
        """Keep what came with a claim of done. A claim that is made again need not repeat it."""
        if (merged := wording.over(self.progress.wording)) != self.progress.wording:
            self._update(wording=merged)

    def count_refused_subject(self) -> None:
        self._update(claims=self.progress.claims.with_refusal(), open_claim=None)

    def defer_claim(self, claim: Claim) -> None:
        """Keep a claim that is not verified yet, so that it still counts if the run is interrupted."""
        self._update(open_claim=claim.summary)

    def keep_claim_for(self, task_digest: str, claim: Claim) -> None:
        """Keep a claim for a later run, which takes it up only if the task is still the same."""
        self._update(open_claim=claim.summary, claimed_task=task_digest)

    def drop_deferred_claim(self) -> None:
        if self.progress.open_claim:
            self._update(open_claim=None)

    @contextmanager
    def verifying(self, sink: Sink, claim: Claim, commit: str) -> Iterator[None]:
        """Hold the run in VERIFYING. An error voids the claim; otherwise call `record_verdict` next."""
        self._has_claim = True
        self._update(claims=self.progress.claims.with_proposal(), open_claim=claim.summary)
        try:
            sink.record_claim(self.progress, claim, commit)
            yield
        except BaseException:
            self._void_claim(sink)
            raise

    def record_verdict(self, sink: Sink, receipt: Receipt) -> None:
        """Count the verdict. After a pass the run stays in VERIFYING until its ending is stored."""
        self._update(claims=self.progress.claims.with_verdict(receipt), open_claim=None)
        if not receipt.passed:
            self._void_claim(sink)

    def _void_claim(self, sink: Sink) -> None:
        self._has_claim = False
        sink.void_claim(self.progress)

    def _update(self, **changes: Any) -> None:
        self.progress = replace(self.progress, **changes)
        if not self._has_claim:  # otherwise it is stored with the claim, its refusal or the run's ending
            self._sink.save_progress(self.progress)
