"""The maintainer's shell has their clone installed. The gate tests the work, or the project is held."""

import json
import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.support.app import commit, git, needs

CLAIM = "finish done ok"
FILES = {
    ".gitignore": ".venv\n",
    "src/quiz.py": "print('good')\n",
    "bin/quiz": "#!/bin/sh\necho good\n",
    "package.json": '{"name": "quiz", "version": "1.0.0", "bin": "bin/quiz", "main": "quiz.js"}',
    "quiz.js": "console.log('good')\n",
}
SITE = f"lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"
PYTHON = "python3 -c 'import quiz'"


def put_on_path(app, folder):
    app.env["PATH"] = f"{folder}:{os.environ['PATH']}"


def activate(app, folder):
    venv.create(folder, symlinks=True)
    put_on_path(app, folder / "bin")
    return folder / SITE


def venv_in_the_clone(app):
    (activate(app, app.repo / ".venv") / "quiz.pth").write_text(f"{app.repo}/src\n")
    return PYTHON


def venv_elsewhere_with_an_import_hook(app):
    packages = activate(app, Path.home() / "venvs/quiz")
    (packages / "hook.pth").write_text(f"import sys; sys.path.append('{app.repo}/src')\n")
    (packages / "quiz-1.0.dist-info").mkdir()
    origin = {"url": app.repo.as_uri(), "dir_info": {"editable": True}}
    (packages / "quiz-1.0.dist-info/direct_url.json").write_text(json.dumps(origin))
    return PYTHON


def venv_that_the_gate_names(app):
    venv_in_the_clone(app)
    app.project["readable"] = [app.repo / ".venv"]
    del app.env["PATH"]
    return f"{app.repo}/.venv/bin/{PYTHON}"


def venv_that_the_gate_names_through_a_variable(app):
    (activate(app, Path.home() / "venvs/quiz") / "quiz.pth").write_text(f"{app.repo}/src\n")
    app.project["readable"] = ["~/venvs/quiz"]
    del app.env["PATH"]
    return f'"$HOME"/venvs/quiz/bin/{PYTHON}'


def user_site(app):
    (packages := Path.home() / ".local" / SITE).mkdir(parents=True)
    (packages / "quiz.pth").write_text(f"{app.repo}/src\n")
    (Path.home() / ".local/bin").mkdir()
    put_on_path(app, f"{Path.home()}/.local/bin:{sys.base_prefix}/bin")
    return PYTHON


def clone_that_the_config_does_not_name(app):
    git(app.root, "clone", "--quiet", app.repo, other := Path.home() / "other")
    (activate(app, other / ".venv") / "quiz.pth").write_text(f"{other}/src\n")
    return PYTHON


def pythonpath(app):
    app.project["env"] = {"PYTHONPATH": f"{app.repo}/src"}
    return PYTHON


def folder_on_path(app):
    put_on_path(app, app.repo / "bin")
    return "quiz"


def npm_link(app):
    prefix = Path.home() / ".npm-global"
    command = ["npm", "link", "--offline", "--no-audit", "--no-update-notifier"]
    subprocess.run(command, cwd=app.repo, env=os.environ | {"npm_config_prefix": str(prefix)}, check=True)
    put_on_path(app, prefix / "bin")
    return "quiz"


def node_path(app):
    (modules := Path.home() / "global/node_modules").mkdir(parents=True)
    (modules / "quiz").symlink_to(app.repo)
    app.project.update(env={"NODE_PATH": str(modules)}, readable=[modules])
    return """node -e 'require("quiz")'"""


INSTALLS = (
    venv_in_the_clone,
    venv_elsewhere_with_an_import_hook,
    venv_that_the_gate_names,
    venv_that_the_gate_names_through_a_variable,
    user_site,
    clone_that_the_config_does_not_name,
    pytest.param(npm_link, marks=needs("npm")),
    pytest.param(node_path, marks=needs("node")),
)


def install(app, how, place):
    commit(app.repo, FILES)
    (app.repo / "bin/quiz").chmod(0o755)
    app.git("commit", "--quiet", "--all", "--message", "Make it a program")
    app.repo = app.repo.rename(place / "project")
    app.project.update(repo=str(app.repo), gate=f'test "$({how(app)})" = good')


def check_that_the_gate_tests_the_work(app):
    """The clone's code passes the gate. The work first lacks that code, and then has its own."""
    look = f"({app.project['gate']}) && touch passes"
    app.agent(
        f"if test -e src; then {look}; mkdir away; mv src bin quiz.js away; {CLAIM}; "
        f"else mv away/* .; {CLAIM}; fi"
    )
    app.add()
    record = app.json("run", "1")
    assert record["gate_green_on_base"] and record["claims"]["check_failed"] == 1
    assert app.changed(record) == {"passes"}


@pytest.mark.parametrize("how", [*INSTALLS, pythonpath, folder_on_path])
def test_in_the_sandbox_what_leads_to_the_clone_finds_the_work(app, how):
    app.sandboxed()
    install(app, how, Path.home())
    check_that_the_gate_tests_the_work(app)


@pytest.mark.parametrize("home", ["private", "readable"])
def test_so_it_does_for_a_clone_outside_the_home_that_has_the_state_directory(app, home):
    app.sandboxed()
    install(app, venv_in_the_clone, app.root)
    app.settings.update(home=home, state_dir=str(app.repo / "state"))
    check_that_the_gate_tests_the_work(app)


@pytest.mark.parametrize("how", [pythonpath, folder_on_path])
def test_without_the_sandbox_a_search_path_leads_to_the_work(app, how):
    install(app, how, app.root)
    check_that_the_gate_tests_the_work(app)


def test_without_the_sandbox_the_checkouts_own_venv_takes_the_place_of_the_clones(app):
    install(app, venv_in_the_clone, app.root)
    app.project["setup"] = f"python3 -m venv --without-pip .venv && echo $PWD/src > .venv/{SITE}/quiz.pth"
    check_that_the_gate_tests_the_work(app)


@pytest.mark.parametrize("how", INSTALLS)
def test_without_the_sandbox_doctor_fails_on_an_install(app, how):
    install(app, how, app.root)
    assert "the gate could test your clone" in app.cli("doctor", exits=(1, 2)).stdout


def test_without_the_sandbox_an_install_holds_the_project_though_the_base_is_known_to_pass(app):
    install(app, lambda _: "echo good", app.root)
    app.cli("doctor", exits=(0, 1, 2))
    venv_in_the_clone(app)

    (record,) = app.night(f"touch new; {CLAIM}")

    assert (record["disposition"], record["iterations"]) == ("infra", 0)
    assert "quiz.pth leads there" in record["summary"] and app.item().status == "ready"


def test_a_copy_of_the_clone_fails_doctor_in_the_sandbox_too(app):
    app.sandboxed()
    (info := activate(app, Path.home() / "venv") / "quiz-1.0.dist-info").mkdir()
    (info / "direct_url.json").write_text(json.dumps({"url": app.repo.as_uri(), "dir_info": {}}))
    assert "a copy of your clone" in app.cli("doctor", exits=(1, 2)).stdout
