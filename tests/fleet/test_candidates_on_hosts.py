"""Candidates run at once on the hosts of their lanes."""

import signal

from tests.support.app import BRANCH, eventually
from tests.support.candidates import LONG, RIGHT, after, branch_of, candidates, chosen, endings


def test_each_runs_on_its_own_host_and_a_new_coordinator_hears_from_all(fleet):
    fleet.settings["concurrency"] = 2
    wait = 'touch "$ROOT/out/{}"; ' + after("go")
    candidates(fleet, long=wait.format("long") + LONG, short=wait.format("short") + RIGHT)
    fleet.add()
    fleet.host("first", "--lane", "long", "--verify"), fleet.host("second", "--lane", "short")
    coordinator = fleet.start("work", "--drain")
    eventually(lambda: len(list(fleet.out.iterdir())) == 2)
    coordinator.kill(), fleet.wait(coordinator, exits=-signal.SIGKILL)
    (fleet.out / "go").touch()

    (record,) = fleet.json("work", "--drain")

    assert (endings(record), chosen(record)) == ({"long": "done", "short": "done"}, "short")
    assert (fleet.branches(), fleet.parcels()) == ({BRANCH, branch_of("long")}, [])
    fleet.cli("accept", "1", "--candidate", "long")
    assert fleet.read("main", "extra.txt").startswith("1")
