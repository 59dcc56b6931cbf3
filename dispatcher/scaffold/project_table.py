"""The settings that a plan gives a project. The trial runs under the very ones that are then written."""

from collections.abc import Iterable
from typing import Any

from dispatcher.environments.installers import leading_install
from dispatcher.scaffold.access import access_for
from dispatcher.scaffold.plan import Plan
from dispatcher.scaffold.project_files import ProjectFiles
from dispatcher.scaffold.versions import version_manager_env


def project_table(plan: Plan, files: ProjectFiles, hosts: Iterable[str]) -> dict[str, Any]:
    """Return the keys of `[projects.NAME]` that have a value. `hosts` are allowed beside the plan's own."""
    toolchains = plan.toolchains
    access = access_for(toolchains)
    is_reusable = plan.setup and leading_install(plan.setup)
    env = version_manager_env(files) | access.env
    for toolchain in toolchains:
        env |= toolchain.env | toolchain.env_to_skip(plan.skipped_tests)
    table = {
        "workdir": files.workdir,
        "gate": plan.gate,
        "setup": plan.setup,
        "setup_inputs": toolchains[0].setup_inputs if toolchains and is_reusable else [],
        "env": env,
        "copy": list(plan.copies),
        "network": sorted({*access.network, *hosts, *plan.hosts}),
        "readable": access.readable,
    }
    offline = {"gate_network": False} if plan.is_offline else {}
    return {key: value for key, value in table.items() if value} | offline
