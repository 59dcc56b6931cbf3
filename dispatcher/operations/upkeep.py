"""`doctor` and `backup`. Each imports what is slow to import only when it runs."""

from collections.abc import Callable
from pathlib import Path

from dispatcher.bootstrap import open_context
from dispatcher.database import StateError
from dispatcher.lost_state import accept_lost_runs
from dispatcher.operations.session import Session
from dispatcher.service.check_result import CheckResult
from dispatcher.service.status import PlannedItem
from dispatcher.system.state_dir import StateDir


def examine(
    session: Session, report: Callable[[CheckResult], None], *, thorough: bool, accepts_loss: bool
) -> list[PlannedItem]:
    """Report each check as it ends, and return the items that would run tonight."""
    from dispatcher.service.catch_up import catch_up
    from dispatcher.service.doctor import Doctor

    try:
        if accepts_loss:
            accept_lost_runs(StateDir(session.config.service.state_dir))
            with open_context(session.config, to_catch_up=True) as context:
                for sentence in catch_up(context, session.stop):
                    report(CheckResult("lost runs", "warn", sentence))
        with open_context(session.config) as context:  # its own, so that damage is reported only here
            doctor = Doctor(context, session.stop, thorough=thorough)
            for result in doctor.run_checks():
                report(result)
            return doctor.planned_items()
    except StateError as error:
        report(CheckResult(error.path.stem, "fail", str(error)))
        return []


def back_up(session: Session, file: Path) -> None:
    from dispatcher.service import backup

    with session.open() as context:
        backup.back_up(context, file, session.stop)
