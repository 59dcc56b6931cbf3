"""A gate says in our checkout what it says in the maintainer's clone, whatever kind of clone that is."""

import os
import subprocess

import pytest

from tests.shop import BRANCH, FIX, GATE, commit, git, needs, repository

CLAIM = "finish done ok"


@pytest.mark.parametrize("base", ["origin/main", "main", "origin/HEAD", "@{upstream}", "upstream/main"])
def test_a_gate_that_checks_what_differs_from_the_base_sees_the_change(shop, base):
    shop.git("remote", "add", "upstream", shop.repo)
    shop.project["gate"] = f"git diff --name-only '{base}...HEAD' -- '*.sh' | xargs -r -n1 sh -n"
    broken, sound = shop.night(f"echo 'if' > a.sh; {CLAIM}", f"echo true > b.sh; {CLAIM}")
    assert (broken["failure_mode"], sound["disposition"]) == ("ClaimRefused", "done")
    shop.cli("accept", "1", exits=20)


def test_the_base_stays_where_the_run_began_and_nothing_can_be_pushed_to_it(shop):
    shop.git("branch", "--move", "work")
    shop.git("branch", "release")
    base = shop.git("rev-parse", "work")
    shop.project["gate"] = "git fetch -q origin work && git rev-parse origin/work work origin/release"
    shop.agent(f"""git -C $SHOP/repo commit -q --allow-empty -m Meanwhile; {FIX}; git commit -qam Mine
        git push origin HEAD:work || test $(git rev-parse origin/work) = {base} && {CLAIM}""")
    assert shop.run()["receipt"]["output"].split()[-3:] == [base] * 3
    assert shop.read("work") == "41"


@pytest.fixture
def unnormalised(shop):
    (shop.repo / "run.bat").write_bytes(b"echo 1\r\n")
    (shop.repo / "mixed.txt").write_bytes(b"a\r\nb\n")
    shop.git("add", ".")
    commit(shop.repo, {"answer.txt": "41\n\n"})
    commit(shop.repo, {".gitattributes": "*.bat text eol=crlf\n*.txt text\n"})
    shop.project.update(gate="touch run.bat mixed.txt", pins=["run.bat"])


@pytest.mark.usefixtures("unnormalised")
@pytest.mark.parametrize("script", ["true", "touch run.bat mixed.txt; git add -A", "git add --renormalize ."])
def test_gits_own_normalisation_is_not_work(shop, script):
    (record,) = shop.night(f"{script}; {CLAIM}")
    assert (record["failure_mode"], record["branch"]) == ("ClaimRefused", None)


@pytest.mark.usefixtures("unnormalised")
def test_an_edit_that_is_undone_is_no_edit_to_a_pin(shop):
    shop.agent(f"test -e new || {{ touch new; echo 2 >> run.bat; exit; }}; git checkout run.bat; {CLAIM}")
    assert shop.changed(shop.run()) == {"new"}
    shop.cli("accept", "1")


def test_line_endings_and_ignore_rules_of_the_maintainers_home_and_clone_apply(shop, tmp_path):
    (tmp_path / "home" / "ignore").write_text("*.bak\n")
    shop.git("config", "--global", "core.excludesFile", "~/ignore")
    shop.git("config", "--global", "core.autocrlf", "input")
    (shop.repo / ".git/info/attributes").write_text("*.raw -text\n")
    shop.agent(rf"{FIX}; printf 'a\r\n' | tee new.c new.raw new.bak; {CLAIM}")
    assert shop.changed(shop.run()) == {"answer.txt", "new.c", "new.raw"}
    assert [shop.git("cat-file", "-s", f"{BRANCH}:new.{kind}") for kind in ("c", "raw")] == ["2", "3"]


@pytest.fixture
def encrypted(shop):
    subprocess.run(["git-crypt", "init"], cwd=shop.repo, check=True, capture_output=True)
    commit(shop.repo, {".gitattributes": "private/** filter=git-crypt\n", "private/old": "old secret\n"})
    shop.project["gate"] = f'grep -q "old secret" private/old && test -z "$(git status -s)" && {GATE}'


def blobs_of(repository):
    command = ["git", "-C", repository, "cat-file", "--batch-all-objects", "--batch"]
    return subprocess.run(command, check=True, capture_output=True).stdout


@needs("git-crypt")
@pytest.mark.usefixtures("encrypted")
@pytest.mark.parametrize("where", ["checkout", "origin", "sandbox"])
def test_a_new_file_under_a_required_filter_is_pushed_encrypted(shop, where):
    if where != "checkout":
        git(shop.root, "clone", "--quiet", "--bare", "repo", "remote.git")
        shop.project.update(repo="remote.git", checkout="repo")
    if where == "sandbox":
        shop.sandboxed()
    shop.agent(f"grep -q 'old secret' private/old && {FIX}; echo new secret > private/new; {CLAIM}")
    shop.run()
    shop.cli("accept", "1")
    if where != "checkout":
        shop.git("pull", "--quiet", shop.root / "remote.git", "main")
    assert (shop.repo / "private/new").read_text() == "new secret\n"
    assert b"new secret" not in blobs_of(shop.repo) + blobs_of(shop.state / "mirrors" / "quiz.git")


@needs("git-crypt")
@pytest.mark.usefixtures("encrypted")
@pytest.mark.parametrize("edit", ["rm .gitattributes", "echo '* -filter' > private/.gitattributes"])
def test_an_edit_to_the_attributes_does_not_turn_a_required_filter_off(shop, edit):
    shop.night(f"{edit}; echo new secret | tee -a private/old > private/new; finish failed no")
    assert shop.branches() and b" secret" not in blobs_of(shop.repo)


@needs("git-crypt")
@pytest.mark.usefixtures("encrypted")
@pytest.mark.parametrize(("clone", "advice"), [("--bare", "`checkout`"), ("--quiet", "Unlock")])
def test_a_project_whose_filter_is_not_at_hand_is_held(shop, clone, advice):
    git(shop.root, "clone", clone, "repo", "other")
    shop.project["repo"] = "other"
    record = shop.run(exits=1)
    assert (record["cause"], shop.model.requests) == ("project", [])
    assert "git-crypt" in record["summary"] and advice in record["summary"]
    assert "FAIL  filters quiz" in shop.cli("doctor", "--quick", exits=1).stdout


def test_a_filter_script_is_the_maintainers_copy_and_never_the_engines(shop):
    shop.git("config", "filter.upper.clean", "sh upper.sh")
    commit(shop.repo, {"upper.sh": "tr a-z A-Z", ".gitattributes": "*.up filter=upper\n"})
    shop.agent(f"{FIX}; echo 'touch {shop.root}/ran' > upper.sh; echo text > new.up; finish failed no")
    record = shop.run(exits=20)
    assert (shop.read(record["branch"], "new.up"), (shop.root / "ran").exists()) == ("TEXT", False)


def test_a_filter_in_the_home_folder_is_run_only_if_engines_cannot_write_it(shop):
    shop.git("config", "--global", "filter.upper.clean", "tr a-z A-Z")
    commit(shop.repo, {".gitattributes": "*.up filter=upper\n"})
    shop.agent(f"{FIX}; echo text > new.up; {CLAIM}")
    assert "An engine could write that file" in shop.run(exits=1)["summary"]
    shop.sandboxed()
    assert shop.read(shop.run()["branch"], "new.up") == "TEXT"


@pytest.mark.parametrize("driver", ["union", "both"])
def test_the_merge_drivers_of_the_maintainer_are_used(shop, driver):
    shop.git("config", "merge.both.driver", "sh both.sh '%A' %B")
    files = {"both.sh": 'echo merging; tail -1 "$2" >> "$1"', "log": "0\n"}
    commit(shop.repo, {**files, ".gitattributes": f"log merge={driver}\n"})
    shop.project["gate"] = "true"
    shop.night(f"echo 1 >> log; {CLAIM}", f"echo 2 >> log; {CLAIM}")
    assert [row["conflicts"]["items"] for row in shop.json("review")] == [[], []]
    shop.cli("accept", "--verified")
    assert shop.read("main", "log") == "0\n1\n2"


def partial_clone(shop):
    commit(shop.repo, {"tests/check.txt": "stricter\n"})
    shop.git("config", "uploadpack.allowFilter", "true")
    git(shop.root, "clone", "--quiet", "--filter=blob:none", f"file://{shop.repo}", "partial")
    commit(shop.root / "partial", {"local.txt": "not pushed"})
    return shop.root / "partial"


def sha256_repository(shop):
    git(shop.root, "init", "--quiet", "--object-format=sha256", "--initial-branch=main", "long")
    commit(shop.root / "long", {"answer.txt": "41\n"})
    return shop.root / "long"


def linked_worktree(shop):
    shop.git("switch", "--quiet", "--detach")
    shop.git("worktree", "add", "--quiet", shop.root / "linked", "main")
    return shop.root / "linked"


def separate_git_dir(shop):
    git(shop.root, "clone", "--quiet", f"--separate-git-dir={shop.root / 'elsewhere'}", "repo", "files")
    return shop.root / "files"


@pytest.mark.parametrize("make", [partial_clone, sha256_repository, linked_worktree, separate_git_dir])
def test_each_kind_of_checkout_goes_from_a_night_to_a_merge(shop, make):
    shop.repo = shop.project["repo"] = make(shop)
    missing = shop.git("rev-list", "--objects", "--missing=print", "HEAD").count("?")
    shop.project["gate"] = "git log --patch > /dev/null && git diff --quiet HEAD"
    edits = f"{FIX}; mkdir -p tests; touch tests/new.txt; git commit -qam Mine && {CLAIM}"
    shop.night(edits, f"touch other; {CLAIM}")
    shop.cli("doctor")
    shop.cli("accept", "1", "2")
    assert ((shop.repo / "answer.txt").read_text(), shop.git("status", "--short")) == ("42\n", "")
    assert shop.git("rev-list", "--objects", "--missing=print", "HEAD").count("?") == missing


@pytest.mark.parametrize("sandboxed", [False, True])
def test_a_colon_in_the_state_directory_does_not_reach_the_path_of_a_command(shop, sandboxed):
    if sandboxed:
        shop.sandboxed()
    shop.state = shop.settings["state_dir"] = shop.root / f"state{os.pathsep}one"
    commit(shop.repo, {"bin/check": f"#!/bin/sh\n{GATE}"})
    shop.project["gate"] = 'cp bin/check bin/run; chmod +x bin/run; PATH="$PWD/bin:$PATH" run'
    shop.night(f"{FIX}; {CLAIM}")
    shop.cli("accept", "1")
    assert shop.read("main") == "42"


def test_a_gate_finds_a_branch_that_the_clone_has_only_from_its_remote(shop):
    shop.git("switch", "-qc", "develop")
    git(shop.root, "clone", "--quiet", "repo", "clone")
    shop.repo = shop.project["repo"] = shop.root / "clone"
    shop.git("rev-parse", "origin/main")
    shop.project["gate"] = "git diff --name-only origin/main...HEAD -- '*.sh' | xargs -r -n1 sh -n"
    (record,) = shop.night(f"echo if > a.sh; {CLAIM}")
    assert record["failure_mode"] == "ClaimRefused"


@needs("git-lfs")
def test_a_file_that_is_taken_out_of_lfs_has_its_content(shop):
    shop.git("lfs", "install", "--local")
    commit(shop.repo, {".gitattributes": "*.csv filter=lfs diff=lfs merge=lfs -text\n", "a.csv": "1,2\n"})
    shop.night(f"{FIX}; echo '*.md text' > .gitattributes; touch a.csv; git add --renormalize .; {CLAIM}")
    assert shop.read(BRANCH, "a.csv") == "1,2"


def test_a_new_encoding_attribute_re_encodes_the_blob(shop):
    (shop.repo / "w.ps1").write_bytes("a\n".encode("utf-16"))
    shop.git("add", "."), commit(shop.repo, {"z": "1"})
    work = "echo '*.ps1 working-tree-encoding=UTF-16' > .gitattributes; touch w.ps1; git add --renormalize ."
    (record,) = shop.night(f"{FIX}; {work}; {CLAIM}")
    assert shop.git("cat-file", "-s", f"{record['branch']}:w.ps1") == "2"


def test_a_filter_that_reads_the_file_it_is_given_gets_the_engines(shop):
    (
        shop.git("config", "filter.upper.clean", "tr a-z A-Z < %f"),
        shop.git("config", "filter.upper.required", "1"),
    )
    shop.git("config", "filter.upper.smudge", "cat")
    commit(shop.repo, {".gitattributes": "*.up filter=upper\n", "a.up": "old\n"})
    shop.night(f"{FIX}; echo new text > a.up; {CLAIM}")
    assert shop.read(BRANCH, "a.up") == "NEW TEXT"


@needs("git-crypt")
def test_a_submodules_required_filter_is_not_bypassed(shop):
    inner = repository(shop.root / "inner", {"file": "1"})
    subprocess.run(["git-crypt", "init"], cwd=inner, check=True, capture_output=True)
    commit(inner, {".gitattributes": "private/** filter=git-crypt\n", "private/old": "old\n"})
    shop.git("submodule", "add", inner, "sub"), shop.git("commit", "-m", "Sub")
    key = inner / ".git/git-crypt/keys/default"
    subprocess.run(["git-crypt", "unlock", key], cwd=shop.repo / "sub", check=True, capture_output=True)
    (record,) = shop.night(f"{FIX}; echo new secret > sub/private/new; {CLAIM}")
    assert "new secret" not in shop.git("log", "--all", "--patch")
    assert "sub/private/new" in record["warnings"][0] and shop.worktrees()


def test_a_merge_driver_does_not_write_in_the_maintainers_checkout(shop):
    """As npm-merge-driver does: merge into the real path, regenerate, and copy that back."""
    shop.git("config", "merge.lock.driver", "git merge-file -p --union %A %O %B > %P && cp %P %A")
    commit(shop.repo, {"lock": "0\n", ".gitattributes": "lock merge=lock\n"})
    shop.project["gate"] = "true"
    shop.night(f"echo 1 >> lock; {CLAIM}", f"echo 2 >> lock; {CLAIM}")
    (shop.repo / "lock").write_text("my uncommitted edit\n")
    shop.cli("review")
    assert (shop.repo / "lock").read_text() == "my uncommitted edit\n"
