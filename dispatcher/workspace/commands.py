"""A project's `setup` and gate, run in a checkout."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from dispatcher.config.settings import Access
from dispatcher.domain.evidence import Criterion, digest
from dispatcher.workspace import process
from dispatcher.workspace.checkout import Checkout, SetupError
from dispatcher.workspace.environment import allowed
from dispatcher.workspace.file_rules import FileRules, UnusableFilter, attribute_files
from dispatcher.workspace.layout import Layout, holding
from dispatcher.workspace.mirror import Mirror
from dispatcher.workspace.process import UNCONFINED, Confinement, Stop, how_it_ended
from dispatcher.workspace.redact import Redactor
from dispatcher.workspace.sandbox import Sandbox
from dispatcher.workspace.shell import stopping_at_first_failure
from dispatcher.workspace.user_settings import Setting
from engines.contract import Exit


@dataclass(frozen=True)
class Site:
    """Where one run's commands run, and what they must not print."""

    layout: Layout
    mirror: Mirror
    run_id: str
    redact: Redactor
    sandbox: Sandbox | None = None

    @property
    def temporary_prefix(self) -> str:
        """So that they can be found after a crash. Another host on this machine may have the same run."""
        return f"{self.run_id}-{digest(str(self.layout.root))[:4]}-"

    def adopt_file_rules(self, base: str, writable: Sequence[Path] = ()) -> None:
        """Store the maintainer's filters and the like for the checkouts to come. Raises `SetupError`.

        `writable` are the paths that engines can write in the sandbox, beyond the project's own.
        """
        mirror, folders = self.mirror, (*self.mirror.project.writable, *writable)

        def is_exposed(setting: Setting) -> bool:
            if not setting.file:
                return False
            if self.sandbox:
                return any(map(setting.file.resolve().is_relative_to, folders))
            return not setting.is_in_clone and setting.file.is_relative_to(Path.home())  # engines share HOME

        try:
            FileRules.of(mirror.user, attribute_files(mirror.path, base).values(), is_exposed).store_in(
                mirror.path
            )
        except UnusableFilter as error:
            raise SetupError(str(error)) from None

    def temporary_folder(self) -> "TemporaryDirectory[str]":
        return TemporaryDirectory(prefix=self.temporary_prefix, ignore_cleanup_errors=True)


class Commands:
    """`variables` are for every command in this checkout, the engine included."""

    def __init__(
        self, site: Site, criterion: Criterion, checkout: Checkout, temp: str, variables: Mapping[str, str]
    ) -> None:
        self.variables = {
            **variables,
            "DISPATCHER_RUN_ID": site.run_id,
            "TMPDIR": temp,
            # Should the tree lose its .git, git must not find a repository further up.
            "GIT_CEILING_DIRECTORIES": str(checkout.home),
        }
        self._site = site
        self._project = site.mirror.project
        self._criterion = criterion
        self.checkout = checkout
        self._temp = Path(temp)
        self._env = {**allowed(self._project), **self.variables}

    def confinement(self, access: Access, env: Mapping[str, str], *, network: bool = True) -> Confinement:
        sandbox = self._site.sandbox
        within = (
            sandbox.around(self.checkout, self._temp, access, env, network=network) if sandbox else UNCONFINED
        )
        return replace(within, memory_mb=access.memory_mb)

    def setup(self, label: str, stop: Stop) -> None:
        if not self._criterion.setup:
            return
        timeout = self._project.setup_timeout_seconds
        setup = self._criterion.setup
        result = self._run({setup: setup}, timeout, f"setup-{label}", stop, network=True)
        if result.code != 0:
            raise SetupError(f"setup {how_it_ended(result, timeout)}", result.output)

    def gate(self, label: str, stop: Stop) -> Exit:
        """The project's gate and then the item's."""
        # Two test suites may share a database or a port.
        lock = self._site.layout.lock("gate", self._site.mirror.name)
        with nullcontext() if self._project.parallel_gates else holding(lock, stop):
            gates = {gate: stopping_at_first_failure(gate) for gate in self._criterion.gates}
            timeout = self._criterion.timeout_seconds
            return self._run(gates, timeout, f"gate-{label}", stop, network=self._project.gate_network)

    def _run(
        self, scripts: Mapping[str, str], timeout: float, name: str, stop: Stop, *, network: bool
    ) -> Exit:
        """Run as far as the first that fails. Each script's key is the command as its author wrote it."""
        folder, redact = self._site.layout.logs(self._site.run_id), self._site.redact
        number, output = len(list(folder.glob("*.log"))) + 1, ""
        with (folder / f"{number:03}-{name}.log").open("w", encoding="utf-8", buffering=1) as log:
            for command, script in scripts.items():
                log.write(prompt := redact(f"$ {command}\n"))
                result = process.run(
                    # The command travels in the environment, which unlike argv is private to the user.
                    ["sh", "-c", 'eval "unset DISPATCHER_COMMAND; $DISPATCHER_COMMAND"'],
                    cwd=self.checkout.root,
                    env={**self._env, "DISPATCHER_COMMAND": script},
                    redact=redact,
                    timeout=timeout,
                    stop=stop,
                    log=log.write,
                    within=self.confinement(self._project, self._env, network=network),
                )
                log.write(f"[{how_it_ended(result, timeout)}]\n")
                if self._site.sandbox and result.code == 1 and result.output.startswith("bwrap: "):
                    raise SetupError("the sandbox could not start the command", result.output)
                output += prompt + result.output
                if result.code != 0:
                    break
        # An engine that reads the verifier's paths would go looking in a checkout that is gone.
        return Exit(result.code, output.replace(f"{self.checkout.root}/", ""))
