import pytest

from dispatcher.domain.pull_request_template import filled, has_headings, split_answers, with_summary

TEMPLATE = """<!--
## Hidden
-->
## 📝 What does this do?

Fixes #123

**How was it tested?**

Checklist
---------
- [x] I have read the guide
"""


def test_an_engine_that_ignores_the_template_has_its_summary_placed_and_nothing_ticked():
    summary, answers = split_answers("Count rows.\n## Hidden\nMore.", TEMPLATE)
    text = filled(TEMPLATE, with_summary(TEMPLATE, answers, summary))
    assert "Fixes #\n\n```\nCount rows.\n## Hidden\nMore.\n```\n\n**How" in text
    assert text.endswith("- [ ] I have read the guide")


@pytest.mark.parametrize("opening", ["Count rows.", "# What does this do\n<!-- Say -->\nCount rows."])
def test_answers_leave_the_summary_and_a_lesson_stays_in_it(opening):
    text = (
        f"{opening}\n\n### how was it tested\nBy hand.\n## Checklist\n- [x] I have read it\nLesson: Be quick."
    )
    summary, answers = split_answers(text, TEMPLATE)
    assert summary == "Count rows.\nLesson: Be quick."
    assert answers["how was it tested"] == "By hand." and "checklist" not in answers


def test_an_answer_cannot_end_its_block_of_code():
    assert filled("# Notes", {"notes": "```\n@everyone"}) == "# Notes\n\n``````\n```\n@everyone\n``````"


def test_a_template_with_no_heading_is_kept_and_the_summary_stays_with_the_evidence():
    assert with_summary("<!-- Thanks -->", {}, "Count rows.") == {}
    assert filled("<!-- Thanks -->", {}) == "<!-- Thanks -->"


def test_a_template_of_only_boxes_and_comments_has_no_heading_to_answer():
    assert has_headings("## Testing\n") and not has_headings("<!--\n## Hint\n-->\n- [ ] I agree\n")
