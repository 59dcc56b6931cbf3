"""Tokens of the trackers that have a server, and a tracker from another package."""

import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.engine_setups import ROOT
from tests.support.tracker_drivers import SERVERS, with_trackers


@with_trackers(*SERVERS)
def test_a_wrong_or_missing_token_is_named_and_never_shown(app, driver):
    app.env["LOGIN"] = "dummy-wrong-token"
    message = app.cli("work", "--drain", exits=1).stderr
    assert "answered 401" in message and "dummy-wrong" not in message
    app.env["LOGIN"] = ""
    assert "tracker.token_env names LOGIN, which is not set" in app.cli("list", exits=2).stderr


@with_trackers("builtin")
def test_the_example_of_a_tracker_from_another_package_installs_and_runs(app, driver):
    source = shutil.copytree(ROOT / "examples" / "tracker-plugin", app.root / "plugin")
    install = "install", "--no-index", "--no-build-isolation", "--target", app.root / "site", source
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)
    app.env["PYTHONPATH"] = str(app.root / "site")
    app.settings["tracker"] = {"kind": "folder", "path": "todo"}
    Path(app.root, "todo", "ready").mkdir(parents=True)
    Path(app.root, "todo", "ready", "answer.md").write_text("# Fix the answer\n\nIt is 41.\n")

    (run,) = app.json("work", "--drain")

    item = app.json("show", "answer")["item"]
    assert (run["branch"], item["status"], len(item["comments"])) == (
        "dispatch/answer-fix-the-answer",
        "review",
        1,
    )
    app.cli("move", "answer", "someday")
    assert [item["id"] for item in app.json("weekly")["someday"]] == ["answer"]
