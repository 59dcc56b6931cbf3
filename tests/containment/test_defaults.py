"""What a config gets for the keys that it leaves out, and what it is told when that is too little."""

from pathlib import Path

import pytest

from tests.support.app import BRANCH, needs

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
