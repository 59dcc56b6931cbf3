"""Making the tracker and the repository agree with a decision. Any of it can be done again after a crash."""

import contextlib

from loguru import logger

from dispatcher.context import Context, ItemUnavailable
from dispatcher.domain.decision import Decision, DecisionKind
from dispatcher.domain.item import Comment, Status
from dispatcher.errors import DispatcherError, Impossible
from dispatcher.messages.render import render
from dispatcher.repository.base_checkout import BaseCheckout
from dispatcher.repository.branches import delete_branch
from dispatcher.repository.git import Rejected
from dispatcher.system.process import ShouldStop

_COMMENTED = (
    DecisionKind.ACCEPTED,
    DecisionKind.ANSWER_ACCEPTED,
    DecisionKind.APPROVED,
    DecisionKind.DISCARDED,
)


def apply_decision(context: Context, number: int, decision: Decision, stop: ShouldStop) -> list[str]:
    """Update the tracker and the branches for a decision. Return a remark on each branch left in place.

    The caller must hold the item's lock. For an acceptance, the base must already have moved.
    """
    tracker = context.tracker
    latest = context.ledger.runs.latest(decision.item_id)
    is_current = decision.run_id == (latest and latest.plan.run_id)
    if decision.verb is DecisionKind.RESTORED and decision.branches:
        _restore_branches(context, decision, stop)
    if is_current and tracker.get(decision.item_id).status is decision.was:  # else a person has moved it
        if decision.verb in _COMMENTED:
            key = f"{decision.verb}-{decision.run_id}"
            tracker.comment(
                decision.item_id, Comment(render("decision", decision=decision, record=latest), key)
            )
        try:
            if {decision.was, decision.becomes} != {Status.INBOX}:  # that would take an issue's labels off
                tracker.move(decision.item_id, decision.becomes)
        except Impossible:
            context.ledger.decisions.mark_void(number)
            raise
    remarks = []
    if is_current and decision.verb is not DecisionKind.RESTORED:
        remarks = _remove_branches(context, decision, stop)
    context.ledger.decisions.mark_applied(number)
    return remarks


def apply_pending(context: Context, stop: ShouldStop) -> None:
    """Finish each pending decision whose process has gone. An item that is locked is skipped."""
    for item_id in {decision.item_id for decision in context.ledger.decisions.pending().values()}:
        try:
            with contextlib.suppress(ItemUnavailable), context.lock_item(item_id):
                apply_pending_of_item(context, item_id, stop)
        except DispatcherError as error:
            logger.bind(item=item_id).warning("a decision on it cannot be carried out yet: {}", error)


def apply_pending_of_item(context: Context, item_id: str, stop: ShouldStop) -> None:
    """Finish or void the item's pending decisions. The caller must hold the item's lock."""
    for number, decision in context.ledger.decisions.pending().items():
        if decision.item_id != item_id:
            continue
        if decision.verb is DecisionKind.ACCEPTED and not _recover_acceptance(context, decision, stop):
            context.ledger.decisions.mark_void(number)
        else:
            apply_decision(context, number, decision, stop)


def _recover_acceptance(context: Context, decision: Decision, stop: ShouldStop) -> bool:
    """Return whether an `accept` that was cut short moved the base. If not, leave nothing of it behind."""
    assert decision.run_id and decision.receipt
    record = context.ledger.runs.record(decision.run_id)
    receipt = decision.receipt
    log = logger.bind(item=decision.item_id)
    base = record.plan.base_branch
    if checkout := BaseCheckout.find(context.mirror_for(record), base):
        checkout.await_fast_forward(receipt.commit)
    if is_in_base(context, decision, stop):
        log.info("an `accept` of it was interrupted after {} had moved, so it is accepted", base)
        return True
    log.warning("an `accept` of it was interrupted before {} had moved. Accept it again", base)
    if checkout:
        for remark in checkout.roll_back(receipt.base, receipt.commit, decision.at):
            log.warning("{}", remark)
    return False


def is_in_base(context: Context, decision: Decision, stop: ShouldStop) -> bool:
    """Fetch, and return whether the base branch contains the commit that an acceptance verified."""
    assert decision.run_id and decision.receipt
    record = context.ledger.runs.record(decision.run_id)
    mirror = context.mirror_for(record)
    mirror.fetch(stop)
    tip = mirror.branches().get(record.plan.base_branch)
    return tip is not None and mirror.contains(tip, decision.receipt.commit)


def _remove_branches(context: Context, decision: Decision, stop: ShouldStop) -> list[str]:
    """Delete the decision's branches, but keep their commits. Return a remark on each left in place."""
    if not (decision.branches and decision.run_id):
        return []
    mirror = context.mirror_for(context.ledger.runs.record(decision.run_id))
    remarks = []
    mirror.fetch(stop)
    for branch, tip in decision.branches.items():
        mirror.keep(tip, f"{decision.run_id}/removed/{tip}")
        try:
            if branch in mirror.branches():
                delete_branch(mirror, branch, tip, stop)
        except Rejected as error:
            reason = "it has new commits" if error.reason == "stale info" else error.reason
            remarks.append(f"{branch} was left in place: {reason}.")
    return remarks


def _restore_branches(context: Context, decision: Decision, stop: ShouldStop) -> None:
    assert decision.run_id
    mirror = context.mirror_for(context.ledger.runs.record(decision.run_id))
    mirror.fetch(stop)
    for branch in decision.branches.keys() - mirror.branches().keys():
        mirror.push_new_branch(decision.branches[branch], branch, stop)
