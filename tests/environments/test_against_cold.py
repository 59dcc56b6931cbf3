"""Over generated setups and changes, a gate sees in a reused environment what it sees under `verify`.

The real uv and npm install. Each gate prints what `setup` made, so any difference there shows.
"""

import json
import os
import random
import subprocess

from dispatcher.domain.evidence import Candidate
from dispatcher.domain.item import Task
from dispatcher.repository.mirror import Mirror
from dispatcher.system.redact import Redactor
from dispatcher.verifier import freeze_criterion, verify
from dispatcher.workspace.workspace import Workspace
from tests.support.app import commit, needs
from tests.support.package_index import BACKEND, tool_variables

FILES = {
    ".gitignore": ".venv\nnode_modules\nbuild\n",
    "README.md": "Quiz\n",
    "src/quiz/__init__.py": "VALUE = 1\n",
    "src/quiz/old.py": "",
    "tests/test_quiz.py": "",
}
# Each reads, lists, links or looks for sources in a way of its own.
STEPS = (
    "cp -r src build",
    "mkdir build; ls -R src > build/names",
    "mkdir build; test ! -e src/quiz/new.sql || touch build/found",
    "mkdir build; test ! -e src/quiz/old.py || touch build/found",
    "mkdir build; ln -s $PWD/src/quiz/* build",
    "mkdir build; find src -type f -perm -100 -o -type f -size +0 | sort > build/names",
    "mkdir build; git archive HEAD src | tar x -C build",
)
CHANGES = (
    "echo 'VALUE = 2' > src/quiz/__init__.py",
    "echo 'NEW = 1' > src/quiz/new.py; touch tests/test_new.py",
    "echo select > src/quiz/new.sql",
    "mkdir src/other; touch src/other/__init__.py",
    "rm src/quiz/old.py",
    "rm src/quiz/__init__.py",
    "chmod +x src/quiz/old.py",
    "echo More >> README.md",
    "rm README.md",
    "echo '#!/bin/sh' > src/quiz/cli",
)
SHOW_BUILD = "test ! -e build || find -L build -type f | sort | xargs grep -Hc ''; cat build/names; true"
SHOW_PYTHON = """cd .venv && bin/python -B -c 'import importlib.metadata as m, pkgutil, quiz
print(quiz.VALUE, [each.name for each in pkgutil.iter_modules(quiz.__path__)])
print(m.metadata("quiz").get_payload())'
"""
SHOW_NODE = "find -L node_modules -type f ! -name .package-lock.json | sort | xargs -r grep -Hc ''"


def shell_project(_):
    return {}, "true", None, "true"


def uv_project(chance):
    project = '[project]\nname = "quiz"\nversion = "1.0"\nreadme = "README.md"\ndependencies = ["dep"]\n'
    plain = '[build-system]\nrequires = ["uv_build"]\nbuild-backend = "uv_build"\n'
    own = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["backend"]\n'
    linking = BACKEND.replace(
        'return build(folder, {"quiz.pth": os.path.abspath("src")})',
        'return build(folder, {f"quiz/{name}": "VALUE = 0" for name in os.listdir("src/quiz")})',
    )
    system, install = chance.choice(
        [
            (plain, "uv sync --frozen"),
            (plain, "uv sync"),
            (plain, "uv sync --frozen --no-editable"),
            (own, "uv sync --frozen"),
            (own, "uv sync --frozen --no-install-local && uv sync --frozen"),
        ]
    )
    return (
        {"pyproject.toml": project + system, "backend/backend.py": linking},
        "uv lock",
        install,
        SHOW_PYTHON,
    )


def npm_project(chance):
    script = chance.choice(["prepare", "postinstall"])
    fields = chance.choice(
        [
            {},
            {"scripts": {script: "cp -r src node_modules/own"}},
            {"dependencies": {"generator": "1.0.0"}},
            {"dependencies": {"quiz": "file:src/quiz"}},
            {"workspaces": ["src/*"]},
        ]
    )
    files = {
        "package.json": json.dumps({"name": "top", "dependencies": {"dep": "1.0.0"}, **fields}),
        "src/quiz/package.json": '{"name": "quiz", "version": "1.0.0", "bin": "cli"}',
    }
    install = chance.choice(["npm ci", "npm install", "npm ci --ignore-scripts"])
    return files, "npm install --package-lock-only --ignore-scripts", install, SHOW_NODE


@needs("npm")
def test_the_verdict_with_reuse_is_the_verdict_of_verify(app, index, seed):
    chance = random.Random(seed)
    files, lock, install, show = (uv_project, shell_project, uv_project, npm_project)[seed % 4](chance)
    step = chance.choice(STEPS) if not install or chance.random() < 0.3 else None
    app.project.update(
        setup=chance.choice([" && ", "; ", "\n"]).join(filter(None, [install, step])),
        setup_inputs=["uv.lock", "pyproject.toml", "package-lock.json", "package.json"],
        gate="sh show 2>&1",
        env=tool_variables(index),
    )
    commit(app.repo, FILES | files | {"show": f"{SHOW_BUILD}\n{show}"})
    base = commit_after(app, lock, "main")
    changes = chance.sample(CHANGES, 2 if show == SHOW_NODE else 4)
    commits = {change: commit_after(app, change, base) for change in changes}

    with app.context() as context:
        mirror = Mirror(context.state_dir, "quiz", context.config.projects["quiz"])
        mirror.fetch(lambda: False)
        context.state_dir.logs("test").mkdir()
        criterion = freeze_criterion(mirror, base, Task(title=""))

        def observe(commit, *, is_cold):
            workspace = Workspace(context.state_dir, mirror, "test", Redactor(), is_cold=is_cold)
            workspace.adopt_file_rules(base)
            receipt = verify(Candidate(base, commit, criterion), workspace, lambda: False)
            return receipt.verdict, receipt.output if receipt.passed else receipt.reason

        for change, each in commits.items():
            assert observe(each, is_cold=False) == observe(each, is_cold=True), (app.project["setup"], change)


def commit_after(app, script, start):
    """Commit what the script changes. That is on a branch of its own, unless it starts from `main`."""
    if start != "main":
        app.git("checkout", "--quiet", "-b", f"work-{len(app.branches())}", start)
    subprocess.run(script, shell=True, cwd=app.repo, env=os.environ | app.project["env"], check=True)
    app.git("add", "--all")
    app.git("commit", "--quiet", "--allow-empty", "--message", "Change")
    made = app.git("rev-parse", "HEAD")
    app.git("checkout", "--quiet", "main")
    return made
