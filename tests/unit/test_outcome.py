"""What follows from the way in which a run ended."""

import pytest

from dispatcher.domain.item import Status
from dispatcher.domain.outcome import (
    Blocked,
    Canceled,
    Cause,
    Disposition,
    Escalation,
    Failed,
    FailureMode,
    Infra,
    backoff_seconds,
    branch_name,
    draft_branch_name,
    is_named_like_a_result,
    next_status,
)

GAVE_UP = Failed(FailureMode.GAVE_UP, "")
UNCLAIMED = Failed(FailureMode.FINISH_DISCIPLINE, "")
CRASH = Infra(Cause.UNEXPLAINED, "")
OUTAGE = Infra(Cause.LANE, "")


def test_each_disposition_has_its_exit_code_and_only_the_items_own_spend_an_attempt():
    assert {each.value: (each.exit_code, each.spends_attempt) for each in Disposition} == {
        "done": (0, True),
        "blocked": (10, True),
        "failed": (20, True),
        "infra": (1, False),
        "canceled": (130, False),
    }


@pytest.mark.parametrize(
    ("escalation", "outcome", "green", "lane"),
    [
        (Escalation(above="large"), GAVE_UP, False, "large"),
        (Escalation(), GAVE_UP, False, None),
        (Escalation(above="large"), Failed(FailureMode.BUDGET_EXHAUSTED, "", final=True), False, None),
        (Escalation(above="large"), Blocked("Which?"), None, None),
        (Escalation(above="large"), UNCLAIMED, True, None),
        (Escalation(above="large"), UNCLAIMED, None, None),
        (Escalation(above="large"), UNCLAIMED, False, "large"),
        (Escalation(above="large", takes_unclaimed=True), UNCLAIMED, True, "large"),
        (Escalation(above="large"), OUTAGE, None, None),
        (Escalation(climbed=True, above="large"), OUTAGE, None, "small"),
        (Escalation(climbed=True), Canceled(""), None, "small"),
    ],
)
def test_only_a_failure_that_another_lane_could_mend_climbs(escalation, outcome, green, lane):
    assert escalation.next_lane("small", outcome, green) == lane


@pytest.mark.parametrize(
    ("outcome", "next_lane", "earlier_causes", "status"),
    [
        (Blocked("Which?"), None, [], Status.WAITING),
        (GAVE_UP, None, [], Status.WAITING),
        (GAVE_UP, "large", [], Status.READY),
        (Canceled(""), None, [], Status.READY),
        (OUTAGE, None, [Cause.LANE] * 2, Status.READY),
        (CRASH, None, [Cause.UNEXPLAINED], Status.READY),
        (CRASH, None, [Cause.UNEXPLAINED] * 2, Status.WAITING),
        (CRASH, None, [Cause.UNEXPLAINED, None, Cause.UNEXPLAINED], Status.READY),
        (CRASH, None, [Cause.UNEXPLAINED] * 3, Status.READY),
        (CRASH, None, [Cause.UNEXPLAINED] * 5, Status.WAITING),
    ],
)
def test_an_item_waits_for_a_person_or_is_ready_again(outcome, next_lane, earlier_causes, status):
    assert next_status(outcome, next_lane, earlier_causes) is status


@pytest.mark.parametrize(
    ("item_id", "title", "label"),
    [
        ("7", "Fix the pager", "7-fix-the-pager"),
        ("#7", "../x.lock @{1}", "7-x-lock-1"),
        ("7", "日本語", "7-item"),
    ],
)
def test_any_title_gives_a_plain_branch_name_that_is_known_as_ours(item_id, title, label):
    names = branch_name(GAVE_UP, item_id, title, 2), draft_branch_name(item_id, title, 2)
    assert names == (f"wip/{label}-2", f"wip/{label}-clarify-2")
    assert all(map(is_named_like_a_result, names))


@pytest.mark.parametrize("name", ["main", "wip/my-idea", "dispatch/Mine", "dispatch/a/b", "mission/plan"])
def test_a_persons_branch_is_not_taken_for_a_result(name):
    assert not is_named_like_a_result(name)


def test_the_wait_doubles_from_a_minute_up_to_an_hour():
    assert [backoff_seconds(strikes) for strikes in (1, 2, 6, 7, 5000)] == [60, 120, 1920, 3600, 3600]
