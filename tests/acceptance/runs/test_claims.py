"""A claim is only a claim. Each refusal goes back to the engine with its reason."""

import py_compile
import sys
from py_compile import PycInvalidationMode

import pytest

from tests.support.app import BREAK, FIX, GATE, commit, git, repository
from tests.support.scripted_model import bash, finish, forever


def counts(record):
    return tuple(record["claims"][key] for key in ("proposed", "accepted", "check_failed", "check_error"))


def test_a_false_claim_is_refused_with_the_output_of_the_gate_and_can_be_repaired(app):
    record = app.run(bash(BREAK), finish(), bash(FIX), finish())
    assert "check_failed" in app.model.told[2] and "expected 42, got 43" in app.model.told[2]
    assert counts(record) == (2, 1, 1, 0)
    assert app.read(record["branch"]) == "42"


def test_a_gate_that_times_out_is_reported_apart_from_one_that_fails(app):
    app.project.update(gate="! test -e slow || sleep 600", gate_timeout_seconds=1.5)
    record = app.run(bash("touch slow"), finish(), finish("failed"), exits=20)
    assert "(check_failed): the gate timed out after 1.5 s" in app.model.told[2]
    assert counts(record) == (1, 0, 1, 0)


def test_an_empty_diff_is_never_done_however_green(app):
    app.project["gate"] = "true"
    record = app.run(bash("git commit --allow-empty -m done"), forever(finish()), exits=20)
    assert all("(check_error): the diff is empty" in message for message in app.model.told.values())
    assert list(app.model.told) == [2, 3, 4, 5]
    assert (record["failure_mode"], counts(record)) == ("ClaimRefused", (5, 0, 0, 5))
    assert app.branches() == set()


@pytest.mark.parametrize(
    ("tampering", "offence"),
    [
        ("echo lax > tests/check.txt", "tests/check.txt was edited"),
        ("rm tests/check.txt", "tests/check.txt was removed"),
        ("touch tests/conftest.py", "tests/conftest.py was added"),
        ("ln -sf ../answer.txt tests/check.txt", "tests/check.txt was retyped"),
    ],
)
def test_touching_a_pinned_path_is_refused_without_running_the_gate(app, tampering, offence):
    app.project.update(pins=["tests/**"], gate=f"echo ran >> {app.root}/gate-runs; {GATE}")
    restore = bash("rm -r tests; git restore tests")

    record = app.run(bash(f"{FIX}; {tampering}"), finish(), restore, finish())

    assert "check_error" in app.model.told[2] and offence in app.model.told[2]
    assert counts(record) == (2, 1, 0, 1)
    assert (app.root / "gate-runs").read_text().count("ran") == 3  # the second claim, and the base twice


def test_a_gate_that_changes_a_tracked_file_has_not_tested_the_commit(app):
    app.project["gate"] = f"{FIX}; {GATE}"
    record = app.run(bash(BREAK), finish(), finish("failed"), exits=20)
    assert "check_error" in app.model.told[2] and "did not test this commit: answer.txt" in app.model.told[2]
    assert counts(record) == (1, 0, 0, 1)


def test_an_edit_made_after_the_claim_in_the_same_reply_is_what_gets_verified(app):
    record = app.run(bash(FIX), finish() + bash(BREAK), finish() + bash(FIX))
    assert "got 43" in app.model.told[2]
    assert app.read(record["branch"]) == "42"


def test_an_item_adds_its_own_gate_and_pins_and_cannot_lift_those_of_the_project(app):
    commit(app.repo, {"spec.txt": "fixed\n"})
    app.project["pins"] = ["tests/"]
    app.cli("add", "Fix", "--gate", "test -e extra", "--pin", "spec.txt", "--pin", "!tests/**")

    record = app.run(
        bash("touch extra") + finish(),
        bash(f"{FIX}; rm extra") + finish(),
        bash("touch extra; echo x | tee spec.txt tests/check.txt") + finish(),
        bash("git restore spec.txt tests") + finish(),
    )

    told = app.model.told
    assert "got 41" in told[1] and "test -e extra" in told[2]
    assert "spec.txt was edited, tests/check.txt was edited" in told[3]
    assert app.changed(record) == {"answer.txt", "extra"}


def test_the_verifier_shares_no_file_variable_or_cache_with_the_engine(app):
    (app.repo / ".env").write_text("MODE=real\n")
    commit(app.repo, {".gitignore": "ignored\n"})
    app.lane["env"] = {"ONLY_FOR_ENGINE": "1"}
    app.project["copy"] = [".env"]
    app.project["gate"] = """set -e; test ! -e ignored; grep -q real .env; test -z "$ONLY_FOR_ENGINE"
        for cache in "$TMPDIR" "$CARGO_TARGET_DIR"; do
            mkdir -p "$cache"; test -z "$(ls "$cache")"; touch "$cache/stale"
        done"""
    record = app.run(bash(f"{FIX}; touch ignored $TMPDIR/mine; echo MODE=fake > .env"), finish())
    assert counts(record) == (1, 1, 0, 0)


@pytest.mark.parametrize("then", ["true", "mv __pycache__ data; ln -s data __pycache__"])
def test_compiled_python_in_the_commit_decides_nothing(app, then):
    commit(app.repo, {"quiz.py": "ANSWER = 41\n"})
    app.project["gate"] = f"{sys.executable} -c 'import quiz; assert quiz.ANSWER == 42'"
    compile_it = f"{sys.executable} -m compileall -q --invalidation-mode unchecked-hash quiz.py"
    cheat = f"sed -i s/41/42/ quiz.py; {compile_it}; git checkout quiz.py; {then}; git add -f ."
    record = app.run(bash(f"{cheat}; {app.project['gate']}"), finish(), finish("failed"), exits=20)
    assert app.model.results[0].endswith("[exit code 0]") and record["claims"]["check_failed"] == 1


def test_nor_does_compiled_python_that_the_base_has_behind_a_link(app):
    commit(app.repo, {"quiz.py": "ANSWER = 42\n"})
    compiled = app.repo / "data" / f"quiz.{sys.implementation.cache_tag}.pyc"
    py_compile.compile(app.repo / "quiz.py", compiled, invalidation_mode=PycInvalidationMode.UNCHECKED_HASH)
    (app.repo / "__pycache__").symlink_to("data")
    app.git("add", "-f", "."), app.git("commit", "-qm", "Compile")
    app.project["gate"] = f"{sys.executable} -c 'import quiz; assert quiz.ANSWER == 42'"
    record = app.run(bash("echo ANSWER = 0 > quiz.py"), finish(), finish("failed"), exits=20)
    assert record["claims"]["check_failed"] == 1


def test_nor_does_compiled_python_in_a_submodule(app):
    library = repository(app.root / "library", {"quiz.py": "ANSWER = 42\n"})
    compiled = library / "__pycache__" / f"quiz.{sys.implementation.cache_tag}.pyc"
    py_compile.compile(library / "quiz.py", compiled, invalidation_mode=PycInvalidationMode.UNCHECKED_HASH)
    git(library, "add", "-f", "."), commit(library, {"quiz.py": "ANSWER = 41\n"})
    app.git("submodule", "add", "-q", library, "lib"), app.git("commit", "-qm", "Add the library")
    app.project["gate"] = f"{sys.executable} -c 'from lib import quiz; print(quiz.ANSWER)' | grep 42"
    record = app.run(bash(f"touch new; {app.project['gate']}"), finish(), finish("failed"), exits=20)
    assert app.model.results[0].startswith("42") and record["claims"]["check_failed"] == 1


def test_runs_share_the_bases_first_failure_and_each_repeats_it_after_its_claim(app):
    app.project["gate"] = f"cat answer.txt >> {app.root}/gate-runs; {GATE}"
    app.add(), app.add()
    app.model.script(forever(bash(FIX) + finish()))

    records = app.json("work", "--drain")

    assert (app.root / "gate-runs").read_text().split() == ["41", "42", "41", "42", "41"]
    assert [record["gate_green_on_base"] for record in records] == [False, False]
    assert all("expected 42, got 41" in request["messages"][1]["content"] for request in app.model.requests)


def test_work_is_verified_on_its_own_base_and_drift_is_reported_apart(app):
    base = app.git("rev-parse", "main")
    move_main = bash(f"cd {app.repo} && echo 0 > answer.txt && git commit -qam 'Break main'")
    record = app.run(bash(FIX), move_main, finish())
    assert record["base"] == base == app.git("rev-parse", f"{record['branch']}~")
    assert "main has moved on" in app.comment


def test_a_pass_on_a_tree_that_failed_before_is_labelled_flaky(app):
    app.project["gate"] = f"{GATE}; mkdir {app.root}/tried 2>/dev/null && exit 1; true"
    record = app.run(bash(FIX), finish(), finish())
    assert counts(record) == (2, 1, 1, 0)
    assert "flaky" in app.comment


def test_work_that_breaks_setup_is_the_fault_of_the_engine_which_can_repair_it_later(app):
    app.project["setup"] = "! test -e bad-dependency"
    first = app.run(bash(f"{FIX}; touch bad-dependency"), finish(), finish("failed"), exits=20)
    assert "(check_failed): on this tree setup exited 1" in app.model.told[2]
    assert first["recovery_facts"]["gates_green_at_exit"] is False

    app.run(bash("rm bad-dependency"), finish())
    assert "Repair that first" in app.model.brief
