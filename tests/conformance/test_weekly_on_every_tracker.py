"""The weekly review, on each outside tracker."""

from dispatcher.config.search import search_config
from dispatcher.domain.item import Status, Task
from dispatcher.domain.weekly import Choice, Section
from dispatcher.operations import items, weekly
from dispatcher.operations.session import open_session
from tests.support.tracker_drivers import OUTSIDE, with_trackers


@with_trackers(*OUTSIDE)
def test_a_decision_that_is_undone_leaves_the_item_on_its_list_with_its_note(app, driver):
    with app.context() as context:
        captured = context.tracker.capture(Task(title="A thought"), ())
        waiting = context.tracker.add(Task(title="Publish"), ())
    with open_session(search_config(app.config)) as session:
        items.move(session, waiting, Status.WAITING, "Ann")

        for item_id, choice in ((captured, Choice.NEXT), (waiting, Choice.DONE)):
            weekly.undo(session, weekly.decide(session, weekly.look_at(session, item_id), choice))

        sections = weekly.weekly(session).sections
    assert [each.item.id for each in sections[Section.INBOX]] == [captured]
    assert [(each.item.id, each.wait.text) for each in sections[Section.WAITING]] == [(waiting, "Ann")]
