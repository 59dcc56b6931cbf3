"""Tests that check less than they did. Such a test still passes, so no outcome shows it.

Each assertion of the base has to be there still, under no new condition and over no fewer cases.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from dispatcher.domain.finding import Finding, FindingKind
from dispatcher.verifier.assertions import Assertion, Function, read_functions
from dispatcher.verifier.comparison import Comparison, skeleton

_SKIP = re.compile(
    r"skip(if|If|Unless|Test)?|Skip(f|Now|Test)?|xfail|importorskip|expectedFailure|todo|x(it|test|describe)"
    r"|Disabled|DISABLED_\w+|[iI]gnore|TEST_IGNORE\w*|GTEST_SKIP"
)


def weakened_tests(
    old_files: Mapping[str, str],
    new_files: Mapping[str, str],
    deleted: Collection[str] = (),
    *,
    has_outcomes: bool,
    may_change_values: bool,
) -> Iterator[Finding]:
    """Yield warnings about two versions of some files of tests, and about those that were `deleted`.

    With `has_outcomes`, tests that are gone or skipped are left to the outcomes. `may_change_values` says
    that a run of the base's tests on the new code will show an expected value that was changed to fit.
    """
    before, after = read_functions(old_files), read_functions(new_files)
    weakened = _with_lost_assertions(before, after, may_change_values=may_change_values)
    if names := weakened & after.keys():
        yield Finding.naming(FindingKind.CHANGED_ASSERTIONS, "Assertions removed or weakened in", names)
    if has_outcomes:
        return
    gone = {name for name in before.keys() - after.keys() if before[name].is_test}
    added = {name for name in after.keys() - before.keys() if after[name].is_test}
    if len(added) >= len(gone):  # those whose assertions are all still there have only been renamed
        gone &= weakened
    if names := {name for name in gone if before[name].path not in deleted}.union(deleted):
        yield Finding.naming(FindingKind.DELETED_TESTS, "Deleted tests:", names)
    if names := {name for name, new in after.items() if _skips_more(before.get(name), new)}:
        yield Finding.naming(FindingKind.SKIPPED_TESTS, "Skipped tests in", {after[n].path for n in names})


def _with_lost_assertions(
    before: Mapping[str, Function], after: Mapping[str, Function], *, may_change_values: bool
) -> set[str]:
    """Return the functions with an assertion that is neither kept in them, nor moved unchanged to another."""
    spare = defaultdict[Comparison, list[Assertion]](list)
    lost = {}
    added = {tuple(after[name].assertions): name for name in after.keys() - before.keys()}
    new_names = {
        name: added.get(tuple(before[name].assertions), name) for name in before.keys() - after.keys()
    }
    for name in sorted(before.keys() | after.keys()):
        old, new = (side.get(name, Function("")) for side in (before, after))
        ours = Counter(_calling(new_names, each) for each in old.assertions)
        theirs = Counter(new.assertions)
        candidates = list((theirs - ours).elements())
        renamed = old.words.keys() ^ new.words.keys()
        lost[name] = [
            each
            for each in (ours - theirs).elements()
            if not _take_match(each, candidates, renamed, may_change_values=may_change_values)
        ]
        for each in candidates:
            spare[each.comparison].append(each)
    return {name for name in lost for each in lost[name] if not _take_match(each, spare[each.comparison])}


def _calling(new_names: Mapping[str, str], assertion: Assertion) -> Assertion:
    """Return the assertion as it reads once the helper that it calls has been renamed."""
    verb = assertion.comparison.verb
    return replace(assertion, comparison=replace(assertion.comparison, verb=new_names.get(verb, verb)))


def _take_match(
    old: Assertion,
    candidates: list[Assertion],
    renamed: Collection[str] = (),
    *,
    may_change_values: bool = False,
) -> bool:
    """Take from the list one assertion that checks as much as the old one. Return whether there was one."""
    for new in candidates:
        if old.comparison.is_kept_by(new.comparison, renamed, may_change_values=may_change_values):
            ours, theirs = (Counter(skeleton(c, renamed) for c in each.conditions) for each in (old, new))
            if theirs <= ours and new.cases >= old.cases:
                candidates.remove(new)
                return True
    return False


def _skips_more(old: Function | None, new: Function) -> bool:
    """A new test may skip itself, but `it.only` skips the others."""
    gained = new.words - old.words if old else new.words
    is_focused = "only" in gained and not new.words.keys().isdisjoint(("it", "test", "describe"))
    return is_focused or bool(old and any(map(_SKIP.fullmatch, gained)))
