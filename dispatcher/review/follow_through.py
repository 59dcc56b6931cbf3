"""Making the tracker and the repository agree with a decision. Any of it can be done again after a crash."""

import contextlib

from loguru import logger

from dispatcher.domain.decision import Decision, Verb
from dispatcher.domain.item import Comment
from dispatcher.errors import DispatcherError
from dispatcher.worker.deliver import mirror_of
from dispatcher.worker.messages import render
from dispatcher.worker.worker import Taken, Worker
from dispatcher.workspace import landing
from dispatcher.workspace.base_checkout import BaseCheckout
from dispatcher.workspace.git import Rejected
from dispatcher.workspace.process import Stop


def carry_out(worker: Worker, number: int, decision: Decision, stop: Stop) -> list[str]:
    """The caller owns the item, and for an acceptance the base has moved. Returns what had to be left."""
    tracker, latest = worker.tracker, worker.ledger.runs.latest(decision.item_id)
    is_current = decision.run_id == (latest and latest.plan.run_id)
    if decision.verb is Verb.RESTORED:
        _put_back(worker, decision, stop)
    if is_current and tracker.get(decision.item_id).status is decision.was:  # else a person has moved it
        if decision.verb in (Verb.ACCEPTED, Verb.ANSWER_ACCEPTED, Verb.DISCARDED):
            key = f"{decision.verb}-{decision.run_id}"
            tracker.comment(
                decision.item_id, Comment(render("decision", decision=decision, record=latest), key)
            )
        tracker.move(decision.item_id, decision.becomes)
    left = _remove(worker, decision, stop) if is_current and decision.verb is not Verb.RESTORED else []
    worker.ledger.decisions.settle(number)
    return left


def catch_up(worker: Worker, stop: Stop) -> None:
    """Finish each decision whose maker has gone."""
    for item_id in {decision.item_id for decision in worker.ledger.decisions.unsettled().values()}:
        try:
            with contextlib.suppress(Taken), worker.owning(item_id):
                finish_decisions(worker, item_id, stop)
        except DispatcherError as error:
            logger.bind(item=item_id).warning("a decision on it cannot be carried out yet: {}", error)


def finish_decisions(worker: Worker, item_id: str, stop: Stop) -> None:
    """The caller owns the item."""
    for number, decision in worker.ledger.decisions.unsettled().items():
        if decision.item_id != item_id:
            continue
        if decision.verb is Verb.ACCEPTED and not _recover_acceptance(worker, decision, stop):
            worker.ledger.decisions.settle(number, void=True)
        else:
            carry_out(worker, number, decision, stop)


def _recover_acceptance(worker: Worker, decision: Decision, stop: Stop) -> bool:
    """Return whether an `accept` that was cut short moved the base. If not, leave nothing of it behind."""
    assert decision.run_id and decision.receipt
    record, receipt, log = (
        worker.ledger.runs.record(decision.run_id),
        decision.receipt,
        logger.bind(item=decision.item_id),
    )
    base = record.plan.base_branch
    if checkout := BaseCheckout.find(mirror_of(worker, record), base):
        checkout.await_fast_forward(receipt.commit)
    if has_landed(worker, decision, stop):
        log.info("an `accept` of it was interrupted after {} had moved, so it is accepted", base)
        return True
    log.warning("an `accept` of it was interrupted before {} had moved. Accept it again", base)
    for remark in checkout.roll_back(receipt.base, receipt.commit, decision.at) if checkout else ():
        log.warning("{}", remark)
    return False


def has_landed(worker: Worker, decision: Decision, stop: Stop) -> bool:
    assert decision.run_id and decision.receipt
    record = worker.ledger.runs.record(decision.run_id)
    mirror = mirror_of(worker, record)
    mirror.fetch(stop)
    tip = mirror.branches().get(record.plan.base_branch)
    return tip is not None and mirror.contains(tip, decision.receipt.commit)


def _remove(worker: Worker, decision: Decision, stop: Stop) -> list[str]:
    if not (decision.branches and decision.run_id):
        return []
    mirror, left = mirror_of(worker, worker.ledger.runs.record(decision.run_id)), []
    mirror.fetch(stop)
    for branch, tip in decision.branches.items():
        mirror.keep(tip, f"{decision.run_id}/removed/{tip}")
        try:
            if branch in mirror.branches():
                landing.delete(mirror, branch, tip, stop)
        except Rejected as error:
            reason = "it has new commits" if error.reason == "stale info" else error.reason
            left.append(f"{branch} was left in place: {reason}.")
    return left


def _put_back(worker: Worker, decision: Decision, stop: Stop) -> None:
    assert decision.run_id
    mirror = mirror_of(worker, worker.ledger.runs.record(decision.run_id))
    mirror.fetch(stop)
    for branch in decision.branches.keys() - mirror.branches().keys():
        mirror.push_new_branch(decision.branches[branch], branch, stop)
