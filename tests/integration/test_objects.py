"""Objects that are read, compared and written in this process are what git itself makes of them."""

import os
import random

import pytest

from dispatcher.repository.git import Git, GitError, null_terminated
from dispatcher.repository.objects import Entry, Objects
from dispatcher.repository.refs import FetchedRefs, update_ref
from tests.support.app import commit, git, repository

NAMES = "a", "a.b", "a-", "a0", "b c", "new\nline", os.fsdecode(b"\xff"), "é"


@pytest.mark.parametrize("algorithm", ["sha1", "sha256"])
def test_listings_differences_and_edits_agree_with_git(tmp_path, algorithm):
    git(tmp_path, "init", "--bare", f"--object-format={algorithm}", "mirror")
    plain, objects = Git(tmp_path / "mirror", index=tmp_path / "index"), Objects(tmp_path / "mirror")
    blobs = [plain("hash-object", "-w", "--stdin", stdin=text) for text in "12"]
    choice = random.Random(algorithm).choice
    tree = plain("write-tree")
    for _ in range(40):
        path = "/".join(choice(NAMES) for _ in range(choice([1, 2, 3])))
        entry = Entry(choice(["100644", "100755", "120000", "160000"]), choice(blobs), path)
        if tracked := [each.path for each in objects.entries(tree)]:
            path, entry = choice(
                [(path, entry), (path, entry), (choice(tracked), entry), (choice(tracked), None)]
            )
        line = f"{entry.mode} {entry.oid}\t{path}" if entry else f"0 {'0' * len(tree)}\t{path}"
        plain("update-index", "-z", "--replace", "--index-info", stdin=null_terminated([line]))

        edited = objects.with_entries(tree, {path: entry})

        assert edited == plain("write-tree")
        listing = (line.split("\t", 1) for line in plain.fields("ls-tree", "-rz", edited))
        assert list(objects.entries(edited)) == [(*facts.split()[::2], name) for facts, name in listing]
        folders = {folder.path for folder in objects.folders(edited)}
        assert folders == set(plain.fields("ls-tree", "-rdz", "--name-only", edited))
        raw = [
            field
            for c in objects.changes(tree, edited)
            for field in (f":{c.old_mode} {c.new_mode} {c.old_blob} {c.new_blob} {c.status}", c.path)
        ]
        assert raw == plain.fields("diff-tree", "-r", "-z", "--no-renames", tree, edited)
        tree = edited


def test_an_object_that_has_been_pruned_is_no_longer_found(tmp_path):
    repo = repository(tmp_path / "repo", {"a": "1"})
    dropped = commit(repo, {"a": "2"})
    git(repo, "gc", "--quiet")
    objects = Objects(repo / ".git")
    assert objects.find(dropped) and objects.read(dropped)

    git(repo, "reset", "--hard", "HEAD~")
    git(repo, "reflog", "expire", "--expire=now", "--all")
    git(repo, "gc", "--quiet", "--prune=now")

    assert not objects.find(dropped)
    with pytest.raises(GitError, match="is missing"):
        objects.read(dropped)


def test_a_refused_ref_is_an_error_in_gits_words_and_the_next_is_written(tmp_path):
    repo = repository(tmp_path / "repo", {"a": "1"})
    head = git(repo, "rev-parse", "HEAD")
    with pytest.raises(GitError, match="'refs/heads/main' exists"):
        update_ref(repo / ".git", "refs/heads/main/inner", head)
    update_ref(repo / ".git", "refs/heads/other", head)
    assert git(repo, "rev-parse", "other") == head


def test_refs_that_another_process_has_changed_are_listed_again(tmp_path):
    repo = repository(tmp_path / "repo", {"a": "1"})
    head = git(repo, "rev-parse", "HEAD")
    ours, theirs = FetchedRefs(repo / ".git"), FetchedRefs(repo / ".git")
    ours.add("refs/heads/a", head)
    theirs.add("refs/heads/b", head)
    assert set(ours.read()) == {"refs/heads/a", "refs/heads/b", "refs/heads/main"}

    with theirs.changing():  # as it stays if that process is killed
        git(repo, "branch", "--delete", "a")
        assert "refs/heads/a" not in ours.read()
