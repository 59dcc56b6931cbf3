"""A ledger as the first format stored it opens whole."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import dispatcher.ledger
from dispatcher.ledger import Ledger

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
        assert (ledger.halts.paused(), ledger.decisions.standing("1")) == (None, None)
