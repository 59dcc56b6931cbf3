"""`approve`, by a person or under `clarify = "auto"`."""

import contextlib
import getpass
from dataclasses import replace

from loguru import logger

from dispatcher.context import Context, ItemUnavailable
from dispatcher.decisions.approve_setup import approve_setup
from dispatcher.decisions.approver import Approver
from dispatcher.decisions.decide import OPEN_STATUSES, DecisionOutcome, lock_for_decision
from dispatcher.decisions.seen import Seen
from dispatcher.decisions.unapproved_gates import approve_gate
from dispatcher.domain.evidence import Receipt
from dispatcher.domain.item import Item, Status
from dispatcher.domain.record import RunRecord
from dispatcher.domain.text import clip
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.policy.clarifying import unapproved_run
from dispatcher.results.inbox import ended_runs
from dispatcher.results.proposal_result import ProposalResult, build_proposal_result
from dispatcher.system.process import ShouldStop
from dispatcher.trackers.contract import UnknownItem
from dispatcher.worker.apply import apply_pending
from dispatcher.worker.verification import verify_outside_run


def approve(
    context: Context, item_id: str, stop: ShouldStop, subject: str | None = None, seen: Seen | None = None
) -> DecisionOutcome:
    """Approve an item's proposal, after proving it again if it was edited. A refusal changes nothing.

    `subject` is the commit of the proposal, or a digest of the gate, that the maintainer was shown.
    `seen` is the item as they saw it.
    """
    with lock_for_decision(context, item_id, OPEN_STATUSES, stop, seen) as item:
        if gate := context.ledger.agent_requests.gates().get(item.id):
            return approve_gate(context, item, gate, subject)
        result = open_proposal(context, item)
        if not (result and result.candidate):
            raise UsageError(_why_no_proposal(context, item))
        refused = f"Item {item.id} was not approved, and nothing has changed"
        finds_setup = result.record.plan.finds_setup
        if finds_setup and context.via:
            raise UsageError("only the maintainer can approve a `setup` and a gate. Nothing was changed")
        if subject != result.candidate.commit and (subject or finds_setup):
            change = "has changed since you looked at it" if subject else "has not been shown to you"
            message = f"{refused}: its proposal {change}."
            return DecisionOutcome(item.id, message, advice=f"`dispatcher review {item.id}` shows it.")
        proof = result.proof or prove(context, result, stop)
        details = [clip(proof.output.strip(), 2000)] if proof.output and not result.proof else []
        if not proof.passed:
            return DecisionOutcome(item.id, f"{refused}: {proof.reason}.", details=details)
        if finds_setup:
            outcome = approve_setup(context, result, stop)
        else:
            outcome = Approver(context, result, getpass.getuser(), stop).approve()
        context.ledger.last_shown.forget(item.id)
        heading = [f"It has been edited, and {proof.reason}:"] if details else []
        return replace(outcome, details=[*heading, *details, *outcome.details])


def prove(context: Context, result: ProposalResult, stop: ShouldStop) -> Receipt:
    """Run a proposal's gate on the base, and store the receipt. The caller has locked the item."""
    assert result.candidate
    mirror, run_id = context.mirror_for(result.record), result.record.plan.run_id
    proof = verify_outside_run(context.local_executor, mirror, run_id, result.candidate, stop)
    context.ledger.receipts.add(proof)
    return proof


def assume_shown(context: Context, item: Item) -> None:
    """Count the item's proposal as read, unless another was. Call this before an agent can change it.

    The person may have read it on the page or in the tracker, and would then approve the changed one unseen.
    """
    if (
        not context.ledger.runs.live(item.id)
        and (result := open_proposal(context, item))
        and result.candidate
        and not result.record.plan.finds_setup  # that has to be shown in any case
    ):
        context.ledger.last_shown.store_if_none(item.id, result.candidate.commit)


def open_proposal(context: Context, item: Item) -> ProposalResult | None:
    """Return the result of the item's clarify run, unless it has none or has been put to work since."""
    if not (record := unapproved_run(context.ledger, item)):
        return None
    return build_proposal_result(
        context.ledger, context.mirror_for(record), item, ended_runs(context.ledger, item.id)
    )


def _why_no_proposal(context: Context, item: Item) -> str:
    latest = context.ledger.runs.latest(item.id)
    if latest and latest.ending and latest.ending.commit and not latest.plan.is_clarifying:
        return f"item {item.id} has work, and no proposal. `dispatcher accept {item.id}` takes work"
    if item.status is not Status.INBOX and context.ledger.proposals.approval_of(item.id):
        return f"the proposal of item {item.id} has been approved already"
    if (
        item.status not in (Status.INBOX, Status.WAITING)
        and item.id in context.ledger.proposals.unapproved_items()
    ):
        return f"item {item.id} is {item.status}. `dispatcher move {item.id} inbox` brings its proposal back"
    if unapproved_run(context.ledger, item):
        return f"item {item.id} has no proposal to approve. `dispatcher review {item.id}` says why"
    return f"item {item.id} has no proposal to approve. `dispatcher clarify {item.id}` asks for one"


class AutoApprover:
    """Approves, for the poll loop, each proposal that `clarify = "auto"` allows."""

    def __init__(self) -> None:
        self._left_for_person: set[str] = set()  # run ids, so that the tracker is asked about each only once

    def __call__(self, context: Context, stop: ShouldStop) -> None:
        """An error on one item holds up no other."""
        if "auto" not in context.config.clarify_modes:
            return
        apply_pending(context, stop)
        errors = []
        for item_id in sorted(context.ledger.proposals.unapproved_items()):
            if stop() or not self._may_approve(context, item_id):
                continue
            try:
                with (
                    contextlib.suppress(ItemUnavailable),
                    context.lock_item(item_id),
                    logger.contextualize(item=item_id),
                ):
                    if record := self._may_approve(context, item_id):  # asked again, now that it is locked
                        self._approve(context, record, stop)
            except DispatcherError as error:
                errors.append(f"item {item_id}: {error}")
        if errors:
            raise DispatcherError(errors[0])

    def _may_approve(self, context: Context, item_id: str) -> RunRecord | None:
        """Return the item's run, unless the ledger shows a reason to leave it for a person."""
        ledger = context.ledger
        record = ledger.runs.latest(item_id)
        assert record
        plan = record.plan
        is_allowed = plan.may_auto_approve and context.config.clarify_mode(plan.project) == "auto"
        was_sandboxed = record.sandbox == "bubblewrap"
        if not (is_allowed and was_sandboxed and record.is_done) or plan.run_id in self._left_for_person:
            return None
        return None if ledger.decisions.current(item_id) or ledger.proposals.edit_of(plan.run_id) else record

    def _approve(self, context: Context, record: RunRecord, stop: ShouldStop) -> None:
        with contextlib.suppress(UnknownItem):
            item = context.tracker.get(record.plan.item_id)
            # An issue whose label a person has removed is in the inbox too, but is no longer listed.
            is_listed = any(listed.id == item.id for listed in context.tracker.items(Status.INBOX))
            result = (
                open_proposal(context, item) if is_listed and not (item.skip or item.is_deferred) else None
            )
            if result and result.proposal and result.proof:
                if result.proposal.has_tests and not result.warnings:
                    Approver(context, result, None, stop).approve()
                    logger.info("its proposal is approved automatically")
                    return
                logger.info(
                    "its proposal is left for you: {}", next(iter(result.warnings), "it has no test file.")
                )
        self._left_for_person.add(record.plan.run_id)
