"""Runs. `domain.run` decides each move; this stores it, as a compare-and-swap on the revision."""

import json
import sqlite3
import time
from collections.abc import Iterable
from dataclasses import fields, replace

from pydantic import TypeAdapter

from dispatcher.database import Database
from dispatcher.domain.budget import Balance, Cap, RunSpend, Scope
from dispatcher.domain.candidates import candidate_plans
from dispatcher.domain.effect import Effect, Intent, Push
from dispatcher.domain.evidence import Claim, CrossCheck
from dispatcher.domain.plan import RunPlan
from dispatcher.domain.progress import Conclusion, RunProgress
from dispatcher.domain.record import RunRecord
from dispatcher.domain.run import Run, RunState
from dispatcher.domain.run_history import run_or_candidate
from dispatcher.ledger.candidates import Candidates
from dispatcher.ledger.endings import ending_columns, read_ending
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
    def __init__(
        self, database: Database, receipts: Receipts, outbox: Outbox, candidates: Candidates
    ) -> None:
        self._candidates = candidates
        self._database = database
        self._receipts = receipts
        self._outbox = outbox

    def begin(self, plan: RunPlan, progress: RunProgress = RunProgress()) -> Run:
        with self._database.transaction():
            self._insert(plan, progress)
            for number, own_plan in enumerate(candidate_plans(plan), start=1):
                self._candidates.add(own_plan, number, progress)
        return plan.new_run

    def _insert(self, plan: RunPlan, progress: RunProgress) -> None:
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

    def end(self, run: Run, conclusion: Conclusion, next_lane: str | None, intents: Iterable[Intent]) -> Run:
        """Store the ending together with everything that it obliges the worker to send."""
        report, now = conclusion.report, time.time()
        with self._database.transaction():
            columns = ending_columns(conclusion, self._receipts, now)
            ended = self._store(
                run.ended(report.outcome, now), report.progress, next_lane=next_lane, **columns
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
        if record := self.find(run_id):
            return record
        raise LookupError(run_id)

    def find(self, run_id: str) -> RunRecord | None:
        """Return the run, or the candidate, that has this id."""
        wholes = self._records("id = coalesce((SELECT part_of FROM candidates WHERE id = ?1), ?1)", run_id)
        return run_or_candidate(wholes, run_id)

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
            rows = self._database.query(f"{_SELECT_RUNS} WHERE {condition} ORDER BY number", *values)
            records = (self._record(row, self._outbox.of_run(row["id"])) for row in rows)
            return [self._with_candidates(each) if each.plan.candidates else each for each in records]

    def _record(self, row: sqlite3.Row, effects: tuple[Effect, ...] = ()) -> RunRecord:
        return RunRecord(
            plan=_PLAN.validate_json(row["plan"]),
            state=RunState(row["state"]),
            started_at=row["started_at"],
            progress=_PROGRESS.validate_json(row["tally"]),
            ending=read_ending(row, self._receipts),
            effects=effects,
            cross_check=row["results"] and _CROSS_CHECK.validate_json(row["results"]),
        )

    def _with_candidates(self, record: RunRecord) -> RunRecord:
        """Each gets the push of its own work, and the run gets the chosen one's cross-check."""
        choice = record.progress.choice
        pushes = {
            effect.intent.candidate or (choice and choice.name): (
                replace(effect, intent=replace(effect.intent, candidate=None)),
            )
            for effect in record.effects
            if isinstance(effect.intent, Push)
        }
        sql = "SELECT * FROM candidates WHERE part_of = ? ORDER BY number"
        candidates = map(self._record, self._database.query(sql, record.plan.run_id))
        record = replace(
            record, candidates=tuple(replace(each, effects=pushes.get(each.name, ())) for each in candidates)
        )
        return replace(record, cross_check=record.chosen.cross_check) if record.chosen else record
