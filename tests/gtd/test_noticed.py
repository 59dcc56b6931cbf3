"""What an engine captures becomes an inbox item, once, which costs nothing until a person touches it."""

import pytest

from dispatcher.domain import noticed
from dispatcher.domain.item import Status
from tests.support.app import FIX, eventually
from tests.support.clarifying import agents
from tests.support.mcp_client import connected
from tests.support.scripted_model import bash, call, finish

NOTICE = f"capture 'Fix paging'; {FIX}; finish done ok"


def titles(app):
    with app.context() as context:
        return [item.title for item in context.tracker.items(Status.INBOX)]


@pytest.fixture
def held(app):
    """Item 2 is captured by a run of item 1, in a project whose inbox is clarified."""
    app.settings["clarify"] = "propose"
    agents(app, work=NOTICE)
    app.add()
    assert [run["item_id"] for run in app.json("work", "--drain")] == ["1"]


def test_a_few_are_captured_each_once_and_the_engine_is_told_of_each_refusal(app):
    texts = "Fix paging\nIt skips a row.", "fix PAGING!", "...", "Two", "Three", "Four"

    record = app.run(*(call("capture", text=text) for text in texts), bash(FIX), finish())

    told = app.model.results
    assert [each.startswith("Captured") for each in told[:6]] == [True, False, False, True, True, False]
    assert "already" in told[1] and "only 3" in told[5]
    assert [each["item_id"] for each in record["captured"]] == ["2", "3", "4"]
    item = app.item("2")
    assert (item.title, item.status, item.project) == ("Fix paging", "inbox", "quiz")
    assert f"item 1, in run {record['run_id']}" in item.description and "It skips a row." in item.description
    assert "Captured as item 2" in app.comment and "Captured as item 2" in app.cli("review", "1").stdout
    assert app.json("list")[1]["captured_by"] == {"item_id": "1", "run_id": record["run_id"]}
    for command in ("list", "review"):
        assert f"{record['run_id']} of item 1" in app.cli(command).stdout


def test_secrets_and_this_machines_paths_are_taken_out(app):
    app.agent('capture "$PWD/a.py leaks $API_TOKEN to $HOME/log"; finish failed no', pass_env=["API_TOKEN"])
    app.env["API_TOKEN"] = "hunter2-hunter2-hunter2"
    app.add()

    app.cli("run", "1", exits=20)

    item = app.item("2")
    assert item.title.startswith("a.py leaks") and item.title.endswith("to ~/log")
    assert "hunter2" not in item.description and str(app.root) not in item.description


def test_none_is_captured_again_once_it_is_renamed_or_a_person_has_added_it(app):
    app.agent(
        'cp "$DISPATCHER_BRIEF" $ROOT/brief; capture "Fix paging" || touch $ROOT/refused; '
        f"capture 'mend sorting.'; {FIX}; finish done ok"
    )
    app.add()
    app.add("Mend sorting")
    first = app.json("run", "1")
    app.cli("edit", "3", "--title", "Other words", "--description", "None.")
    app.cli("move", "3", "cancelled")

    app.cli("run", "2")

    assert [each["item_id"] for each in first["captured"]] == ["3", None]
    assert titles(app) == [] and (app.root / "refused").exists()
    assert "    Fix paging" in (app.root / "brief").read_text()


def test_it_outlives_a_killed_worker(app):
    app.agent("capture 'Fix paging' && touch $ROOT/captured && sleep 600")
    app.add()
    worker = app.start("run", "1")
    eventually((app.root / "captured").exists)
    worker.kill()
    worker.communicate()

    app.agent(NOTICE)
    app.cli("work", "--drain")

    assert titles(app) == ["Fix paging"]
    assert app.json("show", "1")["runs"][0]["captured"][0]["item_id"] == "2"


def test_a_clarify_run_captures_nothing(app):
    app.agent('capture "The held-back test wants 42" > $ROOT/told; finish blocked why')
    app.cli("capture", "answer is off")

    app.cli("clarify", "1", exits=10)

    assert titles(app) == ["answer is off"] and "Not captured" in (app.root / "told").read_text()


def test_no_agent_can_set_it_going_even_one_that_may_decide(app, held):
    calls = {"edit": {"labels": []}, "move": {"status": "ready"}}
    with connected(app, "--allow-decisions") as ask:
        for tool in ("edit", "move", "clarify", "retry", "approve", "discard"):
            assert "no person has touched" in ask(tool, item="2", fails=True, **calls.get(tool, {}))

    worker = app.cli("work", "--drain", "--json")

    assert worker.stdout.strip() == "[]" and "item 2" not in worker.stderr
    assert noticed.is_untouched(app.item("2"))


@pytest.mark.parametrize(
    "command", [("clarify", "2"), ("run", "2"), ("move", "2", "ready"), ("edit", "2", "--priority", "high")]
)
def test_a_persons_touch_sets_it_going(app, held, command):
    app.cli(*command)
    app.cli("work", "--drain")

    shown = app.json("show", "2")
    assert (len(shown["runs"]), shown["item"]["labels"]) == (1, [])


def test_a_mission_does_not_set_it_going(app, held):
    app.cli("mission", "create", "Paging", "2")

    assert app.json("work", "--drain") == []
    assert noticed.is_untouched(app.item("2"))


def test_it_outlives_a_cancelled_run(app):
    app.agent("capture 'Fix paging' && touch $ROOT/captured && sleep 600")
    app.add()
    run = app.start("run", "1")
    eventually((app.root / "captured").exists)

    run.terminate()

    app.wait(run, exits=130)
    assert titles(app) == ["Fix paging"]
