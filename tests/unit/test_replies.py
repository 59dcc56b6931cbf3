"""An engine's answers to review comments."""

import pytest

from dispatcher.domain.replies import replies_to, without_replies


@pytest.mark.parametrize(
    "label",
    [
        "Reply 2:",
        "Reply 2 (app/(shop)/a.ts:9-12):",
        "- **Reply 2** (a.py):",
        "**Reply to comment #2:**",
        "Reply 2 and 3:",
        "reply 5, 2:",
    ],
)
def test_a_reply_is_found_by_its_number_and_ends_at_the_next_or_at_a_blank_line(label):
    summary = f"Rename.\n\nReply 1: No.\n{label} Yes (see below):\nit is.\nReply 12: Maybe.\n\nTest it."
    assert replies_to(2, summary) == ["Yes (see below):\nit is."]
    assert without_replies(summary).split() == ["Rename.", "Test", "it."]


@pytest.mark.parametrize(
    "summary", ["Reply: Yes.", "Reply 1 (a.py:2): Yes.", "Reply 2:", "Reply with 2: Yes."]
)
def test_no_other_paragraph_is_taken_for_the_reply(summary):
    assert replies_to(2, summary) == []
