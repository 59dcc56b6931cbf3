from dataclasses import replace

import pytest

from dispatcher.domain.evidence import Candidate, GateFailure
from dispatcher.verifier.second_try import repeating, second_try
from tests.support.records import CRITERION, receipt, report

CANDIDATE = Candidate("base", "work", CRITERION)


def run(outcomes, can_narrow=True):
    verdict = "check_failed" if "-" in outcomes else "passed"
    return replace(receipt(verdict), tests=report(outcomes, can_narrow=can_narrow))


@pytest.mark.parametrize(
    ("can_narrow", "known", "later", "kinds", "passed", "flaky"),
    [
        (True, "", ["-a"], ["narrow"], False, ""),
        (True, "", ["+a", "+a +b"], ["narrow", "whole"], True, "a"),
        (True, "", ["+a", "-a +b", "+a +b"], ["narrow", "whole", "whole"], True, "a"),
        (True, "", ["+a", "-a +b", "-a +b"], ["narrow", "whole", "whole"], False, ""),  # only after b
        (False, "", ["+a +b"], ["whole"], True, "a"),
        (False, "", ["+a -b"], ["whole"], False, "a"),
        (True, "a", ["-a +b", "+a +b"], ["whole", "whole"], True, "a"),
        (True, "a", ["-a +b", "-a +b"], ["whole", "whole"], False, ""),
    ],
)
def test_only_a_whole_run_can_turn_a_failure_into_a_pass(can_narrow, known, later, kinds, passed, flaky):
    asked = []

    def verify(candidate):
        asked.append("narrow" if candidate.criterion.repeats else "whole")
        return run(later[len(asked) - 1])

    result = second_try(CANDIDATE, run("-a +b", can_narrow), verify, [f"t.py::{name}" for name in known])

    assert (asked, result.passed, result.flaky) == (kinds, passed, tuple(f"t.py::{name}" for name in flaky))


def test_a_narrow_pass_is_no_receipt_for_the_whole_gate():
    assert repeating(CANDIDATE, ["a"], times=1).criterion.digest != CRITERION.digest


@pytest.mark.parametrize(
    ("first", "again", "flaky", "is_repeated"),
    [
        (run("-a -b"), run("-a +b"), [], True),
        (run("-a +b"), run("+a -b"), [], False),
        (run("-a"), run("-a"), ["t.py::a"], False),
        (run("-a"), run("+a"), [], False),
        (run("-a"), receipt("check_failed"), [], False),
        (receipt("check_failed"), receipt("check_failed"), [], True),
        (receipt("check_failed"), replace(receipt("check_failed"), exit_code=2), [], False),
        (receipt("check_failed"), run("-a"), [], False),
    ],
)
def test_a_failure_repeats_only_in_the_same_way(first, again, flaky, is_repeated):
    assert GateFailure.of(first).is_repeated_by(again, flaky) is is_repeated


def test_a_timeout_is_no_failure_of_a_test():
    assert GateFailure.of(replace(receipt("check_failed"), exit_code=None)) is None
