"""The choice among candidates, and the shares of their budget."""

import itertools
from dataclasses import replace

import pytest

from dispatcher.domain.budget import Cap, Scope
from dispatcher.domain.candidates import Contender, Usefulness, choose, finalists, part_for_one
from dispatcher.domain.evidence import Evidence
from engines.contract import Usage

BEST = Contender("a", Usefulness.DONE, True, Evidence.PROVEN, warnings=0, lines=1)
# Each loses by one criterion to the one before it, and wins by all the later ones.
RANKED = [
    BEST,
    replace(BEST, name="longer", lines=9),
    replace(BEST, name="warned", warnings=1, lines=0),
    replace(BEST, name="tested", evidence=Evidence.TESTED, lines=0),
    replace(BEST, name="unrun", passes_held_back=None, lines=0),
    replace(BEST, name="overfitted", passes_held_back=False, lines=0),
    *(replace(BEST, name=each.name, usefulness=each, lines=0) for each in list(Usefulness)[1:]),
]


def test_the_better_of_any_two_wins_whichever_is_listed_first():
    for better, worse in itertools.combinations(RANKED, 2):
        assert choose([better, worse]) == choose([worse, better])
        assert choose([worse, better]).name == better.name


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        (1, "It changes 1 line, and longer changes 9 lines."),
        (2, "It has no warning, and warned has 1 warning."),
        (3, "It is proven, and tested is tested."),
        (5, "It passes the held-back tests, and overfitted fails the held-back tests."),
        (6, "It is verified, and GREEN left green work with no verified claim."),
    ],
)
def test_the_reason_is_the_first_criterion_that_differs(other, reason):
    assert choose([RANKED[other], BEST]).reason == reason


def test_of_equals_the_first_wins_and_the_reason_names_only_the_next_best():
    choice = choose([RANKED[-1], replace(BEST, name="b"), BEST])
    assert choice.name == "b" and "listed first, and the next best, a, did no better" in choice.reason


def test_the_tests_of_others_count_after_warnings_and_before_size():
    agreeing = replace(BEST, name="agreeing", lines=9, fails_tests_of=["c"])
    assert choose([replace(BEST, fails_tests_of=["b", "c"]), agreeing]).name == "agreeing"
    assert choose([BEST, agreeing]).name == "agreeing"
    assert choose([BEST, replace(agreeing, warnings=1, fails_tests_of=[])]).name == "a"


def test_the_finalists_are_the_four_smallest_verified_ones_that_only_size_would_tell_apart():
    assert finalists(RANKED) == ["a", "longer"]
    assert finalists(RANKED[1:]) == finalists([RANKED[-1], replace(RANKED[-1], name="b")]) == []
    assert finalists([replace(BEST, name=str(n), lines=n) for n in (5, 4, 3, 2, 1)]) == ["1", "2", "3", "4"]


def test_a_cap_is_divided_limit_by_limit_and_an_overspent_one_gives_nothing():
    assert Cap(3.0, 100, None).without(Cap(1.0, 10, None)).divided_by(4) == Cap(0.5, 22, None)
    assert Cap(-1.0, -5, 0).divided_by(2) == Cap(0, 0, 0)


@pytest.mark.parametrize(("left", "part"), [(9000, 3000), (2400, 2000), (1500, 1500), (0, 0)])
def test_a_part_of_a_hosts_share_has_room_for_the_request_that_stopped_the_last_run(left, part):
    assert part_for_one(Scope.NIGHT, Cap(tokens=left), 3, Usage(900, 100)) == Cap(tokens=part)
    assert part_for_one(Scope.ITEM, Cap(tokens=left), 3, Usage(900, 100)) == Cap(tokens=left // 3)
