"""Making the tracker and the repository agree with a decision. Any of it can be done again after a crash."""

import contextlib

from loguru import logger

from dispatcher.context import Context, ItemUnavailable
from dispatcher.domain.decision import Decision, DecisionKind
from dispatcher.domain.item import Comment
from dispatcher.errors import DispatcherError
from dispatcher.messages.render import render
from dispatcher.repository.base_checkout import BaseCheckout
from dispatcher.repository.branches import delete_branch
from dispatcher.repository.git import Rejected
from dispatcher.system.process import ShouldStop


def apply_decision(context: Context, number: int, decision: Decision, stop: ShouldStop) -> list[str]:
    """The caller owns the item, and for an acceptance the base has moved. Returns what had to be left."""
    tracker, latest = context.tracker, context.ledger.runs.latest(decision.item_id)
    is_current = decision.run_id == (latest and latest.plan.run_id)
    if decision.verb is DecisionKind.RESTORED:
        _put_back(context, decision, stop)
    if is_current and tracker.get(decision.item_id).status is decision.was:  # else a person has moved it
        if decision.verb in (DecisionKind.ACCEPTED, DecisionKind.ANSWER_ACCEPTED, DecisionKind.DISCARDED):
            key = f"{decision.verb}-{decision.run_id}"
            tracker.comment(
                decision.item_id, Comment(render("decision", decision=decision, record=latest), key)
            )
        tracker.move(decision.item_id, decision.becomes)
    left = (
        _remove(context, decision, stop) if is_current and decision.verb is not DecisionKind.RESTORED else []
    )
    context.ledger.decisions.settle(number)
    return left


def apply_pending(context: Context, stop: ShouldStop) -> None:
    """Finish each decision whose maker has gone."""
    for item_id in {decision.item_id for decision in context.ledger.decisions.unsettled().values()}:
        try:
            with contextlib.suppress(ItemUnavailable), context.lock_item(item_id):
                apply_pending_of_item(context, item_id, stop)
        except DispatcherError as error:
            logger.bind(item=item_id).warning("a decision on it cannot be carried out yet: {}", error)


def apply_pending_of_item(context: Context, item_id: str, stop: ShouldStop) -> None:
    """The caller owns the item."""
    for number, decision in context.ledger.decisions.unsettled().items():
        if decision.item_id != item_id:
            continue
        if decision.verb is DecisionKind.ACCEPTED and not _recover_acceptance(context, decision, stop):
            context.ledger.decisions.settle(number, void=True)
        else:
            apply_decision(context, number, decision, stop)


def _recover_acceptance(context: Context, decision: Decision, stop: ShouldStop) -> bool:
    """Return whether an `accept` that was cut short moved the base. If not, leave nothing of it behind."""
    assert decision.run_id and decision.receipt
    record, receipt, log = (
        context.ledger.runs.record(decision.run_id),
        decision.receipt,
        logger.bind(item=decision.item_id),
    )
    base = record.plan.base_branch
    if checkout := BaseCheckout.find(context.mirror_for(record), base):
        checkout.await_fast_forward(receipt.commit)
    if is_in_base(context, decision, stop):
        log.info("an `accept` of it was interrupted after {} had moved, so it is accepted", base)
        return True
    log.warning("an `accept` of it was interrupted before {} had moved. Accept it again", base)
    for remark in checkout.roll_back(receipt.base, receipt.commit, decision.at) if checkout else ():
        log.warning("{}", remark)
    return False


def is_in_base(context: Context, decision: Decision, stop: ShouldStop) -> bool:
    assert decision.run_id and decision.receipt
    record = context.ledger.runs.record(decision.run_id)
    mirror = context.mirror_for(record)
    mirror.fetch(stop)
    tip = mirror.branches().get(record.plan.base_branch)
    return tip is not None and mirror.contains(tip, decision.receipt.commit)


def _remove(context: Context, decision: Decision, stop: ShouldStop) -> list[str]:
    if not (decision.branches and decision.run_id):
        return []
    mirror, left = context.mirror_for(context.ledger.runs.record(decision.run_id)), []
    mirror.fetch(stop)
    for branch, tip in decision.branches.items():
        mirror.keep(tip, f"{decision.run_id}/removed/{tip}")
        try:
            if branch in mirror.branches():
                delete_branch(mirror, branch, tip, stop)
        except Rejected as error:
            reason = "it has new commits" if error.reason == "stale info" else error.reason
            left.append(f"{branch} was left in place: {reason}.")
    return left


def _put_back(context: Context, decision: Decision, stop: ShouldStop) -> None:
    assert decision.run_id
    mirror = context.mirror_for(context.ledger.runs.record(decision.run_id))
    mirror.fetch(stop)
    for branch in decision.branches.keys() - mirror.branches().keys():
        mirror.push_new_branch(decision.branches[branch], branch, stop)
