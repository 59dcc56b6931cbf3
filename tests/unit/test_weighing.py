from dataclasses import replace
from itertools import product

import pytest

from dispatcher.domain.evidence import CheckChanges, CrossCheck
from dispatcher.domain.finding import sentences
from dispatcher.domain.weighing import UNSEEN_TESTS, Observations, Weighing, weakest_of, weigh

NONE, EDITED, SUPPLIED = CheckChanges
PROVEN = Observations(is_green=True, base_green=False, check_changes=NONE)
TESTED = Observations(is_green=True, base_green=True, cross_check=CrossCheck(True, True))
UNPROVEN = Observations(is_green=True, base_green=True)


@pytest.mark.parametrize(
    ("base_green", "check_changes", "cross_check", "evidence"),
    [
        # A cross-check is: the new tests fail on the base; the base's tests pass; the approved ones pass.
        (False, NONE, None, "proven"),
        (False, EDITED, CrossCheck(None, True), "proven"),
        (False, EDITED, CrossCheck(None, False, True), "proven"),
        (False, EDITED, None, "unproven"),
        (False, EDITED, CrossCheck(None, False), "unproven"),
        (False, EDITED, CrossCheck(None, None), "unproven"),
        (False, EDITED, CrossCheck(None, False, False), "unproven"),
        (False, SUPPLIED, None, "unproven"),
        (False, SUPPLIED, CrossCheck(None, True, True), "unproven"),
        (False, None, None, "unproven"),  # the diff could not be read
        (False, None, CrossCheck(None, True), "proven"),
        (None, NONE, CrossCheck(None, True), "unproven"),  # the gate was never run on the base
        (True, None, None, "unproven"),
        (True, None, CrossCheck(True, True), "tested"),
        (True, None, CrossCheck(True, False), "tested"),
        (True, None, CrossCheck(False, True), "unproven"),
        (True, None, CrossCheck(None, True), "unproven"),
    ],
)
def test_the_evidence_of_a_passing_gate(base_green, check_changes, cross_check, evidence):
    seen = Observations(True, base_green=base_green, check_changes=check_changes, cross_check=cross_check)
    assert weigh(seen).evidence == evidence


@pytest.mark.parametrize("seen", [PROVEN, TESTED, UNPROVEN])
def test_there_is_no_evidence_without_a_passing_gate(seen):
    assert weigh(replace(seen, is_green=False)) == Weighing()


@pytest.mark.parametrize(
    ("seen", "doubt"),
    list(product([PROVEN, TESTED], [{"has_own_change": False}, {"tests_were_amended": True}])),
)
def test_a_pass_shows_nothing_without_a_change_or_with_outdated_tests(seen, doubt):
    assert weigh(replace(seen, **doubt)).evidence == "unproven"


@pytest.mark.parametrize(
    ("cross_check", "warnings"),
    [
        (None, []),
        (CrossCheck(False, True), []),
        (CrossCheck(True, False), ["The base's own tests fail on the new code."]),
        (CrossCheck(None, False, True), ["The base's own tests fail on the new code."]),
        (CrossCheck(True, None), ["The base's own tests could not be judged on the new code."]),
    ],
)
def test_a_cross_check_warns_unless_the_bases_tests_pass(cross_check, warnings):
    assert sentences(weigh(replace(UNPROVEN, cross_check=cross_check)).warnings) == warnings


@pytest.mark.parametrize(
    ("seen", "reasons"),
    [
        (PROVEN, {"gate_on_base": True}),
        (replace(PROVEN, check_changes=EDITED), {"gate_on_base": None}),
        (TESTED, {"gate_on_base": None, "new_tests": True, "base_tests": True}),
        (
            replace(TESTED, cross_check=CrossCheck(False, False)),
            {"gate_on_base": None, "new_tests": False, "base_tests": False},
        ),
        (
            replace(PROVEN, check_changes=EDITED, cross_check=CrossCheck(None, False, True)),
            {"gate_on_base": True, "base_tests": False, "approved_tests": True},
        ),
    ],
)
def test_each_observation_speaks_for_the_work_or_against_it(seen, reasons):
    assert {finding.kind: supports for supports, finding in weigh(seen).reasons} == reasons


def test_the_text_says_whose_tests_gave_the_evidence():
    approved = replace(PROVEN, approved_tests_failed=True)
    assert weigh(PROVEN).text.startswith("Proven: a check that the engine did not write")
    assert weigh(approved).text == "Proven: the approved tests failed before this work, and pass now."
    assert weigh(replace(approved, has_unseen_tests=True)).text == f"{weigh(approved).text} {UNSEEN_TESTS}"
    assert "amended tests have not been run" in weigh(replace(approved, tests_were_amended=True)).text


@pytest.mark.parametrize(
    ("items", "evidence"),
    [
        ([PROVEN, PROVEN], "proven"),
        ([PROVEN, TESTED], "tested"),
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
