"""`finish answered`: an item that needs no change."""

from tests.scripted_model import finish
from tests.shop import FIX, WIP


def test_an_answer_waits_in_its_own_group_and_accepting_it_moves_nothing(shop):
    before = shop.git("rev-parse", "main")
    shop.agent('finish answered "It is 41."')
    shop.add("What is the answer?")
    shop.add("Build on it", after=["1"])

    record = shop.json("run", "1", exits=10)

    assert (record["disposition"], record["answered"], record["branch"]) == ("blocked", True, None)
    assert [(row["group"], row["summary"]) for row in shop.json("review")] == [("answered", "It is 41.")]
    assert "dispatcher accept 1" in shop.comment and "It is 41." in shop.cli("review").stdout
    assert shop.json("accept", "--verified") == []

    (reply,) = shop.json("accept", "1")

    assert (reply["ok"], shop.item().status, shop.git("rev-parse", "main")) == (True, "done", before)
    assert [run["item_id"] for run in shop.json("work", "--drain")] == ["2"]


def test_files_changed_beside_an_answer_are_flagged_kept_and_not_merged(shop):
    shop.agent(f"{FIX}; finish answered 'Nothing to do.'")
    shop.add()
    assert "changes files" in shop.json("run", "1", exits=10)["warnings"][0]
    assert WIP in shop.cli("accept", "1").stdout
    assert (shop.read("main"), shop.read(WIP)) == ("41", "42")


def test_an_empty_claim_of_done_is_pointed_to_answered(shop):
    record = shop.run(finish(), finish("answered", "It was so already."), exits=10)
    assert record["answered"] and "`answered`" in shop.model.told[1]


def test_a_question_cannot_be_accepted_as_an_answer(shop):
    shop.run(finish("blocked", "Which one?"), exits=10)
    assert "no work to accept" in shop.cli("accept", "1", exits=2).stderr
