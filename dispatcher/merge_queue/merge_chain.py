"""The commits of a batch, each made on the one before it, and the runs of the gate on them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from dispatcher.context import Context
from dispatcher.domain.evidence import Candidate, Criterion, Receipt
from dispatcher.domain.flakes import may_be_two_flakes
from dispatcher.domain.item import Task
from dispatcher.domain.patterns import matcher
from dispatcher.domain.text import strip_controls
from dispatcher.errors import DispatcherError
from dispatcher.merge_queue.landing import Landing, Refused, Unsigned
from dispatcher.merge_queue.verdicts import Ids
from dispatcher.repository.authorship import Maintainer
from dispatcher.system.process import ShouldStop
from dispatcher.system.redact import Redactor
from dispatcher.verifier.criterion import freeze_criterion, precheck
from dispatcher.worker.verification import verify_outside_run

OnProgress = Callable[[str], None]  # given a sentence before each run of the gate


@dataclass(frozen=True)
class _Change:
    """What one result does to the tree before it, and what it has to pass there."""

    criterion: Criterion
    paths: frozenset[str]
    is_pinned: Callable[[str], bool]

    def has_as_test(self, path: str) -> bool:
        """Return whether this is one of its approved tests: no other pinned path is its to change."""
        return path in self.paths and self.is_pinned(path)

    def could_weaken(self, earlier: "_Change") -> bool:
        """Return whether it changes what an earlier result pins. Approved tests of its own do not count."""
        pinned = filter(earlier.is_pinned, self.paths)
        return any(earlier.has_as_test(path) or not self.has_as_test(path) for path in pinned)


@dataclass(frozen=True)
class _Link:
    """The base with some results merged in."""

    commit: str
    changes: tuple[_Change, ...] = ()


class MergeChain:
    """Answers the questions of a `BatchSearch`. No commit is made twice."""

    def __init__(
        self, context: Context, landings: Mapping[str, Landing], stop: ShouldStop, on_progress: OnProgress
    ) -> None:
        self.obstacles: dict[str, Refused | DispatcherError] = {}  # why each result last failed to merge
        self.receipts: dict[Ids, list[Receipt]] = {}  # of every run of the gate, oldest first
        self._context = context
        self._landings = landings
        self._stop = stop
        self._on_progress = on_progress
        self._first = next(iter(landings.values()))
        self._mirror = self._first.mirror
        self._tip = self._mirror.branches()[self._first.base]
        signoff = self._first.message_options.signoff
        self._maintainer = Maintainer(self._mirror, signoff=signoff)
        self._trial_maintainer = Maintainer(self._mirror, signoff=signoff, may_sign=False)
        self._links: dict[Ids, _Link | None] = {(): _Link(self._tip)}
        self._trial_links: dict[Ids, _Link | None] = {}
        self.known_flaky = context.ledger.flaky_tests.of(self._mirror.name)

    def mergeable(self, ids: Ids) -> Ids:
        merged: Ids = ()
        for item_id in ids:
            if self._link((*merged, item_id)):
                merged += (item_id,)
        return merged

    def merges_for_trial(self, ids: Ids) -> bool:
        return self._trial_link(ids) is not None

    def run_gate(self, ids: Ids) -> bool:
        """A second failure gets a third try, if its tests show that it may be no more than a second flake."""
        receipts = self.receipts.setdefault(ids, [])
        receipts.append(self._verify(ids))
        if len(receipts) == 2 and may_be_two_flakes(receipts[0], receipts[1], self.known_flaky):
            receipts.append(self._verify(ids))
        return receipts[-1].passed

    def receipt(self, ids: Ids, *, passed: bool) -> Receipt:
        """Return the receipt of the latest run on these results that passed, or that failed."""
        return next(each for each in reversed(self.receipts[ids]) if each.passed is passed)

    def in_base_since(self, ids: Ids) -> dict[str, str]:
        """Return each of these merged results that adds no commit, with the commit that has its change."""
        return {
            item_id: self._landings[item_id].in_base_since or link.commit
            for count, item_id in enumerate(ids, 1)
            if (link := self._links[ids[:count]]) and not link.changes[-1].paths
        }

    def is_hopeless(self, item_id: str) -> bool:
        """Return whether the result failed to merge for a reason that no other result has a part in."""
        return isinstance(self.obstacles.get(item_id), Unsigned | DispatcherError)

    def _link(self, ids: Ids) -> _Link | None:
        """Return the commit that would land these results, or None if the last cannot follow the others."""
        if ids not in self._links and not self.is_hopeless(ids[-1]):
            before = self._links[ids[:-1]]
            assert before
            self._links[ids] = None
            try:
                self._links[ids] = self._extend(before, ids, self._maintainer)
            except (Refused, DispatcherError) as obstacle:
                self.obstacles[ids[-1]] = obstacle
        return self._links.get(ids)

    def _trial_link(self, ids: Ids) -> _Link | None:
        """Return a commit with these results that is not signed for the purpose, or None if there is none."""
        if ids in self._links:
            return self._links[ids]
        if ids not in self._trial_links:
            before = self._trial_link(ids[:-1])
            try:
                self._trial_links[ids] = before and self._extend(before, ids, self._trial_maintainer)
            except Refused:
                self._trial_links[ids] = None
        return self._trial_links[ids]

    def _extend(self, before: _Link, ids: Ids, maintainer: Maintainer) -> _Link:
        """Merge the last of the results onto the others, with all the checks but the gate."""
        mirror = self._mirror
        *earlier, landing = (self._landings[item_id] for item_id in ids)
        ahead = {item_id for each in earlier for item_id in each.item_ids}
        merged = landing.merge(before.commit, ahead, {path for each in before.changes for path in each.paths})
        criterion = landing.criterion(before.commit)
        paths = frozenset(change.path for change in mirror.changes(before.commit, merged.tree))
        change = _Change(criterion, paths, matcher(criterion.pins, "pins"))
        undoes_the_others = paths and merged.tree == mirror.tree(self._tip)
        if undoes_the_others or any(map(change.could_weaken, before.changes)):
            raise Refused("the gate has to pass on the results ahead of it first")
        commit = landing.commit(merged, maintainer)
        landing.check_changes(before.commit, commit)
        if paths and (finding := precheck(mirror, Candidate(before.commit, commit, criterion))):
            raise landing.failed_check(strip_controls(Redactor.of(mirror.project)(finding)))
        return _Link(commit, (*before.changes, change))

    def _criterion(self, link: _Link) -> Criterion:
        """Return the project's gate and each result's own. `_extend` has checked the rest for each."""
        if not link.changes:
            return freeze_criterion(self._mirror, self._tip, Task(title="The base"))
        first, *others = (change.criterion for change in link.changes)
        if not others:
            return first
        gates = dict.fromkeys(gate for criterion in (first, *others) for gate in criterion.gates)
        domains = dict.fromkeys(each for criterion in (first, *others) for each in criterion.domains)
        return replace(first.of_gate(*gates), domains=tuple(domains))

    def _verify(self, ids: Ids) -> Receipt:
        link = self._trial_link(ids)  # the commit that could land, if that has been made
        assert link
        base = self._first.base
        self._on_progress(f"Checking {base} {with_items(ids)}{' again' if self.receipts[ids] else ''}.")
        run_id = (self._landings[ids[-1]] if ids else self._first).result.record.plan.run_id
        self._mirror.keep(link.commit, f"{run_id}/merge")
        candidate = Candidate(self._tip, link.commit, self._criterion(link), base)
        executor = self._context.local_executor
        return verify_outside_run(executor, self._mirror, run_id, candidate, self._stop)


def with_items(ids: Sequence[str]) -> str:
    """Return the words that follow the name of the base, for the base with these results merged in."""
    if len(ids) > 1:
        return f"with items {', '.join(ids)} together"
    return f"with item {ids[0]}" if ids else "by itself"
