"""Every view follows the work as it goes on, and says only what is so."""

import re

from playwright.sync_api import expect

from tests.support.app import FIX, eventually
from tests.support.browser import at_both_sizes, button, fits_the_screen, on_a_phone, row
from tests.support.clarifying import agents, capture
from tests.support.scripted_model import HANG, bash, finish


def until(app, name):
    return f"until [ -e {app.root}/{name} ]; do sleep 0.05; done"


def test_a_run_is_watched_from_before_its_start_through_its_cross_check(app, page, server):
    # Only the cross-check has the fix together with the old test.
    is_cross_check = "grep -q 42 answer.txt && grep -q strict tests/check.txt"
    app.project["gate"] = f"if {is_cross_check}; then {until(app, 'checked')}; fi; grep -q 42 answer.txt"
    app.agent(f"{until(app, 'go')}; {FIX}; echo lax > tests/check.txt; finish done Fixed.")
    app.add()
    page.goto(server.start())
    item = page.context.new_page()
    item.goto(server.at("/items/1"))
    expect(item.locator("#phase")).to_contain_text("It is in the queue")

    app.start("run", "1")
    expect(page.locator("#worker")).to_contain_text("Running")
    expect(item.locator("#phase")).to_contain_text("It is running")

    (app.root / "go").touch()
    expect(page.locator("#worker")).to_contain_text("Cross-checking")
    expect(item.locator("#phase")).to_contain_text("once it has been cross-checked")

    (app.root / "checked").touch()
    expect(page).to_have_title("Inbox (1) · dispatcher")
    expect(page.locator("#worker li")).to_have_count(0)
    button(item, "Accept").click()
    expect(row(page, 1)).to_contain_text("Accepted")
    expect(page).to_have_title("Inbox (0) · dispatcher")


def test_clarify_says_at_once_that_it_has_started(app, page, server):
    agents(app, clarify="sleep 100")
    page.goto(server.start()), page.goto(server.at(f"/items/{capture(app)}"))
    button(page.locator("#phase"), re.compile("Clarify|Run now")).click()
    expect(page.locator("#notices")).to_contain_text("Clarifying item 1 has been started.")


def test_the_run_of_a_dead_worker_is_not_called_running(app, page, server):
    app.model.script(bash(FIX), HANG)
    worker = app.start("run", app.add())
    eventually(lambda: len(app.model.requests) == 2)
    page.goto(server.start())
    expect(page.locator("#worker")).to_contain_text("Running")
    app.model.script(finish())
    worker.kill()
    expect(page.locator("#worker")).to_contain_text("Its worker has died")
    app.project["gate"] += "; echo the gate as it is now"
    app.save()
    button(page, "Run now").click()
    expect(button(row(page, 1), "Accept")).to_be_visible()
    assert "the gate as it is now" in app.json("show", "1")["runs"][-1]["receipt"]["output"]


@on_a_phone
def test_a_live_transcript_is_followed_onto_a_new_page_and_to_its_end(app, page, server):
    def echoes(count):
        return [bash(f"echo {number} >> notes") for number in range(count)]

    app.lane["max_iterations"] = 100
    app.model.script(
        *(*echoes(25), bash(until(app, "turn"))),
        *(*echoes(27), bash(until(app, "go"))),
        *(*echoes(10), bash(FIX), finish(summary="The last word.")),
    )
    app.start("run", app.add())
    eventually(lambda: len(app.model.requests) == 26)
    page.goto(server.start())
    page.locator("#worker .title").click()
    end = page.locator(".transcript > li").last
    expect(end).to_be_in_viewport()
    expect(page.locator(".pager")).to_have_count(0)

    (app.root / "turn").touch()
    expect(page.locator(".transcript")).to_contain_text("/go ]")
    expect(page.locator(".pager").first).to_contain_text("Page 2 of 2")

    (app.root / "go").touch()
    expect(page.get_by_role("link", name="The result")).to_be_visible()
    expect(page.locator(".transcript")).to_contain_text("The last word.")
    expect(end).to_be_in_viewport()


def test_the_status_line_follows_the_worker_through_a_pause_a_stop_and_its_death(app, page, server):
    app.agent("touch $ROOT/started; sleep 100")
    page.goto(server.start())
    status = page.locator("#notices")
    button(page, "Pause").click()
    expect(status).to_contain_text("Paused. No worker is up, and the queue is paused.")
    app.add()
    worker = app.start("work")
    expect(status).to_contain_text("The worker is up, but starts nothing during the pause.")
    app.cli("resume")
    expect(status).to_contain_text("Resumed. The worker is up. 1 run is under way.")
    eventually((app.root / "started").exists)

    with app.context() as context, context.ledger.database.transaction():  # so that the run cannot end yet
        worker.terminate()
        expect(status).to_contain_text("The worker is stopping, and the queue waits. 1 run is being stopped")
        worker.kill()
    expect(status).to_contain_text("No worker is up, and the queue waits. The worker of 1 run has died.")


@on_a_phone
def test_the_queue_says_why_an_item_is_skipped_and_the_worker_is_paused_and_a_run_cancelled(
    app, page, server
):
    app.agent("touch $ROOT/started; sleep 100")
    app.add("First"), app.add("No such lane", lane="absent")
    page.goto(server.start())
    expect(page.locator("#queue li", has_text="No such lane")).to_contain_text("Skipped")
    expect(page.locator("#worker")).to_contain_text("No worker is up")

    button(page, "Pause").click()
    expect(page.locator("#worker")).to_contain_text("Paused")
    app.start("work")
    button(page, "Resume").click()
    eventually((app.root / "started").exists)
    button(page.locator("#worker"), "Cancel").click()

    expect(page.locator("#notices")).to_contain_text("Item 1 is out of the queue")
    expect(page.locator("#worker li")).to_have_count(0)
    assert "`" not in page.locator("main").inner_text()


@at_both_sizes
def test_a_missions_part_links_to_it_and_a_wide_graph_says_that_it_goes_on(app, page, server):
    app.project["gate"] = "true"
    app.obey_descriptions()
    app.chain(a=(), b="a", c="b", d="c")
    app.cli("mission", "create", "Plan", *"1234"), app.cli("run", "1")
    page.goto(server.start()), page.goto(server.at("/items/1"))
    page.get_by_role("link", name="mission m1").click()
    expect(page.locator(".graph .verified")).to_have_count(1)
    is_cut = page.locator(".scroll").evaluate("box => box.scrollWidth > box.clientWidth")
    assert (page.locator(".scroll-hint").is_visible(), fits_the_screen(page)) == (is_cut, True)
