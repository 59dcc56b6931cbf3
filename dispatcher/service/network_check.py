"""The part of `doctor` that says what `network` lacks."""

import json
import time
from collections.abc import Iterable, Iterator, Sequence

from dispatcher.context import Context
from dispatcher.domain.network import AllowList, Destination
from dispatcher.domain.text import join_names
from dispatcher.service.check_result import CheckResult

_RECENT_SECONDS = 7 * 24 * 3600


def line_to_add(table: str, listed: Sequence[str] | None, refused: Iterable[str]) -> str:
    """Return the end of a sentence that names the refused hosts, and the setting that would allow them."""
    hosts = list(refused)
    line = f"network = {json.dumps([*(listed or ()), *hosts])}"
    return f"a connection to {join_names(hosts)}. If you trust that, put this in [{table}]:\n{line}"


def check_network(context: Context, name: str) -> Iterator[CheckResult]:
    """Warn of what recent runs of a project were refused, and of a lane's list that its gate would bypass."""
    config = context.config
    listed = config.projects[name].network
    if listed is None:
        if any(lane.network is not None for lane in config.lanes.values()):
            detail = "a lane has `network` and the project has not, so its gate can reach any host"
            yield CheckResult(f"network {name}", "warn", detail)
        return
    allowed = AllowList.of(listed, *(lane.network for lane in config.lanes.values()))
    assert allowed
    runs = context.ledger.runs.between(time.time() - _RECENT_SECONDS, time.time())
    refused = {host for run in runs if run.plan.project == name for host in run.progress.refused_hosts}
    if missing := sorted(host for host in refused if _is_missing(host, allowed)):
        advice = line_to_add(f"projects.{name}", listed, missing)
        yield CheckResult(
            f"network {name}", "warn", f"in the last week, an agent or its code was refused {advice}"
        )


def _is_missing(host: str, allowed: AllowList) -> bool:
    try:
        destination = Destination.parse(host)
    except ValueError:  # a secret in it has been masked
        return False
    return not allowed.allows(Destination(destination.host, destination.ports[-1]))
