"""When `setup` runs, and what each checkout finds. The package tool is a shell script here."""

import os
import time

import pytest

from tests.support.app import commit

CLAIM = "finish done ok"
# It downloads once for each cache, and installs files that have the checkout's path in them.
SETUP = """set -e; echo "$(cat deps.lock)" >> $OUT/setups
    mkdir -p $UV_CACHE_DIR
    test -e $UV_CACHE_DIR/package || { echo >> $OUT/downloads; echo good > $UV_CACHE_DIR/package; }
    mkdir -p .venv/one .venv/two; cp $UV_CACHE_DIR/package .venv/one/module; echo also > .venv/two/module
    cp deps.lock .venv/installed; ln -s $PWD/answer.txt .venv/link
    printf '#!/bin/sh\\ncat %s/answer.txt\\n' $PWD > .venv/answer; chmod +x .venv/answer
    printf 'binary\\0%s/answer.txt\\0end' $PWD > .venv/binary"""
GATE = """cmp deps.lock .venv/installed && cmp answer.txt .venv/link && .venv/answer | cmp - answer.txt \
    && cmp answer.txt "$(cut -d '' -f 2 .venv/binary)" """


@pytest.fixture
def app(app):
    app.sandboxed()
    commit(app.repo, {"deps.lock": "1\n", ".gitignore": ".venv\n"})
    app.project.update(setup=SETUP, setup_inputs=["deps.lock"], gate=GATE, env={"OUT": app.out})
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
    look = """for top in .venv $UV_CACHE_DIR; do
        (cd $top; find . -printf '%p %y %m\\n' | sort; cat */module package || :); done"""
    damage = """cp -p .venv/two/module stamp; echo evil > .venv/two/module
        touch -r stamp .venv/two/module; rm stamp
        echo evil > $UV_CACHE_DIR/package; touch $UV_CACHE_DIR/planted .venv/planted; mkfifo .venv/one/pipe
        rm .venv/installed; ln -s /etc .venv/installed; chmod 700 .venv/answer
        mv .venv/one .venv/swap; mv .venv/two .venv/one; mv .venv/swap .venv/two; chmod 0 .venv/two"""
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
    commit(app.repo, {"web/page": ""})
    (app.out / "node_modules").mkdir(parents=True)
    app.project.update(setup="mkdir web/node_modules", gate="true")
    app.night(f"rm -r web; ln -s $OUT web; {CLAIM}", f"test -d web/node_modules && touch new && {CLAIM}")
    assert (app.out / "node_modules").is_dir()
    assert app.item("2").status == "review"


def test_a_branch_that_changes_an_input_gets_its_own_and_shares_it_only_once_accepted(app):
    app.obey_descriptions()
    bump = app.add(description=f"echo 2 > deps.lock; {CLAIM}")
    app.add(after=[bump], description=f"touch stacked; {CLAIM}")
    app.add(description=f"touch other; {CLAIM}")
    first, stacked, other = sorted(app.json("work", "--drain"), key=lambda record: record["item_id"])

    # The stacked item's base, worktree and claim each run it too, since nobody has accepted that lock file.
    assert lines(app, "setups") == ["1", "2", "2", "2", "2"]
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


def test_another_command_toolchain_or_copied_file_makes_another_environment(app):
    (tools := app.root / "tools").mkdir()
    (app.repo / ".env").write_text("A=1")
    app.env["PATH"] = f"{tools}:{os.environ['PATH']}"
    app.project["copy"] = [".env"]
    changes = (
        lambda: None,
        lambda: app.project.update(setup=f"{SETUP}; true"),
        lambda: (tools / "node").touch(0o755),
        lambda: (app.repo / ".env").write_text("A=2"),
        lambda: commit(app.repo, {".python-version": "3"}),
    )
    for number, change in enumerate(changes, 1):
        change()
        app.night(f"touch new; {CLAIM}")
        assert len(lines(app, "setups")) == number

    commit(app.repo, {"unrelated": ""})
    app.night(f"touch new; {CLAIM}")
    assert len(lines(app, "setups")) == len(changes)


def test_a_setup_that_builds_the_sources_is_not_reused_for_other_sources(app):
    commit(app.repo, {"src/a.py": "1", "src/notes.txt": ""})
    app.project["setup"] = "echo >> $OUT/setups; mkdir .venv; cp src/*.py .venv; git status --short"
    app.project["gate"] = "for file in src/*.py; do cmp $file .venv/${file#src/} || exit; done"
    assert "setup reads *.py" in app.cli("doctor", exits=(0, 1, 2)).stdout

    records = app.night(*(f"echo 2 > src/{name}; {CLAIM}" for name in ("a.py", "b.py", "notes.txt")))

    assert [record["disposition"] for record in records] == ["done"] * 3
    assert len(lines(app, "setups")) == 3


@pytest.mark.parametrize(
    ("build", "work"),
    [
        ("git archive HEAD src | tar x -C .venv", "echo 2 > src/a.py"),
        ("git clone -q . .venv/clone; cp -r .venv/clone/src .venv", "echo 2 > src/a.py"),
        ("mkdir .venv/src; cp current/a.py .venv/src", "ln -sfn next current"),
        ("for each in *; do test ! -d $each || ln -s $PWD/$each .venv; done", "mkdir new; cp next/a.py new"),
    ],
)
def test_a_setup_that_reaches_the_sources_indirectly_gives_the_verdict_of_a_real_one(app, build, work):
    (app.repo / "current").symlink_to("src")
    app.git("add", "current")
    commit(app.repo, {"src/a.py": "1\n", "next/a.py": "2\n"})
    app.project.update(setup=f"mkdir .venv; {build}", gate="grep -qs 2 .venv/src/a.py .venv/new/a.py")
    assert app.night(f"{work}; {CLAIM}")[0]["disposition"] == "done"


def test_a_setup_that_asks_git_for_the_version_and_clones_nothing_is_reused(app):
    app.project["setup"] = f"{SETUP}; git describe --always --dirty"
    app.night(f"echo 42 > answer.txt; {CLAIM}", f"mkdir new; touch new/file; {CLAIM}")
    assert len(lines(app, "setups")) == 1


def test_folders_that_are_swapped_are_put_back_though_their_files_look_alike(app):
    app.project["setup"] = f"{SETUP}; touch -d 1985-10-26 .venv/*/module"
    swap = "mv .venv/one .venv/swap; mv .venv/two .venv/one; mv .venv/swap .venv/two"
    records = app.night(*[f"grep -q good .venv/one/module && touch new && {swap} && {CLAIM}"] * 3)
    assert [record["disposition"] for record in records] == ["done"] * 3


def test_a_prepared_environment_is_built_where_the_verifier_looks(app):
    app.settings["sandbox"] = "off"
    built = "${CARGO_TARGET_DIR:-target}/built"
    app.project["setup"] = f"install -D /dev/null {built}"
    app.project["gate"] = f"test -e {built} && $POETRY_VIRTUALENVS_IN_PROJECT && env | grep -q ^POETRY"
    assert app.night(f"touch new; {CLAIM}")[0]["disposition"] == "done"


def test_what_setup_does_to_the_tree_is_repeated_and_stays_off_the_branch(app):
    app.project["setup"] = (
        "echo >> $OUT/setups; echo pinned >> deps.lock; rm tests/check.txt; touch made /tmp/made"
    )
    app.project["gate"] = (
        "grep -q pinned deps.lock && test ! -e tests/check.txt && test -e made -a -e /tmp/made"
    )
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
    app.project["gate"] = "grep -q good .venv/one/module"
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
