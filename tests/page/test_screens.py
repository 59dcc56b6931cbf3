"""Every screen, on a light desktop and a dark phone: it fits, and axe-core finds nothing serious."""

from pathlib import Path

import pytest

from tests.support.app import FIX, eventually
from tests.support.browser import SIZES, button, fits_the_screen, on_a_phone, open_retry
from tests.support.clarifying import CHECK, TEST, capture, clarified

AXE = Path(__file__).parents[2] / ".agents/axe/node_modules/axe-core/axe.min.js"
SERIOUS_FINDINGS = """async () => (await axe.run({resultTypes: ["violations"]})).violations
    .filter(({impact}) => ["serious", "critical"].includes(impact))
    .map(({id, nodes}) => `${id}: ${nodes[0].target}: ${nodes[0].failureSummary}`)"""
CODE = "printf 'def total(price):\\n    # With tax.\\n    return price * 1.2 + len(\"fee\")\\n' > total.py"

pytestmark = pytest.mark.skipif(not AXE.exists(), reason="axe-core is not installed")


def a_morning(app):
    """Leave one of each thing that the page shows. Return the id of a run."""
    clarified(app)
    app.project["gate"] = "grep -qx 42 answer.txt"
    _, record, *_ = app.night(
        f"{FIX}; echo one > notes; finish done 'Corrected the answer.'",
        f"{FIX}; echo two > notes; {CODE}; finish done 'Corrected the answer, and added a total.'",
        FIX,
        "finish blocked 'Which cup is meant?'",
        "echo 43 > answer.txt; finish failed 'It is too hard.'",
        f"{FIX}; finish done Fixed.",
    )
    app.cli("verify", "3", "--hunks")
    app.cli("discard", "7")
    app.chain(a=(), b="a", c="b")
    app.cli("mission", "create", "A plan in three steps", "8", "9", "10")
    capture(app, "Look at the slow import"), app.add("On a lane that is missing", lane="absent")
    app.start("run", app.add("Under way", description="touch $ROOT/started; sleep 300"))
    eventually((app.root / "started").exists)
    app.cli("capture", "Renew the certificate @night due:friday\nsomeday: Port it\nPrune logs defer:2w")
    app.cli("move", app.add("Publish the data"), "waiting", "--note", "A reply about the licence")
    app.cli("lessons", "add", "Keep the answer on one line.", "--file", "answer.txt")
    return record["run_id"]


@on_a_phone
def test_every_screen_fits_and_is_accessible(app, page, server, request):
    findings = {}
    page.add_init_script(path=AXE)

    def check(name):
        for size, theme in (("desktop", "light"), ("phone", "dark")):
            page.set_viewport_size(SIZES[size]["viewport"])
            page.emulate_media(color_scheme=theme)
            found = page.evaluate(SERIOUS_FINDINGS) + ([] if fits_the_screen(page) else ["it is too wide"])
            findings.update({(name, size): found} if found else {})
            if folder := request.config.getoption("--screenshots"):
                page.screenshot(path=Path(folder, f"{size}-{name}.png"))

    run_id = a_morning(app)
    address = server.start()
    page.goto(server.home), check("token")
    page.goto(address)
    screens = {
        "inbox": "/",
        "proposal": "/items/1",
        "editor": f"/items/1?edit={TEST}",
        "question": "/items/5",
        "failed": "/items/6",
        "running": "/items/13",
        "mission": "/missions/m1",
        "run": f"/runs/{run_id}",
        "changes": f"/runs/{run_id}/changes",
        "history": "/history",
        "lanes": "/lanes",
        "lessons": "/lessons",
        "discarded": "/items/7",
        **{f"list-{name}": f"/lists/{name}" for name in ("inbox", "queue", "waiting")},
        "deferred": "/items/16",
        "item-editor": "/edit/8",
        "weekly": "/weekly",
        "result": "/items/3",
    }
    for name, path in screens.items():
        assert page.goto(server.at(path)).ok
        check(name)
    page.locator(".diff .added .text").last.click(), page.keyboard.type("Name this figure.")
    check("comment")
    page.keyboard.press("Escape"), open_retry(page)
    check("retry")
    page.goto(server.at("/lists/next")), button(page, "Move…").last.click()
    check("moves")
    button(page, "Defer…").click()
    check("defer")
    app.cli("edit", "1", "--test", TEST, "--file", "-", stdin="true\n"), app.cli("verify", "1", exits=20)
    page.goto(server.at("/items/1")), check("edited-proposal")
    app.cli("edit", "1", "--test", TEST, "--file", "-", stdin=CHECK), app.cli("approve", "1")
    page.goto(server.at("/items/1")), page.locator("#approved-tests summary").click()
    check("approved-test")
    page.keyboard.press("?"), check("keys")
    app.settings["projects"]["other"] = app.project
    app.save(), page.goto(server.home)
    check("projects")

    assert not findings
