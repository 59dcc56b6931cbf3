"""Verifying outside a run: a merge, a mission's whole, or a receipt over again."""

from dispatcher.domain.evidence import Candidate, Receipt
from dispatcher.domain.text import clip
from dispatcher.verifier import verify
from dispatcher.worker.worker import Worker
from dispatcher.workspace.checkout import SetupError
from dispatcher.workspace.commands import Site
from dispatcher.workspace.mirror import Mirror
from dispatcher.workspace.process import Stop
from dispatcher.workspace.redact import Redactor


def verify_aside(
    worker: Worker, mirror: Mirror, name: str, candidate: Candidate, stop: Stop, *, unattended: bool = False
) -> Receipt:
    """`name` is that of the log folder, which nobody else may be using.

    A person at the keyboard gets this machine, so that the morning's work depends on no host.
    """
    from dispatcher.workspace.survivors import clear_away  # psutil would add a tenth to an idle worker

    fleet = worker.fleet if unattended else None
    site = Site(worker.layout, mirror, name, Redactor.of(mirror.project), None if fleet else worker.sandbox)
    clear_away(site)  # after one of these that was killed
    worker.layout.logs(name).mkdir(exist_ok=True)
    mirror.large_files.fetch(candidate.commit, stop)
    if not fleet:
        site.adopt_file_rules(candidate.base, worker.config.writable_by_engines)
    try:
        return (fleet.verify if fleet else verify)(candidate, site, stop)
    except SetupError as error:
        raise SetupError(f"on the base, {error}\n{clip(error.output, 2000)}".strip()) from None
