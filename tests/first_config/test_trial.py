"""`init` tries its candidates in the sandbox, and writes the first that is fit to judge work."""

import os
import signal
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.app import commit, eventually, git, repository
from tests.support.scripted_model import bash, finish
from tests.support.servers import resolve_test_names

TEST = """import unittest
import calc

class Calc(unittest.TestCase):
    def test_answer(self):
        self.assertEqual(calc.ANSWER, 42)
"""
CALC = {"calc.py": "ANSWER = 42\n", "test_calc.py": TEST}
UNITTEST = "python3 -m unittest"


def ci(*steps):
    job = {"steps": [{"run": step} for step in steps]}
    return {".github/workflows/ci.yml": yaml.safe_dump({"on": "push", "jobs": {"ci": job}})}


def makefile(**targets):
    return {"Makefile": "".join(f"{name}:\n\t{command}\n" for name, command in targets.items())}


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("no-such-runner", "No such file"),
        ("true", "still passes when the code is broken"),
        (f"{UNITTEST} || true", "still passes when the code is broken"),
        (f"cd .installed && {UNITTEST}", "does not test this checkout"),
        (f"cd .installed && {UNITTEST} && ! grep -q raise ../calc.py", "does not test this checkout"),
        (f"cd .skipped && {UNITTEST}", "runs no test"),
        (f"echo >> calc.py; {UNITTEST}", "changed tracked files"),
    ],
)
def test_a_candidate_that_could_not_judge_work_is_passed_over(app, init, command, reason):
    copies = {f".installed/{name}": text for name, text in CALC.items()}
    skipped = TEST.replace("import calc", "").replace("class ", "@unittest.skip('')\nclass ")
    commit(app.repo, CALC | copies | {".skipped/test_calc.py": skipped} | makefile(test=command))

    written = init()

    assert reason in written.progress and written.project["gate"] == UNITTEST
    assert "1 test passed, and the gate fails when the code is broken" in written.said
    assert app.git("status", "--porcelain", "--ignored") == "?? dispatcher.toml"
    assert not list(Path.home().glob(".local/state/dispatcher/*/trees/*"))


def test_the_checks_of_ci_that_pass_join_the_gate_and_refuse_work_that_ci_would(app, init):
    targets = makefile(
        test=UNITTEST, lint="! grep -n print calc.py", types="no-such-checker", coverage=UNITTEST
    )
    commit(
        app.repo, CALC | targets | ci("make test", "make lint", "make types", "make coverage", "make deploy")
    )

    written = init()

    assert written.project["gate"].split("\n") == ["make lint", "make test", ""]
    left_out = written.said.partition("left out of the gate")[2]
    assert all(
        text in left_out for text in ("make types", "no-such-checker", "same tests again", "make deploy")
    )
    app.model.script(
        bash("echo 'print(1)' >> calc.py"), finish(), bash("sed -i 's/print/abs/' calc.py"), finish()
    )
    app.cli("add", "Say it", cwd=app.repo)
    record = app.json("run", "1", cwd=app.repo)
    assert (record["disposition"], record["claims"]["check_failed"]) == ("done", 1)


def test_a_step_whose_tool_is_missing_is_left_out_untried(app, init):
    commit(app.repo, CALC | {"requirements.txt": ""} | ci("uv run ruff check", UNITTEST))
    app.env["PATH"] = os.defpath

    written = init()

    assert "uv" not in written.project["gate"] and "uv run" not in written.progress
    assert "It needs uv, which is not installed." in written.said


def test_pre_commit_joins_the_gate_and_works_in_a_later_checkout(app, init):
    hook = {"id": "no-print", "name": "no-print", "entry": "print", "language": "pygrep", "types": ["python"]}
    hooks = repository(app.root / "tools/hooks", {".pre-commit-hooks.yaml": yaml.safe_dump([hook])})
    config = {
        "repos": [{"repo": str(hooks), "rev": git(hooks, "rev-parse", "HEAD"), "hooks": [{"id": "no-print"}]}]
    }
    commit(app.repo, CALC | {".pre-commit-config.yaml": yaml.safe_dump(config)})
    app.env["PATH"] = f"{Path(sys.executable).parent}:{hooks}:{os.defpath}"  # a sandbox shows what is on PATH

    assert init().project["gate"] == f"pre-commit run --all-files\n{UNITTEST}\n"


def test_a_check_that_passes_only_after_the_tests_is_left_out(app, init):
    targets = makefile(test=f"{UNITTEST} && touch report", lint="test -f report")
    commit(app.repo, CALC | targets | ci("make test", "make lint"))
    written = init()
    assert written.project["gate"] == "make test" and "It passes alone" in written.said


def test_on_a_red_base_the_nearest_candidate_is_written_and_its_failure_is_shown(app, init):
    failing = TEST + "    def test_later(self):\n        self.fail('not yet')\n"
    commit(app.repo, CALC | {"test_calc.py": failing} | makefile(test="no-such-runner", lint="true"))

    written = init()

    assert written.project["gate"] == f"make lint\n{UNITTEST}\n"
    assert all(
        text in written.said for text in ("No candidate passed", "test_later", "not yet", "find-setup")
    )


def test_tests_that_fail_only_in_a_sandbox_do_not_keep_the_gate_red(app, init):
    tests = """import os, socket, calc
def test_answer():
    assert calc.ANSWER == 42
def test_direct():
    assert "http_proxy" not in [*os.environ]
def test_online():
    socket.getaddrinfo("service.invalid", 443)
"""
    commit(app.repo, CALC | {"test_calc.py": tests})
    app.env["PATH"] = f"{Path(sys.executable).parent}:{os.defpath}"

    written = init()

    assert "2 tests passed" in written.said and written.project["gate_network"] is False
    assert written.project["env"] == {"PYTEST_ADDOPTS": "--deselect test_calc.py::test_online"}
    assert "It needs the internet.\n    test_calc.py::test_online" in written.said


@pytest.mark.parametrize("typed", [None, "y\n"])
def test_an_ignored_file_that_the_tests_need_is_copied_only_if_the_user_agrees(app, init, typed):
    commit(
        app.repo,
        CALC | {".gitignore": ".env.local\n", "calc.py": "ANSWER = int(open('.env.local').read())\n"},
    )
    (app.repo / ".env.local").write_text("42")
    written = init(typed=typed)
    assert written.project.get("copy") == ([".env.local"] if typed else None)
    assert ("1 test passed" if typed else 'copy = [".env.local"]') in written.said


def test_the_top_of_a_monorepo_keeps_the_tests_of_each_folder_though_some_fail(app, init):
    files = {f"{folder}/{name}": text for folder in ("web", "api") for name, text in CALC.items()}
    commit(
        app.repo,
        files | {"api/calc.py": "ANSWER = 0\n"} | ci(f"cd web && {UNITTEST}", f"cd api && {UNITTEST}"),
    )

    written = init()

    assert written.project["gate"] == f"(cd web && {UNITTEST})\n(cd api && {UNITTEST})\n"
    assert "No candidate passed" in written.said and "api/test_calc.py" in written.said


def test_without_a_trial_nothing_of_the_project_runs(app, init, index):
    commit(app.repo, CALC | makefile(test="false", lint="false"))
    written = init("--no-trial")
    assert written.project["gate"] == "make lint\nmake test\n" and not written.progress
    assert not (Path.home() / ".local/state/dispatcher").exists()


def test_a_given_gate_is_written_whatever_its_trial_says(app, init):
    commit(app.repo, CALC | makefile(test=UNITTEST, lint="true"))
    written = init("--gate", "true")
    assert written.project["gate"] == "true" and "does not test this checkout" in written.said


def test_ctrl_c_ends_the_trial_and_writes_nothing(app, init):
    commit(app.repo, CALC | makefile(test="touch started; sleep 600"))
    process = app.start("init", "--model", "scripted", cwd=app.repo)
    trees = eventually(lambda: [*Path.home().glob(".local/state/dispatcher/*/trees/*/*/started")])[0].parents[
        2
    ]
    process.send_signal(signal.SIGINT)
    app.wait(process, exits=(30, 130))
    assert not (app.repo / "dispatcher.toml").exists() and not list(trees.iterdir())


@pytest.mark.parametrize(
    ("how", "is_allowed"), [("silent", False), ("no", False), ("yes", True), ("flag", True), ("named", True)]
)
def test_a_host_is_added_only_if_the_project_names_it_or_the_user_agrees(app, init, index, how, is_allowed):
    resolve_test_names(app)
    host, address = (f"{name}:{index.server_port}" for name in ("data.test", "127.0.0.1"))
    download = f"import urllib.request\nurllib.request.urlopen('http://{host}/dep')\nANSWER = 42\n"
    named = {".gitmodules": f"# see\n[other]\nurl = http://{host}/x\n"} if how == "named" else {}
    commit(app.repo, CALC | {"calc.py": download} | named)

    flags = "--allow-host", address, *(("--allow-host", host) if how == "flag" else ())
    written = init(*flags, typed={"yes": "y\n", "no": "n\nn\n"}.get(how))

    assert written.project["network"] == [address, *[host] * is_allowed]
    assert ("In the sandbox, 1 test passed" in written.said) == is_allowed == bool(index.hosts)
    assert is_allowed or f'network = ["{address}", "{host}"]' in written.said


def test_in_a_subfolder_with_a_manifest_code_that_breaks_it_is_not_done(app, init):
    api = {f"api/{name}": text for name, text in (CALC | makefile(test=UNITTEST) | {"setup.cfg": ""}).items()}
    commit(app.repo, api | {"api/docs/requirements.txt": ""} | makefile(test="true"))

    written = init("--gate", "make test", folder=app.repo / "api/docs")

    assert (written.project["repo"], written.project["workdir"]) == ("..", "api")
    app.model.script(bash("echo 'ANSWER = 0' > calc.py"), finish(), finish("blocked", "It fails."))
    app.cli("add", "Break it", cwd=app.repo / "api")
    assert app.json("run", "1", cwd=app.repo / "api", exits=10)["claims"]["check_failed"] == 1
