"""The choice among candidates, and the shares of their budget."""

import itertools
from dataclasses import replace

import pytest

from dispatcher.domain.budget import Cap
from dispatcher.domain.candidates import Contender, Usefulness, choose
from dispatcher.domain.evidence import Evidence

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


def test_a_cap_is_divided_limit_by_limit_and_an_overspent_one_gives_nothing():
    assert Cap(3.0, 100, None).without(Cap(1.0, 10, None)).divided_by(4) == Cap(0.5, 22, None)
    assert Cap(-1.0, -5, 0).divided_by(2) == Cap(0, 0, 0)
