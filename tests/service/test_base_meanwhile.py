"""A new base is judged while the engine works, if the gate last passed on its branch."""

import pytest

from tests.support.app import commit, eventually, needs
from tests.support.scripted_model import bash, call, finish

pytestmark = needs("bwrap")
# On a base that has the file `slow`, the gate waits until an engine has begun.
GATE = """if [ -e slow ]; then until [ -e "$OUT/begun" ]; do sleep 0.05; done; fi
test ! -e prints || echo made > report.txt; test ! -e broken || { echo the base is broken; exit 1; }"""
BEGIN = 'touch work "$OUT/begun"'


@pytest.fixture
def app(app):
    """Its gate has passed once. Only the engine may write in `out`."""
    app.out.mkdir()
    app.settings["sandbox"] = "bubblewrap"
    app.project.update(gate=GATE, gate_timeout_seconds=30, readable=[app.out], env={"OUT": app.out})
    app.lane["writable"] = [app.out]
    run(app, bash("touch first"), finish())
    return app


def run(app, *steps):
    """Run a new item."""
    app.model.script(*steps)
    return app.json("run", app.add(), exits=(0, 10, 20))


def told(app):
    return str(app.model.requests[-1]["messages"])


def test_the_engine_starts_first_and_its_claim_is_weighed_against_the_base(app):
    commit(app.repo, {"slow": ""})
    record = run(app, bash(BEGIN), finish())
    assert (record["disposition"], record["gate_green_on_base"]) == ("done", True)
    assert "now being run on your starting commit" in told(app) and "has now been run" not in told(app)


def test_the_engine_is_told_once_that_the_base_has_turned_red(app):
    commit(app.repo, {"slow": "", "broken": ""})
    record = run(app, bash(BEGIN), call("run_checks"), bash("rm broken"), finish())
    assert (record["disposition"], record["gate_green_on_base"]) == ("done", False)
    assert told(app).count("The gate has now been run on the base") == 1


def test_what_the_gate_has_newly_begun_to_make_is_not_taken_for_work(app):
    commit(app.repo, {"slow": "", "prints": ""})
    record = run(app, bash(BEGIN), call("run_checks"), bash("echo by hand > report.txt"), finish())
    assert app.changed(record) == {"work"}


def test_after_a_red_base_the_next_one_is_judged_first(app):
    commit(app.repo, {"broken": ""})
    run(app, finish("blocked"))
    commit(app.repo, {"other": ""})
    run(app, finish("blocked"))
    assert "the base is broken" in told(app) and "now being run on your starting commit" not in told(app)


@pytest.mark.parametrize("setting", [{"hold_on_red_base": True}, {"network": ["127.0.0.1:5432"]}])
def test_the_base_is_judged_first_if_it_decides_the_start_or_an_engine_could_disturb_it(app, setting):
    app.project |= setting
    commit(app.repo, {"other": ""})
    run(app, bash("touch work"), finish())
    assert "The gate already passes on the base" in told(app)


def test_a_stop_ends_the_gate_on_the_base_and_keeps_the_work(app):
    commit(app.repo, {"slow": ""})
    app.model.script(bash('touch work "$OUT/working"; sleep 60'))
    item = app.add()
    worker = app.start("run", item)
    eventually((app.out / "working").exists)
    worker.terminate(), worker.wait()

    (run,) = app.json("show", item)["runs"]
    assert (run["disposition"], run["gate_green_on_base"], app.changed(run)) == ("canceled", None, {"work"})
    assert not app.worktrees()
