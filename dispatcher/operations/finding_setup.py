"""`find-setup`: having an engine work out a project's `setup` and gate.

That is a clarify run of an item with the label `find-setup`, so it is reviewed and decided like any other.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from dispatcher.context import Context
from dispatcher.decisions.approve_setup import write_settings
from dispatcher.domain.item import SETUP_LABEL, Status, Task
from dispatcher.domain.noticed import has_label
from dispatcher.domain.run import RunKind
from dispatcher.errors import UsageError
from dispatcher.intake.projects import project_named, project_of
from dispatcher.operations.running import RunOutcome, run
from dispatcher.operations.session import Session
from dispatcher.policy.clarifying import undecided_items
from dispatcher.worker.proposed_setup import wanted_hosts
from dispatcher.worker.recorder import StatusCallback

_DESCRIPTION = "Work out how a fresh checkout is made ready, and which command says that its code is good."


@dataclass(frozen=True)
class FoundSetup:
    outcome: RunOutcome
    wanted_hosts: list[str]  # those that its draft asks for, and that the project does not allow


def find_setup(
    session: Session, project: str | None, on_status: StatusCallback, *, lane: str | None, note: str | None
) -> FoundSetup:
    """Run the project's open item for this, which goes on from its last draft, or else a new one."""
    with session.open() as context:
        item_id = _item_for(context, project or session.project_here(), lane)
        outcome = run(session, item_id, on_status, kind=RunKind.CLARIFY, lane=lane, note=note)
        return FoundSetup(outcome, wanted_hosts(context.mirror_for(outcome.record), outcome.record))


def allow_hosts(session: Session, project: str, hosts: Sequence[str]) -> None:
    """Add hosts, which the maintainer has been shown, to the project's `network`."""
    with session.open() as context:
        listed = context.config.projects[project].network if project in context.config.projects else ()
        write_settings(context, project, {"network": list(dict.fromkeys([*listed, *hosts]))})


def _item_for(context: Context, project: str | None, lane: str | None) -> str:
    config, tracker = context.config, context.tracker
    project = project_named(config, tracker, project) if project else config.project_for(Task(title=""))
    if not project:
        raise UsageError("the tracker has the projects, so name one with --project")
    for item in (*tracker.items(Status.INBOX), *undecided_items(context)):
        if item.asks_for_setup and project_of(config, item) == project and not has_label(item):
            return item.id
    title = f"Find the setup and the gate of {project}"
    task = Task(title=title, description=_DESCRIPTION, project=project, labels=(SETUP_LABEL,))
    context.executor.check_lane(config.clarify_lane_for(task, lane), escalate=False)
    item = tracker.get(tracker.capture(task, ()))
    if not item.asks_for_setup:
        raise UsageError(f"the tracker dropped the label {SETUP_LABEL} of item {item.id}. Add it there")
    return item.id
