"""`accept`: lock a result, choose its commit, and have `Landing` put it on the base."""

import functools
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from dispatcher.config import Config
from dispatcher.context import Context
from dispatcher.domain.decision import DecisionKind
from dispatcher.domain.item import Item, Status
from dispatcher.domain.mission import Mission
from dispatcher.domain.record import RunRecord
from dispatcher.domain.text import strip_controls
from dispatcher.errors import UsageError
from dispatcher.policy.constraints import ConstraintChecker
from dispatcher.repository.authorship import NotSigned
from dispatcher.repository.base_checkout import CheckoutRefused
from dispatcher.repository.git_version import checked_git_version
from dispatcher.repository.mirror import Mirror
from dispatcher.review.apply import apply_decision
from dispatcher.review.decide import (
    OPEN_STATUSES,
    DecisionOutcome,
    decision_on,
    lock_for_decision,
    lock_mission_for_decision,
)
from dispatcher.review.inbox import build_result, require_runs
from dispatcher.review.landing import Landing, Refused, Unmergeable
from dispatcher.review.landing_commit import MessageOptions
from dispatcher.review.mission_result import build_mission_result
from dispatcher.review.result import Result
from dispatcher.system.process import ShouldStop
from dispatcher.system.state_dir import StateDir, acquire_cancellable

_TRIES = 3  # how often to try landing on a base that others keep moving


@dataclass(frozen=True)
class _Choice:
    """What the maintainer asked to land, and how."""

    last_green: bool
    seen: str | None
    message: MessageOptions
    along: Sequence[Item] = ()


def accept(
    context: Context,
    item_id: str,
    stop: ShouldStop,
    *,
    last_green: bool = False,
    seen: str | None = None,
    message_options: MessageOptions | None = None,
    along: Sequence[str] = (),
) -> DecisionOutcome:
    """Land an item's or a mission's result on the base, and close it. A refusal changes nothing.

    `seen` is the commit that the maintainer was shown, if that is known. `along` are items that it is stacked
    on, and that land with it in one merge.
    """
    checked_git_version()
    choice = _Choice(last_green, seen, _editing_once(message_options or MessageOptions()))
    if mission := context.ledger.missions.find(item_id):
        return _accept_mission(context, mission, choice, stop)
    with ExitStack() as locks:
        *others, item = (
            locks.enter_context(lock_for_decision(context, each, OPEN_STATUSES, stop))
            for each in (*along, item_id)
        )
        choice = replace(choice, along=others)
        runs = require_runs(context.ledger, item)
        # An answer to a change request leaves the earlier work as the thing to accept.
        if runs[-1].progress.is_answer and not (last_green or runs[-1].plan.summaries):
            return _accept_answer(context, item, runs[-1], stop)
        if runs[-1].plan.is_clarifying:
            advice = (
                f". `dispatcher approve {item.id}` takes its proposal" if runs[-1].proposal_receipt else ""
            )
            raise UsageError(f"item {item.id} has only been clarified, so there is no work to accept{advice}")
        mirror = _mirror_of(context.config, context.state_dir, item, runs[-1])
        constraints = ConstraintChecker.for_run(context, runs[-1])
        if denial := constraints.why_merge_denied():
            return _refusal(item.id, denial)
        rebuild = functools.partial(build_result, context, mirror, item, runs)
        return _land(context, mirror, rebuild, constraints, choice, stop)


def _accept_mission(context: Context, mission: Mission, choice: _Choice, stop: ShouldStop) -> DecisionOutcome:
    if choice.last_green:
        raise UsageError(f"{mission.id} is a mission. Leave out --last-green")
    with lock_mission_for_decision(context, mission, stop) as result:
        mirror = _mirror_of(context.config, context.state_dir, result.item, result.runs[-1])
        constraints = ConstraintChecker(context.config, context.ledger, mirror.name, mirror.project, mission)
        if denial := constraints.why_merge_denied():
            return _refusal(mission.id, denial)
        rebuild = functools.partial(
            build_mission_result, context.ledger, context.tracker, mirror, mission, result.parts
        )
        return _land(context, mirror, rebuild, constraints, choice, stop)


def _land(
    context: Context,
    mirror: Mirror,
    rebuild: Callable[[], Result],
    constraints: ConstraintChecker,
    choice: _Choice,
    stop: ShouldStop,
) -> DecisionOutcome:
    """Land the result that `rebuild` gives after each fetch. If the base moves meanwhile, start again."""
    with acquire_cancellable(context.state_dir.lock("accept", mirror.name), stop):
        for _ in range(_TRIES):
            mirror.fetch(stop)
            result = rebuild()
            item_id = result.item.id
            work = _commit_to_land(result, last_green=choice.last_green)
            if choice.seen not in (None, work):
                return _refusal(item_id, "its branch has changed since you looked at it")
            along = [build_result(context, mirror, i, require_runs(context.ledger, i)) for i in choice.along]
            landing = Landing(context, mirror, result, work, stop, along)
            try:
                if outcome := landing.land(constraints, choice.message):
                    return outcome
            except Unmergeable as refusal:
                context.ledger.refusals.add(result.record.plan.run_id, work, strip_controls(refusal.args[0]))
                to_resolve = None if result.as_mission else refusal.feedback
                return replace(_refusal(item_id, *refusal.args), to_resolve=to_resolve)
            except Refused as refusal:
                return _refusal(item_id, *refusal.args)
            except CheckoutRefused as refusal:
                return _refusal(item_id, refusal.reason, *refusal.details)
            except NotSigned as error:
                return _refusal(item_id, "commit.gpgSign is on, and your git could not sign", str(error))
    return _refusal(item_id, f"{result.record.plan.base_branch} moved during each of {_TRIES} checks")


def _editing_once(options: MessageOptions) -> MessageOptions:
    """Cache the edited message, so that the editor does not open again if the base moves meanwhile."""
    return replace(options, edit=functools.cache(options.edit)) if options.edit else options


def _mirror_of(config: Config, state_dir: StateDir, item: Item, record: RunRecord) -> Mirror:
    name = config.project_for(item)
    if name != record.plan.project:
        raise UsageError(f"item {item.id} was run on project {record.plan.project}, not {name}. Retry it")
    return Mirror(state_dir, name, config.project(item))


def _accept_answer(context: Context, item: Item, record: RunRecord, stop: ShouldStop) -> DecisionOutcome:
    """Close an item whose engine said that nothing needs changing. No branch is merged or removed."""
    decision = decision_on(context.ledger, item, DecisionKind.ANSWER_ACCEPTED, Status.DONE)
    details = apply_decision(context, context.ledger.decisions.intend(decision), decision, stop)
    if record.branch:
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
    if result.files and result.work:
        return result.work
    advice = "--last-green takes the green tree that it undid" if green else "Retry it, or discard it"
    raise UsageError(f"item {item_id} has no work to accept. {advice}")


def _refusal(item_id: str, reason: str, *details: str) -> DecisionOutcome:
    message = f"Item {item_id} was not accepted, and nothing has changed: {reason}."
    return DecisionOutcome(item_id, message, details=[detail for detail in details if detail])
