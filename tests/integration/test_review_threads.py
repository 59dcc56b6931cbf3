"""What a thread's reply says of the commented lines, from real commits."""

import pytest

from dispatcher.config import Project
from dispatcher.domain.feedback import Feedback, FeedbackKind
from dispatcher.repository.mirror import Mirror
from dispatcher.system.state_dir import StateDir
from dispatcher.worker.review_threads import difference_at
from tests.support.app import commit, git, repository

# Each file starts as the lines a to e, and the comment is on b and c.
CASES = {
    "same": ("abcde", "none"),
    "first edited": ("aXcde", "lines"),
    "last removed": ("abde", "lines"),
    "added within": ("abXcde", "lines"),
    "added before and after": ("aXbcXde", "other_lines"),
    "neighbours edited": ("XbcXe", "other_lines"),
    "binary": ("a\0", "file"),
}


def lines(letters):
    return "".join(f"{letter}\n" for letter in letters)


@pytest.fixture
def compare(tmp_path):
    repo = repository(tmp_path / "repo", dict.fromkeys([*CASES, "gone"], lines("abcde")))
    old = git(repo, "rev-parse", "HEAD")
    git(repo, "rm", "--quiet", "gone")
    new = commit(repo, {name: lines(letters) for name, (letters, _) in CASES.items()})
    (state := StateDir(tmp_path / "state")).create()
    (mirror := Mirror(state, "project", Project(repo=str(repo), gate="true"))).fetch(lambda: False)

    def compare(path, **fields):
        place = {"path": path, "start_line": 2, "line": 3, "commit": old} | fields
        return difference_at(mirror, new, Feedback(FeedbackKind.COMMENT, "", **place))

    return compare


def test_lines_count_as_changed_only_if_an_edit_is_among_them(compare):
    assert {name: compare(name) for name in CASES} == {name: case[1] for name, case in CASES.items()}


def test_no_more_is_said_than_can_be_known(compare):
    assert compare("gone") == "file_gone"
    assert compare("first edited", start_line=None, line=None) == "file"
    assert compare("first edited", commit="1" * 40) is None
