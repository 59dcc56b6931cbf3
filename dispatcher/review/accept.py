"""Accepting a result: merge, verify the merged tree, and only then move the base."""

import contextlib
import shlex

from dispatcher.domain.decision import Decision, Verb
from dispatcher.domain.evidence import Candidate
from dispatcher.domain.item import Status
from dispatcher.domain.text import clip, listed
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.review.decide import (
    OPEN,
    Reply,
    branches_by_part,
    deciding,
    deciding_on_all,
    decision_on,
)
from dispatcher.review.follow_through import carry_out, has_landed
from dispatcher.review.inbox import appraise, leaves_no_trace, require_runs
from dispatcher.review.result import Group, Result
from dispatcher.review.whole import Whole, whole_of
from dispatcher.verifier import fix_criterion
from dispatcher.worker.aside import verify_aside
from dispatcher.worker.bounds import Bounds
from dispatcher.worker.messages import render
from dispatcher.worker.prepare import check_copies
from dispatcher.worker.pull_requests import open_pull_request
from dispatcher.worker.stack import beneath, is_left_out
from dispatcher.worker.worker import Worker
from dispatcher.workspace import history, landing
from dispatcher.workspace.git import GitError, Rejected
from dispatcher.workspace.layout import holding
from dispatcher.workspace.mirror import Mirror
from dispatcher.workspace.process import Stop

_TRIES = 3  # at a base that others keep moving


def accept(
    worker: Worker, item_id: str, stop: Stop, *, last_green: bool = False, seen: str | None = None
) -> Reply:
    """`seen` is the commit that the maintainer was shown, if that is known."""
    with contextlib.ExitStack() as held:
        if mission := worker.ledger.missions.find(item_id):
            if last_green:
                raise UsageError(f"{mission.id} is a mission. Leave out --last-green")
            whole = held.enter_context(deciding_on_all(worker, mission, stop))
            item, runs = whole.item, whole.runs
        else:
            item = held.enter_context(deciding(worker, item_id, OPEN, stop))
            runs = require_runs(worker, item)
        if (name := worker.config.project_for(item)) != runs[-1].plan.project:
            raise UsageError(
                f"item {item.id} was run on project {runs[-1].plan.project}, not {name}. Retry it"
            )
        mirror = Mirror(worker.layout, name, worker.config.project(item))
        bounds = (
            Bounds(worker, name, mirror.project, mission) if mission else Bounds.of_work(worker, runs[-1])
        )
        if denial := bounds.on_moving_the_base():
            return Reply(item.id, f"Item {item.id} was not accepted, and nothing has changed: {denial}.")
        held.enter_context(holding(worker.layout.lock("accept", name), stop))
        for _ in range(_TRIES):
            mirror.fetch(stop)
            result = (
                whole_of(worker, mirror, mission, whole.parts)
                if mission
                else appraise(worker, mirror, item, runs)
            )
            work = _chosen(result, last_green=last_green)
            if seen not in (None, work):
                return _refusal(result, "its branch has changed since you looked at it")
            if reply := _unfounded(worker, mirror, result) or _land(
                worker, mirror, result, work, bounds, stop
            ):
                return reply
    return _refusal(result, f"{result.record.plan.base_branch} moved during each of {_TRIES} checks")


def _unfounded(worker: Worker, mirror: Mirror, result: Result) -> Reply | None:
    """Its branch has the work beneath it too, which must not go into the base unasked."""
    plan = result.record.plan
    tip = mirror.branches().get(plan.base_branch, plan.base)
    missing = [part for part in beneath(worker.ledger, plan) if not mirror.contains(tip, part.commit)]
    if missing and result.undermined:
        return _refusal(result, result.undermined, f"{_retry(result)} builds it again.")
    statuses = {part: worker.tracker.get(part.item_id).status for part in reversed(missing)}
    waiting = [
        p.item_id
        for p, status in statuses.items()
        if status is not Status.DONE or is_left_out(worker, mirror, tip, p)
    ]
    if not waiting:
        return None
    together = shlex.join(["dispatcher", "accept", *waiting, result.item.id])
    is_open = all(status in OPEN for part, status in statuses.items() if part.item_id in waiting)
    advice = (
        f"`{together}` takes them in order." if is_open else "Move that back to review, and accept it first."
    )
    return _refusal(result, f"it is stacked on item {listed(waiting)}, which is not merged yet", advice)


def _retry(result: Result, flags: str = "") -> str:
    return f"`dispatcher retry {'ITEM' if isinstance(result, Whole) else result.item.id}{flags}`"


def _chosen(result: Result, *, last_green: bool) -> str:
    item_id, green = result.item.id, result.record.tally.last_green
    if work := green if last_green else result.files and result.work:
        return work
    if last_green:
        raise UsageError(f"no tree of item {item_id}'s last run was green. Leave out --last-green")
    advice = "--last-green takes the green tree that it undid" if green else "Retry it, or discard it"
    raise UsageError(f"item {item_id} has no work to accept. {advice}")


def _land(
    worker: Worker, mirror: Mirror, result: Result, work: str, bounds: Bounds, stop: Stop
) -> Reply | None:
    """None if the base moved meanwhile, so that the merge has to be made and checked again."""
    base, decisions = result.record.plan.base_branch, worker.ledger.decisions
    if not (tip := mirror.branches().get(base)):
        raise UsageError(
            f"{mirror.project.repo} no longer has the branch {base}. Retry item {result.item.id}"
        )
    if result.is_stranded:
        reason = f"it would bring back commits that have been taken off {base}"
        return _refusal(result, reason, f"Rebase the branch, or {_retry(result, ' --fresh')}.")
    # What it was built on may have gone in amended or squashed. Then only its own changes follow.
    plan = result.record.plan
    is_uprooted = (
        not isinstance(result, Whole)
        and any(not mirror.contains(tip, part.commit) for part in plan.foundations)
        and mirror.contains(work, plan.base)
    )
    merge = (
        history.transplant(mirror.path, work, plan.base, tip)
        if is_uprooted
        else history.merge(mirror.path, tip, work)
    )
    if not merge.is_clean:
        advice = f"Resolve that on the branch, or {_retry(result, ' --fresh')}."
        return _refusal(result, f"it conflicts with {base} in {listed(merge.conflicts)}", advice)

    is_claimed = result.group is Group.VERIFIED and work == result.ending.commit
    if merge.tree == mirror.tree(tip):
        if leaves_no_trace(mirror, result.record.plan.base, work, tip):
            return _refusal(result, f"it has been merged into {base} before, and reverted there")
        merged = tip  # the base has the change already, but the item's own gate has yet to say so
    elif result.group is Group.VERIFIED and mirror.contains(work, tip) and not is_uprooted:
        merged = work
    else:
        message = render("commit_merge", plan=plan, is_claimed=is_claimed)
        merged = mirror.commit(
            merge.tree, tip, f"{message}\n", f"{plan.run_id}/merge", also=None if is_uprooted else work
        )
    check_copies(mirror, tip)
    criterion = fix_criterion(mirror, tip, result.item, keeps_files=bounds.keeps_files)
    receipt = verify_aside(worker, mirror, result.record.plan.run_id, Candidate(tip, merged, criterion), stop)
    if not receipt.passed:
        return _refusal(result, f"merged with {base}, {receipt.reason}", clip(receipt.output.strip(), 2000))

    parts = result.parts if isinstance(result, Whole) else (result,)
    # A branch on which the maintainer has committed something that is not going in stays theirs.
    owned = branches_by_part(worker, mirror, result)
    own = {run.ending.commit for run in result.runs if run.ending}
    tips = {name: at for branches in owned for name, at in branches.items()}
    theirs = [name for name, at in tips.items() if at not in own and not mirror.contains(work, at)]
    made = [
        decision_on(
            worker,
            part.item,
            Verb.ACCEPTED,
            Status.DONE,
            commit=work,
            claimant="engine" if is_claimed else "maintainer",
            receipt=receipt,
            branches={name: at for name, at in branches.items() if name not in theirs},
        )
        for part, branches in zip(parts, owned, strict=True)
    ]
    numbers, decision = [decisions.intend(each) for each in made], made[-1]
    try:
        if merged != tip:
            landing.advance(mirror, base, tip, merged, stop)
    except GitError as error:
        if not _arrived_anyway(worker, decision, error, stop):
            for number in numbers:
                decisions.settle(number, void=True)
            mirror.fetch(stop)
            return (
                None
                if mirror.branches().get(base) != tip
                else _not_moved(worker, mirror, result, work, error)
            )
    moved = f"Item {result.item.id} is accepted: {base} is at {merged[:10]}, and the gate passed on it."
    try:
        left = [f"{name} was left in place: it has commits of yours that are not merged." for name in theirs]
        for number, each in zip(numbers, made, strict=True):
            left += carry_out(worker, number, each, stop)
        return Reply(result.item.id, moved, decision, left)
    except DispatcherError as error:
        return Reply(result.item.id, moved, decision, [f"The next `dispatcher review` will tidy up: {error}"])


def _arrived_anyway(worker: Worker, decision: Decision, error: GitError, stop: Stop) -> bool:
    try:
        return has_landed(worker, decision, stop)
    except GitError:
        raise DispatcherError(
            f"it is not known whether the base moved: {error}. The next `dispatcher review` will look"
        ) from None


def _not_moved(worker: Worker, mirror: Mirror, result: Result, work: str, error: GitError) -> Reply:
    record, base = result.record, result.record.plan.base_branch
    if isinstance(error, landing.Disturbing):
        return _refusal(
            result, "it would disturb your checkout", str(error), "Commit or stash that, and accept again."
        )
    if not isinstance(error, Rejected):
        raise error
    may_propose = mirror.project.pull_requests and not Bounds.of_work(worker, record).on_pull_request()
    if may_propose and record.branch and work == result.work:
        address = open_pull_request(worker, record, mirror.project, draft=False)
        message = f"Item {result.item.id} passes when merged, but {base} is protected. Merge it at {address}"
        return Reply(result.item.id, message, pull_request=address)
    advice = f"Merge {record.branch} the way that {base} allows; `dispatcher review` will notice."
    return _refusal(
        result, f"it passes when merged, but the repository would not let {base} be moved", str(error), advice
    )


def _refusal(result: Result, reason: str, *details: str) -> Reply:
    message = f"Item {result.item.id} was not accepted, and nothing has changed: {reason}."
    return Reply(result.item.id, message, details=[detail for detail in details if detail])
