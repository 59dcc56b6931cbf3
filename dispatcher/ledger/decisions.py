"""Decisions, which are stored before they are applied, and statistics on them for each lane."""

from dataclasses import dataclass

from pydantic import TypeAdapter

from dispatcher.database import Database
from dispatcher.domain.decision import Decision, NextRun
from dispatcher.ledger.receipts import Receipts

_DECISION = TypeAdapter(Decision)


@dataclass(frozen=True)
class LaneStats:
    lane: str
    runs: int
    decided: int  # attempts that were accepted, retried, discarded or escalated. A question is none of those
    accepted: int
    cost_usd: float | None  # of all its runs


class Decisions:
    def __init__(self, database: Database, receipts: Receipts) -> None:
        self._database = database
        self._receipts = receipts

    def intend(self, decision: Decision) -> int:
        """Store a decision as pending, and return its number."""
        with self._database.transaction():
            return self._database.insert(
                "decisions",
                item_id=decision.item_id,
                run_id=decision.run_id,
                verb=decision.verb,
                receipt_id=decision.receipt and self._receipts.add(decision.receipt),
                details=_DECISION.dump_json(decision).decode(),
            )

    def mark_applied(self, number: int) -> None:
        """Record that the tracker and the repository agree with the decision."""
        self._database.query("UPDATE decisions SET stage = 'settled' WHERE id = ?", number)

    def mark_void(self, number: int) -> None:
        """Record that the decision never took effect, as when an acceptance did not move the base."""
        self._database.query("UPDATE decisions SET stage = 'void' WHERE id = ?", number)

    def pending(self) -> dict[int, Decision]:
        """Return the decisions that are neither applied nor void, by number."""
        return self._select("stage = 'intended'")

    def of_item(self, item_id: str) -> list[Decision]:
        """Return an item's decisions, oldest first.

        An acceptance counts only once the base is known to have moved.
        """
        counts = "stage = 'settled' OR (stage = 'intended' AND verb <> 'accepted')"
        return list(self._select(f"item_id = ? AND ({counts})", item_id).values())

    def current(self, item_id: str) -> Decision | None:
        """Return the item's last decision, or None if it has none or has been run since."""
        return next(reversed(self._on_latest_run(item_id)), None)

    def next_run(self, item_id: str) -> NextRun:
        """Return what the decisions on the item's latest run ask of its next one."""
        return NextRun.after(self._on_latest_run(item_id))

    def _on_latest_run(self, item_id: str) -> list[Decision]:
        sql = "SELECT id FROM runs WHERE item_id = ? ORDER BY number DESC LIMIT 1"
        run_id = self._database.value(sql, item_id)
        return [decision for decision in self.of_item(item_id) if decision.run_id == run_id]

    def recent(self, count: int, skip: int = 0) -> list[Decision]:
        """Return the decisions on all items that have been applied, newest first."""
        newest = "id IN (SELECT id FROM decisions WHERE stage = 'settled' ORDER BY id DESC LIMIT ? OFFSET ?)"
        return list(reversed(self._select(newest, count, skip).values()))

    def merged_since(self, moment: float) -> list[str]:
        """Return the commits that were accepted or merged by hand since `moment`, for any item."""
        recent = "stage = 'settled' AND json_extract(details, '$.at') >= ?"
        return [decision.commit for decision in self._select(recent, moment).values() if decision.commit]

    def by_lane(self, since: float) -> list[LaneStats]:
        """Return each lane's statistics over the runs that ended after `since`."""
        rows = self._database.query(
            """SELECT lane, count(*),
                      sum(accepted OR (kind = 'work' AND disposition IN ('done', 'failed')
                                       AND (verb IN ('retried', 'discarded') OR next_lane IS NOT NULL))),
                      sum(accepted), sum(cost)
               FROM (SELECT *, verb IN ('accepted', 'merged_by_hand')
                               AND disposition IS NOT 'blocked' AS accepted FROM (
                     SELECT json_extract(plan, '$.lane') AS lane, kind, disposition, next_lane,
                            json_extract(tally, '$.spend.usage.cost_usd') AS cost,
                            coalesce((SELECT verb FROM decisions WHERE run_id = runs.id AND stage = 'settled'
                                      ORDER BY id DESC LIMIT 1), '') AS verb
                     FROM runs WHERE ended_at >= ?))
               GROUP BY lane ORDER BY lane""",
            since,
        )
        return [LaneStats(*row) for row in rows]

    def _select(self, condition: str, *values: object) -> dict[int, Decision]:
        rows = self._database.query(
            f"SELECT id, details FROM decisions WHERE {condition} ORDER BY id", *values
        )
        with self._database.decoding("a decision"):
            return {row["id"]: _DECISION.validate_json(row["details"]) for row in rows}
