import pytest

from dispatcher.domain.test_report import TestOutcome, TestReport, TestStatus, is_named_in
from tests.support.records import report


def test_failures_are_listed_with_their_messages_up_to_a_limit():
    tests = TestReport(tuple(TestOutcome(f"t{n:02}", TestStatus.FAILED, message="a\nb") for n in range(12)))
    assert tests.failure_text.startswith("FAILED t00\n    a\n    b\nFAILED t01\n")
    assert tests.failure_text.endswith("2 other tests failed too.\n\n")
    assert tests.headline == "t00, t01, t02 and 9 more failed"
    assert (report("+a ~b").failure_text, report("+a ~b").headline) == ("", "1 test passed")


def test_what_a_gate_has_written_is_made_fit_to_show():
    raw = TestOutcome("a\n\x1b[2Jb secret" + "c" * 999, TestStatus.FAILED, message="secret" + "d" * 9999)
    (clean,) = TestReport((raw,)).cleaned(lambda text: text.replace("secret", "*")).outcomes
    assert clean.name.startswith("a b *c") and clean.message.startswith("*d")
    assert len(clean.name) + len(clean.message) < 1000


@pytest.mark.parametrize(
    ("text", "test", "is_named"),
    [
        ("Make test_add pass.", "t.py::T::test_add[1-2]", True),
        ("Make test_add_all pass.", "t.py::test_add", False),
        ("Fix `adds two numbers`", "t.js::calc > adds two numbers", True),
        ("TestAdd fails", "calc::TestAdd", True),
        ("It works", "src/lib.rs::tests::works", False),
    ],
)
def test_prose_names_a_test_by_the_last_part_of_its_name(text, test, is_named):
    assert is_named_in(text, test) is is_named
