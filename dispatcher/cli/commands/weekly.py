"""`weekly`."""

import shutil
import sys
from typing import Annotated

import typer

from dispatcher.cli.options import ConfigFile, Json, ProjectFilter, flag, session_for
from dispatcher.cli.terminal import say, say_json
from dispatcher.domain.weekly import DONE_DAYS, Section
from dispatcher.errors import DispatcherError
from dispatcher.system.signals import Signals, interruptible


def weekly(
    project: ProjectFilter = None,
    days: Annotated[
        int, typer.Option(min=1, max=3650, metavar="N", help="Show what was done in this many days.")
    ] = DONE_DAYS,
    only_print: Annotated[bool, flag("--print", "Only print the review, even at a terminal.")] = False,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Do the weekly review.

    It has the inbox, what waits, what has gone stale, what is due, someday, and what was done at what cost.
    At a terminal it goes through them with one key for each decision. Elsewhere it only prints them.
    """
    from dispatcher.cli.weekly_walk import Walk
    from dispatcher.operations import weekly as operations
    from dispatcher.views.weekly import weekly_json, weekly_page

    width = shutil.get_terminal_size().columns
    with session_for(config, Signals().stop) as session:
        with interruptible():
            review = operations.weekly(session, project, days)
        if as_json:
            say_json(weekly_json(review))
        elif only_print or not (sys.stdin.isatty() and sys.stdout.isatty()):
            say(weekly_page(review, width, *Section))
        else:
            Walk(session, review).run()
            say(f"\n{weekly_page(review, width, Section.DEFERRED, Section.DONE)}")
    if review.damage:
        raise DispatcherError(review.damage)
