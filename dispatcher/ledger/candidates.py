"""The candidates of runs. Each write also makes their run's spend the sum of theirs, which caps read."""

import time
from dataclasses import dataclass, replace

from pydantic import TypeAdapter

from dispatcher.database import Database
from dispatcher.domain.budget import Spend
from dispatcher.domain.evidence import Claim, CrossCheck
from dispatcher.domain.plan import RunPlan
from dispatcher.domain.progress import Conclusion, RunProgress
from dispatcher.domain.run import Run
from dispatcher.ledger.endings import ending_columns
from dispatcher.ledger.receipts import Receipts
from engines.contract import Usage

_PLAN = TypeAdapter(RunPlan)
_PROGRESS = TypeAdapter(RunProgress)
_SPEND = TypeAdapter(Spend)
_CROSS_CHECK = TypeAdapter(CrossCheck)


@dataclass(frozen=True)
class CandidateStats:
    """How one lane has done as a candidate of another."""

    of_lane: str
    lane: str
    tries: int  # those that an outage or a stop ended are left out
    verified: int
    wins: int  # it was chosen and verified, or the maintainer accepted it in place of the chosen one
    cost_usd: float | None  # of all its candidates


class Candidates:
    """It has the methods of `Runs` that a recorder calls. `Runs` reads what it writes."""

    def __init__(self, database: Database, receipts: Receipts) -> None:
        self._database = database
        self._receipts = receipts

    def add(self, plan: RunPlan, number: int, progress: RunProgress) -> None:
        self._database.query(
            "INSERT INTO candidates (id, part_of, number, plan, started_at, tally) VALUES (?, ?, ?, ?, ?, ?)",
            plan.run_id,
            plan.part_of,
            number,
            _PLAN.dump_json(plan).decode(),
            time.time(),
            _PROGRESS.dump_json(progress).decode(),
        )

    def save_progress(self, run: Run, progress: RunProgress) -> Run:
        with self._database.transaction():
            return self._store(run.progressed(), progress)

    def claim(self, run: Run, progress: RunProgress, claim: Claim, candidate: str) -> Run:
        with self._database.transaction():
            return self._store(run.verifying(claim, candidate), progress, commit_id=candidate)

    def void_claim(self, run: Run, progress: RunProgress) -> Run:
        with self._database.transaction():
            return self._store(run.claim_voided(), progress, commit_id=None)

    def end(self, run: Run, conclusion: Conclusion) -> None:
        report, now = conclusion.report, time.time()
        progress = replace(report.progress, spend=replace(report.progress.spend, pending=Usage()))
        with self._database.transaction():
            columns = ending_columns(conclusion, self._receipts, now)
            self._store(run.ended(report.outcome, now), progress, **columns)

    def add_cross_check(self, run_id: str, check: CrossCheck) -> None:
        results = _CROSS_CHECK.dump_json(check).decode()
        self._database.query("UPDATE candidates SET results = ? WHERE id = ?", results, run_id)

    def by_lane(self, since: float) -> list[CandidateStats]:
        """Return the statistics over the runs that ended after `since`."""
        rows = self._database.query(
            """SELECT of_lane, lane, sum(disposition IN ('done', 'failed', 'blocked')),
                      sum(disposition = 'done'),
                      sum(coalesce(name = preferred, name = chosen AND disposition = 'done', 0)), sum(cost)
               FROM (SELECT json_extract(runs.plan, '$.lane') AS of_lane, c.disposition,
                            json_extract(c.plan, '$.lane') AS lane,
                            json_extract(c.plan, '$.candidate_name') AS name,
                            json_extract(c.tally, '$.spend.usage.cost_usd') AS cost,
                            json_extract(runs.tally, '$.choice.name') AS chosen,
                            (SELECT json_extract(details, '$.candidate') FROM decisions
                             WHERE run_id = runs.id AND verb IN ('accepted', 'merged_by_hand')
                               AND stage = 'settled') AS preferred
                     FROM candidates AS c JOIN runs ON runs.id = part_of WHERE runs.ended_at >= ?)
               GROUP BY of_lane, lane ORDER BY of_lane, lane""",
            since,
        )
        return [CandidateStats(*row) for row in rows]

    def _store(self, run: Run, progress: RunProgress, **columns: object) -> Run:
        database = self._database
        columns |= {"state": run.state, "tally": _PROGRESS.dump_json(progress).decode()}
        assignments = ", ".join(f"{name} = ?" for name in columns)
        part_of = database.value(
            f"UPDATE candidates SET {assignments} WHERE id = ? RETURNING part_of", *columns.values(), run.id
        )
        spends = database.column(
            "SELECT json_extract(tally, '$.spend') FROM candidates WHERE part_of = ?", part_of
        )
        total = Spend.side_by_side([_SPEND.validate_json(spend) for spend in spends])
        database.query(
            """UPDATE runs SET revision = revision + 1, tally = json_set(tally, '$.spend', json(?))
               WHERE id = ?""",
            _SPEND.dump_json(total).decode(),
            part_of,
        )
        return run
