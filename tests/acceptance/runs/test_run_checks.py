"""`run_checks` is the verifier's own run, so a claim of the same files needs no second one."""

import pytest

from tests.support.app import BRANCH, BREAK, FIX, GATE, commit, eventually
from tests.support.scripted_model import CHECKS, bash, call, finish


def counting(app, gate=GATE):
    """Give the project a gate that notes each run. Return a function that lists the answers that it saw."""
    app.out.mkdir(exist_ok=True)
    app.project["gate"] = f"cat answer.txt >> {app.out}/runs; {gate}"
    return lambda: [answer for answer in (app.out / "runs").read_text().split() if answer != "41"]


def test_a_claim_of_the_files_that_have_just_passed_costs_no_second_run(app):
    runs = counting(app)
    record = app.run(bash(FIX), CHECKS, CHECKS, finish())
    assert runs() == ["42"] and record["evidence"] == "proven"
    assert record["receipt"]["commit"] == app.git("rev-parse", BRANCH)
    assert "has just passed on the same files" in app.cli("logs", "1").stdout


def test_files_that_have_changed_since_are_verified_afresh(app):
    runs = counting(app)
    record = app.run(bash(FIX), CHECKS, bash(BREAK), finish(), finish("failed"), exits=20)
    assert runs() == ["42", "43"] and record["claims"]["check_failed"] == 1


@pytest.mark.parametrize("is_sandboxed", [False, True])
@pytest.mark.parametrize("reader", ["setup", "gate"])
def test_a_command_that_looks_at_the_commit_is_run_on_the_one_that_is_delivered(app, reader, is_sandboxed):
    if is_sandboxed:
        app.sandboxed()
    read = "git log -1 > $TMPDIR/message"
    app.project["gate"] = f"{GATE}; ! grep Sloppy $TMPDIR/message"
    app.project[reader] = f"{read}; {app.project['gate']}" if reader == "gate" else read

    record = app.run(bash(FIX), CHECKS, finish(summary="Sloppy work."), finish(summary="Neat work."))

    assert "The gate passed" in app.model.results[1]
    assert (record["claims"]["check_failed"], record["claims"]["accepted"]) == (1, 1)


def test_a_gate_that_reads_the_subject_sees_the_one_that_a_claim_would_have(app):
    app.project["gate"] = "git log -1 --format=%s | grep -qx 'Fix the answer'"
    app.run(bash(FIX), CHECKS, finish())
    assert "The gate passed" in app.model.results[1]


def test_a_gate_that_passes_only_on_the_subject_of_the_claim_is_not_called_flaky(app):
    app.project["gate"] = "test ! -e new || git log -1 --format=%s | grep -q ^fix:"
    claim = call("finish", disposition="done", summary="Done.", subject="fix: the answer")
    record = app.run(bash("touch new"), CHECKS, claim)
    assert "a better one as `subject`" in app.model.results[1] and record["warnings"] == []


def test_a_stop_while_that_is_found_out_leaves_the_claim_standing(app):
    refuse = f"test ! -e {app.root}/once || (touch {app.root}/twice; sleep 60); touch {app.root}/once; false"
    app.project["gate"] = f"test ! -e new || git log -1 --format=%s | grep -q ^fix: || ({refuse})"
    claim = call("finish", disposition="done", summary="Done.", subject="fix: the answer")
    app.model.script(bash("touch new"), CHECKS, claim)
    run = app.start("run", app.add())
    eventually((app.root / "twice").exists)
    run.terminate(), app.wait(run)
    assert app.json("show", "1")["runs"][0]["disposition"] == "done"


def test_another_subject_does_not_excuse_a_flaky_gate_that_looks_at_the_commit(app):
    counting(app, f"git rev-parse HEAD; test $(grep -c 42 {app.out}/runs) -ge 2")
    claim = call("finish", disposition="done", summary="Done.", subject="Set the answer")
    (warning,) = app.run(bash(FIX), CHECKS, claim)["warnings"]
    assert "The gate is flaky" in warning


def test_a_pass_after_a_failure_of_the_same_files_is_warned_of(app):
    runs = counting(app, f"test $(grep -c 42 {app.out}/runs) = 2")
    record = app.run(bash(FIX), CHECKS, CHECKS, finish())
    assert runs() == ["42", "42"] and "The gate is flaky" in record["warnings"][0]


def test_a_failure_names_the_ignored_files_that_the_clean_checkout_lacks(app):
    commit(app.repo, {".gitignore": "data\n"})
    app.project["gate"] = "test -e data"
    app.run(bash("touch data new"), CHECKS, bash("git add -f data"), CHECKS, finish())
    assert "git ignores them" in app.model.results[1] and "    data\n" in app.model.results[1]
    assert app.model.results[3].startswith("The gate passed")


def test_the_engine_is_told_what_to_do_about_a_gate_that_rewrites_its_files(app):
    app.project["gate"] = "sed -i 's/ //' answer.txt"
    app.run(bash("echo '4 2' > answer.txt"), CHECKS, bash(app.project["gate"]), finish())
    assert "changed tracked files" in app.model.results[1] and "in your own checkout" in app.model.results[1]
    assert app.read(BRANCH) == "42"
