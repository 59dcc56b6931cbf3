from dataclasses import replace
from itertools import product

import pytest

from dispatcher.domain.evidence import CrossCheck
from dispatcher.domain.finding import sentences
from dispatcher.domain.test_changes import TestChanges
from dispatcher.domain.weighing import UNSEEN_TESTS, Observations, Weighing, weakest_of, weigh


def seen(base_green, **check):
    check = {"changes_checks": "base_tests_pass" in check, **check}
    return Observations(True, True, base_green, cross_check=CrossCheck(**check))


AGAIN = {"base_fails_again": True, "fixed_by": ("calc.py",)}
PROVEN = seen(False, **AGAIN)
PRESERVED = seen(True, notices_breakage=True)
TESTED = seen(True, new_tests_fail_on_base=True, base_tests_pass=True)
UNPROVEN = seen(True)


@pytest.mark.parametrize(
    ("observations", "evidence"),
    [
        (PROVEN, "proven"),
        (seen(False, **AGAIN, base_tests_pass=True), "proven"),
        (seen(False, **AGAIN, base_tests_pass=False, acceptance_tests_pass=True), "proven"),
        (seen(False, **AGAIN, base_tests_pass=False, acceptance_tests_pass=False), "unproven"),
        (seen(False, **AGAIN, base_tests_pass=False), "unproven"),
        (seen(False, **AGAIN, base_tests_pass=None), "unproven"),
        (seen(False), "unproven"),  # the failure was never repeated
        (seen(False, base_fails_again=False), "unproven"),
        (seen(False, base_fails_again=True, fixed_by=()), "unproven"),  # no code has changed
        (PRESERVED, "preserved"),
        (seen(True, notices_breakage=True, base_tests_pass=False), "unproven"),
        (seen(True, notices_breakage=False), "unproven"),
        (TESTED, "tested"),
        (seen(True, new_tests_fail_on_base=True, base_tests_pass=False), "tested"),
        (seen(True, new_tests_fail_on_base=False, base_tests_pass=True), "unproven"),
        (UNPROVEN, "unproven"),
    ],
)
def test_the_evidence_of_a_passing_gate(observations, evidence):
    assert weigh(observations).evidence == evidence


@pytest.mark.parametrize("observations", [PROVEN, PRESERVED, TESTED, UNPROVEN])
def test_there_is_no_evidence_without_a_passing_gate(observations):
    assert weigh(replace(observations, is_green=False)) == Weighing()


@pytest.mark.parametrize(
    ("observations", "doubt"),
    list(product([PROVEN, PRESERVED, TESTED], [{"has_own_change": False}, {"tests_were_amended": True}])),
)
def test_a_pass_shows_nothing_without_a_change_or_with_outdated_tests(observations, doubt):
    assert weigh(replace(observations, **doubt)).evidence == "unproven"


@pytest.mark.parametrize(
    ("doubt", "kind", "place"),
    [
        ({"tests": TestChanges(missing=("a",))}, "missing_tests", ("a",)),
        ({"tests": TestChanges(missing=("a", "b"), removed_as_approved=("a",))}, "missing_tests", ("b",)),
        ({"tests": TestChanges(ended_early=True)}, "missing_tests", ()),
        ({"tests": TestChanges(broken=("a",))}, "ignored_failures", ("a",)),
        (
            {"tests": TestChanges(already_failing=("a",)), "failures_on_base": ("a",)},
            "ignored_failures",
            ("a",),
        ),
        ({"cross_check": replace(PROVEN.cross_check, intermittent=("a",))}, "flaky_gate", ("a",)),
        ({"has_held_back_tests": True}, "held_back_tests", ()),
        ({"has_held_back_tests": True, "held_back_tests_pass": False}, "held_back_tests", ()),
    ],
)
def test_a_doubt_takes_the_evidence_away_and_is_a_warning(doubt, kind, place):
    weighing = weigh(replace(PROVEN, **doubt))
    assert (weighing.evidence, [(each.kind, each.place) for each in weighing.warnings]) == (
        "unproven",
        [(kind, place)],
    )


@pytest.mark.parametrize(
    "observations",
    [
        replace(PROVEN, tests=TestChanges(missing=("a",), removed_as_approved=("a",))),
        replace(PROVEN, tests=TestChanges(flaky=("a",))),
        replace(PROVEN, has_held_back_tests=True, held_back_tests_pass=True),
        seen(False, **AGAIN, base_tests_pass=False, acceptance_tests_pass=True, were_to_change=True),
        replace(PROVEN, tests=TestChanges(already_failing=("a",))),  # the gate overlooked it on the base too
    ],
)
def test_these_are_no_doubts(observations):
    assert weigh(observations).evidence != "unproven" and not weigh(observations).warnings


@pytest.mark.parametrize(
    ("check", "warning"),
    [
        ({"base_tests_pass": False}, "The base's own tests fail on the new code."),
        ({"base_tests_pass": False, "acceptance_tests_pass": True}, "fail on the new code."),
        ({"base_tests_pass": False, "were_to_change": True}, "fail on the new code."),
        ({"base_tests_pass": False, "failing_base_tests": ("a",)}, "fail on the new code: a."),
        ({"base_tests_pass": False, "doubtful": ("v.py",)}, "v.py, which may be a part of the check."),
        ({"base_tests_pass": None}, "could not be judged on the new code."),
    ],
)
def test_a_cross_check_warns_unless_the_bases_tests_pass(check, warning):
    (sentence,) = sentences(weigh(seen(True, **check)).warnings)
    assert sentence.endswith(warning)


@pytest.mark.parametrize(
    ("observations", "reasons"),
    [
        (PROVEN, {"gate_on_base": True}),
        (seen(False), {"gate_on_base": None}),
        (TESTED, {"gate_on_base": None, "new_tests": True, "base_tests": True}),
        (PRESERVED, {"gate_on_base": None, "approved_tests": True}),
        (
            seen(True, new_tests_fail_on_base=False, base_tests_pass=False),
            {"gate_on_base": None, "new_tests": False, "base_tests": False},
        ),
        (
            seen(False, **AGAIN, base_tests_pass=False, acceptance_tests_pass=True),
            {"gate_on_base": True, "base_tests": False, "approved_tests": True},
        ),
    ],
)
def test_each_observation_speaks_for_the_work_or_against_it(observations, reasons):
    assert {finding.kind: supports for supports, finding in weigh(observations).reasons} == reasons


def test_the_text_says_whose_tests_gave_the_evidence_and_what_turned_them_green():
    approved = replace(PROVEN, approved_tests_failed=True)
    assert weigh(PROVEN).text.startswith("Proven: a check that the engine did not write")
    assert weigh(approved).text == (
        "Proven: the approved tests failed before this work, and pass now. "
        "The change to calc.py turned the check green."
    )
    assert UNSEEN_TESTS in weigh(replace(approved, has_unseen_tests=True)).text
    assert weigh(replace(approved, has_held_back_tests=True)).text.endswith("have not been run on this work.")
    assert "amended tests have not been run" in weigh(replace(approved, tests_were_amended=True)).text


@pytest.mark.parametrize(
    ("items", "evidence"),
    [
        ([PROVEN, PROVEN], "proven"),
        ([PROVEN, PRESERVED], "preserved"),
        ([PRESERVED, TESTED], "tested"),
        ([UNPROVEN, TESTED, PROVEN], "unproven"),
        ([PROVEN, Observations()], "unproven"),
    ],
)
def test_a_mission_has_the_evidence_of_its_weakest_item(items, evidence):
    assert weakest_of(items, {}).evidence == evidence


def test_a_mission_gives_its_items_reasons_and_says_if_every_gate_was_green_before():
    def reasons(**items):
        return sentences(finding for _, finding in weakest_of(list(items.values()), items).reasons[1:])

    assert reasons(a=PROVEN, b=UNPROVEN) == ["a: The gate was red on the base, and is green now."]
    (all_along,) = reasons(a=UNPROVEN, b=UNPROVEN)
    assert all_along.startswith("Each item's gate was green before it began")
    assert weakest_of([PROVEN, replace(PROVEN, has_unseen_tests=True)], {}).text.endswith(UNSEEN_TESTS)
