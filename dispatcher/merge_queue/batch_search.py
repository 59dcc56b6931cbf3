"""Choosing which results of a batch land, and finding what each of the others fails with. It does no I/O."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

Ids = tuple[str, ...]  # of results, in the order in which they are merged onto the base
_LEAST_RUNS_ALLOWED = 10  # a small batch gets the runs of one of sixteen, to explain its failure in full


class Checks(Protocol):
    """What the search asks of git and of the gate. An answer that is known must cost no run of the gate."""

    def mergeable(self, ids: Ids) -> Ids:
        """Merge the results in turn, and return those that could be merged."""

    def passes(self, ids: Ids) -> bool:
        """Return whether the gate passes on the commit that would land. With no ids, that is the base."""

    def passes_second_try(self, ids: Ids) -> bool:
        """Run the gate on the commit that would land, even if it has failed there."""

    def fails_in_trial(self, ids: Ids) -> bool:
        """Return whether the results can be merged and then fail the gate. This commit never lands."""


@dataclass(frozen=True)
class Failure:
    """A result that turned the gate red."""

    item_id: str
    after: Ids  # the results that were merged before it, and that pass without it
    partners: Ids  # those of them that it fails together with. It fails by itself if there are none


@dataclass(frozen=True)
class Selection:
    """What the search found. A result that is in none of the fields could not be merged."""

    passing: Ids = ()  # the gate has passed on exactly these, if there are any
    failures: Sequence[Failure] = ()
    flaky: Ids = ()  # those of `passing` that failed once, and passed a second try
    is_base_red: bool = False  # and no result was found to repair it


class BatchSearch:
    """Runs the gate once on a whole batch, and halves it if that fails.

    `foundations` has, for each result in order, all the results of the batch that it builds on.
    `may_repair` are the results that are worth a run by themselves if the base is red.
    """

    def __init__(
        self, checks: Checks, foundations: Mapping[str, Collection[str]], may_repair: Collection[str]
    ) -> None:
        self._checks = checks
        self._ids = tuple(foundations)
        self._foundations = foundations
        self._may_repair = may_repair
        self._passing: Ids = ()
        self._suspects: dict[str, Ids] = {}  # each with the results that were merged before it
        self._asked: set[Ids] = set()

    def run(self) -> Selection:
        if not self._sort_out():
            return Selection(is_base_red=True)
        failures = []
        flaky = []
        for suspect, after in self._suspects.items():
            if failure := self._explain(suspect, after):
                failures.append(failure)
            else:
                self._passing += (suspect,)
                flaky.append(suspect)
        return Selection(self._passing, failures, tuple(flaky))

    def _sort_out(self) -> bool:
        """Divide the results into those that pass and suspects. Return False if the base stays red."""
        waiting = self._ids
        size = len(waiting)
        while waiting:
            merged = self._checks.mergeable((*self._passing, *waiting[:size]))
            if merged == self._passing or self._passes(merged):
                self._passing = merged
                waiting = waiting[size:]
                size *= 2
                continue
            self._passing = self._passing_prefix(merged)
            if not self._passing and len(merged) > 1 and not self._passes(()):
                self._passing = self._repair()
                if not self._passing:
                    return False
                waiting = tuple(each for each in waiting if each not in self._passing)
                continue
            suspect = merged[len(self._passing)]
            self._suspects[suspect] = self._passing
            waiting = waiting[waiting.index(suspect) + 1 :]
            # Where failures are many, halving all the rest for each would cost more than going one by one.
            if len(self._suspects) > 1:
                size = 1 + len(self._passing) // len(self._suspects)
        return True

    def _passing_prefix(self, failing: Ids) -> Ids:
        """Return a prefix that passes, and that fails with one more result."""
        count = _first_failing(len(self._passing) + 1, len(failing), lambda n: not self._passes(failing[:n]))
        return failing[: count - 1]

    def _repair(self) -> Ids:
        """Return a result that passes on a red base, after its foundations. It is empty if none does."""
        for item_id in filter(self._may_repair.__contains__, self._ids):
            ids = self._with_foundations((item_id,), self._ids)
            if self._checks.mergeable(ids) == ids and self._passes(ids):
                return ids
        return ()

    def _explain(self, suspect: str, after: Ids) -> Failure | None:
        """Find what the suspect fails together with. Return None if it passes after all.

        It gets a second try only if no smaller set of results repeats its failure, as with a flaky gate.
        """

        def fails_with(others: Ids) -> bool:
            ids = self._with_foundations((*others, suspect), (*after, suspect))
            self._asked.add(ids)
            return self._checks.fails_in_trial(ids)

        candidates = tuple(each for each in after if each not in self._foundations[suspect])
        partners: Ids = ()
        tries_alone = self._can_afford(1 + _halvings(len(candidates)))
        if tries_alone and fails_with(()):
            return Failure(suspect, after, ())
        least = 1 if tries_alone else 0
        while remaining := _failing_prefix(candidates, partners, least, fails_with):
            is_unrepeated = not partners and remaining == candidates
            partners = (remaining[-1], *partners)
            candidates = remaining[:-1]
            if not self._can_afford(1) or fails_with(partners):
                break
            if is_unrepeated and self._passes_second_try(suspect):
                return None
            least = 1
        return Failure(suspect, after, partners)

    def _passes(self, ids: Ids) -> bool:
        self._asked.add(ids)
        return self._checks.passes(ids)

    def _passes_second_try(self, suspect: str) -> bool:
        ids = (*self._passing, suspect)
        return self._checks.mergeable(ids) == ids and self._checks.passes_second_try(ids)

    def _can_afford(self, runs: int) -> bool:
        """Return whether there is room for more runs. One failure is allowed two halvings and two runs."""
        allowed = max(2 * _halvings(len(self._ids)) + 2, _LEAST_RUNS_ALLOWED)
        return len(self._suspects) > 1 or len(self._asked) + runs <= allowed

    def _with_foundations(self, ids: Ids, order: Ids) -> Ids:
        needed = {*ids, *(foundation for each in ids for foundation in self._foundations[each])}
        return tuple(each for each in order if each in needed)


def _failing_prefix(ids: Ids, others: Ids, least: int, fails_with: Callable[[Ids], bool]) -> Ids:
    """Return the shortest prefix, of `least` ids or more, that fails with `others`. All the ids do."""
    return ids[: _first_failing(least, len(ids), lambda count: fails_with((*ids[:count], *others)))]


def _first_failing(low: int, high: int, fails: Callable[[int], bool]) -> int:
    """Halve to the number from `low` to `high` at which `fails` turns true. It is known to be at `high`."""
    while low < high:
        middle = (low + high) // 2
        if fails(middle):
            high = middle
        else:
            low = middle + 1
    return high


def _halvings(count: int) -> int:
    return math.ceil(math.log2(max(count, 1)))
