"""`mission` and its subcommands."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dispatcher.cli.options import ConfigFile, Json, argument, option, session_for
from dispatcher.cli.terminal import say, say_json
from dispatcher.domain.mission import MissionState
from dispatcher.operations.session import Session
from dispatcher.system.signals import Signals
from dispatcher.views.table import table

if TYPE_CHECKING:
    from dispatcher.operations.missions import MissionReport

app = typer.Typer(
    help="Finish several items together, under a contract.", no_args_is_help=True, rich_markup_mode=None
)

_EXIT_BLOCKED = 10

MissionId = Annotated[str, argument("MISSION", "The mission's id, such as m1.")]
Mandatory = Annotated[
    list[str] | None, option("ITEM", "Add an item that must succeed. Can be repeated.", "--item")
]
Optional = Annotated[
    list[str] | None, option("ITEM", "Add an item that may be left out. Can be repeated.", "--optional")
]
Gate = Annotated[
    str | None,
    option("COMMAND", "Require this command to pass on the merged items, as well as the project's gate."),
]
Constraint = Annotated[
    list[str] | None,
    option("KIND[=VALUE]", "Add a constraint, such as domains=a.example,b.example. Can be repeated."),
]
Repairs = Annotated[
    int | None,
    typer.Option(
        min=0,
        max=100,
        metavar="N",
        help="Allow this many runs to make the items work together. The default is 2.",
    ),
]


@app.command()
def create(
    title: Annotated[str, argument("TITLE", "The mission's title.")],
    items: Annotated[
        list[str] | None, argument("ITEM", "The items that must succeed, as with --item.")
    ] = None,
    item: Mandatory = None,
    optional: Optional = None,
    gate: Gate = None,
    constraint: Constraint = None,
    max_repairs: Repairs = None,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Group items of one project into a mission.

    `work` then runs them, and verifies them merged together. Exits 10 if the mission is made, but BLOCKED.
    """
    from dispatcher.missions.commands import ContractEdit
    from dispatcher.operations import missions

    edit = ContractEdit(
        members=_members([*(items or ()), *(item or ())], optional),
        gate=gate,
        constraints=tuple(constraint or ()),
        max_repairs=max_repairs,
    )
    _run(lambda session: missions.create(session, title.strip(), edit), as_json, config)


@app.command("list")
def list_missions(as_json: Json = False, config: ConfigFile = None) -> None:
    """List the missions."""
    from dispatcher.operations import missions
    from dispatcher.views.missions import summary_json

    with session_for(config, Signals().stop) as session:
        listed = missions.list_missions(session)
    if as_json:
        say_json([summary_json(mission) for mission in listed])
    elif listed:
        rows = [(m.id, m.state, " ".join(m.contract.members), m.title) for m in listed]
        say(table([("ID", "STATE", "ITEMS", "TITLE"), *rows]))
    else:
        say('No missions. `dispatcher mission create "TITLE" ITEM...` makes one.')


@app.command()
def show(mission_id: MissionId, as_json: Json = False, config: ConfigFile = None) -> None:
    """Show a mission's items, its contract, and what it still needs."""
    from dispatcher.operations import missions

    with session_for(config, Signals().stop) as session:
        _print(missions.show(session, mission_id), as_json)


@app.command()
def amend(
    mission_id: MissionId,
    item: Mandatory = None,
    optional: Optional = None,
    remove: Annotated[list[str] | None, option("ITEM", "Take this item out. Can be repeated.")] = None,
    gate: Gate = None,
    constraint: Constraint = None,
    lift: Annotated[
        list[str] | None, option("KIND", "Remove the constraint of this kind. Can be repeated.")
    ] = None,
    max_repairs: Repairs = None,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Change a mission's contract.

    That voids its approval and its receipt. A change that allows more waits for `approve`.
    """
    from dispatcher.missions.commands import ContractEdit
    from dispatcher.operations import missions

    edit = ContractEdit(
        members=_members(item, optional),
        removed_members=tuple(remove or ()),
        gate=gate,
        constraints=tuple(constraint or ()),
        lifted_constraints=tuple(lift or ()),
        max_repairs=max_repairs,
    )
    _run(lambda session: missions.amend(session, mission_id, edit), as_json, config)


@app.command()
def approve(
    mission_id: MissionId,
    digest: Annotated[
        str | None, option("HEX", "Approve only if the contract's digest still starts with this.")
    ] = None,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Put in force a contract that allows more than the last."""
    from dispatcher.operations import missions

    _run(lambda session: missions.approve(session, mission_id, digest), as_json, config)


@app.command()
def pause(mission_id: MissionId, as_json: Json = False, config: ConfigFile = None) -> None:
    """Stop a mission's runs, keeping their work, until `resume`."""
    from dispatcher.operations import missions

    _run(lambda session: missions.pause(session, mission_id), as_json, config)


@app.command()
def resume(mission_id: MissionId, as_json: Json = False, config: ConfigFile = None) -> None:
    """Go on with a mission that is paused or blocked."""
    from dispatcher.operations import missions

    _run(lambda session: missions.resume(session, mission_id), as_json, config)


@app.command()
def cancel(mission_id: MissionId, as_json: Json = False, config: ConfigFile = None) -> None:
    """End a mission for good.

    Its work is kept, and its unfinished items become waiting.
    """
    from dispatcher.operations import missions

    _run(lambda session: missions.cancel(session, mission_id), as_json, config)


def _run(operation: Callable[[Session], "MissionReport"], as_json: bool, config: Path | None) -> None:
    """Change a mission, print it, and exit."""
    with session_for(config, Signals().stop) as session:
        report = operation(session)
    _print(report, as_json)
    raise typer.Exit(_EXIT_BLOCKED if report.mission.state is MissionState.BLOCKED else 0)


def _print(report: "MissionReport", as_json: bool) -> None:
    from dispatcher.views.missions import mission_json, mission_page

    if as_json:
        say_json(mission_json(report))
    else:
        say("\n\n".join(mission_page(mission_json(report))))


def _members(mandatory: list[str] | None, optional: list[str] | None) -> dict[str, bool]:
    """Return each item's id, with whether it is mandatory."""
    return dict.fromkeys(mandatory or (), True) | dict.fromkeys(optional or (), False)
