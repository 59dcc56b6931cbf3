"""`service install`."""

from pathlib import Path
from typing import Annotated

import typer

from dispatcher.cli.options import ConfigFile, flag, option
from dispatcher.cli.terminal import say, tell
from dispatcher.config import find_config, load_config
from dispatcher.config.repository_urls import is_over_ssh
from dispatcher.domain.text import join_names
from dispatcher.errors import UsageError

app = typer.Typer(help="Install the systemd units.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def install(
    system: Annotated[
        bool, flag("--system/--user", "Write a hardened system unit, or a unit of your own user.")
    ] = False,
    run_as: Annotated[
        str | None,
        option("USER", "With --system, run as this user. By default that is you, or `dispatcher` for root."),
    ] = None,
    folder: Annotated[
        Path | None, typer.Option("--dir", metavar="FOLDER", help="Write the units there, and nothing else.")
    ] = None,
    for_host: Annotated[bool, flag("--host", "Write the unit for a fleet's host instead.")] = False,
    lane: Annotated[
        list[str] | None, option("NAME", "With --host, run the attempts of this lane. Can be repeated.")
    ] = None,
    verify: Annotated[
        bool, flag("--verify", "With --host, run the gate for claims and cross-checks.")
    ] = False,
    concurrency: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="With --host, run this many at once on each lane.")
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Write the systemd units for this config.

    They are a service that keeps polling, and a timer for a nightly `work --drain`.
    """
    from dispatcher.service.units import UnitSettings
    from dispatcher.service.units.install import adopt_account, install_units

    if run_as and not system:
        raise UsageError("--run-as is for a system unit: add --system")
    path = find_config(config)
    user = adopt_account(run_as, must_exist=not folder) if system else None
    settings = load_config(path)
    flags = [word for name in lane or () for word in ("--lane", settings.lane_named(name))]
    if verify:
        flags.append("--verify")
    if concurrency:
        flags += "--concurrency", str(concurrency)
    if flags and not for_host:
        raise UsageError(f"{flags[0]} is for a host's unit: add --host")
    unit = UnitSettings.of(settings, user)
    for file in install_units(settings, unit, folder, flags if for_host else None):
        say(f"Wrote {file}")
    for unseen in unit.hidden_by_private_tmp:
        tell(f"warning: a system unit has its own /tmp, and will not find {unseen}. Move it")
    projects = settings.projects.items()
    if over_ssh := [name for name, each in projects if is_over_ssh(each.repo) or is_over_ssh(each.base_repo)]:
        tell(
            f"note: git reaches {join_names(over_ssh)} over ssh, and a service cannot rely on your session's "
            f"SSH agent. Give it a key with no passphrase, or set SSH_AUTH_SOCK in {unit.env_file}"
        )
    control = "systemctl" if system else "systemctl --user"
    choices = (
        f"    {control} enable --now dispatcher-host.service"
        if for_host
        else f"    {control} enable --now dispatcher.service        # always polling\n"
        f"    {control} enable --now dispatcher-nightly.timer  # or, one drain at {unit.at}"
    )
    linger = "" if system else "\n    loginctl enable-linger  # or it stops when you log out"
    say(f"\nPut keys and tokens in {unit.env_file}. Then:\n\n    {control} daemon-reload\n{choices}{linger}")
