"""Several projects in one repository, with one config or with one each."""

import copy
import shutil
import subprocess

import pytest

from tests.support.app import FIX, git

API = "services/api"


@pytest.fixture
def configs(app):
    """Two maintainers' setups in the same clone. Each has its config in its folder, and its own state."""
    app.agent(f"{FIX}; finish done Fixed")

    def in_folder(folder, repo):
        own = copy.copy(app)
        own.root = app.repo / folder
        own.config = own.root / "dispatcher.toml"
        own.state = app.root / f"state-{own.root.name}"
        project = {**app.project, "repo": repo, "workdir": folder}
        own.settings = {**app.settings, "state_dir": own.state, "projects": {"quiz": project}}
        own.add()
        return own

    return in_folder(API, "../.."), in_folder("web", "..")


def test_the_same_item_of_two_configs_has_two_branches_and_each_decides_only_its_own(app, configs):
    api, web = configs
    assert api.run()["branch"] == "dispatch/1-services-api-fix-the-answer"
    assert web.run()["branch"] == "dispatch/1-web-fix-the-answer"

    api.cli("discard", "1")
    assert app.branches() == {"dispatch/1-web-fix-the-answer"}
    web.cli("accept", "--verified")
    assert (api.item().status, web.item().status, app.branches()) == ("cancelled", "done", set())

    api.cli("restore", "1")
    api.cli("accept", "1")
    assert app.read("main", f"{API}/answer.txt") == app.read("main", "web/answer.txt") == "42"


def test_a_restored_backup_does_not_take_the_other_configs_work_for_its_own(app, configs):
    api, web = configs
    api.add("Another")
    api.cli("backup", app.root / "backup")
    web.run()
    web.cli("accept", "1")
    api.cli("run", "2")
    shutil.rmtree(api.state)
    api.state.mkdir()
    subprocess.run(["tar", "-xf", app.root / "backup", "-C", api.state], check=True)

    api.cli("doctor", "--quick", "--accept-lost-runs")

    assert (api.item("1").status, api.item("2").status) == ("ready", "waiting")


def test_a_folders_config_is_found_from_beneath_it_and_named_from_the_top(app, configs, tmp_path_factory):
    api, web = configs
    web.add("Another")
    app.config = app.root / "out-of-the-way.toml"
    (api.root / "src").mkdir()
    linked = tmp_path_factory.mktemp("linked")
    git(app.repo, "worktree", "add", "--quiet", linked)

    assert len(app.json("list", cwd=api.root / "src")) == 1
    assert len(app.json("list", cwd=linked / "web")) == 2
    said = app.cli("list", cwd=app.repo, exits=2).stderr
    assert f"This repository has {API}/dispatcher.toml, web/dispatcher.toml." in said


def test_in_one_config_an_item_is_for_the_project_whose_folder_it_is_added_in(app):
    app.settings["projects"]["web"] = {**app.project, "workdir": "web"}
    app.agent(f"{FIX}; finish done Fixed")

    assert "several projects (quiz, web)" in app.cli("add", "Fix it", cwd=app.repo, exits=2).stderr
    app.cli("add", "Fix it", cwd=app.repo / "web")
    app.cli("add", "Fix it", cwd=app.repo / API)
    assert (app.item("1").project, app.item("2").project) == ("web", "quiz")

    app.cli("work", "--drain")
    app.cli("accept", "--verified")
    assert app.read("main", f"{API}/answer.txt") == app.read("main", "web/answer.txt") == "42"
