"""`accept`, `retry`, `discard` and `restore`."""

import shlex
import textwrap
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Annotated

import typer

from dispatcher.cli import views
from dispatcher.cli.options import ConfigFile, ItemId, Json, Note, utf8, worker_for
from dispatcher.cli.review import REFUSED
from dispatcher.cli.terminal import say, say_json, tell
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.worker.signals import Signals

if TYPE_CHECKING:
    from dispatcher.review.decide import Reply

_AWAITS_A_MERGE = 10


def accept(
    item_ids: Annotated[list[str] | None, typer.Argument(metavar="[ITEM]...")] = None,
    verified: Annotated[
        bool, typer.Option("--verified", help="Every verified result without warnings.")
    ] = False,
    last_green: Annotated[
        bool, typer.Option("--last-green", help="The run's last green commit, not the branch's tip.")
    ] = False,
    signoff: Annotated[bool, typer.Option("--signoff", "-s", help="Add your Signed-off-by trailer.")] = False,
    message: Annotated[
        str | None,
        typer.Option("--message", "-m", metavar="TEXT", help="The message of the commit that lands."),
    ] = None,
    edit: Annotated[
        bool, typer.Option("--edit", "-e", help="Edit that message in your git's editor.")
    ] = False,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Merge onto the base, verify the merged tree, and only then move the base and close the item.

    Exits 20 if one is refused, as for a conflict or a red gate. That one changes nothing.
    """
    from dispatcher.review.accept import accept as accept_one
    from dispatcher.review.inbox import open_inbox
    from dispatcher.review.landing_commit import MessageOptions
    from dispatcher.review.result import Group
    from dispatcher.worker.stack import in_order_of_stack

    if verified == bool(item_ids) or (verified and last_green):
        raise UsageError("name the items to accept, or give --verified alone")
    if message is not None and len(item_ids or ()) != 1:
        raise UsageError("--message is for one item. Accept them one at a time, or use --edit")
    stop, message_options = (
        Signals().stop,
        MessageOptions(signoff, message and utf8(message), _edited if edit else None),
    )
    with worker_for(config) as worker:
        chosen: dict[str, str | None] = dict.fromkeys(in_order_of_stack(worker, map(utf8, item_ids or ())))
        if verified:
            inbox = open_inbox(worker, stop)
            chosen = {result.item.id: result.work for result in inbox.clear_to_accept()}
            for result in (r for r in inbox.results if r.group in (Group.VERIFIED, Group.CHANGED)):
                if result.warnings:
                    tell(f"Item {result.item.id} is left for you to read: {result.warnings[0]}")
                elif result.item.id not in chosen:
                    tell(f"Item {result.item.id} is left for now. {result.notes[0]}")
            if not chosen:
                tell("No verified result is free of warnings, so nothing was accepted.")
        _each(
            chosen,
            lambda i: accept_one(
                worker, i, stop, last_green=last_green, seen=chosen[i], message_options=message_options
            ),
            as_json,
        )


def retry(
    item_id: ItemId,
    lane: Annotated[str | None, typer.Option(metavar="NAME", help="Instead of the item's lane.")] = None,
    note: Note = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Start from the base, not from its branch.")] = False,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Queue an item again, to go on from its branch. Answer a question with --note."""
    from dispatcher.review import decide

    with worker_for(config) as worker:
        reply = decide.retry(
            worker, item_id, Signals().stop, lane=lane, note=note and utf8(note), fresh=fresh
        )
    _print(reply, as_json)


def discard(item_id: ItemId, as_json: Json = False, config: ConfigFile = None) -> None:
    """Remove an item's branches and cancel it. `restore` undoes that for 30 days."""
    from dispatcher.review import decide

    with worker_for(config) as worker:
        _print(decide.discard(worker, item_id, Signals().stop), as_json)


def restore(item_id: ItemId, as_json: Json = False, config: ConfigFile = None) -> None:
    """Bring a discarded result back, with its branches."""
    from dispatcher.review import decide

    with worker_for(config) as worker:
        _print(decide.restore(worker, item_id, Signals().stop), as_json)


def _edited(text: str, editor: str) -> str:
    import click

    try:  # git gives its editor to the shell, so the setting may be a whole command line
        return click.edit(text, shlex.join(["sh", "-c", f'{editor} "$@"', "sh"]), require_save=False) or ""
    except click.ClickException:
        raise UsageError(f"the editor {editor} failed, so nothing was accepted") from None


def _each(item_ids: Iterable[str], decide: Callable[[str], "Reply"], as_json: bool) -> None:
    """One that fails stops none of the others."""
    from dispatcher.review.decide import Reply

    replies, codes = [], [0]
    for item_id in item_ids:
        try:
            reply = decide(item_id)
            codes.append(0 if reply.decision else _AWAITS_A_MERGE if reply.pull_request else REFUSED)
        except DispatcherError as error:
            reply = Reply(item_id, f"dispatcher: {error}")
            codes.append(error.exit_code)
        replies.append(reply)
        if not (as_json and reply.decision):
            (say if reply.decision else tell)(_text(reply))
    if as_json:
        say_json([_json(reply) for reply in replies])
    raise typer.Exit(max(codes))


def _print(reply: "Reply", as_json: bool) -> None:
    if as_json:
        say_json(_json(reply))
    else:
        say(_text(reply))


def _text(reply: "Reply") -> str:
    return "\n".join([reply.message, *(textwrap.indent(detail, "    ") for detail in reply.details)])


def _json(reply: "Reply") -> views.Json:
    return {
        "id": reply.item_id,
        "ok": reply.decision is not None,
        "message": reply.message,
        "details": reply.details,
        "decision": reply.decision and views.decision_json(reply.decision),
        "pull_request": reply.pull_request,
    }
