"""What the decisions on an item's last run ask of its next one."""

import pytest

from dispatcher.domain.decision import Decision, DecisionKind, NextRun
from dispatcher.domain.feedback import Feedback, FeedbackKind
from dispatcher.domain.item import Status

ONE, TWO = (Feedback(FeedbackKind.COMMENT, text) for text in ("One.", "Two."))


def decision(verb, becomes=Status.READY, **fields):
    return Decision(
        item_id="1", run_id="r", verb=verb, by="ann", at=0, was=Status.REVIEW, becomes=becomes, **fields
    )


def retry(**fields):
    return decision(DecisionKind.RETRIED, **fields)


DISCARD = decision(DecisionKind.DISCARDED, Status.CANCELLED, fresh=True)
RESTORE = decision(DecisionKind.RESTORED, Status.REVIEW)
CASES = {
    "none": ([], NextRun()),
    "retries add up": (
        [retry(lane="large", feedback=(ONE,)), retry(feedback=(TWO, ONE))],
        NextRun(lane="large", feedback=(ONE, TWO)),
    ),
    "the last lane counts": ([retry(lane="small"), retry(lane="large")], NextRun(lane="large")),
    "fresh stays": ([retry(fresh=True), retry()], NextRun(fresh=True)),
    "after a discard": ([DISCARD, retry()], NextRun(fresh=True)),
    "after a merge": ([decision(DecisionKind.MERGED_BY_HAND, Status.DONE)], NextRun(fresh=True)),
    "a restore undoes the discard": ([retry(feedback=(ONE,)), DISCARD, RESTORE], NextRun(feedback=(ONE,))),
    "an approval starts anew": (
        [retry(lane="large", feedback=(ONE,)), decision(DecisionKind.APPROVED)],
        NextRun(),
    ),
    "only from a pull request": ([retry(events=("review-1",))], NextRun(is_follow_up=True)),
    "a withdrawal undoes each retry with its events": (
        [
            retry(events=("a",), feedback=(ONE,)),
            retry(events=("b",), feedback=(TWO,)),
            decision(DecisionKind.RESTORED, Status.REVIEW, events=("a", "b")),
            retry(events=("b",), feedback=(TWO,)),
        ],
        NextRun(feedback=(TWO,), is_follow_up=True),
    ),
    "a person has asked too": ([retry(events=("review-1",)), retry()], NextRun()),
}


@pytest.mark.parametrize(("decisions", "expected"), CASES.values(), ids=CASES)
def test_decisions_are_combined_oldest_first(decisions, expected):
    assert NextRun.after(decisions) == expected


def test_nothing_is_accepted_without_a_receipt():
    with pytest.raises(ValueError, match="passing receipt"):
        decision(DecisionKind.ACCEPTED, Status.DONE, claimant="engine")
