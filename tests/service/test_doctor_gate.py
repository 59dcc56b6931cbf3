"""What `doctor` says of a project's gate and of its tests."""

import sys

import pytest

from tests.support.app import commit

TESTS = """
import os, unittest
class Test(unittest.TestCase):
    def test_steady(self): pass
    def test_later(self): self.skipTest('later')
    def test_unsteady(self):
        if os.path.exists({mark!r}):
            os.remove({mark!r})
            self.fail()
"""


def checks(app, *flags):
    found = app.json("doctor", *flags)["checks"]
    return {check["check"].removesuffix(" quiz"): (check["level"], check["detail"]) for check in found}


@pytest.mark.parametrize(
    ("failures", "runs", "level", "words"),
    [
        (0, 1, "ok", "green on the base"),
        (1, 2, "warn", "flaky on the base"),
        (2, 2, "warn", "red on the base"),
    ],
)
def test_a_flaky_gate_is_told_from_a_red_one(app, failures, runs, level, words):
    log = app.root / "runs"
    app.project["gate"] = f"echo run >> {log}; test $(wc -l < {log}) -gt {failures}"
    found_level, detail = checks(app)["gate"]
    assert (found_level, detail.startswith(words), len(log.read_text().split())) == (level, True, runs)


def test_a_gate_with_no_outcomes_is_pointed_to_test_reports(app):
    app.project["gate"] = "true"
    level, detail = checks(app)["tests"]
    assert level == "ok" and "`test_reports`" in detail


def test_tests_are_counted_and_a_flaky_one_is_listed_from_then_on(app):
    (app.root / "mark").touch()
    commit(app.repo, {"test_it.py": TESTS.format(mark=str(app.root / "mark"))})
    app.project["gate"] = f"{sys.executable} -m unittest"

    found = checks(app)

    assert found["tests"] == ("ok", "3 tests: 2 passed, 1 skipped")
    assert "test_unsteady failed, and a second try passed" in found["gate"][1]
    assert found["flaky"][1].endswith("test_unsteady (1 time)")
    assert checks(app, "--quick")["flaky"] == found["flaky"]
