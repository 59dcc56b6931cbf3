"""What the maintainer has to know of a run that has looked for a project's `setup` and gate."""

import json
from contextlib import suppress

from dispatcher.domain.record import RunRecord
from dispatcher.domain.text import join_names
from dispatcher.errors import UsageError
from dispatcher.repository.mirror import Mirror
from dispatcher.verifier.proposal import read_proposal
from dispatcher.workspace.access_advice import missing_hosts


def wanted_hosts(mirror: Mirror, record: RunRecord) -> list[str]:
    """Return the hosts that the run's last draft asks for, and that the project's `network` lacks."""
    draft = record.progress.checkpoint
    if record.plan.finds_setup and draft and record.sandbox != "off":
        with suppress(UsageError):  # the run's receipt says what is wrong with the draft
            proposal = read_proposal(mirror, record.plan.candidate(draft))
            return missing_hosts(mirror.project.network, proposal.hosts)
    return []


def setup_warnings(mirror: Mirror, record: RunRecord, *, is_proven: bool) -> list[str]:
    """Return the warnings for a run that is ending. A run of any other kind has none."""
    if record.plan.finds_setup and record.sandbox == "off" and is_proven:
        return ["The sandbox is off, so the trial may have used what the engine put outside its checkout."]
    if not (hosts := wanted_hosts(mirror, record)):
        return []
    asked = f"It asks to reach {join_names(hosts, len(hosts))}."
    if is_proven:
        return [f"{asked} The trial passed without that, so approving allows no host."]
    line = f"network = {json.dumps([*mirror.project.network, *hosts])}"
    return [f"{asked} To allow that, put this in [projects.{record.plan.project}] and run it again: {line}"]
