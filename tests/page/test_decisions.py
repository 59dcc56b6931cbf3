"""Only what was chosen is merged, and neither a decision nor the reader's place is lost."""

import signal
import time

import pytest
from playwright.sync_api import expect

from tests.support.app import FIX, eventually
from tests.support.browser import (
    at_both_sizes,
    button,
    hold_gate,
    on_a_phone,
    open_retry,
    press_and_leave,
    row,
)
from tests.support.forge_drivers import with_forges
from tests.support.results import Work, add_results
from tests.support.tracker_drivers import with_trackers


def results(app, count):
    app.project["gate"] = "true"
    add_results(app, [Work({f"file-{number}": "new\n"}) for number in range(1, count + 1)])


def merged(app):
    return {int(name[5:]) for name in app.git("ls-tree", "--name-only", "main").split() if "file-" in name}


def top(locator):
    return locator.bounding_box()["y"]


def test_enter_in_the_retry_form_retries(app, page, server):
    results(app, 1)
    page.goto(server.start()), page.goto(server.at("/items/1"))
    open_retry(page)
    page.get_by_label("afresh").check()
    press_and_leave(page, "Enter")
    assert (app.item().status, merged(app)) == ("ready", set())


@pytest.mark.parametrize(
    ("path", "change", "decision"),
    [
        ("/", ["retry", "1"], "Accept"),
        ("/items/1", ["retry", "1"], "Discard"),
        ("/items/1", ["edit", "1", "--title", "Another task"], "Accept"),
        ("/items/1", ["discard", "1"], "Retry"),
        ("/", ["retry", "1"], "Accept 1 without warnings"),
    ],
)
def test_a_decision_in_a_tab_that_is_out_of_date_is_refused(app, page, server, path, change, decision):
    results(app, 1)
    page.add_init_script("EventSource = class { close() {} }")
    page.goto(server.start()), page.goto(server.at(path))
    app.cli(*change)
    status = app.item().status

    button(page, decision).last.click()

    if "without warnings" in decision:  # each of a batch is checked in its turn
        eventually(lambda: page.reload() and page.locator("#notices .notice.bad").count())
    expect(page.locator("#notices .notice.bad")).to_contain_text("item 1", ignore_case=True)
    assert (app.item().status, merged(app)) == (status, set())


def test_work_that_is_being_read_is_never_swapped_for_other_work(app, page, server):
    app.night(f"{FIX}; echo more >> notes; finish done ok")
    page.goto(server.start()), page.goto(server.at("/items/1"))
    app.cli("edit", "1", "--title", "Another task")
    expect(page.locator("#trouble")).to_contain_text("changed since you opened it")
    page.keyboard.press("a")
    eventually(lambda: "changed since you looked" in page.locator("#notices").text_content())
    assert app.read("main") == "41"


@at_both_sizes
def test_with_thirty_results_no_decision_moves_a_row(app, page, server):
    results(app, 30)
    page.goto(server.start())
    page.wait_for_selector("html[data-settled]")  # before that a click is ignored, and Playwright scrolls
    row(page, 20).evaluate("row => row.scrollIntoView({block: 'center'})")
    places = [top(row(page, number)) for number in (20, 21, 22)]

    button(row(page, 20), "Accept").click()
    expect(row(page, 20)).to_contain_text("Accepted")
    button(row(page, 21), "Discard").dblclick()
    expect(row(page, 21)).to_contain_text("Discarded")

    expect(page).to_have_title("Inbox (28) · dispatcher")
    assert [top(row(page, number)) for number in (20, 21, 22)] == pytest.approx(places, abs=1)
    button(page, "Undo").click()
    expect(button(row(page, 21), "Accept")).to_be_visible()
    assert (merged(app), app.item("21").status) == ({20}, "review")


def posts(page):
    """Return a list that gets the address of each form that the page sends."""
    sent = []
    page.on("request", lambda request: request.method == "POST" and sent.append(request.url))
    return sent


@on_a_phone
def test_a_second_tap_decides_nothing_on_the_page_that_follows(app, page, server):
    results(app, 3)
    page.clock.install()
    page.goto(server.start()), page.goto(server.at("/items/1"))
    sent = posts(page)
    accept = button(page, "Accept").bounding_box()
    button(page, "Accept").tap(trial=True)
    page.clock.pause_at(time.time() + 5)  # so the second tap follows the first at once on any machine

    with page.expect_navigation():
        button(page, "Accept").tap()
    page.touchscreen.tap(accept["x"] + 20, accept["y"] + 20)

    page.clock.resume()
    button(page, "Discard").tap()
    page.wait_for_url("**/items/3")
    page.go_back()
    expect(page.locator("#phase")).to_contain_text("discarded")
    assert sent == [server.at("/items/1"), server.at("/items/2")] and app.item("2").status == "cancelled"


@on_a_phone
def test_a_tap_counts_at_once_after_a_swipe(app, page, server):
    app.project["gate"] = "true"
    add_results(app, [Work({"file-1": "line\n" * 100})])
    page.goto(server.start())
    page.add_init_script("setTimeout = () => {}")  # so no guard ends by waiting
    page.goto(server.at("/items/1"))
    screen = page.context.new_cdp_session(page)
    for kind, y in [("touchStart", 500), ("touchMove", 400), ("touchMove", 200)]:
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": 200, "y": y}]})
    screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    button(page, "Accept").click()
    eventually(lambda: merged(app) == {1})


@pytest.mark.parametrize("path", ["/", "/items/1"])
def test_a_key_that_is_pressed_twice_decides_once(app, page, server, path):
    results(app, 2)
    page.clock.install()
    page.goto(server.start()), page.goto(server.at(path))
    sent = posts(page)
    page.clock.pause_at(time.time() + 5)
    if path == "/":
        page.keyboard.press("j"), page.keyboard.press("a")
    else:
        press_and_leave(page, "a")
    page.keyboard.press("a")

    page.keyboard.press("d"), page.clock.resume()
    eventually(lambda: merged(app) == {1} and app.item("2").status == "cancelled")
    page.wait_for_load_state()
    assert sent == [server.at("/items/1"), server.at("/items/2")]


def test_undo_takes_back_what_the_status_line_names_and_nothing_else(app, page, server):
    results(app, 3)
    release, notices = hold_gate(app), page.locator("#notices")
    page.goto(server.start())
    button(row(page, 1), "Discard").click()
    expect(notices).to_contain_text("Item 1 is discarded")
    button(row(page, 2), "Accept").click()
    expect(notices).to_contain_text("Item 2 is to be accepted")
    button(notices, "Undo").click()
    expect(notices).to_contain_text("item 2 is withdrawn")
    expect(button(notices, "Undo")).to_have_count(0)

    release(), button(row(page, 3), "Accept").click()
    expect(notices).to_contain_text("Item 3 is accepted.")
    expect(button(notices, "Undo")).to_have_count(0)
    assert (app.item().status, merged(app)) == ("cancelled", {3})


def test_a_cancelled_item_is_put_back_by_undo_or_from_its_page(app, page, server):
    app.add()
    page.goto(server.start())
    notices, cancel = page.locator("#notices"), button(page.locator("#queue"), "Cancel")
    cancel.click()
    expect(notices).to_contain_text("Item 1 is out of the queue, and on the waiting list")
    button(notices, "Undo").click()
    expect(notices).to_contain_text("back where it was")

    cancel.click()
    expect(notices).to_contain_text("on the waiting list")
    app.cli("move", "1", "someday")
    button(notices, "Undo").click()
    expect(notices).to_contain_text("has changed since you looked")

    app.cli("move", "1", "waiting")
    page.goto(server.at("/items/1"))
    button(page, "Put it in the queue").click()
    expect(page.locator("#phase")).to_contain_text("It is in the queue")


def test_the_selection_is_kept_through_a_visit_a_retry_and_an_undo(app, page, server):
    results(app, 30)
    page.goto(server.start())
    selected = page.locator("[data-selected]")
    for _ in range(20):
        page.keyboard.press("j")
    place = top(selected)

    press_and_leave(page, "Enter"), press_and_leave(page, "i")
    expect(selected).to_have_attribute("data-item", "20")
    assert top(selected) == pytest.approx(place, abs=1)

    press_and_leave(page, "r"), page.keyboard.type("Again."), press_and_leave(page, "Control+Enter")
    expect(selected).to_have_attribute("data-item", "21")

    page.keyboard.press("d")
    expect(selected).to_have_attribute("data-item", "22")
    expect(page.locator("#undo button:not([data-guarded=changed])")).to_be_visible()
    page.keyboard.press("z")
    expect(selected).to_have_attribute("data-item", "21")


def test_a_key_decides_nothing_that_is_out_of_sight_or_behind_the_help(app, page, server):
    results(app, 30)
    page.goto(server.start())
    sent = posts(page)
    page.keyboard.press("j"), page.keyboard.press("?")
    page.keyboard.press("a"), page.keyboard.press("A"), page.keyboard.press("Escape")
    page.evaluate("scrollTo(0, 2000)")
    page.keyboard.press("a")
    expect(row(page, 1)).to_be_in_viewport()

    page.keyboard.press("d")
    expect(row(page, 1)).to_contain_text("Discarded")
    assert (sent, merged(app)) == ([server.at("/items/1")], set())


def test_an_acceptance_can_be_withdrawn_while_it_is_verified(app, page, server):
    results(app, 2)
    release = hold_gate(app)
    page.goto(server.start())
    button(page, "Accept 2 without warnings").click()
    expect(row(page, 1)).to_contain_text("Verifying")
    button(row(page, 1), "Withdraw").click()
    expect(button(row(page, 1), "Accept")).to_be_visible()
    release()
    expect(row(page, 2)).to_contain_text("Accepted")
    assert merged(app) == {2}


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_queued_acceptances_outlast_the_server_and_the_page_says_that_it_is_away(app, page, server, how):
    results(app, 2)
    release = hold_gate(app)
    page.goto(server.start())
    button(row(page, 1), "Accept").click(), button(row(page, 2), "Accept").click()
    expect(page.locator(".notice.busy")).to_contain_text("2 decisions")

    server.process.send_signal(how), server.process.wait(60)
    expect(page.locator("#trouble")).to_contain_text("The server is away")
    expect(row(page, 1).locator(".tag.phase")).to_be_hidden()

    release(), server.start()
    expect(page.locator(".tag.phase")).to_have_text(["Accepted"] * 2)
    expect(page.locator("#trouble")).to_be_hidden()
    assert merged(app) == {1, 2}


@on_a_phone
def test_the_last_green_tree_is_shown_before_it_can_be_accepted(app, page, server):
    app.project["gate"] = "true"
    add_results(app, [Work({"file-1": "broken\n"}, green={"file-1": "sound\n"})])
    page.goto(server.start())
    row(page, 1).get_by_text("Show it").click()
    expect(page.locator(".diff .added .text")).to_have_text("sound")
    expect(page.get_by_text("accepting it is your own claim")).to_be_in_viewport()
    button(page, "Accept last green").click()
    expect(page.locator(".notice.good")).to_contain_text("accepted, as your own claim")
    assert app.read("main", "file-1") == "sound"


@on_a_phone
def test_a_discarded_result_is_found_by_its_title_and_restored(app, page, server):
    results(app, 1)
    app.cli("discard", "1")
    page.goto(server.start())
    page.get_by_role("link", name="History").click()
    button(page.locator(".row", has_text="Change"), "Restore").click()
    expect(page.locator(".notice.good")).to_contain_text("restored")
    assert (app.item().status, len(app.branches())) == ("review", 1)


def test_an_answer_that_is_too_long_is_refused_and_kept(app, page, server):
    app.night("finish blocked 'Which cup?'")
    page.goto(server.start()), page.goto(server.at("/items/1"))
    open_retry(page)
    page.locator("#note").fill("x" * 10_001)
    button(page, "Send the answer").click()
    expect(page.locator("#notices")).to_contain_text("10,001 characters")
    assert "10,001" not in page.request.get(server.home).text()  # as another device is shown it
    page.locator("#note").fill(note := "é" * 400_000)
    button(page, "Send the answer").click()
    expect(page.locator("#trouble")).to_contain_text("over 2 MB")
    with page.expect_console_message(lambda message: message.text == "refreshed"):
        page.evaluate("document.addEventListener('refreshed', () => console.log('refreshed'))")
        app.add("Another")
    expect(page.locator("#trouble")).to_contain_text("over 2 MB")
    page.reload()
    assert (page.locator("#note").input_value() == note, app.item().status) == (True, "waiting")


@on_a_phone
def test_on_a_phone_the_buttons_are_apart_uncovered_and_in_reach_of_a_long_diff(app, page, server):
    app.project["gate"] = "true"
    add_results(app, [Work({"file-1": "line\n" * 1400}), Work({"file-2": ""})])
    page.goto(server.start())
    page.wait_for_selector("html[data-settled]")
    accept, discard = (button(row(page, 2), name).bounding_box() for name in ("Accept", "Discard"))
    assert (
        discard["y"] - accept["y"] - accept["height"] >= 16 and min(accept["height"], discard["height"]) >= 40
    )
    button(row(page, 2), "Discard").tap()
    expect(page.locator(".notice.good")).to_be_visible()
    notice = page.locator("#notices").bounding_box()
    assert notice["y"] + notice["height"] <= page.locator("main").bounding_box()["y"]

    row(page, 1).locator(".title").tap()
    for name in ("Accept", "Retry…", "Discard"):
        expect(button(page.locator("#decide"), name)).to_be_in_viewport(ratio=1)


@with_trackers("taskwarrior")
def test_decisions_reach_an_outside_tracker(app, page, server, driver):
    first, second = driver.add(), driver.add("Another")
    app.cli("work", "--drain")
    page.goto(server.start())
    row(page, second).locator(".title").click()
    page.locator("#note").fill("Once more."), press_and_leave(page, "Control+Enter")
    button(row(page, first), "Accept").click()
    expect(row(page, first)).to_contain_text("Accepted")
    assert [app.item(each).status for each in (first, second)] == ["done", "ready"]
    assert "Once more." in driver.task(second, "export")


@with_forges("gitea")
def test_with_a_protected_base_the_row_leads_to_the_pull_request_and_follows_it(app, page, server, forge):
    forge.call("POST", "/branch_protections", {"rule_name": "main", "enable_push": False})
    app.night(f"{FIX}; finish done ok")
    page.goto(server.start())
    link = row(page, 1).get_by_role("link", name="Pull request: open")
    expect(link).to_have_attribute("href", forge.pull["html_url"])

    button(row(page, 1), "Accept").click()
    expect(page.locator("#notices")).to_contain_text("Merge its pull request")
    assert forge.read("main", "answer.txt") == "41"

    forge.merge("squash"), app.cli("work", "--drain")
    expect(row(page, 1)).to_contain_text("It has been merged")
