"""The commits of a batch, each made on the one before it, and the gate's verdicts on them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from dispatcher.context import Context
from dispatcher.domain.evidence import Candidate, Criterion, Receipt
from dispatcher.domain.item import Task
from dispatcher.domain.patterns import matcher
from dispatcher.domain.text import strip_controls
from dispatcher.errors import DispatcherError
from dispatcher.merge_queue.batch_search import Ids
from dispatcher.merge_queue.landing import Landing, Refused, Unsigned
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
    """Answers the questions of a `BatchSearch`. No commit is made twice, and no known verdict is sought."""

    def __init__(
        self, context: Context, landings: Mapping[str, Landing], stop: ShouldStop, on_progress: OnProgress
    ) -> None:
        self.obstacles: dict[str, Refused | DispatcherError] = {}  # why each result last failed to merge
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
        self._receipts: dict[tuple[str, frozenset[str]], Receipt] = {}  # by the tree and the gates
        self._verdicts: dict[Ids, Receipt] = {}  # on commits that could land

    def mergeable(self, ids: Ids) -> Ids:
        merged: Ids = ()
        for item_id in ids:
            if self._link((*merged, item_id)):
                merged += (item_id,)
        return merged

    def passes(self, ids: Ids) -> bool:
        link = self._link(ids)
        assert link
        known = self._receipts.get(self._key(link))
        # The base moves only to the very commit that passed, and not to another with the same tree.
        is_usable = known and (known.commit == link.commit or not known.passed)
        self._verdicts[ids] = known if known and is_usable else self._verify(ids, link)
        return self._verdicts[ids].passed

    def passes_second_try(self, ids: Ids) -> bool:
        link = self._link(ids)
        assert link
        self._verdicts[ids] = self._verify(ids, link)
        return self._verdicts[ids].passed

    def fails_in_trial(self, ids: Ids) -> bool:
        if not (link := self._trial_link(ids)):
            return False
        return not (self._receipts.get(self._key(link)) or self._verify(ids, link)).passed

    def receipt(self, ids: Ids) -> Receipt:
        """Return the receipt behind the answer that `passes` gave for these results."""
        return self._verdicts[ids]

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
        return Criterion(first.setup, tuple(gates), first.timeout_seconds, (), (), domains=tuple(domains))

    def _key(self, link: _Link) -> tuple[str, frozenset[str]]:
        return self._mirror.tree(link.commit), frozenset(self._criterion(link).gates)

    def _verify(self, ids: Ids, link: _Link) -> Receipt:
        base = self._first.base
        self._on_progress(f"Checking {base} {_with_items(ids)}.")
        run_id = (self._landings[ids[-1]] if ids else self._first).result.record.plan.run_id
        self._mirror.keep(link.commit, f"{run_id}/merge")
        candidate = Candidate(self._tip, link.commit, self._criterion(link), base)
        executor = self._context.local_executor
        receipt = verify_outside_run(executor, self._mirror, run_id, candidate, self._stop)
        self._receipts[self._key(link)] = receipt
        return receipt


def _with_items(ids: Sequence[str]) -> str:
    if len(ids) > 1:
        return f"with items {', '.join(ids)} together"
    return f"with item {ids[0]}" if ids else "by itself"
