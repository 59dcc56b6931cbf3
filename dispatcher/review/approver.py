"""Applying a proven proposal to its item, and adding any others that it proposes.

Each step can be repeated, and the decision is stored last. So approving again finishes after a crash.
"""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import replace

from dispatcher.context import Context
from dispatcher.domain.decision import DecisionKind
from dispatcher.domain.evidence import AcceptanceTests, Receipt
from dispatcher.domain.item import Comment, Item, Status, Task
from dispatcher.domain.proposal import Approval, HeldByLedger
from dispatcher.domain.text import join_names
from dispatcher.errors import UsageError
from dispatcher.messages.render import render
from dispatcher.missions import commands as missions
from dispatcher.review.apply import apply_decision
from dispatcher.review.decide import DecisionOutcome, decision_on
from dispatcher.review.proposal_result import ProposalResult
from dispatcher.system.process import ShouldStop
from dispatcher.task_files import write_body
from dispatcher.verifier.proposal import commit_tests
from dispatcher.worker.acceptance_tests import store_approval


class Approver:
    """Applies one proven proposal. The item itself becomes the proposal's last, and any others are new."""

    def __init__(
        self, context: Context, result: ProposalResult, proof: Receipt, by: str | None, stop: ShouldStop
    ) -> None:
        assert result.proposal and result.candidate
        self._context = context
        self._result = result
        self._proposal = result.proposal
        self._candidate = result.candidate
        self._proof = proof
        self._by = by
        self._stop = stop
        self._mirror = context.mirror_for(result.record)

    def approve(self) -> DecisionOutcome:
        context, item = self._context, self._result.item
        if (project := context.config.project_for(item)) != self._mirror.name:
            raise UsageError(
                f"item {item.id} was clarified for project {self._mirror.name}, not {project}. Retry it"
            )
        others: list[str] = []
        for place in range(len(self._proposal.items) - 1):
            others.append(self._add_item(place, others))
        remarks = self._rewrite_item(others)
        mission_id = self._join_mission([*others, item.id]) if others else None
        for other in others:
            if context.tracker.get(other).status is Status.INBOX:
                context.tracker.move(other, Status.READY)
        decision = decision_on(context.ledger, item, DecisionKind.APPROVED, Status.READY, fresh=True)
        decision = replace(decision, by=self._by)
        apply_decision(context, context.ledger.decisions.intend(decision), decision, self._stop)
        if not mission_id:
            advice = f"`dispatcher run {item.id}` runs it now, or `dispatcher work` in turn."
            message = f"Item {item.id} is approved. {advice}"
            return DecisionOutcome(item.id, message, decision, remarks)
        missions.reconcile_now(context, missions.require(context.ledger, mission_id), self._stop)
        message = (
            f"Item {item.id} is approved as mission {mission_id}, with item {join_names(others)} before it. "
            "`dispatcher work` runs them in order."
        )
        return DecisionOutcome(item.id, message, decision, remarks)

    def _approval(self, place: int, item_id: str, earlier_ids: Sequence[str]) -> Approval:
        proposed, plan = self._proposal.items[place], self._result.record.plan
        tests = None
        if proposed.task.gate:
            commit = commit_tests(self._mirror, self._candidate, proposed.tests, plan.run_id)
            failure = None if self._proposal.items[1:] else self._proof.output
            tests = AcceptanceTests(plan.base, commit, proposed.tests, self._by, failure)
        return Approval(
            item_id=item_id,
            source=self._candidate.commit,
            place=place,
            at=time.time(),
            proposed=proposed.task,
            own_gate=self._result.own_gate if item_id == self._result.item.id else None,
            gate=self._result.gates[place],
            tests=tests,
            after=tuple(earlier_ids[earlier] for earlier in proposed.after),
        )

    def _add_item(self, place: int, earlier_ids: Sequence[str]) -> str:
        """Create one of the other items in the inbox, unless an earlier try has. Return its id."""
        ledger, tracker, item = self._context.ledger, self._context.tracker, self._result.item
        if made := ledger.proposals.approvals_from(self._candidate.commit).get(place):
            return made.item_id
        approval = self._approval(place, "", earlier_ids)
        task = replace(approval.proposed, project=item.project, lane=item.wanted_lane, priority=item.priority)
        unrecorded = (
            other.id
            for other in tracker.items(Status.INBOX)
            if other.title == task.title
            and other.id != item.id
            and other.created_at >= int(self._result.ending.at)
            and not (ledger.runs.latest(other.id) or ledger.proposals.approval_of(other.id))
        )
        item_id = next(unrecorded, None) or tracker.capture(task, approval.after or _blockers(item))
        self._store(replace(approval, item_id=item_id))
        return item_id

    def _rewrite_item(self, others: Sequence[str]) -> list[str]:
        """Give the item its proposal, in the tracker as far as that can be done. Return any remark."""
        tracker, item = self._context.tracker, self._result.item
        approval = self._approval(len(others), item.id, others)
        task = approval.applied_to(self._own_task())
        after = list(dict.fromkeys([*_blockers(item), *others]))
        self._store(approval)  # first, since it remembers the gate that the update replaces
        with contextlib.suppress(UsageError):
            tracker.update(item.id, task, after)
            return []
        try:
            tracker.update(item.id, replace(task, gate=None), after)
            approval = replace(approval, held=HeldByLedger.GATE)
        except UsageError:
            approval = replace(approval, held=HeldByLedger.TASK)
        self._store(approval)
        text = render("approval", approval=approval, task=task, body=write_body(task))
        tracker.comment(item.id, Comment(text, "approved-proposal"))
        return [f"The tracker could not take the {approval.held}, so the ledger has it. A comment shows it."]

    def _own_task(self) -> Task:
        """Return the item's task, without what an earlier proposal for it has added."""
        task = self._result.item.task
        if not (earlier := self._context.ledger.proposals.approval_of(self._result.item.id)):
            return task
        old = earlier.proposed

        def without(entries: Sequence[str], added: Sequence[str]) -> tuple[str, ...]:
            return tuple(entry for entry in entries if entry not in added)

        return replace(
            task,
            title=self._proposal.items[-1].task.title if task.title == old.title else task.title,
            description=task.description.removeprefix(old.description).strip(),
            criteria=without(task.criteria, old.criteria),
            files=without(task.files, old.files),
            scope_out=without(task.scope_out, old.scope_out),
        )

    def _join_mission(self, item_ids: Sequence[str]) -> str:
        context = self._context
        members = missions.ContractEdit(members=dict.fromkeys(item_ids, True))
        mission = context.ledger.missions.of_item(self._result.item.id)
        if mission and not mission.is_final:
            return missions.amend(context, mission.id, members).id
        return missions.create(context, self._proposal.title, members).id

    def _store(self, approval: Approval) -> None:
        store_approval(self._context.ledger, self._mirror, approval)


def _blockers(item: Item) -> list[str]:
    return [blocker.id for blocker in item.blockers]
