"""Planning what a command can see and write. docs/reference/sandbox.md has the limits."""

import os
import pwd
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
from dispatcher.system.environment import CERTIFICATES
from dispatcher.system.state_dir import StateDir
from dispatcher.workspace.bubblewrap import NoSandbox, working_bwrap
from dispatcher.workspace.cache_variables import SETTINGS_IN_CACHES, CacheVariables
from dispatcher.workspace.checkout import Checkout
from dispatcher.workspace.clones import virtual_environment_around
from dispatcher.workspace.private_home import linked_names, linked_versions, toolchains
from dispatcher.workspace.sandbox_plan import ROOT, Mount, SandboxPlan
from engines import contract

# With a private home, only these are shown of the machine: its programs, and what packages keep for them.
_SYSTEM = """/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /opt /sys /nix/store /gnu/store /snap
    /var/cache/fontconfig /var/lib/ca-certificates /var/lib/dpkg /var/lib/gems /var/lib/ghc /var/lib/rpm
    /var/lib/sss/pipes/nss /var/lib/texmf""".split()  # noqa: SIM905
# Read-only is not enough for these: they hold other runs' files, and the sockets of ssh, Docker and D-Bus.
_SHARED = "/tmp", "/var/tmp", "/run", "/var/run"
_CREDENTIALS = """.ssh .gnupg .netrc .git-credentials .config/git/credentials .config/gh .config/dispatcher
    .aws .azure .config/gcloud .kube .docker .pypirc /etc/dispatcher""".split()  # noqa: SIM905


@dataclass(frozen=True)
class Needs:
    """What one command is to have, beside its checkout."""

    access: SandboxAccess
    environment: Mapping[str, str]
    temp: Path
    programs: Sequence[Path] = ()  # their installations are shown, as for those on PATH
    per_run: Sequence[Path] = ()  # each is covered by a folder of the checkout's own
    # Each shows the checkout's files, so that what leads there finds the work.
    replaced_clones: Sequence[Path] = ()
    is_engine: bool = False

    @property
    def home(self) -> Path:
        return Path(self.environment.get("HOME") or Path.home())


@dataclass(frozen=True)
class Sandbox:
    program: str
    state_dir: Path
    config: Path
    has_private_home: bool
    clones: Sequence[Path]  # the maintainer's, of every project. They hold untracked files, such as .env

    def plan(self, checkout: Checkout, needs: Needs) -> SandboxPlan:
        """Return what a command in this checkout may reach, and make the folders that this needs."""
        return _Planner(self, checkout, needs).plan()


class _Planner:
    def __init__(self, sandbox: Sandbox, checkout: Checkout, needs: Needs) -> None:
        self._sandbox = sandbox
        self._checkout = checkout
        self._needs = needs
        self._plan = SandboxPlan.whole_machine()
        self._is_private = is_private = sandbox.has_private_home
        self._homes = {needs.home, Path.home(), *(Path(user.pw_dir) for user in _own_account())}
        self._private_homes = [path for path in _existing(self._homes) if is_private and path != ROOT]
        self._clones = _existing([*sandbox.clones, *checkout.clone_folders] if is_private else [])
        self._shared = _existing(map(Path, (*_SHARED, tempfile.gettempdir())))
        state = sandbox.state_dir, StateDir(sandbox.state_dir).checkouts
        self._secret = _existing([*needs.access.hidden, sandbox.config, *state])
        self._credentials = _existing(folder / name for folder in self._homes for name in _CREDENTIALS)
        self._credentials += _existing(
            map(platformdirs.user_config_path, ("dispatcher", "gh", "git/credentials"))
        )

    def plan(self) -> SandboxPlan:
        """At the same path, a later step overrides an earlier one."""
        plan, checkout, needs = self._plan, self._checkout, self._needs
        per_run = self._make_folders()
        self._empty_the_machine()
        installations = self._show_installations()
        plan.show("read", _existing(needs.access.readable))
        plan.show("write", _existing(needs.access.writable))
        given = [*needs.access.readable, *needs.access.writable, *needs.per_run]
        listed = self._unless_secret(_existing(given))
        self._hide([path for path in self._credentials if path not in listed])
        self._hide(self._secret)
        plan.update(per_run)
        for clone in sorted(self._clones):  # so that a git folder in a hidden clone needs no mount
            if plan.shows(clone) and clone not in listed:
                plan.hide([clone])
        own = [checkout.home, *checkout.borrowed]
        plan.show("read", _existing(own))
        plan.show("write", _existing([*checkout.writable, needs.temp]))
        for home in self._private_homes:
            plan.update({name: plan[path] for name, path in linked_names(home, listed)})
        for clone in needs.replaced_clones:
            self._replace_clone(clone, listed, self._unless_secret(_existing(installations)))
        self._show_listed_in_caches()
        system = map(Path, (*_SYSTEM, *_SHARED))
        self._restore_links([*system, *self._homes, *installations, *given, *own, needs.temp])
        return plan

    def _make_folders(self) -> dict[Path, Mount]:
        """Make the folders that are missing, and return the mounts that cover `per_run`."""
        checkout, needs, home = self._checkout, self._needs, self._needs.home
        given = _existing([*needs.access.readable, *needs.access.writable])
        # A mount needs a folder to cover. Only in a private home can bubblewrap make that itself.
        in_own_home = [
            path
            for path in needs.per_run
            if self._is_private and home in path.parents and not _beneath(path.parent.resolve(), given)
        ]
        missing = [path for path in needs.access.writable if not (path.exists() or path.suffix)]
        missing += (path for path in needs.per_run if path not in in_own_home)
        try:
            for folder in (
                checkout.own_tmp,
                *([checkout.private_home] if self._is_private else []),
                *missing,
            ):
                folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise DispatcherError(f"writable: cannot create {error.filename}: {error.strerror}") from None
        places = {path.resolve(): path for path in needs.per_run if path.exists()}
        places |= {home.resolve() / path.relative_to(home): path for path in in_own_home}
        return {place: Mount("write", checkout.per_run_folder(path)) for place, path in places.items()}

    def _empty_the_machine(self) -> None:
        plan, checkout = self._plan, self._checkout
        if self._is_private:
            plan.hide([ROOT])
            plan.show("read", _existing(map(Path, _SYSTEM)))
        plan.update(dict.fromkeys(self._shared, Mount("scratch")))
        plan[Path("/tmp").resolve()] = Mount("write", checkout.own_tmp)  # one for all the run's commands
        plan.update(dict.fromkeys(self._private_homes, Mount("write", checkout.private_home)))

    def _show_installations(self) -> list[Path]:
        """Show what commands cannot do without, where it has been emptied, and return all of it."""
        plan, environment = self._plan, self._needs.environment
        needed = list(_installation(environment))
        tools = list(self._toolchains()) if self._is_private else []
        usual = [] if self._is_private else [self._needs.home, self._sandbox.config.parent]
        places = [*self._unless_secret(_existing([*usual, *needed])), *map(_place_of, tools)]
        emptied = [path for path in places if not plan.shows(path) or _beneath(path, self._clones)]
        plan.show("read", [path for path in emptied if path not in plan])
        return [*needed, *tools]

    def _toolchains(self) -> Iterator[Path]:
        """Each emptied folder decides for itself how much of it a toolchain brings along.

        Outside those, a script brings its whole folder, since it may import what is beside it.
        """
        programs = self._needs.programs
        beside = [path.parent for path in _existing(programs) if path.is_file()]
        search_path = _search_path(self._needs.environment)
        search_path += list(linked_versions(self._needs.home, search_path))
        emptied = [*self._shared, *self._private_homes, *self._clones]
        for folder in {ROOT, *self._homes, *self._clones}:
            closed = [
                *self._secret,
                *self._credentials,
                *(each for each in emptied if folder in each.parents),
            ]
            found = toolchains(folder, search_path, [Path(sys.executable), *programs])
            for path in found.union(beside if folder == ROOT else ()):
                if not any(_beneath(name, closed) for name in (path, _place_of(path), path.resolve())):
                    yield path

    def _hide(self, paths: Iterable[Path]) -> None:
        """An empty home shows not even that there are such things."""
        plan = self._plan
        plan.hide(path for path in paths if plan.shows(path) or not _beneath(path, self._private_homes))

    def _replace_clone(self, clone: Path, listed: Sequence[Path], used: Sequence[Path]) -> None:
        """Empty the clone, and fill it with links into the checkout.

        What is listed or hidden in it stays. So does a virtual environment among the installations that are
        `used`. An engine keeps all of those, since its own program may be among them.
        """
        plan = self._plan
        kept = [path for path in (*listed, *self._secret, *self._credentials) if clone in path.parents]
        for path in [path for path in plan if clone in path.parents and not _beneath(path, kept)]:
            del plan[path]
        for path in (path for path in used if clone in path.parents):
            if shown := virtual_environment_around(path) or (path if self._needs.is_engine else None):
                plan.setdefault(shown, Mount("read", shown))
        plan[clone] = Mount("hidden")
        plan.update(dict(_links(clone, self._checkout.root, plan)))

    def _show_listed_in_caches(self) -> None:
        """Show what is listed in the user's caches in the checkout's too, which is where tools look."""
        needs = self._needs
        settings = _existing(needs.home / name for name in SETTINGS_IN_CACHES if not self._is_private)
        mounts = {path: Mount("read", path) for path in settings} | self._plan
        caches = CacheVariables(self._checkout, needs.environment, needs.access.writable, in_sandbox=True)
        for real_cache, own_cache in caches.folders():
            for path, mount in mounts.items():
                if real_cache in path.parents and mount.source == path and not _beneath(path, self._secret):
                    self._plan[own_cache / path.relative_to(real_cache)] = mount

    def _restore_links(self, paths: Iterable[Path]) -> None:
        """Put back the links on the way to these paths, such as /bin, in the folders that were emptied."""
        for link in filter(os.path.islink, {step for path in paths for step in (path, *path.parents)}):
            place = _place_of(link)
            if place not in self._plan and self._plan.at(place).kind in ("hidden", "scratch"):
                self._plan[place] = Mount("link", Path(os.path.realpath(link)))

    def _unless_secret(self, paths: Iterable[Path]) -> list[Path]:
        return [path for path in paths if not _beneath(path, self._secret)]


def is_outside_the_system(path: Path) -> bool:
    """Return whether a path lies in one of this machine's folders that a private sandbox leaves out."""
    is_provided = _beneath(path, map(Path, (*_SYSTEM, *_SHARED, "/dev", "/proc", tempfile.gettempdir())))
    return not is_provided and Path(*path.parts[:2]).is_dir()


def holds_credentials(path: Path) -> bool:
    """Return whether a path is in one of the places that are hidden from even a readable home."""
    return _beneath(path, _existing(Path.home() / name for name in _CREDENTIALS))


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
    yield from _inside(environment, ["RUSTUP_HOME"], "toolchains", "settings.toml")  # it may be Cargo's too
    yield Path("/etc/resolv.conf")  # often a link into /run


def _search_path(environment: Mapping[str, str]) -> list[Path]:
    """Return the folders that programs are looked for in."""
    on_path = [Path(folder) for folder in environment["PATH"].split(os.pathsep) if folder.startswith("/")]
    return [*on_path, *_inside(environment, ["JAVA_HOME", "GOROOT"], "bin")]


def _inside(environment: Mapping[str, str], variables: Iterable[str], *names: str) -> list[Path]:
    """Return the paths of these names in each folder that one of the variables gives."""
    folders = (environment.get(variable, "") for variable in variables)
    return [Path(folder, name) for folder in folders if folder.startswith("/") for name in names]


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


def _place_of(path: Path) -> Path:
    """Return where a path really is. Unlike `resolve`, this does not follow a link at its end."""
    return path.parent.resolve() / path.name


def _links(folder: Path, source: Path, plan: SandboxPlan) -> Iterator[tuple[Path, Mount]]:
    """Yield a link for each file and folder of `source`. A folder with a mount in it is filled in turn."""
    if source.is_symlink() or not (source.is_dir() and os.access(source, os.R_OK | os.X_OK)):
        return
    for target in source.iterdir():
        link = folder / target.name
        if link in plan:
            continue
        if any(link in path.parents for path in plan):
            yield from _links(link, target, plan)
        else:
            yield link, Mount("link", target)
