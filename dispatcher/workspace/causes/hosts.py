"""Hosts that the proxy refused, and services on this machine, whose ports a sandbox does not share."""

import re
from collections.abc import Iterator

import psutil

from dispatcher.workspace.access_advice import missing_hosts
from dispatcher.workspace.causes.contract import Cause, Failure

_LOCAL_PORT = re.compile(r"(?:localhost|127\.0\.0\.1|::1)\b[^\d\n]{1,12}(\d{2,5})\b")


def causes(failure: Failure) -> Iterator[Cause]:
    workspace, listed = failure.workspace, failure.project.network
    for host in missing_hosts(listed, map(workspace.redact, workspace.refused_hosts.since())):
        yield Cause("network", host, f"The sandbox refused connections to {host}.", host, may_try=False)
    attempts = "\n".join(line for line in failure.output.splitlines() if "conn" in line.lower())
    if workspace.sandbox and (ports := _LOCAL_PORT.findall(attempts)):
        sockets = psutil.net_connections("tcp")  # the kernel's table. Nothing is connected to
        listening = {str(each.laddr.port) for each in sockets if each.laddr and each.status == "LISTEN"}
        for entry in missing_hosts(listed, [f"127.0.0.1:{port}" for port in ports if port in listening]):
            reason = f"A program of this machine listens at {entry}, and the sandbox has its own loopback."
            yield Cause("network", entry, reason, entry.partition(":")[2], may_try=False)
