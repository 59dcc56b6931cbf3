"""Making results: gathering the facts about each one as they are now, and having them judged."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from dispatcher.context import Context
from dispatcher.domain.finding import Finding, FindingKind
from dispatcher.domain.item import Status
from dispatcher.domain.plan import RunPlan
from dispatcher.domain.record import RunRecord
from dispatcher.domain.run_history import continued_plans
from dispatcher.ledger import Ledger
from dispatcher.missions.reopen import unmerged_parts
from dispatcher.policy.dependencies import is_merged_by_decision, why_stale
from dispatcher.repository.base_history import Presence, dropped_commits, dropped_commits_of
from dispatcher.repository.mirror import Mirror
from dispatcher.results.facts import BaseMerge, Facts
from dispatcher.results.judgement import is_green, judge, judge_mission
from dispatcher.results.proposal_result import proposal_result
from dispatcher.results.result import GreenTree, Relations, Result, Standing, Work
from dispatcher.results.subject import Subject
from dispatcher.results.work import find_work
from dispatcher.verifier.cross_check import lacks_cross_check
from dispatcher.verifier.sides import Sides

_NOT_CROSS_CHECKED = Finding(
    FindingKind.NOT_CROSS_CHECKED,
    "Tests or gate files were changed, and the base's own have not been run on this code.",
)


def build_result(context: Context, mirror: Mirror, subject: Subject) -> Result:
    """Return one result, going by the mirror as it was last fetched.

    No stored answer is used, so a decision never depends on the inbox's cache.
    """
    facts = Facts(mirror)
    works = {} if subject.record.plan.is_clarifying else find_work(facts, [subject])
    return assess(context, facts, [subject], works, {})[subject.item.id]


def assess(
    context: Context,
    facts: Facts,
    subjects: Sequence[Subject],
    works: Mapping[str, Work],
    relations: Mapping[str, Relations],
) -> dict[str, Result]:
    """Return the results of one project. All mappings are by item id. Git is asked about them all at once."""
    ledger = context.ledger
    undecided = [part for subject in subjects if subject.merged for part in subject.merged.undecided]
    parts = assess(context, facts, undecided, find_work(facts, undecided), {}) if undecided else {}
    standings = _standings(context, facts, [s for s in subjects if not s.record.plan.is_clarifying], works)
    in_missions = ledger.missions.item_ids()

    def result_of(subject: Subject) -> Result:
        item = subject.item
        related = relations.get(item.id, Relations())
        if subject.record.plan.is_clarifying:
            return proposal_result(ledger, facts, subject, related)
        work, standing = works.get(item.id), standings[item.id]
        if subject.merged:
            own = [parts[part.item.id] for part in subject.merged.undecided]
            stale_reason = next(filter(None, (part.standing.stale_reason for part in own)), None)
            standing = replace(standing, stale_reason=stale_reason)
            judgement = judge_mission(subject, work, standing, related, own)
        else:
            related = _with_mission(ledger, subject, related) if item.id in in_missions else related
            judgement = judge(subject, work, standing, related)
        return Result(
            item,
            subject.runs,
            subject.merged,
            work=work,
            standing=standing,
            relations=related,
            judgement=judgement,
        )

    return {subject.item.id: result_of(subject) for subject in subjects}


def base_was_rewritten(mirror: Mirror, subject: Subject, commit: str) -> bool:
    """Return whether a commit of the result is built on commits that have been taken off the base."""
    return bool(dropped_commits(mirror, commit, _plans(subject)))


def _plans(subject: Subject) -> list[RunPlan]:
    return [run.plan for run in (*subject.runs, subject.record)]


def _with_mission(ledger: Ledger, subject: Subject, relations: Relations) -> Relations:
    if not (mission := ledger.missions.of_item(subject.item.id, subject.record.started_at)):
        return relations
    is_part = any(part.item_id == subject.item.id for part in unmerged_parts(ledger, mission))
    return replace(relations, part_of=mission, lands_with_mission=is_part or not mission.is_final)


def _standings(
    context: Context, facts: Facts, subjects: Sequence[Subject], works: Mapping[str, Work]
) -> dict[str, Standing]:
    ledger = context.ledger
    with_work = [(s, works[s.item.id]) for s in subjects if s.item.id in works]
    in_base = {s.item.id: commit for s, work in with_work if (commit := _in_base_since(facts, s, work))}
    to_merge = [(s, work) for s, work in with_work if s.item.id not in in_base]
    base_merges = {s.item.id: m for s, work in to_merge if (m := _base_merge(ledger, facts, s, work))}
    conflicts = facts.conflicts(base_merges.values())
    dropped = dropped_commits_of(facts.mirror, [(work.commit, _plans(s)) for s, work in to_merge])
    rewritten = {s.item.id for (s, _), commits in zip(to_merge, dropped, strict=True) if commits}
    green_trees = _green_trees(facts, subjects, works)

    def standing(subject: Subject) -> Standing:
        item, record, plan = subject.item, subject.record, subject.record.plan
        if not (work := works.get(item.id)):
            branches = {name for run in subject.runs for name in run.branches if name in facts.branches}
            return Standing(green_tree=green_trees.get(item.id), earlier_branches=tuple(branches))
        return Standing(
            in_base_since=in_base.get(item.id),
            base_conflicts=conflicts[base_merges[item.id]] if item.id in base_merges else (),
            base_was_rewritten=item.id in rewritten,
            stale_reason=why_stale(ledger, plan),
            refusal=ledger.refusals.of(plan.run_id, work.commit),
            diff_warnings=_of_changed_branch(facts, subject, work) if work.was_changed else (),
            awaits_cross_check=not (work.was_changed or subject.merged)
            and _awaits_cross_check(facts, record),
            is_still_running=item.status is Status.ACTIVE
            and record.awaits_delivery
            and context.is_locked(item.id),
            tests_were_amended=_tests_were_amended(ledger, plan),
            green_tree=green_trees.get(item.id),
        )

    return {subject.item.id: standing(subject) for subject in subjects}


def _in_base_since(facts: Facts, subject: Subject, work: Work) -> str | None:
    """Return where the base gained the whole work. `presence` is known already, and rules out nearly all."""
    if not (work.files and work.presence is Presence.PRESENT):
        return None
    return facts.gained_at(work.fork, work.commit, facts.tip(subject.record.plan))


def _base_merge(ledger: Ledger, facts: Facts, subject: Subject, work: Work) -> BaseMerge | None:
    """Return the merge that would bring the work into the base, or None if the base has not moved."""
    plan = subject.record.plan
    tip = facts.tip(plan)
    is_stacked = plan.stacked_on and work.is_as_built
    if is_stacked and all(is_merged_by_decision(ledger, part) for part in plan.foundations):
        return BaseMerge(tip, work.commit, without=work.fork)
    return BaseMerge(tip, work.commit) if tip != work.fork else None


def _tests_were_amended(ledger: Ledger, plan: RunPlan) -> bool:
    approval = ledger.proposals.approval_of(plan.item_id) if plan.tests else None
    return bool(approval and approval.tests and plan.tests and approval.tests.commit != plan.tests.origin)


def _awaits_cross_check(facts: Facts, record: RunRecord) -> bool:
    """Return whether the run ended green on a commit that needs a cross-check, and has had none."""
    commit = record.ending.commit if record.ending and record.gates_green_at_exit else None
    if not commit or record.cross_check:
        return False
    return facts.cache.answer(
        "needs a cross-check",
        (record.plan, commit),
        lambda: lacks_cross_check(facts.mirror, record, commit),
    )


def _of_changed_branch(facts: Facts, subject: Subject, work: Work) -> tuple[Finding, ...]:
    earlier = () if subject.merged else continued_plans(subject.runs)
    # A person may have merged a newer base into it.
    plan = replace(subject.record.plan, base=work.fork, continues=subject.ending.commit)
    return _unverified_warnings(facts, plan, work.commit, (*earlier, subject.record.plan))


def _green_trees(
    facts: Facts, subjects: Sequence[Subject], works: Mapping[str, Work]
) -> dict[str, GreenTree]:
    """Return each run's last green tree by its item's id, unless the branch's tip is green itself."""
    green = []
    for subject in subjects:
        commit, work = subject.record.progress.last_green, works.get(subject.item.id)
        is_earlier = commit != (work and work.commit) and not is_green(subject.record, work)
        if commit and is_earlier and facts.mirror.has(commit):
            green.append((subject, commit))
    stats = facts.stats((subject.record.plan.base, commit) for subject, commit in green)
    trees = {}
    for subject, commit in green:
        record = subject.record
        warnings = (
            record.concerns
            if commit == subject.ending.commit
            else _unverified_warnings(facts, record.plan, commit, continued_plans(subject.runs))
        )
        trees[subject.item.id] = GreenTree(commit, stats[record.plan.base, commit], warnings)
    return trees


def _unverified_warnings(
    facts: Facts, plan: RunPlan, commit: str, earlier: Sequence[RunPlan]
) -> tuple[Finding, ...]:
    """Return the warnings for a commit that no run ended on, and that has therefore had no cross-check."""
    warnings = facts.diff_warnings(plan, commit, earlier)
    changes_checks = facts.cache.answer(
        "changes checks", (plan, commit), lambda: Sides.of(facts.mirror, plan, commit).changes_checks
    )
    return (*warnings, _NOT_CROSS_CHECKED) if changes_checks else warnings
