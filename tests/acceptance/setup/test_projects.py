"""`init`, `add` and `list` in the checkouts that people have."""

import os
import tomllib
from pathlib import Path

import pytest

from tests.support.app import commit, git, repository


@pytest.fixture
def clone(app):
    git(app.root, "clone", "--quiet", "--bare", app.repo, "origin.git")
    git(app.root, "clone", "--quiet", "origin.git", "widgets")
    return app.root / "widgets"


def written(folder):
    (project,) = tomllib.loads((folder / "dispatcher.toml").read_text())["projects"].values()
    return project


def test_add_takes_the_project_from_the_checkout_and_list_filters_by_it(app):
    other, stranger = (repository(app.root / name, {"src/file": ""}) for name in ("other", "stranger"))
    app.project["repo"], app.settings["state_dir"] = app.repo, app.state
    app.settings["projects"]["Other"] = {"repo": other, "gate": "true"}
    app.config = Path.home() / ".config" / "dispatcher" / "dispatcher.toml"
    app.config.parent.mkdir(parents=True)

    assert "to project Other" in app.cli("add", "One", cwd=other / "src").stdout
    assert "--project" in app.cli("add", "Lost", cwd=stranger, exits=2).stderr
    app.cli("add", "Two", "--project", "QUIZ", cwd=stranger)

    assert [(row["title"], row["project"]) for row in app.json("list", "--project", "other")] == [
        ("One", "Other")
    ]
    assert [line.split()[3] for line in app.cli("list").stdout.splitlines()] == ["PROJECT", "Other", "quiz"]
    assert "unknown project" in app.cli("list", "--project", "nope", exits=2).stderr


def test_init_with_no_terminal_keeps_to_the_checkout_and_names_the_other_choice(app, clone):
    said = app.cli("init", "--gate", "true", cwd=clone, stdin="y\n").stdout
    assert written(clone)["repo"] == "." and "--repo origin" in said and "stay on this machine" in said
    assert f'# repo = "{app.root / "origin.git"}"' in (clone / "dispatcher.toml").read_text()


@pytest.mark.parametrize(("answer", "repo"), [(b"y\n", "origin.git"), (b"\n", "widgets")])
def test_init_asks_at_a_terminal(app, clone, answer, repo):
    ours, theirs = os.openpty()
    os.write(ours, answer)
    app.cli("init", "--no-trial", cwd=clone, stdout=theirs, preexec_fn=lambda: os.dup2(theirs, 0))
    os.close(ours), os.close(theirs)
    assert clone / written(clone)["repo"] == app.root / repo


def test_init_takes_a_remote_called_upstream_as_the_forks_upstream(app, clone):
    app.git("branch", "--move", "trunk")
    git(clone, "remote", "add", "--fetch", "upstream", app.repo)
    said = app.cli("init", "--repo", "origin", "--no-trial", cwd=clone).stdout
    project = written(clone)
    assert (project["repo"], project["upstream"]) == (str(app.root / "origin.git"), str(app.repo))
    assert project["base"] == "trunk" and f"Runs start from trunk at {app.repo}" in said
    assert "No pull request is opened on the upstream until you uncomment" in said


def test_init_writes_no_login_and_says_where_to_copy_from(app, clone):
    git(clone, "remote", "set-url", "origin", "https://me:hunter22@forge.example/acme/widgets.git")
    config = Path.home() / "dispatcher.toml"
    said = app.cli("init", "--repo", "origin", "--config", config, cwd=clone).stdout
    project = written(config.parent)
    assert (project["repo"], project["copy_from"]) == ("https://forge.example/acme/widgets.git", str(clone))
    assert "hunter22" not in said + config.read_text() and "credential helper" in said
    assert '# pull_requests = { forge = "gitea", url = "https://forge.example/api/v1"' in config.read_text()
    assert "neither a remote" in app.cli("init", "--repo", "orign", cwd=clone, exits=2).stderr


@pytest.mark.parametrize("kind", ["worktree", "sha256", "partial"])
def test_init_reads_each_kind_of_checkout(app, kind):
    folder, files = app.root / "widgets", {"Makefile": "test:\n\ttrue\n"}
    commit(app.repo, files)
    if kind == "worktree":
        app.git("worktree", "add", "--quiet", folder)
    elif kind == "sha256":
        git(app.root, "init", "--quiet", "--object-format=sha256", "--initial-branch=main", folder)
        commit(folder, files)
    else:
        app.git("config", "uploadpack.allowFilter", "true")
        git(app.root, "clone", "--quiet", "--filter=blob:none", f"file://{app.repo}", folder)

    app.cli("init", "--no-trial", cwd=folder)

    assert written(folder) == {"repo": ".", "base": "main", "gate": "make test", "network": []}
    assert app.cli("add", "Task", cwd=folder).stdout.startswith("Added item 1.")
