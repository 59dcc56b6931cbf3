"""A result that the maintainer has asked to accept: locking it, and choosing its commit."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from dispatcher.config import Config
from dispatcher.context import Context
from dispatcher.decisions.decide import (
    OPEN_STATUSES,
    DecisionOutcome,
    decision_on,
    lock_for_decision,
    lock_mission_for_decision,
)
from dispatcher.decisions.seen import Seen
from dispatcher.domain.decision import DecisionKind
from dispatcher.domain.finding import sentences
from dispatcher.domain.item import Item, Status
from dispatcher.domain.mission import Mission
from dispatcher.domain.record import RunRecord
from dispatcher.errors import UsageError
from dispatcher.merge_queue.landing import Landing, Refused
from dispatcher.merge_queue.landing_commit import MessageOptions
from dispatcher.policy.constraints import ConstraintChecker
from dispatcher.repository.conflicts import unresolved
from dispatcher.repository.mirror import Mirror
from dispatcher.results.assessment import build_result
from dispatcher.results.inbox import require_runs
from dispatcher.results.result import Result
from dispatcher.results.subject import Subject
from dispatcher.system.process import ShouldStop
from dispatcher.system.state_dir import StateDir
from dispatcher.worker.apply import apply_decision


@dataclass(frozen=True)
class Request:
    """An item or a mission to accept."""

    item_id: str
    commit: str | None = None  # the one that the maintainer was shown, if that is known
    last_green: bool = False
    seen: Seen | None = None  # the item as the page showed it
    in_bulk: bool = False  # it was chosen for having no warning, and not read
    candidate: str | None = None  # to take in place of the chosen one

    @property
    def statuses(self) -> Sequence[Status]:
        """The page shows no result that has been sent back, so it accepts none."""
        return [status for status in OPEN_STATUSES if not (self.seen and status is Status.READY)]


@dataclass(frozen=True)
class Entry:
    """A request whose items are locked."""

    context: Context
    request: Request
    mirror: Mirror
    constraints: ConstraintChecker
    subject: Subject
    along: Sequence[tuple[Request, Item]] = ()  # items that it is stacked on, and that land in its merge

    @property
    def base(self) -> str:
        return self.subject.record.plan.base_branch

    def has_base_of(self, other: "Entry") -> bool:
        """Return whether one gate and one move of a base can serve both."""
        ours, theirs = self.mirror, other.mirror
        return (ours.name, ours.project, self.base) == (theirs.name, theirs.project, other.base)

    def landing(self, mirror: Mirror, message_options: MessageOptions) -> Landing:
        """Return what is to land, going by a mirror that has just been fetched. It may raise `Refused`."""
        context = self.context
        result = build_result(context, mirror, self.subject)
        work = _commit_to_land(result, last_green=self.request.last_green)
        if self.request.commit not in (None, work):
            raise Refused("its branch has changed since you looked at it")
        _check_still_clear(self.request, result)
        along = []
        for request, item in self.along:
            along.append(build_result(context, mirror, Subject(item, require_runs(context.ledger, item))))
            _check_still_clear(request, along[-1])
            if request.commit not in (None, along[-1].commit):
                raise Refused(f"the branch of item {item.id} is not at the commit that you looked at")
        landing = Landing(context, mirror, result, work, self.constraints, message_options, along)
        landing.check_base()
        return landing


def lock_entry(
    context: Context, request: Request, along: Sequence[Request], locks: ExitStack, stop: ShouldStop
) -> Entry | DecisionOutcome:
    """Lock the request's items in `locks`. An answer needs no merge, so it is accepted here.

    Raises `Refused` if a constraint denies the merge.
    """
    if mission := context.ledger.missions.find(request.item_id):
        return _lock_mission(context, request, mission, locks, stop)
    *others, item = (
        locks.enter_context(lock_for_decision(context, each.item_id, each.statuses, stop, each.seen))
        for each in (*along, request)
    )
    subject = Subject(item, require_runs(context.ledger, item)).preferring(request.candidate)
    record = subject.record
    is_answer = record.progress.is_answer and not record.preferred
    if is_answer and not (request.last_green or _leaves_work_to_land(context, record, stop)):
        return _accept_answer(context, item, record, stop)
    if record.plan.is_clarifying:
        advice = f". `dispatcher approve {item.id}` takes its proposal" if record.proposal_receipt else ""
        raise UsageError(f"item {item.id} has only been clarified, so there is no work to accept{advice}")
    mirror = _mirror_of(context.config, context.state_dir, item, record)
    constraints = _allowing_merge(ConstraintChecker.for_run(context, record))
    joined = list(zip(along, others, strict=True))
    return Entry(context, request, mirror, constraints, subject, joined)


def _lock_mission(
    context: Context, request: Request, mission: Mission, locks: ExitStack, stop: ShouldStop
) -> Entry:
    if request.last_green or request.candidate:
        option = "--last-green" if request.last_green else "--candidate"
        raise UsageError(f"{mission.id} is a mission. Leave out {option}")
    result = locks.enter_context(lock_mission_for_decision(context, mission, stop))
    mirror = _mirror_of(context.config, context.state_dir, result.item, result.runs[-1])
    constraints = _allowing_merge(ConstraintChecker(context, mirror.name, mirror.project, mission))
    return Entry(context, request, mirror, constraints, result)


def _check_still_clear(request: Request, result: Result) -> None:
    """Raise `Refused` if a result that was chosen in bulk would not be chosen now."""
    if not request.in_bulk:
        return
    if warnings := result.judgement.warnings_beside_merging:
        raise Refused(f"item {result.item.id} has gained a warning since it was chosen", *sentences(warnings))
    if (mission := result.relations.part_of) and result.relations.lands_with_mission:
        raise Refused(f"item {result.item.id} is to land with mission {mission.id}")


def _allowing_merge(constraints: ConstraintChecker) -> ConstraintChecker:
    if denial := constraints.why_merge_denied():
        raise Refused(denial)
    return constraints


def _mirror_of(config: Config, state_dir: StateDir, item: Item, record: RunRecord) -> Mirror:
    name = config.project_for(item)
    if name != record.plan.project:
        raise UsageError(f"item {item.id} was run on project {record.plan.project}, not {name}. Retry it")
    return Mirror(state_dir, name, config.project(item))


def _leaves_work_to_land(context: Context, answer: RunRecord, stop: ShouldStop) -> bool:
    """Return whether an answer is to a change request, and so leaves the earlier work as the thing to accept.

    An engine that takes that work out, or leaves its conflicts with the base, says that it is not needed.
    """
    plan, commit = answer.plan, answer.ending and answer.ending.commit
    if not (plan.summaries and commit):
        return False
    mirror = context.mirror_for(answer)
    mirror.fetch(stop)  # a person may have resolved the conflicts on the branch
    return not unresolved(
        mirror, mirror.branches().get(answer.branch or "", commit), plan.criterion.conflicts
    )


def _accept_answer(context: Context, item: Item, record: RunRecord, stop: ShouldStop) -> DecisionOutcome:
    """Close an item whose engine said that nothing needs changing. No branch is merged or removed."""
    decision = decision_on(context, item, DecisionKind.ANSWER_ACCEPTED, Status.DONE)
    details = apply_decision(context, context.ledger.decisions.intend(decision), decision, stop)
    if revision := record.plan.revision:
        details.append(f"Its earlier work was not merged. That is still on {revision.branch}.")
    elif record.branch:
        details.append(f"The files that it changed were not merged. They are still on {record.branch}.")
    elif (tests := record.plan.tests) and tests.paths:
        details.append(f"Its approved tests were not added. They are commit {tests.commit} in the mirror.")
    message = f"Item {item.id} is closed with its answer. {record.plan.base_branch} has not moved."
    return DecisionOutcome(item.id, message, decision, details)


def _commit_to_land(result: Result, *, last_green: bool) -> str:
    """Return the commit that was asked for. Raises `UsageError` if the result has no such commit."""
    item_id = result.item.id
    green = result.record.progress.last_green
    if last_green:
        if green:
            return green
        raise UsageError(f"no tree of item {item_id}'s last run was green. Leave out --last-green")
    if result.work and result.work.files:
        return result.work.commit
    advice = "--last-green takes the green tree that it undid" if green else "Retry it, or discard it"
    whose = f"candidate {name} of item" if (name := result.record.preferred) else "item"
    raise UsageError(f"{whose} {item_id} has no work to accept. {advice}")
