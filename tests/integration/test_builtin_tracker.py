from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from dispatcher.domain.item import Comment, Status, Task
from dispatcher.trackers.contract import UnknownItem


@pytest.fixture
def tracker(shop):
    shop.add()
    with shop.worker() as worker:
        yield worker.tracker


def test_of_many_connections_that_take_an_item_one_wins(shop, tracker):
    with ExitStack() as stack, ThreadPoolExecutor(6) as pool:
        rivals = {f"w{n}": stack.enter_context(shop.worker()).tracker for n in range(6)}
        for _ in range(20):
            item = tracker.get(tracker.add(Task(title="Contested"), ()))
            takes = {name: pool.submit(rival.take, item, name) for name, rival in rivals.items()}
            assert [name for name, take in takes.items() if take.result()] == [tracker.get(item.id).assignee]


def test_an_item_that_a_person_has_moved_is_neither_taken_nor_released(tracker):
    seen = tracker.get("1")
    tracker.move("1", Status.WAITING)
    assert not tracker.take(seen, "me")

    assert tracker.take(tracker.get("1"), "me")
    tracker.release("1", "someone else", Status.REVIEW)
    assert tracker.get("1").status is Status.ACTIVE
    tracker.move("1", Status.DONE)
    tracker.release("1", "me", Status.REVIEW)
    assert tracker.get("1").status is Status.DONE


def test_a_run_has_one_comment_and_a_person_as_many_as_they_like(tracker):
    for comment in (Comment("first", "run"), Comment("hello"), Comment("second", "run"), Comment("hello")):
        tracker.comment("1", comment)
    assert [comment.text for comment in tracker.get("1").comments] == ["second", "hello", "hello"]


def test_an_unknown_blocker_adds_nothing(tracker):
    with pytest.raises(UnknownItem):
        tracker.add(Task(title="Orphan"), ["1", "1 OR 1=1"])
    assert len(tracker.items(*Status)) == 1
