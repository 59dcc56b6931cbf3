"""Receipts, which are added and never changed."""

import json
import sqlite3
import time
import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from pydantic import TypeAdapter

from dispatcher.database import Store
from dispatcher.domain.evidence import RECEIPT_LIFETIME_SECONDS, Candidate, Criterion, Receipt, Verdict
from dispatcher.domain.test_report import TestReport

_NOT_COLUMNS = "tests", "flaky", "has_objection", "holds_for_tree"
_REPORT: TypeAdapter[tuple[TestReport | None, tuple[str, ...]]] = TypeAdapter(
    tuple[TestReport | None, tuple[str, ...]]
)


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
        columns = {key: value for key, value in vars(receipt).items() if key not in _NOT_COLUMNS}
        columns["by_products"] = json.dumps(receipt.by_products)
        columns["commit_id"] = columns.pop("commit")
        receipt_id = self._database.insert("receipts", **columns)
        report = zlib.compress(_REPORT.dump_json((receipt.tests, receipt.flaky)))
        self._database.insert("test_reports", id=receipt_id, report=report)
        self._database.query(
            "DELETE FROM test_reports AS r WHERE (SELECT issued_at FROM receipts WHERE id = r.id) < ?",
            time.time() - RECEIPT_LIFETIME_SECONDS,
        )
        return receipt_id

    def get(self, receipt_id: int) -> Receipt:
        """Return a receipt without its test report, which may be large."""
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

    def nearest(self, commits: Sequence[str], criterion: Criterion) -> Receipt | None:
        """Return the latest receipt, however old, for the first of these commits that has one."""
        receipt_id: int | None = self._database.value(
            """SELECT receipts.id FROM json_each(?) AS wanted CROSS JOIN receipts ON commit_id = wanted.value
               WHERE criterion = ? ORDER BY wanted.key, receipts.id DESC LIMIT 1""",
            json.dumps(commits),
            criterion.digest,
        )
        return self.get(receipt_id) if receipt_id else None

    def _latest(
        self, column: Literal["commit_id", "tree"], value: str, candidate: Candidate
    ) -> Receipt | None:
        rows = self._database.query(
            f"""SELECT * FROM receipts JOIN test_reports USING (id)
                WHERE {column} = ? AND criterion = ? AND base = ? ORDER BY id DESC""",
            value,
            candidate.criterion.digest,
            candidate.base,
        )
        with self._database.decoding("a receipt"):
            for row in rows:
                if (receipt := _receipt(row)).is_fresh(time.time()):
                    tests, flaky = _REPORT.validate_json(zlib.decompress(row["report"]))
                    return replace(receipt, tests=tests, flaky=flaky)
        return None


def _receipt(row: sqlite3.Row) -> Receipt:
    values = {key: value for key, value in dict(row).items() if key not in ("id", "report")}
    return Receipt(
        commit=values.pop("commit_id"),
        verdict=Verdict(values.pop("verdict")),
        by_products=tuple(json.loads(values.pop("by_products"))),
        **values,
    )
