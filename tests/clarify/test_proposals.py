"""From a captured line to an approved proposal."""

import re
import signal
from pathlib import Path

import pytest

from tests.support.app import FIX, commit, eventually
from tests.support.clarifying import (
    CHECK,
    TEST,
    agents,
    brief,
    capture,
    clarified,
    draft,
    editor,
    propose,
    task_file,
    write,
)
from tests.support.scripted_model import bash, call, finish


def test_a_captured_line_ends_as_a_proven_change_with_the_tests_and_nothing_else_of_the_clarify_run(app):
    commit(app.repo, {".gitignore": ".*\n!.gitignore\n"})
    record = clarified(app, f"{FIX}; touch scribble\n{propose()}")

    assert (record["kind"], record["evidence"], app.item().status, app.branches()) == (
        "clarify",
        None,
        "inbox",
        set(),
    )
    (row,) = app.json("review")
    proposal = row["proposal"]
    assert (row["group"], proposal["tests"], proposal["gates"]) == ("proposal", [TEST], [f"sh {TEST}"])
    assert "expected 42, got 41" in proposal["failure"] and proposal["left_out"] == ["answer.txt", "scribble"]
    page = app.cli("review", "1").stdout
    assert f"+{CHECK}" in page and "expected 42, got 41" in page
    assert "approve 1" in app.cli("accept", "1", exits=2).stderr

    app.cli("approve", "1")
    item = app.item()
    assert (item.status, item.title, item.criteria) == ("ready", "Make the answer 42", ("It says 42",))
    assert "answer is off" in item.description

    run = app.json("run", "1")
    assert (run["attempt"], run["evidence"], run["warnings"]) == (1, "proven", [])
    assert app.changed(run) == {"answer.txt", TEST} and "expected 42, got 41" in brief(app)
    assert app.comment.startswith("Proven: the approved tests failed")
    app.cli("accept", "--verified", "--evidence", "proven")
    assert app.read("main", TEST) == CHECK


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("finish done Nothing.", "there is no proposal"),
        (propose(test="true"), "the gate passes on the base"),
        (f"{FIX}\n{propose(test='! grep -q 42 answer.txt')}", "the gate passes on the base"),
        (propose(test="test -e ran || { touch ran; exit 1; }"), "and then passed"),
        (propose(test="no-such-runner | grep ok"), "no-such-runner: not found"),
        (f"echo false > check.sh\n{propose(task_file('sh check.sh'), None)}", "check.sh, which is not taken"),
        (propose(task_file(None), None), "has no gate"),
        (f"echo lax > tests/check.txt\n{propose()}", "tests/check.txt is pinned"),
        (propose(test="if then"), "has a syntax error"),
        (f"{draft()}printf 'caf\\351' >> \"$DISPATCHER_PROPOSAL\"; finish done x", "is not UTF-8"),
    ],
    ids=["none", "green", "own tree", "flaky", "no program", "no test", "no gate", "pin", "syntax", "cp1252"],
)
def test_an_unsound_proposal_is_refused_and_the_engine_is_told_why(app, script, said):
    app.project["pins"] = ["tests/**"]
    told = 'grep -q "was refused" "$DISPATCHER_BRIEF"'

    record = clarified(app, f"if {told}; then finish failed Sorry.; else\n{script}\nfi", exits=20)

    assert said in brief(app) and (record["claims"]["accepted"], record["proposal"]) == (0, None)
    assert "no proposal" in app.cli("approve", "1", exits=2).stderr and app.item().status == "inbox"


@pytest.mark.parametrize(
    ("path", "added", "said"),
    [
        ("lib.rs", "#[cfg(test)]\nmod tests {\n    #[test]\n    fn a() {}\n}", "a test inside lib.rs"),
        ("lib.py", 'def a():\n    """\n    >>> a()\n    42\n    """', "a test inside lib.py"),
        ("lib.py", "answer = 42", "the changes to lib.py are left out"),
    ],
    ids=["rust", "doctest", "no test"],
)
def test_the_engine_is_told_of_an_edit_to_a_source_file_and_refused_if_that_has_a_test(
    app, path, added, said
):
    commit(app.repo, {path: "\n"})
    app.lane["max_iterations"] = 3
    app.model.script(bash(write(path, added) + draft()), call("run_checks"), finish())

    app.cli("clarify", capture(app), exits=20 if "inside" in said else 0)

    assert said in app.model.requests[-1]["messages"][-1]["content"]


def test_a_test_that_the_projects_formatter_rejects_is_pointed_out_with_the_proof(app):
    quoting = '# a line that both commands print\nhead -1 "$0"; echo "forty" "two is missing"; exit 1'
    untidy = f'grep -q Wide "$DISPATCHER_BRIEF" && sed -i "1s/$/ /" {TEST}'
    agents(app, f"{draft(test=quoting)}{untidy}; finish done x")
    app.project["gate"] = f"! grep -rn ' $' tests && {app.project['gate']}"

    assert re.search(
        r"1 +proposal +Neat\n2 +proposal +Wide",
        app.cli("clarify", capture(app, "Neat"), capture(app, "Wide")).stdout,
    )

    neat, wide = (app.json("review", item)["proposal"]["failure"] for item in "12")
    assert "in another way" not in neat and f"{TEST}:1:" in wide.partition("in another way")[2]


def test_a_proposal_that_is_never_claimed_is_nudged_and_can_still_be_approved(app):
    record = clarified(app, draft(), exits=20)

    assert (record["failure_mode"], record["nudges"], app.changed(record)) == ("FinishDiscipline", 2, {TEST})
    (row,) = app.json("review")
    assert row["group"] == "proposal" and "never said" in row["warnings"][0]
    app.cli("approve", "1")


def test_work_that_no_test_can_show_is_proposed_with_a_reason_and_ends_unproven(app):
    clarified(app, propose(task_file(None) + "No gate: it is only prose.", None))
    assert "No gate: it is only prose." in app.cli("review").stdout

    app.cli("approve", "1")

    assert app.json("run", "1")["evidence"] == "unproven"


def test_the_answer_to_a_question_reaches_the_next_clarify_run_with_the_draft(app):
    ask = f'{write(TEST, CHECK)}finish blocked "42 or 43? I recommend 42."'
    record = clarified(app, f"if [ -e {TEST} ]; then\n{propose(test=None)}\nelse\n{ask}\nfi", exits=10)
    assert (app.json("review")[0]["group"], app.changed(record)) == ("question", {TEST})

    app.cli("retry", "1", "--note", "The first.")
    assert (app.item().status, app.json("review")) == ("inbox", [])
    (again,) = app.json("work", "--drain")

    assert (again["kind"], again["disposition"]) == ("clarify", "done")
    assert "42 or 43?" in brief(app) and "The first." in brief(app)
    assert app.json("work", "--drain") == []


def test_what_is_already_done_is_closed_by_accept_and_a_discarded_proposal_can_be_restored(app):
    clarified(app, f'grep -q Old "$DISPATCHER_BRIEF" && exec finish answered "Done in 1.2."\n{propose()}')
    app.cli("clarify", capture(app, "Old wish"), exits=10)
    assert [row["group"] for row in app.json("review")] == ["proposal", "answered"]

    app.cli("accept", "2"), app.cli("discard", "1")
    assert (app.item("2").status, app.json("review")) == ("done", [])
    app.cli("restore", "1")

    assert app.json("approve", "1")[0]["decision"]["verb"] == "approved"


def test_an_edited_proposal_is_proven_again(app):
    clarified(app)

    app.cli("edit", "1", "--gate", "true", "--priority", "high")
    assert "passes on the base" in app.cli("approve", "1", exits=20).stderr
    assert (app.item().status, app.item().title, app.item().priority) == ("inbox", "answer is off", "high")
    assert "passes on the base" in app.cli("review", "1").stdout.partition("WHY IT CANNOT BE APPROVED")[2]

    editor(app, f"""sed -i 's|^true$|sh {TEST}|; s/^# .*/# Make it 43/' "$1" """)
    app.cli("edit", "1")
    app.cli("edit", "1", "--test", TEST, "--file", "-", stdin=CHECK.replace("42", "44"))
    assert "expected 44, got 41" in app.cli("verify", "1").stdout
    assert "expected 44, got 41" in app.json("review", "1")["proposal"]["failure"]
    app.cli("edit", "1", "--test", TEST, "--file", "-", stdin=CHECK.replace("42", "43") + "\r\n")
    assert "expected 43, got 41" in app.cli("approve", "1").stdout

    assert app.item().title == "Make it 43"
    assert app.json("run", "1", exits=20)["failure_mode"] == "ClaimRefused"


def test_the_items_own_gate_and_words_outlast_two_proposals(app):
    agents(app)
    app.cli("clarify", capture(app, description="See the trace.", gate="test -e own", criteria=("Mine",)))
    editor(app, """sed -i 's/^- It says 42/&\\n- Mine/' "$1" """)
    app.cli("edit", "1")
    app.cli("approve", "1")
    agents(app, propose(task_file("grep -q 43 answer.txt", "Make it 43").replace("says 42", "says 43"), None))

    app.cli("clarify", "1"), app.cli("approve", "1")

    item = app.item()
    assert "test -e own" in item.gate and "43" in item.gate and TEST not in item.gate
    assert item.criteria == ("It says 43", "Mine") and item.description.count("See the trace.") == 1


def test_a_large_item_becomes_a_mission_in_which_each_part_has_only_its_own_tests(app):
    app.project["pins"] = ["tests/**"]
    parts = (task_file(f"sh tests/{name}.sh", f"Item {n}: Make {name}") for n, name in enumerate("ab", 1))
    tests = write("tests/a.sh", "test -e a") + write("tests/b.sh", "test -e a && test -e b")
    work = 'touch $(sed -n "1s/.*Make //p" "$DISPATCHER_BRIEF"); finish done Made.'
    agents(app, tests + propose("# Make both\n\n" + "\n\n".join(parts), None), work)
    app.cli("clarify", capture(app, description="See the trace.", pins=("answer.txt",)))

    app.cli("edit", "1", "--priority", "high")
    assert "mission m1" in app.cli("approve", "1").stdout
    first = app.item("2")
    assert (first.pins, first.priority) == (("answer.txt",), "high") and "See the trace." in first.description
    runs = app.json("work", "--drain")

    assert [(run["item_id"], run["evidence"], run["approved_tests"]["paths"]) for run in runs] == [
        ("2", "proven", ["tests/a.sh"]),
        ("1", "proven", ["tests/b.sh"]),
    ]
    assert [(row["id"], row["title"], row["evidence"]) for row in app.json("review")] == [
        ("m1", "Make both", "proven")
    ]
    app.cli("accept", "m1")
    assert app.read("main", "tests/a.sh") == "test -e a" and not app.branches()


def test_the_other_lane_criticises_the_draft_once(app):
    critic = 'grep -q "It is one short" "$DISPATCHER_BRIEF" && finish done "Test 0 too.$DISPATCHER_PROPOSAL"'
    app.settings["lanes"]["careful"] = {"engine": "command", "command": ["sh", "-c", critic]}
    app.settings["clarify_lane"] = "LOCAL"
    revise = 'grep -q "Test 0 too" "$DISPATCHER_BRIEF" && echo true > tests/zero.sh'

    record = clarified(app, f"{revise}\n{propose()}", review_with="careful")

    assert (record["review"]["findings"], record["proposal"]["tests"]) == (
        "Test 0 too.",
        [TEST, "tests/zero.sh"],
    )


def test_a_draft_that_is_claimed_again_unchanged_after_criticism_has_a_warning(app):
    app.settings["lanes"]["careful"] = {"engine": "command", "command": ["sh", "-c", "finish done Wrong."]}
    app.settings["clarify_lane"] = "local"

    clarified(app, review_with="careful")

    assert "found fault with this very draft" in app.json("review")[0]["warnings"][0]


def test_a_clarify_run_that_is_killed_goes_on_from_its_draft_and_its_item_is_never_ready(app):
    resume = 'test -s "$DISPATCHER_PROPOSAL" && exec finish done Resumed.'
    agents(app, f'{resume}\n{draft()}touch "$ROOT/out/started"; sleep 600')
    process = app.start("clarify", capture(app))
    eventually((app.out / "started").exists)
    process.kill()
    app.wait(process, exits=-signal.SIGKILL)

    (record,) = app.json("work", "--drain")

    assert (record["kind"], record["attempt"], record["summary"]) == ("clarify", 1, "Resumed.")
    assert (app.item().status, app.json("review")[0]["proposal"]["tests"]) == ("inbox", [TEST])


def test_a_tracker_that_cannot_change_items_has_its_proposal_kept_in_the_ledger(app, folder_tracker):
    (folder_tracker / "inbox" / "wish.md").write_text("# answer is off\n")
    agents(app)
    app.cli("clarify", "wish")

    assert "the ledger has it" in app.cli("approve", "wish").stdout

    shown = app.json("show", "wish")["item"]
    assert (shown["title"], shown["gate"]) == ("Make the answer 42", f"sh {TEST}")
    assert (folder_tracker / "ready" / "wish.md").read_text().startswith("# answer is off")
    assert "cannot change items" in app.cli("edit", "wish", "--title", "Other", exits=2).stderr
    assert app.json("run", "wish")["evidence"] == "proven"
    app.cli("accept", "wish")


@pytest.fixture
def folder_tracker(app):
    """The example plug-in, which has only the required methods."""
    metadata = app.root / "site" / "folder-1.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: folder\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[dispatcher.trackers]\nfolder = dispatcher_folder:Folder\n")
    example = Path(__file__).parents[2] / "examples" / "tracker-plugin"
    app.env["PYTHONPATH"] = f"{metadata.parent}:{example}"
    app.settings["tracker"] = {"kind": "folder", "path": "todo"}
    (app.root / "todo" / "inbox").mkdir(parents=True)
    return app.root / "todo"
