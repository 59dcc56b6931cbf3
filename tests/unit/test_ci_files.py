"""What `init` makes of a project's CI."""

import subprocess

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from dispatcher.scaffold.candidates import Candidates
from dispatcher.scaffold.ci.expression import Unknown, may_hold, substituted
from dispatcher.scaffold.search import untried
from tests.support.project_files import project_files

CONTEXT = {"matrix.os": "ubuntu-latest", "matrix.python": "3.10", "matrix.later": None}
WORKFLOW = ".github/workflows/ci.yml"
NODE = {"package.json": '{"scripts": {}}', "package-lock.json": "{}"}
PYTHON = {"pyproject.toml": '[project]\nname = "quiz"\n'}


def workflow(*steps, on="pull_request", **job):
    steps = [{"run": step} if isinstance(step, str) else step for step in steps]
    return yaml.safe_dump({"on": on, "jobs": {"test": {"runs-on": "ubuntu-latest", "steps": steps, **job}}})


@pytest.fixture
def written(tmp_path):
    """What `init --no-trial` would write: the setup, the gate's lines, and what is left out."""

    def written(files, workdir=""):
        candidates = Candidates(project_files(tmp_path, files, workdir))
        found = untried(candidates, [])
        return found and (
            found.plan.setup,
            found.plan.gate.split("\n"),
            {e.what: e.why for e in found.left_out},
        )

    return written


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("matrix.python", "3.10"),
        ("matrix.tox || format('py{0}', matrix.python)", "py3.10"),
        ("matrix.python == '3.10' && '--cov' || ''", "--cov"),
        ("!startsWith(Matrix.OS, 'WINDOWS')", "true"),
        ("!matrix.tox == true", "true"),
        ("contains('it''s', '''')", "true"),
    ],
)
def test_an_expression_has_the_value_that_it_has_on_github(expression, value):
    assert substituted(f"run ${{{{ {expression} }}}}", CONTEXT) == f"run {value}"


@pytest.mark.parametrize(
    "expression", ["secrets.TOKEN", "matrix.later", "hashFiles('a')", "((", "__import__('os')", "lookup(1)"]
)
def test_a_value_that_only_ci_has_is_unknown_and_a_condition_on_it_may_hold(expression):
    with pytest.raises(Unknown):
        substituted(f"${{{{ {expression} }}}}", CONTEXT)
    assert may_hold(expression, CONTEXT)


@given(st.lists(st.sampled_from("( ) ! == && || , 'a' 1 matrix.os format( contains( [ . ' é".split())))  # noqa: SIM905
def test_any_condition_holds_or_does_not(tokens):
    assert may_hold(" ".join(tokens), CONTEXT) in (True, False)


def test_the_linters_of_ci_go_into_the_gate_before_its_tests(written):
    steps = "npm ci", "npm run build", "npm test  # all of them", "npm run lint && npm run typecheck"
    setup, gate, left_out = written(NODE | {WORKFLOW: workflow({"uses": "actions/checkout@v4"}, *steps)})
    assert (setup, gate, left_out) == (
        "npm ci",
        ["npm run build", "npm run lint", "npm run typecheck", "npm test"],
        {},
    )


@pytest.mark.parametrize(
    ("step", "why"),
    [
        ("sudo apt-get install gettext", "CI's machine"),
        ("npm publish", "publishes"),
        ("eslint . || true", "would not show a failure"),
        ("npm run lint | head", "would not show a failure"),
        ("npm start &", "would not show a failure"),
        ("git diff --exit-code", "not known to be"),
        ("[[ -n $A ]] && npm run lint", "logic of its own"),
        ("npm run lint:fix", "does not test"),
        ("npm run e2e -- --key ${{ secrets.KEY }}", "only CI has"),
        ("./notify.sh", "not known to be a test"),
        ("sed -i s/a/b/ index.js", "changes the checkout"),
        ("if true; then\nnpm run lint\nfi", "logic of its own"),
        ({"uses": "codecov/codecov-action"}, "an action"),
        ({"run": "npm run lint", "continue-on-error": True}, "passes without it"),
        ({"run": "Invoke-Lint", "shell": "pwsh"}, "not written for the shell"),
    ],
)
def test_a_step_that_is_left_out_is_named_with_the_reason(written, step, why):
    _, gate, left_out = written(NODE | {WORKFLOW: workflow("npm ci", "npm test", step)})
    name = step if isinstance(step, str) else step.get("run") or step["uses"]
    assert gate == ["npm test"] and why in left_out[name]


@pytest.mark.parametrize(
    "job",
    [
        {"runs-on": "windows-latest"},
        {"runs-on": "${{ matrix.os }}", "strategy": {"matrix": {"os": ["macos-14", "windows-2022"]}}},
        {"if": "startsWith(github.ref, 'refs/tags/')"},
        {"on": {"push": {"tags": ["v*"]}}},
        {"on": {"schedule": [{"cron": "0 0 * * *"}]}},
    ],
)
def test_a_job_that_no_change_starts_on_linux_gives_no_gate(written, job):
    assert written(NODE | {WORKFLOW: workflow("npm run test:ci", **job)}) is None


def test_each_cell_of_a_matrix_counts_but_only_with_the_python_that_is_here(written):
    version = subprocess.check_output(["python3", "-V"], text=True).split()[1].rpartition(".")[0]
    cells = [
        {"python": "3.9", "task": "test"},
        {"python": "3.14", "task": "test"},
        {"python": "3.14", "task": "lint"},
    ]
    cells += [
        {"python": "pypy3.9", "task": "test-pypy"},
        {"python": "3.9", "task": "test-win", "os": "windows"},
    ]
    steps = "pip install 'tox>=3.9'", "tox -e py${{ matrix.python }}-${{ matrix.task }}"
    setup, gate, _ = written(PYTHON | {WORKFLOW: workflow(*steps, strategy={"matrix": {"include": cells}})})
    assert setup == "python3 -m venv .venv && . .venv/bin/activate && pip install 'tox>=3.9'"
    assert gate == [". .venv/bin/activate", f"tox -e py{version}-lint", f"tox -e py{version}-test"]


@pytest.mark.parametrize(
    ("script", "gate"),
    [
        ("jest --shard=1/4", ["jest"]),
        ("set -o pipefail\njest 2>&1 | tee log", ["jest"]),
        ("echo 'a; b # c'; eslint docs src  # don't fix\njest", ["eslint docs src", "jest"]),
        ("if [ -f a ]; then\n  b\nfi\njest \\\n  --ci", ["jest --ci"]),
        ("pushd web\neslint .\npopd\njest", ["(cd web && eslint .)", "jest"]),
        ("PYTHONPATH=$PWD/a\nHOST=127.0.0.1\njest", ['PYTHONPATH="$PWD/a" HOST=127.0.0.1 jest']),
    ],
)
def test_a_script_gives_commands_that_each_mean_what_they_meant_in_it(written, script, gate):
    assert written(NODE | {WORKFLOW: workflow("npm ci", script)})[1] == gate


def test_a_tool_that_ci_installs_for_its_user_goes_into_the_projects_environment(tmp_path):
    steps = "uv tool install --python-preference only-managed tox --with tox-uv", "tox"
    first = Candidates(project_files(tmp_path, PYTHON | {WORKFLOW: workflow(*steps)})).for_tests[0]
    assert first.setup == "uv venv && uv pip install tox tox-uv"


def test_only_the_version_of_the_interpreter_is_replaced(written):
    steps = "pip install -e .", "mypy --python-version 3.1 src/package", "pytest"
    assert written(PYTHON | {WORKFLOW: workflow(*steps)})[1][1:] == list(steps[1:])


def test_tests_with_other_options_are_no_repeat(tmp_path):
    files = {
        "Cargo.toml": "",
        WORKFLOW: workflow("cargo test --doc", "cargo test --all", "A=1 cargo test --doc -v"),
    }
    candidates = Candidates(project_files(tmp_path, files))
    first = candidates.for_tests[0]
    assert [first.has_tests_like(each.steps[0]) for each in candidates.to_add(first)] == [False, True]


def test_a_variable_goes_with_its_command_unless_it_only_changes_the_output(written):
    env = {"TZ": "Asia/Tokyo", "FORCE_COLOR": "1", "SUITE": "unit tests", "KEY": "${{ secrets.KEY }}"}
    _, gate, _ = written(NODE | {WORKFLOW: workflow("export MODE=strict\nnpm test", env=env)})
    assert gate == ["SUITE='unit tests' TZ=Asia/Tokyo MODE=strict npm test"]


def test_local_workflows_and_actions_are_followed(written):
    caller = {
        "on": ["push"],
        "jobs": {"all": {"uses": "./.github/workflows/b.yml", "with": {"suite": "unit"}}},
    }
    action = {"runs": {"steps": [{"run": "npm ci --no-audit", "shell": "bash"}]}}
    steps = {"uses": "./.github/actions/install"}, "npm run test:${{ inputs.suite }}"
    files = {
        WORKFLOW: yaml.safe_dump(caller),
        ".github/workflows/b.yml": workflow(*steps, on="workflow_call"),
        ".github/actions/install/action.yml": yaml.safe_dump(action),
    }
    assert written(NODE | files)[:2] == ("npm ci --no-audit", ["npm run test:unit"])


MONOREPO = {
    "api/pyproject.toml": PYTHON["pyproject.toml"],
    "web/package.json": "{}",
    WORKFLOW: """
        on: pull_request
        jobs:
          web:
            defaults: {run: {working-directory: ./web}}
            steps: [{run: npm install}, {run: npm test}]
          api:
            steps: [{run: "cd api\\npip install -e .\\npytest"}]
        """,
}


def test_a_subfolder_gets_the_steps_that_run_in_it(written):
    setup, gate, _ = written(MONOREPO, "api")
    assert setup.endswith("activate && pip install -e .") and gate == [". .venv/bin/activate", "pytest"]
    assert written(MONOREPO, "web")[:2] == ("npm install", ["npm test"])


def test_the_top_of_a_monorepo_runs_each_step_in_its_folder(tmp_path):
    candidates = Candidates(project_files(tmp_path, MONOREPO))
    first = candidates.for_tests[0]
    whole = first.adding(*candidates.to_add(first))
    assert whole.gate == "(cd web && npm test)\n(cd api && . .venv/bin/activate && pytest)"
    assert whole.setup.startswith("(cd web && npm install) && (cd api && python3 -m venv .venv")


def test_the_tests_of_an_example_do_not_stand_in_for_the_projects_own(written):
    files = {"package.json": '{"scripts": {"test": "jest"}}', "example/package.json": "{}"}
    _, gate, left_out = written(
        files | {WORKFLOW: workflow("cd example && npm install && npm run test:page")}
    )
    assert gate == ["npm test"] and "in example/: npm run test:page" in left_out


def test_gitlab_jobs_inherit_what_they_extend(written):
    pipeline = """
        .node: &node
          before_script: [npm ci]
        lint: {extends: .node, script: npm run lint}
        unit: {<<: *node, script: [npm test]}
        slow: {script: npm run test:slow, when: manual}
        """
    setup, gate, left_out = written(NODE | {".gitlab-ci.yml": pipeline})
    assert (setup, gate, list(left_out)) == (
        "npm ci",
        ["npm run lint", "npm test"],
        [".gitlab-ci.yml, job slow"],
    )


def test_a_workflow_as_an_editor_saves_it_reads_the_same(written):
    text = "\ufeff\r\n" + workflow("npm ci", "npm run lint\nnpm test").replace("\n", "\r\n")
    assert written(NODE | {".gitea/workflows/CI.yaml": text})[1] == ["npm run lint", "npm test"]


@pytest.mark.parametrize(
    "text",
    [
        "on: [",
        "- a",
        "on: push\njobs: 3",
        'on: push\njobs: {a: {steps: [3, {run: [x]}, {run: "echo \'open"}], strategy: {matrix: x}}}',
        "on: push\njobs: {a: {uses: ./.github/workflows/ci.yml}}",
        "on: push\njobs: &a {a: *a}",
    ],
)
def test_a_malformed_workflow_leaves_the_other_files_to_decide(written, text):
    files = NODE | {"package.json": '{"scripts": {"test": "jest"}}', WORKFLOW: text}
    assert written(files)[:2] == ("npm ci", ["npm test"])
