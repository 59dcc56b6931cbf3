"""What the inbox stores is never stale, and never needed."""

import json

import pytest

from dispatcher.repository.answer_cache import AnswerCache
from tests.support.app import commit, git
from tests.support.results import CHANGELOG, Work, add_results, changelog, git_processes, with_line


@pytest.fixture
def cache(app):
    """The cache after one look at two results that conflict."""
    commit(app.repo, {CHANGELOG: changelog()})
    add_results(app, [Work({CHANGELOG: with_line(changelog(), 0, n), "spec.txt": ""}) for n in range(2)])
    assert conflicts(app) == [["2"], ["1"]]
    return app.state / "mirrors/quiz.git/inbox-cache"


def conflicts(app):
    return [row["conflicts"]["items"] for row in app.json("review")]


@pytest.mark.usefixtures("cache")
def test_the_maintainers_attributes_and_drivers_count_at_once(app):
    attributes = app.repo / ".git/info/attributes"
    attributes.write_text(f"{CHANGELOG} merge=union\n")
    assert conflicts(app) == [[], []]
    attributes.write_text(f"{CHANGELOG} merge=notes\n")
    assert conflicts(app) == [["2"], ["1"]]

    (script := app.repo / "merge.sh").write_text("exit 0\n")
    app.git("config", "merge.notes.driver", "sh ./merge.sh")
    assert conflicts(app) == [[], []]
    script.write_text("exit 1\n")
    assert conflicts(app) == [["2"], ["1"]]


@pytest.mark.usefixtures("cache")
def test_the_projects_settings_count_at_once(app):
    assert app.json("review", "1")["warnings"] == []
    app.project["tests"] = ["spec.txt"]
    assert "was not cross-checked" in app.json("review", "1")["warnings"][0]


@pytest.mark.usefixtures("cache")
def test_a_changed_branch_and_a_new_result_are_compared_with_the_others(app):
    app.git("checkout", "--quiet", "dispatch/1-change")
    commit(app.repo, {CHANGELOG: with_line(changelog(), 50, "Lower down")})
    app.git("checkout", "--quiet", "main")
    add_results(app, [Work({CHANGELOG: with_line(changelog(), 50, "Here too")})])

    assert app.json("review", "3")["conflicts"]["items"] == ["1"]
    assert {row["id"]: row["conflicts"]["items"] for row in app.json("review")} == {
        "1": ["3"],
        "2": [],
        "3": ["1"],
    }


@pytest.mark.usefixtures("cache")
def test_one_item_does_not_conflict_with_another_that_was_merged_by_hand(app):
    app.git("merge", "--quiet", "dispatch/2-change")
    assert app.json("review", "1")["conflicts"] == {"base": [CHANGELOG], "items": []}


@pytest.mark.usefixtures("cache")
def test_work_that_has_been_pruned_is_not_shown_from_the_cache(app):
    app.git("branch", "--delete", "--force", "dispatch/1-change")
    assert conflicts(app) == [["2"], ["1"]]
    git(app.state / "mirrors/quiz.git", "gc", "--quiet", "--prune=now")
    assert [(row["id"], row["group"]) for row in app.json("review")] == [("2", "verified"), ("1", "failed")]


@pytest.mark.parametrize(
    "damage",
    [
        lambda file: file.write_bytes(b""),
        lambda file: file.write_bytes(file.read_bytes()[:-9]),
        lambda file: file.write_bytes(file.read_bytes().replace(b'".x"', b'".."')),
        lambda file: (file.unlink(), file.mkdir()),
    ],
    ids=["empty", "cut short", "another answer", "neither readable nor writable"],
)
def test_a_damaged_cache_changes_no_answer(app, cache, damage):
    intact = cache.read_bytes()
    damage(cache)
    assert cache.is_dir() or cache.read_bytes() != intact
    assert conflicts(app) == [["2"], ["1"]]


def test_several_looks_at_once_agree_and_leave_a_usable_cache(app, cache):
    expected, processes = git_processes(app, "review")
    cache.unlink()
    looks = [app.start("review", "--json") for _ in range(3)]
    assert [json.loads(app.wait(look).stdout) for look in looks] == [expected] * 3
    assert git_processes(app, "review") == (expected, processes)


def test_answers_that_are_no_longer_asked_for_make_room_for_new_ones(tmp_path):
    sizes = []
    for look in range(10, 20):
        cache = AnswerCache()
        cache.load(tmp_path, "")
        assert cache.answer("kept", "always asked", lambda look=look: look) == 10
        cache.answers("new", [(look, n) for n in range(1000)], lambda unknown: dict.fromkeys(unknown, 0))
        cache.save(tmp_path, "")
        sizes.append((tmp_path / "inbox-cache").stat().st_size)
    assert sizes[0] < sizes[5] == sizes[-1]
