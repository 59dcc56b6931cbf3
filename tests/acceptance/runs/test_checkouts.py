"""A fresh worktree is a place to work in: the right base, set up, with its submodules and private files."""

import os
import shutil

import pytest

from tests.support.app import BRANCH, FIX, GATE, commit, git, needs, repository

CLAIM = "finish done ok"


def test_the_base_is_the_head_of_the_repository_unless_it_is_configured(app):
    app.git("branch", "--move", "master")
    app.git("checkout", "--quiet", "-b", "abandoned")
    abandoned = commit(app.repo, {"old.txt": "old"})
    app.agent(f"{FIX}; {CLAIM}")
    app.add(), app.add()

    first = app.json("run", "1")
    app.project["base"] = "master"
    second = app.json("run", "2")

    assert (first["base_branch"], first["base"]) == ("abandoned", abandoned)
    assert (second["base_branch"], second["base"]) == ("master", app.git("rev-parse", "master"))


def test_a_shallow_bare_repository_behind_a_url_gets_its_branch_and_builds_see_its_tags(app):
    commit(app.repo, {"second.txt": "2"})
    app.git("tag", "--annotate", "--message", "One", "v1.0")
    git(app.root, "clone", "--quiet", "--bare", "--depth=1", f"file://{app.repo}", "remote.git")
    app.project.update(repo=f"file://{app.root}/remote.git", gate=f"{GATE}; git describe && git log")
    app.agent(f"{FIX}; {CLAIM}")
    assert "v1.0-1-g" in app.run()["receipt"]["output"]
    assert git(app.root / "remote.git", "show", f"{BRANCH}:answer.txt") == "42"


def test_what_setup_copy_the_gate_and_caches_leave_is_there_for_the_engine_and_not_in_the_branch(app):
    commit(app.repo, {"deps.lock": "1\n"})
    (app.repo / ".env").write_text("MODE=real\n")
    (app.repo / "certs").mkdir()
    (app.repo / "certs" / "dev.pem").write_text("pem\n")
    app.project.update(
        copy=[".env", "certs"],
        setup="mkdir gen; cp .env gen/types; echo 2 > deps.lock",
        gate=f"touch coverage.xml; test -e gen/types -a -e certs/dev.pem || exit 9; {GATE}",
    )
    app.agent(f"""set -e; grep -q real gen/types; {FIX}; echo mine > gen/mine; echo by hand > coverage.xml
        mkdir __pycache__; touch __pycache__/a.pyc; git add -A; git add -f .env; {CLAIM}""")

    record = app.run()

    assert app.changed(record) == {"answer.txt", "gen/mine"}
    (warning,) = record["warnings"]
    assert "coverage.xml" in warning
    assert git(app.state / "mirrors" / "quiz.git", "show", f"{warning[-41:-1]}:coverage.xml") == "by hand"


def test_a_file_that_is_ignored_after_it_was_checkpointed_is_left_out(app):
    app.agent(f"test -e dist && echo dist/ > .gitignore && {CLAIM}; {FIX}; mkdir -p dist; touch dist/big")
    assert app.changed(app.run()) == {"answer.txt", ".gitignore"}


def test_the_engine_can_keep_an_ignored_file_or_edit_one_that_setup_adjusted(app):
    commit(app.repo, {".gitignore": "*.log\n", "deps.lock": "1\n", "tracked.log": "old\n"})
    app.project["setup"] = "echo 2 >> deps.lock"
    app.agent(f"""{FIX}; touch kept.log noise.log; git add -f kept.log
        echo 3 >> deps.lock; echo new > tracked.log; {CLAIM}""")
    assert app.changed(app.run()) == {"answer.txt", "kept.log", "deps.lock", "tracked.log"}


def test_the_brief_and_the_tools_of_the_worker_stay_out_of_the_tree(app):
    app.agent(f"git status --porcelain --ignored > $ROOT/status; {FIX}; {CLAIM}")
    app.run()
    assert (app.root / "status").read_text() == ""


@pytest.mark.parametrize(
    ("setup", "reason"), [("echo no compiler; exit 7", "no compiler"), ("sleep 600", "timed out")]
)
def test_a_broken_setup_holds_the_project_and_blames_no_item(app, setup, reason):
    app.project.update(setup=setup, setup_timeout_seconds=1.5)
    app.agent(f"touch $ROOT/ran; {FIX}; {CLAIM}")
    app.add(), app.add()

    (record,) = app.json("work", "--drain")

    assert (record["disposition"], record["cause"]) == ("infra", "project")
    assert reason in record["summary"]
    assert not (app.root / "ran").exists()
    assert [app.item(item_id).status for item_id in "12"] == ["ready", "ready"]
    assert "project quiz is on hold" in app.cli("work", "--drain").stderr

    del app.project["setup"]
    assert [(r["disposition"], r["attempt"]) for r in app.json("work", "--drain")] == [("done", 1)] * 2


@pytest.fixture
def library(app):
    """The repository has a submodule `lib`, at a relative URL, which has a submodule `deep`."""
    deep = repository(app.root / "deep", {"deep.txt": "deep\n"})
    library = repository(app.root / "lib", {"lib.txt": "one\n"})
    git(library, "submodule", "add", "--quiet", str(deep), "deep")
    git(library, "commit", "--quiet", "--message", "Add deep")
    app.git("submodule", "add", "--quiet", "../lib", "lib")
    app.git("commit", "--quiet", "--message", "Add lib")
    app.project["gate"] = f"test -e lib/deep/deep.txt || exit 9; touch lib/built.o; {GATE}"
    return library


def test_submodules_are_checked_out_recursively_and_stay_links(app, library):
    app.agent(f"test -e lib/deep/deep.txt && {FIX}; {CLAIM}")
    assert app.changed(app.run()) == {"answer.txt"}
    assert app.worktrees() == []


def test_a_file_that_is_copied_into_a_submodule_is_never_committed(app, library):
    (app.repo / "lib/.env").write_text("MODE=real\n")
    app.project["copy"] = ["lib/.env"]
    app.agent(f"test -e lib/.env && {FIX}; {CLAIM}")
    assert app.changed(app.run()) == {"answer.txt"}


def test_a_submodule_can_be_moved_to_a_commit_that_its_remote_has(app, library):
    newer = commit(library, {"lib.txt": "two\n"})
    app.agent(f"git -C lib checkout -q {newer}; {FIX}; {CLAIM}")
    app.run()
    assert app.git("rev-parse", f"{BRANCH}:lib") == newer


@pytest.mark.parametrize("afterwards", ["true", "git -C lib/deep commit -qam local"])
def test_work_inside_a_submodule_is_refused_as_done_and_preserved_as_files(app, library, afterwards):
    app.agent(f"echo edited > lib/deep/deep.txt; {afterwards}; {FIX}; {CLAIM}")
    record = app.run(exits=20)
    assert "work inside a submodule" in record["summary"]
    assert app.read(record["branch"], "lib/deep/deep.txt") == "edited"
    assert app.worktrees() == []


def test_a_submodule_that_cannot_be_fetched_stops_the_run_before_the_engine(app, library):
    shutil.rmtree(library)
    record = app.run(exits=1)
    assert (record["cause"], app.model.requests) == ("project", [])
    assert "submodules could not be checked out" in record["summary"]


@pytest.fixture
def large_file(app):
    git(app.repo, "lfs", "install", "--local")
    commit(app.repo, {".gitattributes": "*.bin filter=lfs -text\n", "data.bin": "content\n"})


@needs("git-lfs")
def test_lfs_content_is_there_for_the_gate_and_new_content_is_pushed(app, large_file):
    app.project["gate"] = f"grep -q content data.bin || exit 9; {GATE}"
    app.agent(f'test -z "$(git status --porcelain)" && {FIX}; echo fresh > new.bin; {CLAIM}')
    assert app.changed(app.run()) == {"answer.txt", "new.bin"}
    assert "oid sha256:" in app.read(BRANCH, "new.bin")
    app.git("checkout", "--quiet", BRANCH)
    assert (app.repo / "new.bin").read_text() == "fresh\n"


@needs("git-lfs")
def test_without_git_lfs_the_tool_is_named_and_pointers_can_be_chosen(app, large_file):
    programs = app.root / "bin"
    programs.mkdir()
    for name in ("git", "sh", "grep", "cat", "dirname", "mv"):
        (programs / name).symlink_to(shutil.which(name))
    app.env["PATH"] = os.fspath(programs)
    app.agent(f"grep -q '^oid sha256' data.bin && {FIX}; {CLAIM}")
    assert "git-lfs is not installed" in app.cli("run", app.add(), exits=2).stderr

    app.project["lfs"] = "pointers"
    assert app.changed(app.run()) == {"answer.txt"}


def test_what_a_pattern_copies_is_never_committed_and_a_tracked_file_that_it_fits_is_work(app):
    commit(app.repo, {"api/.env.example": "KEY=\n"})
    for name in (
        "api/.env.local",
        "api/.env.example",
        ".envrc",
    ):  # `copy_from` is no clone, so it tracks none
        (path := app.root / "private" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("use flake\n")
    app.project.update(copy=["**/.env*"], copy_from="private", gate=f"test -e api/.env.local && {GATE}")
    app.agent(f"""set -e; {FIX}; grep KEY api/.env.example; echo B= >> api/.env.example; touch .env.sample
        git add -f .envrc api; {CLAIM}""")
    assert app.changed(app.run()) == {"answer.txt", "api/.env.example", ".env.sample"}
