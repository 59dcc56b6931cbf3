"""One set of promises for every tracker."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace

import pytest

from dispatcher.domain.item import Comment, Priority, Status, Task
from dispatcher.trackers import open_tracker
from dispatcher.trackers.contract import UnknownItem
from tests.conformance.desks import OUTSIDE, at
from tests.shop import BREAK, FIX, eventually

WITH_BLOCKERS = "builtin", "agent-gtd", "github", "taskwarrior"
WAIT = "touch $SHOP/started; until [ -e $SHOP/go ]; do sleep 0.05; done"


@pytest.fixture
def tracker(shop, desk):
    with shop.worker() as worker:
        yield worker.tracker


def ran(shop):
    return [record["item_id"] for record in shop.json("work", "--drain")]


@at()
def test_an_item_goes_from_ready_to_review_with_one_comment(shop, desk):
    item_id = desk.add()
    assert [(i["id"], i["title"], i["status"]) for i in shop.json("list")] == [
        (item_id, "Fix the answer", "ready")
    ]

    record = shop.json("run", item_id[:8])

    shown = shop.json("show", item_id)
    (comment,) = shown["item"]["comments"]
    assert (shown["item"]["status"], shown["runs"], shop.read(record["branch"])) == ("review", [record], "42")
    assert record["run_id"] in comment and record["branch"] in comment
    assert "is in review" in shop.cli("run", item_id, exits=2).stderr
    assert (ran(shop), shop.json("list")[0]["status"]) == ([], "review")


@at()
def test_a_waiting_item_that_a_person_requeues_resumes_from_its_branch_with_their_comment(shop, desk):
    shop.agent(f"""cat > $SHOP/brief; grep -q 'Make it 42' $SHOP/brief && {FIX} && exec finish done ok
        echo draft > notes.txt; finish blocked 'Which answer?'""")
    item_id = desk.add()
    assert (ran(shop), shop.item(item_id).status, ran(shop)) == ([item_id], "waiting", [])

    desk.requeue(item_id, "Make it 42, please.")

    (record,) = shop.json("work", "--drain")
    assert (record["attempt"], shop.changed(record)) == (2, {"answer.txt", "notes.txt"})
    assert "Recovery facts" not in (shop.root / "brief").read_text()


@at(*OUTSIDE)
def test_the_order_is_priority_then_due_date_then_age(shop, desk):
    low, old, young = desk.add(priority="low", due="2020-01-01"), desk.add(), desk.add()
    later, sooner, high = desk.add(due="2031-01-01"), desk.add(due="2030-01-01"), desk.add(priority="high")
    assert ran(shop) == [high, sooner, later, old, young, low]


@at(*WITH_BLOCKERS)
def test_a_blocked_item_is_listed_with_its_blockers_and_waits_until_they_are_closed(shop, desk):
    first = desk.add()
    second = desk.add(after=[first], priority="high")
    shop.agent("finish blocked why")

    assert ran(shop) == [first]
    assert [(b.id, b.status) for b in shop.item(second).open_blockers] == [(first, "waiting")]
    assert [item["status"] for item in shop.json("list")] == ["waiting", "ready"]

    desk.close(first)
    assert ran(shop) == [second]


@at(*WITH_BLOCKERS)
def test_a_chain_is_a_mission_that_one_drain_completes(shop, desk):
    first = desk.add()
    second = desk.add(after=[first], priority="high")
    shop.agent(f"{FIX}; echo step >> steps; finish done ok")
    shop.cli("mission", "create", "Two steps", first, second, "--gate", "test $(wc -l < steps) = 2")

    assert ran(shop) == [first, second]
    shop.cli("accept", "m1")
    assert (shop.item(first).status, shop.item(second).status, shop.branches()) == ("done", "done", set())


@at("github")
def test_a_cancellation_is_blocked_while_its_items_cannot_leave_the_queue(shop, desk):
    shop.cli("mission", "create", "Never mind", item_id := desk.add())
    fault = desk.server.fail(lambda request: request.method != "GET", 422, times=1000)
    assert shop.json("mission", "cancel", "m1", exits=10)["state"] == "BLOCKED" and ran(shop) == []
    fault.times = 0
    assert ran(shop) == [] and shop.item(item_id).status == "waiting"
    history = shop.json("mission", "show", "m1")["history"]
    assert [move["state"] for move in history[-4:]] == ["CANCELING", "BLOCKED", "CANCELING", "ABORTED"]


@at(*WITH_BLOCKERS)
def test_a_blocked_item_can_still_be_taken_and_handed_back(desk, tracker):
    item_id = tracker.add(Task(title="Later", project="quiz"), after=[blocker := desk.add()])
    assert [b.id for b in tracker.get(item_id).open_blockers] == [blocker]
    assert tracker.take(tracker.get(item_id))
    assert [item.id for item in tracker.items(Status.ACTIVE) if item.held_by(tracker.worker)] == [item_id]
    tracker.release(item_id, Status.REVIEW)
    assert (tracker.get(item_id).status, tracker.get(item_id).assignee) == ("review", None)


@at()
def test_of_rivals_that_take_one_item_at_most_one_wins(shop, desk):
    if desk.server:
        shop.settings["tracker"]["settle_seconds"] = 0.5
    with shop.worker() as worker, ExitStack() as stack, ThreadPoolExecutor(4) as pool:
        rivals = [stack.enter_context(closing(open_tracker(worker.config, f"w{n}"))) for n in range(4)]
        for _ in range(3):
            item = worker.tracker.get(desk.add())
            takes = {rival.worker: pool.submit(rival.take, item) for rival in rivals}
            winners = [name for name, take in takes.items() if take.result()]
            now = worker.tracker.get(item.id)
            assert winners == ([now.assignee] if now.status is Status.ACTIVE else [])
            assert winners or rivals[0].take(now)  # if all gave way, it is free again


@at()
def test_what_a_person_has_done_is_neither_taken_nor_released_over(desk, tracker):
    seen, held = tracker.get(desk.add()), desk.add()
    assert tracker.take(tracker.get(held))
    desk.close(seen.id), desk.close(held)

    assert not tracker.take(seen)
    tracker.release(held, Status.WAITING)

    assert [tracker.get(item_id).status for item_id in (seen.id, held)] == ["done", "done"]


@at()
def test_an_item_can_be_moved_to_any_status_and_run_from_a_parked_one(desk, tracker):
    item_id = desk.add()
    for status in map(Status, ["review", "done", "waiting", "cancelled", "ready", "inbox"]):
        tracker.move(item_id, status)
        assert tracker.get(item_id).status is status
        if status in (Status.WAITING, Status.INBOX):
            assert tracker.take(tracker.get(item_id))
    tracker.release(item_id, Status.READY)
    assert [item.id for item in tracker.items(Status.READY)] == [item_id]


@at()
def test_a_keyed_comment_is_replaced_and_awkward_text_stays_text(desk, tracker):
    item_id = desk.add()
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
    assert Comment(awkward, "run-1") in item.comments and item.title == "Fix the answer"


@at()
def test_an_added_task_reads_back_whole(desk, tracker):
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


@at()
@pytest.mark.parametrize("item_id", ["9999999", "../projects", "status:pending", "1 OR 1=1"])
def test_an_id_is_never_taken_for_a_query(desk, tracker, item_id):
    desk.add()
    with pytest.raises(UnknownItem):
        tracker.get(item_id)


@at(*OUTSIDE)
@pytest.mark.parametrize("act", ["close", "reassign"])
def test_a_person_who_takes_the_item_away_stops_its_run_and_is_not_written_over(shop, desk, act):
    shop.settings["poll_seconds"] = 0.2
    shop.agent(f"{BREAK}; {WAIT}")
    process = shop.start("run", item_id := desk.add(), "--json")
    eventually((shop.root / "started").exists)

    getattr(desk, act)(item_id)

    record, item = json.loads(shop.wait(process, exits=130).stdout), shop.item(item_id)
    assert shop.read(record["branch"]) == "43"
    assert item.status == "done" if act == "close" else item.assignee == "maintainer"
    assert ran(shop) == []


@at(*OUTSIDE)
def test_criteria_edited_during_a_run_are_flagged(shop, desk):
    shop.agent(f"{FIX}; {WAIT}; finish done ok")
    process = shop.start("run", item_id := desk.add())
    eventually((shop.root / "started").exists)
    desk.rewrite(item_id)
    (shop.root / "go").touch()
    shop.wait(process)
    assert "edited during the run" in shop.item(item_id).comments[0].text


@at("agent-gtd", "github")
def test_a_malformed_item_is_skipped_with_a_reason_and_stops_nothing(shop, desk):
    broken, fine = desk.add_malformed(), desk.add()
    log = shop.cli("work", "--drain").stderr
    assert (
        log.count(f"item {broken} is malformed (title: Input should be a valid string), and is skipped") == 1
    )
    assert shop.item(fine).status == "review"


@at()
def test_the_brief_has_a_task_file_in_the_order_of_its_author_with_its_gate_and_pins(shop, desk):
    stories = "\n\n".join(
        f"## Story {n}\nAs user {n}.\n\n### Acceptance Criteria\n- Holds {n}" for n in (1, 2)
    )
    checks = "**Gate:** `test -s answer.txt`\n\n## Pins\n- `tests/**` (do not touch)"
    (shop.root / "task.md").write_text(f"# Fix the answer\n\n{stories}\n\n{checks}\n")
    item_id = shop.json("add", "--file", "task.md", "--criterion", "Holds 3", "--pin", "docs/")["id"]

    assert ran(shop) == [item_id]

    brief, item = (shop.root / "brief").read_text(), shop.item(item_id)
    assert stories in brief and [brief.count(f"Holds {n}") for n in (1, 2, 3)] == [1, 1, 1]
    assert item.criteria == ("Holds 1", "Holds 2", "Holds 3")
    assert (item.gate, item.pins, item.warnings) == ("test -s answer.txt", ("tests/**", "docs/"), ())
