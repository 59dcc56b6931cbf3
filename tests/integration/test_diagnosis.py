"""Telling a gate that cannot run from one that is red, by what the real tools print."""

import subprocess
import sys

import pytest

from dispatcher.service.diagnosis import why_gate_cannot_run
from dispatcher.system.failure_output import excerpt
from tests.support.app import needs

PYTHON = f"{sys.executable} -S"  # with no installed package
CALLS_TOOL = (
    "import subprocess, sys, unittest\nclass T(unittest.TestCase):\n"
    "    def test(self): subprocess.run([sys.executable, '-m', 'newtool'], check=True)\n"
)


def with_node(*values):
    return pytest.param(*values, marks=needs("npm"))


@pytest.mark.parametrize(
    ("gate", "files", "can_run"),
    [
        (f"{PYTHON} -m pytest -q", {}, False),
        (f"{PYTHON} -m tools.check", {}, False),
        (f"{PYTHON} run.py", {}, False),
        (f"{PYTHON} run.py", {"run.py": "import pytest"}, False),
        (f"{PYTHON} -m unittest discover -s tests", {}, False),
        ("sh scripts/all.sh", {}, False),
        (". ./env.sh && true", {}, False),
        ("cd backend && true", {}, False),
        ("no-such-runner | grep ok", {}, False),
        ("make test", {}, False),
        ("make test", {"Makefile": "test: lint\n"}, False),
        ("make test", {"Makefile": "test:\n\t@no-such-runner\n"}, False),
        ("make test", {"Makefile": f"test:\n\t@echo 3 passed\n\t@{PYTHON} -m pytest\n"}, False),
        with_node("npm test", {"package.json": "{}"}, False),
        with_node("node all.js", {}, False),
        (f"{PYTHON} -m unittest", {"test_a.py": "import newmodule"}, True),
        (f"{PYTHON} -m unittest", {"test_a.py": CALLS_TOOL}, True),
        (f"{PYTHON} check.py", {"check.py": "import newmodule"}, True),
        ("sh check.sh", {"check.sh": "sh greet.sh"}, True),
        ("grep 42 answer.txt", {}, True),
        ("wc -l < answer.txt", {}, True),
        ("make test", {"Makefile": "test: parser.c\n"}, True),
        ("make test", {"Makefile": "test:\n\tfalse\n"}, True),
        with_node("node check.js", {"check.js": "require('./newmodule')"}, True),
    ],
    ids=lambda value: str(value).replace(PYTHON, "python")[:40],
)
def test_a_gate_that_cannot_run_is_told_from_a_red_one(tmp_path, gate, files, can_run):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(["sh", "-c", gate], cwd=tmp_path, text=True, **streams)
    assert done.returncode
    assert (why_gate_cannot_run(f"$ {gate}\n{done.stdout}") is None) is can_run, done.stdout


def test_an_excerpt_has_the_first_error_and_the_end_however_much_surrounds_them():
    output = "warn: an error may follow\n" * 500 + "error: the cause\n" + "advice\n" * 500 + "the end\n"
    lines = excerpt(output).splitlines()
    assert (lines[0], lines[-1], len(lines)) == ("error: the cause", "the end", 21)
