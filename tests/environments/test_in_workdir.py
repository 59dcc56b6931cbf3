"""The real uv and npm in a folder of the repository, and a maintainer's install of that folder."""

import os
import subprocess

from tests.environments.test_installed_clone import PYTHON, activate
from tests.environments.test_package_tools import CLAIM, NODE_PROJECT, PYTHON_PROJECT
from tests.support.app import commit, needs
from tests.support.package_index import tool_variables

FOLDER = "services/quiz"
UNITTEST = """import unittest, quiz
class Quiz(unittest.TestCase):
    def test_imports(self): pass
"""


def set_up(app, index, files, lock, **settings):
    app.sandboxed()
    commit(app.repo, {f"{FOLDER}/{name}": text for name, text in files.items()})
    env = tool_variables(index)
    app.project.update(workdir=FOLDER, env=env, network=[f"127.0.0.1:{index.server_port}"], **settings)
    app.project["cross_check"] = False
    subprocess.run(lock, shell=True, cwd=app.repo / FOLDER, env=os.environ | env, check=True)
    app.git("add", "--all")
    app.git("commit", "--message", "Lock")


def installs(app):
    logs = app.state.rglob("*-setup-*.log")
    return sum(log.read_text().startswith(f"$ {app.project['setup']}") for log in logs)


def test_what_uv_installs_in_the_folder_is_reused_until_its_build_could_differ(app, index):
    files = PYTHON_PROJECT | {"tests/test_quiz.py": UNITTEST}
    gate = ".venv/bin/python -I -m unittest discover tests && .venv/bin/quiz | grep -x 42"
    set_up(app, index, files, "uv lock", setup="uv sync --frozen", setup_inputs=["uv.lock"], gate=gate)
    fix = "sed -i 's/+ 1/+ 2/' src/quiz/__init__.py"

    (record,) = app.night(f"{fix}; touch src/quiz/more.py; {CLAIM}")
    assert (record["disposition"], installs(app)) == ("done", 1)
    assert record["tests"] is not None

    (record,) = app.night(f"{fix}; touch LICENSE; {CLAIM}")
    assert (record["disposition"], installs(app)) == ("done", 2)


@needs("npm")
def test_what_npm_installs_in_the_folder_is_reused_until_a_manifest_above_changes(app, index):
    settings = {"setup": "npm ci", "setup_inputs": ["package-lock.json"], "gate": "node src/quiz.js"}
    commit(app.repo, {"package.json": "{}"})
    set_up(app, index, NODE_PROJECT, "npm install --package-lock-only", **settings)

    records = app.night(f"echo >> src/quiz.js; {CLAIM}", f"echo >> ../../package.json; {CLAIM}")

    assert ([record["disposition"] for record in records], installs(app)) == (["done", "done"], 2)


def test_an_editable_install_of_the_clones_folder_leads_to_the_work(app):
    app.sandboxed()
    commit(app.repo, {".gitignore": ".venv\n", f"{FOLDER}/quiz.py": "print('good')\n"})
    folder = app.repo / FOLDER
    (activate(app, folder / ".venv") / "quiz.pth").write_text(f"{folder}\n")
    app.config = folder / "dispatcher.toml"
    app.env["DISPATCHER_CONFIG"] = str(app.config)
    app.settings["state_dir"] = app.state
    app.project.update(repo="../..", workdir=FOLDER, gate=f"cd /tmp && {PYTHON} | grep good")

    (record,) = app.night(f"sed -i s/good/bad/ quiz.py; {CLAIM}")

    assert (record["gate_green_on_base"], record["failure_mode"]) == (True, "ClaimRefused")
