"""Which changes a set of edits accounts for, and which changes of a base some work undoes."""

from dataclasses import replace

import pytest

from dispatcher.config import Project
from dispatcher.domain.evidence import Criterion
from dispatcher.domain.finding import sentences
from dispatcher.domain.plan import RunPlan
from dispatcher.repository import merges
from dispatcher.repository.mirror import Mirror
from dispatcher.repository.unexplained_changes import unexplained_paths
from dispatcher.system.state_dir import StateDir
from dispatcher.verifier.undone_changes import undone_changes
from tests.support.app import git, repository
from tests.support.results import import_commits

TEXT = "".join(f"line {number}\n" for number in range(20))
FIRST = {"file": TEXT, "logo": "\0old", "empty": ""}


def edited(*numbers):
    return "".join(f"{'new' if n in numbers else 'line'} {n}\n" for n in range(20))


@pytest.fixture
def history(tmp_path):
    """Given the index of a parent and the changed files for each commit, return a mirror and the commits."""

    def make(*commits, first=FIRST):
        repo = repository(tmp_path / "repo", {"readme": ""})
        steps = [([], first), *(([parent], files) for parent, files in commits)]
        ids = import_commits(repo, [(f"refs/heads/c{n}", "Edit", *step) for n, step in enumerate(steps)])
        state_dir = StateDir(tmp_path / "state")
        state_dir.create()
        mirror = Mirror(state_dir, "quiz", Project(repo=str(repo)))
        mirror.fetch(lambda: False)
        return mirror, *ids

    return make


MOVED = TEXT.replace("line 2\n", "") + "line 2\n"
CLEAN_MERGES = {
    "other lines": ({"file": edited(1)}, {"file": edited(15)}),
    "partly the same": ({"file": edited(1)}, {"file": edited(1, 15)}),
    "half of a move is the same": ({"file": TEXT.replace("line 2\n", "")}, {"file": MOVED}),
    "the base renames": ({"file": None, "moved": edited(1)}, {"file": edited(15)}),
    "the work renames": ({"file": edited(1)}, {"file": None, "moved": edited(15)}),
    "the base renames a binary file": ({"logo": None, "icon": "\0old"}, {"logo": "\0new"}),
    "the work renames a binary file": ({"logo": "\0new"}, {"logo": None, "icon": "\0old"}),
    "the work sets a mode": ({"file": edited(1)}, {"file": ("100755", TEXT)}),
    "the base sets a mode": ({"file": ("100755", TEXT)}, {"file": edited(15)}),
    "the base sets a binary file's mode": ({"logo": ("100755", "\0old")}, {"logo": "\0new"}),
    "the work renames what the base sets a mode of": ({"file": ("100755", TEXT)}, {"file": None, "to": TEXT}),
    "the work renames, and edits as the base does": ({"file": edited(1)}, {"file": None, "to": edited(1)}),
    "a union merge": (
        {".gitattributes": "file merge=union\n", "file": edited(1, 2)},
        {"file": TEXT.replace("line 1\n", "own\n")},
    ),
}


@pytest.mark.parametrize("case", CLEAN_MERGES)
def test_an_edit_accounts_for_its_own_merge(history, case):
    mirror, first, base, work = history(*((0, files) for files in CLEAN_MERGES[case]))
    merge = merges.merge(mirror, base, work)
    assert merge.is_clean and mirror.changes(base, merge.tree)
    assert unexplained_paths(mirror, base, merge.tree, [(first, work)]) == []


PARTS = {
    "a binary file is renamed and replaced": ({"logo": None, "icon": "\0old"}, {"logo": "\0new"}),
    "a file is renamed and grows a lot": ({"file": None, "to": TEXT}, {"file": TEXT + "+\n" * 200}),
}


@pytest.mark.parametrize("case", PARTS)
def test_two_edits_account_for_their_merge_with_each_other(history, case):
    mirror, first, one, other = history(*((0, files) for files in PARTS[case]))
    merge = merges.merge(mirror, one, other)
    assert merge.is_clean
    assert unexplained_paths(mirror, first, merge.tree, [(first, one), (first, other)]) == []


@pytest.mark.parametrize("value", ["true", "yes"])
def test_a_new_file_may_follow_its_folder_if_the_maintainers_git_moves_it(history, tmp_path, value):
    steps = (0, {"a/file": None, "b/file": TEXT, "empty": None}), (0, {"a/new": "new\n"})
    mirror, first, base, work = history(*steps, first={"a/file": TEXT, "empty": ""})
    git(tmp_path / "repo", "config", "merge.directoryRenames", value)
    mirror = Mirror(StateDir(tmp_path / "state"), "quiz", mirror.project)
    merge = merges.merge(mirror, base, work)
    assert merge.is_clean and unexplained_paths(mirror, base, merge.tree, [(first, work)]) == []
    assert "empty" in unexplained_paths(mirror, base, work, [(first, work)])


LOSSES = {
    "a new file": ({"new": "new\n"}, {}, ["new"]),
    "a new empty file": ({"new": ""}, {}, ["new"]),
    "a deletion": ({"empty": None}, {}, ["empty"]),
    "a line of an edited file": ({"file": edited(1)}, {}, ["file"]),
    "a deleted line of an edited file": ({"file": TEXT.replace("line 2\n", "")}, {}, ["file"]),
    "the mode of an edited file": ({"file": ("100755", TEXT)}, {}, ["file"]),
    "an edited binary file": ({"logo": "\0theirs"}, {"logo": "\0ours"}, ["logo"]),
    "a line of a renamed file": ({"file": edited(1)}, {"file": None, "to": TEXT}, ["to"]),
    "a renamed binary file": ({"logo": "\0theirs"}, {"logo": None, "icon": "\0old"}, ["logo"]),
    "a rename": ({"logo": None, "icon": "\0old"}, {}, ["icon", "logo"]),
}


@pytest.mark.parametrize("case", LOSSES)
def test_an_edit_does_not_account_for_losing_a_change_of_the_base(history, case):
    theirs, ours, paths = LOSSES[case]
    mirror, first, base, work = history((0, theirs), (0, {"file": edited(15)} | ours))
    assert unexplained_paths(mirror, base, work, [(first, work)]) == paths


RESOLUTIONS = {
    "both lines": ("a\n", "a\ntheirs\n", "a\ntheirs\nours\n", None),
    "both lines, the other way round": ("a\n", "a\ntheirs\n", "a\nours\ntheirs\n", None),
    "both changes to one line": ("f(a)\n", "f(a, b)\n", "g(a, b)\n", None),
    "their line is moved": (TEXT, f"theirs\n{TEXT}", f"{TEXT}theirs\n", None),
    "their line is indented": ("a\n", "a\nb()\n", "a\nif c:\n  b()\n", None),
    "new code where they deleted": ("a\ndef f():\n  return 1\n", "a\n", "a\ndef g():\n  return 2\n", None),
    "they only reformatted": ("f( a )\n", "f(a)\n", "g(a)\n", None),
    "their line": ("a\n", "a\ntheirs\n", "a\nours\n", 'removes text of "theirs"'),
    "their argument": ("f(a)\n", "f(a, b)\n", "g(a)\n", 'removes text of "f(a, b)"'),
    "their value": ("n = 1\n", "n = 2\n", "n = 3\n", 'removes text of "n = 2"'),
    "their order": ("f(a, b)\n", "f(b, a)\n", "g(a, b)\n", 'removes text of "f(b, a)"'),
    "an argument that they removed": ("f(a, b)\n", "f(a)\n", "g(a, b)\n", 'brings back text of "f(a, b)"'),
    "lines that they removed": (
        "a\nb\nc\nd\n",
        "a\n",
        "a\nb\nC\nd\n",
        'brings back text of "b" and 1 more line',
    ),
    "one hunk of two": (
        TEXT,
        edited(1, 15),
        edited(1),
        'removes text of "new 15", and brings back text of "line 15"',
    ),
    "their deletion, a line further on": (
        "a\nb\nc\nd\n",
        "a\nc\nd\n",
        "a\nc\nb\nd\n",
        'brings back text of "b"',
    ),
    "their indentation": ("a:\n  f(c)\n", "a:\nf(c)\n", "a:\n  g(c)\n", 'removes text of "f(c)"'),
    "their indentation is kept": ("a:\n  f(c)\n", "a:\nf(c)\n", "a:\ng(c)\n", None),
    "their new file": (None, "new\n", None, "deletes the file"),
    "their new file's line": (None, "a\nb\n", "a\n", 'removes text of "b"'),
    "their deletion": ("a\n", None, "a\nours\n", "brings back the file"),
    "their binary file": ("\0old", "\0theirs", "\0ours", "replaces the file"),
    "their mode": ("a\n", ("100755", "a\n"), "a\nours\n", "restores the file's earlier mode"),
}


def plan_on(base):
    return RunPlan("run", "1", "Title", 1, "quiz", "lane", "main", base, Criterion(None, (), 1, (), ()))


@pytest.mark.parametrize("case", RESOLUTIONS)
def test_a_resolution_is_warned_of_only_if_it_undoes_a_change_of_the_base(history, case):
    old, theirs, resolved, what = RESOLUTIONS[case]
    mirror, first, base, work = history((0, {"f": theirs}), (1, {"f": resolved}), first={"f": old, "g": ""})
    warnings = sentences(undone_changes(mirror, plan_on(base), work, [plan_on(first)]))
    assert warnings == ([f"It undoes a change of main in f: it {what}."] if what else [])


def test_work_on_a_file_that_the_base_has_renamed_undoes_nothing(history):
    mirror, first, base, work = history((0, {"file": None, "moved": TEXT}), (1, {"moved": edited(3)}))
    assert sentences(undone_changes(mirror, plan_on(base), work, [plan_on(first)])) == []


KEPT_SIDES = {
    "an edit of a line that they deleted": ("a\ndebug = False\n", 'brings back text of "debug = True"'),
    "a line beside one that they deleted": ("a\nsize = 1\n", None),
    "the same deletion, and an edit beside it": ("b\n", None),
}


@pytest.mark.parametrize("case", KEPT_SIDES)
def test_keeping_the_earlier_work_is_warned_of_only_if_that_undoes_a_deletion(history, case):
    kept, what = KEPT_SIDES[case]
    steps = (0, {"f": "a\n"}), (0, {"f": kept}), (1, {"f": kept})
    mirror, first, base, earlier, work = history(*steps, first={"f": "a\ndebug = True\n"})
    warnings = sentences(
        undone_changes(mirror, replace(plan_on(base), continues=earlier), work, [plan_on(first)])
    )
    assert warnings == ([f"It undoes a change of main in f: it {what}."] if what else [])
