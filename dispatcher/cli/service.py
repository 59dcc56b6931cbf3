"""`service install`."""

import getpass
import os
import pwd
import shutil
from pathlib import Path
from typing import Annotated

import platformdirs
import typer

from dispatcher.cli.options import ConfigFile
from dispatcher.cli.terminal import say, tell
from dispatcher.config import find_config, load_config
from dispatcher.errors import UsageError

app = typer.Typer(help="Run under systemd.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def install(
    system: Annotated[
        bool, typer.Option("--system/--user", help="A hardened system unit, or your own.")
    ] = False,
    run_as: Annotated[
        str | None, typer.Option(metavar="USER", help="With --system. Default: you, or dispatcher for root.")
    ] = None,
    folder: Annotated[
        Path | None, typer.Option("--dir", metavar="FOLDER", help="Write the units there, and nothing else.")
    ] = None,
    for_host: Annotated[bool, typer.Option("--host", help="The unit for a host of a fleet instead.")] = False,
    lane: Annotated[list[str] | None, typer.Option(metavar="NAME", help="As for `dispatcher host`.")] = None,
    verify: Annotated[bool, typer.Option("--verify", help="Likewise.")] = False,
    concurrency: Annotated[int | None, typer.Option(min=1, metavar="N", help="Likewise.")] = None,
    config: ConfigFile = None,
) -> None:
    """Write the units for this config: a service, and a timer for a nightly `work --drain`."""
    from dispatcher.cli.units import Host, secret_names, units

    if run_as and not system:
        raise UsageError("--run-as is for a system unit: add --system")
    path, user = find_config(config), _account(run_as, must_exist=not folder) if system else None
    settings = load_config(path)
    flags = [word for name in lane or () for word in ("--lane", settings.lane_named(name))]
    flags += ["--verify"] * verify + ["--concurrency", str(concurrency)] * bool(concurrency)
    if flags and not for_host:
        raise UsageError(f"{flags[0]} is for a host's unit: add --host")
    if for_host and not settings.fleet:
        raise UsageError(f"--host needs a [fleet] table in {path}")
    host = Host.of(settings, user)
    target = folder or (
        Path("/etc/systemd/system") if system else platformdirs.user_config_path("systemd") / "user"
    )
    try:
        target.mkdir(parents=True, exist_ok=True)
        for name, text in units(host, fleet_flags=flags if for_host else None).items():
            (target / name).write_text(text, encoding="utf-8")
            say(f"Wrote {target / name}")
        if not folder and not host.env_file.exists():
            host.env_file.parent.mkdir(parents=True, exist_ok=True)
            host.env_file.touch(0o600)
            host.env_file.write_text("".join(f"# {name}=\n" for name in secret_names(settings)))
    except OSError as error:
        raise UsageError(f"cannot write {error.filename}: {error.strerror}. Use sudo, or --dir") from None
    if user and not folder:  # the unit cannot make them, in a file system that is read-only
        for missing in (path for path in host.writable if not path.exists() and not path.suffix):
            _make_for(user, missing)
    for unseen in host.out_of_sight:
        tell(f"warning: a system unit has its own /tmp, and will not find {unseen}. Move it")
    control = "systemctl" if system else "systemctl --user"
    choices = (
        f"    {control} enable --now dispatcher-host.service"
        if for_host
        else f"    {control} enable --now dispatcher.service        # always polling\n"
        f"    {control} enable --now dispatcher-nightly.timer  # or, one drain at {host.at}"
    )
    linger = "" if system else "\n    loginctl enable-linger  # or it stops when you log out"
    say(f"\nPut keys and tokens in {host.env_file}. Then:\n\n    {control} daemon-reload\n{choices}{linger}")


def _account(run_as: str | None, *, must_exist: bool) -> str:
    """Also takes on its HOME, which is what ~ in the config will mean."""
    you = os.environ.get("SUDO_USER") or getpass.getuser()
    user = run_as or ("dispatcher" if you == "root" else you)
    try:
        os.environ["HOME"] = pwd.getpwnam(user).pw_dir
    except KeyError:
        problem = f"there is no user {user}. Give --run-as, or run `useradd --system --create-home {user}`"
        if must_exist:
            raise UsageError(problem) from None
        tell(f"warning: {problem}")
    return user


def _make_for(user: str, folder: Path) -> None:
    if not folder.parent.exists():
        _make_for(user, folder.parent)
    folder.mkdir(0o700)
    shutil.chown(folder, user, pwd.getpwnam(user).pw_gid)
