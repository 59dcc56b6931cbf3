"""What a config gets for the keys that it leaves out, and what it is told when that is too little."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.support.app import BRANCH, needs, repository
from tests.support.tracker_drivers import with_trackers

pytestmark = needs("curl")
GET = "curl -fsS --max-time 20 --noproxy ''"


def test_with_nothing_set_no_command_reaches_the_home_or_a_host(app, listed, unlisted):
    del app.settings["sandbox"], app.project["writable"]
    (Path.home() / ".pgpass").write_text("SECRET")
    look = f"cat ~/.pgpass; {GET} {unlisted.address}; curl -s {unlisted.address}"
    app.project.update(
        setup=f"{look}; {GET} {listed.address}; true", gate=f"{look}; {GET} {listed.address}; true"
    )
    app.agent(f"({look}; {GET} {listed.address}) > seen; finish done ok", network=[listed.address])

    record = app.run()

    assert (record["sandbox"], app.read(BRANCH, "seen")) == ("bubblewrap", "listed")
    assert "SECRET" not in record["receipt"]["output"]
    assert (len(listed.requests), unlisted.requests) == (1, [])


@with_trackers("agent-gtd")
def test_a_project_that_only_the_tracker_knows_gets_the_same(app, driver, unlisted):
    del app.settings["sandbox"], app.settings["projects"]
    app.settings["tracker"]["allow_projects"] = ["widgets"]
    for file in (Path.home() / ".pgpass", app.repo / ".env"):
        file.write_text("SECRET")
    look = f"cat ~/.pgpass {app.repo}/.env; {GET} {unlisted.address}; curl -s {unlisted.address}; echo looked"
    project = driver.server.project("Widgets", git_origin=str(app.repo), gate_command=look)
    app.agent(f"({look}) > seen; finish done ok", readable=[app.root])

    record = app.json("run", driver.server.item(project_id=project, labels=[]))

    assert (app.read(record["branch"], "seen"), unlisted.requests) == ("looked", [])
    assert "\nlooked" in record["receipt"]["output"] and "SECRET" not in record["receipt"]["output"]


@pytest.mark.parametrize("who", ["setup", "gate", "engine"])
def test_a_failure_names_the_lines_to_add_and_they_mend_it(app, unlisted, who):
    (Path.home() / ".toolrc").write_text("true")
    script = f"cat ~/.toolrc; found=$?; {GET} {unlisted.address} && test $found = 0"
    app.agent(f"{script if who == 'engine' else 'true'} && touch work && finish done ok")
    if who != "engine":
        app.project[who] = script

    record = app.run(exits=(1, 20))

    told = app.cli("review", "1").stdout if who == "gate" else record["summary"]
    table, name = (app.lane, "lanes.local") if who == "engine" else (app.project, "projects.quiz")
    for line in (f'network = ["{unlisted.address}"]', 'readable = ["~/.toolrc"]'):
        assert f"[{name}]: {line}" in " ".join(told.split())
    table.update(network=[unlisted.address], readable=["~/.toolrc"])
    app.cli("run", app.add())


def test_a_clone_outside_the_home_shows_only_what_a_lane_names_even_around_the_state_directory(app):
    with TemporaryDirectory(dir=Path(__file__).parent) as folder:  # the sandbox empties /tmp anyway
        ours, theirs = (repository(Path(folder, name), {"answer.txt": "41"}) for name in ("ours", "theirs"))
        for clone in (ours, theirs):
            (clone / ".env").write_text("SECRET")
        (ours / "agent.sh").write_text(f"ls -A {ours} > seen; ls -A {theirs} >> seen; finish done ok")
        app.repo = app.project["repo"] = ours
        app.state = app.settings["state_dir"] = ours / ".dispatcher"
        app.settings["projects"]["other"] = {"repo": theirs, "gate": "true"}
        app.agent("")
        app.lane["command"] = ["sh", ours / "agent.sh"]

        app.cli("run", app.add(project="quiz"))

        assert set(app.read(BRANCH, "seen").split()) == {".dispatcher", "agent.sh"}


def test_a_readable_folder_around_a_clone_does_not_show_it(app):
    (app.repo / ".env").write_text("SECRET")
    (app.root / "notes").write_text("shown")
    app.agent("cat $ROOT/notes $ROOT/repo/.env > seen; finish done ok", readable=[app.root])
    app.run()
    assert app.read(BRANCH, "seen") == "shown"
