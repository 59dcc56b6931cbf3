"""The weekly review and undo, on each outside tracker."""

from dispatcher.config.search import search_config
from dispatcher.domain import noticed
from dispatcher.domain.item import Comment, Status, Task
from dispatcher.domain.weekly import Choice, Section
from dispatcher.operations import items, notices, undoing, weekly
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


def undone_in_review(session, item_id, choice):
    weekly.undo(session, weekly.decide(session, weekly.look_at(session, item_id), choice, "friday"))


def undone_from_notice(session, item_id, choice):
    shown = weekly.look_at(session, item_id)
    outcome = undoing.undoable(
        session, item_id, lambda: weekly.choose(session, shown, choice, "friday").message
    )
    assert not noticed.is_untouched(items.show(session, item_id).item)
    undoing.undo(session, item_id, notices.notify(session, item_id, outcome).at)


@with_trackers("builtin", "github", "taskwarrior")
def test_what_an_engine_captured_waits_for_a_person_again_after_an_undo(app, driver):
    with app.context() as context:
        item_id = context.tracker.capture(noticed.task_for("Fix paging", "quiz", "1", "run"), ())
        context.tracker.comment(item_id, Comment("Filed.", noticed.FILED))
        filed = context.tracker.get(item_id)
    cases = [(undone_in_review, choice) for choice in (Choice.NEXT, Choice.CLARIFY)]
    cases += [(undone_from_notice, choice) for choice in (Choice.DEFER, Choice.DROP)]

    with open_session(search_config(app.config)) as session:
        for undone, choice in cases:
            undone(session, item_id, choice)

            item = items.show(session, item_id).item
            assert noticed.is_untouched(item) and (set(item.labels), item.defer) == (
                set(filed.labels),
                None,
            ), choice
