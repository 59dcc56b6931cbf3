"""`mission`."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from dispatcher.cli.options import ConfigFile, Json, utf8, worker_for
from dispatcher.cli.terminal import say, say_json, table, tell
from dispatcher.domain import constraints
from dispatcher.domain.mission import Contract, Mission, Phase
from dispatcher.errors import UsageError
from dispatcher.trackers.contract import TrackerError, UnknownItem
from dispatcher.worker.signals import Signals
from dispatcher.worker.worker import Worker

app = typer.Typer(
    help="Finish several items together, under a contract.", no_args_is_help=True, rich_markup_mode=None
)

_BLOCKED = 10
_PATIENCE_SECONDS = 60
MissionId = Annotated[
    str, typer.Argument(metavar="MISSION", help="Such as m1.", callback=lambda text: utf8(text))
]
Mandatory = Annotated[list[str] | None, typer.Option("--item", metavar="ITEM", help="It must succeed.")]
Optional = Annotated[list[str] | None, typer.Option("--optional", metavar="ITEM", help="It may be left out.")]
Gate = Annotated[
    str | None, typer.Option(metavar="COMMAND", help="Must pass on the whole, as well as the project's.")
]
Constraint = Annotated[
    list[str] | None, typer.Option(metavar="KIND[=VALUE]", help="Such as domains=a.example,b.example.")
]
Repairs = Annotated[
    int | None, typer.Option(min=0, max=100, metavar="N", help="Runs to make the parts fit. Default: 2.")
]


@app.command()
def create(
    title: Annotated[str, typer.Argument(metavar="TITLE")],
    items: Annotated[
        list[str] | None, typer.Argument(metavar="[ITEM]...", help="The same as --item.")
    ] = None,
    item: Mandatory = None,
    optional: Optional = None,
    gate: Gate = None,
    constraint: Constraint = None,
    max_repairs: Repairs = None,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Group items of one project. `work` then runs them, and verifies them as a whole.

    Exits 10 if the mission is made, but BLOCKED.
    """
    from dispatcher.worker.missions import orders

    members = _members([*(items or ()), *(item or ())], optional)
    if not (members and 0 < len(title.strip()) <= 500):
        raise UsageError('a mission needs a title and items: dispatcher mission create "Paging" 4 5 6')
    terms = _edited(Contract("", {}), gate, constraint, max_repairs)
    _give(lambda worker: orders.create(worker, utf8(title).strip(), members, terms), as_json, config)


@app.command("list")
def list_missions(as_json: Json = False, config: ConfigFile = None) -> None:
    """List the missions."""
    from dispatcher.cli.mission_views import summary_json

    with worker_for(config) as worker:
        missions = worker.ledger.missions.all()
    if as_json:
        say_json([summary_json(mission) for mission in missions])
    elif missions:
        rows = [(m.id, m.state, " ".join(m.contract.members), m.title) for m in missions]
        say(table([("ID", "STATE", "ITEMS", "TITLE"), *rows]))
    else:
        say('No missions. `dispatcher mission create "TITLE" ITEM...` makes one.')


@app.command()
def show(mission_id: MissionId, as_json: Json = False, config: ConfigFile = None) -> None:
    """Show a mission's items, its contract, and all that it still needs to be complete."""
    from dispatcher.worker.missions import orders

    with worker_for(config) as worker:
        _print(worker, orders.require(worker, mission_id), as_json)


@app.command()
def amend(
    mission_id: MissionId,
    item: Mandatory = None,
    optional: Optional = None,
    remove: Annotated[list[str] | None, typer.Option(metavar="ITEM", help="Take it out.")] = None,
    gate: Gate = None,
    constraint: Constraint = None,
    lift: Annotated[list[str] | None, typer.Option(metavar="KIND", help="Remove that constraint.")] = None,
    max_repairs: Repairs = None,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Change the contract, which voids its approval and receipt. A widening waits for `approve`."""
    from dispatcher.worker.missions import orders

    if not (item or optional or remove or constraint or lift) and (gate, max_repairs) == (None, None):
        raise UsageError("say what is to change. `dispatcher mission amend --help` lists the flags")

    def amended(worker: Worker) -> Mission:
        def edit(contract: Contract) -> Contract:
            gone = {_whole_id(worker, utf8(leaving)) for leaving in remove or ()}
            lifted = {constraints.parse(utf8(kind))[0] for kind in lift or ()}
            if unknown := (gone - contract.members.keys()) | (lifted - contract.constraints.keys()):
                raise UsageError(f"the contract has no {', '.join(sorted(unknown))}, so nothing was changed")
            kept = replace(
                contract,
                members={key: value for key, value in contract.members.items() if key not in gone},
                constraints={key: value for key, value in contract.constraints.items() if key not in lifted},
            )
            return _edited(kept, gate, constraint, max_repairs)

        return orders.amend(worker, mission_id, _members(item, optional), edit)

    _give(amended, as_json, config)


@app.command()
def approve(
    mission_id: MissionId,
    digest: Annotated[
        str | None, typer.Option(metavar="HEX", help="Only if it is still the contract that you read.")
    ] = None,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Put a widened contract in force."""
    from dispatcher.worker.missions import orders

    _give(lambda worker: orders.approve(worker, mission_id, digest), as_json, config)


@app.command()
def pause(mission_id: MissionId, as_json: Json = False, config: ConfigFile = None) -> None:
    """Stop its runs, keeping their work, and start none until `resume`."""
    from dispatcher.worker.missions import orders

    _give(lambda worker: orders.pause(worker, mission_id), as_json, config)


@app.command()
def resume(mission_id: MissionId, as_json: Json = False, config: ConfigFile = None) -> None:
    """Go on after a pause, or look again at what blocks it."""
    from dispatcher.worker.missions import orders

    _give(lambda worker: orders.resume(worker, mission_id), as_json, config)


@app.command()
def cancel(mission_id: MissionId, as_json: Json = False, config: ConfigFile = None) -> None:
    """End it for good. Its work is kept, and its unfinished items become waiting."""
    from dispatcher.worker.missions import orders

    _give(lambda worker: orders.cancel(worker, mission_id), as_json, config)


def _give(order: Callable[[Worker], Mission], as_json: bool, config: Path | None) -> None:
    """If this gives up on seeing the order through, the next poll of `work` does the same."""
    from dispatcher.worker.missions.steward import tend

    stop, deadline = Signals().stop, time.monotonic() + _PATIENCE_SECONDS
    with worker_for(config) as worker:
        mission = order(worker)
        try:
            mission = tend(worker, mission, stop, working=False)
            while mission.state is Phase.CANCELING and time.monotonic() < deadline and not stop():
                time.sleep(0.1)
                mission = tend(
                    worker, worker.ledger.missions.find(mission.id) or mission, stop, working=False
                )
        except TrackerError as error:
            tell(f"warning: it is stored, and `work` will take it from here: {error}")
        mission = worker.ledger.missions.find(mission.id) or mission
        _print(worker, mission, as_json)
    raise typer.Exit(_BLOCKED if mission.state is Phase.BLOCKED else 0)


def _print(worker: Worker, mission: Mission, as_json: bool) -> None:
    from dispatcher.cli.mission_views import mission_json, mission_page

    if as_json:
        say_json(mission_json(worker, mission))
    else:
        say("\n\n".join(mission_page(mission_json(worker, mission))))


def _members(mandatory: list[str] | None, optional: list[str] | None) -> dict[str, bool]:
    return dict.fromkeys(map(utf8, mandatory or ()), True) | dict.fromkeys(map(utf8, optional or ()), False)


def _edited(
    contract: Contract, gate: str | None, written: list[str] | None, max_repairs: int | None
) -> Contract:
    return replace(
        contract,
        gate=contract.gate if gate is None else utf8(gate).strip() or None,
        constraints={**contract.constraints, **dict(constraints.parse(utf8(text)) for text in written or ())},
        max_repairs=contract.max_repairs if max_repairs is None else max_repairs,
    )


def _whole_id(worker: Worker, item_id: str) -> str:
    """An item that the tracker has lost can still be taken out."""
    try:
        return worker.tracker.get(item_id).id
    except UnknownItem:
        return item_id
