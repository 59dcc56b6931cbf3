"""Missions, with their contracts and evidence. The database alone decides whether one is complete."""

import sqlite3
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pydantic import TypeAdapter

from dispatcher.database import Database
from dispatcher.domain.effect import EffectStatus
from dispatcher.domain.evidence import Criterion, Receipt
from dispatcher.domain.mission import Contract, Mission, MissionEvidence, MissionState, Repair, UnmetCondition
from dispatcher.domain.plan import Dependency
from dispatcher.ledger.receipts import Receipts
from dispatcher.ledger.revision import compare_and_swap

_CONTRACT = TypeAdapter(Contract)
_CRITERION = TypeAdapter(Criterion)
_REPAIR = TypeAdapter(Repair)
_PARTS = TypeAdapter(tuple[Dependency, ...])
_LATEST_CONTRACT = "(SELECT latest FROM terms WHERE mission_id = ?1)"


@dataclass(frozen=True)
class StateChange:
    state: str
    reason: str
    at: float


class Missions:
    def __init__(self, database: Database, receipts: Receipts) -> None:
        self._database = database
        self._receipts = receipts

    def create(self, title: str, contract: Contract, after: int = 0) -> Mission:
        """Add a mission. Its number is greater than any other's, and than `after`."""
        with self._database.transaction():
            (row,) = self._database.query(
                """INSERT INTO missions (id, title, created_at)
                   SELECT 'm' || (max(?, coalesce(max(CAST(substr(id, 2) AS INTEGER)), 0)) + 1), ?, ?
                   FROM missions RETURNING id""",
                after,
                title,
                time.time(),
            )
            self._add_contract(row["id"], contract, widens=False)
        return Mission(id=row["id"], state=MissionState.CREATED, title=title, contract=contract)

    def store(self, moved: Mission) -> Mission:
        """Store a mission's next revision. Raises `TransitionError` if someone else has written it first."""
        compare_and_swap(
            self._database,
            moved,
            reason=moved.reason,
            is_cancelled=moved.is_cancelled,
            repair=moved.repair and _REPAIR.dump_json(moved.repair).decode(),
            commit_id=moved.commit,
            ended_at=time.time() if moved.is_final else None,
        )
        return moved

    def move(self, mission: Mission, state: MissionState, reason: str = "") -> Mission:
        """Store the mission in `state`, as `store` does."""
        return self.store(mission.moved_to(state, reason))

    def reopen(self, mission: Mission, reason: str) -> Mission:
        """Take a completed mission back to its first checks. It forgets its commit, so no receipt counts."""
        self._database.query(
            """UPDATE missions SET state = 'CONTRACTING', reason = ?, repair = NULL, commit_id = NULL,
                                   ended_at = NULL, revision = revision + 1
               WHERE id = ? AND state = 'COMPLETED'""",
            reason,
            mission.id,
        )
        (reopened,) = self._select("missions.id = ?", mission.id)
        return reopened

    def amend(self, mission: Mission, contract: Contract) -> Mission:
        """Give the mission a new contract. If that allows more, the old one stays in force until approval."""
        in_force = mission.approved or mission.contract
        widens = contract.widens(in_force)
        with self._database.transaction():
            amended = self.store(mission.revised())
            self._add_contract(mission.id, contract, widens=widens)
        return replace(amended, contract=contract, approved=in_force if widens else None)

    def approve(self, mission: Mission, by: str) -> Mission:
        """Approve the latest contract. It fails if the mission has been amended since it was read."""
        with self._database.transaction():
            approved = self.store(mission.revised())
            self._database.query(
                f"INSERT INTO approvals VALUES ({_LATEST_CONTRACT}, ?2, ?3)", mission.id, by, time.time()
            )
        return replace(approved, approved=None)

    def approver(self, mission: Mission) -> str | None:
        """Return who approved the latest contract, if anyone has."""
        return self._database.value(
            f"SELECT by FROM approvals WHERE contract_id = {_LATEST_CONTRACT}", mission.id
        )

    def add_evidence(
        self, mission: Mission, parts: Sequence[Dependency], criterion: Criterion, receipt: Receipt
    ) -> Mission:
        """Store a receipt for the merged parts, under the latest contract.

        It fails if the mission has been amended since it was read, so a receipt never counts for a contract
        that came after it.
        """
        with self._database.transaction():
            proved = self.store(replace(mission.revised(), commit=receipt.commit))
            self._database.query(
                f"""INSERT INTO mission_evidence (contract_id, receipt_id, parts, criterion, seal)
                    SELECT {_LATEST_CONTRACT}, id, ?2, ?4, sha3({_LATEST_CONTRACT} || ?2 || text)
                    FROM receipt_texts WHERE id = ?3""",
                mission.id,
                _PARTS.dump_json(tuple(parts)).decode(),
                self._receipts.add(receipt),
                _CRITERION.dump_json(criterion).decode(),
            )
        return proved

    def mark_push(self, evidence: MissionEvidence, stage: EffectStatus, branch: str | None) -> None:
        self._database.query(
            "UPDATE mission_evidence SET stage = ?, branch = ? WHERE id = ?", stage, branch, evidence.id
        )

    def finalize(self, mission: Mission) -> Mission:
        """Complete the mission, or return it unchanged if a condition is unmet. A trigger checks them too."""
        with self._database.transaction():
            if self.unmet_conditions(mission):
                return mission
            return self.move(mission, MissionState.COMPLETED)

    def unmet_conditions(self, mission: Mission) -> list[UnmetCondition]:
        rows = self._database.query(
            "SELECT condition, item_id FROM shortfalls WHERE mission_id = ?", mission.id
        )
        return [UnmetCondition(*row) for row in rows]

    def evidence(self, mission: Mission) -> list[MissionEvidence]:
        """Return the mission's evidence under all of its contracts, oldest first."""
        rows = self._database.query(
            f"""SELECT *, contract_id = {_LATEST_CONTRACT} AS is_current FROM mission_evidence
                WHERE contract_id IN (SELECT id FROM contracts WHERE mission_id = ?1) ORDER BY id""",
            mission.id,
        )
        return [
            MissionEvidence(
                row["id"],
                bool(row["is_current"]),
                _PARTS.validate_json(row["parts"]),
                _CRITERION.validate_json(row["criterion"]),
                self._receipts.get(row["receipt_id"]),
                row["branch"],
                EffectStatus(row["stage"]),
            )
            for row in rows
        ]

    def history(self, mission: Mission) -> list[StateChange]:
        query = "SELECT state, reason, at FROM mission_history WHERE mission_id = ? ORDER BY id"
        return [StateChange(*row) for row in self._database.query(query, mission.id)]

    def find(self, mission_id: str) -> Mission | None:
        return next(iter(self._select("missions.id = ?", mission_id.lower())), None)

    def all(self) -> list[Mission]:
        return self._select("1")

    def active(self) -> list[Mission]:
        return self._select("ended_at IS NULL")

    def of_item(self, item_id: str, since: float | None = None) -> Mission | None:
        """Return the mission that binds an item: its unfinished one, or else its last.

        `since` is when the work in question began. An aborted mission binds only work that began before it
        was aborted.
        """
        binding = self._select(
            """(state <> 'ABORTED' OR ended_at > ?)
               AND missions.id IN (SELECT mission_id FROM mission_items WHERE item_id = ?)""",
            since,
            item_id,
        )
        return max(reversed(binding), key=lambda mission: not mission.is_final, default=None)

    def item_ids(self) -> set[str]:
        """Return the ids of the items that any mission may bind."""
        return set(self._database.column("SELECT item_id FROM mission_items"))

    def version(self) -> int:
        """Return a number that grows with each write to any mission. It is cheap to ask for."""
        return int(self._database.column("SELECT total(revision + 1) FROM missions")[0])

    def _add_contract(self, mission_id: str, contract: Contract, *, widens: bool) -> None:
        body = _CONTRACT.dump_json(contract).decode()
        self._database.insert("contracts", mission_id=mission_id, body=body, widens=widens)

    def _select(self, condition: str, *values: object) -> list[Mission]:
        rows = self._database.query(
            f"""SELECT missions.*, (SELECT body FROM contracts WHERE id = latest) AS contract,
                       (SELECT body FROM contracts WHERE id = in_force AND id <> latest) AS approved
                FROM missions JOIN terms ON mission_id = missions.id WHERE {condition} ORDER BY created_at""",
            *values,
        )
        with self._database.decoding("a mission"):
            return [_mission(row) for row in rows]


def _mission(row: sqlite3.Row) -> Mission:
    return Mission(
        id=row["id"],
        state=MissionState(row["state"]),
        revision=row["revision"],
        title=row["title"],
        contract=_CONTRACT.validate_json(row["contract"]),
        approved=row["approved"] and _CONTRACT.validate_json(row["approved"]),
        reason=row["reason"],
        is_cancelled=bool(row["is_cancelled"]),
        repair=row["repair"] and _REPAIR.validate_json(row["repair"]),
        commit=row["commit_id"],
    )
