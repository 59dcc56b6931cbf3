"""Each front end names a result's tests and its unchecked lines."""

import sys

from tests.clarify.test_held_back import HELD, SECRET, SIX, approved
from tests.support.app import commit
from tests.support.front_ends import open_front_end

TESTS = "import calc\n\n\ndef test_one():\n    assert calc.ONE == 1\n"
FIX = "printf 'ONE = 1\\n\\nTWO = 2\\n' > calc.py; finish done Fixed."


def with_pytest(app):
    commit(app.repo, {"calc.py": "ONE = 0\n", "tests/test_calc.py": TESTS})
    app.project["gate"] = f"{sys.executable} -m pytest -q"


def test_every_front_end_shows_the_tests_and_the_unchecked_lines(app):
    with_pytest(app)
    app.night(FIX)
    app.cli("verify", "1", "--hunks")

    for name in ("terminal", "page", "mcp"):
        with open_front_end(name, app) as front_end:
            for shown in (front_end.inbox(), front_end.result("1")):
                assert "1 of 2 lines unchecked" in shown and "tests/test_calc.py::test_one" in shown
            if name == "page":
                assert front_end.result("1").count('<tr class="added unchecked">') == 1


def test_the_failures_of_a_base_are_named_once(app):
    with_pytest(app)
    app.night(*(f"touch {name}.py; finish done Made; finish done Made" for name in "ab"))
    assert [row["group"] for row in app.json("review")] == ["base_failing"] * 2

    for name in ("terminal", "page"):
        with open_front_end(name, app) as front_end:
            inbox, result = front_end.inbox(), front_end.result("2")
        assert inbox.count("test_one") == 1
        assert all("The base of quiz fails tests/test_calc.py::test_one." in each for each in (inbox, result))


def test_the_maintainer_sees_how_the_held_back_tests_failed(app):
    approved(app, SIX)
    app.cli("run", "1")
    (row,) = app.json("review")
    assert (row["held_back"]["paths"], row["held_back"]["passed"]) == ([HELD], False)

    for name in ("terminal", "page"):
        with open_front_end(name, app) as front_end:
            assert SECRET in front_end.result("1").lower().partition("how the held-back tests failed")[2]
