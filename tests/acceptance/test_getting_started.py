"""A new user's first commands, and their first mistakes."""

import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
import requests

from tests.scripted_model import bash, finish
from tests.shop import FIX, commit, git, repository

PROJECT = Path(__file__).parents[2]


def test_the_demo_runs_from_the_wheel_and_leaves_a_sample_to_look_at(shop):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", shop.root]
    subprocess.run(build, cwd=PROJECT, check=True, capture_output=True)
    with zipfile.ZipFile(next(shop.root.glob("*.whl"))) as wheel:
        wheel.extractall(shop.root / "site")
    shop.env["PYTHONPATH"] = str(shop.root / "site")  # ahead of the editable install

    done = shop.cli("demo", "sample")

    assert "The model is scripted" in done.stderr and "dispatcher web" in done.stdout.splitlines()[-1]
    sample = shop.root / "sample"
    runs = [shop.json("show", item, cwd=sample)["runs"][0] for item in "2345"]
    assert [
        (r["disposition"], r["failure_mode"], r["claims"]["check_failed"], r["nudges"]) for r in runs
    ] == [
        ("done", None, 1, 0),
        ("done", None, 0, 1),
        ("failed", "FinishDiscipline", 0, 2),
        ("blocked", None, 0, 0),
    ]
    assert len(git(sample / "pantry", "branch", "--list", "dispatch/*", "wip/*").splitlines()) == 4
    assert "not an empty folder" in shop.cli("demo", "sample", exits=2).stderr

    address = shop.start("web", "--port", "0", cwd=sample).stdout.readline().split()[-1]
    assert "5 to decide" in requests.get(address).text
    shop.cli("accept", "--verified", cwd=sample), shop.cli("accept", "4", cwd=sample)
    assert [row["group"] for row in shop.json("review", cwd=sample)] == ["question"]


def test_init_writes_a_config_that_works_as_it_stands(shop):
    commit(shop.repo, {"Makefile": "test:\n\tgrep -qx 42 answer.txt\n"})
    shop.git("checkout", "--quiet", "-b", "feature")
    here = {"cwd": shop.repo}
    shop.model.script(bash(FIX), finish())

    shop.cli("init", "--base-url", shop.model.url, "--model", "scripted", cwd=shop.repo / "tests")
    shop.cli("add", "Fix the answer", **here)
    record = shop.json("run", "1", **here)

    assert (record["base_branch"], record["receipt"]["output"].splitlines()[0]) == ("main", "$ make test")
    assert shop.git("status", "--porcelain", "--ignored") == "?? dispatcher.toml"
    assert "already exists" in shop.cli("init", exits=2, **here).stderr


def test_init_names_a_key_that_it_finds_and_never_invents_a_gate(shop):
    shop.env.update(ANTHROPIC_API_KEY="sk-dummy-key", ANTHROPIC_BASE_URL=shop.model.url)
    folder = repository(shop.root / "no tests", {"README": ""}, branch="develop")
    assert "none found" in shop.cli("init", cwd=folder).stdout

    text = (folder / "dispatcher.toml").read_text()
    config = tomllib.loads(text)
    assert config["lanes"]["claude"]["api_key_env"] == "ANTHROPIC_API_KEY" and "sk-dummy" not in text
    assert config["projects"]["no-tests"]["base"] == "develop"
    assert "projects.no-tests.gate: is empty" in shop.cli("list", cwd=folder, exits=2).stderr


def test_init_outside_a_repository_says_so(shop):
    assert "not in a git repository" in shop.cli("init", cwd=shop.root / "home", exits=2).stderr


def test_the_config_is_found_by_flag_then_variable_then_folder(shop):
    shop.add()
    elsewhere = {"cwd": shop.root / "home"}
    assert "dispatcher init" in shop.cli("list", exits=2, **elsewhere).stderr

    own = shop.root / "home" / ".config" / "dispatcher" / "dispatcher.toml"
    own.parent.mkdir(parents=True)
    own.write_text("")
    assert shop.json("list", **elsewhere) == []
    shop.env["DISPATCHER_CONFIG"] = str(shop.config)
    assert len(shop.json("list", **elsewhere)) == 1
    assert shop.json("list", "--config", str(own)) == shop.json("--config", str(own), "list") == []


def test_a_task_comes_from_a_markdown_file_or_stdin(shop):
    task = (
        "# Fix paging\n\nIt skips one.\n\n## Acceptance criteria\n- [ ] No gaps\n\n## Gate\n`make paging`\n"
    )
    (shop.root / "task.md").write_text("\ufeff" + task, newline="\r\n")

    shop.cli("add", "--file", "task.md", "--criterion", "No repeats")
    shop.cli("add", "-", stdin=task)

    first, second = shop.json("show", "1")["item"], shop.item("2")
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
        ("project", {"gate": " "}, ["work"], ["projects.quiz.gate", "is empty"]),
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
def test_a_mistake_exits_2_with_one_message_and_changes_nothing(shop, table, change, command, words):
    shop.add()
    with shop.worker() as worker:
        getattr(shop, table).update(change)

        message = shop.cli(*command, exits=2).stderr

        assert all(message.count(word) == 1 for word in words), message
        assert [item.id for item in worker.tracker.items("ready")] == ["1"]
        assert worker.ledger.runs.history("1") == []
