"""The columns that hold how a run, or one of its candidates, has ended."""

import sqlite3

from dispatcher.domain.outcome import Cause, Disposition, Done, Failed, FailureMode, Infra
from dispatcher.domain.progress import Conclusion
from dispatcher.domain.record import RunEnding
from dispatcher.ledger.receipts import Receipts


def ending_columns(conclusion: Conclusion, receipts: Receipts, now: float) -> dict[str, object]:
    """Store the receipt, and return the columns. The caller has a transaction open."""
    outcome = conclusion.report.outcome
    receipt = outcome.receipt if isinstance(outcome, Done) else conclusion.report.exit_check
    return {
        "commit_id": conclusion.commit,
        "disposition": outcome.disposition,
        "failure_mode": outcome.mode if isinstance(outcome, Failed) else None,
        "cause": outcome.cause if isinstance(outcome, Infra) else None,
        "summary": outcome.summary,
        "diffstat": conclusion.diffstat,
        "receipt_id": receipt and receipts.add(receipt),
        "ended_at": now,
    }


def read_ending(row: sqlite3.Row, receipts: Receipts) -> RunEnding | None:
    if not row["disposition"]:
        return None
    return RunEnding(
        disposition=Disposition(row["disposition"]),
        failure_mode=row["failure_mode"] and FailureMode(row["failure_mode"]),
        cause=row["cause"] and Cause(row["cause"]),
        summary=row["summary"],
        commit=row["commit_id"],
        diffstat=row["diffstat"],
        exit_check=row["receipt_id"] and receipts.get(row["receipt_id"]),
        next_lane=row["next_lane"],
        at=row["ended_at"],
    )
