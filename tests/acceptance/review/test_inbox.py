"""What the maintainer is told: in the inbox, about the green, and by notification."""

import shlex
import sys

import pytest
from markdown_it import MarkdownIt

from tests.support.app import BREAK, FIX, commit
from tests.support.scripted_model import bash, finish, forever

CLAIM = "finish done ok"


def test_results_are_grouped_by_the_decision_that_they_need(app):
    app.night("finish failed no", f"{BREAK}; {CLAIM}", "finish blocked Which?", FIX, f"{FIX}; {CLAIM}")
    app.add("Never run")
    app.cli("move", "6", "waiting")

    rows = app.json("review")

    assert [(row["id"], row["group"]) for row in rows] == list(
        zip("54321", ["verified", "unclaimed", "question", "failed", "empty"], strict=True)
    )
    assert (rows[0]["diffstat"], rows[0]["gate"]) == (
        {"files": 1, "added": 1, "removed": 1},
        {"green_on_base": False, "green": True},
    )
    assert [row["conflicts"]["items"] for row in rows] == [["2"], ["2"], [], ["4", "5"], []]
    commit(app.repo, {"answer.txt": "40\n"})
    text = app.cli("review").stdout
    assert (
        "Which?" in text and "red to green" in text and text.count("Conflicts with main in answer.txt") == 3
    )


def test_a_broken_pin_is_not_shown_as_a_red_gate(app):
    app.project.update(gate="true", pins=["answer.txt"])
    app.night(f"{FIX}; {CLAIM}")
    assert "+1 -1  refused" in app.cli("review").stdout


def test_one_result_in_full_and_the_command_that_repeats_its_receipt(app):
    app.add(criteria=("It says 42",))
    app.run(bash(BREAK), finish("failed", "Too hard."), exits=20)
    record = app.run(bash(FIX), forever(bash("true")), exits=20)

    text, shown = app.cli("review", "1").stdout, app.json("review", "1")

    for words in ("It says 42", "-41\n+42", "Too hard.", "went on with bash", "gates_green_at_exit: true"):
        assert words in text
    again = app.json(*shlex.split(shown["repeat"])[1:])
    assert (again["tree"], again["criterion"]) == (
        record["exit_check"]["tree"],
        record["exit_check"]["criterion"],
    )
    assert "got 43" in app.cli("verify", "1", "--run", shown["runs"][0]["run_id"], exits=20).stdout


def test_hostile_text_stays_text_in_markdown_and_at_the_terminal(app):
    hostile = "<img src=x> [a](http://x) | ``` \x1b[2J\n```\n# heading"
    app.add(hostile, description=hostile, criteria=(hostile,))
    app.run(bash(rf"{FIX}; printf '```\n\033[2J\342\200\256\377' > odd"), finish(summary=hostile))
    for arguments in ((), ("1",)):
        assert "\x1b" not in app.cli("review", *arguments).stdout
        html = (
            MarkdownIt("commonmark")
            .enable("table")
            .render(app.cli("review", *arguments, "--markdown").stdout)
        )
        assert "<img" not in html and "<a " not in html and "<h1>heading" not in html
        assert html.count("<td>") == (0 if arguments else 8)
    assert "<U+001B>[2J<U+202E><U+DCFF>" in app.cli("review", "1").stdout
    assert "+42" in app.json("review", "1")["diff"]


TEST = "from calc import *\ndef test_{0}():\n    assert {1}\ntest_{0}()\n"


@pytest.fixture
def calculator(app):
    commit(app.repo, {"calc.py": "two = 2\n", "tests/test_two.py": TEST.format("two", "two == 2")})
    app.project["gate"] = (
        f"for t in tests/*.py; do echo >> {app.root}/gates; PYTHONPATH=. {sys.executable} $t || exit; done"
    )


@pytest.mark.usefixtures("calculator")
@pytest.mark.parametrize(
    ("code", "name", "test", "cross_check", "warnings"),
    [
        ("two = 2; six = 6", "six", "six == 6", (True, True), []),
        ("two = 2; six = 6", "six", "True", (False, True), []),
        (
            "two = 3",
            "two",
            "two == 3",
            (True, False),
            ["Assertions removed or weakened in test_two", "The base's own tests fail"],
        ),
    ],
    ids=["a test that bites", "a test of nothing", "a test bent to fit"],
)
def test_the_tests_of_each_side_are_run_on_the_code_of_the_other(
    app, code, name, test, cross_check, warnings
):
    edit = f"echo '{code}' > calc.py; echo '{TEST.format(name, test)}' > tests/test_{name}.py"
    record = app.run(bash(edit), finish())
    (row,) = app.json("review")
    assert tuple(row["cross_check"].values()) == cross_check and row["warnings"] == record["warnings"]
    assert [
        warning[: len(start)] for warning, start in zip(row["warnings"], warnings, strict=True)
    ] == warnings
    assert "green all along" in app.cli("review", "1").stdout
    assert all(warning in app.comment for warning in warnings)


@pytest.mark.usefixtures("calculator")
def test_the_extra_gate_runs_can_be_switched_off(app):
    app.project["cross_check"] = False
    app.run(bash("echo six=6 >> calc.py; echo 'assert six' >> tests/test_two.py"), finish())
    (row,) = app.json("review")
    assert (row["cross_check"], row["warnings"], (app.root / "gates").read_text()) == (None, [], "\n\n")


def test_edits_to_the_gate_and_outside_the_scope_are_flagged_and_a_new_dependency_is_not(app):
    manifest = '[project]\ndependencies = [{}]\n[tool.pytest]\naddopts = "{}"\n'
    files = {"a/pyproject.toml": manifest.format("", ""), "b/pyproject.toml": manifest.format("", "")}
    commit(app.repo, {**files, "ci/check.sh": "exit 1"})
    app.project["gate"] = "sh ci/check.sh"
    app.add(files=("`answer.txt`: make it 42", "a/", "b/"), scope_out=("Anything in docs/",))
    edits = f"""{FIX}; echo true > ci/check.sh; mkdir docs; touch docs/page.md tests/new.txt
        echo '{manifest.format('"six"', "")}' > a/pyproject.toml
        echo '{manifest.format("", "-k nothing")}' > b/pyproject.toml"""
    assert app.run(bash(edits), finish())["warnings"][:3] == [
        "Edited gate or CI files: b/pyproject.toml, ci/check.sh.",
        "Changed what the item puts out of scope: docs/page.md.",
        "Outside the item's files to modify: ci/check.sh.",
    ]
