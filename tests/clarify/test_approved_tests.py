"""The run that does the work, under approved tests."""

import pytest

from tests.support.app import BREAK, FIX, commit
from tests.support.clarifying import (
    CHECK,
    SOLVE,
    TEST,
    agents,
    approved,
    brief,
    capture,
    clarified,
    propose,
    task_file,
    write,
)
from tests.support.scripted_model import bash, forever


def test_an_engine_that_weakens_the_approved_test_is_refused_and_the_next_run_gets_it_back(app):
    approved(app, f"{BREAK}; echo true > {TEST}; finish done Easy.", max_iterations=1)

    refused = app.json("run", "1", exits=20)
    assert (refused["evidence"], refused["claims"]["check_error"]) == (None, 1)

    agents(app)
    run = app.json("run", "1")
    assert (run["evidence"], app.read(run["branch"], TEST)) == ("proven", CHECK)


def test_tests_that_pass_on_the_moved_base_still_land_but_prove_nothing(app):
    approved(app, "finish done Nothing more was needed.")
    commit(app.repo, {"answer.txt": "42\n"})

    run = app.json("run", "1")

    assert (run["evidence"], app.changed(run)) == ("unproven", {TEST})
    assert "claim `done` all the same" in brief(app) and "passed before the engine started" in app.comment
    app.cli("accept", "1")
    assert app.read("main", TEST) == CHECK


def test_tests_are_proven_red_again_on_a_moved_base_and_land_under_a_projects_pins(app):
    app.project["pins"] = ["tests/**"]
    approved(app)
    commit(app.repo, {"answer.txt": "40\n"})

    assert app.json("run", "1")["evidence"] == "proven" and "expected 42, got 40" in brief(app)

    commit(app.repo, {"tests/later.sh": "true\n"})
    app.cli("accept", "1")
    assert app.read("main", TEST) == CHECK


def test_the_maintainer_amends_a_test_that_the_engine_says_is_wrong(app):
    approved(app, f'grep -q 43 {TEST} || exec finish blocked "It should be 43."; {BREAK}; finish done Fixed.')
    assert app.json("run", "1", exits=10)["branch"] is None
    assert f"edit 1 --test {TEST}" in app.comment

    app.cli("edit", "1", "--test", TEST, "--file", "-", stdin=CHECK.replace("42", "43"))
    app.cli("retry", "1")
    (run,) = app.json("work", "--drain")

    assert (run["evidence"], app.read(run["branch"])) == ("proven", "43")
    assert "has amended them since the last attempt" in brief(app)
    assert "were amended after an earlier attempt" in app.cli("review", "1").stdout


def test_no_engine_is_started_on_a_test_that_was_amended_to_have_a_syntax_error(app):
    approved(app)
    app.cli("edit", "1", "--test", TEST, "--file", "-", stdin="if then\n")

    run = app.json("run", "1", exits=10)

    assert run["iterations"] == 0 and "has a syntax error" in run["summary"]


def test_an_answer_has_a_warning_while_the_approved_tests_fail_and_accepting_it_says_they_are_left(app):
    approved(app, 'finish answered "Nothing to change."')

    assert "the gate fails on the base" in app.json("run", "1", exits=10)["warnings"][0]
    assert "approved tests were not added" in app.cli("accept", "1").stdout


def test_the_engine_finds_the_programs_on_the_projects_path_and_those_on_the_workers(app):
    (app.root / "tools").mkdir()
    (app.root / "tools" / "own-tool").symlink_to("/bin/true")
    app.project["env"] = {"PATH": f"{app.root / 'tools'}:/usr/bin:/bin"}
    approved(app, f"own-tool && {FIX}; finish done Fixed.")

    assert app.json("run", "1")["evidence"] == "proven"


def test_a_persons_commit_to_an_approved_test_is_kept_by_a_revision_and_lands(app):
    approved(app)
    branch = app.json("run", "1")["branch"]
    app.git("switch", "--quiet", branch)
    commit(app.repo, {TEST: f"# Mine.\n{CHECK}\n"})
    app.git("switch", "--quiet", "main")
    agents(app, work="touch more; finish done More.")

    app.cli("retry", "1")
    (run,) = app.json("work", "--drain")
    app.cli("accept", "1")

    assert (run["branch"], run["evidence"]) == (branch, "proven")
    assert app.read("main", TEST).startswith("# Mine.")


def test_a_test_that_conflicts_with_the_base_is_left_to_the_engine_and_proves_nothing(app):
    approved(app, f'grep -q "^<<<<<<<" {TEST} && echo true > {TEST} && {SOLVE}')
    commit(app.repo, {TEST: "test -e answer.txt\n"})

    run = app.json("run", "1")

    assert (run["evidence"], run["conflicts"]) == ("unproven", [TEST]) and "not pinned" in run["warnings"][0]


def extending(name):
    """A script that proposes to make the file `name`, with a test at the end of tests/all.sh."""
    gate = task_file("sh -e tests/all.sh", f"Make {name}")
    return f"echo 'test -e {name}' >> tests/all.sh\n{propose(gate, None)}"


@pytest.mark.parametrize("are_both_run_first", [False, True], ids=["in turn", "together"])
def test_two_proposals_add_to_one_test_file_and_both_land_with_no_warning(app, are_both_run_first):
    commit(app.repo, {"tests/all.sh": "set -e\ntest -e answer.txt\n"})
    work = 'name=$(sed -n "1s/.*Make //p" "$DISPATCHER_BRIEF"); touch $name; echo true > tests/$name.sh'
    for name in "ab":
        agents(app, extending(name), f"{work}; finish done Made.")
        app.cli("clarify", capture(app, name))
    assert [row["warnings"] for row in app.json("review")] == [[], []]
    app.cli("approve", "1", "2")

    app.cli("run", "1")
    if are_both_run_first:
        app.cli("run", "2")
    app.cli("accept", "--verified", "--evidence", "proven", exits=20 if are_both_run_first else 0)
    if are_both_run_first:
        app.cli("retry", "2")
    (run,) = app.json("work", "--drain")

    assert (run["evidence"], run["warnings"]) == ("proven", [])
    app.cli("accept", "2")
    assert app.read("main", "tests/all.sh") == "set -e\ntest -e answer.txt\ntest -e a\ntest -e b"


def test_a_proposal_that_removes_or_changes_an_old_test_has_a_warning(app):
    old = "def test_a():\n    assert 1\n\n\ndef test_b():\n    assert 2\n"
    commit(app.repo, {"tests/test_old.py": old})

    clarified(app, write("tests/test_old.py", "def test_a():\n    assert 3") + propose())

    warnings = " ".join(app.json("review", "1")["warnings"])
    assert "test_b" in warnings and "weakened in test_a" in warnings


def test_work_that_gets_round_the_approved_gate_through_another_file_is_not_proven(app):
    commit(app.repo, {"tests/runner": '. "$1"\n'})
    work = f"{BREAK}; echo true > tests/runner; finish done Easy."
    clarified(app, propose(task_file(f"sh tests/runner ./{TEST}")), work)
    app.project["gate"] = "true"
    app.cli("approve", "1")

    assert app.json("run", "1")["evidence"] == "unproven"


def test_work_that_rightly_changes_an_old_test_is_still_proven_by_the_approved_one(app):
    commit(app.repo, {"tests/old.sh": "grep -q 41 answer.txt\n"})
    approved(app, f"{FIX}; sed -i s/41/42/ tests/old.sh; finish done Fixed.")

    run = app.json("run", "1")

    assert (run["evidence"], run["cross_check"]["base_tests_pass"]) == ("proven", False)


def test_propose_prepares_the_inbox_once_and_runs_nothing(app):
    app.project["clarify"] = "Propose"
    app.settings["max_unreviewed"] = 2
    agents(app)
    for _ in range(3):
        capture(app)

    assert [run["kind"] for run in app.json("work", "--drain")] == ["clarify"] * 2

    app.cli("discard", "1")
    assert [(item["id"], item["kind"]) for item in app.json("doctor", "--quick")["tonight"]] == [
        ("3", "clarify")
    ]


def test_auto_runs_a_proven_proposal_that_night_and_says_that_no_person_saw_its_test(app, webhook):
    app.settings["clarify"] = "auto"
    prose = propose(task_file(None) + "No gate: prose.", None)
    agents(app, f'if grep -q Docs "$DISPATCHER_BRIEF"; then\n{prose}\nelse\n{propose()}\nfi')
    capture(app), capture(app, "Docs")
    assert "needs the sandbox" in app.cli("work", "--drain", exits=2).stderr
    app.sandboxed()

    runs = app.json("work", "--drain")

    assert sorted((run["item_id"], run["kind"]) for run in runs) == [
        ("1", "clarify"),
        ("1", "work"),
        ("2", "clarify"),
    ]
    done, waiting = app.json("review")
    assert (done["evidence"], done["approved_tests"]["approved_by"], waiting["group"]) == (
        "proven",
        None,
        "proposal",
    )
    assert all("No person saw the tests" in text for text in (app.comment, app.cli("review").stdout))
    assert "[proven, by tests that no person saw] 1:" in webhook.messages[-1]["message"]


def test_auto_leaves_a_proposal_that_has_a_gate_and_no_test_file(app):
    app.settings["clarify"] = "auto"
    app.sandboxed()
    agents(app, propose(task_file("grep -q 42 answer.txt"), None))
    capture(app)

    assert [(run["kind"], run["disposition"]) for run in app.json("work", "--drain")] == [("clarify", "done")]
    assert app.item().status == "inbox"


def test_an_unattended_clarify_run_keeps_to_the_nights_cap(app):
    app.settings |= {"clarify": "propose", "max_night_tokens": 6_000}
    app.model.window, app.model.count = 128_000, lambda _: 4_000
    app.model.script(forever(bash("date +%N")))
    capture(app), capture(app)

    (run,) = app.json("work", "--drain")

    assert (run["disposition"], len(app.model.requests), app.item().status) == ("canceled", 1, "inbox")


def test_a_test_that_failed_for_an_outside_reason_proves_nothing_once_that_is_gone(app):
    clarified(app, propose(test=f"test -e {app.out}/up"), "finish done Nothing.")
    app.cli("approve", "1")
    (app.out / "up").touch()

    assert app.json("run", "1")["evidence"] == "unproven"


def test_the_projects_gate_is_not_taken_for_an_approved_one_that_has_been_removed(app):
    approved(app, "touch other; finish done Other.")
    app.project["gate"] = "true"
    app.cli("edit", "1", "--gate", "")

    assert app.json("run", "1")["evidence"] == "unproven"


def test_a_test_follows_its_file_when_the_base_renames_that(app):
    lines = "".join(f"# line {number}\n" for number in range(20))
    commit(app.repo, {"tests/old.sh": lines})
    extend = "echo 'grep -q 42 answer.txt' >> tests/old.sh"
    clarified(app, f"{extend}\n{propose(task_file('cat tests/*.sh | sh'), None)}")
    app.cli("approve", "1")
    app.git("mv", "tests/old.sh", "tests/new.sh"), app.git("commit", "--message", "Rename")

    run = app.json("run", "1")

    assert (run["evidence"], run["approved_tests"]["paths"]) == ("proven", ["tests/new.sh"])


def test_a_result_whose_test_has_been_amended_is_no_longer_proven(app):
    approved(app)
    app.cli("run", "1")

    app.cli("edit", "1", "--test", TEST, "--file", "-", stdin="false\n")

    (row,) = app.json("review")
    assert row["evidence"] == "unproven" and "amended" in row["warnings"][0]


def test_auto_leaves_a_proposal_that_a_person_has_sent_back(app):
    clarified(app)
    app.sandboxed()
    app.settings["clarify"] = "auto"
    app.cli("retry", "1", "--note", "Tighter.")

    assert [run["kind"] for run in app.json("work", "--drain")] == ["clarify"]
