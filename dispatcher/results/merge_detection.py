"""Noticing that a maintainer has merged a result by hand, and closing its item."""

import contextlib
import time
from collections.abc import Collection
from typing import NamedTuple

from loguru import logger

from dispatcher.context import Context, ItemUnavailable
from dispatcher.domain.decision import Decision, DecisionKind
from dispatcher.domain.item import Status
from dispatcher.errors import DispatcherError
from dispatcher.ledger import Ledger
from dispatcher.repository import history, merges
from dispatcher.repository.base_history import Presence
from dispatcher.repository.mirror import Mirror
from dispatcher.results.facts import Facts
from dispatcher.results.result import Group, Result
from dispatcher.system.process import ShouldStop
from dispatcher.worker.apply import apply_decision


class _Question(NamedTuple):
    """All that decides whether a change that the base has came from this result."""

    run_id: str
    base: str
    run_commit: str
    work: str
    tip: str
    is_branch_gone: bool
    is_finished: bool
    others: Collection[str]  # the commits of other items that have been merged since the run began


def close_if_merged(context: Context, facts: Facts, result: Result, stop: ShouldStop) -> bool:
    """Close the result's items if it was merged by hand. Return whether it leaves the inbox.

    Its branches are left alone, because looking at the inbox must delete nothing.
    """
    if not _is_merged_by_hand(context.ledger, facts, result):
        return False
    closed = [_close(context, part, result.work, stop) for part in result.parts_to_decide]
    return all(closed)


def _is_merged_by_hand(ledger: Ledger, facts: Facts, result: Result) -> bool:
    """Return whether the base has the work as it is, squashed, rebased or cherry-picked, and still has it."""
    if result.presence is not Presence.PRESENT or not (result.work and result.ending.commit):
        return False
    record, plan = result.record, result.record.plan
    own_parts = {part.commit for part in result.merged_parts}
    is_blocked = result.group in (Group.QUESTION, Group.ANSWERED)
    question = _Question(
        run_id=plan.run_id,
        base=plan.base,
        run_commit=result.ending.commit,
        work=result.work,
        tip=facts.tip(plan),
        is_branch_gone=result.is_branch_gone,
        is_finished=bool(record.gates_green_at_exit) and not is_blocked,
        others=sorted(facts.existing(ledger.decisions.merged_since(record.started_at)) - own_parts),
    )
    return facts.cache.answer("merged by hand", question, lambda: _came_from_result(facts.mirror, question))


def _came_from_result(mirror: Mirror, question: _Question) -> bool:
    tip, work, run_commit = question.tip, question.work, question.run_commit
    is_ancestor = history.fork_point(mirror.path, tip, work) == work
    if is_ancestor or question.is_branch_gone:
        # A branch that was reset to the base is an ancestor too. An amended commit keeps its trailers.
        trailer = f"--grep=Dispatcher-Run: {question.run_id}"
        if mirror.contains(tip, run_commit) or mirror.git(
            "rev-list", "-1", "-F", trailer, tip, f"^{question.base}"
        ):
            return True

    def contains_work(commit: str) -> bool:
        work_commit = run_commit if is_ancestor else work
        if history.has_patches_of(mirror.path, commit, work_commit):
            return True
        # Unfinished work may well be a part of some other change, so finding it there proves nothing.
        merged = merges.merge(mirror, commit, work_commit)
        return question.is_finished and merged.is_clean and merged.tree == mirror.tree(commit)

    # Another item may have made the same change. That is no decision on this one.
    return contains_work(tip) and not any(map(contains_work, question.others))


def _close(context: Context, result: Result, work: str | None, stop: ShouldStop) -> bool:
    """Record that an item was merged by hand. Return False if a person has reopened it since."""
    decision = Decision(
        item_id=result.item.id,
        run_id=result.record.plan.run_id,
        verb=DecisionKind.MERGED_BY_HAND,
        by=None,
        at=time.time(),
        was=result.item.status,
        becomes=Status.DONE,
        commit=work,
        claimant="maintainer",
    )
    with contextlib.suppress(ItemUnavailable), context.lock_item(result.item.id):
        # If it was closed before and a person has opened it again, the person wins.
        if (earlier := context.ledger.decisions.current(result.item.id)) and earlier.becomes is Status.DONE:
            return False
        try:
            apply_decision(context, context.ledger.decisions.intend(decision), decision, stop)
            logger.bind(item=result.item.id).info("merged by hand, so it is now done")
        except DispatcherError as error:
            logger.bind(item=result.item.id).warning("merged by hand, but not closed yet: {}", error)
    return True
