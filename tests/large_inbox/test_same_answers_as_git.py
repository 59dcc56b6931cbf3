"""What is worked out for many commits at once, against git asked about each. The histories are seeded."""

import itertools
import random
import subprocess

import pytest

from dispatcher.config import Project
from dispatcher.repository.absence import RunChange, surely_absent
from dispatcher.repository.base_history import Presence, presence
from dispatcher.repository.merge_prediction import conflicting_pairs
from dispatcher.repository.mirror import Mirror
from dispatcher.system.state_dir import StateDir
from tests.support.app import git, repository
from tests.support.results import import_commits

ODD = 'odd "näme"\n\t*'
PATHS = "log", "log", "log", "log", "union", "kept", "lock", "d/a", "d/e/b", ODD
NEW_PATHS = "new", "d/new", "d/e/new", "moved/a"
ATTRIBUTES = "union merge=union\nkept merge=ours\nlock -merge\n"
# Lines repeat, so that a diff can be lined up in several ways. Some look like the syntax of a patch.
LINES = "\n", "\n", "}\n", "    x\n", "a-b+c\n", "-- \n", "@@ -1 +1 @@\n", "\\ no\n", "cr\r\n", "one\rline\n"


def lines(chance, count):
    return [chance.choice([*LINES, *[f"{chance.randrange(30)}\n"] * 6]) for _ in range(count)]


def edited(chance, text):
    parts = [f"{line}\n" for line in text.split("\n")[:-1]]
    for _ in range(chance.choice([1, 1, 2, 3])):
        start = chance.choice([0, len(parts), *(chance.randint(0, len(parts)) for _ in range(6))])
        parts[start : start + chance.choice([0, 0, 1, 2])] = lines(chance, chance.choice([0, 1, 1, 2]))
    return "".join(parts) + chance.choices(["", "no newline", "\0\n"], [40, 2, 1])[0]


def some_change(chance, tree):
    """Return files for `import_commits`: mostly edits, and now and then anything else that git can merge."""
    path, new = chance.choice([path for path in PATHS if path in tree] or ["log"]), chance.choice(NEW_PATHS)
    text = tree.get(path, "")
    folder = [path for path in tree if path.startswith("d/")]
    changes = (
        (30, {path: edited(chance, text)}),
        (3, {new: "".join(lines(chance, chance.randrange(3)))}),
        (1, {path: None}),
        (1, {path: None, new: text}),
        (1, {path: None, new: edited(chance, text)}),
        (1, dict.fromkeys(folder) | {f"moved/{path[2:]}": tree[path] for path in folder}),
        (1, {path: None, f"{path}/inside": text}),
        (1, {chance.choice([path, new]): ("100755", text)}),
        (1, {path: ("120000", "target")}),
        (1, {".gitattributes": chance.choice(["", "* merge=union\n", "log merge=binary\n"])}),
    )
    weights, options = zip(*changes, strict=True)
    return chance.choices(options, weights)[0]


class History:
    """Commits to be imported, each with the text of its files."""

    def __init__(self, chance):
        self.chance = chance
        self.commits, self.trees = [], []
        files = {path: "".join(lines(chance, 20)) for path in dict.fromkeys(PATHS)}
        self.add([], files | {".gitattributes": ATTRIBUTES})

    def add(self, parents, files=None):
        tree = self.trees[parents[0]] if parents else {}
        if files is None:
            files = some_change(self.chance, tree)
            files = (some_change(self.chance, tree) if self.chance.random() < 0.4 else {}) | files
        self.commits.append((f"refs/heads/{len(self.commits)}", f"{len(self.commits)}", parents, files))
        texts = {path: file[1] if isinstance(file, tuple) else file for path, file in (tree | files).items()}
        self.trees.append({path: text for path, text in texts.items() if text is not None})
        return len(self.commits) - 1

    def mirror(self, repo):
        ids = import_commits(repo, self.commits)
        (state := StateDir(repo.parent / "state")).create()
        mirror = Mirror(state, "project", Project(repo=str(repo)))
        mirror.fetch(lambda: False)
        return mirror, ids


@pytest.fixture
def repo(tmp_path):
    repo = repository(tmp_path / "repo", {"unused": ""})
    git(repo, "config", "merge.ours.driver", "true")
    return repo


def test_pairs_conflict_exactly_where_git_merge_tree_says_so(repo, seed):
    history = History(chance := random.Random(seed))
    bases = [0, history.add([0]), history.add([1])]
    works = [history.add([chance.choice(bases)]) for _ in range(16)]
    works += [history.add([chance.choice(works)]) for _ in range(3)]  # stacked
    works += [history.add(*history.commits[chance.choice(works)][2:]) for _ in range(2)]  # the same again
    works += [history.add(parents) for parents in (works[:2], works[1::-1])]  # with two merge bases
    if seed % 4 == 1:
        works.append(history.add([], history.trees[works[0]]))  # unrelated
    if seed % 4 == 2:
        git(repo, "config", "merge.default", chance.choice(["union", "ours", "binary"]))
    mirror, ids = history.mirror(repo)
    pairs = list(itertools.combinations([ids[work] for work in works], 2))

    expected = set()
    for ours, its_pairs in itertools.groupby(pairs, lambda pair: pair[0]):
        git(repo, "checkout", "--quiet", "--force", ours)
        for pair in its_pairs:
            command = "git", "merge-tree", "--write-tree", "--allow-unrelated-histories", *pair
            if subprocess.run(command, cwd=repo, capture_output=True).returncode:
                expected.add(pair)

    assert conflicting_pairs(mirror, pairs) == expected


def test_a_change_is_ruled_out_only_if_trying_it_on_each_commit_finds_it_absent(repo, seed):
    history = History(chance := random.Random(seed))
    tip, works = 0, []
    for _ in range(6):
        works += [(tip, history.add([tip])) for _ in range(2)]
        _, work = chance.choice(works)
        files = history.commits[work][3]
        parents, files = chance.choice([([tip], None), ([tip], files), ([tip, work], files)])
        tip = history.add(parents, files)
    mirror, ids = history.mirror(repo)
    changes = [RunChange(ids[old], ids[new], ids[tip], "run") for old, new in works]

    absent = surely_absent(mirror, changes)

    assert {presence(mirror, *change) for change in absent} == {Presence.ABSENT}
