"""The command in a comment, and what its readers see of it."""

import pytest

from dispatcher.forges.comment_text import has_revise_command, visible_text


@pytest.mark.parametrize(
    "text",
    [
        "/revise",
        " /Revise: the name",
        "Nearly.\r\n/revise\r\n",
        "> Why?\n/revise that",
        "- one\n- two\n/revise",
        "```\n/revise\n```\n/revise",
    ],
)
def test_the_command_counts_at_the_start_of_any_line(text):
    assert has_revise_command(text)


@pytest.mark.parametrize(
    "text",
    [
        "LGTM",
        "You could type /revise",
        "`/revise` starts one",
        "> /revise",
        "```suggestion\r\n/revise\r\n```",
        "~~~\n/revise",
        "````\n```\n/revise\n```\n````",
        "- Type:\n  ```\n  /revise\n  ```",
        "Type:\n\n    /revise",
        "<!--\n/revise\n-->",
        "/revised",
        "/revise/index.html is gone",
        "/revise.py is gone",
    ],
)
def test_a_command_that_is_only_mentioned_does_not_count(text):
    assert not has_revise_command(text)


@pytest.mark.parametrize(
    "hidden",
    [
        "<!-- secret -->",
        "\n\n<!--\nsecret\n-->",
        "\n\n[//]: # (secret)",
        "![secret](a.png)",
        '[](a "secret")',
    ],
)
def test_what_a_page_hides_is_left_out(hidden):
    assert visible_text(f"Use `a<b`\nhere.{hidden}") == "Use `a<b`\nhere."


def test_code_is_kept_without_the_hidden_words_after_its_fence():
    text = "```py secret\nx\n```\n```suggestion\ny\n```"
    assert visible_text(text) == "```\nx\n```\n\n```suggestion\ny\n```"
