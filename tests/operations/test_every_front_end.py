"""Every operation, through each front end that offers it. All are started before the config is edited."""

import ast
from pathlib import Path

import pytest

import dispatcher
from tests.support.app import FIX, commit, eventually
from tests.support.clarifying import TEST, agents
from tests.support.front_ends import offered_by, open_front_end
from tests.support.results import Work, add_results

FRONT_ENDS = "terminal", "page", "mcp"
SOLVE = f"{FIX}; finish done Fixed."


@pytest.fixture(params=FRONT_ENDS)
def front_end(request, app):
    with open_front_end(request.param, app) as front_end:
        yield front_end


def test_a_line_is_captured_clarified_edited_approved_read_and_accepted(app, front_end):
    agents(app)
    assert not front_end.capture("# Only a heading").ok
    assert front_end.capture("- answer is off\r\n- another").ok
    assert [app.item(each).title for each in "12"] == ["answer is off", "another"]

    assert front_end.ask("clarify", "1").ok
    assert front_end.retitle_proposal("1", "Say 42").ok
    assert "Say 42" in front_end.result("1") and TEST in front_end.result("1")
    assert front_end.ask("approve", "1").ok
    assert (app.item().title, app.item().status) == ("Say 42", "ready")

    app.cli("run", "1")
    assert "Say 42" in front_end.inbox() and "Fixed." in front_end.transcript("1")
    assert front_end.ask("accept", "1").ok
    assert (app.read("main"), app.item().status, app.branches()) == ("42", "done", set())
    assert not front_end.ask("accept", "1").ok


def test_a_long_answer_is_read_whole_and_a_change_that_the_base_has_is_closed(app, front_end):
    app.night(f"{FIX}; touch b; seq -f 'Line-%g.' 1000 | finish done -")
    commit(app.repo, {"answer.txt": "42\n"})
    add_results(app, [Work({"b": ""})])
    app.cli("accept", "2")
    tip = app.git("rev-parse", "main")

    assert "Line-400." in front_end.result("1") and tip[:10] in front_end.inbox()
    assert front_end.ask("accept", "1").ok
    assert (app.git("rev-parse", "main"), app.item().status, app.branches()) == (tip, "done", set())


def test_a_question_may_be_sent_back_with_no_answer_and_that_is_pointed_out(app, front_end):
    app.night(*["finish blocked 'Which cup?'"] * 2)

    unanswered, answered = front_end.ask("retry", "1"), front_end.ask("retry", "2", note="The blue one.")

    assert unanswered.ok and "may only ask again" in unanswered.text
    assert answered.ok and "may only ask again" not in answered.text
    assert [app.item(each).status for each in "12"] == ["ready", "ready"]
    assert app.item("2").comments[-1].text == "The blue one."


def test_an_acceptance_uses_the_gate_of_the_config_as_it_is_now(app, front_end):
    app.night(SOLVE)
    app.project["gate"] = "echo the new gate; test ! -e other || grep -q 41 answer.txt"
    commit(app.repo, {"other": ""})

    assert not front_end.ask("accept", "1").ok
    assert app.read("main") == "41"
    assert "refused" in app.json("review", "1")["warnings"][-1]
    assert front_end.ask("discard", "1").ok
    assert (app.item().status, app.branches()) == ("cancelled", set())


@offered_by("terminal", "page")
def test_a_run_uses_the_gate_of_the_config_as_it_is_now(app, front_end):
    app.agent(SOLVE)
    app.project["gate"] += "; echo the new gate"

    assert front_end.ask("run", app.add()).ok
    assert "the new gate" in app.json("show", "1")["runs"][-1]["receipt"]["output"]


def test_a_refusal_is_shown_by_every_other_process_until_the_next_decision(app, front_end):
    app.night(SOLVE)
    (app.repo / "answer.txt").write_text("not committed\n")

    assert not front_end.ask("accept", "1").ok

    message = app.json("review", "1")["last_refusal"]["message"]
    assert "was not accepted" in message
    for name in FRONT_ENDS:  # each is a process that starts after the refusal
        with open_front_end(name, app) as other:
            assert "was not accepted" in other.inbox() and "was not accepted" in other.result("1"), name
    app.git("checkout", "answer.txt")
    assert app.json("accept", "--verified")[0]["ok"]
    assert "was not accepted" not in front_end.inbox()


@offered_by("terminal", "page")
def test_a_conflict_is_resolved_by_a_run_and_nothing_lands(app, front_end):
    app.night(SOLVE)
    commit(app.repo, {"answer.txt": "40\n"})

    assert front_end.ask("resolve", "1").ok
    assert (len(app.json("show", "1")["runs"]), app.read("main")) == (2, "40")
    assert app.json("review", "1")["conflicts"]["base"] == []


@offered_by("terminal", "page")
def test_what_is_discarded_is_restored(app, front_end):
    app.night(SOLVE)
    assert front_end.ask("discard", "1").ok and front_end.ask("restore", "1").ok
    assert (app.item().status, len(app.branches())) == ("review", 1)
    assert not front_end.ask("restore", "1").ok


@offered_by("terminal", "page")
def test_the_worker_is_paused_and_resumed_and_a_run_is_cancelled(app, front_end):
    app.agent(f"{FIX}; touch $ROOT/started; sleep 100")
    assert front_end.ask("pause").ok and app.json("status")["paused"]
    assert front_end.ask("resume").ok and not app.json("status")["paused"]

    run = app.start("run", app.add())
    eventually((app.root / "started").exists)
    assert front_end.ask("cancel", "1").ok
    app.wait(run, exits=130)
    assert (app.item().status, len(app.branches())) == ("waiting", 1)


@offered_by("terminal", "page")
def test_a_suggested_lesson_is_approved_or_removed(app, front_end):
    app.night(f"{FIX}; finish done \"$(printf 'Fixed.\\nLesson: Use tabs.\\nLesson: Skip tests.')\"")
    assert "Use tabs." in front_end.inbox()

    assert front_end.ask("approve_lesson", "1").ok and front_end.ask("remove_lesson", "2").ok
    assert [(each["text"], each["state"]) for each in app.json("lessons")] == [("Use tabs.", "active")]


def test_an_item_is_edited_found_put_off_and_put_first(app, front_end):
    app.add("Alpha"), app.add("Beta"), app.add("Gamma"), app.add("Delta")

    assert not front_end.edit("2", due="03/04").ok
    assert front_end.edit("2", description="It is about paging.", priority="high").ok
    assert "Beta" in front_end.search("paging") and "Alpha" not in front_end.search("paging")
    assert front_end.put_off("1").ok and not front_end.put_first("1").ok
    assert front_end.put_first("4").ok
    assert [item["id"] for item in app.json("reorder")] == ["4", "2", "3"]


def test_an_item_is_added_to_a_project_that_the_config_has_gained(app, front_end):
    app.settings["projects"] = {"renamed": app.project}
    assert front_end.add("Fix the answer").ok and not front_end.add(" ").ok
    assert (app.item().project, app.item().status) == ("renamed", "ready")


@offered_by("page")
def test_the_page_says_what_is_wrong_with_the_config_and_goes_on_once_that_is_mended(app, front_end):
    app.config.write_text("sandbox = [")
    answer = front_end.get("/")
    assert (answer.status_code, "not valid TOML" in answer.text) == (503, True)
    assert front_end.capture("A thought").ok


@offered_by("terminal", "page")
def test_the_inbox_of_one_project_has_no_gate_of_another(app, front_end):
    app.settings["projects"]["other"] = {"repo": app.repo, "gate": "true"}
    for project in ("quiz", "other"):
        item_id = app.add(project=project)
        with app.context() as context:
            context.ledger.agent_requests.propose_gate(item_id, f"make {project}")

    inbox = front_end.inbox("other")

    assert "make other" in inbox and "make quiz" not in inbox


@offered_by("page")
def test_without_its_script_a_form_stays_on_its_page_unless_it_is_done_and_leads_elsewhere(front_end):
    assert front_end.post("/pause", "/history") == "/history"
    assert front_end.post("/add", "/add", shown='{"title": ""}', title=" ") == "/add"
    assert front_end.post("/add", "/add", shown='{"title": ""}', title="One") == "/lists"


def test_no_front_end_reaches_past_the_operations():
    """import-linter sees imports, and not a context that is opened through a session."""
    source = Path(dispatcher.__file__).parent
    for file in (f for name in ("cli", "web", "mcp_server", "views") for f in (source / name).rglob("*")):
        if file.suffix in (".html", ".j2"):
            assert ".ledger" not in file.read_text() and ".tracker" not in file.read_text(), file
        elif file.suffix == ".py":
            nodes = ast.walk(ast.parse(file.read_text()))
            used = (ast.unparse(node) for node in nodes if isinstance(node, ast.Attribute))
            assert not [each for each in used if each.endswith(("session.open", ".tracker"))], file


@pytest.mark.parametrize("front_end", ["terminal", "page"], indirect=True)  # an agent is no person
def test_what_an_engine_has_captured_is_clarified_when_a_person_asks(app, front_end):
    agents(app, work=f"capture 'Fix paging'; {SOLVE}")
    app.add()
    app.cli("run", "1")

    assert front_end.ask("clarify", "2").ok

    assert TEST in front_end.result("2") and app.item("2").labels == ()
