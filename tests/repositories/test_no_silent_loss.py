"""What an engine wrote is on its branch, or is kept elsewhere and named."""

import re

import pytest

from tests.support.app import BRANCH, FIX, GATE, commit, git, repository
from tests.support.scripted_model import CHECKS, bash, finish

CLAIM = "finish done ok"
WRITE = "mkdir -p src/lib; echo precious > src/lib/impl.sh"


@pytest.fixture
def ignoring(app):
    commit(app.repo, {".gitignore": "lib/\nbuild/\n*.log\n.env\n"})


@pytest.mark.usefixtures("ignoring")
@pytest.mark.parametrize("ending", [f"{FIX}; {CLAIM}", "finish failed no"])
def test_a_file_in_an_ignored_path_is_kept_off_the_branch_and_named(app, ending):
    (record,) = app.night(f"{WRITE}; {ending}")
    (warning,) = record["warnings"]
    assert "src/lib/impl.sh" in warning and "precious" not in app.git("log", "--all", "--patch")
    app.git(*re.search("`git (.*)`", warning)[1].split())
    assert app.read("FETCH_HEAD", "src/lib/impl.sh") == "precious"


@pytest.mark.usefixtures("ignoring")
def test_the_engine_is_told_at_its_claim_and_can_add_the_file(app):
    app.project["gate"] = "test -e src/lib/impl.sh"
    record = app.run(bash(WRITE), finish(), bash("git add -f src/lib/impl.sh"), finish())
    assert "src/lib/impl.sh" in str(app.model.requests[2]).partition("Git ignores")[2]
    assert (app.changed(record), record["warnings"]) == ({"src/lib/impl.sh"}, [])
    assert (record["claims"]["proposed"], record["claims"]["check_failed"]) == (1, 0)


@pytest.mark.usefixtures("ignoring")
def test_what_setup_the_gate_and_tools_make_is_not_taken_for_work(app):
    (app.repo / ".env").write_text("A=1")
    build = "mkdir -p build; for f in *.txt; do touch build/$f.out; done"
    app.project.update(copy=[".env"], setup="mkdir lib; touch lib/dep", gate=f"{build}; touch a.log; {GATE}")
    caches = "mkdir -p node_modules/x lib/cache; touch node_modules/x/y.log lib/cache/CACHEDIR.TAG lib/x.pyc"
    work = f"{FIX}; touch new.txt lib/mine; {build}; {caches}"
    (warning,) = app.run(CHECKS, bash(work), finish(), finish())["warnings"]
    assert "on no branch: lib/mine. " in warning


@pytest.mark.usefixtures("ignoring")
def test_an_edit_to_an_ignored_file_that_setup_made_is_kept_and_named(app):
    app.project["setup"] = "mkdir lib; touch lib/edited lib/untouched lib/deleted"
    (record,) = app.night(f"echo precious > lib/edited; rm lib/deleted; {FIX}; {CLAIM}")
    assert app.changed(record) == {"answer.txt"} and app.json("accept", "--verified")[0]["ok"]
    app.git(*re.search("during the run: lib/edited\\. .*`git (.*)`", record["warnings"][0])[1].split())
    assert app.read("FETCH_HEAD", "lib/edited") == "precious"


@pytest.mark.usefixtures("ignoring")
def test_an_ignored_file_past_the_limit_is_named_as_not_kept(app):
    (record,) = app.night(f"{WRITE}; truncate -s 50M big.log; {FIX}; {CLAIM}")
    kept, dropped = record["warnings"]
    assert "impl.sh" in kept and "not kept: big.log" in dropped


@pytest.mark.parametrize(
    "lock",
    ["chmod 644 src", "chmod 000 src/deep", "chmod 311 src/deep", "chmod 000 src/deep/* src", "chmod 0 ."],
)
def test_an_edit_that_its_owner_may_no_longer_read_is_delivered(app, lock):
    """Root reads everything anyway, so `tests/run-unprivileged` is what gives this test its meaning.

    The edit keeps the file's size and, mostly, the second of its checkout. It is looked for a second later.
    """
    commit(app.repo, {"src/deep/old": "1\n"})
    app.agent(f"{FIX}; echo 2 | tee src/deep/old > src/deep/new; {CLAIM}; {lock}; sleep 1")
    app.add(), app.add()
    for record in app.json("work", "--drain"):
        assert app.changed(record) == {"answer.txt", "src/deep/old", "src/deep/new"}
    assert (app.read(BRANCH, "src/deep/old"), app.worktrees()) == ("2", [])


@pytest.mark.parametrize(("key", "written"), [("pass_env", "[redacted]"), ("inherit_env", "eu-central-1")])
def test_a_variable_is_masked_in_the_task_with_a_warning_unless_it_is_only_inherited(app, key, written):
    app.env["AWS_REGION"] = "eu-central-1"
    app.project.update({key: ["AWS_REGION"], "gate": 'test "$AWS_REGION"'})
    (record,) = app.night(f"echo 'eu-central-1' > region; {CLAIM}")
    assert git(app.repo, "show", f"{BRANCH}:region") == written
    assert ["AWS_REGION" in w and "inherit_env" in w for w in record["warnings"]] == [True] * (
        key == "pass_env"
    )


def test_an_ignored_file_in_a_submodule_is_named(app):
    inner = repository(app.root / "inner", {".gitignore": "lib/\n"})
    app.git("submodule", "add", inner, "sub"), app.git("commit", "-m", "Sub")
    (record,) = app.night(f"{FIX}; mkdir sub/lib; echo precious > sub/lib/impl.sh; {CLAIM}")
    assert "impl.sh" in str(record["warnings"])


def test_ignored_files_of_an_earlier_attempt_are_still_named(app):
    commit(app.repo, {".gitignore": "lib/\n"})
    first = "mkdir -p src/lib; echo precious > src/lib/impl.sh; touch first; finish failed no"
    app.settings["lanes"]["strong"] = {"engine": "command", "command": ["sh", "-c", f"{FIX}; {CLAIM}"]}
    app.settings["default_lane"] = "local"
    app.agent(first, escalate_to="strong")
    app.add()
    records = app.json("work", "--drain")
    assert [record["disposition"] for record in records] == ["failed", "done"]
    assert "impl.sh" in app.cli("review").stdout + app.cli("review", "1").stdout


@pytest.mark.usefixtures("ignoring")
@pytest.mark.parametrize(
    "build",
    [
        "mkdir -p build/deep; touch build/CMakeCache.txt build/deep/depend.internal",
        "mkdir lib; touch lib/libx.a lib/libx.so.1.7 lib/x-1-py3-none-any.whl; cp /bin/sh lib/program",
        "mkdir build; printf '*' > build/.gitignore; touch build/x.tar.gz",
        "mkdir -p build/report; touch build/coverage-final.json build/report/index.html",
    ],
)
def test_output_of_a_build_that_only_the_engine_ran_draws_no_warning(app, build):
    (record,) = app.night(f"{FIX}; {build}; {CLAIM}")
    assert (record["disposition"], record["warnings"], record["iterations"]) == ("done", [], 1)


@pytest.mark.usefixtures("ignoring")
@pytest.mark.parametrize(("then", "disposition"), [("true", "done"), ("touch more", "infra")])
def test_a_claim_stands_if_the_engine_crashes_on_hearing_of_its_ignored_files(app, then, disposition):
    app.agent(f"test -e src/lib && {{ {then}; exit 3; }}; {WRITE}; {FIX}; {CLAIM}")
    app.add()
    assert app.json("work", "--drain")[0]["disposition"] == disposition
