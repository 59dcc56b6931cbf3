"""The worker's own memory: runs, their evidence and all that follows from them, in one SQLite file."""

from pathlib import Path

from dispatcher.database import Database
from dispatcher.ledger.decisions import Decisions
from dispatcher.ledger.halts import Halts
from dispatcher.ledger.holds import Holds
from dispatcher.ledger.missions import Missions
from dispatcher.ledger.notices import Notices
from dispatcher.ledger.outbox import Outbox
from dispatcher.ledger.receipts import Receipts
from dispatcher.ledger.runs import Runs


class Ledger:
    def __init__(self, path: Path) -> None:
        self._database = Database(path, Path(__file__).with_name("migrations"))
        self.outbox = Outbox(self._database)
        self.receipts = Receipts(self._database)
        self.runs = Runs(self._database, self.receipts, self.outbox)
        self.holds = Holds(self._database)
        self.halts = Halts(self._database)
        self.decisions = Decisions(self._database, self.receipts)
        self.missions = Missions(self._database, self.receipts)
        self.notices = Notices(self._database)
        # The assignee of every item that a process on this ledger takes.
        self.worker: str = self._database.query("SELECT name FROM worker")[0]["name"]

    def close(self) -> None:
        self._database.close()
