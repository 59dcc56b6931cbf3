"""How the number of git processes grows with the inbox, in the situations that a month of nights leaves."""

import os
import shutil

import pytest

from tests.support.app import commit
from tests.support.clarifying import agents, capture
from tests.support.results import (
    CHANGELOG,
    Work,
    add_results,
    changelog,
    git_processes,
    import_commits,
    with_line,
)

COUNT = 40


@pytest.fixture(autouse=True)
def _project(app):
    commit(app.repo, {CHANGELOG: changelog(), "Makefile": "test:\n\ttrue\n"})
    app.project["gate"] = "make test"


def entries(app, count=COUNT):
    """Edits of the changelog as main has it now. Every other one is at the top, and those conflict."""
    text = (app.repo / CHANGELOG).read_text()
    return [{CHANGELOG: with_line(text, n % 2 * 5 * n, f"{n} of {len(text)}")} for n in range(count)]


def move_base(app, commits=5):
    for _ in range(commits):
        text = (app.repo / CHANGELOG).read_text()
        commit(app.repo, {CHANGELOG: with_line(text, 600, f"Someone else's {len(text)}")})


def plain(app, count=COUNT):
    return add_results(app, [Work(files) for files in entries(app, count)])


def union(app):
    commit(app.repo, {".gitattributes": f"{CHANGELOG} merge=union\n"})
    plain(app)


def changed_tests(app):
    add_results(app, [Work({**each, f"tests/{n}.py": "assert 1\n"}) for n, each in enumerate(entries(app))])


def several_bases(app):
    for _ in range(8):
        plain(app, COUNT // 8)
        move_base(app, 1)


def stacked(app):
    lower = plain(app, COUNT // 2)
    edits = (with_line(app.read(r.commit, CHANGELOG) + "\n", 300, f"On {r.item_id}") for r in lower)
    add_results(app, [Work({CHANGELOG: edit}, on=r) for r, edit in zip(lower, edits, strict=True)])


def stacked_on_merged_results(app):
    lower = add_results(app, [Work({f"lower/{n}": f"{n}\n"}) for n in range(COUNT)])
    add_results(app, [Work(files, on=r) for r, files in zip(lower, entries(app), strict=True)])
    app.git("merge", "--quiet", "--no-edit", *(result.commit for result in lower))
    app.cli("review")
    delete_cache(app)


def last_green_trees(app):
    greens = ({**files, f"tests/{n}.py": "assert 1\n"} for n, files in enumerate(entries(app)))
    add_results(app, [Work({**files, "broken": "\n"}, green=files) for files in greens])


def changed_branches(app):
    fixes = [
        (f"refs/heads/dispatch/{r.item_id}-change", "Fix", [r.commit], {f"fix/{r.item_id}": "\n"})
        for r in plain(app)
    ]
    import_commits(app.repo, fixes)


def rewritten_base(app):
    plain(app)
    app.git("commit", "--quiet", "--amend", "--message", "Reworded")


def delete_cache(app):
    (app.state / "mirrors/quiz.git/inbox-cache").unlink()


@pytest.mark.parametrize(
    "arrange",
    [
        plain,
        union,
        changed_tests,
        several_bases,
        stacked,
        stacked_on_merged_results,
        last_green_trees,
        changed_branches,
        rewritten_base,
    ],
)
def test_a_look_takes_at_most_five_processes_a_result_and_a_second_look_none(app, arrange):
    arrange(app)
    move_base(app)
    rows, first = git_processes(app, "review")
    again, second = git_processes(app, "review")
    move_base(app)
    _, after_move = git_processes(app, "review")

    assert len(rows) == COUNT and again == rows
    assert any(row["conflicts"]["items"] for row in rows) is (arrange is not union)
    assert max(first, after_move) <= 5 * COUNT
    assert second <= 12


def test_one_item_takes_as_many_processes_among_300_results_as_among_10(app):
    def look():
        move_base(app)
        app.cli("review", "2")  # this fetches, which takes more processes for many branches
        delete_cache(app)
        return git_processes(app, "review", "1")

    plain(app, 10)
    _, among_few = look()
    plain(app, 290)
    shown, among_many = look()

    assert among_many <= among_few + 1  # the attributes of the second base are compared
    assert len(shown["conflicts"]["items"]) == 149
    (row,) = (row for row in app.json("review") if row["id"] == "1")
    assert row == {key: shown[key] for key in row}
    assert max(map(len, app.cli("review").stdout.splitlines())) < 120


def test_proposals_take_no_more_processes_at_a_second_look_than_one_does(app):
    agents(app)
    counts = []
    for _ in range(2):
        app.cli("clarify", capture(app))
        rows = app.json("review")
        again, processes = git_processes(app, "review")
        counts.append(processes)

    assert again == rows and [row["group"] for row in rows] == ["proposal"] * 2
    assert counts[0] == counts[1]


def test_a_git_that_cannot_merge_in_a_batch_gives_the_same_answers(app):
    plain(app, 4)
    commit(app.repo, {CHANGELOG: with_line(changelog(), 0, "Someone else")})
    expected = app.json("review")
    delete_cache(app)
    refuse = f'case "$*" in *merge-tree*--stdin*) touch {app.root}/refused; echo usage >&2; exit 129; esac'
    (wrapper := app.root / "bin/git").parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\n{refuse}\nexec {shutil.which("git")} "$@"\n')
    wrapper.chmod(0o755)
    app.env["PATH"] = f"{wrapper.parent}{os.pathsep}{os.environ['PATH']}"

    assert app.json("review") == expected
    assert (app.root / "refused").exists() and any(row["conflicts"]["base"] for row in expected)
