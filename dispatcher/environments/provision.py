"""Getting a fresh checkout ready: with a prepared environment if one suits it, or else by running `setup`."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from loguru import logger

from dispatcher.domain.evidence import Candidate
from dispatcher.environments.capture import capture
from dispatcher.environments.installers import Install
from dispatcher.environments.recipe import Recipe, file_stamp
from dispatcher.environments.store import Environment, Store
from dispatcher.repository import history
from dispatcher.system.process import ShouldStop
from dispatcher.system.state_dir import acquire_cancellable
from dispatcher.workspace.checkout import Checkout, SetupError
from dispatcher.workspace.commands import ProjectCommands
from dispatcher.workspace.workspace import Workspace

_CACHE = "scratch/cache"
# An environment is made in a folder with a name this long, so that any other fits in its binary files.
_NAME_LENGTH = 100


@dataclass(frozen=True)
class Provision:
    digest: str | None  # of the environment. None for a project without `setup_inputs`
    changed_tree: bool  # False if the checkout has gained nothing but caches, such as .venv


class Provisioner:
    """Gets one checkout ready. `candidate.commit` may be a tree."""

    def __init__(self, workspace: Workspace, candidate: Candidate, stop: ShouldStop) -> None:
        self._workspace = workspace
        self._mirror = workspace.mirror
        self._candidate = candidate
        self._stop = stop
        self._store = Store(workspace.state_dir, self._mirror.name)
        self._run_store = Store(workspace.state_dir, self._mirror.name, workspace.run_id)
        setup = candidate.criterion.setup
        self._recipe = Recipe(workspace, setup, candidate.criterion.workdir) if setup else None
        self._uses_cache = workspace.has_own_caches and not workspace.is_cold
        self._cache_version: tuple[int, int] | None = None

    @cached_property
    def may_fill_cache(self) -> bool:
        """Whether the checkout has the files of the base branch, and so nothing that an engine wrote."""
        tree = self._mirror.tree
        return (
            self._uses_cache and self._base is not None and tree(self._base) == tree(self._candidate.commit)
        )

    def set_up(self, commands: ProjectCommands, label: str) -> Provision:
        """Raises `SetupError` if `setup` fails, or the gate might not test it. `label` names its log."""
        commands.check_workdir()
        provision = self._provide(commands, label)
        commands.check_clone_is_unreachable()
        return provision

    def environment(self) -> Environment | None:
        """Return the project's environment that suits the checkout. The base's is prepared if it may."""
        recipe, commit = self._recipe, self._candidate.commit
        if not (recipe and recipe.install) or self._workspace.is_cold:
            return None
        if found := self._find(self._store, recipe, commit):
            return found
        base = self._base
        if not base or any(recipe.is_input(change.path) for change in self._mirror.changes(base, commit)):
            return None
        with acquire_cancellable(self._workspace.state_dir.lock("setup", self._mirror.name), self._stop):
            if not self._find(self._store, recipe, base):
                self._prepare(self._store, recipe, recipe.install, base)
        return self._find(self._store, recipe, commit)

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

    def _provide(self, commands: ProjectCommands, label: str) -> Provision:
        checkout, recipe = commands.checkout, self._recipe
        store, environment = self._store, self.environment()
        if not environment:
            store, environment = self._run_store, self._environment_of_work()
        self._lend_cache(checkout)
        if not recipe:
            return Provision(None, changed_tree=False)
        script: str | None = recipe.setup
        made: tuple[str, ...] = ()
        if recipe.install and environment and store.template(environment.name).lend(checkout, self._stop):
            commands.note_setup(
                label, f"reused what `{recipe.install.command}` made on {environment.commit[:10]}"
            )
            script = recipe.install.rest
            made = environment.made
        if script:
            commands.setup(label, script, self._stop)
            self._fill_cache(checkout)
        changed_tree = bool(script) or any(Path(path).name not in checkout.state.caches for path in made)
        return Provision(recipe.digest_for(self._candidate.commit), changed_tree)

    def _environment_of_work(self) -> Environment | None:
        """Return the run's own environment for inputs that differ from the base's. It is prepared once."""
        recipe, commit, store = self._recipe, self._candidate.commit, self._run_store
        if not (recipe and recipe.install and store.exists):
            return None
        mirror, base = self._mirror, self._base
        if not (base and (on_base := self._find(self._store, recipe, base))) or on_base.why_not_reusable:
            return None  # it would most likely be prepared in vain
        # Without the rest of the work, it also suits the trees that the work is compared with.
        changes = mirror.changes(base, commit)
        inputs = [each.path for each in changes if recipe.is_input(each.path) or on_base.depends_on(each)]
        tree = history.with_files_of(mirror.path, base, commit, inputs)
        if not self._find(store, recipe, tree):
            self._prepare(store, recipe, recipe.install, tree)
        return self._find(store, recipe, commit)

    def _find(self, store: Store, recipe: Recipe, commit: str) -> Environment | None:
        whole = (e for e in store.environments() if e.why_not_reusable or store.template(e.name).version)
        return next((each for each in whole if self._suits(each, recipe, commit)), None)

    def _suits(self, environment: Environment, recipe: Recipe, commit: str) -> bool:
        """Return whether the install would make the same on this commit as it did for the environment."""
        if environment.key != recipe.key or not self._mirror.has(environment.commit):
            return False
        if any(file_stamp(Path(path)) != stamp for path, stamp in environment.programs.items()):
            return False
        return not any(
            recipe.is_input(change.path) or environment.depends_on(change)
            for change in self._mirror.changes(environment.commit, commit)
        )

    def _prepare(self, store: Store, recipe: Recipe, install: Install, commit: str) -> None:
        """Add the commit's environment to the store. Raises `SetupError` if `setup` would only fail again."""
        try:
            self._install(store, recipe, install, commit)
        except SetupError as error:
            if not store.is_lasting:  # so that no later checkout of the run tries it in vain
                store.add(
                    Environment(store.new_name(), recipe.key, commit, (), {}, why_not_reusable=str(error))
                )
            if self._mirror.tree(commit) == self._mirror.tree(self._candidate.commit) and not install.rest:
                raise
        except OSError as error:
            logger.warning("what setup made could not be kept, so it runs in each checkout: {}", error)

    def _install(self, store: Store, recipe: Recipe, install: Install, commit: str) -> None:
        workspace, candidate = self._workspace, self._candidate
        home = workspace.state_dir.trusted_checkout(workspace.run_id)
        home = home.with_name(home.name.ljust(_NAME_LENGTH, "_"))
        checkout = Checkout(home, self._mirror, workspace.redact, "verifier")
        logger.info(
            "running `{}` on {:.10}, for an environment that later checkouts reuse", install.command, commit
        )
        with workspace.temporary_folder() as temp:
            commands = ProjectCommands(workspace, candidate.criterion, checkout, temp, {})
            try:
                head = commit if store.is_lasting else candidate.base
                checkout.create(
                    head, self._mirror.tree(commit), self._stop, base_branch=candidate.base_branch
                )
                self._lend_cache(checkout)
                store.create()
                capture(commands, commit, install, recipe, store, self._stop)
                if store.is_lasting:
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
