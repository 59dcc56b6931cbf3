"""Reading the inbox does not wait for a repository that says nothing."""

import json
import os
import socket
import time
from datetime import datetime

from dispatcher.decisions.decide import decision_on
from dispatcher.domain.decision import DecisionKind
from dispatcher.domain.item import Status
from dispatcher.system.state_dir import StateDir
from tests.support.app import BRANCH, FIX, commit

HOURS_OLD = 3


def test_review_answers_from_each_mirror_that_cannot_be_fetched_and_says_how_old_it_is(app):
    app.agent(f"{FIX}; finish done ok")
    projects = app.settings["projects"] = {name: dict(app.project) for name in ("silent", "locked", "well")}
    for name in projects:
        app.add(project=name)
    app.cli("work", "--drain")
    then = int(time.time()) - HOURS_OLD * 3600
    for stamp in app.state.glob("mirrors/*/last-fetch"):
        os.utime(stamp, (then, then))
    with app.context() as context:  # a `discard` that was interrupted while it waited for that repository
        branches = {BRANCH: app.git("rev-parse", BRANCH)}
        item = context.tracker.get("1")
        decision = decision_on(context, item, DecisionKind.DISCARDED, Status.CANCELLED, branches=branches)
        context.ledger.decisions.intend(decision)

    with socket.create_server(("127.0.0.1", 0)) as origin, StateDir(app.state).lock("mirror", "locked"):
        projects["silent"]["repo"] = f"git://127.0.0.1:{origin.getsockname()[1]}/repo"
        as_json, as_text = app.start("review", "--json"), app.start("review", "2")
        rows, one = json.loads(app.wait(as_json).stdout), app.wait(as_text)

    silent, locked, well = (row["unreachable"] for row in rows)
    assert datetime.fromisoformat(silent["fetched_at"]).timestamp() == then
    assert "3 hours ago" in silent["message"] and "another dispatcher" in locked["message"] and well is None
    assert "+42" in one.stdout and "3 hours ago" in one.stderr

    projects["silent"]["repo"] = "repo"
    assert [(row["id"], row["unreachable"]) for row in app.json("review")] == [("2", None), ("3", None)]


def test_accepting_in_bulk_waits_for_a_slow_repository_and_goes_by_what_it_has(app):
    app.night(f"{FIX}; finish done ok")
    (
        app.git("switch", "--quiet", BRANCH),
        commit(app.repo, {"unread": ""}),
        app.git("switch", "--quiet", "main"),
    )
    slow = app.root / "ssh"  # its first answer comes too late for `review`
    slow.write_text(f'#!/bin/sh\nmkdir {app.root}/asked 2>/dev/null && sleep 60\nexec sh -c "$2"\n')
    slow.chmod(0o755)
    app.env |= {"GIT_SSH": str(slow), "GIT_SSH_VARIANT": "simple"}
    app.project["repo"] = f"ssh://localhost{app.repo}"

    assert "left for you to read" in app.cli("accept", "--verified").stderr
    assert app.read("main") == "41"
