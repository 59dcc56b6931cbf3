"""`clarify` and `approve`."""

from typing import Annotated

import typer

from dispatcher.cli.commands.decide import decide_each, print_outcomes
from dispatcher.cli.options import ConfigFile, ItemIds, Json, Note, flag, option, session_for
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
    lane: Annotated[str | None, option("NAME", "Clarify on this lane, and not on clarify_lane.")] = None,
    note: Note = None,
    fresh: Annotated[bool, flag("--fresh", "Start afresh, and not from the last draft.")] = False,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Have an engine turn an item into a proposal, with tests that fail now.

    The item stays in the inbox until you approve that. Exits 0 with a proposal, 10 with a question or an
    answer, 20 if it failed and 1 for infra. With several items, it exits with the highest of those.
    """
    from dispatcher.cli.live import watching
    from dispatcher.operations.reviewing import mark_shown
    from dispatcher.operations.running import run
    from dispatcher.views.proposals import clarify_json

    note = note
    codes = []
    records = []
    rows = []
    with session_for(config, Signals().stop) as session:
        for item_id in item_ids:
            if session.stop():
                raise Interrupted
            try:
                with watching() as on_status:
                    outcome = run(
                        session, item_id, on_status, kind=RunKind.CLARIFY, lane=lane, note=note, fresh=fresh
                    )
            except DispatcherError as error:  # one item's trouble stops no other
                tell(f"dispatcher: {error}")
                codes.append(error.exit_code)
                continue
            record = outcome.record
            assert record.ending
            codes.append(record.ending.disposition.exit_code)
            if proof := record.proposal_receipt:
                mark_shown(session, record.plan.item_id, proof.commit)
            if as_json:
                records.append(clarify_json(record, outcome.proposal))
            else:
                say(f"\nItem {record.plan.item_id}: {outcome.comment}")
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
    A proposal of several items becomes a mission. One from `find-setup` is written into your config.
    """
    from dispatcher.operations import deciding

    with session_for(config, Signals().stop) as session:
        print_outcomes(decide_each(item_ids, lambda item_id: deciding.approve(session, item_id)), as_json)
