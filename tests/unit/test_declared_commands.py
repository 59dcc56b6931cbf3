"""The candidates that `init` takes from a project's manifests and task runners."""

import json
import tomllib

import pytest

from dispatcher.scaffold.access import access_for, named_hosts
from dispatcher.scaffold.candidates import Candidates
from dispatcher.scaffold.detect import detect_config
from dispatcher.scaffold.search import untried
from dispatcher.scaffold.toolchains import toolchains_of
from tests.support.app import repository
from tests.support.project_files import project_files

VENV = "python3 -m venv .venv && . .venv/bin/activate && "
ACTIVATE = ". .venv/bin/activate\n"
PROJECT = '[project]\nname = "quiz"\n'
PYTEST = {"tests/test_a.py": "def test_a():\n    pass\n"}
UNITTEST = "import unittest\n"


def package(**fields):
    return {"package.json": json.dumps({"scripts": {"test": "jest"}, **fields})}


@pytest.mark.parametrize(
    ("files", "setup", "gate"),
    [
        ({"Makefile": "check:\n\ttrue\ntest: check\n"}, None, "make test"),
        ({"justfile": "test *args:\n  true\n"}, None, "just test"),
        ({"mise.toml": "[tasks.test]\nrun = 'true'"}, None, "mise run test"),
        ({"test.sh": "true"}, None, "sh test.sh"),
        ({"test_a.py": UNITTEST}, None, "python3 -m unittest"),
        ({"tests/test_a.py": UNITTEST}, None, "python3 -m unittest discover -s tests"),
        ({"src/a.py": "", **PYTEST}, None, "PYTHONPATH=src python3 -m pytest -q"),
        (
            {"pyproject.toml": PROJECT + "[project.optional-dependencies]\ndocs = []\ntests = []", **PYTEST},
            VENV + "pip install -e '.[tests]' pytest",
            ACTIVATE + "python3 -m pytest -q",
        ),
        (
            {
                "requirements.txt": "",
                "requirements/test.txt": "",
                "requirements/docs.txt": "",
                "manage.py": "",
            },
            VENV + "pip install -r requirements.txt -r requirements/test.txt",
            ACTIVATE + "python3 manage.py test",
        ),
        (
            {
                "setup.py": "",
                "setup.cfg": "[options.extras_require]\ntesting =\n  a[b]\n",
                "test_a.py": UNITTEST,
            },
            VENV + "pip install -e '.[testing]'",
            ACTIVATE + "python3 -m unittest",
        ),
        (
            {
                "pyproject.toml": PROJECT + "[dependency-groups]\ntesting = []\nlint = []",
                "uv.lock": "",
                **PYTEST,
            },
            "uv sync --frozen --group testing",
            "uv run --no-sync pytest -q",
        ),
        (
            {"pyproject.toml": "[tool.poetry.group.test]\noptional = true", "Makefile": "test:\n"},
            "poetry install --with test",
            ACTIVATE + "make test",
        ),
        ({"tox.ini": "[testenv]\ncommands = true"}, VENV + "pip install tox", ACTIVATE + "tox -e py"),
        (package(), "npm install", "npm test"),
        (package() | {"package-lock.json": ""}, "npm ci", "npm test"),
        (package(scripts={"test": "react-scripts test"}), "npm install", "CI=true npm test"),
        (package() | {"pnpm-lock.yaml": ""}, "pnpm install --frozen-lockfile", "pnpm test"),
        (package(packageManager="pnpm@10.0.0") | {"package-lock.json": ""}, "pnpm install", "pnpm test"),
        (package() | {"yarn.lock": ""}, "yarn install --frozen-lockfile", "yarn test"),
        (package() | {"yarn.lock": "__metadata:\n"}, "yarn install --immutable", "yarn test"),
        (package() | {"bun.lock": ""}, "bun install --frozen-lockfile", "bun run test"),
        (package() | {"a.ts": "", "b.ts": "", "tools/test_a.py": UNITTEST}, "npm install", "npm test"),
    ],
)
def test_the_first_candidate_is_what_the_files_suggest(tmp_path, files, setup, gate):
    first = Candidates(project_files(tmp_path, files)).for_tests[0]
    assert (first.setup, first.gate) == (setup, gate)


@pytest.mark.parametrize(
    "files",
    [{"README": ""}, package(scripts={"test": 'echo "Error: no test specified"'}), {"package.json": "["}],
)
def test_no_gate_is_invented(tmp_path, files):
    assert Candidates(project_files(tmp_path, files)).for_tests == []


def test_a_member_of_a_workspace_uses_the_lock_file_and_the_environment_at_its_top(tmp_path):
    files = {"uv.lock": "", "libs/a/pyproject.toml": PROJECT, "libs/a/Makefile": "test:\n"}
    first = Candidates(project_files(tmp_path, files, "libs/a")).for_tests[0]
    assert (first.setup, first.gate) == ("uv sync --frozen", ". ../../.venv/bin/activate\nmake test")


def test_without_ci_the_declared_linters_are_added(tmp_path):
    files = package(scripts={"test": "jest", "lint": "eslint"}) | {".pre-commit-config.yaml": ""}
    candidates = Candidates(project_files(tmp_path, files))
    additions = candidates.to_add(candidates.for_tests[0])
    assert [each.steps[0].command for each in additions] == ["npm run lint", "pre-commit run --all-files"]


def test_only_a_download_allows_a_host_in_advance_and_only_a_public_one_is_allowed_for_its_name(tmp_path):
    lock = {"resolved": "https://packages.invalid/a.tgz", "funding": {"url": "https://sponsor.invalid"}}
    files = package(proxy="http://localhost:3000", router="http://192.168.0.1") | {
        "package-lock.json": json.dumps(lock)
    }
    project = project_files(tmp_path, files)
    network = access_for(toolchains_of(project)).network
    assert "packages.invalid" in network and not {"sponsor.invalid", "localhost:3000"} & set(network)
    assert named_hosts(project, toolchains_of(project)) == {"packages.invalid", "sponsor.invalid"}


def test_only_an_index_in_a_manifest_allows_a_host_in_advance(tmp_path):
    pyproject = """[tool.app]\nurl = "http://localhost:8000"\n[[tool.uv.index]]\nurl = "http://127.0.0.1:81/simple"
        publish-url = "https://upload.invalid"\n"""
    uv = toolchains_of(project_files(tmp_path, {"pyproject.toml": pyproject}))[:1]
    assert access_for(uv).network == ["127.0.0.1:81"]


@pytest.mark.parametrize(
    "value",
    ["-Dgpg.passphrase=a", "-Daws.secretKey=a", "-Durl=https://packages.invalid/a1b2c3d4e5f6a7b8c9d0e1/"],
)
def test_a_variable_with_any_kind_of_secret_is_not_written(tmp_path, monkeypatch, value):
    monkeypatch.setenv("MAVEN_OPTS", value)
    access = access_for(toolchains_of(project_files(tmp_path, {"pom.xml": ""})))
    assert "MAVEN_OPTS" in access.variables_with_logins and "MAVEN_OPTS" not in access.env


def test_a_login_in_a_variable_is_not_passed_on_unasked(tmp_path, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", "https://me:hunter22@packages.invalid/simple")
    monkeypatch.setenv("UV_NATIVE_TLS", "1")
    files = {"pyproject.toml": PROJECT, "uv.lock": "", **PYTEST}
    access = access_for(toolchains_of(project_files(tmp_path, files))[:1])
    assert (access.network, access.env) == (["packages.invalid"], {"UV_NATIVE_TLS": "1"})
    assert access.variables_with_logins == ["UV_DEFAULT_INDEX"]


@pytest.mark.parametrize("gate", ["a\nb '''\\ \"\"\"", 'say "\x1b é"'])
def test_any_gate_is_written_as_it_is(tmp_path, gate):
    detected = detect_config(repository(tmp_path / "quiz", {"README": ""}), "model", None)
    text = detected.toml(detected.folder, untried(Candidates(detected.files, gate), []))
    assert tomllib.loads(text)["projects"]["quiz"]["gate"].strip() == gate
