"""What is particular to Agent GTD, against a fake of its API."""

from dataclasses import replace

import pytest

from dispatcher.dates import parse_date
from dispatcher.domain.item import Comment, Status
from dispatcher.errors import UsageError
from dispatcher.service.problems import Problems
from dispatcher.service.queue import Queue, ready_by_priority
from tests.support.app import FIX, GATE
from tests.support.fakes.agent_gtd import record
from tests.support.fakes.server import TOKEN
from tests.support.tracker_drivers import with_trackers


def brief(app):
    return (app.root / "brief").read_text()


@with_trackers("agent-gtd")
def test_the_whole_groomed_item_is_used_with_the_repository_and_gate_of_its_project(app, driver):
    del app.settings["projects"]
    app.settings["tracker"]["allow_projects"] = ["widgets"]
    driver.server.files = {"../../design.md": b"\xef\xbb\xbfThe design.", "screen.png": b"\x89PNG"}
    item_id = driver.server.item(
        project_id=driver.server.project("Widgets", git_origin=str(app.repo), gate_command=GATE),
        labels=[],
        build_engine="local",
        commit_type="fix",
        acceptance_criteria=["It is 42"],
        files_to_modify=[{"change": "Raise it", "path": "answer.txt"}, {"odd": "entry"}],
        scope_out=["The question"],
    )
    driver.server.comments[item_id] = [record(content_markdown="Mind the newline.")]
    app.agent(f"{FIX}; cat > $ROOT/brief; cp ../*.png $ROOT/seen; env > $ROOT/env; finish done ok")

    (run,) = app.json("work", "--drain")

    for part in (
        "It is 42",
        "answer.txt: Raise it",
        "- entry",
        "The question",
        "Mind the newline.",
        "The design.",
    ):
        assert part in brief(app)
    assert (app.root / "seen").read_bytes() == b"\x89PNG" and TOKEN not in (app.root / "env").read_text()
    assert app.git("log", "-1", "--format=%s", run["branch"]) == "fix: Fix the answer"
    assert app.changed(run) == {"answer.txt"}
    assert [driver.server.items[item_id][key] for key in ("status", "assigned_to")] == ["review", ""]


@with_trackers("agent-gtd")
def test_the_caps_of_a_project_apply_unless_the_config_has_its_own(app, driver):
    (project,) = driver.server.projects.values()
    project.update(
        git_origin="/nowhere", gate_command="true", dispatch_max_turns=2, dispatch_timeout_minutes=5
    )
    app.agent("echo more >> notes.txt; finish done ok")
    item_id = driver.add()

    assert app.json("run", item_id, exits=20)["iterations"] == 2
    assert driver.server.items[item_id]["status"] == "waiting_for"
    with app.context() as context:
        assert context.config.lane("local", context.tracker.get(item_id)).wall_clock_seconds == 300
    app.lane["max_iterations"] = 3
    assert app.json("run", item_id, exits=20)["iterations"] == 3


@with_trackers("agent-gtd")
def test_what_is_not_for_this_worker_is_left_alone_and_a_workspace_is_told_so_once(app, driver):
    server = driver.server
    app.settings["tracker"]["allow_projects"] = ["Many"]
    server.item(labels=["other"], build_engine="kiro")
    reasons = {
        server.item(locked_by_rollout_id="1"): "a rollout has locked it",
        server.item(assigned_to="maintainer"): "it is assigned to maintainer",
        server.item(required_labels=["gpu"]): "it needs a host with gpu",
        server.item(project_id=None): "it has no project",
        server.item(
            project_id=server.project("Secret", git_origin=str(app.repo), gate_command="true")
        ): "its project 'Secret' is neither",
        (
            many := server.item(project_id=server.project("Many", repo_mode="workspace"))
        ): "its project has several",
    }

    log = app.cli("work", "--drain").stderr
    app.cli("work", "--drain")

    assert [f"item {item_id}: not started: {reason}" in log for item_id, reason in reasons.items()] == [
        True
    ] * 6
    assert [(r.method, r.path) for r in server.requests if r.method != "GET"] == [
        ("POST", f"/api/items/{many}/comments")
    ]
    assert "rollout" in app.cli("run", next(iter(reasons)), exits=2).stderr


@with_trackers("agent-gtd")
def test_an_item_that_a_person_moves_mid_run_does_not_keep_the_name_of_the_worker(app, driver):
    item_id = driver.add()
    with app.context() as context:
        context.tracker.take(context.tracker.get(item_id))
        driver.server.edit(item_id, status="waiting_for")
        context.tracker.release(item_id, Status.REVIEW)
    driver.server.edit(item_id, status="active")
    assert (app.json("work", "--drain"), driver.server.items[item_id]["status"]) == ([], "active")


@with_trackers("agent-gtd")
def test_an_item_that_cannot_be_read_holds_up_no_other(app, driver):
    broken, fine = driver.add(priority="urgent"), driver.add()
    driver.server.fail(lambda request: request.path == f"/api/items/{broken}/comments", 500)
    assert [run["item_id"] for run in app.json("work", "--drain", exits=1)] == [fine]


def poll(context, queue, server):
    """The items that one poll would start, and the requests that it took."""
    server.requests.clear()
    running = {}
    for item, lane, _ in queue.startable(context, running, lambda: False):
        running[item.id] = lane
    return list(running), list(server.requests)


@with_trackers("agent-gtd")
def test_a_poll_of_ten_thousand_gtd_items_asks_only_about_those_that_look_fit(app, driver):
    server = driver.server
    kinds = {"labels": []}, {"locked_by_rollout_id": "1"}, {"assigned_to": "maintainer"}, {"priority": "low"}
    ids = [server.item(**kinds[number % 4]) for number in range(10_000)]
    blocked, fit = driver.add(priority="urgent", after=ids[:1]), driver.add(priority="high")
    with app.context() as context:
        queue = Queue(Problems(drain=False))
        (started, first), (_, second) = poll(context, queue, server), poll(context, queue, server)
        driver.close(ids[0])
        unblocked, _ = poll(context, queue, server)

    def asked_about(requests):
        return {request.path.split("/")[3] for request in requests if request.path.startswith("/api/items/")}

    # Only the item itself shows its blockers, so a blocked one costs a look, once.
    assert (started, asked_about(first), asked_about(second), unblocked) == (
        [fit],
        {blocked, fit},
        {fit},
        [blocked],
    )
    assert len(first) < 12


@with_trackers("agent-gtd", "agent-gtd-1.20")
def test_a_due_date_that_is_no_date_is_ignored(app, driver):
    texts = "", "next week", "2026", "31/12/2026", "2026-02-30", "9999-12-31T23:59:59-05:00"
    undated = [driver.add(due=text) for text in texts]
    later, sooner = driver.add(due="2031-01-01T10:00:00.000Z"), driver.add(due=" 2030-01-01 ")
    with app.context() as context:
        assert [item.id for item in ready_by_priority(context.tracker)] == [sooner, later, *undated]


@with_trackers("agent-gtd", "agent-gtd-1.20")
def test_the_ready_column_is_run_from_the_top_unless_a_priority_says_otherwise(app, driver):
    third, first = driver.server.item(sort_order=1000), driver.server.item(sort_order=-1000)
    second = driver.server.item(status="next_action", sort_order=0.5)
    urgent = driver.server.item(priority="urgent", sort_order=2000)
    driver.server.item(status="someday_maybe", sort_order=-2000)
    assert [run["item_id"] for run in app.json("work", "--drain")] == [urgent, first, second, third]


@with_trackers("agent-gtd")
@pytest.mark.parametrize("is_blocked", [False, True])
@pytest.mark.parametrize("status", ["ready", "next_action"])
def test_an_item_is_handed_back_to_the_list_that_it_came_from(app, driver, status, is_blocked):
    item = driver.server.items[driver.server.item(status=status, sort_order=7)]
    driver.server.blockers[item["id"]] = [driver.add()] if is_blocked else []
    with app.context() as context:
        assert context.tracker.take(context.tracker.get(item["id"]))
        context.tracker.release(item["id"], Status.READY)
    assert (item["status"], item["assigned_to"], item["sort_order"]) == (status, "", 7)


@with_trackers("agent-gtd-1.20")
def test_the_older_api_gets_a_label_for_review_and_a_note_on_the_project(app, driver):
    item = driver.server.items[driver.server.item(labels=["bug", "dispatcher"])]
    app.cli("work", "--drain")
    assert (item["status"], item["labels"]) == ("waiting_for", ["bug", "dispatcher", "dispatcher:review"])
    (note,) = driver.server.comments[item["project_id"]]
    assert item["id"] in note["title"] and "Done, and verified" in note["content_markdown"]


@with_trackers("agent-gtd", "agent-gtd-1.20")
@pytest.mark.parametrize(
    ("due_date", "change", "stored"),
    [
        ("2091-03-01", {"title": "New"}, ("scheduled", "2091-03-01", [])),
        ("2091-03-01", {"defer": None}, ("next_action", "2091-03-01", [])),
        ("2091-03-01", {"due": None}, ("next_action", None, ["defer:2091-03-01"])),
        ("next week", {"title": "New"}, ("scheduled", "next week", [])),
        (None, {"due": parse_date("2020-03-01")}, ("someday_maybe", "2020-03-01", [])),
    ],
)
def test_a_scheduled_item_stays_so_until_one_of_its_dates_changes(app, driver, due_date, change, stored):
    item_id = driver.server.item(status="scheduled", due_date=due_date)
    with app.context() as context:
        context.tracker.update(item_id, replace(context.tracker.get(item_id).task, **change), ())
    item = driver.server.items[item_id]
    assert (item["status"], item["due_date"], item["labels"][1:]) == stored


@with_trackers("agent-gtd")
def test_an_update_keeps_each_entry_in_its_own_field_or_in_the_description(app, driver):
    odd, description = {"path": "a.py", "why": "Odd"}, "Why.\n\n**Acceptance criteria:**\n* Described"
    item_id = driver.server.item(description=description, acceptance_criteria=["Own"], files_to_modify=[odd])
    task = app.item(item_id).task
    task = replace(task, criteria=("New", "Described"), files=(*task.files, "b.py: Add it"))
    with app.context() as context:
        context.tracker.update(item_id, task, ())

    stored = driver.server.items[item_id]
    assert (stored["description"], stored["acceptance_criteria"]) == (description, ["New"])
    assert stored["files_to_modify"] == [odd, {"path": "b.py", "change": "Add it"}]
    assert app.item(item_id).task == task


@with_trackers("agent-gtd")
def test_a_new_lane_replaces_the_build_engine_and_the_item_stays_the_workers(app, driver):
    app.settings["lanes"] |= {"kiro": app.lane, "claude-code": app.lane}
    labelled, bare = (driver.server.item(build_engine="kiro", labels=own) for own in (["dispatcher"], []))
    with app.context() as context:
        tracker = context.tracker
        for lane in ("local", None):
            with pytest.raises(UsageError):
                tracker.update(bare, replace(tracker.get(bare).task, lane=lane), ())
        for item_id, lane in ((labelled, "local"), (bare, "claude-code")):
            tracker.update(item_id, replace(tracker.get(item_id).task, lane=lane), ())
        assert [item.wanted_lane for item in tracker.items(Status.READY)] == ["local", "claude-code"]


@with_trackers("agent-gtd-1.20")
def test_the_older_api_refuses_blockers_and_a_move_that_would_lose_comments(app, driver):
    app.settings["tracker"]["allow_projects"] = ["*"]
    driver.server.project("Other")
    item = app.item(driver.add())
    with app.context() as context:
        context.tracker.comment(item.id, Comment("Mind it."))
        with pytest.raises(UsageError, match="has no blockers"):
            context.tracker.update(item.id, item.task, [driver.add()])
        with pytest.raises(UsageError, match="cannot change its project"):
            context.tracker.update(item.id, replace(item.task, project="other"), ())
