"""What the runs of the gate on one batch have shown, and when a failure may be believed. It does no I/O."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

Ids = tuple[str, ...]  # of results, in the order in which they are merged onto the base
T = TypeVar("T")


class Outage(Exception):
    """The gate fails twice in a row on `ids`, where it should pass. So it can show nothing about a result."""

    def __init__(self, ids: Ids) -> None:
        self.ids = ids


class _Overturned(Exception):
    """The gate has passed where it had failed, so what was concluded from failures is void."""


class Verdicts:
    """A pass is believed at once. A failure guides a search, but has to be confirmed before it is acted on.

    It is confirmed when it comes again after a run that passed. A single flake cannot bring that about, and
    neither can an outage, however many runs it covers.
    """

    def __init__(self, run_gate: Callable[[Ids], bool]) -> None:
        self._run_gate = run_gate
        self._passed: set[Ids] = set()
        self._confirmed: set[Ids] = set()
        self._doubtful: set[Ids] = set()
        self._since_last_pass: set[Ids] = set()

    def settle(self, search: Callable[[], T]) -> T:
        """Return what the search finds. It starts again whenever a failure is overturned."""
        while True:
            with suppress(_Overturned):
                return search()

    def passes(self, ids: Ids) -> bool:
        """Return the verdict on these results. The gate runs only if there is none."""
        return ids in self._passed or (not self._has_failed(ids) and self._run(ids))

    def passes_in_two_tries(self, ids: Ids) -> bool:
        """Do as `passes`, but try again after a failure. This is for where no run is known to pass."""
        if not self.passes(ids) and ids not in self._confirmed:
            self._repeat(ids)
        return ids in self._passed

    def confirm(self, failed: Ids, control: Ids, smaller: Ids | None = None) -> None:
        """Return only if the failure comes again after a pass. `control` has passed, and can supply one.

        `smaller` are the results that are thought to cause the failure. It is enough if it comes on them.
        """
        if failed in self._confirmed:
            return
        if failed in self._since_last_pass and not (self._run(control) or self._run(control)):
            raise Outage(control)
        if smaller is None or self._has_failed(smaller) or self.passes(smaller):
            self._repeat(failed)

    def _has_failed(self, ids: Ids) -> bool:
        return ids in self._doubtful or ids in self._confirmed

    def _repeat(self, failed: Ids) -> None:
        if self._run(failed):
            self._doubtful.clear()  # they may have had the same cause
            raise _Overturned
        self._confirmed.add(failed)

    def _run(self, ids: Ids) -> bool:
        if self._run_gate(ids):
            self._passed.add(ids)
            self._since_last_pass.clear()
            return True
        self._doubtful.add(ids)
        self._since_last_pass.add(ids)
        return False
