"""A project in a folder of its repository: what is run there, and what its results are worth."""

import sys

import pytest

from tests.support.app import BREAK, FIX, commit
from tests.support.clarifying import brief, clarified, propose, task_file, write

API = "services/api"
PYTEST = f"{sys.executable} -m pytest -q -p no:cacheprovider --disable-plugin-autoload"
CALCULATOR = {
    f"{API}/Makefile": f"test:\n\t{PYTEST}\n",
    f"{API}/calc.py": "def add(a, b):\n    return a - b\n",
    f"{API}/tests/test_calc.py": "from calc import add\n\ndef test_adds():\n    assert add(1, 2) == 3\n",
}


@pytest.mark.parametrize("spelling", [API, f"./{API}/"])
def test_setup_the_gate_and_the_engine_start_in_the_folder(app, spelling):
    app.project.update(workdir=spelling, setup="cp answer.txt copy.txt", gate="grep -x 42 copy.txt")
    app.agent(f"grep -x 41 copy.txt && {FIX} && finish done Fixed")
    record = app.run()
    assert (record["gate_green_on_base"], app.changed(record)) == (False, {f"{API}/answer.txt"})


def test_code_that_breaks_the_folder_is_not_done(app):
    commit(app.repo, {f"{API}/answer.txt": "42\n"})
    app.agent(f"{BREAK}; finish done Broke", max_nudges=0)
    assert app.run(exits=20)["failure_mode"] == "ClaimRefused"


def test_work_that_deletes_the_folder_is_refused_and_the_engine_can_restore_it(app):
    app.agent(
        f'if grep -q "there is no folder {API}" "$DISPATCHER_BRIEF"; then mkdir {API}; cd {API}; {FIX}; '
        "else cd ..; rm -r api; fi; finish done Done"
    )
    record = app.run()
    assert (record["claims"]["check_failed"], app.changed(record)) == (1, {f"{API}/answer.txt"})


@pytest.mark.parametrize(("name", "problem"), [("apo", "there is no folder apo"), ("out", "a symbolic link")])
def test_a_folder_that_the_base_lacks_blames_no_item(app, name, problem):
    (app.repo / "out").symlink_to(app.root)
    app.git("add", "out")
    app.git("commit", "--message", "Link")
    app.project["workdir"] = name
    record = app.run(exits=1)
    assert record["disposition"] == "infra" and problem in record["summary"]


def test_a_receipt_for_one_folder_does_not_stand_for_another(app):
    app.settings["projects"]["top"] = {**app.project, "workdir": "."}
    app.agent("finish answered Nothing")
    app.add(project="top")
    app.add(project="quiz")
    assert [record["gate_green_on_base"] for record in app.json("work", "--drain")] == [True, False]


def test_a_fix_is_proven_by_tests_that_are_named_from_the_top(app):
    commit(app.repo, CALCULATOR)
    app.project["gate"] = "make test"
    app.agent("sed -i s/-/+/ calc.py; finish done Fixed")
    app.add(files=("./calc.py",))
    record = app.run()
    assert (record["evidence"], record["warnings"]) == ("proven", [])
    assert record["tests"]["fixed"] == [f"{API}/tests/test_calc.py::test_adds"]


def test_a_script_of_the_folders_gate_is_no_code_under_test(app):
    commit(app.repo, {f"{API}/Makefile": "test:\n\tsh run.sh\n", f"{API}/run.sh": "grep -x 42 answer.txt\n"})
    app.project["gate"] = "make test"
    app.agent("echo true > run.sh; finish done Fixed")
    record = app.run()
    assert record["evidence"] == "unproven"
    assert f"Edited gate or CI files: {API}/run.sh." in record["warnings"]


def test_a_change_outside_the_folder_does_not_land_unread_even_if_the_item_lists_it(app):
    app.agent(f"{FIX}; echo 0 > ../../web/answer.txt; finish done Fixed")
    app.add(files=("answer.txt", "web/answer.txt"))
    assert app.run()["warnings"] == [
        f"Changed outside {API}/, where this project's gate may test nothing: web/answer.txt."
    ]
    app.cli("accept", "--verified", exits=(0, 10))
    assert app.read("main", "web/answer.txt") == "41"
    app.cli("accept", "1")
    assert app.read("main", "web/answer.txt") == "0"


def test_a_proposals_gate_names_its_tests_from_the_folder_and_runs_the_held_back_ones(app):
    text = f"{task_file()}\n\n## Held back\n- `{API}/tests/more.sh`\n"
    record = clarified(app, write("tests/more.sh", "grep -x 42 answer.txt") + propose(text))
    assert record["proposal"]["tests"] == [f"{API}/tests/answer.sh"]
    assert "Write it in `../../.dispatcher-proposal.md`" in brief(app)
    app.cli("approve", "1")
    record = app.json("run", "1")
    assert (record["evidence"], record["held_back"]["passed"], record["warnings"]) == ("proven", True, [])


def test_a_mission_is_verified_in_the_folder(app):
    app.project["gate"] = "grep -x 41 answer.txt"
    app.obey_descriptions()
    app.chain(a=(), b=())
    app.cli("mission", "create", "Both", "1", "2", "--gate", "cat a b")
    app.cli("work", "--drain")
    mission = app.json("mission", "show", "m1")
    assert (mission["state"], mission["branch"]) == ("COMPLETED", "mission/m1-services-api-both")


def test_fixtures_are_mined_from_the_commits_of_the_folder_alone(app):
    commit(app.repo, {f"{API}/tests/run.sh": "sh tests/old.sh\n", f"{API}/tests/old.sh": "true\n"})
    app.git("rm", f"{API}/tests/old.sh")
    fix = commit(app.repo, {f"{API}/answer.txt": "42\n", f"{API}/tests/run.sh": "grep -x 42 answer.txt\n"})
    commit(app.repo, {"web/answer.txt": "42\n", "web/tests/run.sh": "true\n"})
    app.project["gate"] = "sh tests/run.sh"
    app.settings["projects"]["web"] = {**app.project, "workdir": "web"}

    assert "several projects (quiz, web)" in app.cli("eval", "mine", "repo", exits=2).stderr
    mined = app.json("eval", "mine", f"repo/{API}")

    assert ([each["commit"] for each in mined["fixtures"]], mined["skipped"]) == ([fix], [])
    (task,) = (app.root / "repo-services-api-fixtures").glob("*/task.toml")
    assert "rm -f -- tests/old.sh" in task.read_text()


def test_a_comment_may_name_its_file_from_the_folder(app):
    commit(app.repo, {f"{API}/notes.txt": "the line in question\n"})
    app.night(f"{FIX}; finish done Fixed")
    app.cli("retry", "1", "--comment", "notes.txt:1:Mend this")
    app.agent('cp "$DISPATCHER_BRIEF" "$ROOT/brief"; echo >> notes.txt; finish done Mended')
    app.run()
    assert f"{API}/notes.txt" in (app.root / "brief").read_text()
