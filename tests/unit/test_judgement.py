from dataclasses import replace

import pytest

from dispatcher.domain.decision import Refusal
from dispatcher.domain.diff import FileStat
from dispatcher.domain.effect import Effect, EffectStatus, Push
from dispatcher.domain.evidence import CrossCheck, Evidence
from dispatcher.domain.finding import Finding, sentences
from dispatcher.domain.finding import FindingKind as Kind
from dispatcher.domain.item import Item, Priority, Status, Task
from dispatcher.domain.mission import Contract, Mission, MissionEvidence, MissionState
from dispatcher.domain.plan import Dependency
from dispatcher.domain.proposal import Proposal, ProposedItem
from dispatcher.repository.base_history import Presence
from dispatcher.results.inbox import Inbox
from dispatcher.results.judgement import judge, judge_draft, judge_mission, judge_proposal
from dispatcher.results.mission import as_one_run
from dispatcher.results.result import GreenTree, Relations, Result, Standing, Work
from dispatcher.results.subject import MergedMission, Subject
from tests.support.records import APPROVED, CRITERION, UNSEEN, receipt, record

WORK = Work("work", "base", (FileStat("a.py", 1, 0),))
CHANGED = replace(WORK, commit="fix-up", was_changed=True)
MISSION = Mission(id="m1", state=MissionState.COMPLETED, title="M", contract=Contract("quiz", {"1": True}))
DELETED = Finding(Kind.DELETED_TESTS, "Deleted tests: test_a.")
SKIPPED = Finding(Kind.SKIPPED_TESTS, "Skipped tests in tests/b.py.")
FLAKY = Finding(Kind.FLAKY_GATE, "The gate is flaky.")
CLEAN = Standing()
ALONE = Relations()
CONFLICTING = Standing(base_conflicts=("a.py",))
REFUSED = Standing(refusal=Refusal("the gate failed", 1))
PROVEN = {"base_green": False, "cross_check": CrossCheck(changes_checks=False, base_fails_again=True)}


def subject(*runs, **item):
    return Subject(
        Item(id=runs[-1].plan.item_id, title="T", status=Status.REVIEW, created_at=0, **item), runs
    )


def result(run=None, work=WORK, standing=CLEAN, relations=ALONE, earlier=(), **item):
    about = subject(*earlier, run or record(), **item)
    judgement = judge(about, work, standing, relations)
    return Result(
        about.item, about.runs, work=work, standing=standing, relations=relations, judgement=judgement
    )


def mission(*parts, work=WORK, of=MISSION):
    runs = tuple(part.record for part in parts)
    merged = tuple(Dependency(run.plan.item_id, run.plan.run_id, "work") for run in runs)
    evidence = MissionEvidence(1, True, merged, CRITERION, receipt(), "mission/m1", EffectStatus.SETTLED)
    whole = MergedMission(of, as_one_run(of, evidence, runs), merged, parts, frozenset())
    about = Subject(replace(parts[0].item, id=of.id), runs, whole)
    return judge_mission(about, work, Standing(), Relations(), parts)


def kinds(findings):
    return [finding.kind for finding in findings]


def clear(*results, **options):
    return [each.item.id for each in Inbox(results).clear_to_accept(**options)]


@pytest.mark.parametrize(
    ("run", "work", "group", "gate"),
    [
        (record(), WORK, "verified", "green all along"),
        (record(base_green=False), WORK, "verified", "red to green"),
        (record(), CHANGED, "changed", "not run"),
        (record(), replace(CHANGED, files=()), "empty", "not run"),
        (record(last_green="work"), None, "failed", "-"),  # its commit has been pruned
        (record("FinishDiscipline"), WORK, "unclaimed", "green all along"),
        (record("FinishDiscipline"), CHANGED, "changed", "not run"),
        (record("canceled"), WORK, "unclaimed", "green all along"),
        (record("GaveUp"), WORK, "failed", "green all along"),
        (record("Loop", gate="check_failed"), WORK, "failed", "green to red"),
        (record("Loop", gate="check_failed", base_green=False), WORK, "failed", "still red"),
        (record("Loop", gate="check_failed"), CHANGED, "failed", "not run"),
        (record("ClaimRefused", gate="check_error"), WORK, "failed", "refused"),
        (record("infra", gate=None), WORK, "failed", "not run"),
        (record("Loop", commit=None), None, "empty", "-"),
        (record("Loop", commit=None, last_green="undone"), None, "failed", "-"),
        (record("blocked"), WORK, "question", "green all along"),
        (record("blocked", commit=None, is_answer=True), None, "answered", "-"),
    ],
)
def test_the_group_and_the_gates_verdicts(run, work, group, gate):
    judgement = result(run, work).judgement
    assert (judgement.group, judgement.gate) == (group, gate)


@pytest.mark.parametrize(
    ("run", "work", "reason"),
    [
        (record(), WORK, None),
        (record(), None, "done: Summary"),
        (record("blocked"), None, "Summary"),
        (record("Loop"), WORK, "Loop: Summary"),
        (record("infra"), WORK, "infra: Summary"),
    ],
)
def test_all_but_finished_work_has_a_reason(run, work, reason):
    assert result(run, work).judgement.reason == reason


@pytest.mark.parametrize(
    ("facts", "kind"),
    [
        ({"run": record(warnings=(DELETED,))}, Kind.DELETED_TESTS),
        ({"run": record(cross_check=CrossCheck(True, False))}, Kind.BASE_TESTS),
        ({"work": CHANGED}, Kind.BRANCH_CHANGED),
        ({"work": replace(WORK, is_branch_gone=True)}, Kind.BRANCH_DELETED),
        ({"work": replace(WORK, presence=Presence.REVERTED)}, Kind.REVERTED),
        ({"standing": Standing(tests_were_amended=True)}, Kind.TESTS_AMENDED),
        ({"standing": Standing(awaits_cross_check=True)}, Kind.NOT_CROSS_CHECKED),
        ({"standing": Standing(stale_reason="item 2 was discarded")}, Kind.STALE_DEPENDENCY),
        ({"standing": Standing(base_was_rewritten=True)}, Kind.BASE_REWRITTEN),
        ({"standing": CONFLICTING}, Kind.BASE_CONFLICT),
        ({"standing": REFUSED}, Kind.REFUSED),
        ({"relations": Relations(part_of=replace(MISSION, state=MissionState.FAILED))}, Kind.MISSION_FAILED),
    ],
)
def test_a_doubt_is_a_warning_that_keeps_the_result_from_being_accepted_unread(facts, kind):
    doubtful = result(**facts)
    assert kinds(doubtful.warnings) == [kind]
    assert clear(doubtful) == []
    assert clear(doubtful, resolving=True) == (["1"] if kind in (Kind.BASE_CONFLICT, Kind.REFUSED) else [])


@pytest.mark.parametrize(
    ("facts", "notes"),
    [
        ({}, []),
        ({"run": record(base_moved_to="newer")}, []),
        ({"run": record(refused_hosts=("pypi.example",))}, [Kind.SETTINGS]),
        ({"run": record(notes=(Finding(Kind.SETTINGS, "A pin matches nothing."),))}, [Kind.SETTINGS]),
        ({"earlier": [record("Loop", sandbox="off")]}, [Kind.SETTINGS]),
        (
            {"run": record(effects=[Effect(1, Push("c", "b"), EffectStatus.UNKNOWN, None, "No")])},
            [Kind.FAILED_EFFECT],
        ),
        ({"relations": Relations(dependents=("2",))}, [Kind.DEPENDENTS]),
        ({"relations": Relations(conflicting_items=("2",))}, [Kind.ITEM_CONFLICT]),
        ({"relations": Relations(part_of=MISSION)}, [Kind.PART_OF_MISSION]),
        (
            {
                "earlier": [record("blocked", plan={"tests": replace(APPROVED, origin="older")})],
                "run": record(plan={"tests": APPROVED}),
            },
            [Kind.TESTS_AMENDED],
        ),
    ],
)
def test_a_note_casts_no_doubt(facts, notes):
    noted = result(**facts)
    assert (kinds(noted.notes), noted.warnings, clear(noted)) == (notes, (), ["1"])


def test_failed_work_points_to_what_is_left_of_earlier_work():
    standing = Standing(green_tree=GreenTree("green", (), ()), earlier_branches=("wip/1",))
    notes = result(record("Loop", commit=None), None, standing).notes
    assert [(note.kind, note.place) for note in notes] == [
        (Kind.EARLIER_WORK, ("wip/1",)),
        (Kind.GREEN_TREE, ()),
    ]


def test_a_changed_branch_has_the_warnings_of_its_present_diff_and_of_its_run_and_no_evidence():
    run = record(warnings=(DELETED, FLAKY), cross_check=CrossCheck(True, False))
    changed = result(run, CHANGED, Standing(diff_warnings=(SKIPPED,)))
    assert changed.judgement.concerns == (FLAKY, SKIPPED)
    assert (changed.evidence, changed.judgement.is_green) == (None, None)
    assert result(run).evidence == "tested"


def test_amending_the_approved_tests_takes_the_proof_away():
    assert result(record(**PROVEN)).evidence == "proven"
    assert result(record(**PROVEN), standing=Standing(tests_were_amended=True)).evidence == "unproven"


def test_tests_that_nobody_saw_are_mentioned_once():
    green, red = (result(record("Loop", gate=g, plan={"tests": UNSEEN})) for g in ("passed", "check_failed"))
    assert "No person saw" in green.evidence_text and green.notes == ()
    assert red.evidence_text is None and kinds(red.notes) == [Kind.TESTS_UNSEEN]


def test_resolving_excuses_a_conflict_and_nothing_beside_it():
    assert clear(result(record(warnings=(FLAKY,)), standing=CONFLICTING), resolving=True) == []


def test_only_claimed_work_outside_a_mission_is_clear():
    in_mission = result(relations=Relations(part_of=MISSION, lands_with_mission=True))
    assert clear(result(record("FinishDiscipline")), in_mission) == []


@pytest.mark.parametrize(("least", "ids"), [("unproven", "123"), ("tested", "12"), ("proven", "1")])
def test_a_result_needs_the_evidence_that_is_asked_for(least, ids):
    runs = record(**PROVEN), record(item="2", cross_check=CrossCheck(True, True)), record(item="3")
    assert clear(*map(result, runs), evidence=Evidence(least)) == list(ids)


def test_a_stack_is_clear_from_the_bottom_up_to_its_first_warning():
    def stacked(item, on, **progress):
        return result(record(item=item, **progress), relations=Relations(depends_on=(on,)))

    stack = stacked("4", "3"), stacked("3", "2", warnings=(FLAKY,)), stacked("2", "1"), result()
    assert clear(*stack) == ["1", "2"]


def test_results_that_conflict_with_fewer_go_first_and_then_those_whose_turn_it_is():
    def conflicting(item, others, **fields):
        return result(record(item=item), relations=Relations(conflicting_items=tuple(others)), **fields)

    results = (
        conflicting("1", "23"),
        conflicting("2", "1"),
        conflicting("3", "1", priority=next(iter(Priority))),
    )
    assert clear(*results) == ["3", "2", "1"]


def test_a_mission_is_as_strong_as_its_weakest_item_and_has_their_warnings():
    whole = mission(result(record(**PROVEN)), result(record(item="2", warnings=(DELETED,))))
    assert (whole.group, whole.gate, whole.weighing.evidence) == ("verified", "green together", "unproven")
    assert sentences(whole.warnings) == ["2: Deleted tests: test_a."]


def test_a_repair_does_not_weaken_a_missions_evidence():
    assert mission(result(record(**PROVEN)), result(record(item="m1"))).weighing.evidence == "proven"


def test_a_mission_whose_branch_was_changed_keeps_its_items_warnings_and_has_no_evidence():
    whole = mission(result(record(warnings=(DELETED,), **PROVEN)), work=CHANGED)
    assert (whole.group, whole.gate, whole.weighing.evidence) == ("changed", "not run", None)
    assert kinds(whole.warnings) == [Kind.BRANCH_CHANGED, Kind.DELETED_TESTS]


@pytest.mark.parametrize(
    ("facts", "kind"),
    [
        ({"work": CHANGED}, Kind.BRANCH_CHANGED),
        ({"work": None}, Kind.BRANCH_CHANGED),
        ({"work": replace(WORK, is_branch_gone=True)}, Kind.BRANCH_DELETED),
        ({"work": replace(WORK, presence=Presence.REVERTED)}, Kind.PART_REVERTED),
        ({"standing": Standing(awaits_cross_check=True)}, Kind.NOT_CROSS_CHECKED),
        ({"standing": Standing(tests_were_amended=True)}, Kind.TESTS_AMENDED),
    ],
)
def test_a_mission_names_the_item_that_has_changed_since_it_was_merged(facts, kind):
    (warning,) = mission(result(), result(record(item="2"), **facts)).warnings
    assert (warning.kind, warning.place) == (kind, ("2",))


def test_a_mission_notes_what_it_left_out():
    (note,) = mission(result(), of=replace(MISSION, contract=Contract("quiz", {"1": True, "2": False}))).notes
    assert note.sentence == "Optional, and left out: item 2."


def test_items_with_approved_tests_of_their_own_are_not_taken_for_an_amendment():
    parts = (result(record(item=n, plan={"tests": replace(APPROVED, origin=n)})) for n in "12")
    assert mission(*parts).notes == ()


@pytest.mark.parametrize(
    ("end", "gate", "is_edited", "is_proven", "words", "warnings", "notes"),
    [
        ("done", "pytest", False, True, "red, as it must be", 0, 0),
        ("done", "pytest", True, False, "not proven yet", 0, 1),
        ("done", None, False, True, "no gate", 0, 1),
        ("FinishDiscipline", "pytest", False, True, "red, as it must be", 1, 0),
        ("FinishDiscipline", "pytest", True, True, "red, as it must be", 0, 0),
    ],
)
def test_a_proposal_says_whether_it_was_claimed_and_proven(
    end, gate, is_edited, is_proven, words, warnings, notes
):
    proposal = Proposal("Page", "", (ProposedItem(Task(title="Page", gate=gate), "It is prose."),))
    found = judge_proposal(subject(record(end)), proposal, (), is_edited=is_edited, is_proven=is_proven)
    assert (found.group, found.reason, found.weighing.evidence) == ("proposal", "It proposes: Page", None)
    assert (found.gate, len(found.warnings), len(found.notes)) == (words, warnings, notes)


@pytest.mark.parametrize(
    ("run", "work", "group"),
    [
        (record(), WORK, "failed"),
        (record("FinishDiscipline"), WORK, "failed"),
        (record("Loop", commit=None), None, "empty"),
        (record("blocked"), WORK, "question"),
        (record("blocked", is_answer=True), None, "answered"),
    ],
)
def test_a_clarify_run_without_a_proposal_has_nothing_to_accept(run, work, group):
    assert judge_draft(subject(run), work, ()).group == group
