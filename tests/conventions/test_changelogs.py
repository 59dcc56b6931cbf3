"""Entries that several results add to one changelog, from the inbox to the base."""

import pytest

from tests.support.app import commit
from tests.support.results import Work, add_results

OLD = "# Changelog\n\n## 1.0\n\n- First.\n"


def with_entries(*entries):
    return OLD.replace("## 1.0", "\n".join(["## Unreleased\n\n### Fixed\n", *entries, "\n## 1.0"]))


def conflicts(app):
    return [row["conflicts"] for row in app.json("review")]


@pytest.fixture(autouse=True)
def _green(app):
    app.project["gate"] = "true"


@pytest.mark.parametrize(("merge", "newline"), [("merge", "\n"), ("squash", "\r\n")])
def test_the_inbox_sees_no_conflict_and_every_entry_lands_under_one_heading(app, merge, newline):
    app.project["merge"] = merge
    commit(app.repo, {"CHANGELOG.md": OLD.replace("\n", newline)})
    app.night(
        *(
            f"printf {with_entries(f'- {name}.').replace(chr(10), newline)!r} > CHANGELOG.md; finish done x"
            for name in "ABC"
        )
    )
    assert conflicts(app) == [{"base": [], "items": []}] * 3
    app.cli("accept", "1")
    assert conflicts(app) == [{"base": [], "items": []}] * 2

    app.cli("accept", "2", "3")

    expected = with_entries("- A.", "- B.", "- C.").replace("\n", newline)
    assert (app.repo / "CHANGELOG.md").read_bytes().decode() == expected
    assert app.json("review") == []


def test_two_results_may_both_begin_the_changelog(app):
    add_results(app, [Work({"docs/changes.rst": f"Changes\n=======\n\n* {name}\n"}) for name in "AB"])
    assert conflicts(app) == [{"base": [], "items": []}] * 2
    app.cli("accept", "1", "2")
    assert app.read("main", "docs/changes.rst") == "Changes\n=======\n\n* A\n* B"


@pytest.mark.parametrize(
    ("path", "attributes"), [("TODO.md", ""), ("CHANGELOG.md", "CHANGELOG.md merge=binary\n")]
)
def test_no_other_file_is_merged_so_nor_one_that_has_a_driver(app, path, attributes):
    commit(app.repo, {path: OLD, ".gitattributes": attributes})
    add_results(app, [Work({path: with_entries(f"- {name}.")}) for name in "AB"])
    assert [each["items"] for each in conflicts(app)] == [["2"], ["1"]]
    app.cli("accept", "1")
    assert conflicts(app) == [{"base": [path], "items": []}]


def test_a_conflict_in_another_file_remains(app):
    commit(app.repo, {"CHANGELOG.md": OLD})
    add_results(app, [Work({"CHANGELOG.md": with_entries(f"- {n}."), "answer.txt": n}) for n in "AB"])
    app.cli("accept", "1")
    assert conflicts(app) == [{"base": ["answer.txt"], "items": []}]
