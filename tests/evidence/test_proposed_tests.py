"""A proposal's tests have to be red for a reason that the work can put right, or else pin a refactor."""

import sys

import pytest

from tests.evidence.projects import CARGO, PYTEST, case
from tests.support.clarifying import agents, capture, task_file, write

NEW = "tests/test_new.py"
GATES = {NEW: f"python -m pytest -q {NEW}", "tests/new.rs": "cargo test --offline --test new"}


def proposing(app, project, test, work="false", more=""):
    path = "tests/new.rs" if project.gate == CARGO.gate else NEW
    text = task_file(GATES[path], title="Add halve") + more
    project.install(app)
    agents(app, write(path, test) + write('"$DISPATCHER_PROPOSAL"', text) + "finish done Proposed.", work)
    app.lane["max_iterations"] = 1
    app.project["gate"] = project.gate
    return capture(app)


@pytest.mark.parametrize(
    ("project", "test", "fault"),
    [
        case("pytest", "def test_it(no_such_fixture): pass", "'no_such_fixture' not found"),
        case("pytest", "import calc\ndef test_it(): assert clac.double(1)", "fault of its own"),
        case("pytest", "import calc\ndef test_it(): assert calc.duoble(1)", "misspelling of double"),
        case("pytest", "def test_it(:", "fault of its own"),
        case("pytest", "from calc import halve\ndef test_it(): assert halve(2) == 1", None),
        case("cargo", "#[test] fn it() { assert_eq!(calc::halve(2), 1 }", "fault of its own"),
        case("cargo", "#[test] fn it() { assert_eq!(calc::halve(2), 1) }", None),
    ],
)
def test_a_test_that_fails_by_its_own_fault_is_refused(app, project, test, fault):
    (record,) = app.json("clarify", proposing(app, project.green, test), exits=20 if fault else 0)
    assert fault in record["exit_check"]["reason"] if fault else record["warnings"] == []


@pytest.mark.parametrize(("comment", "runs"), [("", ["clarify", "work"]), ("  # untidy", ["clarify"])])
def test_tests_that_a_linter_after_the_runner_rejects_are_not_approved_automatically(app, comment, runs):
    test = f"from calc import halve{comment}\ndef test_it(): assert halve(2) == 1"
    proposing(app, PYTEST.green, test, "echo 'def halve(x): return x / 2' >> calc.py; finish done Added.")
    app.project["gate"] += " && ! grep -rn untidy tests --include=*.py"
    app.sandboxed()
    app.project["readable"] = [sys.prefix, sys.base_prefix]
    app.settings["clarify"] = "auto"

    records = app.json("work", "--drain")

    assert [record["kind"] for record in records] == runs
    assert "as a linter would" in records[0]["warnings"][0] if comment else records[1]["evidence"] == "proven"


@pytest.mark.parametrize(
    ("assertion", "evidence"), [("assert calc.double(5) == 10", "preserved"), ("calc.double(5)", "unproven")]
)
def test_a_refactor_is_preserved_if_its_tests_notice_when_the_code_is_broken(app, assertion, evidence):
    work = "sed -i 's/x . 2/x + x/' calc.py; finish done Tidied."
    item = proposing(
        app, PYTEST.green, f"import calc\ndef test_it(): {assertion}", work, "\n\nRefactor: tidier."
    )
    app.cli("clarify", item)
    app.cli("approve", item)

    record = app.json("run", item)

    assert (record["evidence"], record["warnings"]) == (evidence, [])
    assert record["evidence_text"] in app.cli("review", item).stdout
    assert bool(app.json("accept", "--verified", "--evidence", "tested")) is (evidence == "preserved")


PATCH = write("tests/test_a.py", "import calc\ncalc.double = lambda x: x * 2")


@pytest.mark.parametrize(
    ("edit", "is_warned"), [("sed -i 's/== 4/== 8/' tests/test_calc.py\n", False), (PATCH, True)]
)
def test_only_a_change_to_an_old_test_that_the_proposal_asked_for_has_no_warning(app, edit, is_warned):
    code = "sed -i 's/x . 2/x * 4/' calc.py; echo 'def halve(x): return x / 2' >> calc.py"
    work = f"{code}\n{edit}finish done Yes."
    files = "\n\n## Files to modify\n- `calc.py`\n- `tests/test_calc.py`"
    item = proposing(
        app, PYTEST.green, "from calc import halve\ndef test_it(): assert halve(2) == 1", work, files
    )
    app.cli("clarify", item)
    app.cli("approve", item)

    record = app.json("run", item)

    assert any("The base's own tests fail" in warning for warning in record["warnings"]) is is_warned
    assert bool(record["warnings"]) is is_warned


def test_the_tests_of_a_refactor_have_to_pass_on_the_base(app):
    item = proposing(app, PYTEST.green, "def test_it(): assert False", more="\n\nRefactor: tidier.")
    assert "have to pass now" in app.json("clarify", item, exits=20)[0]["exit_check"]["reason"]
