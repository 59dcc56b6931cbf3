"""The results that wait for a decision, as the repository has them now."""

import contextlib
import itertools
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from loguru import logger

from dispatcher.domain.decision import Decision, Verb
from dispatcher.domain.graph import in_order
from dispatcher.domain.item import Item, Status
from dispatcher.domain.mission import Mission, Phase
from dispatcher.domain.record import Record
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.review.assessment import assessed, awaits_cross_check
from dispatcher.review.follow_through import carry_out, catch_up
from dispatcher.review.merge_detection import is_merged
from dispatcher.review.result import Group, Result
from dispatcher.review.whole import Whole, stands, undecided_repair, whole_of
from dispatcher.worker.deliver import mirror_of
from dispatcher.worker.stack import is_merged_by_decision, undermined
from dispatcher.worker.worker import Taken, Worker
from dispatcher.workspace import history, merges
from dispatcher.workspace.git import GitError
from dispatcher.workspace.mirror import Mirror
from dispatcher.workspace.process import Stop
from dispatcher.workspace.upstream import Upstream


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

    def clear_to_accept(self) -> list[Result]:
        """Verified, with no warning, and so is all beneath them. Those that shut out fewer go first."""
        verified = (r for r in self.results if r.group is Group.VERIFIED and not r.awaits_its_mission)
        clear = {result.item.id: result for result in verified if not result.warnings}
        for item_id in self.in_order(clear):
            if not clear.keys() >= set(clear[item_id].beneath):
                del clear[item_id]
        turns = sorted(clear.values(), key=lambda r: (len(clear.keys() & set(r.rivals)), r.item.turn))
        return [clear[item_id] for item_id in self.in_order(result.item.id for result in turns)]

    def in_order(self, item_ids: Iterable[str]) -> list[str]:
        """Each after those that it builds on."""
        beneath = {result.item.id: result.beneath for result in self.results}
        return in_order({item_id: beneath.get(item_id, ()) for item_id in item_ids})


def open_inbox(worker: Worker, stop: Stop) -> Inbox:
    """Also finishes any decision that was cut short, and closes what has been merged by hand."""
    catch_up(worker, stop)
    mirrors: dict[str, Mirror] = {}
    results = []
    for item in sorted(worker.tracker.items(Status.REVIEW, Status.WAITING), key=lambda item: item.turn):
        if not (runs := ended_runs(worker, item.id)):
            continue
        if (project := runs[-1].plan.project) not in mirrors:
            mirrors[project] = _freshened(mirror_of(worker, runs[-1]), stop)
        result = appraise(worker, mirrors[project], item, runs)
        if not _closed_as_merged(worker, mirrors[project], result, stop):
            results.append(result)
    results = _stacked(_gathered(worker, results, stop))
    for result in results:
        mirrors.setdefault(result.record.plan.project, mirror_of(worker, result.record))
    results = [replace(r, rivals=_rivals(mirrors[r.record.plan.project], r, results)) for r in results]
    bases = dict.fromkeys((r.record.plan.project, r.record.plan.base_branch) for r in results)
    upstreams = filter(None, (Upstream.of(mirrors[project], branch) for project, branch in bases))
    lags = {upstream.mirror.name: lag for upstream in upstreams if (lag := upstream.lag(stop))}
    return Inbox(sorted(results, key=lambda result: list(Group).index(result.group)), lags)


def _gathered(worker: Worker, results: list[Result], stop: Stop) -> list[Result]:
    """A mission stands for its parts until one of them is sent back or discarded on its own."""
    missions = worker.ledger.missions
    for mission in (mission for mission in missions.all() if mission.state is Phase.COMPLETED):
        proof = missions.evidence(mission)[-1]
        parts = [r for part in proof.parts for r in results if r.record.plan.run_id == part.run_id]
        has_repair = undecided_repair(worker, mission, proof)
        if not (parts or has_repair) or not all(stands(worker, mission, part) for part in proof.parts):
            continue
        mirror = mirror_of(worker, worker.ledger.runs.record(proof.parts[0].run_id))
        if not parts:
            _freshened(mirror, stop)
        repairs = [_appraised(worker, mirror, worker.tracker.get(mission.id))] if has_repair else []
        whole = whole_of(worker, mirror, mission, [*parts, *repairs])
        results = [result for result in results if result not in parts]
        if not _closed_as_merged(worker, mirror, whole, stop):
            results.insert(0, whole)
    return results


def _appraised(worker: Worker, mirror: Mirror, item: Item) -> Result:
    return appraise(worker, mirror, item, ended_runs(worker, item.id))


def _stacked(results: Sequence[Result]) -> list[Result]:
    """Each knows its neighbours in the stack, and comes after those beneath it."""
    holder = {run.plan.run_id: result.item.id for result in results for run in result.runs}
    beneath = {
        r.item.id: tuple({holder[f.run_id]: 0 for f in r.record.plan.foundations if f.run_id in holder})
        for r in results
    }
    stacked = {
        r.item.id: replace(
            r, beneath=beneath[r.item.id], above=tuple(key for key in beneath if r.item.id in beneath[key])
        )
        for r in results
    }
    return [stacked[item_id] for item_id in in_order(beneath)]


def look_up(worker: Worker, inbox: Inbox, item_id: str) -> Result:
    """With the whole item, whether or not it still waits for a decision."""
    item = worker.tracker.get(item_id)
    if listed := inbox.find(item.id):
        return listed if isinstance(listed, Whole) else replace(listed, item=item)
    if mission := worker.ledger.missions.find(item.id):
        return completed(worker, mission)
    runs = require_runs(worker, item)
    return appraise(worker, mirror_of(worker, runs[-1]), item, runs)


def completed(worker: Worker, mission: Mission, fetch: Stop | None = None) -> Whole:
    """With those of its parts that wait for a decision."""
    if mission.state is not Phase.COMPLETED:
        raise UsageError(
            f"mission {mission.id} is {mission.state}. See `dispatcher mission show {mission.id}`"
        )
    proof = worker.ledger.missions.evidence(mission)[-1]
    mirror = mirror_of(worker, worker.ledger.runs.record(proof.parts[0].run_id))
    if fetch:
        mirror.fetch(fetch)
    ids = [
        p.item_id for p in proof.parts if p.item_id != mission.id or undecided_repair(worker, mission, proof)
    ]
    items = [item for item in map(worker.tracker.get, ids) if item.status in (Status.REVIEW, Status.WAITING)]
    return whole_of(worker, mirror, mission, [_appraised(worker, mirror, item) for item in items])


def ended_runs(worker: Worker, item_id: str) -> tuple[Record, ...]:
    return tuple(record for record in worker.ledger.runs.history(item_id) if record.ending)


def require_runs(worker: Worker, item: Item) -> tuple[Record, ...]:
    if runs := ended_runs(worker, item.id):
        return runs
    raise UsageError(f"item {item.id} has no result yet. `dispatcher review` lists those that have")


def appraise(worker: Worker, mirror: Mirror, item: Item, runs: tuple[Record, ...]) -> Result:
    record, branches = runs[-1], mirror.branches()
    plan, ending = record.plan, record.ending
    assert ending
    mission = worker.ledger.missions.of_item(item.id, record.started_at)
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
    is_free = (
        plan.stacked_on
        and is_as_built
        and all(is_merged_by_decision(worker.ledger, f) for f in plan.foundations)
    )
    conflicts: tuple[str, ...] = ()
    if is_free:
        conflicts = merges.transplant(mirror, work, tip, [fork]).conflicts
    elif tip != fork:
        conflicts = merges.merge(mirror, tip, work).conflicts
    result = Result(
        item=item,
        runs=runs,
        work=work,
        fork=fork,
        files=history.stats(mirror.path, fork, work),
        awaits_cross_check=work == ending.commit and awaits_cross_check(mirror, record),
        is_still_running=record.awaits_delivery and item.status is Status.ACTIVE and worker.is_owned(item.id),
        undermined=undermined(worker.ledger, plan),
        part_of=mission,
        is_branch_gone=record.branch is not None and record.branch not in branches,
        base_conflicts=conflicts,
    )
    return assessed(mirror, result)


def _freshened(mirror: Mirror, stop: Stop) -> Mirror:
    try:
        mirror.fetch(stop)
    except GitError as error:
        logger.warning("showing {} as it was last fetched: {}", mirror.name, error)
    return mirror


def _closed_as_merged(worker: Worker, mirror: Mirror, result: Result, stop: Stop) -> bool:
    """Its branches are left alone: looking at the inbox deletes nothing."""
    if not is_merged(worker, mirror, result):
        return False
    parts = result.parts if isinstance(result, Whole) else [result]
    return False not in {_close(worker, part, result.work, stop) for part in parts}


def _close(worker: Worker, result: Result, work: str | None, stop: Stop) -> bool:
    decision = Decision(
        item_id=result.item.id,
        run_id=result.record.plan.run_id,
        verb=Verb.MERGED_BY_HAND,
        by=None,
        at=time.time(),
        was=result.item.status,
        becomes=Status.DONE,
        commit=work,
        claimant="maintainer",
    )
    with contextlib.suppress(Taken), worker.owning(result.item.id):
        # If it was closed before and a person has opened it again, the person wins.
        if (earlier := worker.ledger.decisions.standing(result.item.id)) and earlier.becomes is Status.DONE:
            return False
        try:
            carry_out(worker, worker.ledger.decisions.intend(decision), decision, stop)
            logger.bind(item=result.item.id).info("merged by hand, so it is now done")
        except DispatcherError as error:
            logger.bind(item=result.item.id).warning("merged by hand, but not closed yet: {}", error)
    return True


def _rivals(mirror: Mirror, result: Result, results: Sequence[Result]) -> tuple[str, ...]:
    plan, paths = result.record.plan, _paths(result)

    def conflicts(other: Result) -> bool:
        theirs = other.record.plan
        if other is result or (theirs.project, theirs.base_branch) != (plan.project, plan.base_branch):
            return False
        if not (result.work and other.work and paths & _paths(other)):
            return False
        return not merges.merge(mirror, *sorted([result.work, other.work])).is_clean

    return tuple(other.item.id for other in results if conflicts(other))


def _paths(result: Result) -> set[str]:
    return {path for file in result.files for path in (file.path, file.renamed_from) if path}
