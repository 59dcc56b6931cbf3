"""Accepting a result: merge, verify the merged tree, and only then move the base."""

import contextlib
import functools
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace

from dispatcher.domain.decision import Decision, Verb
from dispatcher.domain.evidence import Candidate, Receipt
from dispatcher.domain.item import Item, Status
from dispatcher.domain.record import Record
from dispatcher.domain.text import clip, listed
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.review.assessment import is_stranded
from dispatcher.review.decide import (
    OPEN,
    Reply,
    branches_by_part,
    deciding,
    deciding_on_all,
    decision_on,
    with_commits_of_others,
)
from dispatcher.review.follow_through import carry_out, has_landed
from dispatcher.review.inbox import appraise, require_runs
from dispatcher.review.landing_commit import MessageOptions, is_claimed, landing_commit
from dispatcher.review.result import Result
from dispatcher.review.whole import Whole, whole_of
from dispatcher.verifier import fix_criterion
from dispatcher.worker.aside import verify_aside
from dispatcher.worker.bounds import Bounds
from dispatcher.worker.prepare import check_copies
from dispatcher.worker.pull_requests import open_pull_request
from dispatcher.worker.stack import beneath, is_left_out, is_merged_by_decision
from dispatcher.worker.worker import Worker
from dispatcher.workspace import landing, merges
from dispatcher.workspace.authorship import NotSigned, identity
from dispatcher.workspace.base_checkout import BaseCheckout, CheckoutRefused
from dispatcher.workspace.base_history import Presence, presence
from dispatcher.workspace.git import GitError, Rejected
from dispatcher.workspace.git_version import checked_git_version
from dispatcher.workspace.layout import holding
from dispatcher.workspace.mirror import Mirror
from dispatcher.workspace.process import Stop
from dispatcher.workspace.upstream import Upstream

_TRIES = 3  # at a base that others keep moving


class _Refused(Exception):
    """The result cannot land. Its arguments are the reason, and then any details and advice."""


def accept(
    worker: Worker,
    item_id: str,
    stop: Stop,
    *,
    last_green: bool = False,
    seen: str | None = None,
    message_options: MessageOptions | None = None,
) -> Reply:
    """`seen` is the commit that the maintainer was shown, if that is known."""
    checked_git_version()
    message_options = message_options or MessageOptions()
    if message_options.edit:  # a base that moves meanwhile must not cost them their text
        message_options = replace(message_options, edit=functools.cache(message_options.edit))
    with contextlib.ExitStack() as held:
        if mission := worker.ledger.missions.find(item_id):
            if last_green:
                raise UsageError(f"{mission.id} is a mission. Leave out --last-green")
            whole = held.enter_context(deciding_on_all(worker, mission, stop))
            item, runs = whole.item, whole.runs
        else:
            item = held.enter_context(deciding(worker, item_id, OPEN, stop))
            runs = require_runs(worker, item)
            if runs[-1].tally.is_answer and not last_green:
                return _accept_answer(worker, item, runs[-1], stop)
        if (name := worker.config.project_for(item)) != runs[-1].plan.project:
            raise UsageError(
                f"item {item.id} was run on project {runs[-1].plan.project}, not {name}. Retry it"
            )
        mirror = Mirror(worker.layout, name, worker.config.project(item))
        bounds = (
            Bounds(worker, name, mirror.project, mission) if mission else Bounds.of_work(worker, runs[-1])
        )
        if denial := bounds.on_moving_the_base():
            return _refusal(item.id, denial)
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
                return _refusal(item.id, "its branch has changed since you looked at it")
            try:
                if reply := _Acceptance(worker, mirror, result, work, stop).land(bounds, message_options):
                    return reply
            except _Refused as refusal:
                return _refusal(item.id, *refusal.args)
            except CheckoutRefused as refusal:
                return _refusal(item.id, refusal.reason, *refusal.details)
            except NotSigned as error:
                return _refusal(item.id, "commit.gpgSign is on, and your git could not sign", str(error))
    return _refusal(item.id, f"{result.record.plan.base_branch} moved during each of {_TRIES} checks")


def _accept_answer(worker: Worker, item: Item, record: Record, stop: Stop) -> Reply:
    """Close an item whose engine said that nothing needs changing. No branch is merged or removed."""
    decision = decision_on(worker, item, Verb.ANSWER_ACCEPTED, Status.DONE)
    details = carry_out(worker, worker.ledger.decisions.intend(decision), decision, stop)
    if record.branch:
        details.append(f"The files that it changed were not merged. They are still on {record.branch}.")
    message = f"Item {item.id} is closed with its answer. {record.plan.base_branch} has not moved."
    return Reply(item.id, message, decision, details)


def _chosen(result: Result, *, last_green: bool) -> str:
    item_id, green = result.item.id, result.record.tally.last_green
    if work := green if last_green else result.files and result.work:
        return work
    if last_green:
        raise UsageError(f"no tree of item {item_id}'s last run was green. Leave out --last-green")
    advice = "--last-green takes the green tree that it undid" if green else "Retry it, or discard it"
    raise UsageError(f"item {item_id} has no work to accept. {advice}")


def _refusal(item_id: str, reason: str, *details: str) -> Reply:
    message = f"Item {item_id} was not accepted, and nothing has changed: {reason}."
    return Reply(item_id, message, details=[detail for detail in details if detail])


@dataclass(frozen=True)
class _Acceptance:
    """One try at landing `work`, on the base as it was last fetched."""

    worker: Worker
    mirror: Mirror
    result: Result
    work: str
    stop: Stop

    def land(self, bounds: Bounds, message_options: MessageOptions) -> Reply | None:
        """None if the base moved meanwhile, so that the merge has to be made and checked again."""
        tip = self._tip()
        self._check_foundations(tip)
        self._check_nothing_comes_back()
        if checkout := BaseCheckout.find(self.mirror, self._base):
            checkout.check_idle()  # now too, so that nobody waits for the gate in vain
        merged = self._merge(tip, message_options)
        return self._record(self._verify(tip, merged, bounds))

    @property
    def _base(self) -> str:
        return self.result.record.plan.base_branch

    def _retry(self, flags: str = "") -> str:
        return (
            f"`dispatcher retry {'ITEM' if isinstance(self.result, Whole) else self.result.item.id}{flags}`"
        )

    def _tip(self) -> str:
        project = self.mirror.project
        if self.mirror.is_result_branch(self._base) and self._base != project.base:
            advice = f"Set the project's base, and {self._retry(' --fresh')}."
            raise _Refused(f"it was run on {self._base}, which is the branch of a result and no base", advice)
        if not (tip := self.mirror.branches().get(self._base)):
            raise UsageError(
                f"{project.repo} no longer has the branch {self._base}. Retry item {self.result.item.id}"
            )
        return tip

    def _check_foundations(self, tip: str) -> None:
        """Its branch has the work beneath it too, which must not go into the base unasked."""
        worker, mirror, result = self.worker, self.mirror, self.result
        parts = beneath(worker.ledger, result.record.plan)
        missing = [part for part in parts if not mirror.contains(tip, part.commit)]
        if missing and result.undermined:
            raise _Refused(result.undermined, f"{self._retry()} builds it again.")
        statuses = {part: worker.tracker.get(part.item_id).status for part in reversed(missing)}
        waiting = [
            p.item_id
            for p, status in statuses.items()
            if status is not Status.DONE or is_left_out(worker, mirror, tip, p)
        ]
        if not waiting:
            return
        together = shlex.join(["dispatcher", "accept", *waiting, result.item.id])
        is_open = all(status in OPEN for part, status in statuses.items() if part.item_id in waiting)
        advice = (
            f"`{together}` takes them in order."
            if is_open
            else "Move that back to review, and accept it first."
        )
        raise _Refused(f"it is stacked on item {listed(waiting)}, which is not merged yet", advice)

    def _check_nothing_comes_back(self) -> None:
        result, base = self.result, self._base
        if is_stranded(self.mirror, result, self.work):
            advice = f"{self._retry()} carries its own changes over to {base} as it is now."
            raise _Refused(f"it would bring back commits that have been taken off {base}", advice)
        if result.presence is Presence.REVERTED:
            closing = shlex.join(["dispatcher", "move", result.item.id, "done"])
            advice = f"{self._retry()} starts it again from {base}, and `{closing}` closes it as it is."
            raise _Refused(f"it has been merged into {base} before, and reverted there", advice)
        if isinstance(result, Whole) and result.reverted_parts:
            reason = (
                f"item {listed(result.reverted_parts)} has been merged into {base} before, and reverted there"
            )
            raise _Refused(reason, "Decide on its items one by one.")

    def _landed_otherwise(self, tip: str) -> list[str]:
        """Return the commits beneath the work that went in signed, amended or squashed, or are out again."""
        mirror, result, plan = self.mirror, self.result, self.result.record.plan
        if isinstance(result, Whole):
            landed = (
                p
                for p in (*result.proof.parts, *plan.foundations)
                if is_merged_by_decision(self.worker.ledger, p)
            )
            return [part.commit for part in landed if not mirror.contains(tip, part.commit)]
        is_missing = any(not mirror.contains(tip, part.commit) for part in plan.foundations)
        return [plan.base] if is_missing and mirror.contains(self.work, plan.base) else []

    def _merge(self, tip: str, message_options: MessageOptions) -> str:
        mirror, work, plan = self.mirror, self.work, self.result.record.plan
        without = self._landed_otherwise(tip)
        merge = merges.transplant(mirror, work, tip, without) if without else merges.merge(mirror, tip, work)
        if not merge.is_clean:
            advice = f"Resolve that on the branch, or {self._retry(' --fresh')}."
            raise _Refused(f"it conflicts with {self._base} in {listed(merge.conflicts)}", advice)
        if merge.tree != mirror.tree(tip):
            return landing_commit(mirror, self.result, work, tip, merge.tree, without, message_options)
        if presence(mirror, plan.base, work, tip, plan.run_id) is not Presence.PRESENT:
            reason = f"merging it would change nothing, and yet {self._base} does not have its change"
            raise _Refused(reason, f"{self._retry(' --fresh')} does the work again.")
        return tip  # the base has the change already, but the item's own gate has yet to say so

    def _verify(self, tip: str, merged: str, bounds: Bounds) -> Receipt:
        check_copies(self.mirror, tip)
        criterion = fix_criterion(self.mirror, tip, self.result.item, keeps_files=bounds.keeps_files)
        candidate = Candidate(tip, merged, criterion, self._base)
        receipt = verify_aside(self.worker, self.mirror, self.result.record.plan.run_id, candidate, self.stop)
        if not receipt.passed:
            raise _Refused(f"merged with {self._base}, {receipt.reason}", clip(receipt.output.strip(), 2000))
        return receipt

    def _record(self, receipt: Receipt) -> Reply | None:
        """Store the decision, move the base, and close the item."""
        worker, mirror, result, stop = self.worker, self.mirror, self.result, self.stop
        owned = branches_by_part(worker, mirror, result)
        theirs = with_commits_of_others(mirror, result, owned, self.work)
        made = [
            decision_on(
                worker,
                part.item,
                Verb.ACCEPTED,
                Status.DONE,
                commit=self.work,
                claimant="engine" if is_claimed(result, self.work) else "maintainer",
                receipt=receipt,
                branches={name: at for name, at in branches.items() if name not in theirs},
            )
            for part, branches in zip(
                result.parts if isinstance(result, Whole) else [result], owned, strict=True
            )
        ]
        numbers, decision = [worker.ledger.decisions.intend(each) for each in made], made[-1]
        try:
            if receipt.commit != receipt.base:
                landing.advance(mirror, self._base, receipt.base, receipt.commit, stop)
        except GitError as error:
            if not self._arrived_anyway(decision, error):
                for number in numbers:
                    worker.ledger.decisions.settle(number, void=True)
                mirror.fetch(stop)
                return self._not_moved(error) if mirror.branches().get(self._base) == receipt.base else None
        now = f"{self._base} is at {receipt.commit[:10]}, and the gate passed on it"
        details = [*self._remarks(), *theirs.values()]
        try:
            for number, each in zip(numbers, made, strict=True):
                details += carry_out(worker, number, each, stop)
        except DispatcherError as error:
            details.append(f"The next `dispatcher review` will tidy up: {error}")
        return Reply(result.item.id, f"Item {result.item.id} is accepted: {now}.", decision, details)

    def _remarks(self) -> Iterator[str]:
        """Yield what the maintainer may not know of what has landed, and where."""
        result, green = self.result, self.result.green_tree
        if green and green.commit == self.work:
            yield f"It is the last green tree, which changes {listed([file.path for file in green.files])}."
        warnings = green.warnings if green and green.commit == self.work else result.concerns
        yield from (f"! {warning}" for warning in warnings)
        if not identity(self.mirror):
            yield "Your git has no user.name and user.email, so the commits are by dispatcher@localhost."
        if upstream := Upstream.of(self.mirror, self._base):
            push = f"`git push {upstream.remote} {self._base}` sends it."
            if upstream.lag(self.stop):
                push = f"It lacks commits from there, so pull first. Then {push}"
            moved = f"Only the local branch {self._base} has moved, and nothing was pushed to {upstream}."
            yield f"{moved} {push}"

    def _arrived_anyway(self, decision: Decision, error: GitError) -> bool:
        try:
            return has_landed(self.worker, decision, self.stop)
        except GitError:
            raise DispatcherError(
                f"it is not known whether the base moved: {error}. The next `dispatcher review` will look"
            ) from None

    def _not_moved(self, error: GitError) -> Reply:
        record, project, item_id, base = (
            self.result.record,
            self.mirror.project,
            self.result.item.id,
            self._base,
        )
        if not isinstance(error, Rejected):
            raise error
        may_propose = project.pull_requests and not Bounds.of_work(self.worker, record).on_pull_request()
        if may_propose and record.branch and self.work == self.result.work:
            address = open_pull_request(self.worker, record, project, draft=False)
            message = f"Item {item_id} passes when merged, but {base} is protected. Merge it at {address}"
            return Reply(item_id, message, pull_request=address)
        advice = f"Merge {record.branch} the way that {base} allows; `dispatcher review` will notice."
        raise _Refused(
            f"it passes when merged, but the repository would not let {base} be moved", str(error), advice
        )
