"""`reorder`."""

from typing import Annotated

from dispatcher.cli.options import ConfigFile, Json, argument, flag, option, session_for
from dispatcher.cli.terminal import say, say_json
from dispatcher.domain.text import one_line
from dispatcher.views.runs import item_summary
from dispatcher.views.table import table


def reorder(
    item_ids: Annotated[
        list[str] | None, argument("[ITEM]...", "The items to move, in the order that they are to have.")
    ] = None,
    before: Annotated[str | None, option("ITEM", "Put them just before this item.")] = None,
    after: Annotated[str | None, option("ITEM", "Put them just after this item.")] = None,
    last: Annotated[bool, flag("--last", "Put them at the end of the queue.")] = False,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Put items first in the queue, and show its order.

    With no item, it only shows the order in which `work` takes them.
    """
    from dispatcher.operations import reordering

    with session_for(config) as session:
        queue = reordering.reorder(session, item_ids or (), before=before, after=after, last=last)
    if as_json:
        say_json([item_summary(item) for item in queue])
    elif queue:
        rows = [(item.id, item.status, item.priority, one_line(item.title, 100)) for item in queue]
        say(table([("ID", "STATUS", "PRIORITY", "TITLE"), *rows]))
    else:
        say("The queue is empty.")
