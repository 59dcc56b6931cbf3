import pytest

from dispatcher.domain.changelog import Section, is_changelog
from dispatcher.domain.changelog_merge import can_merge, merged_text

KEPT = "# Changelog\n\n## [Unreleased]\n\n{}## [1.0]\n\n### Fixed\n\n- Old.\n\n[1.0]: https://example.com\n"
REST = "=======\nChanges\n=======\n\n{}1.0\n---\n\n-   Old.\n"
NEXT = "Version 1.1\n-----------\n\nUnreleased\n\n"
FLAT = "Next\n====\n\n{}  * Old\n    - nested\n"
# Each is a file with a place for new text, then ours, theirs, and what comes of the two.
MERGED = {
    "a heading that both add": (
        KEPT,
        "### Fixed\n\n- A\n\n",
        "### Fixed\n\n- B\n\n",
        "### Fixed\n\n- A\n- B\n\n",
    ),
    "different headings": (
        KEPT,
        "### Fixed\n\n- A\n\n",
        "### Added\n\n- B\n\n### Fixed\n\n- C\n\n",
        "### Added\n\n- B\n\n### Fixed\n\n- A\n- C\n\n",
    ),
    "the same entry": (KEPT, "- A\n- B\n\n", "- B\n- C\n\n", "- A\n- B\n- C\n\n"),
    "lines that entries share": (KEPT, "- A\n  (#1)\n\n", "- B\n  (#1)\n\n", "- A\n  (#1)\n- B\n  (#1)\n\n"),
    "a comment in code": (KEPT, "- A\n```\n# x\n```\n\n", "- B\n\n", "- A\n```\n# x\n```\n- B\n\n"),
    "a release below": (KEPT, "## [1.1]\n\n- A\n\n", "- B\n\n", "- B\n\n## [1.1]\n\n- A\n\n"),
    "bold headings": (KEPT, "**Bugs**\n- A\n\n", "**Bugs**\n- B\n\n", "**Bugs**\n- A\n- B\n\n"),
    "reST": (REST, f"{NEXT}-   A\n\n", f"{NEXT}-   B\n    b\n\n", f"{NEXT}-   A\n-   B\n    b\n\n"),
    "indented entries": (FLAT, "  * A\n", "  * B\n    - nested\n", "  * A\n  * B\n    - nested\n"),
    "a loose list": ("{}- X\n\n- Y\n", "- A\n\n", "- B\n\n", "- A\n\n- B\n\n"),
}
CONFLICTS = {
    "an entry that both edit": ("- A\n", "- A1\n", "- A2\n"),
    "an edit beside a new entry": ("- A\n", "- A1\n", "- A\n- B\n"),
    "a removal": ("- A\n- B\n", "- B\n", "- A\n- C\n- B\n"),
    "a renamed heading": ("## Next\n- A\n", "## 1.1\n- A\n", "## Next\n- A\n- B\n"),
    "a release": ("## Next\n- A\n", "## Next\n## 1.1\n- A\n", "## Next\n- B\n- A\n"),
    "two versions": ("## 1.0\n", "## 1.1\n- A\n## 1.0\n", "## 2.0\n- B\n## 1.0\n"),
    "versions with no markup": ("1.0\n- X\n", "1.1\n- A\n\n1.0\n- X\n", "1.2\n- B\n\n1.0\n- X\n"),
    "prose": ("# Log\n", "# Log\nOne.\n", "# Log\nTwo.\n"),
    "other line ends": ("- A\n", "- A\r\n", "- A\n- B\n"),
}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("case", MERGED)
def test_both_sides_entries_stay_under_their_headings(case, newline):
    form, *parts = MERGED[case]
    *sides, expected = (form.format(part).replace("\n", newline) for part in ("", *parts))
    sections = list(map(Section.parse, sides))
    assert can_merge(*sections)
    assert merged_text(*sections) == expected


@pytest.mark.parametrize("case", CONFLICTS)
def test_what_takes_judgement_is_a_conflict(case):
    old, ours, theirs = map(Section.parse, CONFLICTS[case])
    assert not can_merge(old, ours, theirs) and not can_merge(old, theirs, ours)


def test_an_edit_in_another_section_is_kept():
    old = KEPT.format("")
    sides = old, KEPT.format("- A\n\n"), KEPT.format("- B\n\n").replace("Old", "Older")
    assert merged_text(*map(Section.parse, sides)) == KEPT.format("- A\n- B\n\n").replace("Old", "Older")


def test_a_changelog_is_known_by_its_name():
    names = ["CHANGELOG.md", "api/Changes.rst", "History.md", "NEWS", "RELEASE-NOTES.txt"]
    assert (
        list(filter(is_changelog, [*names, "history.py", "bin/news", "changes.json", "README.md"])) == names
    )
