"""What all the checkouts of one run share: its mirror, log folder, redactor and sandbox."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from dispatcher.domain.evidence import digest
from dispatcher.network.refused_hosts import RefusedHosts
from dispatcher.repository.file_rules import FileRules, UnusableFilter, attribute_files
from dispatcher.repository.mirror import Mirror
from dispatcher.repository.user_settings import Setting
from dispatcher.system.redact import Redactor
from dispatcher.system.state_dir import StateDir
from dispatcher.workspace.access_advice import network_advice, readable_advice
from dispatcher.workspace.checkout import SetupError
from dispatcher.workspace.sandbox import Sandbox


@dataclass(frozen=True)
class Workspace:
    """Where one run's commands run, and what they must not print."""

    state_dir: StateDir
    mirror: Mirror
    run_id: str
    redact: Redactor
    sandbox: Sandbox | None = None
    is_cold: bool = False  # download caches start empty, and no prepared environment is reused
    has_parallel_gates: bool = False  # they need not wait for those of other runs
    refused_hosts: RefusedHosts = field(default_factory=RefusedHosts)
    adds_advice: bool = (
        True  # to the output of a failed `setup` or gate. `doctor` has better advice of its own
    )

    @property
    def logs(self) -> Path:
        return self.state_dir.logs(self.run_id)

    @property
    def has_own_caches(self) -> bool:
        """Whether tools are pointed at a cache in each checkout. If not, they use the user's own."""
        return bool(self.sandbox or self.mirror.project.setup_inputs or self.is_cold)

    @property
    def temporary_prefix(self) -> str:
        """The prefix of the run's temporary folders, by which they are found after a crash.

        It depends on the state directory, since another runner on this machine may have the same run.
        """
        return f"{self.run_id}-{digest(str(self.state_dir.root))[:4]}-"

    def adopt_file_rules(self, base: str, writable: Sequence[Path] = ()) -> None:
        """Store the maintainer's filters and the like for the checkouts to come. Raises `SetupError`.

        `writable` are the paths that engines can write in the sandbox, beyond the project's own.
        """
        mirror = self.mirror
        folders = (*mirror.project.writable, *writable)

        def is_exposed(setting: Setting) -> bool:
            if not setting.file:
                return False
            if self.sandbox:
                return any(map(setting.file.resolve().is_relative_to, folders))
            return not setting.is_in_clone and setting.file.is_relative_to(Path.home())  # engines share HOME

        try:
            rules = FileRules.of(mirror.user, attribute_files(mirror.path, base).values(), is_exposed)
            for git_dir in {mirror.path, mirror.public.path}:  # a candidate's work is merged in the mirror
                rules.store_in(git_dir)
        except UnusableFilter as error:
            raise SetupError(str(error)) from None

    def access_advice(
        self, table: str, network: Sequence[str], readable: Sequence[Path], output: str, *, since: int
    ) -> str:
        """Return lines to add to a failure, which say what the config's `table` would have to allow.

        `since` is the number of connections that had been refused before the command began.
        """
        advice = [network_advice(table, network, self.refused_hosts.since(since))]
        if self.sandbox and self.sandbox.has_private_home:
            own = self.state_dir.root, self.state_dir.checkouts
            advice.append(readable_advice(table, readable, output, own))
        return self.redact("".join(f"\n{text}\n" for text in advice if text))

    def temporary_folder(self) -> "TemporaryDirectory[str]":
        return TemporaryDirectory(prefix=self.temporary_prefix, ignore_cleanup_errors=True)
