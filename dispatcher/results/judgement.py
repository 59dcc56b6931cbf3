"""The rules that give a result its group, its warnings and its notes. They are pure functions of facts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from dispatcher.domain.evidence import Verdict
from dispatcher.domain.finding import ABOUT_THE_DIFF, Finding, without
from dispatcher.domain.finding import FindingKind as Kind
from dispatcher.domain.mission import MissionState
from dispatcher.domain.outcome import Disposition, FailureMode
from dispatcher.domain.proposal import Proposal
from dispatcher.domain.record import RunRecord
from dispatcher.domain.text import one_line
from dispatcher.domain.weighing import UNSEEN_TESTS, Observations, Weighing, weakest_of, weigh
from dispatcher.repository.base_history import Presence
from dispatcher.results.result import Group, Judgement, Relations, Result, Standing, Work
from dispatcher.results.subject import Subject


def judge(subject: Subject, work: Work | None, standing: Standing, relations: Relations) -> Judgement:
    """Judge an item's work."""
    weighing = weigh(_observations(subject.record, work, standing))
    concerns = _concerns(subject, work, standing)
    return Judgement(
        group=_group(subject, work),
        reason=_reason(subject, work),
        is_green=is_green(subject.record, work),
        gate=_gate(subject, work),
        weighing=weighing,
        concerns=concerns,
        warnings=(*_of_branch(work), *concerns, *_of_standing(subject, work, standing, relations)),
        notes=(*_on_relations(relations), *_on_work(subject, standing, weighing), *_on_settings(subject)),
    )


def judge_mission(
    subject: Subject, work: Work | None, standing: Standing, relations: Relations, parts: Sequence[Result]
) -> Judgement:
    """Judge a completed mission as one item, and then by its undecided `parts`."""
    assert subject.merged
    judgement = judge(subject, work, standing, relations)
    if left_out := subject.merged.mission.contract.members.keys() - {p.item_id for p in subject.merged.parts}:
        note = Finding.naming(Kind.PART_LEFT_OUT, "Optional, and left out: item", left_out)
        judgement = replace(judgement, notes=(*judgement.notes, note))
    judgement = replace(judgement, warnings=(*judgement.warnings, *_of_parts(parts)))
    if not judgement.weighing.evidence:
        return replace(judgement, gate="not run")
    items = [run.observations for run in subject.delivered_runs if run.plan.item_id != subject.item.id]
    members = [part for part in parts if part.item.id != subject.item.id]  # without its repair
    undecided = {part.item.id: _observations(part.record, part.work, part.standing) for part in members}
    return replace(judgement, gate="green together", weighing=weakest_of(items, undecided))


def judge_draft(subject: Subject, work: Work | None, found: Sequence[Finding]) -> Judgement:
    """Judge a clarify run that has left no proposal. Whatever files it wrote, they are no work to accept."""
    group = _group(subject, work)
    warnings = (*subject.record.concerns, *found)
    return Judgement(
        group=group if group in (Group.QUESTION, Group.ANSWERED, Group.EMPTY) else Group.FAILED,
        reason=f"While {subject.record.plan.activity}: {_reason(subject, work) or subject.ending.summary}",
        is_green=None,
        gate="-",
        weighing=Weighing(),
        concerns=warnings,
        warnings=warnings,
        notes=tuple(_on_settings(subject)),
    )


def judge_proposal(
    subject: Subject, proposal: Proposal, found: Sequence[Finding], *, is_edited: bool, is_proven: bool
) -> Judgement:
    """Judge a proposal as it is now. `found` has the warnings about its text and its tests."""
    outdated = [Kind.REJECTED_TESTS] if is_edited else []
    concerns = (*without(subject.record.concerns, *outdated), *found)
    warnings = list(concerns)
    if not (subject.record.is_done or is_edited):
        warnings.append(Finding(Kind.PROPOSAL, "Its engine never said that it had finished."))
    notes = []
    if is_edited and not is_proven:
        notes.append(Finding(Kind.PROPOSAL, "It has been edited, and has to be proven again."))
    notes += (
        Finding(Kind.PROPOSAL, f"{item.no_gate_reason}") for item in proposal.items if not item.task.gate
    )
    if proposal.left_out:
        notes.append(Finding.naming(Kind.PROPOSAL, "Changed, but not taken as tests:", proposal.left_out))
    colour = "green" if all(item.is_refactor for item in proposal.items) else "red"
    proven = "passed the trial" if proposal.settings else f"{colour}, as it must be"
    gate = proven if is_proven else "not proven yet"
    count = f" {len(proposal.items)} items" if proposal.items[1:] else ""
    return Judgement(
        group=Group.PROPOSAL,
        reason=f"It proposes{count}: {proposal.title}",
        is_green=None,
        gate=gate if proposal.settings or any(item.task.gate for item in proposal.items) else "no gate",
        weighing=Weighing(),
        concerns=concerns,
        warnings=tuple(warnings),
        notes=(*notes, *_on_settings(subject)),
    )


def is_green(record: RunRecord, work: Work | None) -> bool | None:
    """Return what the verifier said of the branch's present tip, or None if it has not seen that."""
    return None if work and work.was_changed else record.gates_green_at_exit


def _observations(record: RunRecord, work: Work | None, standing: Standing) -> Observations:
    """Return the run's observations, as far as they hold for its branch and its tests as they are now."""
    return replace(
        record.observations,
        is_green=bool(work and is_green(record, work)),
        tests_were_amended=standing.tests_were_amended,
    )


def _group(subject: Subject, work: Work | None) -> Group:
    record, ending = subject.record, subject.ending
    if ending.disposition is Disposition.BLOCKED:
        return Group.ANSWERED if record.progress.is_answer else Group.QUESTION
    if not (work and work.files):
        has_green_tree = record.progress.last_green not in (None, work and work.commit)
        return Group.FAILED if has_green_tree else Group.EMPTY
    if record.awaits_base:
        return Group.BASE_FAILING
    is_unclaimed = record.gates_green_at_exit and ending.failure_mode is not FailureMode.GAVE_UP
    if not (record.is_done or is_unclaimed):
        return Group.FAILED
    if work.was_changed:
        return Group.CHANGED
    return Group.VERIFIED if record.is_done else Group.UNCLAIMED


def _reason(subject: Subject, work: Work | None) -> str | None:
    ending = subject.ending
    if ending.disposition is Disposition.BLOCKED:
        return ending.summary
    if (subject.record.is_done or subject.record.awaits_base) and work and work.files:
        return None
    return f"{ending.failure_mode or ending.disposition}: {ending.summary}"


def _gate(subject: Subject, work: Work | None) -> str:
    before, receipt = subject.record.progress.base_green, subject.ending.exit_check
    if not work:
        return "-"
    if work.was_changed or not receipt:
        return "not run"
    if receipt.passed:
        return "green all along" if before else "red to green"
    if receipt.verdict is Verdict.CHECK_ERROR:
        return "refused"  # for a pin, say, whatever the gate would have made of it
    return "green to red" if before else "still red"


def _concerns(subject: Subject, work: Work | None, standing: Standing) -> tuple[Finding, ...]:
    """Return the run's warnings. If its branch has changed, those about the diff are for the present one.

    A mission keeps those of its items, since only their own plans say what each was to leave alone.
    """
    if not (work and work.was_changed):
        return subject.record.concerns
    outdated = () if subject.merged else ABOUT_THE_DIFF
    return (*without(subject.record.progress.warnings, *outdated), *standing.diff_warnings)


def _of_branch(work: Work | None) -> Iterator[Finding]:
    if work and work.is_branch_gone:
        gone = "Its branch has been deleted. This is the commit that it was delivered with."
        yield Finding(Kind.BRANCH_DELETED, gone)
    if work and work.was_changed:
        changed = "The branch has been changed since the run, and the gate has not seen it as it is now."
        yield Finding(Kind.BRANCH_CHANGED, changed)


def _of_standing(
    subject: Subject, work: Work | None, standing: Standing, relations: Relations
) -> Iterator[Finding]:
    """Yield warnings about what has happened since. A moved base is none, as `accept` checks the merge."""
    base = subject.record.plan.base_branch
    if standing.tests_were_amended:
        amended = "Its approved tests have been amended, and this work has the earlier ones. Retry it."
        yield Finding(Kind.TESTS_AMENDED, amended)
    if standing.awaits_cross_check:
        when = "is being cross-checked now" if standing.is_still_running else "was not cross-checked"
        yield Finding(Kind.NOT_CROSS_CHECKED, f"It {when}, so its green may not have been earned.")
    if work and work.presence is Presence.REVERTED:
        reverted = f"It has been merged into {base} before, and reverted there in whole or in part."
        yield Finding(Kind.REVERTED, reverted)
    if standing.stale_reason:
        yield Finding(Kind.STALE_DEPENDENCY, f"Its foundation is gone: {standing.stale_reason}. Retry it.")
    if relations.part_of and relations.part_of.state is MissionState.FAILED:
        yield Finding(Kind.MISSION_FAILED, "Its mission failed: the parts did not work together.")
    if standing.base_was_rewritten:
        yield Finding(
            Kind.BASE_REWRITTEN, f"{base} has been rewritten, and lost commits that this builds on."
        )
    if standing.base_conflicts:
        yield Finding.naming(Kind.BASE_CONFLICT, f"Conflicts with {base} in", standing.base_conflicts)
    if standing.refusal:
        yield Finding(Kind.REFUSED, f"`accept` has refused it: {standing.refusal.reason}.")


def _of_parts(parts: Sequence[Result]) -> Iterator[Finding]:
    """Yield a mission's warnings about what has happened to its parts since it merged them."""
    if ids := [part.item.id for part in parts if part.commit != part.ending.commit]:
        words = " has been changed, and that is not in the mission. Retry it."
        yield Finding.naming(Kind.BRANCH_CHANGED, "The branch of item", ids, words)
    if ids := [part.item.id for part in parts if part.work and part.work.is_branch_gone]:
        words = " has been deleted, and its work is in the mission."
        yield Finding.naming(Kind.BRANCH_DELETED, "The branch of item", ids, words)
    if ids := [part.item.id for part in parts if part.standing.awaits_cross_check]:
        words = " was not cross-checked, so its green may not have been earned."
        yield Finding.naming(Kind.NOT_CROSS_CHECKED, "Item", ids, words)
    if ids := [part.item.id for part in parts if part.standing.tests_were_amended]:
        words = " have been amended, and that is not in the mission."
        yield Finding.naming(Kind.TESTS_AMENDED, "The approved tests of item", ids, words)
    if ids := [part.item.id for part in parts if part.work and part.work.presence is Presence.REVERTED]:
        yield Finding.naming(Kind.PART_REVERTED, "Item", ids, " has been merged before, and reverted.")


def _on_relations(relations: Relations) -> Iterator[Finding]:
    if mission := relations.part_of:
        yield Finding(Kind.PART_OF_MISSION, f"Part of mission {mission.id}, which is {mission.state}.")
    if relations.depends_on:
        yield Finding.naming(
            Kind.DEPENDS_ON, "Stacked on item", relations.depends_on, ", to be accepted first."
        )
    if relations.dependents:
        yield Finding.naming(Kind.DEPENDENTS, "Item", relations.dependents, " builds on this.")
    if relations.conflicting_items:
        yield Finding.naming(Kind.ITEM_CONFLICT, "Conflicts with item", relations.conflicting_items)


def _on_work(subject: Subject, standing: Standing, weighing: Weighing) -> Iterator[Finding]:
    record = subject.record
    if commit := standing.in_base_since:
        has_it = f"{record.plan.base_branch} already has this change, since {commit[:10]}."
        when = "" if record.is_done else "If that finishes the item, "
        yield Finding(Kind.IN_BASE, f"{has_it} {when}`accept` closes it with no new commit.")
    if standing.earlier_branches:
        yield Finding.naming(Kind.EARLIER_WORK, "Earlier work is still on", standing.earlier_branches)
    if standing.green_tree:
        words = "An earlier tree was green: `review ITEM` shows it, and --last-green takes it."
        yield Finding(Kind.GREEN_TREE, words)
    if record.is_done and (paths := [conflict.path for conflict in record.plan.criterion.conflicts]):
        yield Finding.naming(Kind.RUN, "Its engine resolved conflicts in", paths)
    for effect in record.failed_effects:
        what = effect.intent.kind.replace("_", " ")
        yield Finding(Kind.FAILED_EFFECT, f"Its {what} failed: {one_line(effect.error or '', 300)}")
    versions = {(run.plan.item_id, run.plan.tests.origin) for run in subject.runs if run.plan.tests}
    if len(versions) > len({item_id for item_id, _ in versions}):
        yield Finding(Kind.TESTS_AMENDED, "Its approved tests were amended after an earlier attempt.")
    if subject.has_unseen_tests and not weighing.evidence:  # otherwise the evidence says so
        yield Finding(Kind.TESTS_UNSEEN, UNSEEN_TESTS)


def _on_settings(subject: Subject) -> Iterator[Finding]:
    progress = subject.record.progress
    if progress.refused_hosts:
        yield Finding.naming(Kind.SETTINGS, "The sandbox refused connections to", progress.refused_hosts)
    if any(run.sandbox == "off" for run in subject.runs):
        yield Finding(Kind.SETTINGS, "It ran without the sandbox, so its engine had your rights.")
    yield from progress.notes
