import pytest

from dispatcher.domain.test_changes import TestChanges, compare
from dispatcher.domain.test_report import TestReport
from tests.support.records import report

ONE = {"still_pass": 1}


@pytest.mark.parametrize(
    ("base", "work", "changes"),
    [
        ("+a -b", "+a +b +c", {"fixed": ("t.py::b",), "added": ("t.py::c",), **ONE}),
        ("+a +b", "+a", {"missing": ("t.py::b",), **ONE}),
        ("+a +b", "+a ~b", {"missing": ("t.py::b",), **ONE}),
        ("+a -b", "+a ~b", {"missing": ("t.py::b",), **ONE}),
        ("+a ~b", "+a", ONE),  # it never ran
        ("+a", "+a ~b", ONE),
        ("+a", None, {"missing": ("t.py::a",)}),
        ("+a -b", "-a -b -c", {"broken": ("t.py::a", "t.py::c"), "already_failing": ("t.py::b",)}),
        # A file that could not be loaded.
        ("-t.py", "+a +b", {"fixed": ("t.py::a", "t.py::b")}),
        ("-t.py", "+a ~b", {"fixed": ("t.py::a",), "missing": ("t.py::b",)}),
        ("-t.py", "~t.py", {"missing": ("t.py",)}),
        ("-t.py", "", {"missing": ("t.py",)}),
        # Cases whose names differ from run to run.
        ("+a[1] +a[2]", "+a[3] +a[4]", {"added": ("t.py::a[3]", "t.py::a[4]")}),
        ("+a[1] +a[2]", "+a[1]", {"missing": ("t.py::a[2]",), **ONE}),
        ("+a[1] -a[2]", "+a[1] +a[3]", {"missing": ("t.py::a[2]",), "added": ("t.py::a[3]",), **ONE}),
    ],
)
def test_each_test_is_put_in_one_list(base, work, changes):
    assert compare(report(base), report(work), (), is_green=True) == TestChanges(**changes)


def test_there_is_nothing_to_compare_without_outcomes():
    assert compare(None, None, ["a.py"], is_green=True) is None


def test_a_red_gate_may_not_have_reached_a_test():
    assert not compare(report("+a +b"), report("-a"), (), is_green=False).missing
    assert not compare(report("+a +b"), report("-a ~b", is_complete=False), (), is_green=False).missing


def test_a_test_that_the_base_found_and_did_not_reach_can_go_missing():
    base = report("-a ~b", is_complete=False)
    assert compare(base, report("+a"), (), is_green=True).missing == ("t.py::b",)


def test_a_test_that_the_base_did_not_reach_is_added_only_if_its_file_has_changed():
    base, work = report("-a", is_complete=False), report("+a +b")
    assert compare(base, work, (), is_green=True).added == ()
    assert compare(base, work, ["t.py", "calc.py"], is_green=True) == TestChanges(
        fixed=("t.py::a",), added=("t.py::b",), files=("t.py",)
    )


@pytest.mark.parametrize(
    ("base", "ended_early"),
    [
        (report("+a"), True),
        (None, True),
        (report("+a -b", is_complete=False), True),
        (report("+a", is_complete=False), False),
    ],
)
def test_a_runner_that_ends_early_is_noted_unless_it_always_does(base, ended_early):
    assert compare(base, report("+a", is_complete=False), (), is_green=True).ended_early is ended_early


def test_a_proposal_can_ask_for_a_passing_test_to_be_removed_but_not_skipped():
    changes = compare(report("+a +b -c"), report("~b"), (), is_green=True, may_go=lambda _: True)
    assert (len(changes.missing), changes.removed_as_approved) == (3, ("t.py::a",))


def test_the_changes_read_as_a_line():
    changes = TestChanges(fixed=("test_x",), added=("a", "b"), still_pass=412)
    assert str(changes) == "fixes test_x; adds 2; 412 still pass"
    corrected = changes.corrected(flaky=["test_x", "test_y"], broken=["test_y"])
    assert str(corrected) == "fails test_y; adds 2; flaky: test_x; 412 still pass"


def test_a_test_that_two_runners_report_has_its_most_telling_outcome():
    merged = TestReport.merged([report("+a ~b +c"), None, report("-a +b", is_complete=False)])
    assert merged == report("-a +b +c", is_complete=False)
