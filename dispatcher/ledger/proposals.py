"""A person's edits to proposals, and the proposals that have been approved."""

from pydantic import TypeAdapter

from dispatcher.database import Store
from dispatcher.domain.proposal import Approval, HeldByLedger

_APPROVAL = TypeAdapter(Approval)
# An approval lapses when its item's work has landed, or is found to be needless.
_IN_FORCE = """NOT EXISTS (
    SELECT 1 FROM decisions WHERE decisions.item_id = proposal_approvals.item_id AND stage = 'settled'
      AND verb IN ('accepted', 'answer_accepted', 'merged_by_hand')
      AND json_extract(decisions.details, '$.at') > at)"""


class Proposals(Store):
    def unapproved_items(self) -> set[str]:
        """Return the ids of the items whose latest run is a clarify run that has not been approved."""
        rows = self._database.query(
            """SELECT item_id FROM runs WHERE kind = 'clarify'
               AND number = (SELECT max(number) FROM runs AS others WHERE others.item_id = runs.item_id)
               AND NOT EXISTS (SELECT 1 FROM decisions WHERE run_id = runs.id AND stage <> 'void'
                                                         AND verb IN ('approved', 'answer_accepted'))"""
        )
        return {row["item_id"] for row in rows}

    def store_edit(self, run_id: str, commit: str) -> None:
        self._database.query("REPLACE INTO proposal_edits VALUES (?, ?)", run_id, commit)

    def edit_of(self, run_id: str) -> str | None:
        """Return the commit with the run's proposal as a person last edited it, if they have."""
        return self._database.value("SELECT commit_id FROM proposal_edits WHERE run_id = ?", run_id)

    def store_approval(self, approval: Approval) -> None:
        self._database.query(
            "INSERT INTO proposal_approvals (item_id, run_id, at, is_held, details) VALUES (?, ?, ?, ?, ?)",
            approval.item_id,
            approval.run_id,
            approval.at,
            approval.held is not HeldByLedger.NOTHING,
            _APPROVAL.dump_json(approval).decode(),
        )

    def approval_of(self, item_id: str) -> Approval | None:
        """Return the approval that the item's runs are under."""
        return next(reversed(self._select(f"item_id = ? AND {_IN_FORCE}", item_id)), None)

    def held_approvals(self) -> dict[str, Approval]:
        """Return, by item, the approvals of which the tracker lacks a part."""
        latest = "id IN (SELECT max(id) FROM proposal_approvals GROUP BY item_id)"
        return {each.item_id: each for each in self._select(f"is_held AND {latest} AND {_IN_FORCE}")}

    def approvals_from(self, run_id: str) -> list[Approval]:
        """Return the approvals that have been made of one clarify run's proposal, oldest first."""
        return self._select("run_id = ?", run_id)

    def _select(self, condition: str, *values: object) -> list[Approval]:
        rows = self._database.query(
            f"SELECT details FROM proposal_approvals WHERE {condition} ORDER BY id", *values
        )
        with self._database.decoding("an approval"):
            return [_APPROVAL.validate_json(row["details"]) for row in rows]
