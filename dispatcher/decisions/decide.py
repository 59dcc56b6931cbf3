"""`discard` and `restore`, and the locks and checks that every decision begins with."""

import getpass
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

from loguru import logger

from dispatcher.context import Context
from dispatcher.decisions.seen import Outdated, Seen
from dispatcher.domain.decision import RESTORABLE_SECONDS, Decision, DecisionKind
from dispatcher.domain.feedback import Feedback
from dispatcher.domain.item import Item, Status
from dispatcher.domain.mission import Mission
from dispatcher.domain.record import RunRecord
from dispatcher.domain.text import join_names
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.ledger import Ledger
from dispatcher.missions.reopen import is_current_part, reopen_after_decision
from dispatcher.repository.mirror import Mirror
from dispatcher.results.inbox import completed_mission, require_runs
from dispatcher.results.result import Result
from dispatcher.results.subject import Subject
from dispatcher.system.process import ShouldStop
from dispatcher.worker.apply import apply_decision, apply_pending_of_item
from dispatcher.worker.drafts import commit_for_branch
from dispatcher.worker.recover import recover_item

OPEN_STATUSES = Status.REVIEW, Status.WAITING, Status.READY, Status.INBOX, Status.SOMEDAY


@dataclass(frozen=True)
class DecisionOutcome:
    """What came of a decision, for a person. With no `decision`, nothing has changed."""

    item_id: str
    message: str
    decision: Decision | None = None
    details: Sequence[str] = field(default_factory=tuple)
    pull_request: str | None = None
    to_resolve: Feedback | None = None  # why an acceptance was refused, if a run could put that right
    revision: RunRecord | None = None  # the run that was made to put it right
    fails_with: Sequence[str] = ()  # the items of the same batch with which it fails the gate
    advice: str | None = None  # which command to type next. The page has a button instead
    error: DispatcherError | None = None  # what kept the request from being judged

    @classmethod
    def of_error(cls, item_id: str, error: DispatcherError) -> "DecisionOutcome":
        return cls(item_id, f"dispatcher: {error}", error=error)

    def for_joined(self, ledger: Ledger, item_id: str) -> "DecisionOutcome":
        """Return what this outcome means for an item that was to land together with this one."""
        together = f"together with item {self.item_id}, which resolves a conflict among its blockers"
        if not self.decision:
            return DecisionOutcome(item_id, f"Item {item_id} was not accepted. It lands {together}.")
        return DecisionOutcome(
            item_id, f"Item {item_id} is accepted, {together}.", ledger.decisions.current(item_id)
        )


@contextmanager
def lock_for_decision(
    context: Context,
    item_id: str,
    statuses: Collection[Status],
    stop: ShouldStop,
    seen: Seen | None = None,
) -> Iterator[Item]:
    """Lock an item against runs and other decisions, and yield it as it is now.

    An interrupted run or decision is finished first. Raises `UsageError` if the item's status is not in
    `statuses`, or if it is no longer as it was `seen`.
    """
    item_id = context.tracker.get(item_id).id
    with context.lock_item(item_id), logger.contextualize(item=item_id):
        recover_item(context, item_id, stop)
        apply_pending_of_item(context, item_id, stop)
        item = context.tracker.get(item_id)
        if seen:
            seen.check(context, item, stop)
        if item.status not in statuses:
            last = context.ledger.decisions.current(item_id)
            is_restorable = last and last.verb is DecisionKind.DISCARDED and item.status is Status.CANCELLED
            advice = f". `dispatcher restore {item_id}` brings it back" if is_restorable else ""
            if item.status is Status.DONE:
                advice = f". `dispatcher move {item_id} ready` opens it again"
            raise UsageError(f"item {item_id} is {item.status}, so nothing was changed{advice}")
        yield item


@contextmanager
def lock_mission_for_decision(context: Context, mission: Mission, stop: ShouldStop) -> Iterator[Result]:
    """Lock each undecided part of a completed mission, and yield the mission's result."""
    with ExitStack() as locks:
        for part in completed_mission(context, mission).parts_to_decide:
            locks.enter_context(lock_for_decision(context, part.item.id, OPEN_STATUSES, stop))
        mission_result = completed_mission(context, mission, stop)
        assert mission_result.merged
        if withdrawn := [
            part.item_id
            for part in mission_result.merged.parts
            if not is_current_part(context.ledger, context.tracker, mission, part)
        ]:
            raise UsageError(
                f"item {join_names(withdrawn)} of mission {mission.id} has been sent back or set aside, "
                f"so nothing was changed. See `dispatcher mission show {mission.id}`"
            )
        if not mission_result.parts_to_decide:
            raise UsageError(f"every item of mission {mission.id} is decided, so nothing was changed")
        yield mission_result


def decision_on(
    context: Context, item: Item, verb: DecisionKind, becomes: Status, **details: Any
) -> Decision:
    """Return a decision on the item's latest run, by the current user or the forge. It is not stored."""
    latest = context.ledger.runs.latest(item.id)
    return Decision(
        item_id=item.id,
        run_id=latest.plan.run_id if latest else None,
        verb=verb,
        by=None if details.get("events") else getpass.getuser(),
        via=context.via,
        at=time.time(),
        was=item.status,
        becomes=becomes,
        **details,
    )


def branches_of(mirror: Mirror, runs: Sequence[RunRecord]) -> dict[str, str]:
    """Return the name and tip of each branch of these runs that the repository still has."""
    names = {name for run in runs if run.plan.project == mirror.name for name in run.branches}
    return {name: tip for name, tip in mirror.branches().items() if name in names}


def branches_by_part(mirror: Mirror, result: Subject) -> list[dict[str, str]]:
    """Return the branches that a decision on each part removes. A mission's own go with its last part."""
    *others, last = (branches_of(mirror, part.runs) for part in result.parts_to_decide)
    names = result.merged.branches if result.merged else ()
    own = {name: tip for name, tip in mirror.branches().items() if name in names}
    return [*others, last | own]


def branches_to_keep(
    mirror: Mirror, result: Subject, part_branches: Sequence[Mapping[str, str]], landing: str | None = None
) -> dict[str, str]:
    """Return each branch on which a person has commits that the base will not have, and what to say of it."""
    run_commits = {
        commit_for_branch(mirror, run, run.ending.commit)
        for whole in (*result.runs, result.record)
        for run in (whole, *whole.candidates)
        if run.ending and run.ending.commit
    }
    surviving_tips = list(filter(None, (landing, mirror.branches().get(result.record.plan.base_branch))))
    revisions = [run.plan.revision for run in result.runs if run.plan.revision]

    def has_own_commits(name: str, tip: str) -> bool:
        """A person's commit may be the tip, or be what a revision was added to."""
        tips = {tip, *(revision.tip for revision in revisions if revision.branch == name)} - run_commits
        return any(
            mirror.contains(tip, own)
            and not any(mirror.contains(surviving, own) for surviving in surviving_tips)
            for own in tips
        )

    return {
        name: f"{name} was left in place: it has commits of yours that are not merged."
        for branches in part_branches
        for name, tip in branches.items()
        if has_own_commits(name, tip)
    }


def discard(
    context: Context,
    item_id: str,
    stop: ShouldStop,
    *,
    seen: Seen | None = None,
    events: Sequence[str] = (),
) -> DecisionOutcome:
    """Cancel an item, or a mission's undecided items, and remove their branches. `restore` undoes it."""
    with ExitStack() as locks:
        if mission := context.ledger.missions.find(item_id):
            locks.enter_context(context.state_dir.lock("missions", ""))  # or it would be reopened halfway
            mission_result = locks.enter_context(lock_mission_for_decision(context, mission, stop))
            if seen and seen.commit not in (None, mission_result.commit):
                raise Outdated(mission.id)
            result: Subject = mission_result
            mirror = context.mirror_for(mission_result.runs[-1])
        else:
            item = locks.enter_context(lock_for_decision(context, item_id, OPEN_STATUSES, stop, seen))
            if item.status is Status.INBOX and not context.ledger.runs.latest(item.id):
                decision = decision_on(context, item, DecisionKind.DISCARDED, Status.CANCELLED)
                apply_decision(context, context.ledger.decisions.intend(decision), decision, stop)
                return DecisionOutcome(item.id, f"Item {item.id} is discarded. {_undo(item.id)}", decision)
            runs = require_runs(context.ledger, item)
            mirror = context.mirror_for(runs[-1])
            mirror.fetch(stop)
            result = Subject(item, runs)
        item_id = result.item.id
        part_branches = branches_by_part(mirror, result)
        kept = branches_to_keep(mirror, result, part_branches)
        part_branches = [
            {name: tip for name, tip in branches.items() if name not in kept} for branches in part_branches
        ]
        remarks = list(kept.values())
        for part, branches in zip(result.parts_to_decide, part_branches, strict=True):
            decision = decision_on(
                context,
                part.item,
                DecisionKind.DISCARDED,
                Status.CANCELLED,
                branches=branches,
                fresh=True,
                events=tuple(events),
            )
            remarks += apply_decision(context, context.ledger.decisions.intend(decision), decision, stop)
    remarks += reopen_after_decision(context, item_id, stop)
    removed = [name for branches in part_branches for name in branches]
    with_branches = f", with {join_names(removed)}" if removed else ""
    return DecisionOutcome(
        item_id, f"Item {item_id} is discarded{with_branches}. {_undo(item_id)}", decision, remarks
    )


def _undo(item_id: str) -> str:
    return f"`dispatcher restore {item_id}` undoes that for 30 days."


def restore(context: Context, item_id: str, stop: ShouldStop, *, seen: Seen | None = None) -> DecisionOutcome:
    """Undo the discard of an item, or of a mission's items, and bring their branches back."""
    if mission := context.ledger.missions.find(item_id):
        decisions = filter(
            None, map(context.ledger.decisions.current, [*mission.contract.members, mission.id])
        )
        with context.state_dir.lock("missions", ""):  # or it would be reopened halfway
            outcomes = [
                _restore_item(context, d.item_id, stop) for d in decisions if d.verb is DecisionKind.DISCARDED
            ]
        if not outcomes:
            raise UsageError(f"no item of mission {mission.id} has been discarded")
        return DecisionOutcome(mission.id, f"Item {mission.id} is restored.", outcomes[-1].decision)
    return _restore_item(context, item_id, stop, seen)


def _restore_item(
    context: Context, item_id: str, stop: ShouldStop, seen: Seen | None = None
) -> DecisionOutcome:
    with lock_for_decision(context, item_id, (*OPEN_STATUSES, Status.CANCELLED), stop, seen) as item:
        discarded = context.ledger.decisions.current(item.id)
        if not discarded or discarded.verb is not DecisionKind.DISCARDED:
            raise UsageError(f"item {item.id} has not been discarded, or has been retried or run since")
        if time.time() - discarded.at > RESTORABLE_SECONDS:
            raise UsageError(
                f"item {item.id} was discarded over 30 days ago. `dispatcher retry {item.id}` starts afresh"
            )
        decision = decision_on(
            context, item, DecisionKind.RESTORED, discarded.was, branches=discarded.branches
        )
        apply_decision(context, context.ledger.decisions.intend(decision), decision, stop)
    with_branches = f", with {join_names(decision.branches)}" if decision.branches else ""
    return DecisionOutcome(
        item.id, f"Item {item.id} is restored to {decision.becomes}{with_branches}.", decision
    )
