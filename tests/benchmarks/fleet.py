"""Throughput of four hosts against one, with engines that only wait. See docs/measurements.md."""

import tempfile
import time
from pathlib import Path

from tests.support.app import FIX, eventually
from tests.support.fleet import FleetFixture, Temporal
from tests.support.scripted_model import ScriptedModel

ITEMS, WAIT_SECONDS, TARGET = 16, 15, 3.5


def items_a_minute(folder, temporal, model, hosts):
    with FleetFixture(folder, model, temporal) as fleet:
        fleet.settings["concurrency"] = 8
        del fleet.settings["fleet"]["heartbeat_seconds"]
        fleet.agent(f"sleep {WAIT_SECONDS}; {FIX}; finish done ok")
        for number in range(hosts):
            fleet.host(f"host-{number}")
        for _ in range(ITEMS):
            fleet.add()
        eventually(lambda: len(fleet.json("status")["hosts"]) == hosts)
        began, drain = time.monotonic(), fleet.start("work", "--drain")
        drain.communicate()
        seconds = time.monotonic() - began
        assert len(fleet.branches()) == ITEMS and fleet.parcels() == []
        print(f"{hosts} host(s): {ITEMS} items in {seconds:.1f} s", flush=True)
        return ITEMS / seconds * 60


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        Temporal(Path(folder)) as temporal,
        ScriptedModel() as model,
    ):
        one, four = (items_a_minute(Path(folder, str(hosts)), temporal, model, hosts) for hosts in (1, 4))
    print(f"four hosts give {four / one:.2f}x the throughput of one; the target is {TARGET}x")
    raise SystemExit(four / one < TARGET)


if __name__ == "__main__":
    main()
