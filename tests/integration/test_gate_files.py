"""Which files are the gate's own, however the gate names them."""

import pytest

from dispatcher.config import Project
from dispatcher.domain.evidence import Criterion
from dispatcher.repository.mirror import Mirror
from dispatcher.system.state_dir import StateDir
from dispatcher.verifier.gate_files import changed_gate_files, weakening_edits
from tests.support.app import commit, repository

FILES = {
    "go.sh": "true",
    "app.sh": "echo 42",
    "src/add.sh": "true",
    "sub/step.sh": "true",
    "checks/one": "true",
    "ci/all.sh": '. src/add.sh; sh app.sh | grep 42; x="$(sh app.sh)"; sh "$(dirname "$0")/inner.sh"',
    "ci/inner.sh": "true",
    "tools/run.js": "",
    "Makefile": "RUN = go.sh\nall: parts\nparts:\n\t@sh $(RUN)\nrun:\n\tsh app.sh\n",
    "package.json": '{"scripts": {"test": "npm run unit", "unit": "node tools/run.js", "go": "sh app.sh"}}',
}


def changed(tmp_path, files, edits):
    """Return a mirror, a commit of the files, and a commit of the edits."""
    repo = repository(tmp_path / "repo", files)
    tip = commit(repo, edits)
    (layout := StateDir(tmp_path / "state")).create()
    (mirror := Mirror(layout, "project", Project(repo=str(repo), gate="true"))).fetch(lambda: False)
    return mirror, f"{tip}~", tip


@pytest.fixture
def changed_for(tmp_path):
    edited = {name: f"{text}\n" for name, text in FILES.items() if name != "Makefile"}
    change = changed(tmp_path, FILES, {**edited, "pytest.py": ""})
    return lambda gate: changed_gate_files(*change, Criterion(None, (gate,), 1, (), ()))


def test_a_script_is_found_behind_options_wrappers_and_quotes(changed_for):
    gates = [
        "./go.sh",
        "sh -e go.sh",
        "/bin/bash -eo pipefail 'go.sh' 2>&1 | tee log",
        "env CI=1 timeout 60 sh ./go.sh",
        "bash -c 'true && sh go.sh'",
        "sh < go.sh",
        "if true; then\n  . ./go.sh\nfi",
        'sh "$PWD/go.sh"',
        "flock .lock sh go.sh",
        "bash <<END\n./go.sh\nEND",
        'cat > note <<END\nit\'s\nEND\necho $((1 << 4))\nsh "$PWD"/go.sh',
        'for f in g*.sh; do sh "$f"; done',
        "make",
    ]
    assert {gate: changed_for(gate) for gate in gates} == {gate: ["go.sh"] for gate in gates}


def test_what_a_gate_leads_to_is_found_and_the_code_that_it_checks_is_not(changed_for):
    expected = {
        "sh ci/all.sh": ["ci/all.sh", "ci/inner.sh"],
        "npm test": ["tools/run.js"],
        "for f in checks/*; do sh $f; done": ["checks/one"],
        "cd sub && sh step.sh": ["sub/step.sh"],
        "python3 -m pytest -q": ["pytest.py"],
        'test "$(sh app.sh)" = 42': [],
        "grep -q 42 app.sh && sh -n src/add.sh": [],
    }
    assert {gate: changed_for(gate) for gate in expected} == expected


SETTINGS = {
    "Makefile": "test: unit\nunit:\n\tpytest\nlint:\n\truff check\ndocs:\n\tmkdocs build\n",
    "package.json": '{"version": "1", "scripts": {"test": "run-s unit:*", "unit:a": "jest", "docs": "x"}}',
    "pyproject.toml": "[tool.ruff]\nselect = ['E']\n[tool.pytest]\naddopts = '-q'\nmarkers = ['a']\n",
    "tox.ini": "[testenv]\ncommands = mypy\n[pytest]\nxfail_strict = true\n",
    ".coveragerc": "[report]\nfail_under = 90\n",
    "mypy.ini": "[mypy]\nstrict = true\n",
    "conftest.py": "def database():\n    return 1\n",
    "Cargo.toml": "[package]\nversion = '1'\n[lib]\npath = 'a.rs'\n",
    "pom.xml": "<plugin>maven-surefire-plugin<version>1</version></plugin><properties></properties>",
    ".github/workflows/ci.yml": "# Tests\nrun: make\n",
}


@pytest.mark.parametrize(
    ("gate", "path", "old", "new", "is_gate_file", "can_weaken"),
    [
        ("make test", "Makefile", "\tpytest", "\t-pytest", True, True),
        ("make test", "Makefile", "docs:", ".IGNORE:\ndocs:", True, True),
        ("make test", "Makefile", "docs:", "SHELL = true\ndocs:", True, True),
        ("make test", "Makefile", "mkdocs", "sphinx", True, False),
        ("npm test", "package.json", "jest", "true", True, True),
        ("npm test", "package.json", '"docs"', '"pretest"', True, True),
        ("npm test", "package.json", '"x"', '"y"', True, False),
        ("npm test", "package.json", '"1"', '"2"', False, False),
        ("make lint", "pyproject.toml", "'E'", "", True, True),
        ("make test", "pyproject.toml", "'E'", "", True, False),
        ("make test", "pyproject.toml", "-q", "-k none", True, True),
        ("make test", "pyproject.toml", "'a'", "'a', 'b'", True, False),
        ("tox", "tox.ini", "mypy", "true", True, True),
        ("pytest", "tox.ini", "mypy", "true", True, False),
        ("pytest", "tox.ini", "true", "false", True, True),
        ("pytest --cov", ".coveragerc", "90", "9", True, True),
        ("pytest", ".coveragerc", "90", "9", True, False),
        ("tox", "mypy.ini", "true", "false", True, True),
        ("pytest", "mypy.ini", "true", "false", True, False),
        ("pytest", "conftest.py", "database", "pytest_runtest_call", True, True),
        ("pytest", "conftest.py", "1", "2", True, False),
        ("cargo test", "Cargo.toml", "[lib]", "[lib]\ndoctest = false", True, True),
        ("cargo test", "Cargo.toml", "'1'", "'2'", False, False),
        ("mvn test", "pom.xml", "<properties>", "<properties><skipTests>true</skipTests>", True, True),
        ("mvn test", "pom.xml", "</version>", "</version><configuration><skip>true</skip>", True, True),
        ("mvn test", "pom.xml", ">1<", ">2<", False, False),
        ("pytest", ".github/workflows/ci.yml", "make", "true", True, True),
        ("pytest", ".github/workflows/ci.yml", "Tests", "The tests", True, False),
    ],
)
def test_only_an_edit_that_can_weaken_a_check_is_warned_of(
    tmp_path, gate, path, old, new, is_gate_file, can_weaken
):
    change = changed(tmp_path, SETTINGS, {path: SETTINGS[path].replace(old, new)})
    criterion = Criterion(None, (gate,), 1, (), ())
    assert changed_gate_files(*change, criterion) == ([path] if is_gate_file else [])
    assert weakening_edits(*change, criterion) == ([path] if can_weaken else [])
