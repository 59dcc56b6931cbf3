"""One result on its way to the base: what refuses it, how it is merged, and what it has to pass."""

import shlex
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from dispatcher.attempt.preflight import check_copies
from dispatcher.context import Context
from dispatcher.decisions.decide import OPEN_STATUSES, DecisionOutcome
from dispatcher.domain.evidence import AcceptanceTests, Criterion
from dispatcher.domain.feedback import Feedback, FeedbackKind
from dispatcher.domain.finding import FindingKind
from dispatcher.domain.flakes import own_tests_of
from dispatcher.domain.item import Status
from dispatcher.domain.plan import Dependency
from dispatcher.domain.text import clip, join_names
from dispatcher.errors import UsageError
from dispatcher.merge_queue.item_edits import edits_for
from dispatcher.merge_queue.landing_commit import MessageOptions, landing_commit
from dispatcher.policy.constraints import ConstraintChecker
from dispatcher.policy.dependencies import is_closed_unmerged, is_merged_by_decision, transitive_dependencies
from dispatcher.repository import merges
from dispatcher.repository.authorship import Maintainer, NotSigned
from dispatcher.repository.base_history import Presence, presence
from dispatcher.repository.mirror import Mirror
from dispatcher.repository.unexplained_changes import unexplained_paths
from dispatcher.results.assessment import base_was_rewritten
from dispatcher.results.result import Result
from dispatcher.system.shell import combine_gates
from dispatcher.verifier import freeze_criterion
from dispatcher.worker.acceptance_tests import tests_changed_since


class Refused(Exception):
    """The result cannot land. Its arguments are the reason, and then any details."""

    def __init__(self, reason: str, *details: str, advice: str | None = None) -> None:
        super().__init__(reason, *details)
        self.advice = advice

    def outcome(self, item_id: str) -> DecisionOutcome:
        reason, *details = self.args
        message = f"Item {item_id} was not accepted, and nothing has changed: {reason}."
        return DecisionOutcome(
            item_id, message, details=[detail for detail in details if detail], advice=self.advice
        )


class Unmergeable(Refused):
    """It conflicts with the base, or fails the gate once merged. A run could put either right."""

    def __init__(
        self,
        reason: str,
        output: str = "",
        *,
        advice: str,
        feedback: Feedback,
        fails_with: Sequence[str] = (),
    ) -> None:
        super().__init__(reason, clip(output.strip(), 2000), advice=advice)
        self.output = output
        self.feedback = feedback
        self.fails_with = fails_with


class Unsigned(Refused):
    """The maintainer's git could not sign its commit. Another try would only prompt again."""


@dataclass(frozen=True)
class MergedTree:
    """A result's work merged onto `tip`, before it is made a commit."""

    tip: str
    tree: str
    already_landed: Sequence[str]  # the commits beneath the work whose changes were left out


@dataclass(frozen=True)
class Landing:
    """A result whose commit `work` is to land, going by the mirror as it was last fetched."""

    context: Context
    mirror: Mirror
    result: Result
    work: str
    constraints: ConstraintChecker
    message_options: MessageOptions
    along: Sequence[Result] = ()  # results that `work` is stacked on, and that are accepted with it

    @property
    def base(self) -> str:
        return self.result.record.plan.base_branch

    @cached_property
    def item_ids(self) -> frozenset[str]:
        """The items that it closes."""
        wholes = *self.along, self.result
        return frozenset(part.item.id for whole in wholes for part in whole.parts_to_decide)

    @cached_property
    def paths(self) -> frozenset[str]:
        """The paths that its work changes."""
        wholes = *self.along, self.result
        files = [file for whole in wholes for file in whole.files]
        if (green := self.result.standing.green_tree) and green.commit == self.work:
            files = list(green.files)
        return frozenset(path for file in files for path in (file.path, file.renamed_from) if path)

    @cached_property
    def own_tests(self) -> frozenset[str]:
        """The tests that its work adds or fixes."""
        wholes = *self.along, self.result
        return own_tests_of(part.record for whole in wholes for part in whole.parts_to_decide)

    @property
    def in_base_since(self) -> str | None:
        """The commit at which the base gained all that would land, if it has."""
        is_all = self.work == self.result.commit and not self.along
        return self.result.standing.in_base_since if is_all else None

    def builds_on(self, other: "Landing") -> bool:
        return any(part.item_id in other.item_ids for part in self._dependencies)

    def check_base(self) -> None:
        """Raise unless the branch that it was run on exists, and is a base."""
        project = self.mirror.project
        if self.mirror.is_result_branch(self.base) and self.base != project.base:
            advice = f"Set the project's base, and {self.retry_command(' --fresh')}."
            raise Refused(
                f"it was run on {self.base}, which is the branch of a result and no base", advice=advice
            )
        if self.base not in self.mirror.branches():
            raise UsageError(
                f"{project.base_repo} no longer has the branch {self.base}. Retry item {self.result.item.id}"
            )

    def merge(self, tip: str, ahead: Collection[str], changed_ahead: Collection[str]) -> MergedTree:
        """Merge the work onto `tip`. Raises `Refused` if it cannot land there.

        `tip` is the base with the items `ahead` merged in, which have changed the paths `changed_ahead`.
        """
        mirror, work, plan = self.mirror, self.work, self.result.record.plan
        self._refuse_unmerged_dependency(tip, ahead)
        is_reverted = self._is_reverted(tip, changed_ahead)
        if self.in_base_since and not is_reverted:  # a merge would conflict with any later edit of its lines
            return MergedTree(tip, mirror.tree(tip), already_landed=())
        self._refuse_removed_work(is_reverted)
        already_landed = self._already_landed(tip)
        merge = (
            merges.rebase_tree(mirror, work, tip, already_landed)
            if already_landed
            else merges.merge(mirror, tip, work)
        )
        if not merge.is_clean:
            reason = f"it conflicts with {self.base} in {join_names(merge.conflicts)}"
            raise Unmergeable(
                reason, advice=self._resolve_advice(), feedback=Feedback(FeedbackKind.CONFLICT, reason)
            )
        changes_nothing = merge.tree == mirror.tree(tip)
        if changes_nothing and presence(mirror, plan.base, work, tip, plan.run_id) is not Presence.PRESENT:
            reason = f"merging it would change nothing, and yet {self.base} does not have its change"
            raise Refused(reason, advice=f"{self.retry_command(' --fresh')} does the work again.")
        return MergedTree(tip, merge.tree, already_landed)

    def commit(self, merged: MergedTree, maintainer: Maintainer) -> str:
        """Return the commit that the base would move to."""
        if merged.tree == self.mirror.tree(merged.tip):
            return merged.tip  # the base has the change already, but the item's own gate has yet to say so
        try:
            return landing_commit(
                self.mirror,
                maintainer,
                (*self.along, self.result),
                self.work,
                merged.tip,
                merged.tree,
                merged.already_landed,
                self.message_options,
            )
        except NotSigned as error:
            raise Unsigned("commit.gpgSign is on, and your git could not sign", str(error)) from None

    def check_changes(self, tip: str, commit: str) -> None:
        """Raise `Refused` unless an engine or a person has made, for its items, each change that would land.

        This is the last check, and it trusts nothing about how the branch or the merge came about.
        """
        edits = edits_for(self.mirror, self.result, self.work, tip)
        for other in self.along:
            edits |= edits_for(self.mirror, other, other.commit or self.work, tip)
        if paths := unexplained_paths(self.mirror, tip, commit, edits):
            raise Refused(
                f"it would change {join_names(paths)} in a way that no engine or person did for it",
                advice=f"{self.retry_command(' --fresh')} does the work again, on {self.base}.",
            )

    def criterion(self, tip: str) -> Criterion:
        """Return what it has to pass once it is merged onto `tip`."""
        check_copies(self.mirror, tip)
        record = self.result.record
        # Unfinished work may still have its markers.
        conflicts = () if record.is_done else record.plan.criterion.conflicts
        item = self.result.item
        if self.along:
            item = replace(item, gate=combine_gates([*(other.item.gate for other in self.along), item.gate]))
        return freeze_criterion(
            self.mirror,
            tip,
            item,
            keeps_files=self.constraints.keeps_files,
            mission_domains=self.constraints.mission_domains,
            conflicts=conflicts,
            tests=self._pinned_tests(),
        )

    def failed_check(self, finding: str, output: str = "", fails_with: Sequence[str] = ()) -> Unmergeable:
        """Return the refusal for what the verifier found on the merged tree."""
        reason = f"merged with {self.base}, {finding}"
        if fails_with:
            reason += f". It fails together with item {join_names(fails_with)}"
        check = f"the gate, once the work was merged with {self.base}"
        feedback = Feedback(FeedbackKind.FAILED_CHECK, f"{finding}\n{output}", source=check)
        return Unmergeable(
            reason, output, advice=self._resolve_advice(), feedback=feedback, fails_with=fails_with
        )

    def remarks(self) -> Iterator[str]:
        """Yield what the maintainer may not know of the work that has landed."""
        result, green = self.result, self.result.standing.green_tree
        if green and green.commit == self.work:
            paths = join_names([file.path for file in green.files])
            yield f"It is the last green tree, which changes {paths}."
        warnings = green.warnings if green and green.commit == self.work else result.judgement.concerns
        yield from (f"! {warning}" for warning in warnings)

    def retry_command(self, flags: str = "") -> str:
        item_id = "ITEM" if self.result.as_mission else self.result.item.id
        return f"`dispatcher retry {item_id}{flags}`"

    def _resolve_advice(self) -> str:
        if self.result.as_mission:
            return f"Put that right on the branch, or {self.retry_command()} for the item that has to change."
        if self.result.record.preferred:
            return f"Put that right on {self.result.record.branch}, or take the chosen candidate."
        command = shlex.join(["dispatcher", "accept", "--resolve", self.result.item.id])
        return f"`{command}` has the engine put that right, and brings the result back for you to read."

    def _refuse_unmerged_dependency(self, tip: str, ahead: Collection[str]) -> None:
        """Refuse if the branch contains another item's unmerged work, which must not land unasked."""
        context, mirror, result = self.context, self.mirror, self.result
        missing = self._missing_dependencies(tip)
        if (missing or self.along) and result.standing.stale_reason:
            raise Refused(result.standing.stale_reason, advice=f"{self.retry_command()} builds it again.")
        for other in self.along:
            if other.commit and not mirror.contains(self.work, other.commit):
                advice = f"{self.retry_command()} builds it again."
                raise Refused(f"it lacks some of the work of item {other.item.id}", advice=advice)
        if not result.as_mission:  # a mission learns from the ledger what has landed, so it has to wait
            missing = [part for part in missing if part.item_id not in ahead]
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
        reason = f"it is stacked on item {join_names(waiting)}, which is not merged yet"
        if is_open:
            raise Refused(reason, advice=f"`{together}` takes them in order.")
        raise Refused(reason, "Move that back to review, and accept it first.")

    def _is_reverted(self, tip: str, changed_ahead: Collection[str]) -> bool:
        """Return whether its change has been reverted on the base, or by a result that is ahead of it."""
        plan = self.result.record.plan
        if self.result.work and self.result.work.presence is Presence.REVERTED:
            return True
        if self.paths.isdisjoint(changed_ahead):
            return False
        return presence(self.mirror, plan.base, self.work, tip, plan.run_id) is Presence.REVERTED

    def _refuse_removed_work(self, is_reverted: bool) -> None:
        """Refuse if landing would bring back work that was taken off the base, or reverted there."""
        result, base = self.result, self.base
        if base_was_rewritten(self.mirror, result, self.work):
            advice = f"{self.retry_command()} carries its own changes over to {base} as it is now."
            raise Refused(f"it would bring back commits that have been taken off {base}", advice=advice)
        if is_reverted:
            closing = shlex.join(["dispatcher", "move", result.item.id, "done"])
            advice = (
                f"{self.retry_command()} starts it again from {base}, and `{closing}` closes it as it is."
            )
            raise Refused(f"it has been merged into {base} before, and reverted there", advice=advice)
        if parts := next((w.place for w in result.warnings if w.kind is FindingKind.PART_REVERTED), ()):
            reason = f"item {join_names(parts)} has been merged into {base} before, and reverted there"
            raise Refused(reason, "Decide on its items one by one.")

    def _already_landed(self, tip: str) -> list[str]:
        """Return the commits beneath the work whose changes must not be applied again.

        They were signed, amended or squashed when they landed, or have been taken out again.
        """
        mirror, plan = self.mirror, self.result.record.plan
        if self.along:
            return [part.commit for part in self._missing_dependencies(tip)]
        if merged := self.result.merged:
            parts = (*merged.parts, *plan.foundations)
            landed = (part for part in parts if is_merged_by_decision(self.context.ledger, part))
            return [part.commit for part in landed if not mirror.contains(tip, part.commit)]
        is_missing = any(not mirror.contains(tip, dependency.commit) for dependency in plan.foundations)
        return [plan.base] if is_missing and mirror.contains(self.work, plan.base) else []

    def _missing_dependencies(self, tip: str) -> list[Dependency]:
        """Return what the work is built on that neither is in the base as it is, nor lands with it."""
        accepted = {other.item.id for other in self.along}
        parts = (part for part in self._dependencies if part.item_id not in accepted)
        return [part for part in parts if not self.mirror.contains(tip, part.commit)]

    @cached_property
    def _dependencies(self) -> list[Dependency]:
        return transitive_dependencies(self.context.ledger, self.result.record.plan)

    def _pinned_tests(self) -> list[AcceptanceTests]:
        """Return the approved tests that must land as they are. One that a person changed need not."""
        result = self.result
        amended = (
            tests_changed_since(self.mirror, result.record, self.work) if self.work == result.commit else []
        )
        return [
            replace(tests, unpinned=(*tests.unpinned, *amended))
            for whole in (*self.along, result)
            for part in whole.parts_to_decide
            if (tests := part.record.plan.tests)
        ]
