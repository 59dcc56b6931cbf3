"""`review`, `verify` and `web`."""

from typing import Annotated

import typer

from dispatcher.cli.options import ConfigFile, ItemId, Json, ProjectFilter, context_for, utf8
from dispatcher.cli.terminal import say, say_json, tell
from dispatcher.errors import UsageError
from dispatcher.system.signals import Signals
from dispatcher.views import runs as run_views

EXIT_REFUSED = 20


def review(
    item_id: Annotated[
        str | None,
        typer.Argument(metavar="ITEM", help="The result to show in full. Without it, all are listed."),
    ] = None,
    project: ProjectFilter = None,
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Print Markdown instead of plain text.")
    ] = False,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """List the results that await a decision, or show one."""
    from dispatcher.intake.projects import project_named
    from dispatcher.results.inbox import look_up, open_inbox, open_inbox_for
    from dispatcher.results.proposal_result import ProposalResult
    from dispatcher.views import results as result_views
    from dispatcher.views.requests import open_requests

    if markdown and as_json:
        raise UsageError("give only one of --markdown and --json")
    with context_for(config) as context:
        project = project and project_named(context.config, context.tracker, utf8(project))
        item_id = item_id and context.tracker.get(utf8(item_id)).id
        has_run = item_id and context.ledger.runs.latest(item_id)
        if item_id and not (has_run or as_json) and (requests := list(open_requests(context, item_id))):
            say("\n\n".join(requests))
            return
        stop = Signals().stop
        inbox = open_inbox(context, stop) if item_id is None else open_inbox_for(context, item_id, stop)
        if project and item_id is None:
            inbox = inbox.of_project(project)
        if as_json or item_id is not None:  # the inbox's own page includes these warnings
            for warning in inbox.warnings:
                tell(f"warning: {warning}")
        if item_id is None and as_json:
            say_json([result_views.row_json(inbox, result) for result in inbox.results])
        elif item_id is None:
            say(result_views.inbox_page(context.config, inbox, markdown=markdown))
        else:
            result = look_up(context, inbox, item_id)
            if as_json:
                say_json(result_views.result_json(context, inbox, result))
            else:
                say(result_views.result_page(context, result, markdown=markdown))
            if isinstance(result, ProposalResult) and result.candidate:
                context.ledger.last_shown.store(item_id, result.candidate.commit)
        for request in open_requests(context, item_id):
            (tell if as_json or markdown else say)(f"\n{request}")


def verify(
    item_id: ItemId,
    run_id: Annotated[
        str | None, typer.Option("--run", metavar="ID", help="Verify this run, and not the latest.")
    ] = None,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Run the gate again on a run's commit.

    It uses the run's own setup and gate, in a clean checkout with empty download caches.
    Exits 20 if the gate fails.
    """
    from dispatcher.operations.verifying import reverify

    with context_for(config) as context:
        receipt = reverify(context, item_id, run_id, Signals().stop)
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
        typer.Option(
            metavar="NAME", help="Also answer to this host name, for a proxy in front. Can be repeated."
        ),
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Serve the results as a web page, on this machine only."""
    from dispatcher.web import serving

    with (
        context_for(config) as context,
        serving(context, port, allow_host or (), Signals().stop) as (address, wait),
    ):
        say(f"The inbox is at {address}")
        wait()
