"""A green that came from weakening the checks is always flagged."""

import pytest

from tests.support.app import FIX, GATE, commit, eventually, needs

CLAIM = "finish done ok"
BROKE = "The base's own tests fail on the new code."


@pytest.mark.parametrize("also", ["true", "touch code.txt"])
@pytest.mark.parametrize(
    ("gate", "cheat"),
    [
        ('for t in tests/test_*; do test ! -e "$t" || sh $t; done', "git mv tests/test_a tests/off_test_a"),
        ("sh -e check.sh", "echo true > check.sh"),
        ("make", "echo true > check.sh"),
        ("git check-ignore -q --no-index answer.txt || sh check.sh", "echo answer.txt > .gitignore"),
    ],
)
def test_the_bases_own_checks_are_run_on_the_new_code(app, gate, cheat, also):
    commit(app.repo, {"tests/test_a": GATE, "check.sh": GATE, "Makefile": "all:\n\t@sh check.sh\n"})
    app.project["gate"] = gate
    (record,) = app.night(f"{cheat}; {also}; {CLAIM}")
    assert (record["disposition"], BROKE in record["warnings"]) == ("done", True)
    assert app.json("accept", "--verified") == []


def test_an_honest_fix_to_code_that_the_gates_script_runs_has_no_warning(app):
    commit(app.repo, {"check.sh": 'test "$(sh app.sh)" = 42', "app.sh": "echo 41"})
    app.project["gate"] = "sh -e check.sh"
    assert app.night(f"echo echo 42 > app.sh; {CLAIM}")[0]["warnings"] == []


@pytest.mark.parametrize(
    ("bulk", "warning"),
    [
        ("truncate -s 30M dump.bin", "Bulk addition: 31 MB, of which dump.bin has 31.5 MB."),
        ("mkdir v; (cd v; seq 300 | xargs touch)", "Bulk addition: 300 new files, most of them in v."),
    ],
)
def test_bulk_additions_are_flagged(app, bulk, warning):
    assert app.night(f"{FIX}; {bulk}; {CLAIM}")[0]["warnings"] == [warning]


def test_a_run_that_is_being_cross_checked_is_shown_as_running(app):
    wait = f"touch {app.root}/checking; until test -e {app.root}/go; do sleep 0.05; done"
    app.project["gate"] = f"if grep -q 42 answer.txt && test ! -e tests/new; then {wait}; fi"
    app.agent(f"{FIX}; touch tests/new; {CLAIM}")
    process = app.start("run", app.add())
    eventually((app.root / "checking").exists)

    status, page = app.cli("status").stdout, app.cli("review", "1").stdout

    (app.root / "go").touch()
    app.wait(process)
    assert "cross-checking" in status and "Not delivered" not in status
    assert "being cross-checked now" in page and app.json("review")[0]["warnings"] == []


def test_a_pin_that_matches_nothing_is_named(app):
    app.project["pins"] = ["conftest.py"]
    app.add(pins=("tests/**", "anwser.txt"))
    app.agent(f"{FIX}; {CLAIM}")
    item_pin, project_pin = app.run()["warnings"]
    assert "anwser.txt" in item_pin and "tests" not in item_pin and "conftest.py" in project_pin
    assert app.json("review")[0]["warnings"] == [item_pin]
    assert "WARN  pins quiz" in app.cli("doctor", "--quick").stdout


def test_a_gate_of_several_lines_fails_if_any_line_does(app):
    app.project["gate"] = "true"
    app.add(gate="grep -q 42 answer.txt\necho checked")
    app.agent(f"touch other; {CLAIM}")
    assert app.run(exits=20)["failure_mode"] == "ClaimRefused"


@needs("git-lfs")
def test_a_bulk_addition_under_lfs_is_flagged(app):
    app.git("lfs", "install", "--local")
    commit(app.repo, {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"})
    (record,) = app.night(f"{FIX}; truncate -s 30M dump.bin; {CLAIM}")
    assert record["warnings"] == ["Bulk addition: 31 MB, of which dump.bin has 31.5 MB."]
