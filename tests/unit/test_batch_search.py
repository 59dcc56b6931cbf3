"""The merge queue's search, against a gate that is a function of which results are in the tree."""

import itertools
import random

import pytest

from dispatcher.merge_queue.batch_search import BatchSearch

SIXTEEN = tuple("abcdefghijklmnop")


class Gate:
    """Counts its runs, and remembers their verdicts. The runs numbered in `flakes` fail on any tree."""

    def __init__(self, is_red, foundations, conflicts, flakes):
        self.is_red, self.foundations, self.conflicts, self.flakes = is_red, foundations, conflicts, flakes
        self.runs = 0
        self.verdicts = {}

    def mergeable(self, ids):
        merged = ()
        for each in ids:
            conflicts = any({each, other} in self.conflicts for other in merged)
            if set(self.foundations[each]) <= set(merged) and not conflicts:
                merged += (each,)
        return merged

    def passes(self, ids):
        return self.verdicts[ids] if ids in self.verdicts else self.passes_second_try(ids)

    def passes_second_try(self, ids):
        assert self.mergeable(ids) == ids
        self.runs += 1
        self.verdicts[ids] = not self.is_red(set(ids)) and self.runs not in self.flakes
        return self.verdicts[ids]

    def fails_in_trial(self, ids):
        return not self.passes(ids)


def search(is_red, ids=SIXTEEN, foundations=None, conflicts=(), flakes=(), may_repair=()):
    foundations = dict.fromkeys(ids, ()) | (foundations or {})
    gate = Gate(is_red, foundations, conflicts, flakes)
    return BatchSearch(gate, foundations, may_repair).run(), gate


def blamed(selection):
    return {failure.item_id: "".join(failure.partners) for failure in selection.failures}


def all_but(*left_out):
    return tuple(each for each in SIXTEEN if each not in left_out)


def test_a_clean_batch_takes_one_run():
    selection, gate = search(lambda tree: False)
    assert (selection.passing, gate.runs) == (SIXTEEN, 1)


def test_one_bad_result_of_sixteen_takes_at_most_ten_runs_wherever_it_is():
    for bad in SIXTEEN:
        selection, gate = search(lambda tree, bad=bad: bad in tree)
        assert (selection.passing, blamed(selection)) == (all_but(bad), {bad: ""})
        assert gate.runs <= 10


def test_two_that_fail_together_are_named_in_at_most_ten_runs_wherever_they_are():
    for first, second in itertools.combinations(SIXTEEN, 2):
        selection, gate = search({first, second}.issubset)
        assert (selection.passing, blamed(selection)) == (all_but(second), {second: first})
        assert gate.runs <= 10


def test_three_that_fail_only_together_are_all_named():
    assert blamed(search({"a", "b", "c"}.issubset, ids="abcd")[0]) == {"c": "ab"}


def test_a_batch_of_one_takes_one_run_even_if_it_fails():
    selection, gate = search(lambda tree: True, ids="a")
    assert (blamed(selection), gate.runs) == ({"a": ""}, 1)


def test_a_batch_in_which_all_are_bad_takes_fewer_than_two_runs_each():
    selection, gate = search(bool)
    assert blamed(selection) == dict.fromkeys(SIXTEEN, "") and gate.runs < 32


def test_a_red_base_is_found_in_one_halving_and_nobody_is_blamed():
    selection, gate = search(lambda tree: True)
    assert (selection.is_base_red, selection.passing, blamed(selection), gate.runs) == (True, (), {}, 6)


def test_a_result_that_repairs_a_red_base_lands_beside_a_bad_one_wherever_they_are():
    for repair, bad in itertools.permutations(SIXTEEN, 2):
        selection, _ = search(lambda tree, r=repair, b=bad: r not in tree or b in tree, may_repair=[repair])
        assert (set(selection.passing), list(blamed(selection))) == (set(all_but(bad)), [bad])


def test_a_foundation_is_not_blamed_for_a_dependent_that_is_bad():
    selection, _ = search(lambda tree: "d" in tree, foundations={"d": "b", "e": "bd"})
    assert (selection.passing, blamed(selection)) == (all_but("d", "e"), {"d": ""})


def test_a_failure_that_nothing_repeats_gets_a_second_try():
    selection, gate = search(lambda tree: False, flakes=[1])
    assert (selection.passing, selection.flaky, blamed(selection), gate.runs) == (SIXTEEN, ("p",), {}, 11)


@pytest.mark.parametrize("flakiness", [0, 0.2])
def test_whatever_fails_only_a_tree_that_passed_lands_and_no_sound_result_is_left_out(flakiness):
    for seed in range(500):
        rng = random.Random(seed)
        ids = SIXTEEN[: rng.randint(3, 16)]
        faults = [set(rng.sample(ids, rng.randint(1, 3))) for _ in range(rng.randint(0, 4))]
        conflicts = [set(rng.sample(ids, 2)) for _ in range(rng.randint(0, 2))]
        foundations = dict.fromkeys(ids, ())
        for position in sorted(rng.sample(range(1, len(ids)), 2)):
            beneath = rng.choice(ids[:position])
            foundations[ids[position]] = (beneath, *foundations[beneath])
        flakes = [run for run in range(200) if rng.random() < flakiness]

        def is_red(tree, faults=faults):
            return any(fault <= tree for fault in faults)

        selection, gate = search(is_red, ids, foundations, conflicts, flakes)

        passing = selection.passing
        assert not passing or gate.verdicts[passing], seed
        assert blamed(selection).keys().isdisjoint(passing), seed
        if not flakiness:
            for left_out in set(ids) - set(passing):
                tree = (*passing, left_out)
                assert gate.mergeable(tree) == passing or is_red(set(tree)), seed
            for failure in selection.failures:
                involved = {failure.item_id, *failure.partners}
                assert len(faults) > 1 or involved <= faults[0], seed
