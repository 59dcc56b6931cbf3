"""`clarify` and `approve`."""

from typing import Annotated

import typer

from dispatcher.cli.commands.decide import decide_each
from dispatcher.cli.options import ConfigFile, ItemIds, Json, Note, context_for, utf8
from dispatcher.cli.terminal import say, say_json, tell
from dispatcher.domain.outcome import Disposition
from dispatcher.domain.record import RunRecord
from dispatcher.domain.run import RunKind
from dispatcher.domain.text import one_line
from dispatcher.errors import DispatcherError
from dispatcher.system.signals import Signals
from dispatcher.views.table import table
from engines.contract import Interrupted


def clarify(
    item_ids: ItemIds,
    lane: Annotated[
        str | None, typer.Option(metavar="NAME", help="Clarify on this lane, and not on clarify_lane.")
    ] = None,
    note: Note = None,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Start afresh, and not from the last draft.")
    ] = False,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Have an engine turn an item into a proposal, with tests that fail now.

    The item stays in the inbox until you approve that. Exits 0 with a proposal, 10 with a question or an
    answer, 20 if it failed and 1 for infra. With several items, it exits with the highest of those.
    """
    from dispatcher.cli.live import watching
    from dispatcher.views.proposals import clarify_json
    from dispatcher.worker.deliver import comment_text
    from dispatcher.worker.dispatch import RunOptions, dispatch

    options = RunOptions(lane, note and utf8(note), fresh, kind=RunKind.CLARIFY)
    signals = Signals()
    codes = []
    records = []
    rows = []
    with context_for(config) as context:
        for item_id in item_ids:
            if signals.received:
                raise Interrupted
            try:
                with watching() as on_status:
                    record = dispatch(context, context.tracker.get(item_id), options, signals.stop, on_status)
            except DispatcherError as error:  # one item's trouble stops no other
                tell(f"dispatcher: {error}")
                codes.append(error.exit_code)
                continue
            assert record.ending
            codes.append(record.ending.disposition.exit_code)
            if proposal := record.proposal_receipt:
                context.ledger.last_shown.store(record.plan.item_id, proposal.commit)
            if as_json:
                records.append(clarify_json(context, record))
            else:
                say(f"\nItem {record.plan.item_id}: {comment_text(context, record)}")
                rows.append((record.plan.item_id, _ending_words(record), one_line(record.plan.title, 60)))
    if as_json:
        say_json(records)
    elif len(rows) > 1:
        say(f"\n{table(rows)}")
    raise typer.Exit(max(codes))


def _ending_words(record: RunRecord) -> str:
    assert record.ending
    if record.proposal_receipt:
        return "proposal"
    if record.ending.disposition is Disposition.BLOCKED:
        return "answered" if record.progress.is_answer else "question"
    return record.ending.disposition


def approve(item_ids: ItemIds, as_json: Json = False, config: ConfigFile = None) -> None:
    """Apply an item's proposal, and make the item ready.

    A proposal that you have edited is proven again first. Exits 20 if its gate then does not fail as it must.
    It also exits 20 if the proposal, or a gate that came over MCP, is not the one that you were last shown.
    A proposal of several items becomes a mission.
    """
    from dispatcher.decisions.approve import approve_last_shown

    stop = Signals().stop
    with context_for(config) as context:
        decide_each(item_ids, lambda item_id: approve_last_shown(context, item_id, stop), as_json)
