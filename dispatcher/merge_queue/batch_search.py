"""Choosing which results of a batch land, and finding what each of the others fails with. It does no I/O."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from dispatcher.merge_queue.verdicts import Ids, Outage, Verdicts


class Checks(Protocol):
    """What the search asks of git and of the gate."""

    def mergeable(self, ids: Ids) -> Ids:
        """Merge the results in turn, into commits that could land. Return those that could be merged."""

    def merges_for_trial(self, ids: Ids) -> bool:
        """Merge the results into a commit that never lands. Return whether all could be merged."""

    def run_gate(self, ids: Ids) -> bool:
        """Run the gate on results that have been merged, or with none on the base. Return if it passed."""


@dataclass(frozen=True)
class Failure:
    """A result that turned the gate red."""

    item_id: str
    after: Ids  # the results that were merged before it, and that pass without it
    partners: Ids  # those of them that it was found to fail together with


@dataclass(frozen=True)
class Selection:
    """What the search found. A result that is in neither field could not be merged."""

    passing: Ids  # the gate has passed on exactly these, if there are any
    failures: Sequence[Failure]


class BatchSearch:
    """Runs the gate once on a whole batch, and halves it if that fails.

    `foundations` has, for each result in order, all the results of the batch that it builds on.
    `may_repair` are the results that are worth a run by themselves if the base is red.
    """

    def __init__(
        self, checks: Checks, foundations: Mapping[str, Collection[str]], may_repair: Collection[str]
    ) -> None:
        self._checks = checks
        self._verdicts = Verdicts(checks.run_gate)
        self._ids = tuple(foundations)
        self._foundations = foundations
        self._may_repair = may_repair

    def run(self) -> Selection:
        """Raises `Outage` if the base is red and no result repairs it, or if the gate stops passing."""
        passing, at_fault = self._verdicts.settle(self._sort_out)
        failures = [
            Failure(item_id, after, self._verdicts.settle(partial(self._partners, item_id, after)))
            for item_id, after in at_fault.items()
        ]
        return Selection(passing, failures)

    def _sort_out(self) -> tuple[Ids, dict[str, Ids]]:
        """Return the results that pass, and those at fault, each with the results that it was merged onto."""
        passing: Ids = ()
        suspects: dict[str, Ids] = {}
        waiting = self._ids
        size = len(waiting)
        while waiting:
            merged = self._checks.mergeable((*passing, *waiting[:size]))
            if merged == passing or self._verdicts.passes(merged):
                passing = merged
                waiting = waiting[size:]
                size *= 2
                continue
            *before, suspect = _failing_prefix(merged, len(passing) + 1, self._fails)
            passing = tuple(before)
            if not passing and not self._verdicts.passes_in_two_tries(()):
                passing = self._repair()
                waiting = tuple(each for each in waiting if each not in passing)
                continue
            suspects[suspect] = passing
            waiting = waiting[waiting.index(suspect) + 1 :]
            # Where failures are many, halving all the rest for each would cost more than going one by one.
            if len(suspects) > 1:
                size = 1 + len(passing) // len(suspects)
        # This comes last, since by now a run has usually passed, and none has to be spent on that.
        for suspect, after in suspects.items():
            self._verdicts.confirm((*after, suspect), control=after)
        return passing, suspects

    def _fails(self, ids: Ids) -> bool:
        return not self._verdicts.passes(ids)

    def _repair(self) -> Ids:
        """Return a result that passes on a red base, after its foundations."""
        for item_id in filter(self._may_repair.__contains__, self._ids):
            ids = self._with_foundations((item_id,), self._ids)
            if self._checks.mergeable(ids) == ids and self._verdicts.passes_in_two_tries(ids):
                return ids
        raise Outage(())

    def _partners(self, item_id: str, after: Ids) -> Ids:
        """Return those of `after` that the result fails together with. They are found from last to first."""
        partners: Ids = ()

        def together(others: Ids) -> Ids:
            return self._with_foundations((*others, *partners, item_id), (*after, item_id))

        def fails_with(others: Ids) -> bool:
            return self._checks.merges_for_trial(together(others)) and self._fails(together(others))

        candidates = tuple(each for each in after if each not in self._foundations[item_id])
        while candidates and not fails_with(()):
            failing = _failing_prefix(candidates, 1, fails_with)
            candidates = failing[:-1]
            partners = (failing[-1], *partners)
            smaller = together(()) if self._checks.merges_for_trial(together(())) else None
            self._verdicts.confirm(together(candidates), control=after, smaller=smaller)
        return partners

    def _with_foundations(self, ids: Ids, order: Ids) -> Ids:
        needed = {*ids, *(foundation for each in ids for foundation in self._foundations[each])}
        return tuple(each for each in order if each in needed)


def _failing_prefix(ids: Ids, least: int, fails: Callable[[Ids], bool]) -> Ids:
    """Halve to the shortest prefix, of `least` ids or more, that fails. All the ids are known to."""
    return ids[: bisect_left(range(len(ids)), True, lo=least, key=lambda count: fails(ids[:count]))]
