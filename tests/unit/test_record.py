from dataclasses import replace

import pytest

from dispatcher.domain.budget import Spend
from dispatcher.domain.effect import Effect, EffectStatus, PostComment, Push, Release
from dispatcher.domain.evidence import Conflict, CriterionKind, CrossCheck, Side, digest
from dispatcher.domain.finding import Finding, FindingKind
from dispatcher.domain.item import Status
from dispatcher.domain.plan import Revision
from dispatcher.domain.progress import Critique
from dispatcher.domain.run import RunKind
from dispatcher.domain.run_history import (
    carried_spend,
    continued_plans,
    latest_of_kind,
    next_attempt,
    run_to_continue,
    unattended_usage,
)
from engines.contract import Usage
from tests.support.records import APPROVED, CRITERION, record

CLARIFY = {"kind": RunKind.CLARIFY}
REVISION = {"revision": Revision("dispatch/1", "tip", ("tip",)), "summaries": ("First",)}
PROVEN = {"base_green": False, "cross_check": CrossCheck(changes_checks=False, base_fails_again=True)}


def effect(intent, stage="settled", result=None):
    return Effect(1, intent, EffectStatus(stage), result, None)


def spent(tokens):
    return Spend(iterations=1, usage=Usage(tokens))


@pytest.mark.parametrize(
    ("run", "evidence"),
    [
        (record(**PROVEN), "proven"),
        (record("FinishDiscipline", **PROVEN), "proven"),
        (record(cross_check=CrossCheck(True, True)), "tested"),
        (record(checkpoint=None, **PROVEN), "unproven"),  # it delivers the approved tests, and no more
        (record("Loop", gate="check_failed", **PROVEN), None),
        (record("infra", gate=None, **PROVEN), None),
        (record("blocked", commit=None), None),
        (record(plan=CLARIFY, **PROVEN), None),
        (replace(record(**PROVEN), ending=None), None),
    ],
)
def test_only_green_work_has_evidence(run, evidence):
    assert run.evidence == evidence


def test_notes_and_a_moved_base_are_reported_but_are_no_concern():
    run = record(
        warnings=(Finding(FindingKind.RUN, "Hm."),),
        notes=(Finding(FindingKind.SETTINGS, "A pin."),),
        cross_check=CrossCheck(None, False),
        base_moved_to="newer",
    )
    assert [warning.kind for warning in run.warnings] == ["run", "base_tests", "settings", "base_moved"]
    assert run.concerns == run.warnings[:2]


def test_cleaning_a_finding_cleans_its_place_too():
    finding = Finding.naming(FindingKind.OUT_OF_SCOPE, "Changed", ["b", "hunter2.txt"])
    cleaned = finding.cleaned(lambda text: text.replace("hunter2", "***"))
    assert (cleaned.sentence, cleaned.place) == ("Changed b, ***.txt.", ("b", "***.txt"))


@pytest.mark.parametrize(
    ("run", "has_proposal"),
    [
        (record(plan=CLARIFY), True),
        (record("FinishDiscipline", plan=CLARIFY), True),
        (record("GaveUp", plan=CLARIFY), False),
        (record("blocked", plan=CLARIFY), False),
        (record("infra", plan=CLARIFY), False),
        (record("Loop", gate="check_failed", plan=CLARIFY), False),
        (record(), False),
    ],
)
def test_a_sound_proposal_counts_unless_its_engine_disowned_it_or_was_interrupted(run, has_proposal):
    assert bool(run.proposal_receipt) is has_proposal


@pytest.mark.parametrize(
    ("stages", "branch", "awaits_delivery", "is_settled"),
    [
        (("intended", "intended"), None, True, False),
        (("unknown", "intended"), None, False, False),
        (("settled", "intended"), "dispatch/1-2", False, False),
        (("settled", "settled"), "dispatch/1-2", False, True),
    ],
)
def test_a_run_has_a_branch_once_its_push_is_known_to_have_arrived(
    stages, branch, awaits_delivery, is_settled
):
    push = effect(Push("work", "dispatch/1"), stages[0], "dispatch/1-2")
    run = record(effects=[push, effect(PostComment(), stages[1])])
    assert (run.branch, run.awaits_delivery, run.is_settled) == (branch, awaits_delivery, is_settled)


@pytest.mark.parametrize(
    ("run", "is_requeued", "closes_item"),
    [
        (record("infra", effects=[effect(Release(Status.READY))]), True, False),
        (record(effects=[effect(Release(Status.REVIEW))]), False, False),
        (record("blocked", effects=[effect(Release(Status.DONE))]), False, True),
        (record("infra", plan=CLARIFY), True, False),
        (record("Loop", plan=CLARIFY), False, False),
    ],
)
def test_where_a_run_leaves_its_item(run, is_requeued, closes_item):
    assert (run.is_requeued, run.closes_item) == (is_requeued, closes_item)


@pytest.mark.parametrize(
    ("run", "summaries"),
    [
        (record(), ("Summary",)),
        (record(plan=REVISION), ("First", "Summary")),
        (record(plan=REVISION, commit="tip"), ("First",)),
        (record("Loop", plan=REVISION), ("First",)),
    ],
)
def test_only_a_done_that_adds_something_adds_its_summary(run, summaries):
    assert run.summaries == summaries


def test_work_is_measured_from_the_approved_tests_if_they_are_on_its_base():
    def plan(**fields):
        return record(plan=fields).plan

    assert [plan(tests=t).untouched for t in (None, APPROVED, replace(APPROVED, base="old"))] == [
        "base",
        "tests",
        "base",
    ]
    with_own_gate = replace(CRITERION, gates=("make test", "pytest a"))
    assert plan(tests=APPROVED, criterion=with_own_gate).approved_gate == "pytest a"
    assert plan(tests=APPROVED).approved_gate is plan(criterion=with_own_gate).approved_gate is None


def test_an_interrupted_run_uses_no_attempt_and_hands_its_spend_on():
    history = [
        record(plan=CLARIFY),
        record("Loop", spend=spent(100)),
        record("infra", spend=spent(10)),
        record("canceled", spend=spent(1)),
    ]
    assert (next_attempt(history), next_attempt(history, RunKind.CLARIFY)) == (2, 2)
    assert carried_spend(history).usage.input_tokens == 11
    assert latest_of_kind(history, RunKind.WORK) == tuple(history[1:])
    assert latest_of_kind(history, RunKind.CLARIFY) == ()


def test_usage_counts_back_to_the_last_run_that_a_person_chose():
    decided = record(spend=spent(100))
    requeued = record("Loop", spend=spent(10), effects=[effect(Release(Status.READY))])
    approved_unseen = record(plan={**CLARIFY, "may_auto_approve": True}, spend=spent(1))
    assert unattended_usage([decided]).input_tokens == 0
    assert unattended_usage([decided, approved_unseen, requeued]).input_tokens == 11
    assert unattended_usage([decided, decided], is_follow_up=True).input_tokens == 100


def test_a_revision_that_left_nothing_is_passed_over_for_the_run_whose_branch_it_had():
    done = record(effects=[effect(Push("work", "dispatch/1"), result="dispatch/1")])
    failed = record("Loop", plan=REVISION)
    assert run_to_continue([done, failed]) is failed
    assert run_to_continue([done, record("Loop", plan=REVISION, commit=None)]) is done
    assert run_to_continue([]) is None


def test_a_run_goes_on_from_those_since_the_last_fresh_start():
    continues = [None, "a", None, "c", "d"]
    history = [record(plan={"attempt": n, "continues": each}) for n, each in enumerate(continues, 1)]
    assert [plan.attempt for plan in continued_plans(history)] == [3, 4]
    assert continued_plans(history[:3]) == ()


@pytest.mark.parametrize(
    ("findings", "found"), [(None, False), ("**No findings.**", False), ("No findings but one: a typo", True)]
)
def test_a_critic_found_something_unless_it_says_only_that_it_did_not(findings, found):
    assert Critique("lane", findings).found_something is found


@pytest.mark.parametrize(
    ("fields", "hashed", "kind"),
    [
        ({}, [], CriterionKind.GATE_PASSES),
        ({"keeps_files": True}, [True], CriterionKind.GATE_PASSES),
        (
            {"conflicts": (Conflict("f", Side("a", "A"), Side("b", "B"), 0),)},
            [False, [["f", ["a", "A"], ["b", "B"], 0]]],
            CriterionKind.GATE_PASSES,
        ),
        ({"proposal_tests": ()}, [False, [], []], CriterionKind.PROPOSAL_FAILS),
        ({"domains": (("a.example",),)}, [False, [], None, [["a.example"]]], CriterionKind.GATE_PASSES),
    ],
)
def test_a_criterion_keeps_the_digest_that_stored_receipts_have(fields, hashed, kind):
    criterion = replace(CRITERION, **fields)
    assert (criterion.digest, criterion.kind) == (digest([None, ["make test"], 900.0, [], [], *hashed]), kind)
