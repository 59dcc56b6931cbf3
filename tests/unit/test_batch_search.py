"""The merge queue's search, against a gate that is a function of which results are in the tree."""

import itertools
import random

import pytest

from dispatcher.merge_queue.batch_search import BatchSearch
from dispatcher.merge_queue.verdicts import Outage

SIXTEEN = tuple("abcdefghijklmnop")


class Gate:
    """Lists its runs. Those numbered in `flakes`, from 1, fail on any tree."""

    def __init__(self, is_red, foundations, conflicts, flakes):
        self.is_red, self.foundations, self.conflicts, self.flakes = is_red, foundations, conflicts, flakes
        self.log = []
        self.could_land = {()}

    @property
    def runs(self):
        return len(self.log)

    def mergeable(self, ids):
        merged = self.merge(ids)
        self.could_land.update(merged[: count + 1] for count in range(len(merged)))
        return merged

    def merges_for_trial(self, ids):
        return self.merge(ids) == ids

    def merge(self, ids):
        merged = ()
        for each in ids:
            conflicts = any({each, other} in self.conflicts for other in merged)
            if set(self.foundations[each]) <= set(merged) and not conflicts:
                merged += (each,)
        return merged

    def run_gate(self, ids):
        assert self.merge(ids) == ids
        passed = not self.is_red(set(ids)) and self.runs + 1 not in self.flakes
        self.log.append((ids, passed))
        return passed


def search(is_red, ids=SIXTEEN, foundations=None, conflicts=(), flakes=(), may_repair=()):
    """Return the selection, or None after an outage, and the gate."""
    foundations = dict.fromkeys(ids, ()) | (foundations or {})
    gate = Gate(is_red, foundations, conflicts, flakes)
    try:
        return BatchSearch(gate, foundations, may_repair).run(), gate
    except Outage as outage:
        red = outage.ids
    assert gate.log.count((red, False)) >= 2
    return None, gate


def blamed(selection):
    return {failure.item_id: "".join(failure.partners) for failure in selection.failures}


def all_but(*left_out):
    return tuple(each for each in SIXTEEN if each not in left_out)


def test_a_clean_batch_takes_one_run():
    selection, gate = search(lambda tree: False)
    assert (selection.passing, gate.runs) == (SIXTEEN, 1)


def test_one_bad_result_of_sixteen_takes_at_most_eight_runs_wherever_it_is():
    for bad in SIXTEEN:
        selection, gate = search(lambda tree, bad=bad: bad in tree)
        assert (selection.passing, blamed(selection)) == (all_but(bad), {bad: ""})
        assert gate.runs <= 8


def test_two_that_fail_together_are_named_in_at_most_fourteen_runs_wherever_they_are():
    for first, second in itertools.combinations(SIXTEEN, 2):
        selection, gate = search({first, second}.issubset)
        assert (selection.passing, blamed(selection)) == (all_but(second), {second: first})
        assert gate.runs <= 14


def test_three_that_fail_only_together_are_all_named():
    assert blamed(search({"a", "b", "c"}.issubset, ids="abcd")[0]) == {"c": "ab"}


@pytest.mark.parametrize(
    ("ids", "fault", "flakes", "runs", "expected"),
    [
        ("a", "a", [], "-a + -a", {"a": ""}),
        ("a", "z", [1], "-a + +a", {}),
        ("a", "z", [1, 2], "-a - + +a", {}),
        ("a", "z", [1, 2, 3], "-a - -", None),
        ("ab", "z", [1], "-ab +a +ab", {}),
        ("ab", "z", [1, 2], "-ab -a + +b +a +ab", {}),
        ("ab", "ab", [], "-ab +a -ab +b", {"b": "a"}),
        ("abc", "b", [], "-abc -ab +a +ac -ab -b", {"b": ""}),
    ],
)
def test_a_result_is_blamed_only_when_it_fails_again_after_a_pass(ids, fault, flakes, runs, expected):
    selection, gate = search(set(fault).issubset, ids, flakes=flakes)
    assert " ".join("-+"[passed] + "".join(tree) for tree, passed in gate.log) == runs
    assert (selection and blamed(selection)) == expected


def test_a_batch_in_which_all_are_bad_takes_fewer_than_three_runs_each():
    selection, gate = search(bool)
    assert blamed(selection) == dict.fromkeys(SIXTEEN, "") and gate.runs < 48


def test_a_red_base_is_found_in_one_halving_and_nobody_is_blamed():
    selection, gate = search(lambda tree: True)
    assert (selection, gate.runs) == (None, 7)


def test_a_result_that_repairs_a_red_base_lands_beside_a_bad_one_wherever_they_are():
    for repair, bad in itertools.permutations(SIXTEEN, 2):
        selection, _ = search(lambda tree, r=repair, b=bad: r not in tree or b in tree, may_repair=[repair])
        assert (set(selection.passing), list(blamed(selection))) == (set(all_but(bad)), [bad])


def test_a_foundation_is_not_blamed_for_a_dependent_that_is_bad():
    selection, _ = search(lambda tree: "d" in tree, foundations={"d": "b", "e": "bd"})
    assert (selection.passing, blamed(selection)) == (all_but("d", "e"), {"d": ""})


def test_one_flake_in_a_clean_batch_takes_one_halving():
    selection, gate = search(lambda tree: False, flakes=[1])
    assert (selection.passing, gate.runs) == (SIXTEEN, 6)


def test_a_flake_does_not_keep_out_the_repair_of_a_red_base():
    selection, _ = search(lambda tree: not tree, ids="a", flakes=[1], may_repair="a")
    assert selection.passing == ("a",)


class RandomBatch:
    """Up to sixteen results. Some fail, alone or together, some conflict, and one may repair a red base."""

    def __init__(self, seed):
        rng = random.Random(seed)
        ids = self.ids = SIXTEEN[: rng.choice([1, 2, 3, rng.randint(4, 16)])]

        def some(most):
            return set(rng.sample(ids, min(rng.randint(1, most), len(ids))))

        self.faults = [some(3) for _ in range(rng.choice([0, 1, 1, 2, 4]))]
        self.conflicts = [pair for _ in range(rng.randint(0, 2)) if len(pair := some(2)) == 2]
        self.repair = some(1) if rng.random() < 0.2 else set()
        self.foundations = dict.fromkeys(ids, ())
        for position in sorted(rng.sample(range(1, len(ids)), len(ids) // 6)):
            beneath = rng.choice(ids[:position])
            self.foundations[ids[position]] = (beneath, *self.foundations[beneath])

    def is_red(self, tree):
        return not self.repair <= tree or any(fault <= tree for fault in self.faults)

    def search(self, flakes=()):
        return search(self.is_red, self.ids, self.foundations, self.conflicts, flakes, self.repair)

    def check(self, selection, gate):
        """Assert that each blame is deserved, and that no sound result is left out."""
        for failure in selection.failures:
            tree = {*failure.after, failure.item_id}
            assert self.is_red(tree) and not self.is_red(set(failure.after))
            for partner in failure.partners:
                with_foundations = {partner, *self.foundations[partner]}
                causes = [self.repair, *(fault for fault in self.faults if fault <= tree)]
                assert any(with_foundations & cause for cause in causes)
        for left_out in set(self.ids) - set(selection.passing):
            tree = (*selection.passing, left_out)
            assert gate.merge(tree) == selection.passing or self.is_red(set(tree))


@pytest.mark.parametrize("length", [1, 2, 3, 6, 1000])
def test_no_flake_or_outage_at_any_point_gets_a_sound_result_blamed(length):
    for seed in range(150):
        batch = RandomBatch(seed)
        undisturbed, calm = batch.search()
        for first in range(1, calm.runs + 2):
            selection, gate = batch.search(flakes=range(first, first + length))
            if selection:
                batch.check(selection, gate)
            if length == 1 and not batch.repair:
                assert selection.passing == undisturbed.passing, (seed, first)
                assert blamed(selection).keys() == blamed(undisturbed).keys(), (seed, first)


def test_however_flaky_the_gate_only_a_commit_that_passed_lands_and_a_blame_takes_two_failures():
    for seed in range(500):
        rng = random.Random(-seed)
        selection, gate = RandomBatch(seed).search({run for run in range(500) if rng.random() < 0.25})
        if not selection:
            continue
        assert not selection.passing or (selection.passing, True) in gate.log, seed
        assert selection.passing in gate.could_land, seed
        for failure in selection.failures:
            tree = (*failure.after, failure.item_id)
            runs = "".join("+" if passed else "x" if ids == tree else "" for ids, passed in gate.log)
            assert "x+" in runs.rpartition("x")[0] and (tree, True) not in gate.log, seed
