"""How many gates and git processes an item takes."""

import os
import shutil

from tests.support.app import commit

CLAIM = "finish done ok"
GATE = "for test in tests/*.sh; do sh $test || exit; done"


def gates_for(app, script):
    (log := app.root / "gates").write_text("")
    app.project["gate"] = f"echo >> {log}; {GATE}"
    (record,) = app.night(f"{script}; {CLAIM}")
    return len(log.read_text()), record["evidence"]


def test_a_cross_check_runs_only_the_gates_whose_answer_is_not_known(app):
    commit(app.repo, {"tests/old.sh": "true"})
    new_test = "touch feature; echo 'test -e feature' > tests/new.sh"
    assert gates_for(app, "touch feature") == (2, "unproven")  # the base, and the claim
    assert gates_for(app, new_test) == (2, "tested")  # the claim, and the new test on the base's code
    assert gates_for(app, f"{new_test}; touch more") == (1, "tested")  # that tree has been judged
    assert gates_for(app, f"{new_test}; touch other; echo : > tests/old.sh") == (3, "tested")


def test_a_gate_that_is_killed_on_the_code_of_the_base_shows_nothing(app):
    commit(app.repo, {"tests/old.sh": "true"})
    assert (
        gates_for(app, "touch feature; echo 'test -e feature || kill -9 $$' > tests/new.sh")[1] == "unproven"
    )


def test_an_item_that_adds_code_and_a_test_starts_at_most_twenty_git_processes(app):
    (wrapper := app.root / "bin" / "git").parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\necho "$@" >> {app.root}/calls\nexec {shutil.which("git")} "$@"\n')
    wrapper.chmod(0o755)
    app.env["PATH"] = f"{wrapper.parent}:{os.environ['PATH']}"
    app.project["gate"] = "true"
    app.git("clone", "--bare", ".", "../origin.git")
    app.project["repo"] = "origin.git"

    app.night(*(f"touch {name} tests/{name}.sh; {CLAIM}" for name in "abc"))

    calls = (app.root / "calls").read_text().splitlines()
    *_, second, third = (number for number, call in enumerate(calls) if " push " in call)
    assert 10 < third - second <= 20


def test_a_push_to_a_local_repository_starts_no_gc_there(app):
    app.git("config", "gc.autoPackLimit", "1")
    for name in "ab":
        app.git("-c", "gc.auto=0", "commit", "--allow-empty", "-qm", name), app.git("repack", "-q")
    (record,) = app.night(f"echo 42 > answer.txt; {CLAIM}")
    assert (app.repo / ".git/refs/heads" / record["branch"]).exists()  # a gc begins by packing the refs
