"""A ledger as an earlier format stored it opens whole."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import dispatcher.ledger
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
        assert (record.plan.title, record.plan.sandbox, record.warnings) == ("Old", "off", ("Hm.",))
        assert (ledger.runs.usage_since(0).input_tokens, record.is_settled) == (7, False)
        assert (ledger.kill_switch.paused(), ledger.decisions.current("1")) == (None, None)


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
