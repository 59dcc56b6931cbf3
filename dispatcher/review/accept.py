"""Accepting a result: merge, verify the merged tree, and only then move the base."""

from dispatcher.domain.decision import Decision, Verb
from dispatcher.domain.evidence import Candidate, Receipt
from dispatcher.domain.item import Status
from dispatcher.domain.record import Record
from dispatcher.domain.text import clip, listed
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.review.decide import OPEN, Reply, branches_of, deciding, decision_on
from dispatcher.review.follow_through import carry_out, has_landed
from dispatcher.review.inbox import appraise, leaves_no_trace, require_runs
from dispatcher.review.result import Group, Result
from dispatcher.verifier import fix_criterion, verify
from dispatcher.worker.messages import render
from dispatcher.worker.prepare import check_copies
from dispatcher.worker.pull_requests import open_pull_request
from dispatcher.worker.worker import Worker
from dispatcher.workspace import history, landing
from dispatcher.workspace.checkout import SetupError
from dispatcher.workspace.commands import Site
from dispatcher.workspace.git import GitError, Rejected
from dispatcher.workspace.layout import holding
from dispatcher.workspace.mirror import Mirror
from dispatcher.workspace.process import Stop
from dispatcher.workspace.redact import Redactor
from dispatcher.workspace.survivors import clear_away

_TRIES = 3  # at a base that others keep moving


def accept(
    worker: Worker, item_id: str, stop: Stop, *, last_green: bool = False, seen: str | None = None
) -> Reply:
    """`seen` is the commit that the maintainer was shown, if that is known."""
    with deciding(worker, item_id, OPEN, stop) as item:
        runs = require_runs(worker, item)
        if (name := worker.config.project_for(item)) != runs[-1].plan.project:
            raise UsageError(
                f"item {item.id} was run on project {runs[-1].plan.project}, not {name}. Retry it"
            )
        mirror = Mirror(worker.layout, name, worker.config.project(item))
        with holding(worker.layout.lock("accept", name), stop):
            for _ in range(_TRIES):
                mirror.fetch(stop)
                result = appraise(mirror, item, runs)
                work = _chosen(result, last_green=last_green)
                if seen not in (None, work):
                    return _refusal(result, "its branch has changed since you looked at it")
                if reply := _land(worker, mirror, result, work, stop):
                    return reply
    return _refusal(result, f"{result.record.plan.base_branch} moved during each of {_TRIES} checks")


def verify_again(worker: Worker, mirror: Mirror, record: Record, candidate: Candidate, stop: Stop) -> Receipt:
    """For a run that has ended. The caller owns its item, and the logs join the run's own."""
    site = Site(worker.layout, mirror, record.plan.run_id, Redactor.of(mirror.project), worker.sandbox)
    clear_away(site)  # after one of these that was killed
    worker.layout.logs(site.run_id).mkdir(exist_ok=True)
    mirror.fetch_large_files(candidate.commit, stop)
    try:
        return verify(candidate, site, stop)
    except SetupError as error:
        raise DispatcherError(f"on the base, {error}\n{clip(error.output, 2000)}") from None


def _chosen(result: Result, *, last_green: bool) -> str:
    item_id, green = result.item.id, result.record.tally.last_green
    if work := green if last_green else result.files and result.work:
        return work
    if last_green:
        raise UsageError(f"no tree of item {item_id}'s last run was green. Leave out --last-green")
    advice = "--last-green takes the green tree that it undid" if green else "Retry it, or discard it"
    raise UsageError(f"item {item_id} has no work to accept. {advice}")


def _land(worker: Worker, mirror: Mirror, result: Result, work: str, stop: Stop) -> Reply | None:
    """None if the base moved meanwhile, so that the merge has to be made and checked again."""
    base, decisions = result.record.plan.base_branch, worker.ledger.decisions
    if not (tip := mirror.branches().get(base)):
        raise UsageError(
            f"{mirror.project.repo} no longer has the branch {base}. Retry item {result.item.id}"
        )
    if result.is_stranded:
        reason = f"it would bring back commits that have been taken off {base}"
        return _refusal(result, reason, f"Rebase the branch, or `dispatcher retry {result.item.id} --fresh`.")
    merge = history.merge(mirror.path, tip, work)
    if not merge.is_clean:
        advice = f"Resolve that on the branch, or `dispatcher retry {result.item.id} --fresh`."
        return _refusal(result, f"it conflicts with {base} in {listed(merge.conflicts)}", advice)

    is_claimed = result.group is Group.VERIFIED and work == result.ending.commit
    if merge.tree == mirror.tree(tip):
        if leaves_no_trace(mirror, result.record.plan.base, work, tip):
            return _refusal(result, f"it has been merged into {base} before, and reverted there")
        merged = tip  # the base has the change already, but the item's own gate has yet to say so
    elif result.group is Group.VERIFIED and mirror.contains(work, tip):
        merged = work
    else:
        message = render("commit_merge", plan=result.record.plan, is_claimed=is_claimed)
        merged = mirror.commit(
            merge.tree, tip, f"{message}\n", f"{result.record.plan.run_id}/merge", also=work
        )
    check_copies(mirror, tip)
    candidate = Candidate(tip, merged, fix_criterion(mirror, tip, result.item))
    receipt = verify_again(worker, mirror, result.record, candidate, stop)
    if not receipt.passed:
        return _refusal(result, f"merged with {base}, {receipt.reason}", clip(receipt.output.strip(), 2000))

    # A branch on which the maintainer has committed something that is not going in stays theirs.
    branches, own = branches_of(mirror, result.runs), {run.ending.commit for run in result.runs if run.ending}
    theirs = [name for name, at in branches.items() if at not in own and not mirror.contains(work, at)]
    decision = decision_on(
        worker,
        result.item,
        Verb.ACCEPTED,
        Status.DONE,
        commit=work,
        claimant="engine" if is_claimed else "maintainer",
        receipt=receipt,
        branches={name: at for name, at in branches.items() if name not in theirs},
    )
    number = decisions.intend(decision)
    try:
        if merged != tip:
            landing.advance(mirror, base, tip, merged, stop)
    except GitError as error:
        if not _arrived_anyway(worker, decision, error, stop):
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
        return Reply(result.item.id, moved, decision, left + carry_out(worker, number, decision, stop))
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
    if mirror.project.pull_requests and record.branch and work == result.work:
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
