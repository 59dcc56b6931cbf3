"""`status`."""

from dispatcher.operations.session import Session
from dispatcher.service.status import ServiceStatus, service_pids, service_status


def status(session: Session) -> ServiceStatus:
    with session.open() as context:
        return service_status(context)


def is_worker_up(session: Session) -> bool:
    with session.open() as context:
        return any(service_pids(context.state_dir))
