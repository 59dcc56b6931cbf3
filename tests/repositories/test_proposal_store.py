"""The hidden store, beside mirrors of every kind. It borrows their objects, and outlasts their pruning."""

import os

import pytest

from tests.support.app import commit, git, needs
from tests.support.clarifying import CHECK, SOLVE, clarified, propose, task_file, write

HELD = "tests/more.sh"


def holding_back(*paths):
    listed = "".join(f"- {path}\n" for path in (HELD, *paths))
    return write(HELD, f"# More.\n{CHECK}") + propose(f"{task_file()}\n## Held back\n{listed}")


def land(app):
    app.cli("approve", "1")
    assert app.json("run", "1")["held_back"]["passed"]
    app.cli("accept", "1")


@pytest.mark.parametrize("kind", ["shallow", "sha256"])
def test_held_back_tests_land_in_a_repository_of_this_kind(app, kind):
    commit(app.repo, {"later.txt": "1\n"})
    old = app.repo.rename(app.root / "old")
    if kind == "shallow":
        git(app.root, "clone", "--depth=1", f"file://{old}", str(app.repo))
    else:
        git(app.root, "init", "--object-format=sha256", "--initial-branch=main", str(app.repo))
        commit(app.repo, {"answer.txt": "41\n"})

    clarified(app, f"git log --oneline || exit\n{holding_back()}")
    land(app)

    assert app.read("main", HELD).startswith("# More.")


@needs("git-lfs")
def test_a_held_back_file_under_lfs_is_hidden_too_and_lands_with_its_content(app):
    app.git("lfs", "install", "--local")
    commit(app.repo, {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n", "old.bin": "old\n"})
    files = (
        "grep -qx old old.bin || exit\n"
        + write("tests/shown.bin", "shown")
        + write("tests/held.bin", "unseen")
    )
    look = f"grep -qx shown tests/shown.bin && ! grep -rq unseen {app.state}/mirrors/quiz.git/lfs"

    clarified(app, files + holding_back("tests/held.bin"), f"{look} && {{ {SOLVE}; }}")
    land(app)

    assert (app.repo / "tests/held.bin").read_text() == "unseen\n"


def test_a_proposal_outlasts_the_mirrors_copy_of_a_file_that_it_borrowed(app):
    clarified(app, 'finish blocked "Which?"', exits=10)
    mirror = app.state / "mirrors/quiz.git"
    (app.root / "same").write_text(f"# More.\n{CHECK}\n")
    blob = git(mirror, "hash-object", "-w", str(app.root / "same"))
    clarified(app, holding_back())
    os.utime(mirror / "objects" / blob[:2] / blob[2:], (0, 0))

    with app.context() as context:
        context.mirror_for(context.ledger.runs.latest("2")).public.collect_garbage(lambda: False)

    assert blob not in git(mirror, "cat-file", "--batch-all-objects", "--batch-check")
    assert "+# More." in app.cli("review", "2").stdout
