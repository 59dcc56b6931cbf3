from dispatcher.repository.local_repository import repository_around
from tests.support.app import git, repository


def test_recent_subjects_are_those_that_people_wrote_on_a_local_or_a_remote_branch(tmp_path):
    repo = tmp_path / "repo"
    repository(repo, {"a": "1"})
    git(repo, "commit", "--amend", "-m", "fix: first")
    git(repo, "commit", "--allow-empty", "-m", "Bump x", "--author", "dependabot[bot] <bot@example.com>")
    git(repo, "commit", "--allow-empty", "-m", "A title\n\nDispatcher-Run: 1")
    git(repo, "commit", "--allow-empty", "-m", "fix: second", "--author", "Abbot <abbot@example.com>")
    git(repo, "update-ref", "refs/remotes/origin/next", "HEAD~1")
    local = repository_around(repo)
    assert local.recent_subjects("main") == ["fix: second", "fix: first"]
    assert local.recent_subjects("next") == ["fix: first"]
    assert local.recent_subjects("missing") == []
