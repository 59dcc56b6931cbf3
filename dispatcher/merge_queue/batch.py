"""One try at landing several results on one base: merge them, verify them together, and move the base."""

import itertools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from dispatcher.context import Context
from dispatcher.decisions.decide import DecisionOutcome
from dispatcher.domain.flakes import Flakes
from dispatcher.domain.text import clip, strip_controls
from dispatcher.errors import DispatcherError
from dispatcher.merge_queue.batch_search import BatchSearch
from dispatcher.merge_queue.landing import Landing, Refused, Unmergeable
from dispatcher.merge_queue.merge_chain import MergeChain, OnProgress, with_items
from dispatcher.merge_queue.move_base import BaseMoved, move_base
from dispatcher.merge_queue.verdicts import Ids, Outage
from dispatcher.policy.constraints import ConstraintChecker
from dispatcher.repository.base_checkout import BaseCheckout, CheckoutRefused
from dispatcher.repository.git import Rejected
from dispatcher.system.process import ShouldStop
from dispatcher.worker.pull_requests import publish_pull_request


class Batch:
    """Results for one base. One that has no outcome after `land` is left for a later batch."""

    def __init__(
        self,
        context: Context,
        landings: Mapping[str, Landing],
        stop: ShouldStop,
        on_progress: OnProgress,
        before_move: Callable[[Ids], None],
    ) -> None:
        self.outcomes: dict[str, DecisionOutcome | DispatcherError] = {}
        self.overtaken: Ids = ()  # they passed, but someone else moved the base first
        self.to_separate: list[str] = []  # they passed, but the repository may object to one of them
        self._context = context
        self._landings = landings
        self._stop = stop
        self._on_progress = on_progress
        self._before_move = before_move
        first = next(iter(landings.values()))
        self._project = first.mirror.name
        self._base = first.base
        self._upstream = first.mirror.project.upstream  # its base is never moved from here
        self._checkout = None if self._upstream else BaseCheckout.find(first.mirror, first.base)

    def land(self) -> None:
        """Land all that pass together. An error that stops the batch is the outcome of each result left."""
        ids = tuple(self._landings)
        try:
            if self._checkout:
                self._checkout.check_idle()  # checked early too, so that nobody waits for the gate in vain
            ids = self._first_group()
            self._search_and_land({item_id: self._landings[item_id] for item_id in ids})
        except CheckoutRefused as refusal:
            self._refuse_undecided(ids, Refused(refusal.reason, *refusal.details))
        except DispatcherError as error:
            self._refuse_undecided(ids, error)

    def _first_group(self) -> Ids:
        """Return the results up to one that may disturb the checkout. Git has to judge that one by itself."""
        ids = tuple(self._landings)
        in_the_way = self._in_the_way(ids)
        return tuple(itertools.takewhile(lambda item_id: item_id not in in_the_way, ids)) or ids[:1]

    def _in_the_way(self, ids: Ids) -> list[str]:
        """Return those of several results that change a path with uncommitted work in the base's checkout."""
        if not self._checkout or len(ids) == 1:
            return []
        uncommitted = self._checkout.uncommitted_paths()
        return [item_id for item_id in ids if _overlap(self._landings[item_id].paths, uncommitted)]

    def _search_and_land(self, landings: Mapping[str, Landing]) -> None:
        chain = MergeChain(self._context, landings, self._stop, self._on_progress)
        foundations = {
            item_id: [other for other in landings if landing.builds_on(landings[other])]
            for item_id, landing in landings.items()
        }
        may_repair = [item_id for item_id, landing in landings.items() if _may_repair_base(landing)]
        try:
            selection = BatchSearch(chain, foundations, may_repair).run()
        except Outage as outage:
            self._refuse_unmerged(chain, filter(chain.is_hopeless, chain.obstacles))
            for item_id in landings:
                self._refuse_undecided([item_id], self._blameless(item_id, chain, outage.ids))
            return
        own_tests = {name for landing in landings.values() for name in landing.own_tests}
        flakes = Flakes.among(chain.receipts.values(), own_tests)
        self._context.ledger.flaky_tests.add(self._project, flakes.tests)
        for failure in selection.failures:
            receipt = chain.receipt((*failure.after, failure.item_id), passed=False)
            refusal = landings[failure.item_id].failed_check(receipt.reason, receipt.output, failure.partners)
            self._refuse(failure.item_id, refusal)
        # A result that could not be merged onto others is tried again, on the base as they leave it.
        is_settled = not (selection.passing or selection.failures)
        unmerged = (item_id for item_id in chain.obstacles if item_id not in selection.passing)
        self._refuse_unmerged(chain, unmerged if is_settled else filter(chain.is_hopeless, unmerged))
        if ids := selection.passing:
            remarks = {
                each: list(flakes.remarks(landings[each].own_tests, chain.known_flaky)) for each in ids
            }
            self._move_base(ids, chain, remarks)

    def _refuse_unmerged(self, chain: MergeChain, ids: Iterable[str]) -> None:
        for item_id in ids:
            self._refuse_undecided([item_id], chain.obstacles[item_id])

    def _blameless(self, item_id: str, chain: MergeChain, red: Ids) -> Refused:
        """Return the refusal for a gate that fails on `red`, without the results in doubt."""
        base, landing = self._base, self._landings[item_id]
        receipt = chain.receipt(red, passed=False)
        if red:
            advice = "It had just passed there, so no result is at fault. Accept this again."
        elif (item_id,) in chain.receipts and _may_repair_base(landing):
            advice = (
                f"With this result merged, {chain.receipts[item_id,][-1].reason}. Repair {base} and accept "
                f"this again, or {landing.retry_command()} has the engine go on from {base} as it is now."
            )
        else:
            advice = f"Repair {base}, or accept by itself a result that repairs it. Then accept this again."
        reason = f"on {base} {with_items(red)}, {receipt.reason}"
        return Refused(reason, clip(receipt.output.strip(), 2000), advice)

    def _move_base(self, ids: Ids, chain: MergeChain, remarks: Mapping[str, Sequence[str]]) -> None:
        receipt = chain.receipt(ids, passed=True)
        if self._upstream and receipt.commit != receipt.base:
            self._leave_unmerged(ids, f"It is a branch of the upstream, {self._upstream}.")
            return
        self._before_move(ids)
        landings = {each: self._landings[each] for each in ids}
        try:
            outcomes = move_base(self._context, landings, receipt, chain.in_base_since(ids), self._stop)
        except BaseMoved:
            self.overtaken = ids
        except CheckoutRefused as refusal:
            self.to_separate = self._in_the_way(ids)  # the maintainer may have edited during the gate
            if not self.to_separate:
                self._refuse_undecided(ids, Refused(refusal.reason, *refusal.details))
        except Rejected as rejection:
            self._leave_unmerged(ids, str(rejection))
        else:
            for item_id, outcome in zip(ids, outcomes, strict=True):
                self.outcomes[item_id] = replace(outcome, details=[*outcome.details, *remarks[item_id]])

    def _leave_unmerged(self, ids: Ids, why: str) -> None:
        """Open a pull request for each result that may have one. Any other is refused only by itself."""
        for item_id in ids:
            landing = self._landings[item_id]
            record = landing.result.record
            if any(landing.builds_on(self._landings[other]) for other in ids):
                continue  # the next batch finds that its foundation is not merged
            if self._may_propose(landing):
                self.outcomes[item_id] = self._propose(landing)
            elif len(ids) > 1:
                self.to_separate.append(item_id)
            else:
                self._refuse(item_id, self._refusal_to_move(record.branch, why))

    def _refusal_to_move(self, branch: str | None, why: str) -> Refused:
        base = self._base
        if self._upstream:
            reason = f"it passes when merged, but {base} is never moved from a fork"
            advice = f"Open a pull request from {branch}, and the inbox will notice its merge."
        else:
            reason = f"it passes when merged, but the repository would not let {base} be moved"
            advice = f"Merge {branch} the way that {base} allows, and the inbox will notice."
        return Refused(reason, why, advice)

    def _may_propose(self, landing: Landing) -> bool:
        record = landing.result.record
        if (
            not (landing.mirror.project.pull_requests and record.branch)
            or landing.work != landing.result.commit
            or record.preferred  # the item's pull request is the chosen candidate's
        ):
            return False
        return not ConstraintChecker.for_run(self._context, record).why_pull_request_denied()

    def _propose(self, landing: Landing) -> DecisionOutcome | DispatcherError:
        item_id = landing.result.item.id
        try:
            address = publish_pull_request(self._context, landing.result.record, draft=False)
        except DispatcherError as error:
            return error
        state = "the upstream's. Its maintainers can merge" if self._upstream else "protected. Merge"
        message = f"Item {item_id} passes when merged, but {self._base} is {state} it at {address}"
        return DecisionOutcome(item_id, message, pull_request=address)

    def _refuse_undecided(self, ids: Collection[str], obstacle: Refused | DispatcherError) -> None:
        for item_id in ids:
            if item_id in self.outcomes:
                continue
            if isinstance(obstacle, Refused):
                self._refuse(item_id, obstacle)
            else:
                self.outcomes[item_id] = obstacle

    def _refuse(self, item_id: str, refusal: Refused) -> None:
        """Give the result its refusal. One that a run could put right is stored, for the inbox to show."""
        landing = self._landings[item_id]
        result = landing.result
        outcome = refusal.outcome(result.item.id)
        if isinstance(refusal, Unmergeable):
            reason = strip_controls(refusal.args[0])
            self._context.ledger.refusals.add(result.record.plan.run_id, landing.work, reason, refusal.output)
            to_resolve = None if result.as_mission or result.record.preferred else refusal.feedback
            outcome = replace(outcome, to_resolve=to_resolve, fails_with=refusal.fails_with)
        self.outcomes[item_id] = outcome


def _may_repair_base(landing: Landing) -> bool:
    """Return False if the project's gate was green before its work and after it: that was no repair."""
    progress = landing.result.record.progress
    was_green = progress.base_green or (progress.acceptance_red and not progress.base_failure)
    return not (was_green and landing.result.judgement.is_green)


def _overlap(paths: Collection[str], others: Collection[str]) -> bool:
    """Return whether a path of either is a path of the other, or lies in one."""

    def with_folders(names: Collection[str]) -> set[str]:
        return {*names, *(str(folder) for name in names for folder in PurePosixPath(name).parents)}

    return not (with_folders(paths).isdisjoint(others) and with_folders(others).isdisjoint(paths))
