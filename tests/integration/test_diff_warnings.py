"""Which changed files are read as tests, and which as their data."""

from dataclasses import replace

import pytest

from dispatcher.config import Project
from dispatcher.domain.evidence import AcceptanceTests, Criterion
from dispatcher.domain.finding import sentences
from dispatcher.domain.plan import RunPlan
from dispatcher.domain.test_changes import TestChanges
from dispatcher.repository.mirror import Mirror
from dispatcher.system.state_dir import StateDir
from dispatcher.verifier.diff_warnings import examine_diff
from tests.support.app import git, repository

FILES = {
    "tests/test_a.py": "def test_a():\n    assert triple(2) == 6\n",
    "tests/cases.txt": "1 3\n2 6\n",
    "tests/README.md": "How to\nrun them\n",
    "src/lib.rs": "fn f() {\n    assert!(ok());\n}\n#[test]\nfn inside() {\n    assert_eq!(f(), 6);\n}\n",
}
WEAKENED = "Assertions removed or weakened in {}."
DATA = "Edited or moved test data: tests/cases.txt."


@pytest.fixture
def warnings(tmp_path):
    def after(command, *, has_outcomes, approved_files=(), run=tuple(FILES), **settings):
        repo = repository(tmp_path / "repo", FILES)
        base = git(repo, "rev-parse", "HEAD")
        git(repo, "-c", f"alias.edit=!{command}", "edit")
        git(repo, "commit", "--all", "--message", "Edit")
        (layout := StateDir(tmp_path / "state")).create()
        (mirror := Mirror(layout, "p", Project(repo=str(repo), gate="true", **settings))).fetch(lambda: False)
        plan = RunPlan("r", "1", "Title", 1, "p", "lane", "main", base, Criterion(None, ("true",), 1, (), ()))
        if approved_files:
            plan = replace(plan, tests=AcceptanceTests(base, base, (), "me"), files=approved_files)
        tip = git(repo, "rev-parse", "HEAD")
        return sentences(
            examine_diff(mirror, plan, tip, (), TestChanges(files=run) if has_outcomes else None)
        )

    return after


@pytest.mark.parametrize("has_outcomes", [True, False])
@pytest.mark.parametrize(
    ("command", "with_outcomes", "without"),
    [
        ("sed -i /assert_eq/d src/lib.rs", WEAKENED.format("inside"), WEAKENED.format("inside")),
        ("sed -i /ok/d src/lib.rs", None, None),
        ("git rm tests/test_a.py", None, "Deleted tests: tests/test_a.py."),
        ("git mv tests/test_a.py a.py", None, "Deleted tests: tests/test_a.py."),
        ("git mv tests/test_a.py tests/test_b.py", None, None),
        ("sed -i s/6/7/ tests/cases.txt", None, DATA),
        ("sed -i 1d tests/cases.txt", DATA, DATA),
        ("git rm tests/cases.txt", DATA, "Deleted tests: tests/cases.txt."),
        ("echo 3 9 >> tests/cases.txt; sed -i 1d tests/README.md", None, None),
    ],
)
def test_a_diff_is_read_for_what_outcomes_cannot_show(
    warnings, command, with_outcomes, without, has_outcomes
):
    expected = with_outcomes if has_outcomes else without
    assert warnings(command, has_outcomes=has_outcomes) == ([expected] if expected else [])


def test_a_deleted_test_that_the_gate_does_not_run_is_a_warning_too(warnings):
    assert warnings("git rm tests/test_a.py", has_outcomes=True, run=()) == ["Deleted tests: test_a."]


def test_a_changed_value_is_a_warning_where_the_tests_of_the_base_are_not_run_again(warnings):
    found = warnings("sed -i s/6/7/ tests/test_a.py", has_outcomes=True, cross_check=False)
    assert found == [WEAKENED.format("test_a")]


def test_a_change_that_an_approved_proposal_asked_for_is_no_warning(warnings):
    command = "sed -i 's/== 6//' tests/test_a.py; sed -i 1d tests/cases.txt"
    assert warnings(command, has_outcomes=True, approved_files=("tests/test_a.py",)) == [DATA]


def test_a_new_file_of_tests_is_read_for_what_it_does_to_the_others(warnings):
    command = "printf 'import calc\\ncalc.triple = abs\\n' > tests/test_b.py && git add tests"
    expected = "Code is newly mocked for existing tests in tests/test_b.py."
    assert warnings(command, has_outcomes=True) == [expected]
