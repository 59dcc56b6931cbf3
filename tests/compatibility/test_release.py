"""What was written against a release, and what a release has stored, works with this code."""

import contextlib
import json
import os
import signal
import sqlite3
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import requests

import dispatcher.plugins
from dispatcher.domain.item import Status, Task
from tests.compatibility.differences import differences
from tests.support.app import BRANCH, BREAK, FIX, commit, eventually, git

PROJECT = Path(__file__).parents[2]
RELEASES = ["ec29bb4", "ee91f3d"]  # one for each format of the ledger
TABLES = "SELECT name FROM sqlite_master WHERE type = 'table'"


@pytest.fixture(scope="module", params=RELEASES)
def release(request, tmp_path_factory):
    """The source of a released commit. On PYTHONPATH, it comes ahead of the installed code."""
    folder = tmp_path_factory.mktemp("release")
    archive = folder / "source.tar"
    git(PROJECT, "-c", f"safe.directory={PROJECT}", "archive", "--output", archive, request.param)
    subprocess.run(["tar", "--extract", "--file", archive, "--directory", folder], check=True)
    return folder


def python(code, *arguments):
    """Run Python on the source in the folder `code`, and return what it printed."""
    env = {**os.environ, "PYTHONPATH": str(code)}
    return subprocess.check_output([sys.executable, "-P", *arguments], env=env, text=True)


@contextlib.contextmanager
def running(app, release):
    app.env["PYTHONPATH"] = str(release)
    yield
    del app.env["PYTHONPATH"]


def test_every_public_name_flag_and_config_key_is_still_there(release):
    script = Path(__file__).with_name("surface.py")
    then, now = (set(json.loads(python(code, script))) for code in (release, PROJECT))
    assert then < now


def test_the_plugins_module_has_every_public_class():
    names = json.loads(python(PROJECT, Path(__file__).with_name("surface.py")))
    modules = (
        "engines.contract",
        "dispatcher.trackers.contract",
        "dispatcher.domain.item",
        "dispatcher.errors",
    )
    defined = {name.rpartition(".")[2] for name in names if name.rpartition(".")[0] in modules}
    assert {name for name in defined if name.isalpha() and name[0].isupper() and name[1:]} <= set(
        dispatcher.plugins.__all__
    )


@pytest.mark.parametrize("release", RELEASES[-1:], indirect=True)  # the changelog has steps for older ones
def test_its_example_engine_and_tracker_run_unchanged(app, release):
    examples = [release / "examples" / name for name in ("engine-plugin", "tracker-plugin")]
    install = "install", "--no-index", "--no-build-isolation", "--target", app.root / "site", *examples
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)
    app.env["PYTHONPATH"] = str(app.root / "site")
    app.settings["tracker"] = {"kind": "folder", "path": "todo"}
    app.settings["lanes"] = {"local": {"engine": "codemod", "fixers": [BREAK, FIX]}}
    (app.root / "todo" / "ready").mkdir(parents=True)
    (app.root / "todo" / "ready" / "answer.md").write_text("# Fix the answer\n")

    (run,) = app.json("work", "--drain")
    app.cli("accept", "answer")

    assert (run["iterations"], app.read("main")) == (2, "42")
    assert (app.root / "todo" / "done" / "answer.md").exists()

    app.cli("move", "answer", "inbox")
    assert [item["id"] for item in app.json("weekly")["inbox"]] == ["answer"]
    assert [(item["status"], item["due"]) for item in app.json("list")] == [("inbox", None)]
    for lacks, *command in (
        ("someday list", "move", "answer", "someday"),
        ("due date", "edit", "answer", "--due", "friday"),
        ("date to defer", "add", "Later", "--defer", "friday"),
    ):
        assert f"the folder tracker has no {lacks}" in app.cli(*command, exits=2).stderr
    assert [file.parent.name for file in app.root.glob("todo/*/*.md")] == ["inbox"]


def test_its_state_says_all_that_it_said_and_the_work_goes_on(app, release):
    app.project["gate"] = "test ! -e broken"
    app.obey_descriptions()
    scripts = [f"touch {name}; finish done {name}" for name in "abcde"]
    scripts += ["touch broken; finish failed Stuck.", "finish blocked Which?", "touch h; exit 75"]
    questions = [["list"], ["review"], ["status"], ["mission", "show", "m1"], ["logs", "2"]]
    questions += (["show", str(number)] for number in range(1, 9))
    with running(app, release):
        for script in scripts:
            app.cli("add", "Change it", "--description", script)
        app.cli("mission", "create", "Both", "4", "5")
        app.cli("move", "8", "inbox")
        app.cli("work", "--drain")
        app.cli("run", "8", exits=1)  # which puts the lane on hold
        with contextlib.closing(
            sqlite3.connect(app.state / "ledger.sqlite3", isolation_level=None)
        ) as ledger:
            ledger.execute("UPDATE holds SET until = until + 3600")  # so that it outlasts the test
        app.cli("accept", "1")
        app.cli("discard", "3")
        app.cli("pause", "--reason", "upgrading")
        then = [app.json(*question) for question in questions]
    assert then[2]["holds"] and "unreachable" not in then[1][0]  # so it was the release that answered

    assert list(differences(then, [app.json(*question) for question in questions])) == []

    address = app.start("web", "--port", "0").stdout.readline().split()[-1]
    page = requests.get(address.replace("/?", "/items/2?"))
    assert "green on the claim" in page.text
    app.cli("resume")
    app.cli("restore", "3")
    app.cli("accept", "2", "3", "m1")
    assert set("abcde") <= set(app.git("ls-tree", "--name-only", "main").split())


def test_its_built_in_list_migrates_whole_and_takes_someday_and_dates(app, release):
    def tables(*names):
        with contextlib.closing(sqlite3.connect(app.state / "tracker.sqlite3")) as store:
            store.row_factory = sqlite3.Row
            names = names or [name for (name,) in store.execute(TABLES)]
            return {name: list(map(dict, store.execute(f"SELECT * FROM {name}"))) for name in names}

    statuses = "inbox", "review", "waiting", "done", "cancelled", "active"
    has_chores = any(release.glob("dispatcher/trackers/builtin/migrations/*chores*"))
    with running(app, release):
        app.cli("add", "First", "--label", "@night", *(["--every", "weekly"] if has_chores else []))
        app.cli("add", "Second", "--after", "1")
    with contextlib.closing(sqlite3.connect(app.state / "tracker.sqlite3", isolation_level=None)) as store:
        store.executemany(
            "INSERT INTO items (task, status, assignee, created_at) VALUES (?, ?, 'w', 5)",
            [('{"title": "Old"}', status) for status in (*statuses, "ready")],
        )
        store.execute("DELETE FROM items WHERE id = 9")  # its id must not be given out again
        store.execute("INSERT INTO comments (item_id, key, text) VALUES (2, 'run-1', 'Mind it.')")
    then = tables()

    with app.context() as context:
        tracker = context.tracker
        items = tracker.items(*Status)
        assert [item.status for item in items] == ["ready", "ready", *statuses]
        assert {(item.due, item.defer, item.moved_at, item.changed_at) for item in items} == {(None,) * 4}
        assert list(differences(then, tables(*then))) == []

        tracker.move("1", Status.SOMEDAY)
        tracker.update("2", replace(items[1].task, due=4e9, defer=3e9), ["1"])
        first, second = tracker.get("1"), tracker.get("2")
        assert (first.status, first.every) == ("someday", "weekly" if has_chores else None)
        assert first.moved_at >= first.created_at - 1 and second.changed_at >= second.created_at - 1
        assert (second.due, second.defer, second.moved_at) == (4e9, 3e9, None)
        assert tracker.add_someday(Task(title="New"), ()) == "10"


def test_a_run_that_it_was_killed_in_is_recovered_with_its_tree(app, release):
    app.agent(f"test -e half && {FIX} && exec finish done ok; touch half $ROOT/started; sleep 600")
    with running(app, release):
        app.cli("add", "Fix the answer")
        process = app.start("run", "1")
        eventually((app.root / "started").exists)
        process.kill()
        app.wait(process, exits=-signal.SIGKILL)

    (run,) = app.json("work", "--drain")

    assert (run["attempt"], app.changed(run)) == (1, {"answer.txt", "half"})


@pytest.mark.parametrize("release", ["ee91f3d"], indirect=True)
def test_its_result_that_would_revert_the_base_is_refused(app, release):
    with running(app, release):
        app.cli("add", "Fix the answer")
        for script in (f"{FIX}; finish done", "echo 41 > answer.txt; finish blocked", "touch b; finish done"):
            app.agent(f"{script} Yes.")
            app.cli("retry", "1")
            app.cli("run", "1", exits=(0, 10))
            if not (app.repo / "mine").exists():
                commit(app.repo, {"mine": "mine\n"})
    assert "mine" not in app.git("ls-tree", "--name-only", BRANCH)

    assert "it would change mine in a way" in app.cli("accept", "--verified", exits=20).stderr

    app.agent(f"{FIX}; finish done Again.")
    app.cli("retry", "1", "--fresh")
    app.run()
    app.cli("accept", "--verified")
    assert (app.read("main"), app.read("main", "mine")) == ("42", "mine")
