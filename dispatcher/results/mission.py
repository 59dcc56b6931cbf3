"""A completed mission as one subject of a decision, in place of its parts."""

from collections.abc import Sequence
from dataclasses import replace

from dispatcher.context import Context
from dispatcher.domain.budget import Spend
from dispatcher.domain.decision import DecisionKind
from dispatcher.domain.effect import Effect, EffectStatus, Push
from dispatcher.domain.item import Item
from dispatcher.domain.mission import Mission, MissionEvidence
from dispatcher.domain.outcome import Disposition
from dispatcher.domain.plan import Wording
from dispatcher.domain.progress import RunProgress
from dispatcher.domain.record import RunEnding, RunRecord
from dispatcher.ledger import Ledger
from dispatcher.missions.integrate import integration_task
from dispatcher.results.subject import MergedMission, Subject


def mission_subject(context: Context, mission: Mission, undecided: Sequence[Subject]) -> Subject:
    """Return a mission as its latest evidence has it. Its item has the combined gate of its parts."""
    ledger = context.ledger
    all_evidence = ledger.missions.evidence(mission)
    evidence = all_evidence[-1]
    runs = tuple(run for part in evidence.parts for run in ledger.runs.history(part.item_id) if run.ending)
    item = Item(
        **vars(integration_task(ledger, mission, evidence.parts)),
        id=mission.id,
        status=context.tracker.get(mission.id).status,
        created_at=runs[0].started_at,
        defaults=undecided[0].item.defaults if undecided else None,
    )
    branches = [each.branch for each in all_evidence]
    branches += [repair.branch for repair in ledger.runs.history(mission.id)]
    record = as_one_run(mission, evidence, runs)
    merged = MergedMission(
        mission, record, evidence.parts, tuple(undecided), frozenset(filter(None, branches))
    )
    return Subject(item, runs, merged)


def as_one_run(mission: Mission, evidence: MissionEvidence, runs: Sequence[RunRecord]) -> RunRecord:
    """Return a record that presents the mission as one run. It has the id of the last of its parts' runs."""
    last, receipt = runs[-1], evidence.receipt
    assert evidence.branch
    merged = [run for run in runs if any(part.run_id == run.plan.run_id for part in evidence.parts)]
    inside = {part.item_id for part in evidence.parts}
    outside = (part for run in merged for part in run.plan.foundations if part.item_id not in inside)
    repairs = sum(run.plan.item_id == mission.id and run.spent_attempt for run in runs)
    plan = replace(
        last.plan,
        item_id=mission.id,
        title=mission.title,
        attempt=1 + repairs,
        lane=", ".join(dict.fromkeys(run.plan.lane for run in runs)),
        base=receipt.base,
        criterion=evidence.criterion,
        stacked_on=None,
        revision=None,
        summaries=(),
        commit_type=None,
        wording=Wording(),
        tests=None,
        foundations=tuple(dict.fromkeys(outside)),
    )
    progress = RunProgress(
        spend=sum((run.progress.spend for run in runs), Spend()),
        warnings=tuple(concern.of_item(run.plan.item_id) for run in merged for concern in run.concerns),
    )
    summary = "Its items pass together, after a repair." if repairs else "Its items pass together."
    ending = RunEnding(
        Disposition.DONE, None, None, summary, receipt.commit, "", receipt, None, receipt.issued_at
    )
    push = Effect(0, Push(receipt.commit, evidence.branch), EffectStatus.SETTLED, evidence.branch, None)
    return replace(last, plan=plan, progress=progress, ending=ending, effects=(push,), cross_check=None)


def has_undecided_repair(ledger: Ledger, mission: Mission, evidence: MissionEvidence) -> bool:
    """Return whether the mission ended with a repair that still waits for a decision.

    A repair is a part like the others, so it still has to be merged after they all have been.
    """
    decided = ledger.decisions.current(mission.id)
    ends_with_repair = evidence.parts[-1].item_id == mission.id
    return ends_with_repair and (not decided or decided.verb is DecisionKind.RESTORED)
