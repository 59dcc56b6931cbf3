"""One set of promises for every tracker."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import replace

import pytest

from dispatcher.domain.item import Comment, Priority, Status, Task
from dispatcher.errors import UsageError
from dispatcher.task_files import parse_task
from dispatcher.trackers import open_tracker
from dispatcher.trackers.contract import TrackerError, UnknownItem
from tests.support.app import BREAK, FIX, eventually
from tests.support.clarifying import TEST, agents, draft_setup
from tests.support.tracker_drivers import OUTSIDE, SERVERS, AgentGtdDriver, with_trackers

WITH_BLOCKERS = "builtin", "agent-gtd", "github", "gitea", "taskwarrior"
WAIT = "touch $ROOT/started; until [ -e $ROOT/go ]; do sleep 0.05; done"
STORIES = "## Story 1\nAs one.\n\n### Acceptance criteria\n- Holds 1\n\n## Story 2\nAs two."
PROPOSAL = f"# Make it 42\n\n{STORIES}\n\n**Gate:** `test -s answer.txt`\n\n## Pins\n- `tests/**`\n"


@pytest.fixture
def tracker(app, driver):
    with app.context() as context:
        yield context.tracker


def ran(app):
    return [record["item_id"] for record in app.json("work", "--drain")]


@with_trackers(*OUTSIDE)
def test_a_captured_line_is_clarified_approved_and_run_under_its_test(app, driver):
    app.settings["clarify"] = "propose"
    agents(app)
    item_id = app.json("capture", "answer is off")[0]["id"]
    assert ran(app) == [item_id] == [row["id"] for row in app.json("review")]

    assert app.json("approve", item_id)[0]["details"] == []

    item = app.item(item_id)
    assert (item.title, item.criteria, item.gate) == ("Make the answer 42", ("It says 42",), f"sh {TEST}")
    assert [run["evidence"] for run in app.json("work", "--drain")] == ["proven"]


@with_trackers("agent-gtd", "github", "taskwarrior")
def test_a_setup_is_found_in_one_item_which_approval_closes(app, driver):
    agents(app, f'{draft_setup()}grep -q "Go on" "$DISPATCHER_BRIEF" && finish done x || finish blocked x')
    item_id = app.json("find-setup", "--project", "quiz", exits=10)["item_id"]

    assert app.json("find-setup", "--project", "quiz", "--note", "Go on")["item_id"] == item_id
    app.save = lambda: None
    app.cli("approve", item_id)

    assert app.item(item_id).status == "done" and "grep -qx 41" in app.config.read_text()


@with_trackers()
def test_an_item_goes_from_ready_to_review_with_one_comment(app, driver):
    item_id = driver.add()
    assert [(i["id"], i["title"], i["status"]) for i in app.json("list")] == [
        (item_id, "Fix the answer", "ready")
    ]

    record = app.json("run", item_id[:8])

    shown = app.json("show", item_id)
    (comment,) = shown["item"]["comments"]
    assert (shown["item"]["status"], shown["runs"], app.read(record["branch"])) == ("review", [record], "42")
    assert record["run_id"] in comment and record["branch"] in comment
    assert "is in review" in app.cli("run", item_id, exits=2).stderr
    assert (ran(app), app.json("list")[0]["status"]) == ([], "review")


@with_trackers()
def test_a_waiting_item_that_a_person_requeues_resumes_from_its_branch_with_their_comment(app, driver):
    app.agent(f"""cat > $ROOT/brief; grep -q 'Make it 42' $ROOT/brief && {FIX} && exec finish done ok
        echo draft > notes.txt; finish blocked 'Which answer?'""")
    item_id = driver.add()
    assert (ran(app), app.item(item_id).status, ran(app)) == ([item_id], "waiting", [])

    driver.requeue(item_id, "Make it 42, please.")

    (record,) = app.json("work", "--drain")
    assert (record["attempt"], app.changed(record)) == (2, {"answer.txt", "notes.txt"})
    assert "Recovery facts" not in (app.root / "brief").read_text()


@with_trackers(*OUTSIDE)
def test_the_order_is_priority_then_due_date_then_age(app, driver):
    low, old, young = driver.add(priority="low", due="2020-01-01"), driver.add(), driver.add()
    later, sooner, high = (
        driver.add(due="2031-01-01"),
        driver.add(due="2030-01-01"),
        driver.add(priority="high"),
    )
    assert ran(app) == [high, sooner, later, old, young, low]


@with_trackers(*WITH_BLOCKERS)
def test_a_blocked_item_is_listed_with_its_blockers_and_waits_until_they_are_closed(app, driver):
    first = driver.add()
    second = driver.add(after=[first], priority="high")
    app.agent("finish blocked why")

    assert ran(app) == [first]
    assert [(b.id, b.status) for b in app.item(second).open_blockers] == [(first, "waiting")]
    assert [item["status"] for item in app.json("list")] == ["waiting", "ready"]

    driver.close(first)
    assert ran(app) == [second]


@with_trackers(*WITH_BLOCKERS)
def test_a_chain_is_a_mission_that_one_drain_completes(app, driver):
    first = driver.add()
    second = driver.add(after=[first], priority="high")
    app.agent(f"{FIX}; echo step >> steps; finish done ok")
    app.cli("mission", "create", "Two steps", first, second, "--gate", "test $(wc -l < steps) = 2")

    assert ran(app) == [first, second]
    app.cli("accept", "m1")
    assert (app.item(first).status, app.item(second).status, app.branches()) == ("done", "done", set())


@with_trackers("github")
def test_a_cancellation_is_blocked_while_its_items_cannot_leave_the_queue(app, driver):
    app.cli("mission", "create", "Never mind", item_id := driver.add())
    fault = driver.server.fail(lambda request: request.method != "GET", 422, times=1000)
    assert app.json("mission", "cancel", "m1", exits=10)["state"] == "BLOCKED" and ran(app) == []
    fault.times = 0
    assert ran(app) == [] and app.item(item_id).status == "waiting"
    history = app.json("mission", "show", "m1")["history"]
    assert [move["state"] for move in history[-4:]] == ["CANCELING", "BLOCKED", "CANCELING", "ABORTED"]


@with_trackers(*WITH_BLOCKERS)
def test_a_blocked_item_can_still_be_taken_and_handed_back(driver, tracker):
    item_id = tracker.add(Task(title="Later", project="quiz"), after=[blocker := driver.add()])
    assert [b.id for b in tracker.get(item_id).open_blockers] == [blocker]
    assert tracker.take(tracker.get(item_id))
    assert [item.id for item in tracker.items(Status.ACTIVE) if item.held_by(tracker.worker)] == [item_id]
    tracker.release(item_id, Status.REVIEW)
    assert (tracker.get(item_id).status, tracker.get(item_id).assignee) == ("review", None)


@with_trackers()
def test_of_rivals_that_take_one_item_at_most_one_wins(app, driver):
    if driver.server:
        app.settings["tracker"]["settle_seconds"] = 0.5
    with app.context() as context, ExitStack() as stack, ThreadPoolExecutor(4) as pool:
        rivals = [stack.enter_context(closing(open_tracker(context.config, f"w{n}"))) for n in range(4)]
        for _ in range(3):
            item = context.tracker.get(driver.add())
            takes = {rival.worker: pool.submit(rival.take, item) for rival in rivals}
            winners = [name for name, take in takes.items() if take.result()]
            now = context.tracker.get(item.id)
            assert winners == ([now.assignee] if now.status is Status.ACTIVE else [])
            assert winners or rivals[0].take(now)  # if all gave way, it is free again


@with_trackers()
def test_what_a_person_has_done_is_neither_taken_nor_released_over(driver, tracker):
    seen, held = tracker.get(driver.add()), driver.add()
    assert tracker.take(tracker.get(held))
    driver.close(seen.id), driver.close(held)

    assert not tracker.take(seen)
    tracker.release(held, Status.WAITING)

    assert [tracker.get(item_id).status for item_id in (seen.id, held)] == ["done", "done"]


@with_trackers()
def test_an_item_can_be_moved_to_any_status_and_run_from_a_parked_one(driver, tracker):
    item_id = driver.add()
    for status in map(Status, ["review", "done", "waiting", "cancelled", "ready", "inbox"]):
        tracker.move(item_id, status)
        assert tracker.get(item_id).status is status
        if status in (Status.WAITING, Status.INBOX):
            assert tracker.take(tracker.get(item_id))
    tracker.release(item_id, Status.READY)
    assert [item.id for item in tracker.items(Status.READY)] == [item_id]


@with_trackers()
def test_a_keyed_comment_is_replaced_and_awkward_text_stays_text(driver, tracker):
    item_id = driver.add()
    awkward = "\"project:x +tag /a/b/ rc.x=y\n\t'🎉' <!-- dispatcher:other -->\n\n  &amp;\""
    texts = [
        ("first", "run-1"),
        ("\x1b[31m\0&open; C:\\", None),
        (awkward, "run-1"),
        (awkward, "run-1"),
        ("x" * 200_000, "run-2"),
    ]
    for text, key in texts:
        tracker.comment(item_id, Comment(text, key))

    item = tracker.get(item_id)
    assert sorted(str(comment.key) for comment in item.comments) == ["None", "run-1", "run-2"]
    assert all(comment.at for comment in item.comments)
    assert Comment(awkward, "run-1") in item.comments and item.title == "Fix the answer"


@with_trackers()
def test_an_added_task_reads_back_whole(driver, tracker):
    task = Task(
        title="project:x +tag 🎉",
        description="Two\nlines, and a \\",
        criteria=("It is 42",),
        files=("answer.txt: make it 42",),
        scope_out=("The question",),
        gate="grep -q '4\\|2' answer.txt",
        pins=("tests/**",),
        project="quiz",
        lane="local",
        priority=Priority.URGENT,
    )
    item = tracker.get(tracker.add(task, ()))
    assert item.demands == replace(item, **vars(task)).demands
    assert (item.status, item.priority, item.wanted_lane) == ("ready", "urgent", "local")
    assert [listed.id for listed in tracker.items(Status.READY)] == [item.id]


@with_trackers()
def test_a_captured_item_is_in_the_inbox_until_it_is_moved_or_taken(driver, tracker):
    task = Task(title="An idea", project="quiz", labels=("review", "dispatcher:waiting"))
    moved, taken = tracker.capture(task, ()), tracker.capture(task, ())
    listed = {item.id: item.is_deferred for item in tracker.items(Status.INBOX)}
    assert (listed, tracker.items(Status.READY)) == ({moved: False, taken: False}, [])

    tracker.move(moved, Status.READY)
    assert tracker.take(tracker.get(taken))
    tracker.release(taken, Status.READY)
    assert {item.id for item in tracker.items(Status.READY)} == {moved, taken}


@with_trackers(*SERVERS)
def test_an_item_is_never_ready_on_its_way_into_the_inbox(driver, tracker):
    ready = []

    def look(request):
        if request.method != "GET":
            ready.extend(other.items(Status.READY))

    with closing(open_tracker(tracker.config, "other")) as other:
        driver.server.fail(look, "refused")  # it matches nothing, and looks before each write
        tracker.move(tracker.capture(Task(title="An idea"), ()), Status.INBOX)
    assert ready == []


@with_trackers()
def test_an_update_reads_back_whole_and_leaves_status_assignee_and_comments(app, driver):
    app.settings["projects"]["other"] = app.project
    if isinstance(driver, AgentGtdDriver):
        driver.server.project("Other")
    with app.context() as context:
        tracker = context.tracker
        first = replace(parse_task(PROPOSAL), project="other", lane="slow", labels=("old",))
        item_id = tracker.add(replace(first, priority=Priority.URGENT), ())

        def update(**changes):
            task = replace(tracker.get(item_id).task, **changes)
            tracker.update(item_id, task, ())
            item = tracker.get(item_id)
            assert replace(item.task, labels=()) == replace(task, labels=())
            return item

        update(project="quiz", lane="local", priority=Priority.LOW)  # the labels for these are stale
        assert tracker.take(tracker.get(item_id))
        tracker.comment(item_id, Comment("Mind it.", "run-1"))
        assert STORIES in update(criteria=("Holds 1", "Holds 2")).wording.text
        update(pins=(), gate=None)
        update(
            title="project:x +tag 🎉",
            description="Two\nlines, and a \\",
            criteria=("It is 42",),
            files=("answer.txt: make it 42",),
            scope_out=("The question",),
            gate="grep -q '4\\|2' answer.txt",
            labels=("needs-care",),
        )
        item = update(**vars(parse_task(PROPOSAL)) | {"project": "quiz", "labels": ("needs-care",)})

        assert STORIES in item.wording.text and item.wanted_lane is None
        assert "needs-care" in item.labels and not {"old", "urgent"} & set(item.labels)
        assert item.comments == (Comment("Mind it.", "run-1"),)
        assert [held.id for held in tracker.items(Status.ACTIVE) if held.held_by(tracker.worker)] == [item_id]


@with_trackers(*WITH_BLOCKERS)
def test_an_update_leaves_exactly_the_blockers_given(driver, tracker):
    dropped, closed, added = driver.add(), driver.add(), driver.add()
    task = tracker.get(item_id := driver.add(after=[dropped, closed])).task
    driver.close(closed)
    for after in ([closed, added], [closed], []):
        tracker.update(item_id, task, after)
        assert sorted(blocker.id for blocker in tracker.get(item_id).blockers) == sorted(after)
    with pytest.raises(UnknownItem):
        tracker.update(item_id, replace(task, title="Changed"), ["9999999"])
    assert tracker.get(item_id).title == task.title


@with_trackers(*SERVERS)
def test_an_update_writes_only_what_differs(driver, tracker):
    driver.rewrite(item_id := driver.add(priority="high"))
    task = tracker.get(item_id).task
    driver.server.requests.clear()

    tracker.update(item_id, task, ())
    tracker.update(item_id, replace(task, labels=()), ())
    assert {request.method for request in driver.server.requests} == {"GET"}

    tracker.update(item_id, replace(task, priority=Priority.LOW), ())
    written = {key for request in driver.server.requests for key in request.body or ()}
    assert not written & {"title", "body", "description"} and tracker.get(item_id).priority == "low"


@with_trackers("agent-gtd", "github", "gitea")
def test_an_update_can_be_repeated_whichever_reply_is_lost(driver, tracker):
    old, new = driver.add(), driver.add()
    item_id = driver.add(priority="low", after=[old])
    task = replace(tracker.get(item_id).task, **vars(parse_task(PROPOSAL)) | {"priority": Priority.HIGH})
    writes = []

    def is_first_try(request):
        write = request.method, request.path
        if request.method != "GET":
            writes.append(write)
        return writes.count(write) == 1

    driver.server.fail(is_first_try, "lost")
    for _ in range(7):
        with suppress(TrackerError):
            tracker.update(item_id, task, [new])
    writes.clear()
    tracker.update(item_id, task, [new])

    item = tracker.get(item_id)
    assert (item.criteria, item.priority, [b.id for b in item.blockers]) == (("Holds 1",), "high", [new])
    assert not writes and "Priority: low" not in item.labels


@with_trackers("agent-gtd", "github", "taskwarrior")
def test_an_update_never_turns_a_description_into_a_gate(driver, tracker):
    item = tracker.get(driver.add())
    with pytest.raises(UsageError, match="gate would not be read back"):
        tracker.update(item.id, replace(item.task, description="## Gate\n```gate\nfalse\n```"), ())
    assert tracker.get(item.id) == item


@with_trackers()
def test_an_id_is_never_taken_for_a_query(driver, tracker):
    driver.add()
    for item_id in ("9999999", "../projects", "status:pending", "1 OR 1=1"):
        with pytest.raises(UnknownItem):
            tracker.get(item_id)


@with_trackers(*OUTSIDE)
@pytest.mark.parametrize("act", ["close", "reassign"])
def test_a_person_who_takes_the_item_away_stops_its_run_and_is_not_written_over(app, driver, act):
    app.settings["poll_seconds"] = 0.2
    app.agent(f"{BREAK}; {WAIT}")
    process = app.start("run", item_id := driver.add(), "--json")
    eventually((app.root / "started").exists)

    getattr(driver, act)(item_id)

    record, item = json.loads(app.wait(process, exits=130).stdout), app.item(item_id)
    assert app.read(record["branch"]) == "43"
    assert item.status == "done" if act == "close" else item.assignee == "maintainer"
    assert ran(app) == []


@with_trackers(*OUTSIDE)
def test_criteria_edited_during_a_run_are_flagged(app, driver):
    app.agent(f"{FIX}; {WAIT}; finish done ok")
    process = app.start("run", item_id := driver.add())
    eventually((app.root / "started").exists)
    driver.rewrite(item_id)
    (app.root / "go").touch()
    app.wait(process)
    assert "edited during the run" in app.item(item_id).comments[0].text


@with_trackers("agent-gtd", "github")
def test_a_malformed_item_is_skipped_with_a_reason_and_stops_nothing(app, driver):
    broken, fine = driver.add_malformed(), driver.add()
    log = app.cli("work", "--drain").stderr
    assert (
        log.count(f"item {broken} is malformed (title: Input should be a valid string), and is skipped") == 1
    )
    assert app.item(fine).status == "review"


@with_trackers()
def test_the_brief_has_a_task_file_in_the_order_of_its_author_with_its_gate_and_pins(app, driver):
    stories = "\n\n".join(
        f"## Story {n}\nAs user {n}.\n\n### Acceptance Criteria\n- Holds {n}" for n in (1, 2)
    )
    checks = "**Gate:** `test -s answer.txt`\n\n## Pins\n- `tests/**` (do not touch)"
    (app.root / "task.md").write_text(f"# Fix the answer\n\n{stories}\n\n{checks}\n")
    item_id = app.json("add", "--file", "task.md", "--criterion", "Holds 3", "--pin", "docs/")["id"]

    assert ran(app) == [item_id]

    brief, item = (app.root / "brief").read_text(), app.item(item_id)
    assert stories in brief and [brief.count(f"Holds {n}") for n in (1, 2, 3)] == [1, 1, 1]
    assert item.criteria == ("Holds 1", "Holds 2", "Holds 3")
    assert (item.gate, item.pins, item.warnings) == ("test -s answer.txt", ("tests/**", "docs/"), ())
