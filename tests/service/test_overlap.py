"""The next item's engine starts while this one's claim is verified, and never beside another engine."""

import time

import pytest

from tests.support.app import eventually, needs
from tests.support.scripted_model import bash, error, forever

pytestmark = needs("bwrap")
# The gate waits for as long as the test says. The agent notes each turn, and fixes the answer at its second.
GATE = 'test -e claimed || exit 0; until [ -e "$OUT/go" ]; do sleep 0.05; done; test -e fixed'
AGENT = """read _ _ item _ < "$DISPATCHER_BRIEF"; item=${item%:}
echo "start $item" >> "$OUT/turns"
if [ "$item" = 2 ]; then until [ -e "$OUT/release" ]; do sleep 0.05; done; touch fixed; fi
test ! -e claimed || touch fixed; touch claimed
echo "end $item" >> "$OUT/turns"; finish done ok"""


@pytest.fixture
def night(app):
    """Only the engine may write in `out`, so the project shares nothing between its gates."""
    app.out.mkdir()
    app.agent(AGENT, writable=[app.out])
    app.lane["env"]["OUT"] = app.out
    app.settings["sandbox"] = "bubblewrap"
    app.project.update(gate=GATE, readable=[app.out], env={"OUT": app.out})
    app.add(), app.add()
    return app


def turns(app):
    file = app.out / "turns"
    return file.read_text().splitlines() if file.exists() else []


def test_a_refused_engine_waits_for_its_place_and_goes_before_the_next_item(night):
    night.add()
    worker = night.start("work", "--drain")
    eventually(lambda: "start 2" in turns(night))
    (night.out / "go").touch()
    eventually(lambda: night.json("show", "1")["runs"][0]["claims"]["check_failed"])
    assert turns(night) == ["start 1", "end 1", "start 2"]

    (night.out / "release").touch()
    night.wait(worker)

    assert turns(night)[3:6] == ["end 2", "start 1", "end 1"]
    assert [night.item(each).status for each in "123"] == ["review"] * 3


def test_a_stop_ends_a_run_that_waits_for_its_place_and_keeps_its_work(night):
    worker = night.start("work")
    eventually(lambda: "start 2" in turns(night))
    (night.out / "go").touch()
    eventually(lambda: night.json("show", "1")["runs"][0]["claims"]["check_failed"])
    worker.terminate(), night.wait(worker)
    (run,) = night.json("show", "1")["runs"]
    assert (run["disposition"], night.changed(run)) == ("canceled", {"claimed"})


@pytest.mark.parametrize(("timeout", "at_once"), [(900, 2), (15, 1)])
def test_gates_that_share_nothing_run_at_once_if_they_have_time_to_spare(night, timeout, at_once):
    gate = f"test -e claimed || sleep 1.5; {GATE.replace('until', 'echo waiting; until')}"
    night.project.update(gate=gate, gate_timeout_seconds=timeout)
    (night.out / "release").touch()
    worker = night.start("work", "--drain")
    eventually(lambda: "end 2" in turns(night))

    def waiting():
        return sum("\nwaiting" in log.read_text() for log in night.state.glob("runs/*/*-gate-*"))

    eventually(lambda: waiting() >= at_once)
    time.sleep(2)
    assert waiting() == at_once

    (night.out / "go").touch()
    night.wait(worker)
    assert [night.item(each).status for each in "12"] == ["review"] * 2


@pytest.mark.parametrize("shared", ["folder", "machine", "something else"])
def test_runs_take_turns_where_an_engine_could_disturb_a_gate(night, shared):
    if shared == "machine":
        night.settings["sandbox"] = "off"
    elif shared == "something else":
        night.project["parallel_gates"] = False
    else:
        night.project["writable"] = [night.out]
    (night.out / "go").touch(), (night.out / "release").touch()
    night.cli("work", "--drain")
    with night.context() as context:
        assert context.ledger.runs.latest("2").started_at >= context.ledger.runs.latest("1").ending.at


def test_the_next_item_is_not_started_on_a_lane_that_has_just_gone_down(app):
    app.settings["sandbox"] = "bubblewrap"
    app.project["gate"] = "test ! -e half || sleep 1"
    app.model.script(bash("touch half"), forever(error(401, "Invalid API key")))
    app.add(), app.add()
    assert [record["item_id"] for record in app.json("work", "--drain", exits=(0, 1))] == ["1"]
