"""Writing the systemd units, and the folders and the file of secrets that they need."""

import getpass
import os
import pwd
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import platformdirs
from loguru import logger

from dispatcher.config import Config
from dispatcher.errors import UsageError
from dispatcher.service.units import UnitSettings, secret_names, units


def install_units(
    config: Config, settings: UnitSettings, folder: Path | None, host_flags: Sequence[str] | None
) -> Iterator[Path]:
    """Write the units, and yield each file. With a `folder`, nothing but the units is written.

    With `host_flags`, the one unit is that of a fleet's runner.
    """
    if host_flags is not None and not config.fleet:
        raise UsageError(f"--host needs a [fleet] table in {config.path}")
    system_folder = Path("/etc/systemd/system")
    target = folder or (system_folder if settings.user else platformdirs.user_config_path("systemd") / "user")
    try:
        target.mkdir(parents=True, exist_ok=True)
        for name, text in units(settings, fleet_flags=host_flags).items():
            (target / name).write_text(text, encoding="utf-8")
            yield target / name
        if not folder and not settings.env_file.exists():
            settings.env_file.parent.mkdir(parents=True, exist_ok=True)
            settings.env_file.touch(0o600)
            settings.env_file.write_text("".join(f"# {name}=\n" for name in secret_names(config)))
    except OSError as error:
        raise UsageError(f"cannot write {error.filename}: {error.strerror}. Use sudo, or --dir") from None
    if settings.user and not folder:  # the unit cannot make them, in a file system that is read-only
        for missing in (path for path in settings.writable if not path.exists() and not path.suffix):
            _mkdir_owned_by(settings.user, missing)


def adopt_account(run_as: str | None, *, must_exist: bool) -> str:
    """Return the user for a system unit, and take on their HOME, which is what ~ in the config will mean."""
    you = os.environ.get("SUDO_USER") or getpass.getuser()
    user = run_as or ("dispatcher" if you == "root" else you)
    try:
        os.environ["HOME"] = pwd.getpwnam(user).pw_dir
    except KeyError:
        problem = f"there is no user {user}. Give --run-as, or run `useradd --system --create-home {user}`"
        if must_exist:
            raise UsageError(problem) from None
        logger.warning("{}", problem)
    return user


def _mkdir_owned_by(user: str, folder: Path) -> None:
    if not folder.parent.exists():
        _mkdir_owned_by(user, folder.parent)
    folder.mkdir(0o700)
    shutil.chown(folder, user, pwd.getpwnam(user).pw_gid)
