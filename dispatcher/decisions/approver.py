"""Applying a proven proposal to its item, and adding any others that it proposes.

Each step can be repeated, and the decision is stored last. So approving again finishes after a crash.
"""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import replace

from dispatcher.context import Context
from dispatcher.decisions.decide import DecisionOutcome, decision_on
from dispatcher.domain.decision import DecisionKind
from dispatcher.domain.evidence import AcceptanceTests
from dispatcher.domain.item import Comment, Item, Status, Task
from dispatcher.domain.noticed import is_noticed
from dispatcher.domain.proposal import Approval, HeldByLedger
from dispatcher.domain.text import join_names
from dispatcher.errors import UsageError
from dispatcher.messages.render import render
from dispatcher.missions import commands as missions
from dispatcher.results.proposal_result import ProposalResult
from dispatcher.system.process import ShouldStop
from dispatcher.task_files import write_body
from dispatcher.trackers.contract import Unsupported
from dispatcher.verifier.proposal import commit_tests
from dispatcher.worker.acceptance_tests import store_approval
from dispatcher.worker.apply import apply_decision


class Approver:
    """Applies one proven proposal. The item itself becomes the proposal's last, and any others are new."""

    def __init__(self, context: Context, result: ProposalResult, by: str | None, stop: ShouldStop) -> None:
        assert result.proposal and result.candidate
        self._context = context
        self._result = result
        self._proposal = result.proposal
        self._candidate = result.candidate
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
        decision = decision_on(context, item, DecisionKind.APPROVED, Status.READY, fresh=True)
        decision = replace(decision, by=self._by)
        apply_decision(context, context.ledger.decisions.intend(decision), decision, self._stop)
        if not mission_id:
            advice = f"`dispatcher run {item.id}` runs it now, or `dispatcher work` in turn."
            message = f"Item {item.id} is approved. {advice}"
            return DecisionOutcome(item.id, message, decision, remarks)
        missions.reconcile_now(context, missions.require(context.ledger, mission_id), self._stop)
        noun = "items" if others[1:] else "item"
        message = (
            f"Item {item.id} is approved as mission {mission_id}, after {noun} {join_names(others)}. "
            "`dispatcher work` runs them in order."
        )
        return DecisionOutcome(item.id, message, decision, remarks)

    def _approval(self, place: int, item_id: str, own: Task, earlier_ids: Sequence[str]) -> Approval:
        proposed, plan = self._proposal.items[place], self._result.record.plan
        tests = held_back_commit = None
        if proposed.task.gate:
            commit = commit_tests(self._mirror, self._candidate, proposed.tests, plan.run_id)
            tests = AcceptanceTests(
                plan.base,
                commit,
                proposed.tests,
                self._by,
                held_back=proposed.held_back,
                is_refactor=proposed.is_refactor,
            )
        if proposed.held_back:
            held_back_commit = commit_tests(self._mirror, self._candidate, proposed.held_back, plan.run_id)
        return Approval(
            item_id=item_id,
            run_id=plan.run_id,
            place=place,
            at=time.time(),
            proposed=proposed.task,
            own=own,
            gate=self._result.gates[place],
            tests=tests,
            held_back_commit=held_back_commit,
            after=tuple(earlier_ids[earlier] for earlier in proposed.after),
        )

    def _add_item(self, place: int, earlier_ids: Sequence[str]) -> str:
        """Create one of the other items in the inbox, and return its id.

        It has the words and limits of the item that it is split from. The criteria and gate stay there.
        """
        tracker, item = self._context.tracker, self._result.item
        own = replace(self._result.own, criteria=(), files=(), gate=None, labels=(), lane=item.wanted_lane)
        if "due" not in tracker.keeps:  # it may show one that it cannot set
            own = replace(own, due=None)
        approval = self._approval(place, "", own, earlier_ids)
        task, after = approval.applied_to(own), approval.after or _blockers(item)
        if item_id := self._made_by_earlier_try(place, task.title):
            with contextlib.suppress(Unsupported):
                tracker.update(item_id, task, after)  # the proposal may have been edited since
        else:
            item_id = tracker.capture(task, after)
        self._store(replace(approval, item_id=item_id))
        return item_id

    def _made_by_earlier_try(self, place: int, title: str) -> str | None:
        """Look in the ledger, and then in the tracker, in case the reply that named the item was lost."""
        ledger, item = self._context.ledger, self._result.item
        for approval in ledger.proposals.approvals_from(self._result.record.plan.run_id):
            if approval.place == place and approval.item_id != item.id:
                return approval.item_id
        for other in self._context.tracker.items(Status.INBOX):
            is_unused = not (ledger.runs.latest(other.id) or ledger.proposals.approval_of(other.id))
            is_new = other.created_at >= int(self._result.ending.at)
            if other.title == title and is_new and is_unused and not is_noticed(other):
                return other.id
        return None

    def _rewrite_item(self, others: Sequence[str]) -> list[str]:
        """Give the item its proposal, in the tracker as far as that can be done. Return any remark."""
        tracker, item = self._context.tracker, self._result.item
        approval = self._approval(len(others), item.id, self._result.own, others)
        task = approval.applied_to(approval.own)
        after = list(dict.fromkeys([*_blockers(item), *others]))
        self._store(approval)  # first, since it remembers the text that the update replaces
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
