"""The part of `doctor` that says what `network` lacks."""

import time
from collections.abc import Iterator

from dispatcher.context import Context
from dispatcher.service.check_result import CheckResult
from dispatcher.workspace.access_advice import missing_hosts, network_advice

_RECENT_SECONDS = 7 * 24 * 3600


def check_network(context: Context, name: str) -> Iterator[CheckResult]:
    """Warn of what recent runs of a project were refused, and no list has gained since."""
    config = context.config
    listed = config.projects[name].network
    of_lanes = [entry for lane in config.lanes.values() for entry in lane.network]
    runs = context.ledger.runs.between(time.time() - _RECENT_SECONDS, time.time())
    refused = {host for run in runs if run.plan.project == name for host in run.progress.refused_hosts}
    if missing := missing_hosts([*listed, *of_lanes], sorted(refused)):
        advice = network_advice(f"projects.{name}", listed, missing)
        yield CheckResult(f"network {name}", "warn", f"in the runs of the last week: {advice}")
