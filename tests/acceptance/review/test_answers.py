"""`finish answered`: an item that needs no change."""

from tests.support.app import FIX, WIP
from tests.support.scripted_model import finish


def test_an_answer_waits_in_its_own_group_and_accepting_it_moves_nothing(app):
    before = app.git("rev-parse", "main")
    app.agent('finish answered "It is 41."')
    app.add("What is the answer?")
    app.add("Build on it", after=["1"])

    record = app.json("run", "1", exits=10)

    assert (record["disposition"], record["answered"], record["branch"]) == ("blocked", True, None)
    assert [(row["group"], row["summary"]) for row in app.json("review")] == [("answered", "It is 41.")]
    assert "dispatcher accept 1" in app.comment and "It is 41." in app.cli("review").stdout
    assert app.json("accept", "--verified") == []

    (reply,) = app.json("accept", "1")

    assert (reply["ok"], app.item().status, app.git("rev-parse", "main")) == (True, "done", before)
    assert [run["item_id"] for run in app.json("work", "--drain")] == ["2"]


def test_files_changed_beside_an_answer_are_flagged_kept_and_not_merged(app):
    app.agent(f"{FIX}; finish answered 'Nothing to do.'")
    app.add()
    assert "changes files" in app.json("run", "1", exits=10)["warnings"][0]
    assert WIP in app.cli("accept", "1").stdout
    assert (app.read("main"), app.read(WIP)) == ("41", "42")


def test_an_empty_claim_of_done_is_pointed_to_answered(app):
    record = app.run(finish(), finish("answered", "It was so already."), exits=10)
    assert record["answered"] and "`answered`" in app.model.told[1]


def test_a_question_cannot_be_accepted_as_an_answer(app):
    app.run(finish("blocked", "Which one?"), exits=10)
    assert "no work to accept" in app.cli("accept", "1", exits=2).stderr
