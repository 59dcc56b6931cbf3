"""`review`: what awaits a decision, and one result in full."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from dispatcher.config import Config
from dispatcher.context import Context
from dispatcher.decisions.inbox import open_inbox, open_inbox_for
from dispatcher.decisions.unapproved_gates import waiting_gates
from dispatcher.domain.decision import Decision, Notice
from dispatcher.domain.item import Item, Status
from dispatcher.domain.lesson import Lesson
from dispatcher.domain.noticed import Captured, has_label
from dispatcher.domain.record import RunRecord
from dispatcher.intake.projects import project_named, project_of
from dispatcher.missions.members import MemberStatuses, member_statuses
from dispatcher.operations.notices import recent_notices
from dispatcher.operations.session import Session
from dispatcher.repository.mirror import Mirror
from dispatcher.results.commits import Commits, commits_of_result, commits_of_run
from dispatcher.results.conversation import Turn, conversation
from dispatcher.results.inbox import Inbox, look_up, look_up_candidate
from dispatcher.results.pick_up import Step, pick_up
from dispatcher.results.proposal_result import ProposalResult
from dispatcher.results.result import Result
from dispatcher.trackers.contract import TrackerError


@dataclass(frozen=True)
class Review:
    inbox: Inbox
    refusals: Mapping[str, Notice]  # by item, where the latest request on it was refused


@dataclass(frozen=True)
class ResultDetails:
    result: Result
    decisions: Sequence[Decision]
    members: MemberStatuses | None  # of a mission
    mirror: Mirror  # for its diffs, which can be too large to work out in advance
    conversation: Sequence[Turn]
    pick_up: Sequence[Step]
    commits: Commits

    @property
    def proposal_commit(self) -> str | None:
        candidate = self.result.candidate if isinstance(self.result, ProposalResult) else None
        return candidate.commit if candidate else None


@dataclass(frozen=True)
class Requests:
    """What waits for a person beside the results."""

    gates: Sequence[tuple[Item, str]]  # those that came over MCP
    lessons: Sequence[Lesson]  # those that engines have suggested
    captured: Sequence[tuple[Item, Captured]]  # by engines, and not touched since

    def of_project(self, config: Config, project: str) -> "Requests":
        return Requests(
            [(item, gate) for item, gate in self.gates if project_of(config, item) == project],
            [lesson for lesson in self.lessons if lesson.project == project],
            [(item, captured) for item, captured in self.captured if project_of(config, item) == project],
        )


def review(session: Session, project: str | None = None) -> Review:
    with session.open() as context:
        project = project and project_named(context.config, context.tracker, project)
        inbox = open_inbox(context, session.stop)
    return _with_refusals(session, inbox.of_project(project) if project else inbox)


def review_item(session: Session, item_id: str, candidate: str | None = None) -> tuple[Review, ResultDetails]:
    with session.open() as context:
        inbox = open_inbox_for(context, item_id, session.stop)
    return _with_refusals(session, inbox), result_details(session, inbox, item_id, candidate)


def result_details(
    session: Session, inbox: Inbox, item_id: str, candidate: str | None = None
) -> ResultDetails:
    """Return an item's result in full, going by an inbox that has just been opened."""
    with session.open() as context:
        result = look_up(context, inbox, item_id)
        if candidate is not None:
            result = look_up_candidate(context, result, candidate)
        decisions = context.ledger.decisions.of_item(result.item.id)
        mirror = context.mirror_for(result.runs[-1])
        runs = (result.record,) if result.as_mission else result.runs
        return ResultDetails(
            result,
            decisions,
            member_statuses(context, result.as_mission) if result.as_mission else None,
            mirror,
            conversation(result.item.comments, runs, decisions),
            pick_up(context.config.path, mirror, result),
            commits_of_result(mirror, result),
        )


def run_commits(session: Session, record: RunRecord) -> Commits:
    with session.open() as context:
        return commits_of_run(context.mirror_for(record), record)


def open_requests(session: Session, item_id: str | None = None, project: str | None = None) -> Requests:
    """Return the requests of one item, which is named by its full id, or of one project, or of all."""
    with session.open() as context:
        gates = [(item, gate) for item, gate in waiting_gates(context) if item_id in (None, item.id)]
        suggested = (lesson for lesson in context.ledger.lessons.all() if not lesson.is_approved)
        lessons = [lesson for lesson in suggested if item_id in (None, lesson.item_id)]
        requests = Requests(gates, lessons, _untouched(context, item_id))
        project = project and project_named(context.config, context.tracker, project)
        return requests.of_project(context.config, project) if project else requests


def _untouched(context: Context, item_id: str | None) -> list[tuple[Item, Captured]]:
    made = {
        each.item_id: each for each in context.ledger.outbox.captured() if item_id in (None, each.item_id)
    }
    with suppress(TrackerError):  # the results can be shown without the tracker
        inbox = context.tracker.items(Status.INBOX) if made else ()
        return [(item, made[item.id]) for item in inbox if item.id in made and has_label(item)]
    return []


def mark_shown(session: Session, item_id: str, subject: str) -> None:
    """Record the proposal's commit or the gate's digest that the terminal showed. `approve` takes that."""
    with session.open() as context:
        context.ledger.last_shown.store(item_id, subject)


def _with_refusals(session: Session, inbox: Inbox) -> Review:
    notices = recent_notices(session)
    return Review(inbox, {item_id: notice for item_id, notice in notices.items() if notice.is_refusal})
