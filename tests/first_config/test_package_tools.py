"""`init` and then `doctor`, with each real tool for Python and JavaScript, against an index on loopback."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.app import commit, needs
from tests.support.servers import resolve_test_names
from tests.support.toolchains import folder_of

PYTHON = {
    "quiz/__init__.py": "ANSWER = 2\n",
    "test_quiz.py": """import unittest, dep, quiz
class Quiz(unittest.TestCase):
    def test_answer(self):
        self.assertEqual(dep.BASE + quiz.ANSWER, 42)
""",
}
NODE = {
    ".gitignore": "node_modules\n",
    "package.json": json.dumps({"scripts": {"test": "node --test"}, "devDependencies": {"dep": "1.0.0"}}),
    "quiz.js": "module.exports = 2\n",
    "quiz.test.js": """const sum = require('dep') + require('./quiz')
        require('node:test')('answer', () => require('assert').equal(sum, 42))""",
}
PROJECT = '[project]\nname = "quiz"\nversion = "1.0"\nrequires-python = ">=3.9"\n'


def check(app, init, index, files, lock, setup):
    commit(app.repo, files)
    subprocess.run(lock, shell=True, cwd=app.repo, env=os.environ | app.env, check=True, capture_output=True)
    app.git("add", "--all"), app.git("commit", "--allow-empty", "--message", "Lock")
    app.git("clean", "-xdff")

    written = init()

    assert "In the sandbox, 1 test passed" in written.said, written.progress + written.said
    assert written.project["setup"].endswith(setup)
    assert f"127.0.0.1:{index.server_port}" in written.project["network"]
    app.model.script()
    checks = {
        each["check"]: each["level"] for each in app.json("doctor", cwd=app.repo, exits=(0, 1))["checks"]
    }
    assert (checks["setup repo"], checks["gate repo"]) == ("ok", "ok")


def test_uv_installs_the_group_that_the_tests_need(app, init, index):
    app.env |= {
        "UV_DEFAULT_INDEX": f"{index.url}/simple",
        "PATH": f"{Path(sys.executable).parent}:{os.defpath}",
    }
    files = PYTHON | {"pyproject.toml": PROJECT + '[dependency-groups]\ntesting = ["dep"]\n'}
    check(app, init, index, files, "uv lock", "uv sync --frozen --group testing")


def test_pip_goes_on_to_the_requirements_for_development(app, init, index):
    (Path.home() / ".config/pip").mkdir(parents=True)
    (Path.home() / ".config/pip/pip.conf").write_text(f"[global]\nindex-url = {index.url}/simple\n")
    files = PYTHON | {"requirements.txt": "", "requirements-dev.txt": "dep\n"}
    check(app, init, index, files, "true", "pip install -r requirements.txt -r requirements-dev.txt")


def test_without_a_trial_the_hosts_that_pip_downloads_from_are_still_found(app, init, index):
    resolve_test_names(app)
    files_host = f"files.test:{index.server_port}"
    link = f'<a href="http://{files_host}/pip-999-py3-none-any.whl">pip</a>'
    index.pages["/simple/pip/"] = "text/html", link.encode()
    (Path.home() / ".config/pip").mkdir(parents=True)
    (Path.home() / ".config/pip/pip.conf").write_text(
        f"[global]\nindex-url = {index.url}/simple\nextra-index-url =\ntrusted-host = files.test\n"
    )
    commit(app.repo, PYTHON | {"requirements.txt": "dep\n"})

    written = init("--no-trial", "--gate", "python3 -m unittest")

    assert "pip install" in written.project["setup"] and files_host in written.project["network"]
    assert not written.progress


def test_poetry(app, init, index):
    app.env["PATH"] = f"{os.environ['PATH']}:{folder_of('poetry')}"
    poetry = f"""[tool.poetry]\npackage-mode = false
        [tool.poetry.group.test]\noptional = true\ndependencies = {{dep = "*"}}
        [[tool.poetry.source]]\nname = "own"\nurl = "{index.url}/simple"\n"""
    check(
        app,
        init,
        index,
        PYTHON | {"pyproject.toml": PROJECT + poetry},
        "poetry lock",
        "poetry install --with test",
    )


@needs("npm")
@pytest.mark.parametrize(
    ("tool", "setup"),
    [
        ("npm", "npm ci"),
        ("pnpm", "pnpm install --frozen-lockfile"),
        ("yarn", "yarn install --frozen-lockfile"),
        ("bun", "bun install --frozen-lockfile"),
    ],
)
def test_each_tool_for_javascript(app, init, index, tool, setup):
    if tool != "npm":
        app.env["PATH"] = f"{folder_of(tool)}:{os.environ['PATH']}"
    (Path.home() / ".npmrc").write_text(f"registry={index.url}\naudit=false\nupdate-notifier=false\n")
    own_cache = f"YARN_CACHE_FOLDER={app.root}/yarn"  # root's is not in the home folder
    check(app, init, index, NODE, f"{own_cache} {tool} install", setup)
