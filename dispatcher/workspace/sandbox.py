"""What a command can see and write, as bubblewrap's arguments. docs/reference/sandbox.md has its limits."""

import os
import pwd
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from dispatcher.config import Config
from dispatcher.config.settings import SandboxAccess
from dispatcher.domain.text import join_names
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.system import process
from dispatcher.system.environment import CERTIFICATES
from dispatcher.system.redact import Redactor
from dispatcher.system.state_dir import StateDir
from dispatcher.workspace.cache_variables import SETTINGS_IN_CACHES, CacheVariables
from dispatcher.workspace.checkout import Checkout
from dispatcher.workspace.clone_mounts import with_clone_replaced
from dispatcher.workspace.clones import Clones
from dispatcher.workspace.private_home import linked_names, toolchains
from engines import contract

_ISOLATION = (
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
    *("--unshare-pid", "--unshare-ipc", "--new-session", "--die-with-parent", "--cap-drop", "ALL"),
)
# Read-only is not enough for these: they hold other runs' files, and the sockets of ssh, Docker and D-Bus.
_SHARED = "/tmp", "/var/tmp", "/run"
_CREDENTIALS = """.ssh .gnupg .netrc .git-credentials .config/git/credentials .config/gh .config/dispatcher
    .aws .azure .config/gcloud .kube .docker .pypirc /etc/dispatcher""".split()  # noqa: SIM905

_INSTALL = "Install the bubblewrap package, as with `sudo apt install bubblewrap`"
_APPARMOR = (
    "On Ubuntu 24.04, AppArmor stops it until it has a profile: `sudo apt install apparmor-profiles && "
    "sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && "
    "sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict`. Elsewhere, allow user namespaces"
)

Mount = tuple[Path, Sequence[str]]


class NoSandbox(DispatcherError):
    """Bubblewrap is not installed, or does not work on this machine."""


@dataclass(frozen=True)
class Sandbox:
    program: str
    state_dir: Path
    config: Path
    has_private_home: bool
    clones: Sequence[Path]  # the maintainer's, of every project. They hold untracked files, such as .env

    def wrap(
        self,
        checkout: Checkout,
        temp: Path,
        access: SandboxAccess,
        environment: Mapping[str, str],
        programs: Sequence[Path],
        per_run: Sequence[Path],
        *,
        own_clones: Clones,
        network: bool,
        is_engine: bool,
    ) -> process.SandboxArgs:
        """Return the bubblewrap arguments and the cache variables for a command in this checkout.

        A private home shows the installations of `programs`, as it does for those on PATH. Each folder of
        `per_run` is covered by one of the checkout's own.
        """
        home = Path(environment.get("HOME") or Path.home())
        own_home = [checkout.private_home] if self.has_private_home else []
        given = _existing([*access.readable, *access.writable])
        covers = {path: ["--bind", str(checkout.per_run_folder(path))] for path in per_run}
        # A mount needs a folder to cover. Only in a private home can bubblewrap make that itself.
        in_own_home = [
            path
            for path in per_run
            if own_home and home in path.parents and not _beneath(path.parent.resolve(), given)
        ]
        try:
            missing = [path for path in access.writable if not (path.exists() or path.suffix)]
            missing += (path for path in per_run if path not in in_own_home)
            for folder in (checkout.own_tmp, *own_home, *missing):
                folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise DispatcherError(f"writable: cannot create {error.filename}: {error.strerror}") from None
        shared = _existing(map(Path, (*_SHARED, tempfile.gettempdir())))
        homes = {home, Path.home(), *(Path(user.pw_dir) for user in _own_account())}
        credentials = _existing(folder / name for folder in homes for name in _CREDENTIALS)
        credentials += _existing(map(platformdirs.user_config_path, ("dispatcher", "gh", "git/credentials")))
        secret = _existing([*access.hidden, self.config, self.state_dir, StateDir(self.state_dir).checkouts])
        private_homes = [path for path in _existing(homes) if self.has_private_home and path.parts[1:]]
        clones = _existing([*self.clones, *checkout.clone_folders] if self.has_private_home else [])
        shown = [] if private_homes else [home, self.config.parent]
        needed = [
            path
            for path in _existing([*shown, *_installation(environment)])
            if any(folder in path.parents for folder in (*shared, *private_homes, *clones))
            and not (_beneath(path, secret) or path in private_homes)
        ]
        tools = [
            path
            for folder in ([*homes, *clones] if private_homes else ())
            for path in toolchains(folder, _search_path(environment), [Path(sys.executable), *programs])
            if not _beneath(path.resolve(), [*secret, *credentials])
        ]
        if private_homes:  # an empty home shows not even that there are such things
            visible = [*needed, *tools, *_existing([*access.readable, *access.writable])]
            credentials, secret = (
                [path for path in paths if _beneath(path, visible) or not _beneath(path, private_homes)]
                for paths in (credentials, secret)
            )
        # A deeper path overrides the one around it, and a later line overrides an earlier one.
        mounts: dict[Path, Sequence[str]] = {
            **{path: ["--tmpfs"] for path in shared},
            Path("/tmp").resolve(): ["--bind", str(checkout.own_tmp)],  # one for all the run's commands
            **{path: ["--bind", str(checkout.private_home)] for path in private_homes},
            **dict(_bound("--ro-bind", [*needed, *(path.parent.resolve() / path.name for path in tools)])),
            **dict(_blanked(credentials)),
            **dict(_bound("--ro-bind", _existing(access.readable))),
            **dict(_bound("--bind", _existing(access.writable))),
            **dict(_blanked(secret)),
            **{path.resolve(): covers[path] for path in per_run if path.exists()},
            **dict(_bound("--ro-bind", _existing([checkout.home, *checkout.borrowed]))),
            **dict(_bound("--bind", _existing([*checkout.writable, temp]))),
        }
        mounts |= {home.resolve() / path.relative_to(home): covers[path] for path in in_own_home}
        for clone in sorted(clones):
            # Only one that would show needs a mount. In an emptied folder, it should not even seem to exist.
            around = next((mounts[path] for path in clone.parents if path in mounts), ["--ro-bind"])
            if around[0] == "--ro-bind":
                mounts.setdefault(clone, ["--tmpfs"])
        listed = [
            path
            for path in _existing([*access.readable, *access.writable, *per_run])
            if not _beneath(path, secret)
        ]
        mounts |= {
            name: mounts[path] for folder in private_homes for name, path in linked_names(folder, listed)
        }
        replaced = own_clones.reachable(are_hidden=self.has_private_home)
        for clone in replaced:
            kept = [*listed, *secret, *credentials]
            used = [
                path
                for path in _existing([*_installation(environment), *tools])
                if not _beneath(path, secret)
            ]
            mounts = with_clone_replaced(
                mounts, clone, checkout.root, listed=kept, used=used, is_engine=is_engine
            )
        caches = CacheVariables(checkout, environment, access.writable, in_sandbox=True)
        settings = _bound("--ro-bind", _existing(home / name for name in SETTINGS_IN_CACHES if not own_home))
        for path, mount in {**dict(settings), **mounts}.items():  # what is listed shows through
            for real_cache, own_cache in caches.folders():
                if real_cache in path.parents and str(path) in mount and not _beneath(path, secret):
                    mounts[own_cache / path.relative_to(real_cache)] = mount
        prefix = [self.program, *_ISOLATION, *(() if network else ["--unshare-net"])]
        for path in sorted(mounts, key=lambda path: len(path.parts)):
            prefix += *mounts[path], str(path)
        for path in {*credentials, *secret, *replaced}:
            if mounts[path] == ["--tmpfs"]:  # or a write there would seem to succeed
                prefix += "--remount-ro", str(path)
        return process.SandboxArgs([*prefix, "--"], caches.values())


def working_bwrap() -> str:
    """Return bubblewrap's path after trying it out. Raises `NoSandbox`, with the remedy.

    Being installed is not enough: a kernel, a container or a unit file can forbid what bubblewrap does.
    """
    if not (program := shutil.which("bwrap")):
        raise NoSandbox(f"bwrap is not installed. {_INSTALL}")
    if not shutil.which("nsenter"):
        raise NoSandbox("nsenter is not installed. Install the util-linux package")
    trial = [program, *_ISOLATION, "--unshare-net", "/bin/sh", "-c", ":"]
    result = process.run(trial, cwd=Path(os.sep), env={}, redact=Redactor(), timeout=30)
    if result.code != 0:
        raise NoSandbox(
            f"bwrap does not work here: {result.output.strip() or 'it gave no answer'}. {_APPARMOR}"
        )
    return program


def choose_sandbox(config: Config) -> Sandbox | None:
    """Return the sandbox, or None if it is off. Raises `UsageError` if a setting cannot be honoured."""
    service = config.service
    settings = list(_settings_that_need_it(config))
    if service.sandbox == "off":
        if settings:
            verb, pronoun = ("need", "them") if settings[1:] else ("needs", "it")
            raise UsageError(
                f'{join_names(settings)} {verb} the sandbox, but sandbox is "off". '
                f'Remove {pronoun}, or set sandbox = "bubblewrap"'
            )
        return None
    clones = tuple(folder for project in config.projects.values() for folder in project.local_folders)
    try:
        return Sandbox(working_bwrap(), service.state_dir, config.path, service.home == "private", clones)
    except NoSandbox as error:
        removal = f", and remove {join_names(settings)}" if settings else ""
        raise UsageError(
            f'sandbox: {error}. Or, to give agents your own rights, set sandbox = "off" at the top of '
            f"{config.path}{removal}"
        ) from None


def _settings_that_need_it(config: Config) -> Iterator[str]:
    """Yield those that the config states. One that it leaves out asks for nothing of its own."""
    if config.service.home == "private" and "home" in config.service.model_fields_set:
        yield 'home = "private"'
    if "auto" in config.clarify_modes:  # it runs gates that no person has read
        yield 'clarify = "auto"'
    for name, project in config.projects.items():
        if not project.gate_network:
            yield f"projects.{name}.gate_network = false"
    for kind, tables in (("projects", config.projects), ("lanes", config.lanes)):
        for name, table in tables.items():
            if "network" in table.model_fields_set:
                yield f"{kind}.{name}.network"
            if table.hidden:
                yield f"{kind}.{name}.hidden"


def _installation(environment: Mapping[str, str]) -> Iterator[Path]:
    """Yield the paths that commands cannot do without, wherever they are."""
    yield from _search_path(environment)
    yield from (Path(sys.prefix), Path(sys.base_prefix), Path(contract.__file__).parent)
    yield from (Path(environment[name]) for name in CERTIFICATES if environment.get(name, "").startswith("/"))
    yield Path("/etc/resolv.conf")  # often a link into /run


def _search_path(environment: Mapping[str, str]) -> list[Path]:
    return [Path(folder) for folder in environment["PATH"].split(os.pathsep) if folder.startswith("/")]


def _own_account() -> Iterator[pwd.struct_passwd]:
    """Yield the user's passwd entry, which ssh uses instead of HOME. A container's user may have none."""
    try:
        yield pwd.getpwuid(os.getuid())
    except KeyError:
        return


def _existing(paths: Iterable[Path]) -> list[Path]:
    return [path.resolve() for path in paths if os.access(path, os.F_OK)]


def _beneath(path: Path, folders: Iterable[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def _bound(option: str, paths: Iterable[Path]) -> Iterator[Mount]:
    return ((path, [option, str(path)]) for path in paths)


def _blanked(paths: Iterable[Path]) -> Iterator[Mount]:
    return ((path, ["--tmpfs"] if path.is_dir() else ["--ro-bind", os.devnull]) for path in paths)
