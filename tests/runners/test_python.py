"""pytest, unittest and doctest, each asked for outcomes as a gate's command is."""

import os
import re
import sys
import venv
from pathlib import Path
from textwrap import dedent

import pytest

from tests.support.app import commit, needs
from tests.support.gates import run_gate, write_files
from tests.support.scripted_model import bash, finish

BIN = Path(sys.executable).parent
BARE = Path(sys.executable).resolve()  # in no virtual environment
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


@pytest.mark.parametrize("gate", [PYTEST, UNITTEST, "pytest -q -p xdist -n 1"])
def test_a_command_that_has_none_of_the_named_tests_lets_the_gate_go_on(project, gate):
    run = project.run(gate, only=["elsewhere.py::test_a"])

    assert (run.code, run.statuses) == (0, {})


def test_narrowing_takes_a_case_a_file_or_every_case_of_a_test_whose_names_change(project):
    project.write(
        {
            "tests/test_cases.py": """
                import pytest

                @pytest.mark.parametrize("n", [1, 2])
                def test_steady(n): pass

                @pytest.mark.parametrize("n", [3, 4])
                def test_random(n): pass
            """
        }
    )
    steady_case, random = "tests/test_cases.py::test_steady[2]", "tests/test_cases.py::test_random"

    run = project.run(PYTEST, only=[steady_case, f"{random}[9]", "tests/test_calc.py"])

    assert set(run.statuses) == {steady_case, f"{random}[3]", f"{random}[4]", RIGHT, WRONG}


@both_runners
def test_each_way_that_a_case_of_unittest_ends(project, gate):
    project.write({"tests/shared.py": "class Shared:\n    def test_inherited(self): pass"})
    project.only_tests("""
        import os, unittest
        from unittest import mock
        import calc
        from tests.shared import Shared

        class Ends(Shared, unittest.TestCase):
            @unittest.skip("no")
            def test_skip(self): pass
            def test_raises_skip(self): raise unittest.SkipTest
            @unittest.expectedFailure
            def test_expected(self): self.fail()
            @unittest.expectedFailure
            def test_unexpected(self): pass
            def test_subtest(self):
                for n in (0, 1):
                    with self.subTest(n): self.assertTrue(n)
            def test_good_subtest(self):
                with self.subTest(): pass
            def test_skipped_subtest(self):
                with self.subTest(): raise unittest.SkipTest
            def test_cleanup(self): self.addCleanup(int, "x")
            def test_mocks(self):
                self.addCleanup(mock.patch.stopall)
                mock.patch("os.write").start()
                mock.patch("json.dumps").start()
                self.fail()
            def test_function_to_add(self): calc.triple(1)
            def test_attribute_to_add(self): calc.double(1).unit
            def test_name_in_code(self): exec("absent")
            def test_misspelt_name(self): dobule(1)
            def test_assertion_to_add(self): self.assertShared()
            def test_misspelt_library(self): os.path.jion("a")
            def test_misspelt_import(self): from unittest import mokc

        class Alone(unittest.TestCase):
            def test_misspelt_assertion(self): self.assertEquall(1, 1)

        class Unready(unittest.TestCase):
            @classmethod
            def setUpClass(cls): raise OSError("no database")
            def test_first(self): pass
            def test_second(self): pass
    """)

    run = project.run_unchanged(gate)

    expected = {
        "passed": "inherited good_subtest",
        "skipped": "skip raises_skip expected skipped_subtest",
        "failed": "unexpected subtest cleanup mocks name_in_code first second "
        "function_to_add attribute_to_add assertion_to_add",
        "invalid": "misspelt_name misspelt_assertion misspelt_library misspelt_import",
    }
    assert by_method(run) == {
        f"test_{name}": key for key, names in expected.items() for name in names.split()
    }
    assert {each.file for each in run.report.outcomes} == {"tests/test_calc.py"}
    assert "no database" in message(run, "test_second")
    assert run.report.is_complete


def test_each_way_that_a_function_of_pytest_ends(project):
    project.write(
        {
            "tests/test_star.py": "from calc import *\ndef test_name_to_add(): triple(1)",
            "conftest.py": """
                from _pytest.runner import runtestprotocol

                def pytest_runtest_protocol(item):  # as pytest-rerunfailures does
                    if item.name == "test_rerun":
                        for report in runtestprotocol(item, log=False)[:2]:
                            report.outcome = "rerun" if report.failed else report.outcome
                            item.ihook.pytest_runtest_logreport(report=report)
            """,
        }
    )
    project.only_tests("""
        import pytest
        from calc import double
        tries = []

        @pytest.fixture
        def late():
            yield
            raise OSError

        @pytest.mark.parametrize("n", [0, 1])
        def test_case(n): assert double(n) == 0
        @pytest.mark.xfail
        def test_xfail(): assert False
        @pytest.mark.xfail
        def test_cannot_fail(): pass
        @pytest.mark.xfail(strict=True)
        def test_strict(): pass
        def test_teardown(late): pass
        def test_unknown_fixture(tmp_pth): pass
        def test_misspelt(): pytest.raisess(OSError)
        def test_rerun(): assert tries.append(1) or tries[1:]
    """)

    run = project.run_unchanged(PYTEST)

    assert by_method(run) == {
        "test_case[0]": "passed",
        "test_case[1]": "failed",
        "test_xfail": "skipped",
        "test_cannot_fail": "skipped",
        "test_strict": "failed",
        "test_teardown": "failed",
        "test_unknown_fixture": "invalid",
        "test_misspelt": "invalid",
        "test_rerun": "passed",
        "test_name_to_add": "failed",
    }
    assert message(run, "test_case[1]").startswith("AssertionError: assert 2 == 0")
    assert message(run, "test_teardown") == "OSError\nat tests/test_calc.py:8"
    assert message(run, "test_unknown_fixture") == "fixture 'tmp_pth' not found"


@both_runners
def test_a_file_that_does_not_load_is_one_outcome(project, gate):
    project.only_tests("from calc import triple")
    project.write(
        {
            "broken.py": "def (",
            "tests/test_syntax.py": "def (",
            "tests/test_name.py": "absent",
            "tests/test_syntax_in_code.py": "import broken",
            "tests/test_skipped.py": "import unittest\nraise unittest.SkipTest('no')",
        }
    )

    run = project.run_unchanged(gate)

    assert run.statuses == {
        "tests/test_calc.py": "failed",
        "tests/test_syntax.py": "invalid",
        "tests/test_name.py": "invalid",
        "tests/test_syntax_in_code.py": "failed",
        "tests/test_skipped.py": "skipped",
    }
    assert all(each.is_whole_file for each in run.report.outcomes)
    assert "cannot import name 'triple'" in message(run, "test_calc.py")


def test_a_named_file_that_ends_unittest_with_a_traceback_is_an_outcome(project):
    project.only_tests("def (")

    run = project.run_unchanged(f"{UNITTEST} tests.test_calc")

    assert (run.statuses, run.report.is_complete) == ({"tests/test_calc.py": "invalid"}, False)


@pytest.mark.parametrize(
    ("gate", "code", "statuses"),
    [
        (PYTEST, "import os; double = lambda x: os._exit(0)", ["skipped", "skipped"]),
        (UNITTEST, "import os; double = lambda x: os._exit(0)", ["skipped", "skipped"]),
        (PYTEST, "import os; os._exit(0)", []),
        (UNITTEST, "import os; os._exit(0)", []),
        (PYTEST, "import pytest; double = lambda x: pytest.exit('', 0)", ["skipped", "skipped"]),
        (f"{PYTEST} -x", "double = str", ["failed", "skipped"]),
        (f"{UNITTEST} -f", "double = str", ["failed", "skipped"]),
        (f"{PYTEST} -p xdist -n 1", "import os; double = lambda x: os._exit(0)", ["failed", "failed"]),
    ],
)
def test_a_run_that_ends_early_is_incomplete(project, gate, code, statuses):
    project.write({"calc.py": code})

    run = project.run(gate)

    assert (list(run.statuses.values()), run.report.is_complete) == (statuses, False)


@pytest.mark.parametrize("gate", ["pytest --collect-only", "python -c 'import unittest, pytest, doctest'"])
def test_a_command_that_runs_no_test_gives_no_report(project, gate):
    assert project.run_unchanged(gate).report is None


@pytest.mark.parametrize("gate", [PYTEST, UNITTEST, f"{PYTEST} -p xdist -n 1"])
def test_runs_that_a_test_starts_are_left_alone(project, gate):
    project.write(
        {
            "inner/__init__.py": "",
            "inner/check.py": TEST_CALC,
            "tests/test_calc.py": """
                import os, shutil, subprocess, sys, unittest
                import pytest

                class Outer(unittest.TestCase):
                    def test_nested(self):
                        assert "PYTHONPATH" not in os.environ and "PYTHONUSERBASE" not in os.environ
                        assert shutil.which("python").startswith(sys.prefix)
                        with open("/proc/self/environ") as file:
                            first_env = dict(line.split("=", 1) for line in file.read().split("\\0")[:-1])
                        command = [sys.executable, "-m", "unittest", "inner.check"]
                        assert b"Ran 2" in subprocess.run(command, env=first_env, capture_output=True).stderr
                        assert unittest.main("inner.check", argv=[""], exit=False).result.testsRun == 2
                        assert pytest.main(["inner/check.py"]) == 1
            """,
        }
    )
    name = "tests/test_calc.py::Outer::test_nested"

    run = project.run(gate, only=[name])

    assert (run.code, run.statuses, run.report.is_complete) == (0, {name: "passed"}, True), run.output


def test_the_workers_of_xdist_report(project):
    run = project.run("pytest -p xdist -n 2 --dist loadgroup")

    assert (run.statuses, run.report.is_complete) == (CALC_STATUSES, True)


def test_a_runner_of_the_projects_own_is_reported_and_narrowed(project):
    script = """
        import unittest
        result = unittest.TestResult()
        unittest.defaultTestLoader.discover(".").run(result)
        print(result, sorted(vars(result)))
    """
    project.write({"run.py": script})

    assert project.run_unchanged("python run.py").statuses == CALC_STATUSES
    assert project.run("python run.py", only=[WRONG]).statuses == {WRONG: "failed"}


@pytest.mark.parametrize(
    "gate",
    [
        "python -m doctest calc.py; python -m doctest guide.txt",
        "pytest -q --doctest-modules calc.py guide.txt",
        "python -m unittest tests.docs",
    ],
)
def test_a_doctest_is_a_test_of_the_file_that_holds_it(project, gate):
    project.write(
        {
            "calc.py": 'def double(x):\n    """\n    >>> double(2)\n    5\n    """\n    return x * 2',
            "guide.txt": ">>> 1\n1",
            "tests/docs.py": """
                import doctest, unittest
                def load_tests(*_):
                    guide = doctest.DocFileSuite("../guide.txt")
                    return unittest.TestSuite([doctest.DocTestSuite("calc"), guide])
            """,
        }
    )

    run = project.run_unchanged(gate)

    assert run.statuses == {"calc.py::calc.double": "failed", "guide.txt::guide.txt": "passed"}
    assert {each.file for each in run.report.outcomes} == {"calc.py", "guide.txt"}
    assert re.search(r"Expected:\s+5\s+Got:\s+4", message(run, "calc.double"))


def test_coverage_and_the_projects_own_report_are_as_they_were(project):
    gate = "coverage run -m pytest -q --junitxml=own.xml; coverage report; grep -o 'tests=\"2\"' own.xml"

    run = project.run_unchanged(gate)

    assert (run.code, run.statuses) == (0, CALC_STATUSES)


def test_a_sitecustomize_and_the_users_packages_still_load(project):
    packages = f".local/lib/python3.{sys.version_info.minor}/site-packages"
    project.write({"site/sitecustomize.py": "print('site')", f"{packages}/usercustomize.py": "print('user')"})
    project.env |= {"PYTHONPATH": "site", "HOME": str(project.root)}

    run = project.run_unchanged(f"{BARE} -c 'import sys; print(sys.path)'; {BARE} -m unittest")

    assert run.output.startswith("site\nuser\n")
    assert run.statuses == CALC_STATUSES


@pytest.mark.parametrize(
    ("gate", "gives_outcomes"),
    [
        (f"PYTHONPATH=. {BARE} -m unittest", True),
        (f"{BARE} -E -m unittest", True),
        ("PYTHONPATH=. .venv/bin/python -m unittest", True),
        (".venv/bin/python -I -m unittest discover", True),
        ("uv run --offline --no-project python -m unittest", True),
        pytest.param("make -s", True, marks=needs("make")),
        ("PYTHONPATH=. python -m pytest -q", True),
        ("PYTHONPATH=${PYTHONPATH:-.} .venv/bin/python tests/test_calc.py", True),
        ('PYTHONPATH=. "$(dirname "$(command -v python)")/coverage" run -m unittest', True),
        (f"PYTHONPATH=. {sys.executable} -m pytest -q", False),
        ("python -I -m unittest discover", False),
        (f"{BARE} -S -m unittest", False),
    ],
)
def test_a_gate_that_overwrites_or_ignores_pythonpath_runs_as_it_did(project, gate, gives_outcomes):
    venv.create(project.root / ".venv", symlinks=True)
    project.write({"Makefile": "export PYTHONPATH ?= .\nall:\n\t.venv/bin/python tests/test_calc.py"})
    if gate != "make -s":
        (project.root / "Makefile").unlink()

    run = project.run_unchanged(gate)

    assert (run.report and run.statuses) == (CALC_STATUSES if gives_outcomes else None)
    assert not list(project.root.rglob("dispatcher*"))


def test_no_link_leads_the_hook_out_of_the_checkout(project, tmp_path):
    venv.create(tmp_path / "outside", symlinks=True)
    (project.root / ".venv").symlink_to(tmp_path / "outside")

    run = project.run("find .venv/ -name '*.pth'")

    assert (run.code, run.output) == (0, "")


@pytest.mark.parametrize("gate", ["tox -q", "nox"])
def test_outcomes_come_through_tox_and_nox(project, gate):
    project.env |= {"VIRTUALENV_NO_SEED": "1", "VIRTUALENV_NO_PERIODIC_UPDATE": "1"}
    project.write(
        {
            "tox.ini": """
                [testenv]
                skip_install = true
                set_env = PYTHONPATH = {tox_root}
                commands = python tests/test_calc.py
            """,
            "noxfile.py": """
                import nox

                @nox.session
                def tests(session):
                    session.run("python", "tests/test_calc.py", env={"PYTHONPATH": "."})
            """,
        }
    )

    asked = project.run(gate)  # first, so that the environment is made while the gate runs
    plain = project.run(gate, asks=False)

    assert (asked.code, asked.statuses) == (plain.code, CALC_STATUSES)
    assert "Ran 2 tests" in plain.output


def test_a_refusal_in_the_sandbox_leads_with_the_failing_test(app):
    app.sandboxed()
    right = dedent(TEST_CALC).replace("double(2), 5", "double(3), 6")
    commit(app.repo, {"calc.py": dedent(CALC), "tests/__init__.py": "", "tests/test_calc.py": right})
    app.project["gate"] = "PYTHONPATH=. python3 -B -m unittest"
    app.env["PATH"] = "/usr/bin:/bin"

    app.run(bash('echo "double = lambda x: 4" > calc.py'), finish(), finish("blocked", "Why?"), exits=10)

    told = "\n".join([*app.model.results, *app.model.told.values()])
    assert re.search(rf"FAILED {WRONG}\s+AssertionError: 4 != 6", told.partition("Traceback")[0])
