import os
import sys
import time

import pytest

from tests.support.app import FIX, commit
from tests.support.gates import run_gate, write_files

PASSING = '<testsuite><testcase classname="a" name="b"/></testsuite>'


@pytest.fixture
def root(tmp_path):
    (tmp_path / "tree").mkdir()
    return tmp_path / "tree"


def writing(root, *reports):
    gate = "; ".join(f'printf %s "$R{place}" > out/{place}.xml' for place in range(len(reports)))
    env = {f"R{place}": text for place, text in enumerate(reports)}
    return run_gate(root, f"mkdir -p out; {gate}", env=env, patterns=["**/*.xml"])


def test_pytests_own_report_is_read(root):
    tests = """import pytest
class TestSum:
    @pytest.mark.parametrize("x", [1, 2])
    def test_one(self, x): assert x == 1, "too large"
@pytest.mark.xfail
def test_later(): assert False
"""
    write_files(root, {"api/tests/test_sum.py": tests})
    gate = f"cd api && env -i {sys.executable} -m pytest --junitxml out/report.xml"
    run = run_gate(root, gate, patterns=["*/out/*.xml"])
    assert run.statuses == {
        "tests.test_sum.TestSum::test_one[1]": "passed",
        "tests.test_sum.TestSum::test_one[2]": "failed",
        "tests.test_sum::test_later": "skipped",
    }
    assert {each.file for each in run.report.outcomes} == {"api/tests/test_sum.py"}
    assert run.code == run_gate(root, gate, asks=False).code == 1


@pytest.mark.parametrize(
    ("case", "inside", "expected"),
    [
        pytest.param(
            'classname="calc.SumTest$Inner" name="adds()"',
            '<failure message="too small">Error: too small\n\tat calc.SumTest</failure>',
            ("calc.SumTest$Inner::adds", "failed", "src/test/java/calc/SumTest.java", "too small"),
            id="Gradle",
        ),
        pytest.param(
            'classname="calc.Other" name="[1] calc.Pair@1b6d3586"',
            "<skipped/>",
            ("calc.Other::[1] calc.Pair", "skipped", None, ""),
            id="Gradle with a parameter",
        ),
        pytest.param(
            'classname="calc.Other" name="adds"',
            '<error message="first"/><rerunError message="second"/>',
            ("calc.Other::adds", "failed", None, "first"),
            id="Surefire",
        ),
        pytest.param(
            'classname="sum adds" name="sum adds"',
            "<failure>Expected: 2\n    at Object.toBe (a.js:1:4)</failure>",
            ("sum adds", "failed", None, "Expected: 2"),
            id="jest-junit",
        ),
        pytest.param(
            'classname="spec.sum" name="Sum is #&lt;Object:0x00007f828dede498&gt;" file="./spec/sum.rb"',
            "",
            ("spec.sum::Sum is #<Object>", "passed", "spec/sum.rb", ""),
            id="RSpec",
        ),
        pytest.param(
            'classname="App.Sum" name="testAdd with data set &quot;two&quot;" file="ROOT/tests/Sum.php"',
            "",
            ("App.Sum::testAdd[two]", "passed", "tests/Sum.php", ""),
            id="PHPUnit",
        ),
        pytest.param(
            'classname="calc::it" name="tests::adds"',
            '<flakyFailure message="once"/>',
            ("calc::it::tests::adds", "passed", None, ""),
            id="nextest",
        ),
        pytest.param(
            'name="b" file="/etc/passwd"', "", ("suite::b", "passed", None, ""), id="a file outside"
        ),
    ],
)
def test_each_dialect_gives_a_stable_name(root, case, inside, expected):
    write_files(root, dict.fromkeys(["src/test/java/calc/SumTest.java", "spec/sum.rb", "tests/Sum.php"], ""))
    case = f"<testcase {case.replace('ROOT', str(root))}>{inside}</testcase>"
    run = writing(root, f'<testsuites><testsuite name="suite">{case}</testsuite></testsuites>')
    assert [(each.name, each.status, each.file, each.message) for each in run.report.outcomes] == [expected]


@pytest.mark.parametrize(
    "text",
    [
        "",
        '<testsuite><testcase name="cut"/>',
        '<project><testcase name="other"/></project>',
        '<?xml version="1.0" encoding="unknown"?><testsuite/>',
        '<!DOCTYPE t [<!ENTITY e "text">]><testsuite><testcase name="&e;"/></testsuite>',
    ],
)
def test_a_report_that_cannot_be_read_leaves_the_others_incomplete(root, text):
    run = writing(root, PASSING, text)
    assert (run.statuses, run.report.is_complete) == ({"a::b": "passed"}, False)


@pytest.mark.parametrize(
    "gate",
    [
        "true",
        "chmod +x old.xml",
        "cp -p old.xml new.xml",
        "ln -s old.xml new.xml",
        "cp old.xml ../outside; ln -s ../outside new.xml",
        "mkfifo new.xml",
    ],
)
def test_only_a_file_that_this_command_wrote_counts(root, gate):
    write_files(root, {"old.xml": PASSING, "future.xml": PASSING})
    os.utime(root / "future.xml", (2**32, 2**32))
    time.sleep(0.02)  # a file's time moves in ticks
    assert run_gate(root, gate, patterns=["*.xml"]).report is None


def test_a_run_in_the_sandbox_takes_the_gates_report_and_not_that_of_setup(app):
    app.sandboxed()
    gate = """grep -qx 42 answer.txt || failure='<failure message="not 42"/>'
        echo "<testsuite><testcase name='answer'>$failure</testcase></testsuite>" > build/gate.xml
        test -z "$failure"
    """
    commit(app.repo, {"tests/run.sh": gate, "tests/old.xml": PASSING, ".gitignore": "build\n"})
    setup = "mkdir build; cp tests/old.xml build/"
    app.project.update(gate="sh tests/run.sh", setup=setup, test_reports=["**/*.xml"])
    app.agent(f"{FIX}; finish done Fixed")
    tests = app.run()["tests"]
    assert (tests["fixed"], tests["still_pass"]) == (["answer"], 0)
