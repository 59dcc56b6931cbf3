"""Which files are the gate's own, however the gate names them."""

import pytest

from dispatcher.config import Project
from dispatcher.domain.evidence import Criterion
from dispatcher.repository.mirror import Mirror
from dispatcher.system.state_dir import StateDir
from dispatcher.verifier.gate_files import changed_gate_files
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


@pytest.fixture
def changed_for(tmp_path):
    repo = repository(tmp_path / "repo", FILES)
    edited = {name: f"{text}\n" for name, text in FILES.items() if name != "Makefile"}
    tip = commit(repo, {**edited, "pytest.py": ""})
    (layout := StateDir(tmp_path / "state")).create()
    (mirror := Mirror(layout, "project", Project(repo=str(repo), gate="true"))).fetch(lambda: False)
    return lambda gate: changed_gate_files(mirror, f"{tip}~", tip, Criterion(None, (gate,), 1, (), ()))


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
