"""The ledger: one SQLite file with the runs, their evidence and everything that follows from them."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from dispatcher.database import DamagedRow, Database, StateError
from dispatcher.domain.plan import RunPlan
from dispatcher.ledger.agent_requests import AgentRequests
from dispatcher.ledger.candidates import Candidates
from dispatcher.ledger.captures import Captures
from dispatcher.ledger.decisions import Decisions
from dispatcher.ledger.flaky_tests import FlakyTests
from dispatcher.ledger.holds import Holds
from dispatcher.ledger.kill_switch import KillSwitch
from dispatcher.ledger.last_shown import LastShown
from dispatcher.ledger.lessons import Lessons
from dispatcher.ledger.missions import Missions
from dispatcher.ledger.moves import KeptItems, Moves
from dispatcher.ledger.notices import Notices
from dispatcher.ledger.notifications import SentNotifications
from dispatcher.ledger.outbox import Outbox
from dispatcher.ledger.proposals import Proposals
from dispatcher.ledger.queue_order import QueueOrder
from dispatcher.ledger.queued_decisions import QueuedDecisions
from dispatcher.ledger.receipts import Receipts
from dispatcher.ledger.refusals import Refusals
from dispatcher.ledger.runs import Runs
from dispatcher.ledger.unchecked import Unchecked


class Ledger:
    def __init__(self, path: Path) -> None:
        self.database = Database(path, Path(__file__).with_name("migrations"))
        self.outbox = Outbox(self.database)
        self.receipts = Receipts(self.database)
        self.candidates = Candidates(self.database, self.receipts)
        self.runs = Runs(self.database, self.receipts, self.outbox, self.candidates)
        self.flaky_tests = FlakyTests(self.database)
        self.holds = Holds(self.database)
        self.kill_switch = KillSwitch(self.database)
        self.decisions = Decisions(self.database, self.receipts)
        self.queued_decisions = QueuedDecisions(self.database)
        self.refusals = Refusals(self.database)
        self.unchecked = Unchecked(self.database)
        self.notices = Notices(self.database)
        self.proposals = Proposals(self.database)
        self.last_shown = LastShown(self.database)
        self.moves = Moves(self.database)
        self.queue_order = QueueOrder(self.database)
        self.kept_items = KeptItems(self.database)
        self.lessons = Lessons(self.database)
        self.agent_requests = AgentRequests(self.database)
        self.captures = Captures(self.database)
        self.missions = Missions(self.database, self.receipts)
        self.notifications = SentNotifications(self.database)
        if (worker := self.database.value("SELECT name FROM worker")) is None:
            raise StateError(path, "is damaged (its table `worker` is empty)")
        self.worker: str = worker  # the assignee of every item that a process on this ledger takes

    def store_of(self, plan: RunPlan) -> Runs | Candidates:
        """Return where the progress of a run, or of a candidate, is written."""
        return self.candidates if plan.part_of else self.runs

    def version(self) -> tuple[object, ...]:
        """Return a value that changes with all that a person decides on, but not with a run's progress."""
        (row,) = self.database.query(
            """SELECT (SELECT group_concat(id) FROM runs WHERE ended_at IS NULL),
                      (SELECT max(id) FROM effects),
                      (SELECT group_concat(id || stage) FROM effects WHERE stage <> 'settled'),
                      (SELECT max(id) FROM decisions),
                      (SELECT count(*) FROM decisions WHERE stage = 'intended'),
                      (SELECT total(at) FROM refusals),
                      (SELECT total(at) FROM unchecked_lines),
                      (SELECT group_concat(commit_id) FROM proposal_edits),
                      (SELECT max(id) FROM proposal_approvals),
                      (SELECT group_concat(id || is_approved) FROM lessons),
                      (SELECT group_concat(item_id || gate) FROM unapproved_gates),
                      (SELECT count(*) FROM clarify_requests),
                      (SELECT total(at) FROM moves),
                      (SELECT total(at) FROM kept_items),
                      (SELECT group_concat(item_id || ' ' || number) FROM queue_order),
                      (SELECT total(since) FROM halts)"""
        )
        return *row, self.missions.version(), self.holds.current()

    def has_runs(self) -> bool:
        return bool(self.database.query("SELECT 1 FROM runs LIMIT 1"))

    def has_run(self, run_id: str) -> bool:
        return bool(self.database.query("SELECT 1 FROM runs WHERE id = ?", run_id))

    def item_ids(self) -> list[str]:
        """Return the id of each item that anything here is about."""
        tables = (
            "runs",
            "decisions",
            "proposal_approvals",
            "mission_items",
            "unapproved_gates",
            "clarify_requests",
        )
        sql = " UNION ".join(f"SELECT item_id FROM {table}" for table in tables)
        return self.database.column(sql)

    def damaged_rows(self) -> Iterator[DamagedRow]:
        """Read every stored record, and yield an error for each that cannot be read."""
        readers: dict[str, tuple[str, Callable[[Any], object]]] = {
            "run": ("SELECT id FROM runs", self.runs.find),
            "receipt": ("SELECT id FROM receipts", self.receipts.get),
            "a decision on item": ("SELECT DISTINCT item_id FROM decisions", self.decisions.of_item),
            "an approval of item": (
                "SELECT DISTINCT item_id FROM proposal_approvals",
                self.proposals.approval_of,
            ),
            "the unchecked lines of": ("SELECT commit_id FROM unchecked_lines", self.unchecked.of),
            "mission": ("SELECT id FROM missions", self._read_mission),
        }
        for noun, (sql, read) in readers.items():
            for key in self.database.column(sql):
                try:
                    with self.database.decoding(f"{noun} {key}"):
                        read(key)
                except DamagedRow as error:
                    yield error

    def _read_mission(self, mission_id: str) -> None:
        if mission := self.missions.find(mission_id):
            self.missions.evidence(mission)

    def close(self) -> None:
        self.database.close()
