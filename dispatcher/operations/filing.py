"""One new item, ready or in the inbox."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dispatcher.domain.item import Status, Task
from dispatcher.errors import UsageError
from dispatcher.intake.add import LONGEST_TITLE, checked
from dispatcher.intake.projects import project_of
from dispatcher.operations.session import Session


@dataclass(frozen=True)
class Added:
    id: str
    status: Status  # `inbox` if its gate waits for the maintainer's approval
    project: str | None
    is_project_obvious: bool  # it is the only one, and the current folder is in its checkout


def capture(session: Session, task: Task) -> str:
    """Put one task in the inbox as it is, and return its id. `capturing` reads a list."""
    _check_limits(session, task)
    with session.open() as context:
        task = checked(context.config, task)
        return context.tracker.capture(replace(task, project=project_of(context.config, task)), ())


def add(session: Session, task: Task, after: Sequence[str]) -> Added:
    """Add an item that the items `after` block. It is ready, unless it has a gate that needs approval."""
    if not task.title:
        raise UsageError(f"an item needs a title of 1 to {LONGEST_TITLE} characters: give TITLE or --file")
    _check_limits(session, task)
    with session.open() as context:
        config, tracker = context.config, context.tracker
        here = None if task.project else session.project_here()
        project = config.project_for(replace(task, project=task.project or here))
        task = checked(config, replace(task, project=project or None))
        if task.gate and not session.may_decide:
            item_id, status = tracker.capture(replace(task, gate=None), after), Status.INBOX
            context.ledger.agent_requests.propose_gate(item_id, task.gate)
        else:
            item_id, status = tracker.add(task, after), Status.READY
        is_obvious = here is not None and len(config.projects) == 1
        return Added(item_id, status, task.project or tracker.get(item_id).project, is_obvious)


def _check_limits(session: Session, task: Task) -> None:
    if not session.may_decide:
        from dispatcher.operations.agent_limits import check_new  # the Markdown parser is slow to import

        check_new(task)
