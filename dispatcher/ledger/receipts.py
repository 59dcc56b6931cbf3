"""Receipts, which are added and never changed."""

import json
import sqlite3
import time
from dataclasses import astuple
from typing import Literal

from dispatcher.database import Database
from dispatcher.domain.evidence import Candidate, Receipt, Verdict

# In the order of Receipt's fields.
_COLUMNS = """criterion, base, commit_id, tree, verdict, reason, exit_code, duration_seconds, output,
              output_digest, issued_at, by_products, environment"""


class Receipts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, receipt: Receipt) -> int:
        """Store a receipt, unless it is stored already, and return its id."""
        *values, by_products, environment = astuple(receipt)
        rows = self._database.query(
            "SELECT id FROM receipts WHERE commit_id = ? AND criterion = ? AND issued_at = ? AND verdict = ?",
            receipt.commit,
            receipt.criterion,
            receipt.issued_at,
            receipt.verdict,
        )
        if rows:
            return int(rows[0]["id"])
        rows = self._database.query(
            f"INSERT INTO receipts ({_COLUMNS}) VALUES ({'?, ' * len(values)}?, ?) RETURNING id",
            *values,
            json.dumps(by_products),
            environment,
        )
        return int(rows[0]["id"])

    def get(self, receipt_id: int) -> Receipt:
        return _receipt(self._database.query("SELECT * FROM receipts WHERE id = ?", receipt_id)[0])

    def fresh(self, candidate: Candidate) -> Receipt | None:
        """Return the latest receipt for exactly this candidate that has not expired, if there is one."""
        return self._latest("commit_id", candidate.commit, candidate)

    def of_tree(self, tree: str, candidate: Candidate) -> Receipt | None:
        """Return what `fresh` does, but for any commit that has this tree."""
        return self._latest("tree", tree, candidate)

    def passing(self, candidate: Candidate) -> Receipt | None:
        """Return the candidate's latest receipt that has not expired, if it passed."""
        receipt = self.fresh(candidate)
        return receipt if receipt and receipt.passed else None

    def _latest(
        self, column: Literal["commit_id", "tree"], value: str, candidate: Candidate
    ) -> Receipt | None:
        rows = self._database.query(
            f"SELECT * FROM receipts WHERE {column} = ? AND criterion = ? AND base = ? ORDER BY id DESC",
            value,
            candidate.criterion.digest,
            candidate.base,
        )
        with self._database.decoding("a receipt"):
            return next((receipt for receipt in map(_receipt, rows) if receipt.is_fresh(time.time())), None)


def _receipt(row: sqlite3.Row) -> Receipt:
    values = dict(row)
    del values["id"]
    return Receipt(
        commit=values.pop("commit_id"),
        verdict=Verdict(values.pop("verdict")),
        by_products=tuple(json.loads(values.pop("by_products"))),
        **values,
    )
