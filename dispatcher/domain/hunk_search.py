"""Finding the hunks that a gate does not notice, in few runs of it."""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from enum import Enum, auto

from dispatcher.domain.evidence import Receipt
from dispatcher.domain.hunks import Hunk
from dispatcher.domain.test_changes import compare
from dispatcher.domain.test_report import TestReport
from dispatcher.domain.unchecked import Span, UncheckedLines

_SMALL_GROUP = 3  # halving so few would take more runs than it saves


class Reaction(Enum):
    """What the gate says of a tree from which some hunks have been taken back."""

    GREEN = auto()
    NOTICED = auto()
    BROKEN = auto()  # it fails, but no test does: a linter or a compiler has stopped it
    FLAKY = auto()  # only tests that are known to be flaky fail


TakeBack = Callable[[frozenset[Hunk]], Reaction | None]  # None once no more runs are allowed


def reaction_of(receipt: Receipt, intact: TestReport | None, flaky: Collection[str]) -> Reaction:
    """Judge a run with hunks taken back. `intact` is the report of the commit itself."""
    if receipt.exit_code == 0:
        # A doctest goes with its function, and a test may have a case for each entry of a table.
        changes = compare(intact, receipt.tests, (), is_green=True)
        return Reaction.NOTICED if changes and changes.missing else Reaction.GREEN
    if not intact:
        return Reaction.NOTICED
    failed = receipt.failed_tests - intact.failed
    if failed and failed.issubset(flaky):
        return Reaction.FLAKY
    return Reaction.NOTICED if failed & intact.passed else Reaction.BROKEN


def find_unchecked(hunks: Sequence[Hunk], take_back: TakeBack) -> UncheckedLines:
    """Return the hunks that can be taken back, alone or with others, and those that were not reached.

    A function and its only caller are both unchecked if they can go together, since no test needs either.
    So a hunk that may have failed only because another stayed is tried again: with all the unchecked ones,
    and with those that share a new name with it.
    """
    imports = _Imports(hunks)
    own = [hunk for hunk in hunks if hunk not in imports.users]
    unchecked: set[Hunk] = set()

    def with_unchecked(group: Iterable[Hunk]) -> Reaction | None:
        return take_back(imports.along_with({*unchecked, *group}))

    alone = _halve(own, with_unchecked)
    unchecked |= _green(alone)
    while True:
        names = frozenset[str]().union(*(hunk.names for hunk in unchecked))
        failing = (hunk for hunk in own if hunk in alone and hunk not in unchecked)
        suspects = [hunk for hunk in failing if alone[hunk] is Reaction.BROKEN or hunk.names & names]
        again = _halve(suspects, with_unchecked)
        related = ({other for other in suspects if other.names & hunk.names} for hunk in suspects)
        green = (group for group in related if group and with_unchecked(group) is Reaction.GREEN)
        if not (found := _green(again) or next(green, set[Hunk]())):
            break
        unchecked |= found
    broken = (hunk for hunk in suspects if alone[hunk] is Reaction.BROKEN)
    untried = {hunk for hunk in own if hunk not in alone}
    untried |= {hunk for hunk in broken if hunk not in again or imports.is_shared_by(hunk)}
    tried, listed = imports.along_with(unchecked), imports.along_with(unchecked | untried)
    spans = _joined([hunk for hunk in hunks if hunk in listed], tried)
    return UncheckedLines(tuple(spans), sum(hunk.span.size for hunk in hunks))


class _Imports:
    """An import is taken back with the hunks that use it, or a linter would object to what is left."""

    def __init__(self, hunks: Sequence[Hunk]) -> None:
        self.users: dict[Hunk, set[Hunk]] = {}
        for _, in_file in itertools.groupby(hunks, lambda hunk: hunk.span.path):
            neighbours = list(in_file)
            for each in (hunk for hunk in neighbours if hunk.is_import):
                if users := {hunk for hunk in neighbours if not hunk.is_import and hunk.names & each.names}:
                    self.users[each] = users

    def along_with(self, hunks: set[Hunk]) -> frozenset[Hunk]:
        """Add each new import that only these hunks use, and each removed one that any of them needs back."""
        imports = (
            each
            for each, users in self.users.items()
            if (users <= hunks if each.span.added else users & hunks)
        )
        return frozenset([*hunks, *imports])

    def is_shared_by(self, hunk: Hunk) -> bool:
        """Return whether an import stays for another hunk's sake, with a name that only this one may use."""
        return any(
            hunk in users and len(users) > 1 and each.names - hunk.names for each, users in self.users.items()
        )


def _halve(
    hunks: Sequence[Hunk], take_back: Callable[[Sequence[Hunk]], Reaction | None]
) -> dict[Hunk, Reaction]:
    """Take all back at once, and divide each group that fails. Large hunks go first, as runs may run out."""
    reactions: dict[Hunk, Reaction] = {}
    groups = [hunks] if hunks else []
    while groups:
        group = max(groups, key=lambda each: (sum(hunk.span.size for hunk in each) / len(each), -len(each)))
        groups.remove(group)
        if not (reaction := take_back(group)):
            break
        if reaction is Reaction.FLAKY and len(group) == 1:
            continue  # that tells nothing, so it stays untried
        if reaction is Reaction.GREEN or len(group) == 1:
            reactions |= dict.fromkeys(group, reaction)
        else:
            groups += _divided(group)
    return reactions


def _divided(group: Sequence[Hunk]) -> list[Sequence[Hunk]]:
    """Cut a group near its middle, where its hunks are furthest apart, so that related ones stay together."""
    if len(group) <= _SMALL_GROUP:
        return [[hunk] for hunk in group]

    def distance(cut: int) -> tuple[bool, int, float]:
        before, after = group[cut - 1].span, group[cut].span
        is_same_file = before.path == after.path
        return not is_same_file, after.start - before.end if is_same_file else 0, -abs(cut - len(group) / 2)

    margin = len(group) // 4
    cut = max(range(margin, len(group) - margin + 1), key=distance)
    return [group[:cut], group[cut:]]


def _green(reactions: dict[Hunk, Reaction]) -> set[Hunk]:
    return {hunk for hunk, reaction in reactions.items() if reaction is Reaction.GREEN}


def _joined(hunks: Iterable[Hunk], tried: Collection[Hunk]) -> Iterator[Span]:
    """Yield the spans of the hunks, with those that follow one another in one edit as one."""
    span, stop = None, 0
    for hunk in hunks:
        own = replace(hunk.span, was_tried=hunk in tried)
        is_next = span and (span.path, span.was_tried, stop) == (own.path, own.was_tried, hunk.added.start)
        if span and is_next and span.added and own.added:
            added = range(span.added.start, own.added.stop)
            own = replace(own, added=added, removed=span.removed or own.removed, size=span.size + own.size)
        elif span:
            yield span
        span, stop = own, hunk.added.stop
    if span:
        yield span
