"""Receipts, which are added and never changed."""

import json
import sqlite3
import time
from dataclasses import asdict
from typing import Literal

from dispatcher.database import Store
from dispatcher.domain.evidence import Candidate, Receipt, Verdict


class Receipts(Store):
    def add(self, receipt: Receipt) -> int:
        """Store a receipt, unless it is stored already, and return its id."""
        stored_id: int | None = self._database.value(
            "SELECT id FROM receipts WHERE commit_id = ? AND criterion = ? AND issued_at = ? AND verdict = ?",
            receipt.commit,
            receipt.criterion,
            receipt.issued_at,
            receipt.verdict,
        )
        if stored_id is not None:
            return stored_id
        columns = asdict(receipt) | {"by_products": json.dumps(receipt.by_products)}
        columns["commit_id"] = columns.pop("commit")
        return self._database.insert("receipts", **columns)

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
