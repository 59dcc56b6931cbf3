"""`retry`, `discard` and `restore`, and what every decision begins with."""

import getpass
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from loguru import logger

from dispatcher.domain.decision import RESTORABLE_SECONDS, Decision, Verb
from dispatcher.domain.item import Comment, Item, Status
from dispatcher.domain.mission import Mission
from dispatcher.domain.record import Record
from dispatcher.domain.text import listed
from dispatcher.errors import UsageError
from dispatcher.review.follow_through import carry_out, finish_decisions
from dispatcher.review.inbox import completed, require_runs
from dispatcher.review.result import Result
from dispatcher.review.whole import Whole, stands
from dispatcher.worker.deliver import mirror_of
from dispatcher.worker.recover import settle
from dispatcher.worker.worker import Worker
from dispatcher.workspace.base_history import Presence, presence
from dispatcher.workspace.git import GitError
from dispatcher.workspace.mirror import Mirror
from dispatcher.workspace.process import Stop

OPEN = Status.REVIEW, Status.WAITING, Status.READY, Status.INBOX


@dataclass(frozen=True)
class Reply:
    """What came of a decision, for a person. With no `decision`, nothing has changed."""

    item_id: str
    message: str
    decision: Decision | None = None
    details: Sequence[str] = field(default_factory=tuple)
    pull_request: str | None = None


@contextmanager
def deciding(
    worker: Worker, item_id: str, statuses: Collection[Status], stop: Stop, seen_run: str | None = None
) -> Iterator[Item]:
    """The item as it is now, with no run of it and no other decision on it under way."""
    item_id = worker.tracker.get(item_id).id
    with worker.owning(item_id), logger.contextualize(item=item_id):
        settle(worker, item_id, stop)
        finish_decisions(worker, item_id, stop)
        item = worker.tracker.get(item_id)
        if item.status not in statuses:
            last = worker.ledger.decisions.standing(item_id)
            is_restorable = last and last.verb is Verb.DISCARDED and item.status is Status.CANCELLED
            advice = f". `dispatcher restore {item_id}` brings it back" if is_restorable else ""
            if item.status is Status.DONE:
                advice = f". `dispatcher move {item_id} ready` opens it again"
            raise UsageError(f"item {item_id} is {item.status}, so nothing was changed{advice}")
        latest = worker.ledger.runs.latest(item_id)
        if seen_run and latest and latest.plan.run_id != seen_run:
            raise UsageError(
                f"item {item_id} has been run again since you looked at it, so nothing was changed"
            )
        yield item


@contextmanager
def deciding_on_all(worker: Worker, mission: Mission, stop: Stop) -> Iterator[Whole]:
    """A completed mission, with each of its undecided parts held likewise."""
    with ExitStack() as held:
        for part in completed(worker, mission).parts:
            held.enter_context(deciding(worker, part.item.id, OPEN, stop))
        whole = completed(worker, mission, stop)
        if fallen := [part.item_id for part in whole.proof.parts if not stands(worker, mission, part)]:
            raise UsageError(
                f"item {listed(fallen)} of mission {mission.id} has been sent back or set aside, so nothing "
                "was changed. Decide on its items one by one"
            )
        if not whole.parts:
            raise UsageError(f"every item of mission {mission.id} is decided, so nothing was changed")
        yield whole


def decision_on(worker: Worker, item: Item, verb: Verb, becomes: Status, **details: Any) -> Decision:
    latest = worker.ledger.runs.latest(item.id)
    return Decision(
        item_id=item.id,
        run_id=latest.plan.run_id if latest else None,
        verb=verb,
        by=getpass.getuser(),
        at=time.time(),
        was=item.status,
        becomes=becomes,
        **details,
    )


def branches_of(mirror: Mirror, runs: Sequence[Record]) -> dict[str, str]:
    """Those of every attempt that are still there."""
    names = {run.branch for run in runs if run.plan.project == mirror.name}
    return {name: tip for name, tip in mirror.branches().items() if name in names}


def branches_by_part(worker: Worker, mirror: Mirror, result: Result) -> list[dict[str, str]]:
    """What a decision on each part removes. A mission's own branches go with its last part."""
    if not isinstance(result, Whole):
        return [branches_of(mirror, result.runs)]
    *others, last = (branches_of(mirror, part.runs) for part in result.parts)
    names = {evidence.branch for evidence in worker.ledger.missions.evidence(result.mission)}
    own = {name: tip for name, tip in mirror.branches().items() if name in names}
    return [*others, last | own | branches_of(mirror, worker.ledger.runs.history(result.mission.id))]


def with_commits_of_others(
    mirror: Mirror, result: Result, owned: Sequence[Mapping[str, str]], landing: str | None = None
) -> dict[str, str]:
    """Return each branch on which a person has commits that the base will not have, and what to say of it."""
    own = {run.ending.commit for run in (*result.runs, result.record) if run.ending}
    keepers = list(filter(None, (landing, mirror.branches().get(result.record.plan.base_branch))))
    return {
        name: f"{name} was left in place: it has commits of yours that are not merged."
        for branches in owned
        for name, tip in branches.items()
        if tip not in own and not any(mirror.contains(keeper, tip) for keeper in keepers)
    }


def retry(
    worker: Worker,
    item_id: str,
    stop: Stop,
    *,
    lane: str | None,
    note: str | None,
    fresh: bool,
    seen_run: str | None = None,
) -> Reply:
    if mission := worker.ledger.missions.find(item_id):
        raise UsageError(f"{mission.id} is a mission. Retry the item that has to change")
    with deciding(worker, item_id, (*OPEN, Status.CANCELLED), stop, seen_run) as item:
        asked, latest = worker.ledger.decisions.next_run(item.id), worker.ledger.runs.latest(item.id)
        lane = worker.config.lane_for(item, lane) if lane else asked.lane
        fresh = fresh or asked.fresh
        if note and Comment(note) not in item.comments[-1:]:
            worker.tracker.comment(item.id, Comment(note))
        decision = decision_on(worker, item, Verb.RETRIED, Status.READY, lane=lane, fresh=fresh)
        carry_out(worker, worker.ledger.decisions.intend(decision), decision, stop)
    start = (
        latest.branch
        if latest and latest.branch and not (fresh or _was_reverted(worker, latest, stop))
        else "the base"
    )
    return Reply(
        item.id, f"Item {item.id} is queued again, from {start}{f', on lane {lane}' * bool(lane)}.", decision
    )


def _was_reverted(worker: Worker, record: Record, stop: Stop) -> bool:
    mirror = mirror_of(worker, record)
    with suppress(GitError):  # a retry does not need the repository to answer
        mirror.fetch(stop)
    plan, commit = record.plan, record.ending and record.ending.commit
    if not (commit and mirror.has(commit) and (tip := mirror.branches().get(plan.base_branch))):
        return False
    return presence(mirror, plan.base, commit, tip, plan.run_id) is Presence.REVERTED


def discard(worker: Worker, item_id: str, stop: Stop, *, seen_run: str | None = None) -> Reply:
    with ExitStack() as held:
        if mission := worker.ledger.missions.find(item_id):
            whole = held.enter_context(deciding_on_all(worker, mission, stop))
            result: Result = whole
            items = [part.item for part in whole.parts]
            mirror = mirror_of(worker, whole.runs[-1])
        else:
            item = held.enter_context(deciding(worker, item_id, OPEN, stop, seen_run))
            runs = require_runs(worker, item)
            (mirror := mirror_of(worker, runs[-1])).fetch(stop)
            result = Result(item, runs, None, runs[-1].plan.base, ())
            items = [item]
        item_id, owned = result.item.id, branches_by_part(worker, mirror, result)
        theirs = with_commits_of_others(mirror, result, owned)
        owned = [{name: tip for name, tip in branches.items() if name not in theirs} for branches in owned]
        left = list(theirs.values())
        for item, branches in zip(items, owned, strict=True):
            decision = decision_on(
                worker, item, Verb.DISCARDED, Status.CANCELLED, branches=branches, fresh=True
            )
            left += carry_out(worker, worker.ledger.decisions.intend(decision), decision, stop)
    gone = f", with {listed(names)}" if (names := [name for branches in owned for name in branches]) else ""
    undo = f"`dispatcher restore {item_id}` undoes that for 30 days"
    return Reply(item_id, f"Item {item_id} is discarded{gone}. {undo}.", decision, left)


def restore(worker: Worker, item_id: str, stop: Stop) -> Reply:
    if mission := worker.ledger.missions.find(item_id):
        decisions = filter(
            None, map(worker.ledger.decisions.standing, [*mission.contract.members, mission.id])
        )
        replies = [_restore(worker, d.item_id, stop) for d in decisions if d.verb is Verb.DISCARDED]
        if not replies:
            raise UsageError(f"no item of mission {mission.id} has been discarded")
        return Reply(mission.id, f"Item {mission.id} is restored.", replies[-1].decision)
    return _restore(worker, item_id, stop)


def _restore(worker: Worker, item_id: str, stop: Stop) -> Reply:
    with deciding(worker, item_id, (*OPEN, Status.CANCELLED), stop) as item:
        discarded = worker.ledger.decisions.standing(item.id)
        if not discarded or discarded.verb is not Verb.DISCARDED:
            raise UsageError(f"item {item.id} has not been discarded, or has been retried or run since")
        if time.time() - discarded.at > RESTORABLE_SECONDS:
            raise UsageError(
                f"item {item.id} was discarded over 30 days ago. `dispatcher retry {item.id}` starts afresh"
            )
        decision = decision_on(worker, item, Verb.RESTORED, discarded.was, branches=discarded.branches)
        carry_out(worker, worker.ledger.decisions.intend(decision), decision, stop)
    back = f", with {listed(decision.branches)}" if decision.branches else ""
    return Reply(item.id, f"Item {item.id} is restored to {decision.becomes}{back}.", decision)
