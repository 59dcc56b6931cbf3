"""What a person sees while runs go on."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from dispatcher.worker.recorder import StatusCallback


@contextmanager
def watching() -> Iterator[StatusCallback]:
    """Everything goes to stderr."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console  # a service has no terminal, and need not carry these
    from rich.live import Live

    from dispatcher.cli.views.live_table import LiveTable

    # Live takes over sys.stderr, so log lines scroll above the rows.
    with Live(board := LiveTable(), console=Console(file=sys.stderr), transient=True, redirect_stdout=False):
        yield board.update
