"""Runs. `domain.run` decides each move; this stores it, as a compare-and-swap on the revision."""

import json
import sqlite3
import time
from collections.abc import Iterable
from dataclasses import fields

from pydantic import TypeAdapter

from dispatcher.database import Database
from dispatcher.domain.budget import Balance, Cap, RunSpend, Scope
from dispatcher.domain.effect import Intent
from dispatcher.domain.evidence import Claim, CrossCheck
from dispatcher.domain.outcome import Cause, Disposition, Done, Failed, FailureMode, Infra
from dispatcher.domain.record import AttemptReport, RunEnding, RunPlan, RunProgress, RunRecord
from dispatcher.domain.run import Run, RunState
from dispatcher.ledger.outbox import Outbox
from dispatcher.ledger.receipts import Receipts
from dispatcher.ledger.revision import compare_and_swap
from engines.contract import Usage

_SELECT_RUNS = "SELECT * FROM runs LEFT JOIN cross_checks ON run_id = id"
_PLAN = TypeAdapter(RunPlan)
_PROGRESS = TypeAdapter(RunProgress)
_RUN_SPEND = TypeAdapter(RunSpend)
_CROSS_CHECK = TypeAdapter(CrossCheck)


class Runs:
    def __init__(self, database: Database, receipts: Receipts, outbox: Outbox) -> None:
        self._database = database
        self._receipts = receipts
        self._outbox = outbox

    def begin(self, plan: RunPlan, progress: RunProgress = RunProgress()) -> Run:
        self._database.query(
            """INSERT INTO runs (id, item_id, number, base, criterion, plan, started_at, tally, kind)
               VALUES (?1, ?2, (SELECT count(*) + 1 FROM runs WHERE item_id = ?2), ?3, ?4, ?5, ?6, ?7, ?8)""",
            plan.run_id,
            plan.item_id,
            plan.base,
            plan.criterion.digest,
            _PLAN.dump_json(plan).decode(),
            time.time(),
            _PROGRESS.dump_json(progress).decode(),
            plan.kind,
        )
        return Run(id=plan.run_id, base=plan.base, criterion=plan.criterion.digest)

    def save_progress(self, run: Run, progress: RunProgress) -> Run:
        with self._database.transaction():
            return self._store(run.progressed(), progress)

    def void_claim(self, run: Run, progress: RunProgress) -> Run:
        with self._database.transaction():
            return self._store(run.claim_voided(), progress, claim_id=None, commit_id=None)

    def claim(self, run: Run, progress: RunProgress, claim: Claim, candidate: str) -> Run:
        """Store a claim of done on the commit `candidate`, and move the run to VERIFYING."""
        verifying = run.verifying(claim, candidate)
        with self._database.transaction():
            claim_id = self._database.insert(
                "claims", run_id=run.id, commit_id=candidate, summary=claim.summary, made_at=time.time()
            )
            return self._store(verifying, progress, claim_id=claim_id, commit_id=candidate)

    def end(
        self,
        run: Run,
        report: AttemptReport,
        commit: str | None,
        diffstat: str,
        next_lane: str | None,
        intents: Iterable[Intent],
    ) -> Run:
        """Store the ending together with everything that it obliges the worker to send."""
        outcome = report.outcome
        now = time.time()
        receipt = outcome.receipt if isinstance(outcome, Done) else report.exit_check
        with self._database.transaction():
            ended = self._store(
                run.ended(outcome, now),
                report.progress,
                commit_id=commit,
                disposition=outcome.disposition,
                failure_mode=outcome.mode if isinstance(outcome, Failed) else None,
                cause=outcome.cause if isinstance(outcome, Infra) else None,
                summary=outcome.summary,
                diffstat=diffstat,
                receipt_id=receipt and self._receipts.add(receipt),
                next_lane=next_lane,
                ended_at=now,
            )
            for intent in intents:
                self._outbox.intend(run.id, intent)
            return ended

    def add_cross_check(self, run_id: str, check: CrossCheck) -> None:
        self._database.query(
            "INSERT INTO cross_checks VALUES (?, ?)", run_id, _CROSS_CHECK.dump_json(check).decode()
        )

    def _store(self, run: Run, progress: RunProgress, **columns: object) -> Run:
        compare_and_swap(self._database, run, tally=_PROGRESS.dump_json(progress).decode(), **columns)
        return run

    def live(self, item_id: str) -> Run | None:
        """Return the item's run that has not ended, if it has one."""
        rows = self._database.query(
            """SELECT runs.*, claims.summary AS claimed FROM runs LEFT JOIN claims ON claims.id = claim_id
               WHERE item_id = ? AND ended_at IS NULL""",
            item_id,
        )
        if not rows:
            return None
        (row,) = rows
        claim = None if row["claimed"] is None else Claim("done", row["claimed"])
        fixed = {key: row[key] for key in ("id", "base", "criterion", "revision")}
        return Run(**fixed, state=RunState(row["state"]), claim=claim, candidate=row["commit_id"])

    def unfinished_items(self) -> set[str]:
        """Return the ids of the items that have a live run, or an effect that is not settled."""
        rows = self._database.query(
            """SELECT item_id FROM runs WHERE ended_at IS NULL UNION ALL
               SELECT item_id FROM runs WHERE id IN (SELECT run_id FROM effects WHERE stage <> 'settled')"""
        )
        return {row["item_id"] for row in rows}

    def next_lane(self, item_id: str) -> str | None:
        """Return the lane that the item's latest run chose for the next one, if it chose one."""
        return self._database.value(
            "SELECT next_lane FROM runs WHERE item_id = ? ORDER BY number DESC LIMIT 1", item_id
        )

    def record(self, run_id: str) -> RunRecord:
        return self._records("id = ?", run_id)[0]

    def find(self, run_id: str) -> RunRecord | None:
        return next(iter(self._records("id = ?", run_id)), None)

    def latest(self, item_id: str) -> RunRecord | None:
        last = "item_id = ?1 AND number = (SELECT max(number) FROM runs WHERE item_id = ?1)"
        return next(iter(self._records(last, item_id)), None)

    def all(self) -> list[RunRecord]:
        return self._records("1")

    def running(self) -> list[RunRecord]:
        return self._records("ended_at IS NULL")

    def awaiting_base(self) -> list[RunRecord]:
        """Return the runs that ended on their base's failures, and are their items' last and undecided."""
        return self._records(
            """cause = 'base' AND NOT EXISTS (SELECT 1 FROM decisions AS d WHERE d.run_id = runs.id
                                              AND d.verb IN ('accepted', 'merged_by_hand'))
               AND number = (SELECT max(number) FROM runs AS later WHERE later.item_id = runs.item_id)"""
        )

    def between(self, start: float, end: float) -> list[RunRecord]:
        """Return the runs that have ended, and were live at some time between `start` and `end`."""
        return self._records("ended_at > ? AND started_at < ?", start, end)

    def balance(self, scope: Scope, cap: Cap, name: str = "", since: float = 0) -> Balance:
        """Return a cap's balance over the runs that have been live since `since`.

        `name` is that of the project or the mission, for a cap on one.
        """
        with self._database.decoding():
            rows = self._database.query(
                """SELECT json_object(
                       'spend', json(coalesce(json_extract(tally, '$.spend'), '{}')),
                       'is_live', ended_at IS NULL,
                       'unpaid', json(coalesce(json_extract(tally, '$.unpaid'), '{}')),
                       'shares', json(coalesce(json_extract(plan, '$.shares'), '[]')))
                   FROM runs WHERE (ended_at IS NULL OR ended_at >= ?1)
                     AND (?2 = 'night' OR json_extract(plan, '$.' || ?2) = ?3)""",
                since,
                scope,
                name,
            )
            return Balance.of(scope, cap, (_RUN_SPEND.validate_json(run) for (run,) in rows))

    def success_version(self) -> int:
        """Return a number that grows when a successful run is delivered or decided on. It starts at 0."""
        ((count,),) = self._database.query(
            """SELECT count(*) FROM runs
               JOIN (SELECT run_id, stage FROM effects UNION ALL SELECT run_id, stage FROM decisions)
                 ON run_id = id
               WHERE state = 'SUCCEEDED' AND stage = 'settled'"""
        )
        return int(count)

    def usage_since(self, moment: float) -> Usage:
        """Return the total usage of the runs that have been live at any time since `moment`."""
        sums = (f"sum(json_extract(tally, '$.spend.usage.{field.name}'))" for field in fields(Usage))
        ((inputs, outputs, cost),) = self._database.query(
            f"SELECT {', '.join(sums)} FROM runs WHERE ended_at IS NULL OR ended_at >= ?", moment
        )
        return Usage(inputs or 0, outputs or 0, cost)

    def history(self, item_id: str) -> list[RunRecord]:
        """Return the item's runs, oldest first."""
        return self._records("item_id = ?", item_id)

    def ended(self, item_ids: Iterable[str]) -> dict[str, tuple[RunRecord, ...]]:
        """Return the ended runs of each of the items that has any, oldest first."""
        condition = "disposition IS NOT NULL AND item_id IN (SELECT value FROM json_each(?))"
        by_item: dict[str, tuple[RunRecord, ...]] = {}
        for record in self._records(condition, json.dumps(list(item_ids))):
            by_item[record.plan.item_id] = (*by_item.get(record.plan.item_id, ()), record)
        return by_item

    def _records(self, condition: str, *values: object) -> list[RunRecord]:
        with self._database.transaction(write=False):
            return [
                RunRecord(
                    plan=_PLAN.validate_json(row["plan"]),
                    state=RunState(row["state"]),
                    started_at=row["started_at"],
                    progress=_PROGRESS.validate_json(row["tally"]),
                    ending=self._ending(row) if row["disposition"] else None,
                    effects=self._outbox.of_run(row["id"]),
                    cross_check=row["results"] and _CROSS_CHECK.validate_json(row["results"]),
                )
                for row in self._database.query(f"{_SELECT_RUNS} WHERE {condition} ORDER BY number", *values)
            ]

    def _ending(self, row: sqlite3.Row) -> RunEnding:
        return RunEnding(
            disposition=Disposition(row["disposition"]),
            failure_mode=row["failure_mode"] and FailureMode(row["failure_mode"]),
            cause=row["cause"] and Cause(row["cause"]),
            summary=row["summary"],
            commit=row["commit_id"],
            diffstat=row["diffstat"],
            exit_check=row["receipt_id"] and self._receipts.get(row["receipt_id"]),
            next_lane=row["next_lane"],
            at=row["ended_at"],
        )
