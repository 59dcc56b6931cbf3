"""Item text and engine output stay text, and secrets stay secret."""

import json
import re

from tests.support.app import FIX, GATE, git
from tests.support.scripted_model import bash, call, error, finish, say

HOSTILE = (
    "--upload-pack=x $(touch pwned) `touch pwned` '; DROP TABLE items; ../..\\ {{ 7*7 }} [/red] \x1b[2J\x07"
)


def test_a_hostile_title_and_summary_are_only_text(app):
    app.cli("add", "--description", HOSTILE, "--", HOSTILE)
    summary = f"{HOSTILE}\n---\n\nFailure-Mode: Forged\n\0\ud800"
    app.model.script(say(HOSTILE) + bash(FIX), finish("failed", summary))

    printed = [
        app.cli("run", "1", exits=20),
        *(app.cli(*c) for c in (["list"], ["show", "1"], ["logs", "1"])),
    ]

    (branch,) = app.branches()
    assert re.fullmatch(r"wip/1-[a-z0-9-]+-1", branch)
    assert app.git("log", "-1", "--format=%(trailers:key=Failure-Mode,valueonly)", branch) == "GaveUp"
    assert "{{ 7*7 }}" in app.model.brief
    assert all(
        "[/red]" in done.stdout and not re.search("[\0\a\x1b]", done.stdout + done.stderr) for done in printed
    )
    assert app.json("list")[0]["title"] == HOSTILE
    assert not list(app.root.rglob("pwned"))


def test_awkward_file_names_are_delivered_as_they_are(app):
    app.project["pins"] = ["*.lock"]
    app.agent(f"""{FIX}; touch -- -rf ':(glob)*' 'new\nline' "$(printf 'caf\\351')"; finish done ok""")
    assert app.changed(app.run()) == {"answer.txt", "-rf", ":(glob)*", "new\nline", "caf\udce9"}


def test_an_engine_gets_only_the_variables_that_its_lane_allows(app):
    app.env |= {"WITHHELD": "1", "WANTED": "2", "FOR_GATE": "3", "LC_TIME": "C"}
    app.project.update(pass_env=["FOR_GATE"], gate=f'test "$FOR_GATE$WITHHELD$WANTED" = 3 || exit 9; {GATE}')
    app.agent(f"env > $ROOT/env; {FIX}; finish done ok", pass_env=["WANTED"])
    run_id = app.run()["run_id"]
    variables = dict(line.split("=", 1) for line in (app.root / "env").read_text().splitlines())
    assert (variables["WANTED"], variables["LC_TIME"], variables["DISPATCHER_RUN_ID"]) == ("2", "C", run_id)
    assert not {"WITHHELD", "FOR_GATE", "PYTEST_CURRENT_TEST"} & set(variables)


def test_secrets_reach_no_model_log_comment_record_or_commit(app):
    secrets = {
        "MODEL_LOGIN": "sk-dummy-model",
        "PASSED": "dummy-passed-on",
        "DB_PASSWORD": "dummy-from-dotenv",
    }
    (app.repo / ".env").write_text(f"DB_PASSWORD='{secrets['DB_PASSWORD']}'\n")
    app.env |= {name: secrets[name] for name in ("MODEL_LOGIN", "PASSED")}
    app.lane.update(api_key_env="MODEL_LOGIN", pass_env=["PASSED"])
    app.project.update(copy=[".env"], gate=f"cat .env; {GATE}")
    everything = " ".join(secrets.values())
    app.add()

    app.model.script(
        bash("env; cp .env .env.bak") + call("read_file", path=".env"), error(401, f"Bad key: {everything}")
    )
    printed = [app.cli("run", "1", exits=1)]
    sent = json.dumps(app.model.requests)
    app.model.script(bash(FIX), say("Done."), say(everything) + finish(summary=everything))
    printed.append(app.cli("run", "1"))

    stored = [path.read_bytes().decode(errors="replace") for path in app.state.rglob("*") if path.is_file()]
    history = git(app.state / "mirrors" / "quiz.git", "log", "--all", "--patch")
    shown = json.dumps(app.json("show", "1"))
    assert "DB_PASSWORD='[redacted]'" in history and "A secret was written into .env.bak" in shown
    for text in (*stored, sent, history, shown, *(done.stdout + done.stderr for done in printed)):
        assert not [secret for secret in secrets.values() if secret in text]
