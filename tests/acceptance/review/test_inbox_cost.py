"""How many git processes the inbox starts. tests/large_inbox has the harder cases."""

from tests.support.app import commit
from tests.support.results import CHANGELOG, Work, add_results, changelog, git_processes, with_line


def test_results_that_share_a_changelog_take_at_most_five_git_processes_each(app):
    commit(app.repo, {CHANGELOG: changelog()})
    positions = [0, 0, 0, *range(10, 180, 10)]
    add_results(app, [Work({CHANGELOG: with_line(changelog(), at, n)}) for n, at in enumerate(positions)])
    commit(app.repo, {CHANGELOG: with_line(changelog(), 10, "Someone else's")})

    rows, first = git_processes(app, "review")
    again, second = git_processes(app, "review")

    assert [row["conflicts"]["items"] for row in rows[:4]] == [["2", "3"], ["1", "3"], ["1", "2"], []]
    assert [row["id"] for row in rows if row["conflicts"]["base"]] == ["4"]
    assert again == rows
    assert first <= 5 * len(rows) and second < len(rows)
