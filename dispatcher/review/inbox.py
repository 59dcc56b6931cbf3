"""The results that wait for a decision, as the repository has them now."""

import contextlib
import itertools
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from loguru import logger

from dispatcher.context import Context, ItemUnavailable
from dispatcher.domain.decision import Decision, DecisionKind
from dispatcher.domain.evidence import Evidence
from dispatcher.domain.graph import in_order
from dispatcher.domain.item import Item, Status
from dispatcher.domain.mission import Mission, MissionState
from dispatcher.domain.record import RunRecord
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.ledger import Ledger
from dispatcher.policy.clarifying import undecided_items
from dispatcher.policy.dependencies import is_merged_by_decision, why_stale
from dispatcher.repository import history, merges
from dispatcher.repository.git import GitError
from dispatcher.repository.mirror import Mirror
from dispatcher.repository.upstream import Upstream
from dispatcher.review.apply import apply_decision, apply_pending
from dispatcher.review.assessment import assessed, awaits_cross_check
from dispatcher.review.merge_detection import is_merged
from dispatcher.review.mission_result import (
    MissionResult,
    build_mission_result,
    has_undecided_repair,
    is_current_part,
)
from dispatcher.review.proposal_result import build_proposal_result
from dispatcher.review.result import Group, Result
from dispatcher.system.process import ShouldStop


@dataclass(frozen=True)
class Inbox:
    results: Sequence[Result]  # in the order of their groups
    # For each project whose base is behind its upstream, a sentence that says so.
    lags: Mapping[str, str] = field(default_factory=dict)

    def of_project(self, name: str) -> "Inbox":
        results = [result for result in self.results if result.record.plan.project == name]
        return Inbox(results, {project: lag for project, lag in self.lags.items() if project == name})

    def groups(self) -> dict[Group, list[Result]]:
        return {group: list(results) for group, results in itertools.groupby(self.results, lambda r: r.group)}

    def find(self, item_id: str) -> Result | None:
        return next((result for result in self.results if result.item.id == item_id), None)

    def clear_to_accept(
        self, *, resolving: bool = False, evidence: Evidence = Evidence.UNPROVEN
    ) -> list[Result]:
        """Return the verified results that have no warning, and whose dependencies are as clear.

        Each comes after its dependencies. Otherwise those that conflict with fewer of the others go first.
        When `resolving`, a conflict with the base and an earlier refusal do not count as warnings.
        `evidence` is the least that each must have.
        """
        verified = (r for r in self.results if r.group is Group.VERIFIED and not r.awaits_its_mission)
        clear = {
            result.item.id: result
            for result in verified
            if (not result.warnings or (resolving and result.needs_only_resolving))
            and (result.evidence or Evidence.UNPROVEN).is_at_least(evidence)
        }
        for item_id in self.in_order(clear):
            if not clear.keys() >= set(clear[item_id].depends_on):
                del clear[item_id]
        ranked = sorted(
            clear.values(), key=lambda r: (len(clear.keys() & set(r.conflicting_items)), r.item.turn)
        )
        return [clear[item_id] for item_id in self.in_order(result.item.id for result in ranked)]

    def in_order(self, item_ids: Iterable[str]) -> list[str]:
        """Return the ids, each after those of the items that it builds on."""
        depends_on = {result.item.id: result.depends_on for result in self.results}
        return in_order({item_id: depends_on.get(item_id, ()) for item_id in item_ids})


def open_inbox(context: Context, stop: ShouldStop) -> Inbox:
    """Fetch each repository, and return the results that wait for a decision.

    It also finishes any decision that was interrupted, and closes the items that were merged by hand.
    """
    apply_pending(context, stop)
    mirrors: dict[str, Mirror] = {}
    results = []
    items = *context.tracker.items(Status.REVIEW, Status.WAITING), *undecided_items(context)
    for item in sorted(items, key=lambda item: item.turn):
        if not (runs := ended_runs(context.ledger, item.id)):
            continue
        if (project := runs[-1].plan.project) not in mirrors:
            mirrors[project] = _try_fetch(context.mirror_for(runs[-1]), stop)
        result = build_result(context, mirrors[project], item, runs)
        if not _close_if_merged(context, mirrors[project], result, stop):
            results.append(result)
    results = _link_dependencies(_group_missions(context, results, stop))
    for result in results:
        mirrors.setdefault(result.record.plan.project, context.mirror_for(result.record))
    results = [
        replace(r, conflicting_items=_conflicting_items(mirrors[r.record.plan.project], r, results))
        for r in results
    ]
    bases = dict.fromkeys((r.record.plan.project, r.record.plan.base_branch) for r in results)
    upstreams = filter(None, (Upstream.of(mirrors[project], branch) for project, branch in bases))
    lags = {upstream.mirror.name: lag for upstream in upstreams if (lag := upstream.lag(stop))}
    return Inbox(sorted(results, key=lambda result: list(Group).index(result.group)), lags)


def _group_missions(context: Context, results: list[Result], stop: ShouldStop) -> list[Result]:
    """Replace the parts of each completed mission with one result for the mission.

    The parts stay separate if one of them has been retried or discarded on its own.
    """
    missions = context.ledger.missions
    for mission in (mission for mission in missions.all() if mission.state is MissionState.COMPLETED):
        evidence = missions.evidence(mission)[-1]
        parts = [r for part in evidence.parts for r in results if r.record.plan.run_id == part.run_id]
        has_repair = has_undecided_repair(context.ledger, mission, evidence)
        if not (parts or has_repair) or not all(
            is_current_part(context.ledger, context.tracker, mission, part) for part in evidence.parts
        ):
            continue
        mirror = context.mirror_for(context.ledger.runs.record(evidence.parts[0].run_id))
        if not parts:
            _try_fetch(mirror, stop)
        repairs = [_result_of(context, mirror, context.tracker.get(mission.id))] if has_repair else []
        mission_result = build_mission_result(
            context.ledger, context.tracker, mirror, mission, [*parts, *repairs]
        )
        results = [result for result in results if result not in parts]
        if not _close_if_merged(context, mirror, mission_result, stop):
            results.insert(0, mission_result)
    return results


def _result_of(context: Context, mirror: Mirror, item: Item) -> Result:
    return build_result(context, mirror, item, ended_runs(context.ledger, item.id))


def _link_dependencies(results: Sequence[Result]) -> list[Result]:
    """Fill in each result's `depends_on` and `dependents`, and sort it after its dependencies."""
    item_of_run = {run.plan.run_id: result.item.id for result in results for run in result.runs}
    depends_on: dict[str, tuple[str, ...]] = {}
    for result in results:
        run_ids = (dependency.run_id for dependency in result.record.plan.foundations)
        item_ids = (item_of_run[run_id] for run_id in run_ids if run_id in item_of_run)
        depends_on[result.item.id] = tuple(dict.fromkeys(item_ids))
    linked = {
        r.item.id: replace(
            r,
            depends_on=depends_on[r.item.id],
            dependents=tuple(key for key in depends_on if r.item.id in depends_on[key]),
        )
        for r in results
    }
    return [linked[item_id] for item_id in in_order(depends_on)]


def look_up(context: Context, inbox: Inbox, item_id: str) -> Result:
    """Return an item's result, with the item fetched in full, whether or not it is still in the inbox."""
    item = context.tracker.get(item_id)
    if (listed := inbox.find(item.id)) and not listed.record.plan.is_clarifying:  # that needs the item's gate
        return listed.with_item(item)
    if mission := context.ledger.missions.find(item.id):
        return completed_mission(context, mission)
    runs = require_runs(context.ledger, item)
    return build_result(context, context.mirror_for(runs[-1]), item, runs)


def completed_mission(context: Context, mission: Mission, fetch: ShouldStop | None = None) -> MissionResult:
    """Return a completed mission's result, with those of its parts that wait for a decision.

    If `fetch` is given, the repository is fetched first, and `fetch` says when to give that up.
    """
    if mission.state is not MissionState.COMPLETED:
        raise UsageError(
            f"mission {mission.id} is {mission.state}. See `dispatcher mission show {mission.id}`"
        )
    evidence = context.ledger.missions.evidence(mission)[-1]
    mirror = context.mirror_for(context.ledger.runs.record(evidence.parts[0].run_id))
    if fetch:
        mirror.fetch(fetch)
    ids = [
        p.item_id
        for p in evidence.parts
        if p.item_id != mission.id or has_undecided_repair(context.ledger, mission, evidence)
    ]
    items = [item for item in map(context.tracker.get, ids) if item.status in (Status.REVIEW, Status.WAITING)]
    parts = [_result_of(context, mirror, item) for item in items]
    return build_mission_result(context.ledger, context.tracker, mirror, mission, parts)


def ended_runs(ledger: Ledger, item_id: str) -> tuple[RunRecord, ...]:
    return tuple(record for record in ledger.runs.history(item_id) if record.ending)


def require_runs(ledger: Ledger, item: Item) -> tuple[RunRecord, ...]:
    """Return the item's ended runs. Raises `UsageError` if it has none."""
    if runs := ended_runs(ledger, item.id):
        return runs
    raise UsageError(f"item {item.id} has no result yet. `dispatcher review` lists those that have")


def build_result(context: Context, mirror: Mirror, item: Item, runs: tuple[RunRecord, ...]) -> Result:
    """Return the result of the item's latest run, going by the mirror as it was last fetched."""
    record = runs[-1]
    if record.plan.is_clarifying:
        return build_proposal_result(context.ledger, mirror, item, runs)
    branches = mirror.branches()
    plan, ending = record.plan, record.ending
    assert ending
    mission = context.ledger.missions.of_item(item.id, record.started_at)
    work = branches.get(record.branch or "", ending.commit)
    if not (work and mirror.has(work)):  # it changed nothing, or was closed long ago and has been pruned
        earlier = tuple({run.branch for run in runs if run.branch and run.branch in branches})
        return assessed(
            mirror, Result(item, runs, None, plan.base, (), earlier_branches=earlier, part_of=mission)
        )
    tip = branches.get(plan.base_branch, plan.base)
    # A maintainer may have rebased it, and then the base's own commits are no part of the work.
    is_as_built = work == ending.commit or (plan.foundations and mirror.contains(work, plan.base))
    fork = plan.base if is_as_built else history.fork_point(mirror.path, tip, work) or plan.base
    dependencies_have_landed = (
        plan.stacked_on
        and is_as_built
        and all(is_merged_by_decision(context.ledger, f) for f in plan.foundations)
    )
    conflicts: tuple[str, ...] = ()
    if dependencies_have_landed:
        conflicts = merges.rebase_tree(mirror, work, tip, [fork]).conflicts
    elif tip != fork:
        conflicts = merges.merge(mirror, tip, work).conflicts
    files = history.stats(mirror.path, fork, work)
    lacks_cross_check = work == ending.commit and awaits_cross_check(mirror, record)
    is_still_running = record.awaits_delivery and item.status is Status.ACTIVE and context.is_locked(item.id)
    approval = context.ledger.proposals.approval_of(item.id) if plan.tests else None
    result = Result(
        item=item,
        runs=runs,
        work=work,
        fork=fork,
        files=files,
        awaits_cross_check=lacks_cross_check,
        is_still_running=is_still_running,
        stale_reason=why_stale(context.ledger, plan),
        part_of=mission,
        is_branch_gone=record.branch is not None and record.branch not in branches,
        tests_were_amended=bool(
            approval and approval.tests and plan.tests and approval.tests.commit != plan.tests.origin
        ),
        base_conflicts=conflicts,
        refusal=context.ledger.refusals.of(plan.run_id, work),
    )
    return assessed(mirror, result)


def _try_fetch(mirror: Mirror, stop: ShouldStop) -> Mirror:
    try:
        mirror.fetch(stop)
    except GitError as error:
        logger.warning("showing {} as it was last fetched: {}", mirror.name, error)
    return mirror


def _close_if_merged(context: Context, mirror: Mirror, result: Result, stop: ShouldStop) -> bool:
    """Close the result's items if it was merged by hand. Return whether it leaves the inbox.

    Its branches are left alone, because looking at the inbox must delete nothing.
    """
    if result.record.plan.is_clarifying or not is_merged(context.ledger, mirror, result):
        return False
    closed = [_close(context, part, result.work, stop) for part in result.parts_to_decide]
    return all(closed)


def _close(context: Context, result: Result, work: str | None, stop: ShouldStop) -> bool:
    """Record that an item was merged by hand. Return False if a person has reopened it since."""
    decision = Decision(
        item_id=result.item.id,
        run_id=result.record.plan.run_id,
        verb=DecisionKind.MERGED_BY_HAND,
        by=None,
        at=time.time(),
        was=result.item.status,
        becomes=Status.DONE,
        commit=work,
        claimant="maintainer",
    )
    with contextlib.suppress(ItemUnavailable), context.lock_item(result.item.id):
        # If it was closed before and a person has opened it again, the person wins.
        if (earlier := context.ledger.decisions.current(result.item.id)) and earlier.becomes is Status.DONE:
            return False
        try:
            apply_decision(context, context.ledger.decisions.intend(decision), decision, stop)
            logger.bind(item=result.item.id).info("merged by hand, so it is now done")
        except DispatcherError as error:
            logger.bind(item=result.item.id).warning("merged by hand, but not closed yet: {}", error)
    return True


def _conflicting_items(mirror: Mirror, result: Result, results: Sequence[Result]) -> tuple[str, ...]:
    """Return the ids of the other results on the same base that cannot be merged with this one."""
    plan = result.record.plan
    paths = _paths(result)

    def conflicts(other: Result) -> bool:
        theirs = other.record.plan
        if other is result or (theirs.project, theirs.base_branch) != (plan.project, plan.base_branch):
            return False
        if not (result.work and other.work and paths & _paths(other)):
            return False
        return not merges.merge(mirror, *sorted([result.work, other.work])).is_clean

    return tuple(other.item.id for other in results if conflicts(other))


def _paths(result: Result) -> set[str]:
    files = () if result.record.plan.is_clarifying else result.files  # a proposal is never merged
    return {path for file in files for path in (file.path, file.renamed_from) if path}
