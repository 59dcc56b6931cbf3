"""The outbox: what the worker means to write outside itself, and how far each write has got."""

from pydantic import TypeAdapter

from dispatcher.database import Store
from dispatcher.domain.effect import Effect, EffectStatus, Intent
from dispatcher.domain.noticed import Captured

_INTENT: TypeAdapter[Intent] = TypeAdapter(Intent)


class Outbox(Store):
    def intend(self, run_id: str, intent: Intent) -> None:
        """Store a write that has yet to be sent."""
        self._database.insert("effects", run_id=run_id, intent=_INTENT.dump_json(intent).decode())

    def mark(
        self, effect: Effect, stage: EffectStatus, result: str | None = None, error: str | None = None
    ) -> None:
        """Record how far an effect has got. Its stored result is kept unless a new one is given."""
        self._database.query(
            "UPDATE effects SET stage = ?, result = coalesce(?, result), error = ? WHERE id = ?",
            stage,
            result,
            error,
            effect.id,
        )

    def captured(self, project: str | None = None) -> list[Captured]:
        """Return the captures of which items were made, in one project or in all, oldest first."""
        rows = self._database.query(
            """SELECT json_extract(intent, '$.text'), item_id, run_id, result
               FROM effects CROSS JOIN runs ON runs.id = run_id
               WHERE result IS NOT NULL AND json_extract(intent, '$.kind') = 'capture'
                 AND (?1 IS NULL OR json_extract(plan, '$.project') = ?1)
               ORDER BY effects.id""",
            project,
        )
        return [
            Captured(text, source_id, run_id, item_id, EffectStatus.SETTLED, None)
            for text, source_id, run_id, item_id in rows
        ]

    def of_run(self, run_id: str) -> tuple[Effect, ...]:
        return tuple(
            Effect(
                row["id"],
                _INTENT.validate_json(row["intent"]),
                EffectStatus(row["stage"]),
                row["result"],
                row["error"],
            )
            for row in self._database.query("SELECT * FROM effects WHERE run_id = ? ORDER BY id", run_id)
        )
