"""What a green gate shows of work that had no proposal."""

from tests.support.app import FIX, commit
from tests.support.clarifying import ALL_TESTS


def test_each_result_says_how_much_its_gate_shows_and_accept_can_take_only_the_proven(app):
    app.project["gate"] = ALL_TESTS
    commit(app.repo, {"tests/given.check": "test -e e\n"})
    app.obey_descriptions()
    cases = [
        ("proven", FIX, "grep -q 42 answer.txt"),
        ("tested", "touch b; echo 'test -e b' > tests/b.sh", None),
        ("unproven", "touch c", None),
        ("unproven", "touch d; echo true > tests/d.sh", None),
        ("unproven", "touch other; echo true > tests/given.check", "sh tests/given.check"),
        ("unproven", "touch f; echo true > verify.sh", "sh verify.sh"),
        (None, "touch g; exec finish failed No.", "false"),
    ]
    for _, script, gate in cases:
        app.add(description=f"{script}; finish done ok", gate=gate)

    runs = app.json("work", "--drain")

    expected = [evidence for evidence, _, _ in cases]
    assert [run["evidence"] for run in runs] == [row["evidence"] for row in app.json("review")] == expected
    assert app.item("3").comments[-1].text.startswith("Unproven: the gate passes, but nothing shows")
    assert "Give --verified" in app.cli("accept", "3", "--evidence", "proven", exits=2).stderr
    assert [each["id"] for each in app.json("accept", "--verified", "--evidence", "proven")] == ["1"]
    assert [each["id"] for each in app.json("accept", "--verified", "--evidence", "tested")] == ["2"]


def test_a_branch_that_has_changed_since_its_run_has_no_evidence(app):
    app.agent(f"{FIX}; finish done ok")
    branch = app.json("run", app.add())["branch"]
    app.git("switch", "--quiet", branch)
    commit(app.repo, {"answer.txt": "7\n"})

    assert app.json("review")[0]["evidence"] is None
