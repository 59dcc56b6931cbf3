"""Reading which tests are held back, and making the gate for each kind of test from a proposal's one."""

import pytest

from dispatcher.domain.held_back import held_back_gates, left_unrun, visible_gate
from dispatcher.domain.test_report import TestOutcome, TestReport, TestStatus
from dispatcher.task_files import parse_proposal
from dispatcher.task_files.held_back import public_text

GATE = "## Gate\n```gate\nmake check\n```"


@pytest.mark.parametrize(
    "section",
    [
        "## Held back\n- t/a.py\n- t/b.py",
        "## Held back\nt/a.py\nt/b.py",
        "### Held-back tests\nThey try zero:\n\n* `./t/a.py`: tries zero, unlike `t/c.py`\n* `t/b.py`",
        "## Held back\n```\nt/a.py\nt/b.py\n```",
        "**Held back:** `t/a.py`, `t/b.py`",
        "Held back:\n- t/a.py (zero)\n- t/b.py",
    ],
)
@pytest.mark.parametrize("form", ["## Pins\n- p.txt\n\n{0}\n\n{1}", "## Pins\n- p.txt\n\n{1}\n\n{0}"])
def test_the_list_is_read_and_is_no_part_of_what_an_engine_or_a_tracker_is_told(section, form):
    text = "# Triple it\n\n" + form.format(section, GATE)
    (item,) = parse_proposal(text).items

    assert (item.held_back, item.task.gate, item.task.pins) == (
        ("t/a.py", "t/b.py"),
        "make check",
        ("p.txt",),
    )
    assert not any(word in repr(item.task) + public_text(text) for word in ("t/a.py", "zero", "Held"))


@pytest.mark.parametrize("section", ["## Held back\nNone.", "The release was held back: see t/a.py"])
def test_other_words_hold_nothing_back(section):
    assert parse_proposal(f"# Triple it\n\n{section}\n\n{GATE}").held_back == []


@pytest.mark.parametrize(
    ("suffix", "gate", "visible", "held_back"),
    [
        ("py", "pytest t/test_a.py t/test_b.py -q", "pytest t/test_a.py -q", "pytest t/test_b.py -q"),
        ("py", "pytest t/test_b.py ./t/test_a.py::x", "pytest t/test_a.py ./t/test_a.py::x", None),
        ("py", "pytest t/test_a.py::x t/test_a.py::y", None, "pytest t/test_b.py"),
        ("py", "python -m unittest t.test_a.A.test_x", None, "python -m unittest t.test_b"),
        ("py", "cd t && python test_a.py", None, "cd t && python test_b.py"),
        ("py", "cd t && python -m unittest test_a test_b", "cd t && python -m unittest test_a", None),
        ("sh", "sh t/test_a.sh && sh t/test_b.sh", "sh t/test_a.sh", "sh t/test_b.sh"),
        ("rs", "cargo test --test test_a", None, "cargo test --test test_b"),
        ("java", "mvn test -Dtest=test_a,test_b", "mvn test -Dtest=test_a", "mvn test -Dtest=test_b"),
    ],
)
def test_each_kind_of_test_gets_a_gate_that_names_only_its_own(suffix, gate, visible, held_back):
    paths = [f"t/test_a.{suffix}"], [f"t/test_b.{suffix}"]

    assert visible_gate(gate, *paths) == (visible or gate)
    (made,) = held_back_gates(visible or gate, *paths)
    assert made == (held_back or made) and "test_b" in made and "test_a" not in made


@pytest.mark.parametrize(
    "gate", ["pytest t", "make check", "pytest t/check.py.bak t/recheck.py", "sh t/*.py"]
)
def test_a_gate_that_names_no_test_is_left_as_it_is(gate):
    assert held_back_gates(gate, ["t/check.py"], ["t/more.py"]) == []


@pytest.mark.parametrize(
    ("files", "is_complete", "unrun"),
    [
        (["a.py", "b.py"], True, []),
        (["a.py"], True, ["b.py"]),
        (["a.py"], False, []),
        ([None], True, []),
        ([], True, ["b.py", "b.json"]),
    ],
)
def test_a_file_is_left_unrun_if_a_whole_report_would_have_had_its_tests(files, is_complete, unrun):
    report = TestReport(
        tuple(TestOutcome(f"{file}::x", TestStatus.PASSED, file) for file in files), is_complete
    )
    assert left_unrun(report, ["b.py", "b.json"]) == unrun
