"""A snapshot is the directory, byte for byte, whatever was done to it."""

import os
import subprocess

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dispatcher.config import Project
from dispatcher.repository.git import GitError
from dispatcher.repository.mirror import Mirror
from dispatcher.system.disk import remove_tree
from dispatcher.system.redact import Redactor
from dispatcher.system.state_dir import StateDir
from dispatcher.workspace.checkout import Checkout
from tests.support.app import repository

PATHS = st.sampled_from(["a", "a/b", "d", "d/e", "d/e/f", "n"])
EDITS = st.sampled_from(
    [
        "rm -rf {0}; echo {2} > {0}",
        "echo {2} > {0}",
        "rm -rf {0}",
        "rm -rf {0}; mkdir -p {0}; echo {2} > {0}/inner",
        "mv {0} moved{2} && ln -sr moved{2} {0}",
        "mv {0} {1}",
        "test -f {0} && chmod +x {0}",
        "rm -rf {0}; git init -q {0}; echo {2} > {0}/inner",
        "test -d {0} && cd {0} && git init -q && git add -A && git commit -qm nested",
    ]
)


@pytest.fixture
def mirror(tmp_path):
    repo = repository(tmp_path / "repo", {"a": "0\n", "d/e/f": "0\n", "d/node_modules/kept": "0\n"})
    layout = StateDir(tmp_path / "state")
    layout.create()
    mirror = Mirror(layout, "project", Project(repo=str(repo), gate="true"))
    mirror.fetch(lambda: False)
    return mirror


def checked_out(mirror, home):
    remove_tree(home)
    checkout = Checkout(home, mirror, Redactor())
    checkout.create(mirror.branches()["main"], mirror.tree("main"), lambda: False)
    checkout.mark_ready(after_setup=False)
    return checkout


def on_disk(root):
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (root / folder / name for name in {*folders, *files} - {".git"}):
            if path.is_symlink():
                yield str(path.relative_to(root)), "120000", str(path.readlink())
            elif path.is_file():
                mode = "100755" if path.stat().st_mode & 0o100 else "100644"
                yield str(path.relative_to(root)), mode, path.read_text().strip()


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(edits=st.lists(st.builds(str.format, EDITS, PATHS, PATHS, st.integers(1, 9)), min_size=1, max_size=4))
def test_a_snapshot_matches_the_directory_after_any_edits(mirror, tmp_path, edits):
    checkout = checked_out(mirror, tmp_path / "home-of-checkout")
    for edit in edits:
        subprocess.run(["sh", "-c", edit], cwd=checkout.root, capture_output=True)
        tree = checkout.snapshot()
    taken = {(e.path, e.mode, mirror.git("cat-file", "blob", e.oid)) for e in mirror.entries(tree)}
    assert taken == set(on_disk(checkout.root))


def test_edits_of_one_size_in_quick_succession_are_all_seen(mirror, tmp_path):
    checkout = checked_out(mirror, tmp_path / "checkout")
    trees = set()
    for number in range(10):
        (checkout.root / "a").write_text(f"{number}\n")
        trees.add(checkout.snapshot())
    assert len(trees) == 10


def test_a_folder_that_the_project_tracks_is_no_cache(mirror, tmp_path):
    checkout = checked_out(mirror, tmp_path / "checkout")
    (checkout.root / "d/node_modules/new").touch()
    assert [change.path for change in mirror.changes("main", checkout.snapshot())] == ["d/node_modules/new"]


def test_a_tree_whose_teardown_has_begun_is_never_snapshotted(mirror, tmp_path):
    checkout = checked_out(mirror, tmp_path / "checkout")
    checkout.remove()
    checkout.root.mkdir(parents=True)  # as if the removal had been cut short
    with pytest.raises(GitError, match="is gone"):
        checkout.snapshot()


def test_a_lock_left_by_a_dead_worker_does_not_stop_the_salvage(mirror, tmp_path):
    home = checked_out(mirror, tmp_path / "checkout").home
    (home / "tree" / "a").write_text("work\n")
    (home / "index.lock").touch()
    successor = Checkout(home, mirror, Redactor())
    successor.reopen(mirror.tree("main"))
    assert [change.path for change in mirror.changes("main", successor.snapshot())] == ["a"]
