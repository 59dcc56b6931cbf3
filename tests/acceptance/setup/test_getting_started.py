"""A new user's first commands, and their first mistakes."""

import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
import requests

from tests.support.app import FIX, commit, git, repository
from tests.support.scripted_model import bash, finish

PROJECT = Path(__file__).parents[3]


def test_the_demo_runs_from_the_wheel_and_leaves_a_sample_to_look_at(app):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", app.root]
    subprocess.run(build, cwd=PROJECT, check=True, capture_output=True)
    with zipfile.ZipFile(next(app.root.glob("*.whl"))) as wheel:
        wheel.extractall(app.root / "site")
    assert (app.root / "site/dispatcher/test_runners/node_hooks/preload.cjs").is_file()
    app.env["PYTHONPATH"] = str(app.root / "site")  # ahead of the editable install

    done = app.cli("demo", "sample")

    assert "The model is scripted" in done.stderr and "dispatcher web" in done.stdout.splitlines()[-1]
    sample = app.root / "sample"
    runs = [app.json("show", item, cwd=sample)["runs"][0] for item in "2345"]
    assert [
        (r["disposition"], r["failure_mode"], r["claims"]["check_failed"], r["nudges"]) for r in runs
    ] == [
        ("done", None, 1, 0),
        ("done", None, 0, 1),
        ("failed", "FinishDiscipline", 0, 2),
        ("blocked", None, 0, 0),
    ]
    assert len(git(sample / "pantry", "branch", "--list", "dispatch/*", "wip/*").splitlines()) == 4
    assert "not an empty folder" in app.cli("demo", "sample", exits=2).stderr

    address = app.start("web", "--port", "0", cwd=sample).stdout.readline().split()[-1]
    assert "5 to decide" in requests.get(address).text
    app.cli("accept", "--verified", cwd=sample), app.cli("accept", "4", cwd=sample)
    assert [row["group"] for row in app.json("review", cwd=sample)] == ["question"]


def test_init_writes_a_config_that_works_as_it_stands(app):
    commit(app.repo, {"Makefile": "test:\n\tgrep -qx 42 answer.txt\n"})
    app.git("checkout", "--quiet", "-b", "feature")
    here = {"cwd": app.repo}
    app.model.script(bash(FIX), finish())

    app.cli("init", "--base-url", app.model.url, "--model", "scripted", cwd=app.repo / "tests")
    app.cli("add", "Fix the answer", **here)
    if not shutil.which("bwrap"):  # then do as the error says
        assert 'set sandbox = "off"' in app.cli("run", "1", exits=2, **here).stderr
        config = app.repo / "dispatcher.toml"
        rest = re.sub(r"(?m)^(sandbox|home|network) = .*", "", config.read_text())
        config.write_text(f'sandbox = "off"\n{rest}')
    record = app.json("run", "1", **here)

    assert (record["base_branch"], record["receipt"]["output"].splitlines()[0]) == ("main", "$ make test")
    assert app.git("status", "--porcelain", "--ignored") == "?? dispatcher.toml"
    assert "already exists" in app.cli("init", exits=2, **here).stderr


def test_init_names_a_key_that_it_finds_and_never_invents_a_gate(app):
    app.env.update(ANTHROPIC_API_KEY="sk-dummy-key", ANTHROPIC_BASE_URL=app.model.url)
    folder = repository(app.root / "no tests", {"README": ""}, branch="develop")
    assert "none found" in app.cli("init", cwd=folder).stdout

    text = (folder / "dispatcher.toml").read_text()
    config = tomllib.loads(text)
    assert config["lanes"]["claude"]["api_key_env"] == "ANTHROPIC_API_KEY" and "sk-dummy" not in text
    assert config["projects"]["no-tests"]["base"] == "develop"
    assert "project no-tests has no gate" in app.cli("work", "--drain", cwd=folder).stderr


def test_init_outside_a_repository_says_so(app):
    assert "not in a git repository" in app.cli("init", cwd=app.root / "home", exits=2).stderr


def test_the_config_is_found_by_flag_then_variable_then_folder(app):
    app.add()
    elsewhere = {"cwd": app.root / "home"}
    assert "dispatcher init" in app.cli("list", exits=2, **elsewhere).stderr

    own = app.root / "home" / ".config" / "dispatcher" / "dispatcher.toml"
    own.parent.mkdir(parents=True)
    own.write_text("")
    assert app.json("list", **elsewhere) == []
    app.env["DISPATCHER_CONFIG"] = str(app.config)
    assert len(app.json("list", **elsewhere)) == 1
    assert app.json("list", "--config", str(own)) == app.json("--config", str(own), "list") == []


def test_a_task_comes_from_a_markdown_file_or_stdin(app):
    task = (
        "# Fix paging\n\nIt skips one.\n\n## Acceptance criteria\n- [ ] No gaps\n\n## Gate\n`make paging`\n"
    )
    (app.root / "task.md").write_text("\ufeff" + task, newline="\r\n")

    app.cli("add", "--file", "task.md", "--criterion", "No repeats")
    app.cli("add", "-", stdin=task)

    first, second = app.json("show", "1")["item"], app.item("2")
    assert (first["title"], first["description"], first["gate"]) == (
        "Fix paging",
        "It skips one.",
        "make paging",
    )
    assert first["criteria"] == ["No gaps", "No repeats"]
    assert (second.title, second.criteria) == ("Fix paging", ("No gaps",))


@pytest.mark.parametrize(
    ("table", "change", "command", "words"),
    [
        ("project", {"gate_timeout": 5}, ["list"], ["projects.quiz.gate_timeout", "gate_timeout_seconds?"]),
        ("project", {"repo": "nowhere"}, ["run", "1"], ["projects.quiz.repo", "does not exist"]),
        ("project", {"repo": "file:///nowhere"}, ["run", "1"], ["projects.quiz.repo", "cannot read"]),
        ("project", {"base": "mian"}, ["work", "--drain"], ["projects.quiz.base", "main?"]),
        ("project", {"copy": [".env"]}, ["run", "1"], ["projects.quiz.copy", ".env does not exist"]),
        ("project", {"copy": ["tests"]}, ["run", "1"], ["projects.quiz.copy", "holds tracked files"]),
        ("lane", {}, ["add", "Task", "--pin", "!"], ["pins:", ".gitignore"]),
        ("lane", {"api_key_env": "UNSET_LOGIN"}, ["work"], ["lanes.local", "UNSET_LOGIN, which is not set"]),
        ("lane", {}, ["run", "1", "--lane", "locl"], ["unknown lane 'locl'", "local?"]),
        ("lane", {}, ["add", "Task", "--lane", "cloud"], ["unknown lane 'cloud'", "Choose from: local"]),
        ("lane", {}, ["add", "Task", "--after", "9"], ["no item '9'"]),
        ("lane", {}, ["add", "Task", "--gate", ""], ["--gate is empty"]),
        ("lane", {}, ["add", " "], ["needs a title"]),
        ("settings", {"tracker": {"kind": "jira"}}, ["list"], ["tracker.kind", "builtin"]),
        (
            "settings",
            {"lanes": {"mine": {"engine": "command", "command": ["no-such-agent"]}}},
            ["run", "1"],
            ["lanes.mine", "'no-such-agent' is not an executable"],
        ),
    ],
)
def test_a_mistake_exits_2_with_one_message_and_changes_nothing(app, table, change, command, words):
    app.add()
    with app.context() as context:
        getattr(app, table).update(change)

        message = app.cli(*command, exits=2).stderr

        assert all(message.count(word) == 1 for word in words), message
        assert [item.id for item in context.tracker.items("ready")] == ["1"]
        assert context.ledger.runs.history("1") == []
