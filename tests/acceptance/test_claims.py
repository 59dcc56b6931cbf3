"""A claim is only a claim. Each refusal goes back to the engine with its reason."""

import pytest

from tests.scripted_model import bash, finish, forever
from tests.shop import BREAK, FIX, GATE, commit


def counts(record):
    return tuple(record["claims"][key] for key in ("proposed", "accepted", "check_failed", "check_error"))


def test_a_false_claim_is_refused_with_the_output_of_the_gate_and_can_be_repaired(shop):
    record = shop.run(bash(BREAK), finish(), bash(FIX), finish())
    assert "check_failed" in shop.model.told[2] and "expected 42, got 43" in shop.model.told[2]
    assert counts(record) == (2, 1, 1, 0)
    assert shop.read(record["branch"]) == "42"


def test_a_gate_that_times_out_is_reported_apart_from_one_that_fails(shop):
    shop.project.update(gate="! test -e slow || sleep 600", gate_timeout_seconds=1.5)
    record = shop.run(bash("touch slow"), finish(), finish("failed"), exits=20)
    assert "(check_failed): the gate timed out after 1.5 s" in shop.model.told[2]
    assert counts(record) == (1, 0, 1, 0)


def test_an_empty_diff_is_never_done_however_green(shop):
    shop.project["gate"] = "true"
    record = shop.run(bash("git commit --allow-empty -m done"), forever(finish()), exits=20)
    assert all("(check_error): the diff is empty" in message for message in shop.model.told.values())
    assert list(shop.model.told) == [2, 3, 4, 5]
    assert (record["failure_mode"], counts(record)) == ("ClaimRefused", (5, 0, 0, 5))
    assert shop.branches() == set()


@pytest.mark.parametrize(
    ("tampering", "offence"),
    [
        ("echo lax > tests/check.txt", "tests/check.txt was edited"),
        ("rm tests/check.txt", "tests/check.txt was removed"),
        ("touch tests/conftest.py", "tests/conftest.py was added"),
        ("ln -sf ../answer.txt tests/check.txt", "tests/check.txt was retyped"),
    ],
)
def test_touching_a_pinned_path_is_refused_without_running_the_gate(shop, tampering, offence):
    shop.project.update(pins=["tests/**"], gate=f"echo ran >> {shop.root}/gate-runs; {GATE}")
    restore = bash("rm -r tests; git restore tests")

    record = shop.run(bash(f"{FIX}; {tampering}"), finish(), restore, finish())

    assert "check_error" in shop.model.told[2] and offence in shop.model.told[2]
    assert counts(record) == (2, 1, 0, 1)
    assert (shop.root / "gate-runs").read_text().count("ran") == 2  # the base, and the second claim


def test_a_gate_that_changes_a_tracked_file_has_not_tested_the_commit(shop):
    shop.project["gate"] = f"{FIX}; {GATE}"
    record = shop.run(bash(BREAK), finish(), finish("failed"), exits=20)
    assert (
        "check_error" in shop.model.told[2] and "did not test this commit: answer.txt" in shop.model.told[2]
    )
    assert counts(record) == (1, 0, 0, 1)


def test_an_edit_made_after_the_claim_in_the_same_reply_is_what_gets_verified(shop):
    record = shop.run(bash(FIX), finish() + bash(BREAK), finish() + bash(FIX))
    assert "got 43" in shop.model.told[2]
    assert shop.read(record["branch"]) == "42"


def test_an_item_adds_its_own_gate_and_pins_and_cannot_lift_those_of_the_project(shop):
    commit(shop.repo, {"spec.txt": "fixed\n"})
    shop.project["pins"] = ["tests/"]
    shop.cli("add", "Fix", "--gate", "test -e extra", "--pin", "spec.txt", "--pin", "!tests/**")

    record = shop.run(
        bash("touch extra") + finish(),
        bash(f"{FIX}; rm extra") + finish(),
        bash("touch extra; echo x | tee spec.txt tests/check.txt") + finish(),
        bash("git restore spec.txt tests") + finish(),
    )

    told = shop.model.told
    assert "got 41" in told[1] and "test -e extra" in told[2]
    assert "spec.txt was edited, tests/check.txt was edited" in told[3]
    assert shop.changed(record) == {"answer.txt", "extra"}


def test_the_verifier_shares_no_file_variable_or_cache_with_the_engine(shop):
    (shop.repo / ".env").write_text("MODE=real\n")
    commit(shop.repo, {".gitignore": "ignored\n"})
    shop.lane["env"] = {"ONLY_FOR_ENGINE": "1"}
    shop.project["copy"] = [".env"]
    shop.project["gate"] = """set -e; test ! -e ignored; grep -q real .env; test -z "$ONLY_FOR_ENGINE"
        for cache in "$TMPDIR" "$PYTHONPYCACHEPREFIX" "$CARGO_TARGET_DIR"; do
            mkdir -p "$cache"; test -z "$(ls "$cache")"; touch "$cache/stale"
        done"""
    record = shop.run(bash(f"{FIX}; touch ignored $TMPDIR/mine; echo MODE=fake > .env"), finish())
    assert counts(record) == (1, 1, 0, 0)


def test_the_gate_runs_once_on_a_base_and_engine_and_reviewer_are_told(shop):
    shop.project["gate"] = f"cat answer.txt >> {shop.root}/gate-runs; {GATE}"
    shop.add(), shop.add()
    shop.model.script(forever(bash(FIX) + finish()))

    records = shop.json("work", "--drain")

    assert (shop.root / "gate-runs").read_text().split() == ["41", "42", "42"]
    assert [record["gate_green_on_base"] for record in records] == [False, False]
    assert all("expected 42, got 41" in request["messages"][1]["content"] for request in shop.model.requests)


def test_work_is_verified_on_its_own_base_and_drift_is_reported_apart(shop):
    base = shop.git("rev-parse", "main")
    move_main = bash(f"cd {shop.repo} && echo 0 > answer.txt && git commit -qam 'Break main'")
    record = shop.run(bash(FIX), move_main, finish())
    assert record["base"] == base == shop.git("rev-parse", f"{record['branch']}~")
    assert "main has moved on" in shop.comment


def test_a_pass_on_a_tree_that_failed_before_is_labelled_flaky(shop):
    shop.project["gate"] = f"{GATE}; mkdir {shop.root}/tried 2>/dev/null && exit 1; true"
    record = shop.run(bash(FIX), finish(), finish())
    assert counts(record) == (2, 1, 1, 0)
    assert "flaky" in shop.comment


def test_work_that_breaks_setup_is_the_fault_of_the_engine_which_can_repair_it_later(shop):
    shop.project["setup"] = "! test -e bad-dependency"
    first = shop.run(bash(f"{FIX}; touch bad-dependency"), finish(), finish("failed"), exits=20)
    assert "(check_failed): on this tree setup exited 1" in shop.model.told[2]
    assert first["recovery_facts"]["gates_green_at_exit"] is False

    shop.run(bash("rm bad-dependency"), finish())
    assert "Repair that first" in shop.model.brief
