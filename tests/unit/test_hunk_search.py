from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dispatcher.domain.hunk_search import Reaction, find_unchecked, reaction_of
from dispatcher.domain.hunks import Hunk
from dispatcher.domain.test_report import TestOutcome, TestReport, TestStatus
from dispatcher.domain.unchecked import Span
from tests.support.records import receipt

GREEN, NOTICED, BROKEN, FLAKY = Reaction


def hunk(line, *names, size=1, is_import=False):
    lines = range(line, line + size)
    return Hunk(Span("a.py", lines, size=size), lines, range(0), frozenset(names), is_import)


def search(hunks, gate, most_runs=1000):
    """`gate` is given the first line of each hunk that is taken back. Return the lines and the runs."""
    runs = {}

    def take_back(group):
        if group not in runs and len(runs) < most_runs:
            runs[group] = gate({each.span.start for each in group})
        return runs.get(group)

    return find_unchecked(hunks, take_back), len(runs)


def starts(lines):
    return [span.start for span in lines.spans]


@given(st.lists(st.booleans(), min_size=1, max_size=30), st.integers(0, 60))
def test_a_hunk_is_left_out_only_once_a_run_has_shown_that_it_is_noticed(are_tested, most_runs):
    lines = range(10, 10 * len(are_tested) + 1, 10)
    tested = {line for line, is_tested in zip(lines, are_tested, strict=True) if is_tested}
    seen = []

    def gate(taken):
        seen.append(taken)
        return NOTICED if taken & tested else GREEN

    found, runs = search(list(map(hunk, lines)), gate, most_runs)

    assert all({line} in seen and line in tested for line in set(lines) - set(starts(found)))
    assert not tested & {span.start for span in found.spans if span.was_tried}
    assert runs == most_runs or all(span.was_tried for span in found.spans)


@pytest.mark.parametrize(("tested", "most"), [(set(), 1), ({170}, 11)])
def test_hunks_that_nothing_notices_share_their_runs(tested, most):
    hunks = [hunk(line) for line in range(10, 330, 10)]
    found, runs = search(hunks, lambda taken: NOTICED if taken & tested else GREEN)
    assert (len(found.spans), runs) == (32 - len(tested), most)


def test_when_runs_are_short_the_large_hunks_get_them_and_the_rest_is_called_untried():
    found, _ = search([hunk(10), hunk(20, size=30), hunk(60)], lambda _: NOTICED, most_runs=2)
    assert str(found) == "2 of 32 lines unchecked, 2 of them not tried"
    assert list(map(str, found.spans)) == ["a.py:10 (not tried)", "a.py:60 (not tried)"]


@pytest.mark.parametrize(("names", "alone"), [(["helper"], NOTICED), ([], BROKEN)])
def test_a_function_that_only_unchecked_code_needs_is_unchecked(names, alone):
    def gate(taken):
        return NOTICED if 20 in taken else alone if taken == {10} else GREEN

    assert starts(search([hunk(10, *names), hunk(20), hunk(30, *names)], gate)[0]) == [10, 30]


def test_hunks_that_compile_only_together_are_taken_back_together():
    def gate(taken):
        return NOTICED if 50 in taken else BROKEN if len(taken & {10, 14}) == 1 else GREEN

    assert starts(search([hunk(10), hunk(14), hunk(50)], gate)[0]) == [10, 14]


def test_a_function_and_its_caller_go_together_where_dead_code_is_an_error():
    def gate(taken):
        return BROKEN if 20 in taken or len(taken & {10, 30}) == 1 else GREEN

    assert starts(search([hunk(10, "helper"), hunk(20, "tested"), hunk(30, "helper")], gate)[0]) == [10, 30]


def linted(uses):
    """A gate whose linter wants each import's name used. Its tests notice line 20."""

    def gate(taken):
        is_clean = all((line in taken) == (user in taken) for line, user in uses)
        return BROKEN if not is_clean else NOTICED if 20 in taken else GREEN

    return gate


def test_an_import_goes_with_the_function_that_uses_it():
    imports = hunk(1, "os", is_import=True), hunk(2, "re", is_import=True)
    found, runs = search([*imports, hunk(10, "os"), hunk(20, "re")], linted([(1, 10), (2, 20)]))
    assert (starts(found), str(found), runs) == ([1, 10], "2 of 4 lines unchecked", 3)


def test_what_a_linter_keeps_from_the_tests_does_not_count_as_checked():
    hunks = [hunk(1, "a", "b", is_import=True), hunk(10, "a"), hunk(20, "b")]
    found, _ = search(hunks, linted([(1, 10), (1, 20)]))
    assert str(found) == "3 of 3 lines unchecked, 3 of them not tried"


def test_a_flaky_failure_checks_nothing():
    assert str(search([hunk(10)], lambda _: FLAKY)[0]) == "1 of 1 line unchecked, 1 of them not tried"


def test_neighbours_are_listed_as_one():
    found, _ = search([hunk(1, size=2), hunk(3), hunk(5)], lambda _: GREEN)
    assert list(map(str, found.spans)) == ["a.py:1-3", "a.py:5"]


def report(**statuses):
    return TestReport(tuple(TestOutcome(name, TestStatus(status)) for name, status in statuses.items()))


INTACT = report(a="passed", flaky="passed")


@pytest.mark.parametrize(
    ("code", "tests", "intact", "reaction"),
    [
        (0, INTACT, INTACT, GREEN),
        (0, None, None, GREEN),
        (0, report(flaky="passed"), INTACT, NOTICED),
        (1, None, None, NOTICED),
        (1, report(a="failed", flaky="failed"), INTACT, NOTICED),
        (1, report(a="passed", flaky="failed"), INTACT, FLAKY),
        (1, None, INTACT, BROKEN),
        (1, INTACT, INTACT, BROKEN),
        (2, report(file="failed"), INTACT, BROKEN),
        (None, None, INTACT, BROKEN),
    ],
)
def test_a_run_is_judged_by_its_tests_where_it_has_any(code, tests, intact, reaction):
    assert reaction_of(replace(receipt(), exit_code=code, tests=tests), intact, {"flaky"}) is reaction
