"""`review`, `verify` and `web`."""

from typing import Annotated

import typer

from dispatcher.cli import views
from dispatcher.cli.options import ConfigFile, ItemId, Json, ProjectFilter, utf8, worker_for
from dispatcher.cli.terminal import say, say_json, tell
from dispatcher.errors import UsageError
from dispatcher.worker.signals import Signals

REFUSED = 20


def review(
    item_id: Annotated[str | None, typer.Argument(metavar="[ITEM]", help="Default: the whole inbox.")] = None,
    project: ProjectFilter = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown.")] = False,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """List the results by the decision that they need, or show all that is known of one."""
    from dispatcher.cli import review_views
    from dispatcher.cli.projects import project_named
    from dispatcher.review.inbox import look_up, open_inbox

    if markdown and as_json:
        raise UsageError("give only one of --markdown and --json")
    with worker_for(config) as worker:
        project = project and project_named(worker, utf8(project))
        inbox = open_inbox(worker, Signals().stop)
        if project and item_id is None:
            inbox = inbox.of_project(project)
        if as_json or item_id is not None:  # the page of the whole inbox says it itself
            for lag in inbox.lags.values():
                tell(f"warning: {lag}")
        if item_id is None and as_json:
            say_json([review_views.row_json(result) for result in inbox.results])
        elif item_id is None:
            say(review_views.inbox_page(worker.config, inbox, markdown=markdown))
        elif as_json:
            say_json(review_views.result_json(worker, look_up(worker, inbox, utf8(item_id))))
        else:
            say(review_views.result_page(worker, look_up(worker, inbox, utf8(item_id)), markdown=markdown))


def verify(
    item_id: ItemId,
    run_id: Annotated[
        str | None, typer.Option("--run", metavar="ID", help="Default: the latest run.")
    ] = None,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Repeat a run's receipt: the same commit, setup and gate, in a clean checkout. Exits 20 if it is red."""
    from dispatcher.review.inbox import completed, require_runs
    from dispatcher.worker.aside import verify_aside
    from dispatcher.worker.deliver import mirror_of

    with worker_for(config) as worker:
        item = worker.tracker.get(item_id)
        mission = None if run_id else worker.ledger.missions.find(item.id)
        whole = mission and completed(worker, mission)
        runs = (
            [whole.record]
            if whole
            else [r for r in require_runs(worker, item) if run_id in (None, r.plan.run_id)]
        )
        if not runs:
            raise UsageError(
                f"item {item.id} has no run {run_id}. `dispatcher show {item.id}` lists its runs"
            )
        record, mirror = runs[-1], mirror_of(worker, runs[-1])
        commit = (record.ending and record.ending.commit) or record.plan.base
        if not mirror.has(commit):
            raise UsageError(f"the commit of run {record.plan.run_id} has been pruned (keep_days)")
        with worker.owning(item.id):
            candidate = record.plan.candidate(commit)
            receipt = verify_aside(worker, mirror, record.plan.run_id, candidate, Signals().stop)
    if as_json:
        say_json(views.receipt_json(receipt))
    else:
        say(f"{receipt.output}\nOn {commit[:10]}, {receipt.reason}.")
    raise typer.Exit(0 if receipt.passed else REFUSED)


def web(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8642,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="The name of a proxy that you put in front.")
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Serve the inbox as a page, on this machine only."""
    from dispatcher.review.web import serving

    with (
        worker_for(config) as worker,
        serving(worker, port, allow_host or (), Signals().stop) as (address, wait),
    ):
        say(f"The inbox is at {address}")
        wait()
