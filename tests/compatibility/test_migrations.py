"""A ledger as an earlier format stored it opens whole."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import dispatcher.ledger
from dispatcher.domain.finding import Finding, FindingKind, sentences
from dispatcher.domain.mission import Contract
from dispatcher.ledger import Ledger
from dispatcher.views.runs import decision_json, record_json
from tests.compatibility.differences import differences

PLAN = {
    "run_id": "r",
    "item_id": "1",
    "title": "Old",
    "attempt": 1,
    "project": "quiz",
    "lane": "local",
    "base_branch": "main",
    "base": "b",
    "criterion": {"setup": None, "gates": ["true"], "timeout_seconds": 900, "pins": [], "pinned": []},
}
TALLY = {"spend": {"iterations": 3, "seconds": 2.5, "usage": {"input_tokens": 7}}, "warnings": ["Hm."]}


def test_a_run_and_its_unsent_effect_outlive_the_migrations(tmp_path):
    first = Path(dispatcher.ledger.__file__).with_name("migrations") / "0001_initial.sql"
    with closing(sqlite3.connect(tmp_path / "ledger", isolation_level=None)) as old:
        old.executescript(f"{first.read_text()}; PRAGMA user_version = 1")
        old.execute(
            """INSERT INTO runs (id, item_id, number, base, criterion, plan, started_at, tally)
               VALUES ('r', '1', 1, 'b', 'c', ?, 1, ?)""",
            (json.dumps(PLAN), json.dumps(TALLY)),
        )
        old.execute("""INSERT INTO effects (run_id, intent) VALUES ('r', '{"kind": "comment"}')""")

    with closing(Ledger(tmp_path / "ledger")) as ledger:
        (record,) = ledger.runs.running()
        assert (record.plan.title, record.plan.sandbox, sentences(record.warnings)) == ("Old", "off", ["Hm."])
        assert (ledger.runs.usage_since(0).input_tokens, record.is_settled) == (7, False)
        assert (ledger.kill_switch.paused(), ledger.decisions.current("1")) == (None, None)


def test_the_sentences_of_an_ended_run_become_findings_of_their_kind(tmp_path):
    kinds = {
        "Deleted tests: test_a.": "deleted_tests",
        "Skipped tests in tests/a.py.": "skipped_tests",
        "1 assertion removed or changed in tests/a.py.": "changed_assertions",
        "12 assertions removed or changed in tests/a.py.": "changed_assertions",
        "Edited or moved test data: tests/a.json.": "edited_test_data",
        "Edited gate or CI files: Makefile.": "edited_gate_files",
        "Changed what the item puts out of scope: a.py.": "out_of_scope",
        "Outside the item's files to modify: a.py.": "out_of_scope",
        "Mass deletion: 10 of the base's 12 files are gone.": "bulk_change",
        "Bulk addition: 200 new files, most of them in vendor.": "bulk_change",
        'It undoes a change of main in f: it removes "é\\n".': "undone_change",
        "It also undoes changes in g.": "undone_change",
        "The diff could not be examined: no memory": "diff_not_examined",
        "The gate is flaky: it failed on this very tree before it passed.": "flaky_gate",
        "The final tree could not be verified: Deleted tests: none": "run",
        '{"looks": "like JSON"}': "run",
    }
    tallies = json.dumps({"warnings": list(kinds), "notes": ["A pin."], "nudges": 2}), "{}", "{damaged"
    first = Path(dispatcher.ledger.__file__).with_name("migrations") / "0001_initial.sql"
    with closing(sqlite3.connect(tmp_path / "ledger", isolation_level=None)) as old:
        old.executescript(f"{first.read_text()}; PRAGMA user_version = 1")
        for number, tally in enumerate(tallies):
            old.execute(
                """INSERT INTO runs (id, item_id, number, base, criterion, plan, started_at, tally)
                   VALUES (?1, ?1, 1, 'b', 'c', ?2, 1, ?3)""",
                (str(number), json.dumps(PLAN | {"run_id": str(number)}), tally),
            )
        old.execute(
            """UPDATE runs SET state = 'BLOCKED', disposition = 'blocked', summary = '', diffstat = '',
                               ended_at = 2, revision = 1"""
        )

    with closing(Ledger(tmp_path / "ledger")) as ledger:
        progress = ledger.runs.record("0").progress
        assert [(warning.sentence, warning.kind) for warning in progress.warnings] == list(kinds.items())
        assert (progress.notes, progress.nudges) == ((Finding(FindingKind.SETTINGS, "A pin."),), 2)
        assert ledger.runs.record("1").warnings == ()
        (damage,) = ledger.damaged_rows()
        assert "run 2 cannot be read" in str(damage)
        with pytest.raises(sqlite3.IntegrityError, match="never rewritten"):
            ledger.database.query("UPDATE runs SET tally = '{}', revision = 2")


@pytest.mark.parametrize("field", ["warnings", "notes"])
def test_a_worker_that_outlives_the_upgrade_cannot_store_sentences(tmp_path, field):
    first = Path(dispatcher.ledger.__file__).with_name("migrations") / "0001_initial.sql"
    begin = """INSERT INTO runs (id, item_id, number, base, criterion, plan, started_at, tally)
               VALUES (?1, ?1, 1, 'b', 'c', ?2, 1, ?3)"""
    tally = json.dumps({field: ["Hm."]})
    with closing(sqlite3.connect(tmp_path / "ledger", isolation_level=None)) as old:
        old.executescript(f"{first.read_text()}; PRAGMA user_version = 1")
        old.execute(begin, ("1", json.dumps(PLAN | {"run_id": "1"}), tally))

        with closing(Ledger(tmp_path / "ledger")) as ledger:
            with pytest.raises(sqlite3.IntegrityError, match="Restart this worker"):
                old.execute("UPDATE runs SET tally = ?, revision = 1", (tally,))
            with pytest.raises(sqlite3.IntegrityError, match="Restart this worker"):
                old.execute(begin, ("2", json.dumps(PLAN), tally))
            assert sentences(ledger.runs.record("1").warnings) == ["Hm."]


def test_a_ledger_from_before_missions_says_all_that_it_said(tmp_path):
    """format-3.json is what `show --json` printed for it then."""
    stored = Path(__file__).with_name("ledgers") / "format-3.sql"
    with closing(sqlite3.connect(tmp_path / "ledger", isolation_level=None)) as old:
        old.executescript(stored.read_text())

    with closing(Ledger(tmp_path / "ledger")) as ledger:
        for item_id, then in json.loads(stored.with_suffix(".json").read_text()).items():
            (run,), decisions = ledger.runs.history(item_id), ledger.decisions.of_item(item_id)
            now = json.loads(json.dumps([record_json(run), *map(decision_json, decisions)]))
            for was, says in zip([*then["runs"], *then["decisions"]], now, strict=True):
                assert list(differences(was, says)) == []
            assert run.plan.criterion.digest == run.ending.exit_check.criterion
        assert ledger.kill_switch.paused().reason == "lunch"

        mission = ledger.missions.create("Old work", Contract("pantry", dict.fromkeys("12345", True)))
        gaps = ledger.missions.unmet_conditions(mission)
        assert {gap.item_id for gap in gaps if gap.condition == "item"} == {"4", "5"}
