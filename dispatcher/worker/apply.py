"""Making the tracker and the repository agree with a decision. Any of it can be done again after a crash."""

import contextlib
from collections.abc import Mapping, Sequence

from loguru import logger

from dispatcher.context import Context, ItemUnavailable
from dispatcher.domain.decision import Decision, DecisionKind
from dispatcher.domain.item import Comment, Status
from dispatcher.errors import DispatcherError, Impossible
from dispatcher.messages.render import render
from dispatcher.repository.base_checkout import BaseCheckout
from dispatcher.repository.branches import delete_branches
from dispatcher.repository.quick_fetch import FailedFetch, quick_fetch
from dispatcher.system.process import ShouldStop
from dispatcher.worker.pull_requests import close_as_needless

_COMMENTED = (
    DecisionKind.ACCEPTED,
    DecisionKind.ANSWER_ACCEPTED,
    DecisionKind.APPROVED,
    DecisionKind.DISCARDED,
)
_LEFT_PENDING = "The next `dispatcher review` will tidy up"


def apply_decision(context: Context, number: int, decision: Decision, stop: ShouldStop) -> list[str]:
    """Update the tracker and the branches for a decision. Return a remark on each branch left in place.

    The caller must hold the item's lock. For an acceptance, the base must already have moved.
    """
    if decision.verb is DecisionKind.RESTORED and decision.branches:
        _restore_branches(context, decision, stop)
    _update_tracker(context, number, decision)
    return _settle(context, {number: decision}, stop)[number]


def apply_acceptances(
    context: Context, decisions: Mapping[int, Decision], stop: ShouldStop
) -> dict[int, list[str]]:
    """Apply the decisions of one batch, with one push for all their branches. Return the remarks on each.

    The base has moved already, so an error only leaves a decision pending, and becomes a remark.
    """
    remarks: dict[int, list[str]] = {}
    for number, decision in decisions.items():
        try:
            _update_tracker(context, number, decision)
        except DispatcherError as error:
            remarks[number] = [f"{_LEFT_PENDING}: {error}"]
    closed = {number: decision for number, decision in decisions.items() if number not in remarks}
    try:
        return remarks | _settle(context, closed, stop)
    except DispatcherError as error:
        return remarks | {number: [f"{_LEFT_PENDING}: {error}"] for number in closed}


def apply_pending(context: Context, stop: ShouldStop) -> dict[str, FailedFetch]:
    """Finish each pending decision whose process has gone. An item that is locked is skipped.

    So is one that needs a repository which does not answer. Return those repositories, by project.
    """
    pending = context.ledger.decisions.pending().values()
    mirrors = {
        decision.item_id: context.mirror_for(context.ledger.runs.record(decision.run_id))
        for decision in pending
        if decision.run_id and (decision.branches or decision.receipt)
    }
    unreachable = quick_fetch(mirrors.values(), stop)
    for item_id in {decision.item_id for decision in pending}:
        try:
            if item_id in mirrors and (failure := unreachable.get(mirrors[item_id].name)):
                raise DispatcherError(failure.reason)
            with contextlib.suppress(ItemUnavailable), context.lock_item(item_id):
                apply_pending_of_item(context, item_id, stop)
        except DispatcherError as error:
            logger.bind(item=item_id).warning("a decision on it cannot be carried out yet: {}", error)
    return unreachable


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


def _is_current(context: Context, decision: Decision) -> bool:
    latest = context.ledger.runs.latest(decision.item_id)
    return decision.run_id == (latest and latest.plan.run_id)


def _update_tracker(context: Context, number: int, decision: Decision) -> None:
    """Comment on the item and move it, unless it has been run again or a person has moved it."""
    tracker, item_id = context.tracker, decision.item_id
    if not _is_current(context, decision) or tracker.get(item_id).status is not decision.was:
        return
    if decision.verb in _COMMENTED:
        text = render("decision", decision=decision, record=context.ledger.runs.latest(item_id))
        tracker.comment(item_id, Comment(text, f"{decision.verb}-{decision.run_id}"))
    try:
        if {decision.was, decision.becomes} != {Status.INBOX}:  # that would take an issue's labels off
            tracker.move(item_id, decision.becomes)
    except Impossible:
        context.ledger.decisions.mark_void(number)
        raise


def _settle(context: Context, decisions: Mapping[int, Decision], stop: ShouldStop) -> dict[int, list[str]]:
    """Remove the decisions' branches and mark them applied. Return a remark on each branch left in place.

    A pull request that no merge will end is closed first.
    """
    for decision in decisions.values():
        if decision.in_base_since and decision.run_id and _is_current(context, decision):
            close_as_needless(context, context.ledger.runs.record(decision.run_id), decision.in_base_since)
    removing = [
        decision
        for decision in decisions.values()
        if decision.branches and decision.verb is not DecisionKind.RESTORED and _is_current(context, decision)
    ]
    left = _remove_branches(context, removing, stop) if removing else {}
    for number in decisions:
        context.ledger.decisions.mark_applied(number)
    return {
        number: [f"{name} was left in place: {left[name]}." for name in decision.branches if name in left]
        for number, decision in decisions.items()
    }


def _remove_branches(context: Context, decisions: Sequence[Decision], stop: ShouldStop) -> dict[str, str]:
    """Delete the branches of decisions in one project, but keep their commits. Return why any was left."""
    assert decisions[0].run_id
    mirror = context.mirror_for(context.ledger.runs.record(decisions[0].run_id))
    tips: dict[str, str] = {}
    for decision in decisions:
        tips |= decision.branches
        for tip in decision.branches.values():
            mirror.keep(tip, f"{decision.run_id}/removed/{tip}")
    return delete_branches(mirror, tips, stop)


def _restore_branches(context: Context, decision: Decision, stop: ShouldStop) -> None:
    assert decision.run_id
    mirror = context.mirror_for(context.ledger.runs.record(decision.run_id))
    mirror.fetch(stop)
    for branch in decision.branches.keys() - mirror.branches().keys():
        mirror.push_new_branch(decision.branches[branch], branch, stop)
