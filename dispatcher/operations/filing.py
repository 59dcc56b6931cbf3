"""`capture` and `add`: new items."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dispatcher.domain.item import Status, Task
from dispatcher.domain.text import one_line
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.intake.add import LONGEST_TITLE, checked
from dispatcher.intake.projects import project_of
from dispatcher.operations.session import Session


@dataclass(frozen=True)
class Captured:
    titles: dict[str, str]  # by the new items' ids
    needs_project: bool  # there are several, and nothing says which


class PartlyCaptured(DispatcherError):
    """The tracker failed part of the way through a list."""

    def __init__(self, captured: Captured, task: Task, cause: DispatcherError) -> None:
        before = f'the lines before "{one_line(task.title, 40)}" are captured: ' if captured.titles else ""
        super().__init__(f"{before}{cause}")
        self.captured = captured
        self.exit_code = cause.exit_code


@dataclass(frozen=True)
class Added:
    id: str
    status: Status  # `inbox` if its gate waits for the maintainer's approval
    project: str | None
    is_project_obvious: bool  # it is the only one, and the current folder is in its checkout


def capture(session: Session, tasks: Sequence[Task], project: str | None) -> Captured:
    """Put the tasks in the inbox."""
    if not tasks:
        raise UsageError("there is nothing to capture. Write one thought on each line")
    _check_limits(session, tasks)
    with session.open() as context:
        config = context.config
        first = checked(config, replace(tasks[0], project=project or session.project_here()))
        project = project_of(config, first)
        captured = Captured({}, needs_project=not (project or config.tracker_supplies_projects))
        for task in tasks:
            try:
                captured.titles[context.tracker.capture(replace(task, project=project), ())] = task.title
            except DispatcherError as error:
                raise PartlyCaptured(captured, task, error) from None
    return captured


def add(session: Session, task: Task, after: Sequence[str]) -> Added:
    """Add an item that the items `after` block. It is ready, unless it has a gate that needs approval."""
    if not task.title:
        raise UsageError(f"an item needs a title of 1 to {LONGEST_TITLE} characters: give TITLE or --file")
    _check_limits(session, [task])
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


def _check_limits(session: Session, tasks: Sequence[Task]) -> None:
    if not session.may_decide:
        from dispatcher.operations.agent_limits import check_new  # the Markdown parser is slow to import

        for task in tasks:
            check_new(task)
