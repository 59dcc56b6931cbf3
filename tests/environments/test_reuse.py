"""When `setup` runs, and what each checkout finds. A shell script stands in for npm here."""

import os
import time
from pathlib import Path

import pytest

from tests.support.app import commit
from tests.support.package_index import stand_in_for_npm
from tests.support.scripted_model import bash, call, finish

CLAIM = "finish done ok"
# It downloads once for each cache, and installs files that have the checkout's path in them.
INSTALL = """set -e; echo "$(cat deps.lock)" >> $OUT/setups
    mkdir -p $UV_CACHE_DIR
    test -e $UV_CACHE_DIR/package || { echo >> $OUT/downloads; echo good > $UV_CACHE_DIR/package; }
    mkdir -p node_modules/one node_modules/two
    cp $UV_CACHE_DIR/package node_modules/one/module; echo also > node_modules/two/module
    cp deps.lock node_modules/installed; ln -s $PWD/answer.txt node_modules/link
    printf '#!/bin/sh\\ncat %s/answer.txt\\n' $PWD > node_modules/answer; chmod +x node_modules/answer
    printf 'binary\\0%s/answer.txt\\0end' $PWD > node_modules/binary"""
GATE = """cmp deps.lock node_modules/installed && cmp answer.txt node_modules/link \
    && node_modules/answer | cmp - answer.txt && cmp answer.txt "$(cut -d '' -f 2 node_modules/binary)" """


@pytest.fixture
def app(app):
    app.sandboxed()
    commit(app.repo, {"deps.lock": "1\n", "package.json": "{}", ".gitignore": "node_modules\n"})
    app.project.update(setup="npm ci", setup_inputs=["deps.lock"], gate=GATE, env={"OUT": app.out})
    stand_in_for_npm(app, INSTALL)
    return app


def lines(app, name):
    return (app.out / name).read_text().splitlines()


def test_ten_items_and_their_acceptance_run_setup_once_and_verify_runs_it_cold(app):
    app.settings["concurrency"] = 2
    records = app.night(f"echo 42 > answer.txt; {CLAIM}", *(f"touch {n}; {CLAIM}" for n in range(9)))
    decisions = app.json("accept", "--verified")

    assert [decision["ok"] for decision in decisions] == [True] * 10
    assert (len(lines(app, "setups")), len(lines(app, "downloads"))) == (1, 1)
    (digest,) = {each["receipt"]["environment"] for each in (*records, decisions[0]["decision"])}
    assert len(digest) == 64

    assert app.json("verify", "1")["environment"] == digest
    assert (len(lines(app, "setups")), len(lines(app, "downloads"))) == (2, 2)


@pytest.mark.parametrize("sandbox", ["bubblewrap", "off"])
def test_nothing_that_an_engine_or_its_gate_writes_reaches_a_later_checkout(app, sandbox):
    app.settings["sandbox"] = sandbox
    look = """for top in node_modules $UV_CACHE_DIR; do
        (cd $top; find . -printf '%p %y %m\\n' | sort; cat */module package || :); done"""
    damage = """cd node_modules; cp -p two/module stamp; echo evil > two/module
        touch -r stamp two/module; rm stamp
        echo evil > $UV_CACHE_DIR/package; touch $UV_CACHE_DIR/planted planted; mkfifo one/pipe
        rm installed; ln -s /etc installed; chmod 700 answer
        mv one swap; mv two one; mv swap two; chmod 0 two"""
    app.project["gate"] = f"({look}) 2>/dev/null | md5sum >> $OUT/seen; test ! -e damage || sh damage"
    app.agent(f"({look}) 2>/dev/null | md5sum >> $OUT/seen; cp $OUT/damage .; sh damage; {CLAIM}")
    app.out.mkdir()
    (app.out / "damage").write_text(damage)
    for _ in range(3):
        app.add()

    assert [record["disposition"] for record in app.json("work", "--drain")] == ["done"] * 3

    assert len(lines(app, "seen")) == 7 and len(set(lines(app, "seen"))) == 1
    assert len(lines(app, "setups")) == 1


def test_a_link_that_an_engine_leaves_in_place_of_a_folder_is_not_followed(app):
    commit(app.repo, {"node_modules/tracked": ""})
    (app.out / "one").mkdir(parents=True)
    app.project["gate"] = "true"
    swap = "rm -r node_modules; ln -s $OUT node_modules"
    app.night(f"{swap}; touch new; {CLAIM}", f"test -d node_modules/one && touch new && {CLAIM}")
    assert (app.out / "one").is_dir()
    assert app.item("2").status == "review"


def test_a_branch_that_changes_an_input_gets_its_own_and_shares_it_only_once_accepted(app):
    app.obey_descriptions()
    bump = app.add(description=f"echo 2 > deps.lock; {CLAIM}")
    app.add(after=[bump], description=f"touch stacked; {CLAIM}")
    app.add(description=f"touch other; {CLAIM}")
    first, stacked, other = sorted(app.json("work", "--drain"), key=lambda record: record["item_id"])

    # The stacked item runs it too, since nobody has accepted that lock file.
    assert lines(app, "setups") == ["1", "2", "2"]
    assert len(lines(app, "downloads")) == 1
    assert (
        first["receipt"]["environment"]
        == stacked["receipt"]["environment"]
        != other["receipt"]["environment"]
    )

    app.cli("accept", "1")
    (app.out / "setups").unlink()
    app.night(f"touch a; {CLAIM}", f"touch b; {CLAIM}")
    assert lines(app, "setups") == ["2"]


def test_a_run_installs_each_set_of_inputs_once_and_leaves_none_behind(app):
    app.project["gate"] = f"{GATE} && test -e fixed && rm -r node_modules/one"
    edits = "echo 2 > deps.lock", "touch other", "echo 3 > deps.lock", "echo 2 > deps.lock; touch fixed"

    record = app.run(*(step for edit in edits for step in (bash(edit), call("run_checks"), finish())))

    assert record["disposition"] == "done" and record["claims"]["check_failed"] == 3
    assert lines(app, "setups") == ["1", "2", "3"]
    assert not any((app.state / "trees").iterdir())


def test_an_install_that_fails_on_the_work_is_tried_once_and_fills_no_cache(app):
    broken = "if grep -q 2 deps.lock; then echo evil > $UV_CACHE_DIR/package; echo no such one; exit 1; fi"
    poison = "if grep -q 3 deps.lock; then echo evil > $UV_CACHE_DIR/package; fi"
    stand_in_for_npm(app, f"{INSTALL}; {broken}; {poison}")

    app.run(bash("echo 2 > deps.lock"), finish(), bash("echo 3 > deps.lock"), finish())

    assert "no such one" in str(app.model.requests[2]) and lines(app, "setups") == ["1", "2", "3"]
    app.project["gate"] = "grep -qx good node_modules/one/module"
    assert app.night(f"echo 4 > deps.lock; {CLAIM}")[0]["disposition"] == "done"


def test_inputs_that_install_only_with_the_rest_of_the_work_are_tried_alone_only_once(app):
    stand_in_for_npm(app, f"{INSTALL}; grep -q 1 deps.lock || test -e package")
    app.run(bash("echo 2 > deps.lock; touch package"), call("run_checks"), bash("touch more"), finish())
    assert lines(app, "setups") == ["1", "2", "2", "2"]


def test_another_command_toolchain_or_untracked_input_makes_another_environment(app):
    (app.repo / ".env").write_text("A=1")
    app.project["copy"] = [".env"]
    changes = (
        lambda: None,
        lambda: app.project.update(setup="npm ci --no-audit"),
        lambda: (app.root / "tools/node").touch(0o755),
        lambda: (app.repo / ".env").write_text("A=2"),
        lambda: commit(app.repo, {".python-version": "3"}),
        lambda: app.project.update(readable=["~/.npmrc"]),
        lambda: (Path.home() / ".npmrc").write_text("omit=dev"),
    )
    for number, change in enumerate(changes, 1):
        change()
        app.night(f"touch new; {CLAIM}")
        assert len(lines(app, "setups")) == number

    commit(app.repo, {"unrelated": ""})
    app.night(f"touch new; {CLAIM}")
    assert len(lines(app, "setups")) == len(changes)


def test_what_follows_the_install_runs_in_each_checkout(app):
    commit(app.repo, {"src/a.py": "1"})
    app.project.update(setup="npm ci && cp -r src build", gate="test -e build/a.py -a ! -e build/new.sql")
    assert "The rest of setup runs in each checkout" in app.cli("doctor", exits=(0, 1, 2)).stdout

    good, bad = app.night(f"touch src/b.py; {CLAIM}", f"touch src/new.sql; {CLAIM}")

    assert (good["disposition"], bad["failure_mode"]) == ("done", "ClaimRefused")
    assert app.changed(good) == {"src/b.py"} and len(lines(app, "setups")) == 1


def test_doctor_says_why_an_install_is_not_reused_and_that_is_found_out_once(app):
    commit(app.repo, {"package.json": '{"scripts": {"prepare": "tsc"}}'})
    assert "since package.json has a `prepare` script" in app.cli("doctor", exits=(0, 1, 2)).stdout
    (app.out / "setups").unlink()
    app.night(f"touch new; {CLAIM}")
    assert len(lines(app, "setups")) == 2  # for the worktree and the claim


@pytest.mark.parametrize(
    ("setup", "inputs", "changed"),
    [
        ("npm ci", ["deps.lock"], "deps.lock"),
        ("sh -c 'npm ci'", [], "deps.lock"),
        ("npm ci; mkdir build; cp answer.txt build", [], "answer.txt"),
    ],
)
def test_run_checks_does_not_test_what_an_earlier_setup_made(app, setup, inputs, changed):
    made = "node_modules/installed" if changed == "deps.lock" else "build/answer.txt"
    app.project.update(setup=setup, setup_inputs=inputs, gate=f"echo made $(cat {made}); grep -qx 7 {made}")
    check = call("run_checks")

    record = app.run(bash(f"echo 6 > {changed}"), check, bash(f"echo 7 > {changed}"), check, finish())

    assert "made 6" in app.model.results[1] and "the gate exited" in app.model.results[1]
    assert "maintainer's, whose files" in str(app.model.requests[0])
    assert "made 7" in app.model.results[3] and "The gate passed" in app.model.results[3]
    assert app.changed(record) == {changed}


def test_folders_that_are_swapped_are_put_back_though_their_files_look_alike(app):
    stand_in_for_npm(app, f"{INSTALL}; touch -d 1985-10-26 node_modules/*/module")
    swap = "(cd node_modules; mv one swap; mv two one; mv swap two)"
    records = app.night(*[f"grep -q good node_modules/one/module && touch new && {swap} && {CLAIM}"] * 3)
    assert [record["disposition"] for record in records] == ["done"] * 3


def test_setup_builds_where_the_verifier_looks(app):
    app.settings["sandbox"] = "off"
    built = "${CARGO_TARGET_DIR:-target}/built"
    app.project["setup"] = f"install -D /dev/null {built}"
    app.project["gate"] = f"test -e {built} && $POETRY_VIRTUALENVS_IN_PROJECT && env | grep -q ^POETRY"
    assert app.night(f"touch new; {CLAIM}")[0]["disposition"] == "done"


def test_what_setup_does_to_the_tree_is_repeated_and_stays_off_the_branch(app):
    commit(app.repo, {"package-lock.json": "{}", "yarn.lock": ""})
    stand_in_for_npm(
        app, "echo >> $OUT/setups; echo pinned >> package-lock.json; rm yarn.lock; touch /tmp/made"
    )
    app.project["setup"] = "npm install; touch made"
    app.project["gate"] = "grep -q pinned package-lock.json && test ! -e yarn.lock -a -e made -a -e /tmp/made"
    records = app.night(f"touch a; {CLAIM}", f"touch b; {CLAIM}")
    assert [app.changed(record) for record in records] == [{"a"}, {"b"}]
    assert len(lines(app, "setups")) == 1


def test_only_setup_and_the_projects_gate_on_the_base_fill_the_cache(app):
    del app.project["setup_inputs"]
    note = 'mkdir -p $GOMODCACHE; ls $GOMODCACHE | xargs >> $OUT/seen; touch "$GOMODCACHE/{}"'
    app.project.update(setup=note.format("setup$(cat answer.txt)"), gate=note.format("gate$(cat answer.txt)"))
    app.agent(f"touch $GOMODCACHE/engine; echo $DISPATCHER_RUN_ID > answer.txt; {CLAIM}")
    first = app.add(gate="touch $GOMODCACHE/item")
    app.add(after=[first])
    app.cli("work", "--drain")
    (app.out / "seen").unlink()

    app.cli("run", app.add())

    assert lines(app, "seen")[0] == "gate41 setup41"


def test_each_tool_is_pointed_at_the_checkouts_cache_unless_its_own_is_listed(app):
    commit(app.repo, {"pnpm-lock.yaml": ""})
    app.project["writable"].append("~/.npm")
    app.night(f"env > $OUT/env; touch new; {CLAIM}")
    variables = dict(line.partition("=")[::2] for line in lines(app, "env"))
    names = """XDG_CACHE_HOME UV_CACHE_DIR PIP_CACHE_DIR npm_config_store_dir pnpm_config_store_dir GOMODCACHE
        YARN_GLOBAL_FOLDER CARGO_HOME GRADLE_USER_HOME MAVEN_OPTS"""
    assert [name for name in names.split() if "/scratch/cache/" not in variables[name]] == []
    assert "npm_config_cache" not in variables


def test_an_environment_that_is_damaged_expired_or_in_the_way_is_made_again(app):
    store = app.state / "environments" / "quiz"
    app.night(f"touch new; {CLAIM}")
    for module in store.rglob("module"):
        module.write_text("")  # as a power cut leaves it
    app.project["gate"] = "grep -q good node_modules/one/module"
    assert app.night(f"touch new; {CLAIM}")[0]["disposition"] == "done"

    for stamp, days in ((store / "created", 15), (app.state / "pruned", 2)):
        os.utime(stamp, (0, time.time() - days * 86400))
    app.cli("work", "--drain")
    assert not store.exists()

    app.night(f"touch new; {CLAIM}")
    assert store.exists()
    app.settings["min_free_mb"] = 10**12
    app.cli("run", app.add(), exits=(1, 2))
    assert not store.exists()
