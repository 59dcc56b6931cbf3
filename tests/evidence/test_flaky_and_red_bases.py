"""A flaky test or a red base is no fault of an item, and proves nothing for it."""

import pytest

from tests.evidence.projects import PYTEST
from tests.support.app import commit
from tests.support.scripted_model import bash, call, finish

FLAKY = "tests/test_luck.py::test_luck"
TRIPLE = "tests/test_calc.py::test_triple"
FEATURE = {"feature.py": "ON = True\n"}


def failing_when(app, condition):
    """Return a green project with a test that fails under a condition on `n`, the number of its run."""
    test = f"""import os


def test_luck():
    with open("{app.root}/luck", "a") as log:
        n = log.tell() + log.write(".")
    assert not ({condition})
"""
    return PYTEST.green.having({"tests/test_luck.py": test})


@pytest.mark.parametrize("condition", ["n == 2", "n in (2, 3, 5)"])
def test_a_failure_that_does_not_last_of_a_test_that_the_base_passes_is_named_and_remembered(app, condition):
    (record,) = failing_when(app, condition).night(app, {"feature": FEATURE}).values()

    assert (record["disposition"], record["claims"]["check_failed"], record["warnings"]) == ("done", 0, [])
    assert record["tests"]["flaky"] == [FLAKY]
    with app.context() as context:
        assert context.ledger.flaky_tests.of("quiz") == {FLAKY: 1}
    assert len(app.json("accept", "--verified")) == 1


def test_a_test_that_the_change_makes_intermittent_is_no_flake(app):
    project = failing_when(app, "os.path.exists('feature.py') and n % 3 == 2")

    (record,) = project.night(app, {"feature": FEATURE}).values()

    assert (record["tests"]["flaky"], record["tests"]["broken"]) == ([], [FLAKY])
    assert "fail now and then on this work" in record["warnings"][0]
    assert app.json("accept", "--verified") == []


def test_a_test_that_is_as_intermittent_on_the_base_is_a_flake(app):
    (record,) = failing_when(app, "n % 3 == 2").night(app, {"feature": FEATURE}).values()
    assert (record["tests"]["flaky"], record["warnings"]) == ([FLAKY], [])


def test_one_failure_on_the_base_proves_nothing_and_is_not_held_against_it(app):
    first, second = failing_when(app, "n == 1").night(app, {1: FEATURE, 2: {"other.py": ""}}).values()

    assert (first["evidence"], first["tests"]["fixed"], first["tests"]["flaky"]) == ("unproven", [], [FLAKY])
    assert (second["evidence"], second["gate_green_on_base"]) == ("unproven", True)


def test_a_refusal_leads_with_the_failing_tests_and_a_pass_is_one_line(app):
    PYTEST.green.install(app)
    app.lane.clear()
    app.lane.update(engine="native", base_url=app.model.url, model="scripted")
    breaks, mends = bash("sed -i 's/x \\* 2/x * 5/' calc.py"), bash("git checkout calc.py; touch new.py")

    record = app.run(breaks, finish(), mends, call("run_checks"), finish())

    refusal = app.model.told[2]
    assert refusal.index("FAILED tests/test_calc.py::test_double") < refusal.index("assert 10 == 4")
    assert refusal.index("assert 10 == 4") < refusal.index("$ python -m pytest")
    assert (
        "The gate passed. 2 tests passed." in app.model.results[-1] and "pytest" not in app.model.results[-1]
    )
    assert record["tests"]["still_pass"] == 2


def with_a_red_base(app):
    PYTEST.install(app)
    app.lane.clear()
    app.lane.update(engine="native", base_url=app.model.url, model="scripted")
    app.add("Add a feature")
    app.model.script(bash("touch feature.py"), finish(), finish())


def waiting_for_the_base(app):
    with_a_red_base(app)
    return app.json("run", "1", exits=1)


def test_a_claim_that_fails_only_as_the_base_does_is_verified_with_no_model_once_that_is_green(app):
    record = waiting_for_the_base(app)

    assert "fail on the base too" in app.model.told[2] and TRIPLE in app.model.told[2]
    assert (record["cause"], record["recovery_facts"]["failing_tests"]) == ("base", [TRIPLE])
    assert [row["group"] for row in app.json("review")] == ["base_failing"]
    assert app.json("work", "--drain") == [] and app.json("status")["holds"] == []

    commit(app.repo, PYTEST.green.files)
    app.settings["max_unreviewed"] = 1
    requests = len(app.model.requests)
    (again,) = app.json("work", "--drain")

    assert (again["disposition"], again["attempt"], len(app.model.requests)) == ("done", 1, requests)
    assert app.changed(again) == {"feature.py"} and again["summary"] == record["summary"]


def test_a_drain_shows_a_claim_that_waits_for_the_base_as_a_result_and_not_as_an_outage(app):
    with_a_red_base(app)

    said = app.cli("work", "--drain").stdout

    assert " base_failing " in said and said.endswith("Next: dispatcher review\n")


@pytest.mark.parametrize("command", [("retry", "1", "--note"), ("edit", "1", "--description")])
def test_a_waiting_claim_that_a_person_sends_back_or_edits_goes_to_the_engine(app, command):
    waiting_for_the_base(app)
    commit(app.repo, PYTEST.green.files)
    app.cli(*command, "Call it otherwise.")

    record = app.run(bash("mv feature.py other.py"), finish())

    assert app.changed(record) == {"other.py"}


def test_the_bases_failure_is_the_items_own_if_it_names_the_test_or_its_gate_runs_it(app):
    PYTEST.install(app)
    app.lane["max_iterations"] = 1
    script = "touch feature.py; finish done Yes."
    app.add("Make test_triple pass", description=script)
    app.add("Mend it", description=script, gate=f"python -m pytest {TRIPLE}")
    app.add("Break more", description=f"sed -i 's/x . 2/x/' calc.py; {script}")

    assert [record["disposition"] for record in app.json("work", "--drain")] == ["failed"] * 3
