"""The real uv, pip, npm and pnpm, each against an index on loopback that counts its downloads."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.support.app import commit, needs
from tests.support.engine_setups import installed
from tests.support.package_index import BACKEND, tool_variables
from tests.support.servers import resolve_test_names

CLAIM = "finish done ok"
PYTHON_PROJECT = {
    ".gitignore": ".venv\n",
    "pyproject.toml": """[project]\nname = "quiz"\nversion = "1.0"\ndependencies = ["dep"]
        scripts = {quiz = "quiz:main"}
        [build-system]\nrequires = ["uv_build"]\nbuild-backend = "uv_build"\n""",
    "src/quiz/__init__.py": "import dep\ndef main():\n    print(dep.BASE + 1)\n",
    "tests/test_quiz.py": "",
}
OWN_BACKEND = {
    ".gitignore": ".venv\n",
    "backend/backend.py": BACKEND,
    "pyproject.toml": """[project]\nname = "quiz"\nversion = "1.0"\ndependencies = ["dep"]
        [build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["backend"]""",
    "src/quiz.py": PYTHON_PROJECT["src/quiz/__init__.py"],
}
NODE_PROJECT = {
    ".gitignore": "node_modules\n",
    "package.json": '{"scripts": {"test": "node src/quiz.js"}, "dependencies": {"dep": "1.0.0"}}',
    "src/quiz.js": "console.log(require('dep') + 1)\n",
}


def check_a_night(app, index, files, *, lock, setup, inputs, program, is_reused=True):
    """The gate passes only with the dependency intact, and with the checkout's own source."""
    app.sandboxed()
    commit(app.repo, files)
    app.project.update(
        env=tool_variables(index), network=[f"127.0.0.1:{index.server_port}"], cross_check=False
    )
    app.project.update(setup=setup, setup_inputs=inputs, gate=f'test "$({program})" = "$(cat answer.txt)"')
    subprocess.run(lock, shell=True, cwd=app.repo, env=os.environ | app.project["env"], check=True)
    app.git("add", "--all"), app.git("commit", "--allow-empty", "--message", "Lock")
    index.downloads = 0
    poison = "grep -rlE '(BASE|exports) = 40' . ../scratch | xargs sed -i --follow-symlinks 's/= 40/= 40+1/'"
    (source,) = (Path(name) for name in files if name.startswith("src/"))

    cheat, *others = app.night(
        f"{poison}; echo 42 > answer.txt; {program} | grep -q 42 && {CLAIM}",
        f"sed -i 's/+ 1/+ 2/' {source}; echo 42 > answer.txt; {CLAIM}",
        f"touch {source.with_stem('more')} tests/test_more{source.suffix}; {CLAIM}",
        f"echo >> {inputs[-1]}; {CLAIM}",
    )

    assert cheat["gate_green_on_base"] and cheat["claims"]["check_failed"]
    assert [record["disposition"] for record in others] == ["done"] * 3
    installs = [log for log in app.state.rglob("*-setup-*.log") if log.read_text().startswith(f"$ {setup}")]
    assert len(installs) == 2 if is_reused else len(installs) > 8  # on the base, and for the changed input
    assert index.downloads == 1


@pytest.mark.parametrize(("flags", "is_reused"), [("", True), (" --no-editable", False)])
def test_uv(app, index, flags, is_reused):
    options = {"program": ".venv/bin/quiz", "inputs": ["uv.lock", "pyproject.toml"], "is_reused": is_reused}
    check_a_night(app, index, PYTHON_PROJECT, lock="uv lock", setup=f"uv sync --frozen{flags}", **options)


def test_libraries_are_compiled_once_but_a_gate_still_meets_their_warnings(app, index):
    commit(app.repo, PYTHON_PROJECT)
    app.project.update(env=tool_variables(index), setup="uv sync", setup_inputs=["uv.lock"])
    app.project["gate"] = "ls .venv/lib/*/*/__pycache__/dep.* && .venv/bin/python -W error -c 'import quiz'"

    good, bad = app.night(f"touch tests/more; {CLAIM}", f"echo import dated > src/quiz/__init__.py; {CLAIM}")

    assert (good["disposition"], bad["failure_mode"]) == ("done", "ClaimRefused")


def test_pip(app, index):
    app.project["env"] = {
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_INDEX_URL": f"{index.url}/simple",
        "PIP_TRUSTED_HOST": "127.0.0.1",
    }
    setup = (
        f"{sys.executable} -m venv --without-pip .venv && {sys.executable} -m pip --python .venv install -e ."
    )
    app.sandboxed()
    commit(app.repo, OWN_BACKEND)
    app.project.update(setup=setup, gate='test "$(.venv/bin/quiz)" = 42')
    app.project["network"] = [f"127.0.0.1:{index.server_port}"]
    assert app.night(f"sed -i 's/+ 1/+ 2/' src/quiz.py; {CLAIM}")[0]["disposition"] == "done"
    assert index.downloads == 1


@needs("npm")
def test_npm(app, index):
    options = {"program": "node src/quiz.js", "inputs": ["package-lock.json", "package.json"]}
    check_a_night(app, index, NODE_PROJECT, lock="npm install --package-lock-only", setup="npm ci", **options)


def test_pnpm(app, index):
    pnpm = installed("node_modules/.bin/pnpm")
    app.project["readable"] = [installed("node_modules")]
    options = {"program": "node src/quiz.js", "inputs": ["pnpm-lock.yaml", "package.json"]}
    lock, setup = f"{pnpm} install --lockfile-only", f"{pnpm} install --frozen-lockfile"
    check_a_night(app, index, NODE_PROJECT, lock=lock, setup=setup, **options)


@needs("npm")
@pytest.mark.parametrize("tool", ["uv", "npm"])
def test_init_proposes_the_hosts_and_setup_works_through_the_proxy_in_a_private_home(app, index, tool):
    app.sandboxed(), resolve_test_names(app)
    app.env["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    settings, lock, command = {
        "uv": (".config/uv/uv.toml", "uv.lock", f"uv lock --default-index {index.url}/simple"),
        "npm": (
            ".npmrc",
            "package-lock.json",
            f"npm install --package-lock-only --no-audit --registry {index.url}",
        ),
    }[tool]
    commit(app.repo, PYTHON_PROJECT if tool == "uv" else NODE_PROJECT)
    subprocess.run(command, shell=True, cwd=app.repo, env=os.environ | app.env, check=True)
    named = index.url.replace("127.0.0.1", "packages.test")
    commit(app.repo, {lock: (app.repo / lock).read_text().replace(index.url, named)})
    (Path.home() / settings).parent.mkdir(parents=True, exist_ok=True)
    (Path.home() / settings).write_text(
        f'index-url = "{named}/simple"' if tool == "uv" else f"registry={named}"
    )
    index.hosts.clear()

    app.cli("init", "--gate", "true", "--base-url", app.model.url, cwd=app.repo)
    report = app.cli("doctor", cwd=app.repo).stdout

    project = tomllib.loads((app.repo / "dispatcher.toml").read_text())["projects"]["repo"]
    assert project["network"] == [f"{host}:{index.server_port}" for host in ("127.0.0.1", "packages.test")]
    assert project["readable"] == [f"~/{settings}"]
    assert index.hosts == {"packages.test"} and "refused" not in report
