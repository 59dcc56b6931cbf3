"""From a project with no gate to an approved `setup` and gate."""

import os
import signal
import sys
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.app import commit, eventually
from tests.support.clarifying import brief, editor, write
from tests.support.front_ends import open_front_end
from tests.support.scripted_model import CHECKS, bash, finish

TESTS = f"{sys.executable} -m unittest discover -s tests"
SETUP = "mkdir build && echo 42 > build/answer"
GOOD = f'setup = "{SETUP}"\ngate = "{TESTS}"\nenv = {{ PYTHONPATH = "src" }}'
TEST = """import unittest, quiz
class Quiz(unittest.TestCase):
    def test_answer(self):
        self.assertEqual(quiz.answer(), 42)
"""


@pytest.fixture(autouse=True)
def project_with_no_gate(app):
    code = "def answer():\n    with open('build/answer') as file:\n        return int(file.read())\n"
    commit(app.repo, {"src/quiz.py": code, "tests/test_quiz.py": TEST, ".gitignore": "build\n"})
    app.project["gate"] = ""
    app.out.mkdir()


def draft(settings=GOOD):
    return write('"$DISPATCHER_PROPOSAL"', settings)


def engine(app, script, **settings):
    """It runs the script, and gives up if it is refused."""
    told = 'grep -q "was refused" "$DISPATCHER_BRIEF"'
    keep = 'cat "$DISPATCHER_BRIEF" > "$ROOT/out/brief"'
    app.agent(f"{keep}\nif {told}; then finish failed Sorry.; else\n{script}\nfi", **settings)


def proposing(app, settings=GOOD):
    engine(app, f"{draft(settings)}finish done Found.")


def leave_config_alone(app):
    app.save()
    app.save = lambda: None


def written(app):
    return tomllib.loads(app.config.read_text())["projects"]["quiz"]


def at_terminal(app, answers, *arguments, exits=0):
    ours, theirs = os.openpty()
    os.write(ours, answers)
    app.cli(*arguments, stdout=theirs, preexec_fn=lambda: os.dup2(theirs, 0), exits=exits)
    shown = os.read(ours, 100_000).decode()
    os.close(ours), os.close(theirs)
    return shown


def test_a_model_is_told_why_a_draft_fails_and_what_is_approved_then_judges_work(app):
    app.project["setup"] = "exit 7"
    app.model.script(bash(f"{SETUP}\n" + draft('gate = "true"')), CHECKS, bash(draft()), finish())
    leave_config_alone(app)
    app.add()
    assert "`dispatcher find-setup --project quiz`" in app.cli("run", "1", exits=2).stderr

    shown = app.cli("find-setup", "--note", "make test failed").stdout

    assert "setup: exit 7" in app.model.brief and "make test failed" in app.model.brief
    assert "acceptance tests" not in app.model.requests[0]["messages"][0]["content"]
    assert "still passes when the code is broken" in app.model.results[1]
    assert f'gate = "{TESTS}"' in shown and "1 test passed, and the gate fails when" in shown
    assert "The sandbox is off" in shown and "ignores" not in shown
    assert written(app)["gate"] == "" and app.branches() == set()
    assert "approve 2" in app.cli("accept", "2", exits=2).stderr
    app.cli("accept", "--verified")
    assert written(app)["gate"] == ""

    assert 'setup = "exit 7"' in app.cli("approve", "2").stdout

    assert written(app) == {"repo": "repo", "setup_inputs": [], **tomllib.loads(GOOD)}
    assert app.item("2").status == "done" and app.json("review") == []
    record = app.run(bash("echo '# tidied' >> src/quiz.py"), finish())
    assert record["disposition"] == "done" and TESTS in app.model.brief


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("", "there is no proposal. Write it in .dispatcher-setup.toml"),
        (draft("gate = pytest"), "is not valid TOML"),
        (draft(f"setup = '{sys.executable} src/quiz.py'\ngate = 'true'"), "does not test this checkout"),
        (
            draft(
                GOOD.replace(SETUP, f"{SETUP} && git show main:src/quiz.py > build/quiz.py").replace(
                    '"src"', '"build"'
                )
            ),
            "still passes when the code is broken",
        ),
        (f"{SETUP}\n" + draft(GOOD.replace(SETUP, "")), "FileNotFoundError"),
        (
            "echo 'answer = lambda: 42' > src/quiz.py\n" + draft(GOOD.replace(SETUP, "")),
            "changes to src/quiz.py",
        ),
        (draft(GOOD.replace(SETUP, "echo no compiler; exit 3")), "no compiler"),
    ],
    ids=["none", "malformed", "true", "installed copy", "own install", "own edit", "broken setup"],
)
def test_unsound_settings_are_refused_and_the_engine_is_told_why(app, script, said):
    engine(app, f"{script}finish done Found.")

    record = app.json("find-setup", exits=20)

    assert said in brief(app) and (record["claims"]["accepted"], record["proposal"]) == (0, None)
    assert "no proposal" in app.cli("approve", "1", exits=2).stderr and written(app)["gate"] == ""


def test_a_gate_that_gives_no_outcomes_passes_if_it_depends_on_the_code(app):
    proposing(app, f"gate = '{sys.executable} src/quiz.py'")

    assert "No test's outcome could be read" in app.cli("find-setup").stdout


def test_the_trial_starts_in_the_projects_workdir(app):
    commit(app.repo, {"api/main.py": "print(42)\n"})
    app.project["workdir"] = "api"
    proposing(app, f"gate = '{sys.executable} main.py'")

    assert "fails when the code is broken" in app.cli("find-setup").stdout and "in `api`" in brief(app)


def test_the_engines_commands_get_their_variables_and_fill_no_cache(app):
    app.sandboxed()
    fill = 'mkdir -p $UV_CACHE_DIR && touch $UV_CACHE_DIR/planted && test "$WORD" = "a b"'
    settings = GOOD.replace(f'"{SETUP}"', f"'{SETUP} && {fill}'").replace(" }", ', WORD = "a b" }')
    proposing(app, f"{settings}\nsetup_inputs = ['src']")

    record = app.json("find-setup")

    assert record["warnings"] == [] and not list(app.state.rglob("planted"))


@pytest.fixture
def downloads():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.count += 1
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"42")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.count = 0
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_host_is_reached_only_once_the_maintainer_has_allowed_it(app, downloads):
    app.sandboxed()
    host = f"127.0.0.1:{downloads.server_port}"
    fetch = f"import urllib.request as u; u.urlretrieve('http://{host}', 'build/answer')"
    setup = f'mkdir build && {sys.executable} -c "{fetch}"'
    settings = GOOD.replace(f'"{SETUP}"', f"'''{setup}'''") + f'\nnetwork = ["{host}"]'
    is_allowed = f'grep -q "trial can reach {host}" "$DISPATCHER_BRIEF"'
    engine(app, f"{draft(settings)}if {is_allowed}; then finish done Found.; else finish blocked Host.; fi")
    leave_config_alone(app)

    shown = at_terminal(app, b"\n", "find-setup", exits=10)
    assert f"It asks to reach {host}" in shown and downloads.count == 0 and "network" not in written(app)

    at_terminal(app, b"y\ny\n", "find-setup")
    assert (written(app)["network"], written(app)["setup"]) == ([host], setup) and downloads.count
    assert [item["id"] for item in app.json("list", "--status", "done")] == ["1"]


def test_approving_allows_no_host(app):
    app.sandboxed()
    proposing(app, f'{GOOD}\nnetwork = ["downloads.invalid"]')
    leave_config_alone(app)

    assert "approving allows no host" in at_terminal(app, b"y\n", "find-setup")
    assert written(app)["gate"] == TESTS and "network" not in written(app)


def test_it_is_sent_back_like_a_proposal_and_never_approved_unseen_or_by_an_agent(app):
    app.sandboxed()
    app.settings["clarify"] = "auto"
    proposing(app)
    leave_config_alone(app)
    app.cli("find-setup")

    app.cli("retry", "1", "--note", "Lint too.")
    app.cli("work", "--drain")

    assert "Lint too." in brief(app) and "has been sent back" in brief(app)
    assert "changed since you looked" in app.cli("approve", "1", exits=20).stderr
    with open_front_end("mcp", app) as agent:
        assert "Only the maintainer" in agent.ask("approve", "1").text
        assert not agent.retitle_proposal("1", "Other").ok
    assert written(app)["gate"] == ""
    with open_front_end("page", app) as page:
        assert TESTS in page.result("1") and "fails when the code is broken" in page.result("1")
        assert SETUP in page.get("/items/1?edit=.dispatcher-setup.toml").text.replace("&amp;", "&").replace(
            "&gt;", ">"
        )
        assert page.ask("approve", "1").ok
        assert page.get("/items/1").ok
    assert written(app)["gate"] == TESTS


def test_an_edit_is_put_to_the_trial_and_a_discarded_item_is_not_used_again(app):
    proposing(app)
    app.cli("find-setup")
    editor(app, """echo 'gate = "true"' > "$1" """)
    app.cli("edit", "1")

    assert 'gate = "true"' in app.cli("review", "1").stdout
    assert "does not test this checkout" in app.cli("approve", "1", exits=20).stderr
    assert "asks for a `setup`" in app.cli("run", "1", exits=2).stderr
    app.cli("discard", "1")
    assert app.json("find-setup")["item_id"] == "2" and written(app)["gate"] == ""


def test_a_killed_run_keeps_its_draft_and_one_that_is_never_claimed_has_to_be_shown(app):
    engine(app, f'{draft()}touch "$ROOT/out/ready"; sleep 60')
    worker = app.start("find-setup")
    eventually((app.out / "ready").exists)
    worker.send_signal(signal.SIGKILL)
    app.wait(worker, exits=-signal.SIGKILL)
    engine(app, "true", max_nudges=0)

    (record,) = [each for each in app.json("work", "--drain") if each["disposition"] == "failed"]

    assert (record["item_id"], record["failure_mode"]) == ("1", "FinishDiscipline")
    assert "has not been shown" in app.cli("approve", "1", exits=20).stderr
    assert "never said that it had finished" in app.cli("review", "1").stdout
    app.cli("approve", "1")
    assert written(app)["gate"] == TESTS


def test_doctor_says_what_to_do_about_a_project_with_no_gate(app):
    assert "dispatcher find-setup --project quiz" in app.cli("doctor", exits=1).stdout
