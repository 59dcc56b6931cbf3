"""What a person sees while runs go on."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from dispatcher.worker.recorder import StatusCallback


@contextmanager
def watching() -> Iterator[StatusCallback]:
    """Yield a callback that shows each run's status in a live table on stderr, if that is a terminal."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console  # a service has no terminal, and need not import these
    from rich.live import Live

    from dispatcher.cli.live_table import LiveTable

    # Live takes over sys.stderr, so log lines scroll above the rows.
    table = LiveTable()
    with Live(table, console=Console(file=sys.stderr), transient=True, redirect_stdout=False):
        yield table.update
