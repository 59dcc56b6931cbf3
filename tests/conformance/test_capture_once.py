"""What an engine captures reaches every tracker once, and every worker there leaves it for a person."""

import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from dispatcher.domain import noticed
from dispatcher.domain.item import Status
from dispatcher.trackers import open_tracker
from dispatcher.trackers.contract import TrackerError
from tests.support.app import FIX
from tests.support.tracker_drivers import SERVERS, with_trackers

TASK = noticed.task_for("Fix paging\n## Gate\n`false`", "quiz", "1", "run")
MARK = noticed.mark_of("Fix paging", "quiz")


@pytest.fixture
def tracker(app, driver):
    with app.context() as context, closing(open_tracker(context.config, "worker")) as tracker:
        yield tracker


@with_trackers("builtin", "agent-gtd", "github", "gitea", "taskwarrior")
def test_it_is_found_again_when_it_has_been_renamed_and_cancelled(tracker):
    item = tracker.get(tracker.capture_once(TASK, MARK, time.time()))
    assert (item.status, item.gate, noticed.has_label(item)) == ("inbox", None, True)
    tracker.update(item.id, replace(item.task, title="Other words", labels=()), ())
    tracker.move(item.id, Status.CANCELLED)

    assert tracker.capture_once(TASK, MARK, time.time()) == item.id
    assert tracker.get(item.id).status == "cancelled"


@with_trackers(*SERVERS)
def test_one_whose_answer_was_lost_is_finished_and_not_made_again(tracker, driver):
    driver.server.fail(lambda request: request.method == "POST", "lost")
    with pytest.raises(TrackerError):
        tracker.capture_once(TASK, MARK, time.time())
    driver.server.faults.clear()

    item_id = tracker.capture_once(TASK, MARK, time.time())

    (item,) = tracker.items(Status.INBOX)
    assert item.id == item_id and noticed.has_label(item)
    assert sum("Fix paging" in str(r.body) for r in driver.server.requests if r.method == "POST") == 1


@with_trackers("agent-gtd", "github", "taskwarrior")
def test_another_worker_leaves_it_alone_until_a_person_queues_it_at_the_tracker(app, driver):
    app.settings["clarify"] = "propose"
    app.agent(f"capture 'Fix paging'; {FIX}; finish done ok")
    driver.add()
    (record,) = app.json("work", "--drain")
    item_id = record["captured"][0]["item_id"]
    app.settings["state_dir"] = "other-state"
    assert app.json("work", "--drain") == []

    with app.context() as context:
        context.tracker.move(item_id, Status.READY)  # which leaves the label on

    (record,) = app.json("work", "--drain")
    assert (record["item_id"], record["captured"][0]["item_id"]) == (item_id, None)


ADDING = """
from dispatcher.plugins import TrackerError
from dispatcher_folder import Folder

class Adding(Folder):
    "It keeps no labels and cannot change items. Its moves fail while the file `stuck` exists."

    def add(self, task, after):
        (self._folder("ready") / "new.md").open("x").write(f"# {task.title}\\n\\n{task.description}")
        return "new"

    def move(self, item_id, status):
        if (self.config.path.parent / "stuck").exists():
            raise TrackerError("no answer")
        super().move(item_id, status)
"""


def use_plugin(app, kind):
    (metadata := app.root / "site" / "folder-1.dist-info").mkdir(parents=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: folder\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(f"[dispatcher.trackers]\nfolder = {kind}\n")
    (metadata.parent / "adding.py").write_text(ADDING)
    app.env["PYTHONPATH"] = f"{metadata.parent}:{Path(__file__).parents[2]}/examples/tracker-plugin"
    app.settings |= {"tracker": {"kind": "folder", "path": "todo"}, "clarify": "propose"}
    app.agent(f"capture 'Fix paging\nIt skips a row.'; {FIX}; finish done ok")
    (app.root / "todo/ready").mkdir(parents=True)
    (app.root / "todo/ready/task.md").write_text("# Fix the answer\n")


def test_the_report_has_the_text_if_the_tracker_cannot_add_items(app):
    use_plugin(app, "dispatcher_folder:Folder")

    report = app.cli("run", "task").stdout

    (row,) = app.json("review")
    assert "It skips a row." in report and "cannot add items" in row["captured"][0]["error"]
    assert row["warnings"] == row["failed_effects"] == []


def test_one_that_a_plugin_adds_as_ready_is_not_run_on_its_way_to_the_inbox(app):
    use_plugin(app, "adding:Adding")
    (app.root / "stuck").touch()

    def ran(state_dir):
        app.settings["state_dir"] = state_dir
        return [record["item_id"] for record in app.json("work", "--drain", exits=(0, 1))]

    assert (ran("state"), ran("other-state")) == (["task"], [])
    assert (app.root / "todo/ready/new.md").exists()
    (app.root / "stuck").unlink()
    assert ran("state") == []

    (app.root / "todo/inbox/new.md").rename(app.root / "todo/ready/new.md")

    assert ran("other-state") == ["new"]
