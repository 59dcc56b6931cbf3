"""Getting a fresh checkout ready: with a prepared environment if one suits it, or else by running `setup`."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from loguru import logger

from dispatcher.domain.evidence import Candidate
from dispatcher.environments.capture import capture
from dispatcher.environments.recipe import Recipe, program_stamp
from dispatcher.environments.store import Environment, Store
from dispatcher.system.process import ShouldStop
from dispatcher.system.state_dir import acquire_cancellable
from dispatcher.workspace.checkout import Checkout, SetupError
from dispatcher.workspace.commands import ProjectCommands
from dispatcher.workspace.workspace import Workspace

_CACHE = "scratch/cache"
# An environment is made in a folder with a name this long, so that any other fits in its binary files.
_NAME_LENGTH = 100
# uv compiles nothing by default, and then every gate would compile each library that it imports.
_WHEN_PREPARING = {"UV_COMPILE_BYTECODE": "1"}


@dataclass(frozen=True)
class Provision:
    digest: str | None  # of the environment. None for a project without `setup_inputs`
    changed_tree: bool  # False if the checkout has gained nothing but caches, such as .venv
    may_lack_new_folders: bool = False  # it is a reused environment, and `setup` might have found more


class Provisioner:
    """Gets one checkout ready. `candidate.commit` may be a tree."""

    def __init__(self, workspace: Workspace, candidate: Candidate, stop: ShouldStop) -> None:
        self._workspace = workspace
        self._mirror = workspace.mirror
        self._candidate = candidate
        self._stop = stop
        self._store = Store(workspace.state_dir, self._mirror.name)
        setup = candidate.criterion.setup
        self._recipe = Recipe(workspace, setup) if setup and self._mirror.project.setup_inputs else None
        self._uses_cache = workspace.has_own_caches and not workspace.is_cold
        self._cache_version: tuple[int, int] | None = None

    @cached_property
    def may_fill_cache(self) -> bool:
        """Whether the checkout has the files of the base branch, and so nothing that an engine wrote."""
        tree = self._mirror.tree
        return (
            self._uses_cache and self._base is not None and tree(self._base) == tree(self._candidate.commit)
        )

    def set_up(self, commands: ProjectCommands, label: str, *, may_reuse: bool = True) -> Provision:
        """Raises `SetupError` if `setup` fails. `label` names its log."""
        checkout, recipe = commands.checkout, self._recipe
        may_reuse = may_reuse and not self._workspace.is_cold
        environment = self._environment(recipe) if recipe and may_reuse else None
        self._lend_cache(checkout)
        if environment and self._store.template(environment.name).lend(checkout, self._stop):
            commands.note_setup(
                label, f"reused environment {environment.digest[:12]}, made on {environment.commit[:10]}"
            )
            changed_tree = any(Path(path).name not in checkout.state.caches for path in environment.made)
            return Provision(environment.digest, changed_tree, self._has_new_folder(environment))
        if has_setup := bool(self._candidate.criterion.setup):
            commands.setup(label, self._stop)
            self._fill_cache(checkout)
        return Provision(recipe.digest_for(self._candidate.commit) if recipe else None, has_setup)

    def prepared(self) -> Environment | None:
        """Return the stored environment that suits the checkout, if there is one."""
        return self._find(self._recipe, self._candidate.commit) if self._recipe else None

    def after_gate(self, checkout: Checkout, gate: str) -> None:
        """Keep what the project's gate has downloaded on the base. An item's gate is not trusted to."""
        if gate == self._mirror.project.gate:
            self._fill_cache(checkout)

    @cached_property
    def _base(self) -> str | None:
        """The commit that is trusted. A stacked item's own base has work in it that nobody has accepted."""
        mirror, base = self._mirror, self._candidate.base
        tip = mirror.branches().get(self._candidate.base_branch or mirror.default_branch or "")
        return base if tip and (base == tip or mirror.contains(tip, base)) else tip

    def _environment(self, recipe: Recipe) -> Environment | None:
        """Return an environment that suits the checkout. The base's is prepared if that may be one."""
        commit, base = self._candidate.commit, self._base
        if found := self._find(recipe, commit):
            return found
        if not base or any(recipe.is_input(change.path) for change in self._mirror.changes(base, commit)):
            return None
        with acquire_cancellable(self._workspace.state_dir.lock("setup", self._mirror.name), self._stop):
            try:
                if not self._find(recipe, base):
                    self._prepare(recipe, base)
            except SetupError:
                if self.may_fill_cache:  # it has the same files, and would only fail again
                    raise
            except OSError as error:
                logger.warning("what setup made could not be kept, so it runs in each checkout: {}", error)
        return self._find(recipe, commit)

    def _find(self, recipe: Recipe, commit: str) -> Environment | None:
        return next((each for each in self._store.environments() if self._suits(each, recipe, commit)), None)

    def _suits(self, environment: Environment, recipe: Recipe, commit: str) -> bool:
        """Return whether `setup` would make the same on this commit as it did for the environment."""
        if environment.key != recipe.key or not self._mirror.has(environment.commit):
            return False
        if not self._store.template(environment.name).version:
            return False
        if any(program_stamp(Path(path)) != stamp for path, stamp in environment.programs.items()):
            return False
        return not any(
            recipe.is_input(change.path) or environment.depends_on(change.path)
            for change in self._mirror.changes(environment.commit, commit)
        )

    def _has_new_folder(self, environment: Environment) -> bool:
        """Return whether the checkout has a new folder, such as a package, where `setup` looked."""
        changes = self._mirror.changes(environment.commit, self._candidate.commit)
        return any(
            f"{folder.parent}/".removeprefix("./") in environment.sources.listed
            and not self._mirror.objects.entry(environment.commit, str(folder))
            for folder in {each for change in changes for each in Path(change.path).parents[:-1]}
        )

    def _prepare(self, recipe: Recipe, base: str) -> None:
        workspace, candidate = self._workspace, self._candidate
        home = workspace.state_dir.trusted_checkout(workspace.run_id)
        home = home.with_name(home.name.ljust(_NAME_LENGTH, "_"))
        checkout = Checkout(home, self._mirror, workspace.redact, "verifier")
        logger.info("running setup on {:.10}, for an environment that later checkouts reuse", base)
        with workspace.temporary_folder() as temp:
            variables = _WHEN_PREPARING | {"CARGO_TARGET_DIR": str(checkout.cargo_target)}
            commands = ProjectCommands(workspace, candidate.criterion, checkout, temp, variables)
            try:
                checkout.create(base, self._mirror.tree(base), self._stop, base_branch=candidate.base_branch)
                self._lend_cache(checkout)
                self._store.create()
                capture(commands, base, recipe, self._store, self._stop)
                self._save_cache(checkout)
                checkout.mark_ready(after_setup=False)  # so that its tracked files go to the pool
            finally:
                checkout.remove()

    def _lend_cache(self, checkout: Checkout) -> None:
        if self._uses_cache:
            self._cache_version = self._store.cache.version
            self._store.cache.lend(checkout, self._stop)

    def _fill_cache(self, checkout: Checkout) -> None:
        """Save the checkout's cache if it is trusted, unless another has saved one since this was lent."""
        if self.may_fill_cache and self._store.cache.version in (None, self._cache_version):
            try:
                self._save_cache(checkout)
            except OSError as error:
                logger.warning("the download cache could not be kept: {}", error)

    def _save_cache(self, checkout: Checkout) -> None:
        if any(files for _, _, files in os.walk(checkout.cache)):
            self._store.create()
            self._store.cache.save(checkout, [_CACHE], self._stop, is_cache=True)
            self._cache_version = self._store.cache.version
