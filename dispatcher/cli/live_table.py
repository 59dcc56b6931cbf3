"""A live row for each run."""

import time

from rich.table import Column, Table
from rich.text import Text

from dispatcher.domain.text import one_line
from dispatcher.messages.transcript import GateStatus
from dispatcher.worker.recorder import LiveStatus

_GATE_STYLES: dict[GateStatus | None, str] = {"green": "green", "red": "red"}


class LiveTable:
    def __init__(self) -> None:
        self._rows: dict[str, tuple[float, LiveStatus]] = {}

    def update(self, status: LiveStatus) -> None:
        run_id = status.plan.run_id
        started_at, _ = self._rows.get(run_id, (time.monotonic(), None))
        self._rows[run_id] = started_at, status
        if status.ended:
            del self._rows[run_id]

    def __rich__(self) -> Table | Text:
        rows = list(self._rows.values())
        if not rows:
            return Text()
        columns = (
            Column(name, no_wrap=True) for name in ("item", "lane", "time", "iteration", "gate", "nudges")
        )
        action = Column("last action", no_wrap=True, ratio=1)
        table = Table(*columns, action, box=None, expand=True, header_style="dim", pad_edge=False)
        for started_at, status in rows:
            minutes, seconds = divmod(int(time.monotonic() - started_at), 60)
            table.add_row(
                Text(one_line(f"{status.plan.item_id} {status.plan.title}", 24)),
                Text(one_line(status.plan.lane, 12)),
                f"{minutes}:{seconds:02}",
                str(status.spend.iterations),
                Text(status.gate or "", _GATE_STYLES.get(status.gate, "yellow")),
                str(status.nudges),
                Text(status.action),
            )
        return table
