"""`reorder`, with every tracker."""

from tests.support.app import FIX
from tests.support.tracker_drivers import with_trackers


def order(app, *arguments):
    return "".join(item["title"] for item in app.json("reorder", *arguments))


@with_trackers()
def test_the_worker_takes_items_in_the_order_that_was_given(app, driver):
    app.agent(f"{FIX}; finish done Fixed.")
    first, second = app.add("a"), app.add("b")

    assert order(app, second) == "ba"
    assert [record["item_id"] for record in app.json("work", "--drain")] == [second, first]


def test_items_go_where_they_are_told_and_a_wrong_request_changes_nothing(app):
    for title in "abcde":
        app.add(title)
    app.cli("move", "5", "someday")

    assert order(app, "4", "3") == "dcab"
    assert order(app, "4", "--last") == "cabd"
    assert order(app, "3", "--after", "1") == "acbd"
    assert order(app, "4", "--before", "3") == "adcb"
    for wrong in (["1", "5"], ["9"], ["1", "--after", "1"], ["1", "--last", "--after", "2"], ["--last"]):
        app.cli("reorder", *wrong, exits=2)
    app.cli("add", "f"), app.cli("add", "g", "--priority", "urgent")
    assert order(app) == "gadcbf"
