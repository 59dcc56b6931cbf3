"""The part of `doctor` that starts a lane's MCP servers as a run would, and lists their tools."""

from collections.abc import Callable, Iterator

from dispatcher.attempt.lane_sandbox import LaneSandbox
from dispatcher.attempt.mcp_servers import started
from dispatcher.context import Context
from dispatcher.domain.evidence import Candidate
from dispatcher.domain.item import Task
from dispatcher.environments.provision import Provisioner
from dispatcher.repository.mirror import Mirror
from dispatcher.service.check_result import CheckResult
from dispatcher.service.gate_check import doctor_workspace
from dispatcher.system.environment import engine_environment
from dispatcher.system.process import ShouldStop
from dispatcher.system.redact import Redactor
from dispatcher.verifier import freeze_criterion
from dispatcher.workspace.checkout import Checkout
from dispatcher.workspace.commands import ProjectCommands
from engines.contract import Paths, Unavailable


def check_mcp_servers(
    context: Context,
    mirror: Mirror,
    lane_name: str,
    stop: ShouldStop,
    on_wait: Callable[[], None],
    *,
    set_up: bool,
) -> Iterator[CheckResult]:
    """Start them in a checkout of the project's base. With `set_up`, `setup` runs there first."""
    project, lane = mirror.project, context.config.lanes[lane_name]
    redact = Redactor.of(project, lane)
    branch, base = mirror.base()
    candidate = Candidate(base, base, freeze_criterion(mirror, base, Task(title="")))
    check = f"tools {lane_name}"
    with doctor_workspace(context, mirror, redact) as workspace, workspace.temporary_folder() as temp:
        checkout = Checkout(context.state_dir.clean_checkout(workspace.run_id), mirror, redact, "verifier")
        try:
            checkout.create(base, mirror.tree(base), stop, base_branch=branch)
            commands = ProjectCommands(workspace, candidate.criterion, checkout, temp, {})
            if set_up:
                Provisioner(workspace, candidate, stop).set_up(commands, "tools")
            environment = engine_environment(project, lane, commands.variables)
            sandbox = LaneSandbox(commands, project, lane, environment, Paths(), lane.network)
            with started(lane.mcp_servers, sandbox, redact, on_wait) as tools:
                names = ", ".join(spec.name for spec in tools.specs)
            yield CheckResult(check, "ok" if names else "warn", names or "its MCP servers offer no tools")
        except Unavailable as error:
            table = f"lanes.{lane_name}"
            advice = workspace.access_advice(table, lane.network, lane.readable, str(error), since=0)
            yield CheckResult(check, "fail", f"{error}{advice}".strip())
        finally:
            checkout.remove()
