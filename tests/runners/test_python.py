"""pytest, unittest and doctest, each asked for outcomes as a gate's command is."""

import os
import re
import sys
from pathlib import Path
from textwrap import dedent

import pytest

from tests.support.gates import run_gate, write_files

BIN = Path(sys.executable).parent
PYTEST = "pytest -q"
UNITTEST = "python -m unittest"
both_runners = pytest.mark.parametrize("gate", [PYTEST, UNITTEST])

CALC = """
    def double(x):
        return x * 2
"""
TEST_CALC = """
    import unittest
    from calc import double

    class Double(unittest.TestCase):
        def test_right(self):
            self.assertEqual(double(2), 4)

        def test_wrong(self):
            self.assertEqual(double(2), 5)

    if __name__ == "__main__":
        unittest.main()
"""
RIGHT = "tests/test_calc.py::Double::test_right"
WRONG = "tests/test_calc.py::Double::test_wrong"
CALC_STATUSES = {RIGHT: "passed", WRONG: "failed"}


class Project:
    def __init__(self, root):
        self.root = root
        # Loading the plug-ins of this environment is most of the time that pytest takes to start.
        self.env = {"PATH": f"{BIN}:{os.environ['PATH']}", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        self.write({"calc.py": CALC, "tests/__init__.py": "", "tests/test_calc.py": TEST_CALC})

    def write(self, files):
        write_files(self.root, {name: dedent(text).lstrip() for name, text in files.items()})

    def only_tests(self, text):
        self.write({"tests/test_calc.py": text})

    def run(self, gate, **options):
        return run_gate(self.root, gate, env=self.env, **options)

    def run_unchanged(self, gate):
        """Run a gate, and check that it ends and prints as it does when no report is asked for."""
        plain, asked = self.run(gate, asks=False), self.run(gate)
        assert (asked.code, steady(asked.output)) == (plain.code, steady(plain.output))
        return asked


def steady(output):
    return re.sub(r"\d+\.\d+ ?s(econds)?|0x[0-9a-f]+|pid=\d+", "", output)


def by_method(run):
    return {name.rpartition("::")[2]: status for name, status in run.statuses.items()}


def message(run, name):
    return next(each.message for each in run.report.outcomes if each.name.endswith(name))


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.mark.parametrize(
    "gate",
    [
        "pytest",
        "python -m pytest -p no:cacheprovider -W error --strict-config",
        "cd tests && python -X dev -m pytest -q --rootdir=.",
        "PYTHONPATH=. pytest -q",
        "python -W error -m unittest",
        "python -m unittest discover -s tests -v -b",
        "python -m unittest tests.test_calc",
        "PYTHONPATH=.:$PYTHONPATH python tests/test_calc.py",
    ],
)
def test_a_test_has_one_name_however_it_is_run(project, gate):
    run = project.run_unchanged(gate)

    assert run.statuses == CALC_STATUSES
    assert {each.file for each in run.report.outcomes} == {"tests/test_calc.py"}
    assert message(run, WRONG) == "AssertionError: 4 != 5\nat tests/test_calc.py:9"
    assert run.report.is_complete and run.report.can_narrow


@both_runners
def test_a_run_is_narrowed_to_the_named_tests(project, gate):
    project.write({"tests/test_other.py": "import absent"})

    run = project.run(gate, only=[RIGHT])

    assert (run.code, run.statuses) == (0, {RIGHT: "passed"})
