"""Every write is made to fail in every way. Afterwards nothing is there twice, and nothing is missing."""

import json
import os
import shutil

import pytest

from tests.support.app import FIX, eventually
from tests.support.front_ends import open_front_end
from tests.support.outages import FAULTS, drain_with
from tests.support.tracker_drivers import SERVERS, with_trackers


def assert_delivered_once(app, item_id):
    with app.context() as context:
        item, (record,) = context.tracker.get(item_id), context.ledger.runs.history(item_id)
    assert (item.status, item.assignee, app.branches()) == ("review", None, {record.branch})
    assert [comment.key for comment in item.comments] == [record.plan.run_id]
    assert {effect.stage for effect in record.effects} == {"settled"}
    return item


# Any two of a tracker, a write and a fault meet at least once.
WRITES = "take", "comment", "release"
CASES = [
    (tracker, WRITES[(row + column) % len(WRITES)], fault)
    for row, tracker in enumerate(SERVERS)
    for column, fault in enumerate(FAULTS)
]


@pytest.mark.parametrize(("driver", "write", "fault"), CASES, indirect=["driver"])
def test_a_write_to_the_tracker(app, driver, write, fault):
    item_id = driver.add()
    drain_with(app, driver.server, lambda request: driver.write_of(request) == write, fault)
    assert_delivered_once(app, item_id)


@with_trackers("github", "gitea")
@pytest.mark.parametrize("fault", FAULTS)
def test_the_second_half_of_a_release_by_labels(app, driver, fault):
    item_id = driver.add()
    drain_with(app, driver.server, lambda request: driver.write_of(request) == "unlabel", fault)
    assert_delivered_once(app, item_id)


@with_trackers("taskwarrior")
@pytest.mark.parametrize("write", ["start:now", "annotate", "+review"])
@pytest.mark.parametrize("applied", [False, True])
def test_a_write_through_the_task_command(app, driver, write, applied):
    real, wrapper = shutil.which("task"), app.root / "bin" / "task"
    wrapper.parent.mkdir()
    failure = f'{real} "$@"; exit 2' if applied else "exit 2"
    wrapper.write_text(
        f'#!/bin/sh\ncase " $* " in *" {write} "*) touch {app.root}/hit; {failure}; esac\nexec {real} "$@"\n'
    )
    wrapper.chmod(0o755)
    item_id = driver.add()

    app.start(
        "work", "--drain", env={**os.environ, "PATH": f"{wrapper.parent}:{os.environ['PATH']}"}
    ).communicate()
    app.cli("work", "--drain")

    assert (app.root / "hit").exists()
    assert_delivered_once(app, item_id)


@with_trackers(*SERVERS)
def test_an_outage_stops_no_engine_and_what_is_unknown_shows_until_it_ends(app, driver):
    app.settings["poll_seconds"] = 0.1
    app.agent(f"touch $ROOT/started; until [ -e $ROOT/go ]; do sleep 0.05; done; {FIX}; finish done ok")
    item_id = driver.add()
    service = app.start("work")
    eventually((app.root / "started").exists)
    outage = driver.server.fail(lambda request: True, 503)
    eventually(lambda: outage.hits > 10)
    (app.root / "go").touch()

    def effects():
        (record,) = json.loads(app.cli("show", item_id, "--json").stdout)["runs"]
        return {effect["kind"]: effect["stage"] for effect in record["effects"]}

    eventually(lambda: effects() == {"push": "settled", "comment": "unknown", "release": "unknown"})
    assert "comment unknown, release unknown" in app.cli("show", item_id).stdout

    driver.server.faults.clear()
    eventually(lambda: set(effects().values()) == {"settled"})
    service.terminate()
    app.wait(service)
    assert_delivered_once(app, item_id)


@with_trackers("github")
def test_the_page_stops_a_run_while_the_tracker_is_down(app, driver):
    app.agent(f"{FIX}; touch $ROOT/started; sleep 600")
    item_id = driver.add()
    run = app.start("run", item_id)
    eventually((app.root / "started").exists)
    with open_front_end("page", app) as page:
        driver.server.fail(lambda request: True, 503)

        page.post(f"/items/{item_id}", action="cancel")

        app.wait(run, exits=(1, 130))
    assert len(app.branches()) == 1
