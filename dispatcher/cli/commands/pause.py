"""`pause`, `resume` and `cancel`."""

from typing import Annotated

from dispatcher.cli.options import ConfigFile, ItemId, Json, option, session_for
from dispatcher.cli.terminal import say, say_json
from dispatcher.domain.item import Status


def pause(
    reason: Annotated[str, option("TEXT", "Give a reason, which `status` shows.")] = "",
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Stop every run, and start nothing until `resume`.

    The work of the runs that are stopped is kept.
    """
    from dispatcher.operations import kill_switch

    with session_for(config) as session:
        stopping = kill_switch.pause(session, reason)
    if as_json:
        say_json({"paused": True, "stopping": stopping})
    else:
        runs = f" Stopping item {', '.join(stopping)}; the work is kept." if stopping else ""
        say(f"Paused.{runs} `dispatcher resume` goes on.")


def resume(as_json: Json = False, config: ConfigFile = None) -> None:
    """End a pause, and lift every hold."""
    from dispatcher.operations import kill_switch

    with session_for(config) as session:
        resumption = kill_switch.resume(session)
    lifted = resumption.lifted_holds
    if as_json:
        say_json({"paused": False, "lifted": lifted})
    else:
        holds = f" Lifted the hold on {', '.join(lifted)}." if lifted else ""
        say(("Resumed." if resumption.was_paused else "It was not paused.") + holds)


def cancel(item_id: ItemId, as_json: Json = False, config: ConfigFile = None) -> None:
    """Stop an item's run, and take it out of the queue.

    Its work is kept, and the item becomes waiting.
    """
    from dispatcher.operations import kill_switch

    with session_for(config) as session:
        cancelled = kill_switch.cancel(session, item_id)
    item_id, history = cancelled.id, cancelled.runs
    status = cancelled.item.status if cancelled.item else None
    branch = history[-1].branch if history else None
    if as_json:
        say_json({"id": item_id, "status": status, "branch": branch})
    elif status in (None, Status.READY, Status.ACTIVE):
        say(f"Item {item_id} is cancelled, and will be waiting once its work is delivered.")
    else:
        work = f" Its work is on {branch}." if branch else ""
        again = f"`dispatcher move {item_id} ready` queues it again."
        if history and history[-1].plan.is_clarifying:
            again = f"`dispatcher clarify {item_id}` goes on from its draft."
        say(f"Item {item_id} is now {status}.{work} {again}")
