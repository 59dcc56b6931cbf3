"""What was said and decided about an item, in the terminal."""

from dataclasses import replace

from dispatcher.results.conversation import conversation
from tests.support.app import FIX
from tests.support.scripted_model import bash, finish

LONG = "Say why. " * 200 + "That is all."


def test_each_note_comment_and_decision_is_shown_whole_and_in_order_whatever_the_trackers_clock_says(app):
    app.add(), app.cli("move", "1", "ready", "--note", "Before all.")
    app.run(finish("blocked", "Which cup?"), exits=10)
    app.cli("retry", "1", "--note", "The metric one.")
    app.run(bash(FIX), finish(summary="The fix."))
    app.cli("retry", "1", "--note", "Nearly.", "--comment", f"answer.txt:1:{LONG}")
    app.run(bash("touch why"), finish(summary="The reason."))
    app.cli("accept", "1")

    kinds = ["note", "run", "answer", "decision", "run", "note", "decision", "run", "decision"]
    assert [turn["kind"] for turn in app.json("review", "1")["conversation"]] == kinds
    said = (
        "Before all.",
        "Which cup?",
        "The metric one.",
        "The fix.",
        "Nearly.",
        LONG,
        "on the engine's claim",
    )
    for text in (app.cli("show", "1").stdout, app.cli("review", "1").stdout.partition("THE CONVERSATION")[2]):
        places = [text.index(words) for words in said]
        assert places == sorted(places)

    with app.context() as context:
        runs, decisions = context.ledger.runs.history("1"), context.ledger.decisions.of_item("1")
    for moment in (None, 1):
        comments = [replace(comment, at=moment) for comment in app.item().comments]
        assert [turn.kind for turn in conversation(comments, runs, decisions)] == kinds
