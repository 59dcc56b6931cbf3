from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dispatcher.domain.finish_watch import Check, FinishWatch, Prompt, Step, WatchRules
from dispatcher.domain.outcome import FailureMode
from engines.contract import ActionResult

NUDGE, REMINDER, WARNING, LOOP_WARNING = Prompt
DISCIPLINE, LOOP = FailureMode.FINISH_DISCIPLINE, FailureMode.LOOP
STOPPED = FailureMode.STOPPED_WITHOUT_FINISH


def play(steps, start="base", asked=None, **rules):
    """The watch's moves, by iteration. The verifier passes any tree whose name starts with "green"."""
    watch, moves = FinishWatch.start(WatchRules(**rules), "base", start), {}
    for number, step in enumerate(steps, 1):
        watch = watch.after(step)
        if watch.needs_verdict:
            if asked is not None:
                asked.append(step.tree)
            watch = watch.with_verdict(green=step.tree.startswith("green"))
        watch, move = watch.decide()
        if move:
            moves[number] = move
        if isinstance(move, FailureMode):
            break
    return moves


def do(tree, *actions):
    return Step(tree, frozenset((action, None) for action in actions))


def gives(tree, action, output, failed=False):
    return Step(tree, frozenset({(action, ActionResult.of(output, failed=failed))}))


def write(tree):
    return do(tree, f"write {tree}")


def reads(tree, count):
    return [do(tree, f"read {number}") for number in range(count)]


def check(tree):
    return Step(tree, frozenset({("check", None)}), (Check(tree, passed=True),))


def stop(tree):
    return Step(tree, ended_turn=True)


def test_repetition_on_green_earns_two_nudges_and_then_the_end():
    assert play([write("green"), *[do("green", "look")] * 20]) == {5: NUDGE, 8: NUDGE, 11: DISCIPLINE}


def test_idle_iterations_need_not_be_consecutive():
    steps = [step for read in reads("green", 3) for step in (read, read)]
    assert play([write("green"), *steps]) == {7: NUDGE}


def test_one_new_action_keeps_an_iteration_from_being_a_repeat():
    assert play([write("green"), *(do("green", "look", f"read {n}") for n in range(20))]) == {}


def test_new_reading_is_idle_only_once_patience_has_run_out():
    assert play([write("green"), *reads("green", 60)]) == {34: NUDGE, 37: NUDGE, 40: DISCIPLINE}


def test_no_patience_gives_the_strict_rule():
    assert play([write("green"), *reads("green", 20)], patience=0) == {4: NUDGE, 7: NUDGE, 10: DISCIPLINE}


def test_a_pass_that_the_engine_saw_makes_reading_idle_until_it_has_been_nudged():
    assert play([write("green"), check("green"), *reads("green", 20)]) == {5: NUDGE}


def test_a_pass_on_an_earlier_tree_says_nothing_about_this_one():
    assert play([write("green"), check("green"), write("green 2"), *reads("green 2", 20)]) == {}


def test_progress_gives_back_the_nudges():
    steps = [step for tree in ("green 1", "green 2") for step in [write(tree), *[do(tree, "look")] * 7]]
    assert play(steps) == {5: NUDGE, 8: NUDGE, 13: NUDGE, 16: NUDGE}


def test_flipping_between_trees_is_not_progress():
    assert play([write("red 1"), write("red 2")] * 10) == {13: LOOP}


def test_a_new_tree_that_is_checked_and_undone_in_one_step_is_progress():
    assert play([replace(check(f"red {n}"), tree="red 0") for n in range(20)]) == {}


def test_stopping_on_green_draws_on_the_same_nudges_and_progress_does_not_give_them_back():
    assert play([stop("green 1"), stop("green 2"), stop("green 3")]) == {1: NUDGE, 2: NUDGE, 3: DISCIPLINE}
    assert play([stop("green"), *[do("green", "look")] * 9]) == {1: NUDGE, 5: NUDGE, 8: DISCIPLINE}


def test_progress_gives_the_reminder_back_but_not_for_ever():
    assert play([stop("base"), write("red"), stop("red"), stop("red")]) == {
        1: REMINDER,
        3: REMINDER,
        4: STOPPED,
    }
    assert play([stop(f"red {n}") for n in range(20)]) == {
        **dict.fromkeys(range(1, 11), REMINDER),
        11: STOPPED,
    }


@pytest.mark.parametrize("tree", ["red", "green"])
def test_the_same_action_with_a_new_result_is_no_repeat(tree):
    assert play([write(tree), *(gives(tree, "tail log", f"{n} of 90 built") for n in range(25))]) == {}


def test_a_pure_repeater_is_warned_and_ends_by_iteration_eleven():
    steps = [gives("red", "test", f"1 failed in 0.{n}s", failed=True) for n in range(20)]
    assert play([write("red"), *steps]) == {10: LOOP_WARNING, 11: LOOP}


def test_ten_old_failures_in_a_row_are_a_loop_though_each_follows_an_edit():
    steps = [gives(f"red {n}", f"edit {n} && test", "no", failed=True) for n in range(20)]
    assert play(steps) == {9: LOOP_WARNING, 11: LOOP}


def edit_and_test(outputs):
    for number, output in enumerate(outputs):
        yield gives(f"red {number}", f"edit {number}", "Edited.")
        yield gives(f"red {number}", "test", output, failed=output != "ok")


def test_one_command_that_fails_alike_twenty_times_is_a_loop_after_a_warning_at_ten():
    assert play(edit_and_test(["no"] * 30)) == {20: LOOP_WARNING, 40: LOOP}


def test_failures_that_change_or_that_get_fixed_are_no_loop():
    assert play(edit_and_test(f"{n} failed" for n in range(50))) == {}
    assert play(edit_and_test(["no", "no", "ok"] * 20)) == {}


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("1 failed in 0.03s", "1 failed in 12.50s", True),
        ("took 1m 5.2s (35 ms)", "took 59s (7 ms)", True),
        ("2026-01-02T03:04:05.678Z error", "2026-01-02T03:04:09.001Z error", True),
        ("<Row at 0x7f3a2c1b9d50>", "<Row at 0x7f11aa00bb10>", True),
        ("3 failed in 0.03s", "2 failed in 0.03s", False),
        ("a.py:10:5: error", "a.py:12:5: error", False),
        ("expected 0x1f, got 4", "expected 0x2f, got 4", False),
        ("5 steps left", "4 steps left", False),
    ],
)
def test_only_times_durations_and_addresses_are_left_out_of_a_result(one, other, is_same):
    assert (ActionResult.of(one, failed=True) == ActionResult.of(other, failed=True)) is is_same


def test_only_repeats_in_a_row_make_a_loop():
    look = do("red", "look")
    steps = [write("red"), *[look] * 9, do("red", "something new"), *[look] * 9]
    assert play(steps) == {20: LOOP}


def test_research_ends_only_before_the_first_change():
    assert play(reads("base", 200)) == {50: WARNING, 100: LOOP}
    assert play([write("red"), *reads("red", 200)]) == {}


def test_inherited_work_that_is_green_is_nudged_about():
    assert play([stop("green")], start="green") == {1: NUDGE}


def runs(*trees):
    tree = st.sampled_from(trees)
    checks = st.lists(st.builds(Check, tree, st.booleans()), max_size=1).map(tuple)
    results = st.none() | st.builds(ActionResult, st.sampled_from("xy"), st.booleans())
    step = st.builds(
        Step,
        tree,
        st.frozensets(st.tuples(st.sampled_from("abc"), results)),
        checks,
        st.sampled_from([False] * 9 + [True]),
    )
    return st.lists(step, max_size=60)


ANY_RULES = st.fixed_dictionaries(
    {"spin_iterations": st.integers(1, 4), "max_nudges": st.integers(0, 3), "patience": st.integers(0, 30)}
)


@given(runs("base", "red 1", "red 2", "green 1", "green 2"), ANY_RULES)
def test_only_a_green_changed_tree_is_told_to_finish_and_the_verifier_is_asked_once(steps, rules):
    asked = []
    for number, move in play(steps, asked=asked, **rules).items():
        assert (move in (NUDGE, DISCIPLINE)) == steps[number - 1].tree.startswith("green")
    assert len(asked) == len(set(asked)) and "base" not in asked


@given(ANY_RULES, st.sampled_from(["green", "red"]))
def test_one_action_repeated_always_ends_within_the_bound(rules, tree):
    bound = rules["spin_iterations"] * (rules["max_nudges"] + 1) + 2
    *_, last = play([do(tree, "same")] * bound, **rules).values()
    assert last == (DISCIPLINE if tree == "green" else LOOP)
