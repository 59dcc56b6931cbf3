"""A result whose change the base has gained by other means."""

import pytest

from tests.support.app import FIX, commit
from tests.support.results import Work, add_results

SAME = {"notes.txt": "one\ntwo\n"}


@pytest.fixture(autouse=True)
def green(app):
    app.project["gate"] = "true"


def accepted_with_no_commit(app, item_id):
    """Accept an item, and return its decision."""
    tip = app.git("rev-parse", "main")
    assert "Nothing was merged" in app.cli("accept", item_id).stdout
    assert (app.git("rev-parse", "main"), app.item(item_id).status) == (tip, "done")
    return app.json("show", item_id)["decisions"][-1]


def test_it_says_so_and_is_closed_though_the_base_has_changed_those_lines_again(app):
    _, twin = add_results(app, [Work(SAME), Work(SAME)])
    add_results(app, [Work({"above.txt": "1"}, on=twin)])
    app.cli("accept", "1")
    gained = app.git("rev-parse", "main")
    commit(app.repo, {"notes.txt": "one\ntwo and three\n"})

    row, above = app.json("review")
    assert (row["in_base_since"], row["conflicts"]["base"], above["in_base_since"]) == (gained, [], None)
    assert f"main already has this change, since {gained[:10]}" in app.cli("review").stdout
    assert accepted_with_no_commit(app, "2")["in_base_since"] == gained
    assert "Nothing was merged" in app.item("2").comments[-1].text

    app.cli("accept", "3")
    assert (app.read("main", "notes.txt"), app.read("main", "above.txt")) == ("one\ntwo and three", "1")
    assert app.branches() == set()


def test_of_two_alike_in_one_batch_the_second_is_recorded_as_merging_nothing(app):
    add_results(app, [Work(SAME), Work(SAME)])
    app.cli("accept", "1", "2")
    since = [app.json("show", each)["decisions"][0]["in_base_since"] for each in "12"]
    assert since == [None, app.git("rev-parse", "main")]


def test_unfinished_work_is_closed_on_the_maintainers_claim(app):
    app.night(f"{FIX}; finish blocked Which?")
    commit(app.repo, {"answer.txt": "42\n", "other.txt": "1"})
    assert "If that finishes the item" in app.cli("review").stdout
    assert accepted_with_no_commit(app, "1")["claimant"] == "maintainer"
    assert (app.json("show", "1")["runs"][0]["disposition"], app.branches()) == ("blocked", set())


def test_a_part_of_the_change_or_a_reverted_one_does_not_count(app):
    (_, _, fixed_up) = add_results(app, [Work({**SAME, "more.txt": "1"}), Work({"b": "1"}), Work({"c": "1"})])
    app.git("switch", "--quiet", f"dispatch/{fixed_up.item_id}-change")
    commit(app.repo, {"c": "mine"})
    app.git("switch", "--quiet", "main")
    commit(app.repo, {**SAME, "c": "1"})
    commit(app.repo, {"b": "1"})
    app.git("revert", "--no-edit", "HEAD")

    assert [row["in_base_since"] for row in app.json("review")] == [None, None, None]
    assert "reverted" in app.cli("accept", "2", exits=20).stderr
    app.cli("accept", "1")
    assert app.read("main", "more.txt") == "1"
