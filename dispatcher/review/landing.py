"""One try at moving the base: merge, verify the merged tree, then record the decision and move it."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from dispatcher.attempt.preflight import check_copies
from dispatcher.context import Context
from dispatcher.domain.decision import Decision, DecisionKind
from dispatcher.domain.evidence import AcceptanceTests, Candidate, Receipt
from dispatcher.domain.feedback import Feedback, FeedbackKind
from dispatcher.domain.item import Status
from dispatcher.domain.record import Dependency
from dispatcher.domain.text import clip, join_names
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.policy.constraints import ConstraintChecker
from dispatcher.policy.dependencies import is_closed_unmerged, transitive_dependencies
from dispatcher.repository import merges
from dispatcher.repository.authorship import identity
from dispatcher.repository.base_checkout import BaseCheckout
from dispatcher.repository.base_history import Presence, presence
from dispatcher.repository.branches import fast_forward
from dispatcher.repository.git import GitError, Rejected
from dispatcher.repository.mirror import Mirror
from dispatcher.repository.upstream import Upstream
from dispatcher.review.apply import apply_decision, is_in_base
from dispatcher.review.assessment import base_was_rewritten
from dispatcher.review.decide import (
    OPEN_STATUSES,
    DecisionOutcome,
    branches_by_part,
    branches_to_keep,
    decision_on,
)
from dispatcher.review.landing_commit import MessageOptions, is_claimed, landing_commit
from dispatcher.review.result import Result
from dispatcher.system.process import ShouldStop
from dispatcher.system.shell import combine_gates
from dispatcher.verifier import freeze_criterion
from dispatcher.worker.acceptance_tests import tests_changed_since
from dispatcher.worker.pull_requests import publish_pull_request
from dispatcher.worker.verification import verify_outside_run


class Refused(Exception):
    """The result cannot land. Its arguments are the reason, and then any details and advice."""


class Unmergeable(Refused):
    """It conflicts with the base, or fails the gate once merged. A run could put either right."""

    def __init__(self, reason: str, *details: str, feedback: Feedback) -> None:
        super().__init__(reason, *details)
        self.feedback = feedback


@dataclass(frozen=True)
class Landing:
    """One try at landing `work`, on the base as it was last fetched."""

    context: Context
    mirror: Mirror
    result: Result
    work: str
    stop: ShouldStop
    along: Sequence[Result] = ()  # results that `work` is stacked on, and that are accepted with it

    def land(self, constraints: ConstraintChecker, message_options: MessageOptions) -> DecisionOutcome | None:
        """Merge, verify and move the base. Raises `Refused` if the result cannot land.

        Return None if the base moved meanwhile, so that the merge has to be made and verified again.
        """
        tip = self._tip()
        self._refuse_unmerged_dependency(tip)
        self._refuse_removed_work()
        if checkout := BaseCheckout.find(self.mirror, self._base):
            checkout.check_idle()  # checked early too, so that nobody waits for the gate in vain
        merged = self._merge(tip, message_options)
        return self._record_and_move_base(self._verify(tip, merged, constraints))

    @property
    def _base(self) -> str:
        return self.result.record.plan.base_branch

    def _retry_command(self, flags: str = "") -> str:
        item_id = "ITEM" if self.result.as_mission else self.result.item.id
        return f"`dispatcher retry {item_id}{flags}`"

    def _resolve_advice(self) -> str:
        if self.result.as_mission:
            return (
                f"Put that right on the branch, or {self._retry_command()} for the item that has to change."
            )
        command = shlex.join(["dispatcher", "accept", "--resolve", self.result.item.id])
        return f"`{command}` has the engine put that right, and brings the result back for you to read."

    def _tip(self) -> str:
        project = self.mirror.project
        if self.mirror.is_result_branch(self._base) and self._base != project.base:
            advice = f"Set the project's base, and {self._retry_command(' --fresh')}."
            raise Refused(f"it was run on {self._base}, which is the branch of a result and no base", advice)
        if not (tip := self.mirror.branches().get(self._base)):
            raise UsageError(
                f"{project.repo} no longer has the branch {self._base}. Retry item {self.result.item.id}"
            )
        return tip

    def _refuse_unmerged_dependency(self, tip: str) -> None:
        """Refuse if the branch contains another item's unmerged work, which must not land unasked."""
        context, mirror, result = self.context, self.mirror, self.result
        missing = self._missing_dependencies(tip)
        if (missing or self.along) and result.stale_reason:
            raise Refused(result.stale_reason, f"{self._retry_command()} builds it again.")
        for other in self.along:
            if other.work and not mirror.contains(self.work, other.work):
                advice = f"{self._retry_command()} builds it again."
                raise Refused(f"it lacks some of the work of item {other.item.id}", advice)
        statuses = {part: context.tracker.get(part.item_id).status for part in reversed(missing)}
        waiting = [
            p.item_id
            for p, status in statuses.items()
            if status is not Status.DONE or is_closed_unmerged(context.ledger, mirror, tip, p)
        ]
        if not waiting:
            return
        together = shlex.join(["dispatcher", "accept", *waiting, *(r.item.id for r in (*self.along, result))])
        is_open = all(status in OPEN_STATUSES for part, status in statuses.items() if part.item_id in waiting)
        advice = (
            f"`{together}` takes them in order."
            if is_open
            else "Move that back to review, and accept it first."
        )
        raise Refused(f"it is stacked on item {join_names(waiting)}, which is not merged yet", advice)

    def _refuse_removed_work(self) -> None:
        """Refuse if landing would bring back work that was taken off the base, or reverted there."""
        result, base = self.result, self._base
        if base_was_rewritten(self.mirror, result, self.work):
            advice = f"{self._retry_command()} carries its own changes over to {base} as it is now."
            raise Refused(f"it would bring back commits that have been taken off {base}", advice)
        if result.presence is Presence.REVERTED:
            closing = shlex.join(["dispatcher", "move", result.item.id, "done"])
            advice = (
                f"{self._retry_command()} starts it again from {base}, and `{closing}` closes it as it is."
            )
            raise Refused(f"it has been merged into {base} before, and reverted there", advice)
        if result.reverted_parts:
            reverted = join_names(result.reverted_parts)
            reason = f"item {reverted} has been merged into {base} before, and reverted there"
            raise Refused(reason, "Decide on its items one by one.")

    def _merge(self, tip: str, message_options: MessageOptions) -> str:
        """Return the commit that the base would move to."""
        mirror, work, plan = self.mirror, self.work, self.result.record.plan
        already_landed = self._already_landed(tip)
        merge = (
            merges.rebase_tree(mirror, work, tip, already_landed)
            if already_landed
            else merges.merge(mirror, tip, work)
        )
        if not merge.is_clean:
            reason = f"it conflicts with {self._base} in {join_names(merge.conflicts)}"
            raise Unmergeable(
                reason, self._resolve_advice(), feedback=Feedback(FeedbackKind.CONFLICT, reason)
            )
        if merge.tree != mirror.tree(tip):
            results = *self.along, self.result
            return landing_commit(mirror, results, work, tip, merge.tree, already_landed, message_options)
        if presence(mirror, plan.base, work, tip, plan.run_id) is not Presence.PRESENT:
            reason = f"merging it would change nothing, and yet {self._base} does not have its change"
            raise Refused(reason, f"{self._retry_command(' --fresh')} does the work again.")
        return tip  # the base has the change already, but the item's own gate has yet to say so

    def _already_landed(self, tip: str) -> list[str]:
        """Return the commits beneath the work whose changes must not be applied again."""
        ledger, mirror = self.context.ledger, self.mirror
        if not self.along:
            return self.result.commits_landed_in_other_form(ledger, mirror, self.work, tip)
        return [part.commit for part in self._missing_dependencies(tip)]

    def _missing_dependencies(self, tip: str) -> list[Dependency]:
        """Return what the work is built on that neither is in the base as it is, nor lands with it."""
        accepted = {other.item.id for other in self.along}
        parts = transitive_dependencies(self.context.ledger, self.result.record.plan)
        return [p for p in parts if p.item_id not in accepted and not self.mirror.contains(tip, p.commit)]

    def _verify(self, tip: str, merged: str, constraints: ConstraintChecker) -> Receipt:
        """Run the gate on the merged commit, and return its receipt. Raises `Refused` if it does not pass."""
        check_copies(self.mirror, tip)
        record = self.result.record
        # Unfinished work may still have its markers.
        conflicts = () if record.is_done else record.plan.criterion.conflicts
        item = self.result.item
        if self.along:
            item = replace(item, gate=combine_gates([*(other.item.gate for other in self.along), item.gate]))
        criterion = freeze_criterion(
            self.mirror,
            tip,
            item,
            keeps_files=constraints.keeps_files,
            conflicts=conflicts,
            tests=self._pinned_tests(),
        )
        candidate = Candidate(tip, merged, criterion, self._base)
        receipt = verify_outside_run(
            self.context.local_executor, self.mirror, self.result.record.plan.run_id, candidate, self.stop
        )
        if not receipt.passed:
            reason = f"merged with {self._base}, {receipt.reason}"
            check = f"the gate, once the work was merged with {self._base}"
            feedback = Feedback(
                FeedbackKind.FAILED_CHECK, f"{receipt.reason}\n{receipt.output}", source=check
            )
            raise Unmergeable(
                reason, clip(receipt.output.strip(), 2000), self._resolve_advice(), feedback=feedback
            )
        return receipt

    def _pinned_tests(self) -> list[AcceptanceTests]:
        """Return the approved tests that must land as they are. One that a person changed need not."""
        result = self.result
        amended = (
            tests_changed_since(self.mirror, result.record, self.work) if self.work == result.work else []
        )
        return [
            replace(tests, unpinned=(*tests.unpinned, *amended))
            for each in (*self.along, result)
            for tests in each.acceptance_tests
        ]

    def _record_and_move_base(self, receipt: Receipt) -> DecisionOutcome | None:
        """Store the decision, move the base, and close the item."""
        context, mirror, result, stop = self.context, self.mirror, self.result, self.stop
        parts: list[tuple[Result, dict[str, str]]] = []
        kept: dict[str, str] = {}
        for whole in (*self.along, result):
            part_branches = branches_by_part(mirror, whole)
            parts += zip(whole.parts_to_decide, part_branches, strict=True)
            kept |= branches_to_keep(mirror, whole, part_branches, self.work)
        decisions_to_apply = [
            decision_on(
                context.ledger,
                part.item,
                DecisionKind.ACCEPTED,
                Status.DONE,
                commit=self.work,
                claimant="engine" if is_claimed(result, self.work) else "maintainer",
                receipt=receipt,
                branches={name: at for name, at in branches.items() if name not in kept},
            )
            for part, branches in parts
        ]
        numbers = [context.ledger.decisions.intend(each) for each in decisions_to_apply]
        decision = decisions_to_apply[-1]
        try:
            if receipt.commit != receipt.base:
                fast_forward(mirror, self._base, receipt.base, receipt.commit, stop)
        except GitError as error:
            if not self._base_moved_anyway(decision, error):
                for number in numbers:
                    context.ledger.decisions.mark_void(number)
                mirror.fetch(stop)
                if mirror.branches().get(self._base) != receipt.base:
                    return None  # someone else has moved it
                return self._handle_failed_move(error)
        summary = f"{self._base} is at {receipt.commit[:10]}, and the gate passed on it"
        details = [*self._remarks(), *kept.values()]
        try:
            for number, each in zip(numbers, decisions_to_apply, strict=True):
                details += apply_decision(context, number, each, stop)
        except DispatcherError as error:
            details.append(f"The next `dispatcher review` will tidy up: {error}")
        return DecisionOutcome(
            result.item.id, f"Item {result.item.id} is accepted: {summary}.", decision, details
        )

    def _remarks(self) -> Iterator[str]:
        """Yield what the maintainer may not know of what has landed, and where."""
        result, green = self.result, self.result.green_tree
        if green and green.commit == self.work:
            paths = join_names([file.path for file in green.files])
            yield f"It is the last green tree, which changes {paths}."
        warnings = green.warnings if green and green.commit == self.work else result.concerns
        yield from (f"! {warning}" for warning in warnings)
        if not identity(self.mirror):
            yield "Your git has no user.name and user.email, so the commits are by dispatcher@localhost."
        if upstream := Upstream.of(self.mirror, self._base):
            push = f"`git push {upstream.remote} {self._base}` sends it."
            if upstream.lag(self.stop):
                push = f"It lacks commits from there, so pull first. Then {push}"
            moved = f"Only the local branch {self._base} has moved, and nothing was pushed to {upstream}."
            yield f"{moved} {push}"

    def _base_moved_anyway(self, decision: Decision, error: GitError) -> bool:
        """Return whether the base has the commit, although git reported an error in moving it."""
        try:
            return is_in_base(self.context, decision, self.stop)
        except GitError:
            raise DispatcherError(
                f"it is not known whether the base moved: {error}. The next `dispatcher review` will look"
            ) from None

    def _handle_failed_move(self, error: GitError) -> DecisionOutcome:
        """Open a pull request if the base is protected and the project allows one. Otherwise raise."""
        record = self.result.record
        project = self.mirror.project
        item_id = self.result.item.id
        base = self._base
        if not isinstance(error, Rejected):
            raise error
        may_propose = (
            project.pull_requests
            and not ConstraintChecker.for_run(self.context, record).why_pull_request_denied()
        )
        if may_propose and record.branch and self.work == self.result.work:
            address = publish_pull_request(self.context, record, draft=False)
            message = f"Item {item_id} passes when merged, but {base} is protected. Merge it at {address}"
            return DecisionOutcome(item_id, message, pull_request=address)
        advice = f"Merge {record.branch} the way that {base} allows; `dispatcher review` will notice."
        raise Refused(
            f"it passes when merged, but the repository would not let {base} be moved", str(error), advice
        )
