"""`review`, `verify` and `web`."""

from collections.abc import Iterable
from typing import Annotated

import typer

from dispatcher.cli.options import (
    ConfigFile,
    ItemId,
    Json,
    ProjectFilter,
    argument,
    flag,
    option,
    session_for,
)
from dispatcher.cli.terminal import say, say_json, tell
from dispatcher.domain.evidence import digest
from dispatcher.errors import UsageError
from dispatcher.system.signals import Signals
from dispatcher.views import runs as run_views

EXIT_REFUSED = 20


def review(
    item_id: Annotated[
        str | None, argument("ITEM", "The result to show in full. Without it, all are listed.")
    ] = None,
    project: ProjectFilter = None,
    candidate: Annotated[
        str | None, option("LANE", "Show this candidate's work, and not the chosen one's.")
    ] = None,
    markdown: Annotated[bool, flag("--markdown", "Print Markdown instead of plain text.")] = False,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """List the results that await a decision, or show one."""
    from dispatcher.operations import items, reviewing
    from dispatcher.views import results as result_views
    from dispatcher.views.requests import request_paragraphs

    if markdown and as_json:
        raise UsageError("give only one of --markdown and --json")
    if candidate is not None and item_id is None:
        raise UsageError("--candidate is for one result. Name its item")
    with session_for(config, Signals().stop) as session:
        history = None if item_id is None else items.show(session, item_id)
        if history:
            requests = reviewing.open_requests(session, history.id)
        else:
            requests = reviewing.open_requests(session, project=project)
        paragraphs = list(request_paragraphs(requests))
        if history is None:
            everything = reviewing.review(session, project)
            if as_json:
                _warn(everything.inbox.warnings)
                say_json([result_views.row_json(everything, each) for each in everything.inbox.results])
            else:
                say(result_views.inbox_page(session.config, everything, markdown=markdown))
        elif history.runs or as_json or not paragraphs:
            one, details = reviewing.review_item(session, history.id, candidate)
            _warn(one.inbox.warnings)
            if as_json:
                say_json(result_views.result_json(one, details))
            else:
                say(result_views.result_page(one, details, markdown=markdown))
            if details.proposal_commit:
                reviewing.mark_shown(session, history.id, details.proposal_commit)
        for paragraph in paragraphs:
            (tell if as_json or markdown else say)(f"\n{paragraph}")
        for item, gate in requests.gates:
            reviewing.mark_shown(session, item.id, digest(gate))


def _warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        tell(f"warning: {warning}")


def verify(
    item_id: ItemId,
    run_id: Annotated[str | None, option("ID", "Verify this run, and not the latest.", "--run")] = None,
    hunks: Annotated[
        bool, flag("--hunks", "Take each hunk back in turn, and list the lines that the gate does not check.")
    ] = False,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Run the gate again on a run's commit.

    It uses the run's own setup and gate, in a clean checkout with empty download caches.
    A proposal that you have edited is proven again. Exits 20 if the gate fails.
    """
    from dispatcher.operations import verifying

    if hunks:
        from dispatcher.views.unchecked import unchecked_json, unchecked_page

        with session_for(config, Signals().stop) as session:
            lines = verifying.check_hunks(session, item_id, run_id)
        if as_json:
            say_json(unchecked_json(lines))
        else:
            say(unchecked_page(lines))
        return
    with session_for(config, Signals().stop) as session:
        receipt = verifying.verify(session, item_id, run_id)
    if as_json:
        say_json(run_views.receipt_json(receipt))
    else:
        say(f"{receipt.output}\nOn {receipt.commit[:10]}, {receipt.reason}.")
    raise typer.Exit(0 if receipt.passed else EXIT_REFUSED)


def web(
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="Listen on this port. 0 picks a free one.")
    ] = 8642,
    allow_host: Annotated[
        list[str] | None,
        option("NAME", "Also answer to this host name, for a proxy in front. Can be repeated."),
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Serve the results as a web page, on this machine only."""
    from dispatcher.web import serving

    with (
        session_for(config, Signals().stop) as session,
        serving(session, port, allow_host or ()) as (address, wait),
    ):
        say(f"The inbox is at {address}")
        wait()
