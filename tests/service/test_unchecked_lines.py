"""`verify --hunks`, and the same in an idle `work`, which must be in nobody's way."""

import signal
import sys
import time
from pathlib import Path

import pytest

from tests.support.app import commit, eventually, is_alive

BIN = Path(sys.executable).parent
SETTINGS = "a = 1\n\n# Between.\nb = 1\n"
CHANGE = "sed -i s/1/2/ settings.py; finish done Changed."
CALC = """\
import math
import os


def area(radius):
    return math.pi * radius**2


def home():
    return os.environ["HOME"]
"""
TEST = "from calc import area\n\n\ndef test_area():\n    assert round(area(1), 2) == 3.14\n"


def a_result(app):
    """Its gate notices line 1 and not line 4. While `slow` exists, a gate that lacks a hunk hangs."""
    commit(app.repo, {"settings.py": SETTINGS})
    app.settings["poll_seconds"] = 0.2
    app.project["gate"] = f"""echo run >> {app.root}/runs
        if [ -e {app.root}/slow ] && grep -q 1 settings.py; then echo $$ > {app.root}/pid; sleep 300; fi
        test ! -e {app.root}/outage && grep -q 'a = 2' settings.py"""
    app.night(CHANGE)
    (app.root / "runs").write_text("")


def runs(app):
    return len((app.root / "runs").read_text().split())


def unchecked(app, item="1"):
    return app.json("review", item)["unchecked"]


def hanging_worker(app):
    a_result(app)
    (app.root / "slow").touch()
    worker = app.start("work")
    pid = app.root / "pid"
    eventually(lambda: pid.exists() and pid.read_text())
    (app.root / "slow").unlink()
    return worker, pid


def test_an_untested_function_is_unchecked_with_its_import_though_a_linter_runs_first(app):
    commit(app.repo, {"calc.py": "def area(radius):\n    return 3 * radius**2\n", "tests/test_calc.py": TEST})
    app.project["gate"] = f"{BIN}/ruff check --select F . && {BIN}/python -m pytest -q"
    (app.root / "calc.py").write_text(CALC)
    app.night("cp $ROOT/calc.py .; finish done Fixed.")
    assert unchecked(app) is None

    found = app.json("verify", "1", "--hunks")["unchecked"]

    assert found == [{"path": "calc.py", "start": 2, "end": 2}, {"path": "calc.py", "start": 9, "end": 10}]
    assert unchecked(app) == found
    assert "3 of 5 lines unchecked; fixes tests/test_calc.py::test_area;" in app.cli("review").stdout
    page = app.cli("review", "1").stdout
    assert page.index("@@ calc.py:9-10\n+def home():\n") < page.index("DIFF")

    app.git("switch", "--quiet", *app.branches())
    commit(app.repo, {"more.py": "x = 1\n"})
    app.git("switch", "--quiet", "main")
    row = app.json("review", "1")
    assert (row["unchecked"], row["tests"]) == (None, None)


def test_an_idle_worker_works_the_lines_out_once(app):
    a_result(app)
    assert unchecked(app) is None  # a drain does not wait for them

    for _ in range(2):
        worker = app.start("work")
        assert eventually(lambda: unchecked(app)) == [{"path": "settings.py", "start": 4, "end": 4}]
        time.sleep(1)
        worker.terminate()
        app.wait(worker)
        assert (runs(app), app.worktrees()) == (4, [])


@pytest.mark.parametrize(
    "command", [["accept", "1"], ["verify", "1"], ["pause"], ["doctor"], ["add", "Next"]]
)
def test_an_idle_worker_gives_way_at_once(app, command):
    app.project["parallel_gates"] = command != ["doctor"]  # so that only doctor has to wait for a lock
    _, pid = hanging_worker(app)
    hanging = app.root / "hanging"
    hanging.write_text(pid.read_text())
    began = time.monotonic()

    app.cli(*command)

    eventually(lambda: not is_alive(hanging))
    assert time.monotonic() - began < 45  # the gate's own timeout is a minute
    if command == ["verify", "1"]:
        assert eventually(lambda: unchecked(app))


def test_a_signal_ends_it_and_nothing_is_stored(app):
    worker, pid = hanging_worker(app)
    worker.send_signal(signal.SIGTERM)
    app.wait(worker)
    assert (is_alive(pid), app.worktrees(), unchecked(app)) == (False, [], None)


def test_the_next_check_clears_up_after_one_that_was_killed(app):
    worker, pid = hanging_worker(app)
    worker.kill()
    app.wait(worker, exits=-signal.SIGKILL)
    assert app.json("verify", "1", "--hunks")["unchecked_text"] == "1 of 2 lines unchecked"
    assert (is_alive(pid), app.worktrees()) == (False, [])


def test_a_gate_that_fails_on_the_commit_itself_checks_nothing_and_is_not_tried_again(app):
    a_result(app)
    (app.root / "outage").touch()
    worker = app.start("work")
    eventually(lambda: runs(app) == 2)
    time.sleep(2)
    worker.terminate()

    assert "`dispatcher verify 1 --hunks` tries again" in app.wait(worker).stderr
    assert (runs(app), unchecked(app)) == (2, None)
    assert "itself the gate exited 1" in app.cli("verify", "1", "--hunks", exits=1).stderr
    (app.root / "outage").unlink()
    assert app.cli("verify", "1", "--hunks").stdout == "1 of 2 lines unchecked.\n  settings.py:4\n"


def test_a_red_result_has_no_hunks_to_check(app):
    app.night("touch a.py; finish failed 'Too hard.'")
    assert "has no work that passes the gate" in app.cli("verify", "1", "--hunks", exits=2).stderr


def test_a_mission_is_checked_as_a_whole(app):
    app.project["gate"] = "true"
    app.settings["poll_seconds"] = 0.2
    app.obey_descriptions()
    ids = [app.add(description=f"echo 'x = 1' > {name}.py; finish done Made.") for name in "ac"]
    app.cli("mission", "create", "Both", *ids)
    app.start("work")
    eventually(
        lambda: [row["unchecked"] for row in app.json("review") if row["id"] == "m1"] not in ([], [None])
    )
    assert [each["path"] for each in unchecked(app, "m1")] == ["a.py", "c.py"]
