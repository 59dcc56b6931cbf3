"""A project's `setup` and gate, run in a checkout."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from dispatcher.config.settings import SandboxAccess
from dispatcher.domain.constraints import DOMAINS_NEED_SANDBOX
from dispatcher.domain.evidence import Criterion
from dispatcher.domain.network import AllowList
from dispatcher.domain.test_report import TestReport
from dispatcher.domain.text import strip_controls
from dispatcher.system import process
from dispatcher.system.access_time import forget_reads, may_have_been_read
from dispatcher.system.environment import child_environment
from dispatcher.system.process import SandboxArgs, ShouldStop, how_it_ended
from dispatcher.system.shell import stopping_at_first_failure
from dispatcher.system.state_dir import acquire_cancellable
from dispatcher.test_runners import ask_for_reports, read_reports
from dispatcher.test_runners.contract import GateCommand
from dispatcher.workspace.bubblewrap import bwrap_prefix
from dispatcher.workspace.cache_variables import SEPARATING_VARIABLES, CacheVariables, joined_options
from dispatcher.workspace.checkout import Checkout, SetupError
from dispatcher.workspace.clones import Clones
from dispatcher.workspace.mise import mise_variables
from dispatcher.workspace.sandbox import Needs
from dispatcher.workspace.workspace import Workspace
from engines.contract import Exit

if TYPE_CHECKING:
    from dispatcher.network.namespace import Namespace


class ProjectCommands:
    """Runs `setup` and the gate in a checkout. `variables` are for every command there, the engine too."""

    def __init__(
        self,
        workspace: Workspace,
        criterion: Criterion,
        checkout: Checkout,
        temp: str,
        variables: Mapping[str, str],
    ) -> None:
        if criterion.domains and not workspace.sandbox:
            raise SetupError(DOMAINS_NEED_SANDBOX)
        self.variables = {
            **variables,
            "DISPATCHER_RUN_ID": workspace.run_id,
            "TMPDIR": temp,
            # Should the tree lose its .git, git must not find a repository further up.
            "GIT_CEILING_DIRECTORIES": str(checkout.home),
        }
        self._workspace = workspace
        self._project = workspace.mirror.project
        self._criterion = criterion
        self.checkout = checkout
        self._temp = Path(temp)
        self._env = {**child_environment(self._project), **self.variables}
        self._namespaces: dict[AllowList, Namespace] = {}
        self.has_read_commit = False  # `setup` or a gate may have looked it up, and so seen its message

    @property
    def workdir(self) -> Path:
        """Where commands start. While that folder is gone it is the top, so that an engine can restore it."""
        return self.checkout.root / ("" if self._workdir_problem() else self._criterion.workdir)

    def sandbox_args(
        self,
        access: SandboxAccess,
        env: Mapping[str, str],
        lane_hosts: Sequence[str] = (),
        *,
        network: bool = True,
        is_engine: bool = False,
        programs: Sequence[Path] = (),
        per_run: Sequence[Path] = (),
    ) -> SandboxArgs:
        """Return the sandbox arguments and the memory limit for a command in this checkout."""
        workspace = self._workspace
        prefix = []
        defaults = dict(SEPARATING_VARIABLES)
        if sandbox := workspace.sandbox:
            clones = self._clones.reachable(are_hidden=sandbox.has_private_home)
            plan = sandbox.plan(
                self.checkout, Needs(access, env, self._temp, programs, per_run, clones, is_engine)
            )
            prefix = bwrap_prefix(sandbox.program, plan, network=network)
            defaults |= mise_variables(self.checkout, env, plan)
        if workspace.has_own_caches:
            defaults |= CacheVariables(self.checkout, env, access.writable, in_sandbox=bool(sandbox)).values()
        forced = joined_options(defaults, env)
        if network and (namespace := self.namespace(lane_hosts, env)):
            prefix = [*namespace.prefix, *prefix]
            forced |= namespace.variables({**defaults, **env, **forced})
        return SandboxArgs(prefix, defaults, access.memory_mb, forced)

    def namespace(self, lane_hosts: Sequence[str], env: Mapping[str, str]) -> "Namespace | None":
        """Return the network that the checkout's commands with these hosts share. None is the machine's."""
        sandbox, refused = self._workspace.sandbox, self._workspace.refused_hosts
        if not sandbox:
            return None
        allowed = AllowList.of(self._project.network, lane_hosts, domains=self._criterion.domains)
        if allowed not in self._namespaces:
            from dispatcher.network.namespace import Namespace  # slow to import

            with self._workspace.temporary_folder() as scratch:  # no command of the run can see it
                self._namespaces[allowed] = Namespace(sandbox.program, scratch, allowed, env, refused.add)
            self.checkout.on_removal.callback(self._namespaces[allowed].close)
        return self._namespaces[allowed]

    def setup(self, label: str, script: str, stop: ShouldStop) -> None:
        """Run `setup`, or a part of it. `label` names its log. Raises `SetupError` if it fails."""
        timeout = self._project.setup_timeout_seconds
        with self._open_log(f"setup-{label}") as log:
            within = self.sandbox_args(self._project, self._env)
            result = self._run(script, script, timeout, log, stop, within)
        if result.code != 0:
            raise SetupError(f"setup {how_it_ended(result, timeout)}", result.output)

    def check_workdir(self) -> None:
        """Raise `SetupError` unless the checkout has the folder in which commands start."""
        if problem := self._workdir_problem():
            raise SetupError(problem)

    def check_clone_is_unreachable(self) -> None:
        """Raise `SetupError` if the gate could run the code of the maintainer's clone, after `setup`."""
        if not self._criterion.gates:
            return
        if not self._criterion.setup and (lead := self._clones.copy):
            raise SetupError(
                f"the gate could test {lead.install}, a copy of your clone, in place of the work. "
                "Uninstall it, install it in editable mode, or give the project a `setup` that makes its own "
                "virtual environment"
            )
        if not self._workspace.sandbox and (lead := self._clones.remaining(self.checkout.root)):
            raise SetupError(
                f"the gate could test your clone {lead.clone} in place of the work, since {lead.install} "
                'leads there. Set sandbox = "bubblewrap", which shows the work at that path. Or remove that '
                "install, or start the worker from a shell that does not have it on PATH"
            )

    def note_setup(self, label: str, text: str) -> None:
        """Write a line in place of the log of `setup`."""
        with self._open_log(f"setup-{label}") as log:
            log.write(f"[{text}]\n")

    def gate(
        self,
        label: str,
        stop: ShouldStop,
        on_pass: Callable[[str], None] = lambda _: None,
        gates: Sequence[str] = (),
    ) -> tuple[Exit, TestReport | None]:
        """Run the project's gate and then the item's, and return how they and each of their tests ended.

        `on_pass` is given each gate, once it has passed. Any `gates` are run in place of the criterion's.
        """
        # Two test suites may share a database or a port, or need the whole machine.
        is_parallel = self._project.parallel_gates or self._workspace.has_parallel_gates
        lock = self._workspace.state_dir.lock("gate", self._workspace.mirror.name)
        output = ""
        reports = []
        with (
            nullcontext() if is_parallel else acquire_cancellable(lock, stop),
            self._open_log(f"gate-{label}") as log,
        ):
            for gate in dict.fromkeys(gates or self._criterion.gates):
                result, report = self._run_one_gate(gate, log, stop)
                output += result.output
                reports.append(report)
                if result.code != 0:
                    break
                on_pass(gate)
        return Exit(result.code, output), TestReport.merged(reports)

    def access_advice(self, output: str, *, since: int) -> str:
        """Return what the project's table would have to allow, for a command that has failed."""
        table, project = f"projects.{self._workspace.mirror.name}", self._project
        return self._workspace.access_advice(table, project.network, project.readable, output, since=since)

    @cached_property
    def _clones(self) -> Clones:
        scripts = self._criterion.setup or "", *self._criterion.gates
        return Clones.find(self._workspace.mirror, self._env, scripts)

    @property
    def _own_env(self) -> Mapping[str, str]:
        return (
            self._env if self._workspace.sandbox else self._clones.redirected(self._env, self.checkout.root)
        )

    def _workdir_problem(self) -> str | None:
        """A link is refused wherever it leads, since git names the files behind it by other paths."""
        root, name = self.checkout.root, self._criterion.workdir
        setting = f'workdir = "{name}" in [projects.{self._workspace.mirror.name}]'
        if Path(os.path.realpath(root / name)) != Path(os.path.realpath(root), name):
            return f"{name} is a symbolic link, or is behind one, but {setting} has to name a real folder"
        if not os.path.isdir(root / name):  # noqa: PTH112 - a folder that cannot be entered is no crash
            return f"there is no folder {name}, which {setting} names"
        return None

    def _run_one_gate(self, gate: str, log: TextIO, stop: ShouldStop) -> tuple[Exit, TestReport | None]:
        project = self._project
        repeats = self._criterion.repeats
        with self.checkout.report_folder() as folder:
            access = project.model_copy(update={"writable": (*project.writable, Path(folder))})
            within = self.sandbox_args(access, self._env, network=project.gate_network)
            command = GateCommand(
                gate,
                self.checkout.root,
                Path(folder),
                env={**within.env, **self._own_env, **within.forced_env},
                only=repeats.tests if repeats else (),
                report_patterns=project.test_reports,
                workdir=self._criterion.workdir,
            )
            within = replace(within, forced_env=ask_for_reports(command))
            script = stopping_at_first_failure(gate)
            result = self._run(gate, script, self._criterion.timeout_seconds, log, stop, within)
            report = read_reports(command, result.output)
        return result, report and report.cleaned(self._shown)

    def _run(
        self,
        command: str,
        script: str,
        timeout: float,
        log: TextIO,
        stop: ShouldStop,
        within: SandboxArgs,
    ) -> Exit:
        """Run a script. `command` is the same as its author wrote it."""
        redact = self._workspace.redact
        refused_before = self._workspace.refused_hosts.count
        prompt = redact(f"$ {command}\n")
        log.write(prompt)
        if problem := self._workdir_problem():
            log.write(f"[{problem}]\n")
            return Exit(1, f"{prompt}{problem}\n")
        forget_reads(self.checkout.branch_file)
        result = process.run(
            # The command travels in the environment, which unlike argv is private to the user.
            ["sh", "-c", 'eval "unset DISPATCHER_COMMAND; $DISPATCHER_COMMAND"'],
            cwd=self.workdir,
            env=self._own_env,
            redact=redact,
            timeout=timeout,
            stop=stop,
            log=log.write,
            within=replace(within, forced_env={**within.forced_env, "DISPATCHER_COMMAND": script}),
        )
        self.has_read_commit |= may_have_been_read(self.checkout.branch_file)
        log.write(f"[{how_it_ended(result, timeout)}]\n")
        if self._workspace.sandbox and result.code == 1 and result.output.startswith("bwrap: "):
            raise SetupError("the sandbox could not start the command", result.output)
        is_advised = result.code != 0 and self._workspace.adds_advice
        advice = self.access_advice(result.output, since=refused_before) if is_advised else ""
        log.write(advice)
        return Exit(result.code, self._relative(prompt + result.output + advice))

    def _shown(self, text: str) -> str:
        return self._relative(self._workspace.redact(strip_controls(text)))

    def _relative(self, text: str) -> str:
        """An engine that reads the verifier's paths would go looking in a checkout that is gone."""
        return text.replace(f"{self.checkout.root}/", "")

    def _open_log(self, name: str) -> TextIO:
        folder = self._workspace.logs
        number = len(list(folder.glob("*.log"))) + 1
        return (folder / f"{number:03}-{name}.log").open("w", encoding="utf-8", buffering=1)
