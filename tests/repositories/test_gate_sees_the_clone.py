"""A gate says in our checkout what it says in the maintainer's clone, whatever kind of clone that is."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.support.app import BRANCH, FIX, GATE, commit, git, needs, repository

CLAIM = "finish done ok"


@pytest.mark.parametrize("base", ["origin/main", "main", "origin/HEAD", "@{upstream}", "upstream/main"])
def test_a_gate_that_checks_what_differs_from_the_base_sees_the_change(app, base):
    app.git("remote", "add", "upstream", app.repo)
    app.project["gate"] = f"git diff --name-only '{base}...HEAD' -- '*.sh' | xargs -r -n1 sh -n"
    broken, sound = app.night(f"echo 'if' > a.sh; {CLAIM}", f"echo true > b.sh; {CLAIM}")
    assert (broken["failure_mode"], sound["disposition"]) == ("ClaimRefused", "done")
    app.cli("accept", "1", exits=20)


def test_the_base_stays_where_the_run_began_and_nothing_can_be_pushed_to_it(app):
    app.git("branch", "--move", "work")
    app.git("branch", "release")
    base = app.git("rev-parse", "work")
    app.project["gate"] = "git fetch -q origin work && git rev-parse origin/work work origin/release"
    app.agent(f"""git -C $ROOT/repo commit -q --allow-empty -m Meanwhile; {FIX}; git commit -qam Mine
        git push origin HEAD:work || test $(git rev-parse origin/work) = {base} && {CLAIM}""")
    assert app.run()["receipt"]["output"].split()[-3:] == [base] * 3
    assert app.read("work") == "41"


@pytest.fixture
def unnormalised(app):
    (app.repo / "run.bat").write_bytes(b"echo 1\r\n")
    (app.repo / "mixed.txt").write_bytes(b"a\r\nb\n")
    app.git("add", ".")
    commit(app.repo, {"answer.txt": "41\n\n"})
    commit(app.repo, {".gitattributes": "*.bat text eol=crlf\n*.txt text\n"})
    app.project.update(gate="touch run.bat mixed.txt", pins=["run.bat"])


@pytest.mark.usefixtures("unnormalised")
@pytest.mark.parametrize("script", ["true", "touch run.bat mixed.txt; git add -A", "git add --renormalize ."])
def test_gits_own_normalisation_is_not_work(app, script):
    (record,) = app.night(f"{script}; {CLAIM}")
    assert (record["failure_mode"], record["branch"]) == ("ClaimRefused", None)


@pytest.mark.usefixtures("unnormalised")
def test_an_edit_that_is_undone_is_no_edit_to_a_pin(app):
    app.agent(f"test -e new || {{ touch new; echo 2 >> run.bat; exit; }}; git checkout run.bat; {CLAIM}")
    assert app.changed(app.run()) == {"new"}
    app.cli("accept", "1")


def test_line_endings_and_ignore_rules_of_the_maintainers_home_and_clone_apply(app, tmp_path):
    (tmp_path / "home" / "ignore").write_text("*.bak\n")
    app.git("config", "--global", "core.excludesFile", "~/ignore")
    app.git("config", "--global", "core.autocrlf", "input")
    (app.repo / ".git/info/attributes").write_text("*.raw -text\n")
    app.agent(rf"{FIX}; printf 'a\r\n' | tee new.c new.raw new.bak; {CLAIM}")
    assert app.changed(app.run()) == {"answer.txt", "new.c", "new.raw"}
    assert [app.git("cat-file", "-s", f"{BRANCH}:new.{kind}") for kind in ("c", "raw")] == ["2", "3"]


@pytest.fixture
def encrypted(app):
    subprocess.run(["git-crypt", "init"], cwd=app.repo, check=True, capture_output=True)
    commit(app.repo, {".gitattributes": "private/** filter=git-crypt\n", "private/old": "old secret\n"})
    app.project["gate"] = f'grep -q "old secret" private/old && test -z "$(git status -s)" && {GATE}'


def blobs_of(repository):
    command = ["git", "-C", repository, "cat-file", "--batch-all-objects", "--batch"]
    return subprocess.run(command, check=True, capture_output=True).stdout


@needs("git-crypt")
@pytest.mark.usefixtures("encrypted")
@pytest.mark.parametrize("where", ["checkout", "origin", "sandbox"])
def test_a_new_file_under_a_required_filter_is_pushed_encrypted(app, where):
    if where != "checkout":
        git(app.root, "clone", "--quiet", "--bare", "repo", "remote.git")
        app.project.update(repo="remote.git", checkout="repo")
    if where == "sandbox":
        app.sandboxed()
    app.agent(f"grep -q 'old secret' private/old && {FIX}; echo new secret > private/new; {CLAIM}")
    app.run()
    app.cli("accept", "1")
    if where != "checkout":
        app.git("pull", "--quiet", app.root / "remote.git", "main")
    assert (app.repo / "private/new").read_text() == "new secret\n"
    assert b"new secret" not in blobs_of(app.repo) + blobs_of(app.state / "mirrors" / "quiz.git")


@needs("git-crypt")
@pytest.mark.usefixtures("encrypted")
@pytest.mark.parametrize("edit", ["rm .gitattributes", "echo '* -filter' > private/.gitattributes"])
def test_an_edit_to_the_attributes_does_not_turn_a_required_filter_off(app, edit):
    app.night(f"{edit}; echo new secret | tee -a private/old > private/new; finish failed no")
    assert app.branches() and b" secret" not in blobs_of(app.repo)


@needs("git-crypt")
@pytest.mark.usefixtures("encrypted")
@pytest.mark.parametrize(("clone", "advice"), [("--bare", "`checkout`"), ("--quiet", "Unlock")])
def test_a_project_whose_filter_is_not_at_hand_is_held(app, clone, advice):
    git(app.root, "clone", clone, "repo", "other")
    app.project["repo"] = "other"
    record = app.run(exits=1)
    assert (record["cause"], app.model.requests) == ("project", [])
    assert "git-crypt" in record["summary"] and advice in record["summary"]
    assert "FAIL  filters quiz" in app.cli("doctor", "--quick", exits=1).stdout


def test_a_filter_script_is_the_maintainers_copy_and_never_the_engines(app):
    app.git("config", "filter.upper.clean", "sh upper.sh")
    commit(app.repo, {"upper.sh": "tr a-z A-Z", ".gitattributes": "*.up filter=upper\n"})
    app.agent(f"{FIX}; echo 'touch {app.root}/ran' > upper.sh; echo text > new.up; finish failed no")
    record = app.run(exits=20)
    assert (app.read(record["branch"], "new.up"), (app.root / "ran").exists()) == ("TEXT", False)


def test_a_filter_in_the_home_folder_is_run_only_if_engines_cannot_write_it(app):
    app.git("config", "--global", "filter.upper.clean", "tr a-z A-Z")
    commit(app.repo, {".gitattributes": "*.up filter=upper\n"})
    app.agent(f"{FIX}; echo text > new.up; {CLAIM}")
    assert "An engine could write that file" in app.run(exits=1)["summary"]
    app.sandboxed()
    assert app.read(app.run()["branch"], "new.up") == "TEXT"


@pytest.mark.parametrize("driver", ["union", "both"])
def test_the_merge_drivers_of_the_maintainer_are_used(app, driver):
    app.git("config", "merge.both.driver", "sh both.sh '%A' %B")
    files = {"both.sh": 'echo merging; tail -1 "$2" >> "$1"', "log": "0\n"}
    commit(app.repo, {**files, ".gitattributes": f"log merge={driver}\n"})
    app.project["gate"] = "true"
    app.night(f"echo 1 >> log; {CLAIM}", f"echo 2 >> log; {CLAIM}")
    assert [row["conflicts"]["items"] for row in app.json("review")] == [[], []]
    app.cli("accept", "--verified")
    assert app.read("main", "log") == "0\n1\n2"


def partial_clone(app):
    commit(app.repo, {"tests/check.txt": "stricter\n"})
    app.git("config", "uploadpack.allowFilter", "true")
    git(app.root, "clone", "--quiet", "--filter=blob:none", f"file://{app.repo}", "partial")
    commit(app.root / "partial", {"local.txt": "not pushed"})
    return app.root / "partial"


def sha256_repository(app):
    git(app.root, "init", "--quiet", "--object-format=sha256", "--initial-branch=main", "long")
    commit(app.root / "long", {"answer.txt": "41\n"})
    return app.root / "long"


def linked_worktree(app):
    app.git("switch", "--quiet", "--detach")
    app.git("worktree", "add", "--quiet", app.root / "linked", "main")
    return app.root / "linked"


def separate_git_dir(app):
    git(app.root, "clone", "--quiet", f"--separate-git-dir={app.root / 'elsewhere'}", "repo", "files")
    return app.root / "files"


@pytest.mark.parametrize("make", [partial_clone, sha256_repository, linked_worktree, separate_git_dir])
def test_each_kind_of_checkout_goes_from_a_night_to_a_merge(app, make):
    app.repo = app.project["repo"] = make(app)
    missing = app.git("rev-list", "--objects", "--missing=print", "HEAD").count("?")
    app.project["gate"] = "git log --patch > /dev/null && git diff --quiet HEAD"
    edits = f"{FIX}; mkdir -p tests; touch tests/new.txt; git commit -qam Mine && {CLAIM}"
    app.night(edits, f"touch other; {CLAIM}")
    app.cli("doctor")
    app.cli("accept", "1", "2")
    assert ((app.repo / "answer.txt").read_text(), app.git("status", "--short")) == ("42\n", "")
    assert app.git("rev-list", "--objects", "--missing=print", "HEAD").count("?") == missing


@pytest.mark.parametrize("sandboxed", [False, True])
def test_a_colon_in_the_state_directory_does_not_reach_the_path_of_a_command(app, sandboxed):
    if sandboxed:
        app.sandboxed()
    app.state = app.settings["state_dir"] = app.root / f"state{os.pathsep}one"
    commit(app.repo, {"bin/check": f"#!/bin/sh\n{GATE}"})
    app.project["gate"] = 'cp bin/check bin/run; chmod +x bin/run; PATH="$PWD/bin:$PATH" run'
    app.night(f"{FIX}; {CLAIM}")
    app.cli("accept", "1")
    assert app.read("main") == "42"


def test_a_gate_finds_a_branch_that_the_clone_has_only_from_its_remote(app):
    app.git("switch", "-qc", "develop")
    git(app.root, "clone", "--quiet", "repo", "clone")
    app.repo = app.project["repo"] = app.root / "clone"
    app.git("rev-parse", "origin/main")
    app.project["gate"] = "git diff --name-only origin/main...HEAD -- '*.sh' | xargs -r -n1 sh -n"
    (record,) = app.night(f"echo if > a.sh; {CLAIM}")
    assert record["failure_mode"] == "ClaimRefused"


@needs("git-lfs")
def test_a_file_that_is_taken_out_of_lfs_has_its_content(app):
    app.git("lfs", "install", "--local")
    commit(app.repo, {".gitattributes": "*.csv filter=lfs diff=lfs merge=lfs -text\n", "a.csv": "1,2\n"})
    app.night(f"{FIX}; echo '*.md text' > .gitattributes; touch a.csv; git add --renormalize .; {CLAIM}")
    assert app.read(BRANCH, "a.csv") == "1,2"


def test_a_new_encoding_attribute_re_encodes_the_blob(app):
    (app.repo / "w.ps1").write_bytes("a\n".encode("utf-16"))
    app.git("add", "."), commit(app.repo, {"z": "1"})
    work = "echo '*.ps1 working-tree-encoding=UTF-16' > .gitattributes; touch w.ps1; git add --renormalize ."
    (record,) = app.night(f"{FIX}; {work}; {CLAIM}")
    assert app.git("cat-file", "-s", f"{record['branch']}:w.ps1") == "2"


@pytest.mark.parametrize(
    "clean", ["tr a-z A-Z < %f", "sh tools/upper.sh %f", "sed -i 's/.*/\\U&/' %f; cat %f"]
)
def test_a_filter_that_opens_the_file_it_is_given_gets_the_engines(app, clean):
    app.git("config", "filter.upper.clean", clean)
    app.git("config", "filter.upper.smudge", "cat")
    app.git("config", "filter.upper.required", "1")
    files = {"tools/upper.sh": 'tr a-z A-Z < "$1"', "tools/a b.up": "OLD\n"}
    commit(app.repo, {".gitattributes": "*.up filter=upper\n", **files})
    app.night(f"{FIX}; mkdir new; echo new text | tee 'tools/a b.up' > new/-c.up; {CLAIM}")
    assert [app.read(BRANCH, path) for path in ("tools/a b.up", "new/-c.up")] == ["NEW TEXT"] * 2
    assert (app.repo / "tools/a b.up").read_text() == "OLD\n"


@pytest.fixture
def clone_with_secrets(app):
    app.sandboxed()
    app.repo = app.project["repo"] = app.repo.rename(Path.home() / "clone")
    (app.repo / ".env").write_text("UNTRACKED=1")
    app.git("config", "http.extraHeader", "UNTRACKED")


def rot13_with_a_script_and_a_key_of_the_clone(app):
    (app.repo / "key").write_text("a-z n-za-m")
    (app.repo / "rot.sh").write_text("tr $(cat key)  # UNTRACKED")
    for direction in ("clean", "smudge"):
        app.git("config", f"filter.rot.{direction}", "sh rot.sh")
    return "rot"


def git_crypt(app):
    subprocess.run(["git-crypt", "init"], cwd=app.repo, check=True, capture_output=True)
    return "git-crypt"


def filter_process(app):
    app.git("config", "filter.large.process", "git-lfs filter-process")
    return "large"


def unused_global_filter(app):
    app.git("config", "--global", "filter.unused.clean", "cat %f")
    return "undefined"


@pytest.mark.usefixtures("clone_with_secrets")
@pytest.mark.parametrize(
    "define",
    [
        unused_global_filter,
        rot13_with_a_script_and_a_key_of_the_clone,
        pytest.param(git_crypt, marks=needs("git-crypt")),
        pytest.param(filter_process, marks=needs("git-lfs")),
    ],
)
def test_filters_work_in_the_sandbox_and_show_nothing_of_the_clone(app, define):
    commit(
        app.repo, {".gitattributes": f"*.txt filter={define(app)}\n", "answer.txt": "41\n", "a.txt": "old\n"}
    )
    app.git("add", "--renormalize", "."), app.git("commit", "--quiet", "--allow-empty", "--message", "Filter")
    app.project["gate"] = (
        f'touch *.txt; test -z "$(git status -s)" && ! grep -rs UNTRACKE[D] {app.repo} && {GATE}'
    )
    app.agent(f"""set -e; grep -rs UNTRACKE[D] {app.repo} .. > {app.out}/seen || true
        rm a.txt; git restore a.txt; grep -qx old a.txt; echo new > a.txt; git stash -q; git stash pop -q
        echo '.env filter=unused' > ../git/info/attributes; touch .env; git add .env
        git show :.env >> {app.out}/seen; git rm -qf .env; {FIX}; {CLAIM}""")
    assert app.changed(app.run()) == {"answer.txt", "a.txt"}
    assert (app.out / "seen").read_text() == ""
    app.cli("accept", "1")
    assert (app.repo / "a.txt").read_text() == "new\n"


@needs("git-crypt")
def test_a_submodules_required_filter_is_not_bypassed(app):
    inner = repository(app.root / "inner", {"file": "1"})
    subprocess.run(["git-crypt", "init"], cwd=inner, check=True, capture_output=True)
    commit(inner, {".gitattributes": "private/** filter=git-crypt\n", "private/old": "old\n"})
    app.git("submodule", "add", inner, "sub"), app.git("commit", "-m", "Sub")
    key = inner / ".git/git-crypt/keys/default"
    subprocess.run(["git-crypt", "unlock", key], cwd=app.repo / "sub", check=True, capture_output=True)
    (record,) = app.night(f"{FIX}; echo new secret > sub/private/new; {CLAIM}")
    assert "new secret" not in app.git("log", "--all", "--patch")
    assert "sub/private/new" in record["warnings"][0] and app.worktrees()


def test_a_merge_driver_does_not_write_in_the_maintainers_checkout(app):
    """As npm-merge-driver does: merge into the real path, regenerate, and copy that back."""
    app.git("config", "merge.lock.driver", "git merge-file -p --union %A %O %B > %P && cp %P %A")
    commit(app.repo, {"lock": "0\n", ".gitattributes": "lock merge=lock\n"})
    app.project["gate"] = "true"
    app.night(f"echo 1 >> lock; {CLAIM}", f"echo 2 >> lock; {CLAIM}")
    (app.repo / "lock").write_text("my uncommitted edit\n")
    app.cli("review")
    assert (app.repo / "lock").read_text() == "my uncommitted edit\n"
