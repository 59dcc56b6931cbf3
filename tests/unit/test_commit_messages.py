import pytest

from dispatcher.domain.commit_body import commit_body, inert
from dispatcher.domain.commit_subject import clean_subject, fitted

CONVENTIONAL = r"^(?=.{1,50}$)(fix|feat|chore): [^A-Z].*(?<!\.)$"
NOTES = ["This is sloppy work. Acme will walk away if the totals are wrong again!", "No."]


@pytest.mark.parametrize(
    ("text", "subject"),
    [
        ("\n fix:\tcount \x1b[31mrows\r\n\nSigned-off-by: X", "fix: count rows"),
        ("one\u2028two", "one"),
        ("x" * 500, "x" * 99 + "…"),
        ("#12: count rows", "#12: count rows"),
        *((text, "") for text in ("", "Dispatcher-Run: 1", "Co-authored-by: X", "fixup! Other", "# Title")),
    ],
)
def test_a_subject_is_one_short_line_that_git_takes_for_nothing_else(text, subject):
    assert clean_subject(text) == subject


@pytest.mark.parametrize(
    ("pattern", "subjects", "expected"),
    [
        (None, ["", "Any"], "Any"),
        (CONVENTIONAL, ["Bad", "fix: good"], "fix: good"),
        (CONVENTIONAL, ["Add paging."], "feat: add paging"),
        (CONVENTIONAL, ["feat: Page the API"], "feat: page the API"),
        (CONVENTIONAL, ["Tidy " + "word " * 30], "chore: tidy" + " word" * 7 + "…"),
        ("^(fix|feat)", ["Fix it"], "fix: fix it"),
        ("^[a-z ]+$", ["Fix it"], "fix it"),
        ("^(fix|feat)", ["Tidy up"], "fix: tidy up"),
        (r"^\[A-\d+\]", ["Tidy up"], None),
    ],
)
def test_a_subject_is_reworded_only_as_far_as_the_pattern_needs(pattern, subjects, expected):
    assert fitted(pattern, *subjects) == expected


@pytest.mark.parametrize(
    ("summary", "body"),
    [
        ("Round the totals. No test was wrong.", "Round the totals. No test was wrong."),
        ("You said: this is SLOPPY work. Round the totals.", "Round the totals."),
        ('Round them. "Acme will walk" was the worry. Add a test.', "Round them. Add a test."),
        ("Round them.\n\n> Acme will walk\n\nAdd a test.", "Round them.\n\nAdd a test."),
        ("- Round them\n- Or they walk away if the\n  totals are wrong\n- Test", "- Round them\n- Test"),
        (
            "Round them.\n**Reply:** I disagree,\nsince so.\n\nTest.\nLesson: Be quick.",
            "Round them.\n\nTest.",
        ),
        ("Reply: Done.", ""),
    ],
)
def test_a_body_has_no_reply_and_no_sentence_that_quotes_a_note(summary, body):
    assert commit_body(summary, NOTES) == body


def test_long_lines_are_wrapped_and_a_url_stays_whole():
    url = "https://example.com/" + "x" * 100
    lines = commit_body(f"- {'word ' * 20}{url} {'y' * 100}", []).splitlines()
    assert f"  {url}" in lines and all(len(line) <= 74 for line in lines if url not in line)


@pytest.mark.parametrize(
    "line",
    [
        "Signed-off-by: Ann <a@example.org>",
        "co-authored-by : Ann",
        "Dispatcher-Item: 2",
        "# --- >8 ---",
        "---",
    ],
)
def test_only_a_line_that_git_would_act_on_is_indented(line):
    assert inert(f"Fix it.\nNote: it is slow.\n\x00{line}") == f"Fix it.\nNote: it is slow.\n    {line}"
