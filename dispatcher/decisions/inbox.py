"""Opening the inbox, which first brings the ledger and the tracker up to date with what has happened."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from loguru import logger

from dispatcher.context import Context, ItemUnavailable
from dispatcher.domain.decision import Decision, DecisionKind
from dispatcher.domain.item import Status
from dispatcher.errors import DispatcherError
from dispatcher.missions.reopen import reopen_if_changed
from dispatcher.repository.git import GitError
from dispatcher.repository.quick_fetch import FailedFetch
from dispatcher.results.inbox import Inbox, ended_runs
from dispatcher.results.subject import Subject
from dispatcher.results.survey import Survey
from dispatcher.system.process import ShouldStop
from dispatcher.worker.apply import apply_decision, apply_pending


def open_inbox(context: Context, stop: ShouldStop) -> Inbox:
    """Fetch each repository, and return the results that wait for a decision.

    It also finishes any decision that was interrupted, closes the items that were merged by hand, and
    reopens each completed mission of which a part has changed.
    """
    return _open(context, stop, apply_pending(context, stop), project=None, item_id=None)


def open_inbox_to_accept(context: Context, stop: ShouldStop) -> Inbox:
    """Do what `open_inbox` does, but wait for a slow repository, since results are chosen by what it has."""
    inbox = open_inbox(context, stop)
    slow = {
        r.record.plan.project: r.record for r in inbox.results if r.record.plan.project in inbox.unreachable
    }
    for record in slow.values():
        with suppress(GitError):  # accepting needs the repository too, and will report this
            context.mirror_for(record).fetch(stop)
    return open_inbox(context, stop) if slow else inbox


def open_inbox_for(context: Context, item_id: str, stop: ShouldStop) -> Inbox:
    """Do what `open_inbox` does for one item's project, but list no result other than that item's."""
    unreachable = apply_pending(context, stop)
    item = context.tracker.get(item_id)
    mission = context.ledger.missions.find(item.id)
    evidence = context.ledger.missions.evidence(mission) if mission else []
    runs = ended_runs(context.ledger, evidence[-1].parts[0].item_id if evidence else item.id)
    if not runs:
        return Inbox([])
    return _open(context, stop, unreachable, project=runs[-1].plan.project, item_id=item.id)


def _open(
    context: Context,
    stop: ShouldStop,
    unreachable: Mapping[str, FailedFetch],
    *,
    project: str | None,
    item_id: str | None,
) -> Inbox:
    with Survey(context, stop, project, unreachable) as survey:
        items = _close_merged(context, survey, survey.items(), stop)
        missions, changed = survey.missions(items)
        for mission in changed:
            reopen_if_changed(context, mission, stop)
        parts = {part.item.id for whole in missions for part in whole.parts_to_decide}
        open_missions = _close_merged(context, survey, missions, stop)
        others = (subject for subject in items if subject.item.id not in parts)
        return survey.inbox([*reversed(open_missions), *others], item_id)


def _close_merged(
    context: Context, survey: Survey, subjects: Sequence[Subject], stop: ShouldStop
) -> list[Subject]:
    """Close the subjects that were merged by hand, and return the rest.

    Their branches are left alone, because looking at the inbox must delete nothing.
    """
    rest = []
    for subject in subjects:
        merged, commit = survey.merged_by_hand(subject) or (subject, None)
        closed = [_close(context, part, commit, stop) for part in merged.parts_to_decide] if commit else []
        if not (commit and all(closed)):
            rest.append(subject)
    return rest


def _close(context: Context, subject: Subject, commit: str, stop: ShouldStop) -> bool:
    """Record that an item was merged by hand. Return False if a person has reopened it since."""
    decision = Decision(
        item_id=subject.item.id,
        run_id=subject.record.plan.run_id,
        verb=DecisionKind.MERGED_BY_HAND,
        by=None,
        at=time.time(),
        was=subject.item.status,
        becomes=Status.DONE,
        commit=commit,
        claimant="maintainer",
        candidate=subject.record.preferred,
    )
    with suppress(ItemUnavailable), context.lock_item(subject.item.id):
        # If it was closed before and a person has opened it again, the person wins.
        if (earlier := context.ledger.decisions.current(subject.item.id)) and earlier.becomes is Status.DONE:
            return False
        try:
            apply_decision(context, context.ledger.decisions.intend(decision), decision, stop)
            logger.bind(item=subject.item.id).info("its branch has been merged, so it is now done")
        except DispatcherError as error:
            logger.bind(item=subject.item.id).warning("it is merged, but not closed yet: {}", error)
    return True
