"""Tests that the engine doing the work never sees."""

import subprocess
import sys

import pytest

from tests.support.app import commit
from tests.support.clarifying import agents, brief, capture, clarified, draft, propose, task_file, write

SHOWN, HELD = "tests/two.sh", "tests/five.sh"
SECRET = "five makes fifteen"
SHOWN_TEXT = 'test "$(sh triple.sh 2)" = 6'
HELD_TEXT = f'test "$(sh triple.sh 5)" = 15 || {{ echo "{SECRET}"; exit 1; }}'
FOLDER = 'for test in tests/*.sh; do test ! -e "$test" || sh "$test" || exit; done'
# All that an engine has: its files, its brief, and every object of git.
LOOK = (
    '{ grep -r "" .; cat "$DISPATCHER_BRIEF"; git cat-file --batch-all-objects --batch; } >> "$ROOT/out/seen"'
)
RIGHT = f"{LOOK}; echo 'echo $(($1 * 3))' > triple.sh; finish done Tripled."
SIX = f"{LOOK}; echo 'echo 6' > triple.sh; finish done Tripled."


def proposal(gate=f"sh {SHOWN}", held=HELD):
    return f"{task_file(gate, 'Triple it')}\n\n## Held back\n- `{held}`: {SECRET}\n"


def holding_back(gate=f"sh {SHOWN}", held_text=HELD_TEXT, step=propose):
    return write(SHOWN, SHOWN_TEXT) + write(HELD, held_text) + step(proposal(gate), None)


def approved(app, work, gate=f"sh {SHOWN}"):
    commit(app.repo, {"triple.sh": "echo 0\n"})
    clarified(app, holding_back(gate), work)
    app.cli("approve", "1")


def work_with(app, script):
    agents(app, holding_back(), script)


def held_back_run(app):
    with app.context() as context:
        return context.ledger.runs.latest("1").progress.held_back


def has_leaked(app):
    item = app.item()
    said = [item.description, item.text, *(comment.text for comment in item.comments)]
    seen = (app.out / "seen").read_text(errors="replace")
    assert "\ntree " in seen
    return SECRET in "".join([seen, *said])


@pytest.mark.parametrize(
    "gate", [f"sh {SHOWN}", f"sh {SHOWN} && sh {HELD}", FOLDER], ids=["one", "both", "all"]
)
def test_work_that_suits_only_the_visible_test_is_caught_and_right_work_lands_with_both(app, gate):
    app.project["pins"] = ["tests/**"]
    approved(app, SIX, gate)
    commit(app.repo, {"later.txt": "The base moves.\n"})

    wrong = app.json("run", "1")
    assert (wrong["disposition"], app.changed(wrong)) == ("done", {"triple.sh", SHOWN})
    assert wrong["evidence"] != "proven" and SECRET in wrong["held_back"]["output"]

    work_with(app, RIGHT)
    app.cli("retry", "1")
    (right,) = app.json("work", "--drain")
    assert (right["evidence"], right["warnings"], right["receipt"]["commit"]) == (
        "proven",
        [],
        right["commit"],
    )
    assert held_back_run(app).passed and not has_leaked(app) and "held" not in brief(app).lower()

    app.cli("accept", "--verified", "--evidence", "proven")
    assert app.read("main", HELD) == HELD_TEXT


def test_a_proposal_shows_them_to_the_maintainer_and_to_no_other_engine_in_the_sandbox(app):
    app.sandboxed()
    clarified(app, holding_back())
    shown = app.json("review", "1")["proposal"]
    assert (shown["tests"], shown["held_back"]) == ([SHOWN], [HELD]) and SECRET not in shown["failure"]
    assert f"+{HELD_TEXT}" in app.cli("review", "1").stdout

    agents(app, f'{LOOK}; finish answered "Seen."', SIX)
    app.cli("clarify", capture(app, "Another"), exits=10)
    app.cli("run", app.add("A third"))

    assert not has_leaked(app)


@pytest.mark.parametrize(
    ("script", "said"),
    [
        (holding_back(held_text="true"), "the gate passes on the base"),
        (holding_back(FOLDER, "true"), "the gate passes on the base"),
        (holding_back(held_text="if then"), "has a syntax error"),
        (holding_back("cat tests/t*.sh | sh; test $? = 0 -a -e tests/tw[o].sh"), "nothing would run"),
        (write(HELD, HELD_TEXT) + propose(proposal(f"sh {HELD}"), None), "a test that is not held back"),
        (write(SHOWN, SHOWN_TEXT) + propose(proposal(), None), "is not a new test file"),
    ],
    ids=["green", "green in a folder", "syntax", "never run", "all held", "missing"],
)
def test_unsound_held_back_tests_are_refused(app, script, said):
    commit(app.repo, {"triple.sh": "echo 0\n"})
    told = 'grep -q "was refused" "$DISPATCHER_BRIEF"'

    record = clarified(app, f"if {told}; then finish failed Sorry.; else\n{script}\nfi", exits=20)

    assert said in brief(app) and record["proposal"] is None


@pytest.mark.parametrize(
    ("files", "on_branch"),
    [(holding_back(step=draft), {SHOWN}), (write(SHOWN, SHOWN_TEXT) + write(HELD, HELD_TEXT), set())],
    ids=["listed", "no proposal yet"],
)
def test_an_unfinished_draft_keeps_them_off_its_branch_and_the_next_clarify_run_has_them(
    app, files, on_branch
):
    commit(app.repo, {"triple.sh": "echo 0\n"})
    record = clarified(app, f'{files}finish blocked "Three?"', exits=10)
    assert set(app.git("diff", "--name-only", "main", record["branch"]).split()) == on_branch
    app.cli("discard", "1")
    assert not app.branches()
    app.cli("restore", "1")

    agents(app, f"git diff --cached | grep -q '{SECRET}' && {propose(proposal(), None)}", RIGHT)
    app.cli("clarify", "1"), app.cli("approve", "1"), app.cli("run", "1")

    assert held_back_run(app).passed and not has_leaked(app)


def test_they_can_be_amended_before_and_after_approval_and_outlast_other_edits(app):
    commit(app.repo, {"triple.sh": "echo 0\n"})
    clarified(app, holding_back(), RIGHT)
    app.cli("edit", "1", "--title", "Triple them")
    app.cli("edit", "1", "--test", HELD, "--file", "-", stdin=HELD_TEXT.replace("15", "16"))
    app.cli("approve", "1"), app.cli("run", "1")
    assert not held_back_run(app).passed

    app.cli("edit", "1", "--test", HELD, "--file", "-", stdin=HELD_TEXT)
    app.cli("retry", "1"), app.cli("work", "--drain")

    assert held_back_run(app).passed and not has_leaked(app)
    app.cli("accept", "1")
    assert app.read("main", HELD) == HELD_TEXT


def test_once_delivered_they_are_pinned_and_still_run_and_a_persons_commit_to_one_is_kept(app):
    approved(app, RIGHT)
    branch = app.json("run", "1")["branch"]
    app.git("switch", "--quiet", branch)
    commit(app.repo, {HELD: f"# Mine.\n{HELD_TEXT}\n"})
    app.git("switch", "--quiet", "main")
    work_with(app, SIX)
    app.project["gate"] = "true"

    app.cli("retry", "1")
    (run,) = app.json("work", "--drain")

    assert (run["approved_tests"]["paths"], held_back_run(app).passed) == ([HELD, SHOWN], False)
    assert app.read(branch, HELD).startswith("# Mine.")


@pytest.mark.parametrize(("work", "passed"), [(SIX, False), (RIGHT, True)], ids=["wrong", "right"])
def test_a_file_of_the_engines_under_their_name_does_not_stand_in_for_them(app, work, passed):
    approved(app, f"echo true > {HELD}; {work}")

    run = app.json("run", "1")

    assert (held_back_run(app).passed, app.read(run["branch"], HELD)) == (
        passed,
        HELD_TEXT if passed else "true",
    )
    assert any("replaced the engine's own" in warning for warning in run["warnings"]) is passed


def test_they_do_not_pass_under_a_gate_that_no_longer_runs_them_nor_replace_a_file_of_the_base(app):
    approved(app, SIX)
    app.cli("edit", "1", "--gate", "sh tests/tw?.sh")
    app.project["gate"] = "true"
    app.cli("run", "1")
    assert f"was not seen to run and pass {HELD}" in held_back_run(app).output

    commit(app.repo, {HELD: "true\n"})
    app.cli("retry", "1"), app.cli("work", "--drain")
    assert f"the base has gained {HELD}" in held_back_run(app).output


def test_each_of_several_items_has_its_own(app):
    files = "".join(write(f"tests/{n}{kind}.sh", f"test -e {n}") for n in "ab" for kind in ("", "_more"))
    first = task_file("sh tests/a.sh", "Item 1: Make a") + "\n\n## Pins\n- tests/a.sh\n- tests/a_more.sh\n\n"
    held = "\n\n## Held back\n- tests/a_more.sh\n- tests/b_more.sh"
    text = f"# Make both\n\n{first}{task_file('sh tests/b.sh', 'Item 2: Make b')}{held}"
    work = 'touch $(sed -n "1s/.*Make //p" "$DISPATCHER_BRIEF"); finish done Made.'
    items = clarified(app, files + propose(text, None), work)["proposal"]["items"]
    assert [item["held_back"] for item in items] == [["tests/a_more.sh"], ["tests/b_more.sh"]]

    app.cli("approve", "1")
    assert [(run["evidence"], run["warnings"]) for run in app.json("work", "--drain")] == [("proven", [])] * 2

    app.cli("accept", "m1")
    assert (app.read("main", "tests/a_more.sh"), app.read("main", "tests/b_more.sh")) == (
        "test -e a",
        "test -e b",
    )


def test_they_outlast_pruning_and_a_backup_that_is_restored_elsewhere(app):
    approved(app, RIGHT)
    with app.context() as context:
        record = context.ledger.runs.latest("1")
        store = context.mirror_for(record)
        store.delete_run_refs(record.plan.run_id, lambda: False)
        store.public.collect_garbage(lambda: False)
    app.cli("backup", str(app.root / "state.tar.gz"))
    app.state.rename(app.root / "old-state")
    (app.root / "new-state").mkdir()
    subprocess.run(["tar", "-xf", app.root / "state.tar.gz", "-C", app.root / "new-state"], check=True)
    app.settings["state_dir"] = str(app.root / "new-state")
    app.cli("doctor", "--quick", "--accept-lost-runs")

    assert app.read(app.json("run", "1")["branch"], HELD) == HELD_TEXT


PYTEST = f"{sys.executable} -m pytest -q -p no:cacheprovider --disable-plugin-autoload"


@pytest.mark.parametrize(
    ("gate", "body", "passed"),
    [
        ("tests/test_a.py tests/test_b.py", "return 3 * n", True),
        ("tests/test_a.py::test_2", "return 6", False),
        ("tests/test_a.py -k test_2", "return 3 * n", True),
        ("tests", "return 6 if n == 2 else __import__('pytest').skip()", False),
        ("tests/test_a.py", "return 6 if n == 2 else __import__('os')._exit(0)", False),
    ],
    ids=["right", "six", "filtered", "skips", "exits"],
)
def test_where_the_gate_gives_outcomes_they_have_to_be_seen_to_pass(app, gate, body, passed):
    commit(app.repo, {"triple.py": "def triple(n):\n    return 0\n"})
    tests = "".join(
        write(
            f"tests/test_{name}.py",
            f"from triple import triple\ndef test_{n}():\n    assert triple({n}) == {3 * n}",
        )
        for name, n in (("a", 2), ("b", 5))
    )
    work = write("triple.py", f"def triple(n):\n    {body}") + "finish done Tripled."
    commit(app.repo, {"tests/test_old.py": "def test_old():\n    assert True\n"})
    agents(app, tests + propose(proposal(f"{PYTEST} {gate}", "tests/test_b.py"), None), work)
    if "-k" in gate:  # then only the project's gate runs them
        app.project["gate"] = PYTEST
    app.cli("clarify", capture(app))

    app.cli("approve", "1"), app.cli("run", "1")

    assert held_back_run(app).passed is passed
