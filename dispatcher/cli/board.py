"""A live row for each run."""

import time

from rich.table import Column, Table
from rich.text import Text

from dispatcher.domain.text import one_line
from dispatcher.worker.journal import Progress

_GATE_STYLES = {"green": "green", "red": "red"}


class Board:
    def __init__(self) -> None:
        self._rows: dict[str, tuple[float, Progress]] = {}

    def update(self, progress: Progress) -> None:
        run_id = progress.plan.run_id
        since, _ = self._rows.get(run_id, (time.monotonic(), None))
        self._rows[run_id] = since, progress
        if progress.ended:
            del self._rows[run_id]

    def __rich__(self) -> Table | Text:
        rows = list(self._rows.values())
        if not rows:
            return Text()
        columns = (
            Column(name, no_wrap=True) for name in ("item", "lane", "time", "iteration", "gate", "nudges")
        )
        action = Column("last action", no_wrap=True, ratio=1)
        board = Table(*columns, action, box=None, expand=True, header_style="dim", pad_edge=False)
        for since, progress in rows:
            minutes, seconds = divmod(int(time.monotonic() - since), 60)
            board.add_row(
                Text(one_line(f"{progress.plan.item_id} {progress.plan.title}", 24)),
                Text(one_line(progress.plan.lane, 12)),
                f"{minutes}:{seconds:02}",
                str(progress.iterations),
                Text(progress.gate, _GATE_STYLES.get(progress.gate, "yellow")),
                str(progress.nudges),
                Text(progress.action),
            )
        return board
