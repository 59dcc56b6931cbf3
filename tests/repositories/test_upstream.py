"""A project whose `repo` is a fork takes its base from the upstream, and writes only result branches."""

import shutil
import subprocess

import pytest

from tests.support.app import BRANCH, FIX, commit, git, needs

DONE = f"{FIX} && finish done ok"


@pytest.fixture(autouse=True)
def fork(app):
    """`app.repo` is the upstream."""
    git(app.root, "clone", "--quiet", "--bare", app.repo, "fork.git")
    app.project.update(repo="fork.git", upstream="repo")
    return app.root / "fork.git"


def refs(repo):
    return dict(
        line.split() for line in git(repo, "for-each-ref", "--format=%(refname) %(objectname)").split("\n")
    )


def test_a_run_has_the_upstreams_default_branch_and_tags_and_accept_moves_neither_base(app, fork):
    git(fork, "branch", "wip")
    app.git("branch", "--move", "trunk")
    app.git("branch", BRANCH)  # the upstream's own worker has an item of this name
    tip = commit(app.repo, {"newer.txt": "newer\n"})
    app.git("tag", "v2")
    upstream_before, fork_before = refs(app.repo), refs(fork)

    done, failed = app.night(f"git describe --tags --exact-match && {DONE}", "touch unfinished")
    refusal = app.cli("accept", "1", exits=20)

    assert (done["base"], done["branch"]) == (tip, BRANCH) and failed["branch"].startswith("wip-2")
    assert f"Open a pull request from {BRANCH}" in refusal.stdout + refusal.stderr
    assert refs(app.repo) == upstream_before
    assert refs(fork) == fork_before | {
        f"refs/heads/{run['branch']}": run["commit"] for run in (done, failed)
    }

    app.git("pull", "--quiet", "--ff-only", fork, BRANCH)
    app.cli("discard", "2")
    app.cli("review")
    assert app.item().status == "done" and f"refs/heads/{failed['branch']}" not in refs(fork)


def test_a_branch_that_the_upstream_has_deleted_is_no_base_though_the_fork_has_it(app, fork):
    for repo in (app.repo, fork):
        git(repo, "branch", "release")
    app.project["base"] = "release"
    app.agent(DONE)
    app.cli("doctor", "--quick")
    app.git("branch", "--delete", "release")
    assert f"'release' is not a branch of {app.repo}" in app.cli("doctor", "--quick", exits=1).stdout


def test_a_clone_can_be_the_fork_and_its_own_commits_are_left_out(app):
    git(app.root, "clone", "--quiet", app.repo, "clone")
    clone = app.root / "clone"
    own = commit(clone, {"private.txt": "mine\n"})
    app.project["repo"] = "clone"
    (record,) = app.night(f"test ! -e private.txt && {DONE}")
    app.cli("accept", "1", exits=20)
    assert git(clone, "rev-parse", "main", BRANCH).split() == [own, record["commit"]]


def test_catching_up_takes_no_other_persons_item_for_one_of_ours(app):
    app.add()
    app.cli("backup", "backup")
    trailers = "Dispatcher-Item: 1\nDispatcher-Run: 20270101-000000-abcdef"
    app.git("commit", "--allow-empty", "--author", "Other <other@example.org>", "-m", f"Theirs\n\n{trailers}")
    shutil.rmtree(app.state)
    app.state.mkdir()
    subprocess.run(["tar", "-xf", app.root / "backup", "-C", app.state], check=True)
    app.agent(DONE)
    app.cli("doctor", "--quick", "--accept-lost-runs")
    assert app.item().status == "ready"


@needs("git-lfs")
def test_large_files_that_only_the_upstream_has_are_fetched(app):
    app.git("lfs", "install", "--local")
    commit(app.repo, {".gitattributes": "*.bin filter=lfs -text\n", "data.bin": "content\n"})
    (record,) = app.night(f"grep -x content data.bin && {DONE}")
    assert record["disposition"] == "done"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"upstream": "fork.git"}, "is the same repository as repo"),
        ({"upstream": "missing"}, "projects.quiz.upstream"),
        ({"upstream": "https://me:hunter22@git.example/a/b"}, "holds a login"),
    ],
)
def test_a_wrong_upstream_is_named(app, settings, words):
    app.project.update(settings)
    assert words in app.cli("list", exits=2).stderr


def test_an_upstream_on_an_unlisted_host_is_not_asked(app):
    app.project.update(
        upstream=app.model.url.replace("127.0.0.1", "localhost"), constraints={"domains": ["127.0.0.1"]}
    )
    app.add()
    assert "the upstream, localhost, is not on the list" in app.cli("run", "1", exits=(1, 2)).stderr
